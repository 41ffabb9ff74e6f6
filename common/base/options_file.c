#include "common/base/options_file.h"

#include "common/base/file.h"
#include "common/base/options_table.h"

#include <ini.h>
#include <stdio.h>
#include <string.h>

struct entry {
    const struct option_command *section; /* NULL if it is for all commands. */
    const char *name;
    char *value;
    int line;
};

struct reader {
    const struct option_program *program;
    const char *rest;
    int line;
    GArray *entries;
    bool failed;
    struct error *err;
};

/* Hands inih one line at a time, since it does not tell the handler which line it is on. */
static char *next_line(char *line, int capacity, void *context)
{
    struct reader *reader = context;
    if (*reader->rest == '\0') {
        return NULL;
    }
    size_t size = strcspn(reader->rest, "\r\n");
    /* Text pasted from a page has no-break spaces. Outside quotes they mean plain ones. */
    size_t bare_size = strcspn(reader->rest, "\"'\r\n");
    g_autoptr(GString) bare = g_string_new_len(reader->rest, (gssize)bare_size);
    g_string_replace(bare, "\u00a0", " ", 0);
    (void)snprintf(line, (size_t)capacity, "%s%.*s\n", bare->str, (int)(size - bare_size),
                   reader->rest + bare_size);
    reader->rest += size;
    reader->rest += *reader->rest == '\r';
    reader->rest += *reader->rest == '\n';
    reader->line++;
    return line;
}

static char *normalize(const char *name)
{
    return g_strdelimit(g_strstrip(g_ascii_strdown(name, -1)), "_", '-');
}

static bool starts_comment(char c)
{
    return c == '#' || c == ';';
}

/* Takes off quotes and a trailing comment, which inih would also find inside quotes. */
static char *read_value(const char *raw, struct error *err)
{
    if (g_str_has_prefix(raw, "\u201c") || g_str_has_prefix(raw, "\u2018")) {
        error_set(err, ERROR_INVALID, "the value is in curly quotes; use straight ones");
        return NULL;
    }
    if (*raw != '"' && *raw != '\'') {
        size_t size = 0;
        while (raw[size] != '\0' &&
               !(starts_comment(raw[size]) && (size == 0 || g_ascii_isspace(raw[size - 1])))) {
            size++;
        }
        return g_strchomp(g_strndup(raw, size));
    }
    const char *close = strchr(raw + 1, *raw);
    if (close == NULL) {
        error_set(err, ERROR_INVALID, "the value has no closing %c", *raw);
        return NULL;
    }
    const char *after = close + 1 + strspn(close + 1, " \t");
    if (*after != '\0' && !starts_comment(*after)) {
        error_set(err, ERROR_INVALID, "text follows the closing %c; quote the whole value", *raw);
        return NULL;
    }
    return g_strndup(raw + 1, (size_t)(close - raw - 1));
}

static bool find_section(const struct option_program *program, const char *typed,
                         const struct option_command **section, struct error *err)
{
    g_autofree char *name = normalize(typed);
    *section = options_find_command(program, name);
    if (*section != NULL || *name == '\0' || strcmp(name, program->name) == 0 ||
        strcmp(name, "default") == 0) {
        return true;
    }
    const char *guess = options_guess_command(program, name);
    if (guess != NULL) {
        return error_set(err, ERROR_INVALID, "unknown section [%s]; did you mean [%s]?", typed,
                         guess);
    }
    return error_set(err, ERROR_INVALID,
                     "unknown section [%s]; a section is named after a command, or [%s] for all",
                     typed, program->name);
}

static bool find_key(const struct option_program *program, const char *typed, struct entry *entry,
                     struct error *err)
{
    /* What follows the space may be a token that ends in `=`. */
    if (strpbrk(typed, " \t") != NULL) {
        return error_set(err, ERROR_INVALID,
                         "a key is one word; put = after '%.*s', or - for the space",
                         (int)strcspn(typed, " \t"), typed);
    }
    g_autofree char *name = normalize(typed);
    int id = options_find(program, entry->section, name);
    if (id == 0 && options_find(program, NULL, name) != 0 && entry->section != NULL) {
        return error_set(err, ERROR_INVALID, "'%s' does not belong in [%s], as %s has no --%s",
                         typed, entry->section->name, entry->section->name, name);
    }
    if (id == 0) {
        const char *guess = options_guess(program, entry->section, name);
        if (guess != NULL) {
            return error_set(err, ERROR_INVALID, "unknown key '%.100s'; did you mean '%s'?", typed,
                             guess);
        }
        return error_set(err, ERROR_INVALID, "unknown key '%.100s'", typed);
    }
    const struct option_spec *spec = &program->specs[id];
    entry->name = spec->name;
    if (spec->role == OPTION_ASKS || spec->type == OPTION_CONFIG) {
        return error_set(err, ERROR_INVALID, "'%s' cannot be set in a file; use --%s", typed, name);
    }
    return true;
}

static bool add_entry(struct reader *reader, const char *section, const char *key, const char *raw)
{
    struct entry entry = {.line = reader->line};
    if (!find_section(reader->program, section, &entry.section, reader->err) ||
        !find_key(reader->program, key, &entry, reader->err)) {
        return false;
    }
    g_autofree char *value = read_value(raw, reader->err);
    if (value == NULL || *value == '\0') {
        return value != NULL;
    }
    for (guint i = 0; i < reader->entries->len; i++) {
        const struct entry *earlier = &g_array_index(reader->entries, struct entry, i);
        if (earlier->section == entry.section && earlier->name == entry.name) {
            return strcmp(earlier->value, value) == 0 ||
                   error_set(reader->err, ERROR_INVALID,
                             "'%s' has another value on line %d; keep one", key, earlier->line);
        }
    }
    entry.value = g_steal_pointer(&value);
    g_array_append_val(reader->entries, entry);
    return true;
}

static int on_key(void *context, const char *section, const char *key, const char *value)
{
    struct reader *reader = context;
    reader->failed = !add_entry(reader, section, key, value);
    return !reader->failed;
}

static void clear_entry(void *entry)
{
    g_free(((struct entry *)entry)->value);
}

static void configure_inih(void)
{
    ini_allow_multiline = false; /* An indented line is a key like any other. */
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;
    ini_use_stack = false;
    ini_max_line = FILE_TEXT_BYTES_MAX + 3;
    ini_initial_alloc = ini_max_line;
}

static void report_section(const struct reader *reader, const struct option_command *command,
                           const struct option_command *section, options_file_found *found,
                           void *context)
{
    for (guint i = 0; i < reader->entries->len; i++) {
        const struct entry *entry = &g_array_index(reader->entries, struct entry, i);
        int id = options_find(reader->program, command, entry->name);
        if (entry->section == section && id != 0 &&
            reader->program->specs[id].role == OPTION_CONFIGURES) {
            found(id, entry->value, entry->line, context);
        }
    }
}

bool options_file_read(const struct option_program *program, const struct option_command *command,
                       const char *path, options_file_found *found, void *context,
                       struct error *err)
{
    g_autofree char *content = file_read_text(path, "config file", err);
    if (content == NULL) {
        return false;
    }
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct entry));
    g_array_set_clear_func(entries, clear_entry);
    struct reader reader = {.program = program, .rest = content, .entries = entries, .err = err};
    configure_inih();
    if (ini_parse_stream(next_line, &reader, on_key, &reader) != 0) {
        if (!reader.failed) {
            error_set(err, ERROR_INVALID, "expected 'key = value', '[section]' or a '#' comment");
        }
        return error_prefix(err, "%s, line %d", path, reader.line);
    }
    report_section(&reader, command, command, found, context);
    for (size_t i = 0; command->sections != NULL && command->sections[i] != NULL; i++) {
        const struct option_command *section = options_find_command(program, command->sections[i]);
        report_section(&reader, command, section, found, context);
    }
    report_section(&reader, command, NULL, found, context);
    return true;
}
