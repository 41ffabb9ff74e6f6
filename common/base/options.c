#include "common/base/options.h"

#include "common/base/options_file.h"
#include "common/base/options_table.h"
#include "common/base/timestamp.h"
#include "common/base/units.h"

#include <string.h>

enum source {
    SOURCE_NONE,
    SOURCE_FLAG,
    SOURCE_VARIABLE,
    SOURCE_FILE,
    SOURCE_DEFAULT,
};

struct setting {
    enum source source;
    char *origin; /* The source, as a message names it. */
    char *text;
    int64_t number;
};

struct options {
    const struct option_program *program;
    const struct option_command *command;
    struct setting *settings; /* By id. */
    GPtrArray *arguments;
    char *home;
    const char *config_path;
};

/* Negative numbers and a lone dash are ordinary words. */
static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1] != '\0' && !g_ascii_isdigit(word[1]);
}

static bool is_value(const char *word)
{
    return word != NULL && !g_str_has_prefix(word, "--");
}

/* `flag` is `--name` or `-n`. Returns its id, or 0. */
static int find_flag(const struct option_program *program, const struct option_command *command,
                     const char *flag)
{
    if (g_str_has_prefix(flag, "--")) {
        return options_find(program, command, flag + 2);
    }
    for (size_t id = 1; id < program->spec_count && is_flag(flag) && flag[2] == '\0'; id++) {
        if (program->specs[id].letter == flag[1]) {
            return options_find(program, command, program->specs[id].name);
        }
    }
    return 0;
}

static bool takes_next_word(const struct option_program *program, char *const *words)
{
    int id = find_flag(program, NULL, words[0]);
    return id != 0 && program->specs[id].type != OPTION_SWITCH && is_value(words[1]);
}

static bool refuse_command(const struct option_program *program, const char *name,
                           struct error *err)
{
    const char *guess = options_guess_command(program, name);
    if (guess != NULL) {
        return error_set(err, ERROR_INVALID, "unknown command '%s'; did you mean '%s'?", name,
                         guess);
    }
    return error_set(err, ERROR_INVALID, "unknown command '%.100s'", name);
}

bool options_read_intent(const struct option_program *program, char *const *words,
                         struct options_intent *intent, struct error *err)
{
    *intent = (struct options_intent){.action = OPTIONS_RUN};
    const char *name = NULL;
    for (; *words != NULL && strcmp(*words, "--") != 0; words++) {
        if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0 ||
            (name == NULL && strcmp(*words, "help") == 0)) {
            intent->action = OPTIONS_HELP;
        } else if (strcmp(*words, "--version") == 0) {
            intent->action = OPTIONS_VERSION;
        } else if (takes_next_word(program, words)) {
            words++;
        } else if (name == NULL && !is_flag(*words)) {
            name = *words;
            intent->command = options_find_command(program, name);
        } else if (!is_flag(*words) && intent->command != NULL &&
                   intent->command->takes_command_line) {
            break;
        }
    }
    if (name == NULL) {
        intent->action = intent->action == OPTIONS_RUN ? OPTIONS_NOTHING : intent->action;
        return true;
    }
    return intent->command != NULL || refuse_command(program, name, err);
}

/* Sources are read in order of precedence, so the first value stays. */
static void offer(struct options *options, int id, const char *text, enum source source,
                  const char *origin)
{
    struct setting *setting = &options->settings[id];
    if (setting->source == SOURCE_NONE && text != NULL) {
        *setting = (struct setting){source, g_strdup(origin), g_strdup(text), 0};
    }
}

static void set_flag(struct options *options, int id, const char *text)
{
    const struct option_spec *spec = &options->program->specs[id];
    struct setting *setting = &options->settings[id];
    g_autofree char *earlier = setting->text;
    bool adds = spec->type == OPTION_LIST && earlier != NULL && *earlier != '\0' && *text != '\0';
    g_free(setting->origin);
    setting->source = SOURCE_FLAG;
    setting->origin = g_strconcat("--", spec->name, NULL);
    setting->text = adds ? g_strconcat(earlier, ",", text, NULL) : g_strdup(text);
}

static bool refuse_flag(const struct options *options, const char *flag, struct error *err)
{
    const char *name = flag + strspn(flag, "-");
    const char *command = options->command->name;
    if (options_find(options->program, options->command, name) == 0 &&
        options_find(options->program, NULL, name) != 0) {
        return error_set(err, ERROR_INVALID, "%s is not a flag of '%s'", flag, command);
    }
    const char *guess = options_guess(options->program, options->command, name);
    if (guess != NULL) {
        return error_set(err, ERROR_INVALID, "unknown flag %s; did you mean --%s?", flag, guess);
    }
    return error_set(err, ERROR_INVALID, "unknown flag %.100s", flag);
}

/* Returns how many words it took, or 0. */
static size_t read_flag(struct options *options, char *const *words, struct error *err)
{
    g_auto(GStrv) parts = g_strsplit(words[0], "=", 2);
    const char *flag = parts[0];
    int id = find_flag(options->program, options->command, flag);
    if (id == 0) {
        refuse_flag(options, flag, err);
        return 0;
    }
    const struct option_spec *spec = &options->program->specs[id];
    if (parts[1] != NULL || spec->type == OPTION_SWITCH) {
        set_flag(options, id, parts[1] != NULL ? parts[1] : "true");
        return 1;
    }
    if (!is_value(words[1])) {
        error_set(err, ERROR_INVALID, "%s needs a value: %s %s", flag, flag, spec->placeholder);
        return 0;
    }
    set_flag(options, id, words[1]);
    return 2;
}

static bool check_arguments(const struct options *options, struct error *err)
{
    const struct option_command *command = options->command;
    if (options->arguments->len < command->arguments_min) {
        return error_set(err, ERROR_INVALID, "'%s' needs %s", command->name, command->arguments);
    }
    if (options->arguments->len > command->arguments_max) {
        const char *word = options->arguments->pdata[command->arguments_max];
        const char *host = strrchr(word, '@'); /* In a URL, a password may come before it. */
        return error_set(err, ERROR_INVALID, "unexpected argument '%s%.100s'; '%s' takes only %s",
                         host != NULL ? "..." : "", host != NULL ? host : word, command->name,
                         command->arguments != NULL ? command->arguments : "flags");
    }
    return true;
}

static bool read_words(struct options *options, char *const *words, struct error *err)
{
    bool past_flags = false;
    bool past_command = false;
    while (*words != NULL) {
        size_t taken = 1;
        if (!past_flags && strcmp(*words, "--") == 0) {
            past_flags = true;
        } else if (!past_flags && is_flag(*words)) {
            taken = read_flag(options, words, err);
        } else if (past_command) {
            g_ptr_array_add(options->arguments, g_strdup(*words));
            past_flags = past_flags || options->command->takes_command_line;
        } else {
            past_command = true;
        }
        if (taken == 0) {
            return false;
        }
        words += taken;
    }
    return check_arguments(options, err);
}

static void read_environment(struct options *options, char **environment)
{
    for (const int *id = options->command->options; *id != 0; id++) {
        const struct option_spec *spec = &options->program->specs[*id];
        g_autofree char *variable = options_variable(options->program, spec);
        /* An environment file saved with CRLF leaves the CR in the value. */
        g_autofree char *value = g_strdup(g_environ_getenv(environment, variable));
        if (spec->role == OPTION_CONFIGURES && value != NULL && *g_strstrip(value) != '\0') {
            offer(options, *id, value, SOURCE_VARIABLE, variable);
        }
    }
}

static bool resolve_path(const struct options *options, struct setting *setting, struct error *err)
{
    if (*setting->text == '\0') {
        return error_set(err, ERROR_INVALID, "the path is empty");
    }
    g_autofree char *typed = setting->text;
    if (strcmp(typed, "~") == 0 || g_str_has_prefix(typed, "~/")) {
        const char *home = options->home != NULL ? options->home : g_get_home_dir();
        setting->text = g_build_filename(home, typed + 1, NULL);
    } else if (setting->source == SOURCE_FILE && !g_path_is_absolute(typed)) {
        g_autofree char *directory = g_path_get_dirname(options->config_path);
        setting->text = g_build_filename(directory, typed, NULL);
    } else {
        setting->text = g_steal_pointer(&typed);
    }
    return true;
}

static bool parse_switch(const char *text, int64_t *number, struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (g_ascii_strcasecmp(text, words[i]) == 0) {
            *number = (int64_t)i % 2;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID, "'%.100s' is neither true nor false", text);
}

static bool parse_count(const char *text, int64_t *number, struct error *err)
{
    return g_ascii_string_to_signed(text, 10, 0, INT64_MAX, number, NULL) ||
           error_set(err, ERROR_INVALID, "'%.100s' is not a count; write digits, such as 100",
                     text);
}

static bool parse_size(const char *text, int64_t *number, struct error *err)
{
    uint64_t bytes = 0;
    if (!units_parse_size(text, &bytes, err)) {
        return false;
    }
    *number = (int64_t)bytes;
    return bytes <= INT64_MAX || error_set(err, ERROR_INVALID, "'%.100s' is too large", text);
}

static bool convert(struct options *options, int id, int64_t now_ns, struct error *err)
{
    struct setting *setting = &options->settings[id];
    switch (options->program->specs[id].type) {
    case OPTION_PATH:
    case OPTION_CONFIG:
        return resolve_path(options, setting, err);
    case OPTION_SECRET:
        return true;
    case OPTION_SWITCH:
        return parse_switch(setting->text, &setting->number, err);
    case OPTION_COUNT:
        return parse_count(setting->text, &setting->number, err);
    case OPTION_SIZE:
        return parse_size(setting->text, &setting->number, err);
    case OPTION_DURATION:
        return units_parse_duration(setting->text, &setting->number, err);
    case OPTION_TIME:
        return timestamp_parse(setting->text, now_ns, &setting->number, err);
    default:
        return g_utf8_validate(setting->text, -1, NULL) ||
               error_set(err, ERROR_INVALID, "'%.100s' is not UTF-8", setting->text);
    }
}

static void offer_key(int id, const char *value, int line, void *context)
{
    struct options *options = context;
    g_autofree char *origin = g_strdup_printf("%s, line %d: %s", options->config_path, line,
                                              options->program->specs[id].name);
    offer(options, id, value, SOURCE_FILE, origin);
}

static bool read_file(struct options *options, struct error *err)
{
    for (const int *id = options->command->options; *id != 0; id++) {
        struct setting *setting = &options->settings[*id];
        if (options->program->specs[*id].type != OPTION_CONFIG || setting->text == NULL) {
            continue;
        }
        if (!resolve_path(options, setting, err)) {
            return error_prefix(err, "%s", setting->origin);
        }
        options->config_path = setting->text;
        if (!options_file_read(options->program, options->command, setting->text, offer_key,
                               options, err)) {
            options_explain(options, err);
            return false;
        }
    }
    return true;
}

static bool settle(struct options *options, int64_t now_ns, struct error *err)
{
    for (const int *id = options->command->options; *id != 0; id++) {
        const struct option_spec *spec = &options->program->specs[*id];
        /* Only if it is needed: GLib complains of a user who has no home, as in a container. */
        bool is_set = options->settings[*id].source != SOURCE_NONE;
        g_autofree char *fallback = is_set ? NULL : options_fallback(spec);
        g_autofree char *origin = g_strconcat("the default of --", spec->name, NULL);
        offer(options, *id, fallback, SOURCE_DEFAULT, origin);
        const struct setting *setting = &options->settings[*id];
        if (setting->text != NULL && spec->type != OPTION_CONFIG &&
            !convert(options, *id, now_ns, err)) {
            return error_prefix(err, "%s", setting->origin);
        }
    }
    return true;
}

struct options *options_parse(const struct option_program *program,
                              const struct option_command *command, char *const *words,
                              char **environment, int64_t now_ns, struct error *err)
{
    const char *home = g_environ_getenv(environment, "HOME");
    struct options *options = g_new0(struct options, 1);
    options->program = program;
    options->command = command;
    options->settings = g_new0(struct setting, program->spec_count);
    options->arguments = g_ptr_array_new_with_free_func(g_free);
    options->home = home != NULL && *home != '\0' ? g_strdup(home) : NULL;
    if (read_words(options, words, err)) {
        g_ptr_array_add(options->arguments, NULL);
        read_environment(options, environment);
        if (read_file(options, err) && settle(options, now_ns, err)) {
            return options;
        }
    }
    options_free(options);
    return NULL;
}

void options_free(struct options *options)
{
    if (options == NULL) {
        return;
    }
    for (size_t id = 0; id < options->program->spec_count; id++) {
        g_free(options->settings[id].origin);
        g_free(options->settings[id].text);
    }
    g_free(options->settings);
    g_ptr_array_unref(options->arguments);
    g_free(options->home);
    g_free(options);
}

const char *options_text(const struct options *options, int id)
{
    return options->settings[id].text;
}

int64_t options_number(const struct options *options, int id)
{
    return options->settings[id].number;
}

bool options_is_flag(const struct options *options, int id)
{
    return options->settings[id].source == SOURCE_FLAG;
}

bool options_is_default(const struct options *options, int id)
{
    return options->settings[id].source == SOURCE_DEFAULT;
}

bool options_outranks(const struct options *options, int id, int other_id)
{
    enum source source = options->settings[id].source;
    enum source other = options->settings[other_id].source;
    return source != SOURCE_NONE && (other == SOURCE_NONE || source < other);
}

char **options_arguments(const struct options *options)
{
    return (char **)options->arguments->pdata;
}

void options_explain(const struct options *options, struct error *err)
{
    g_autoptr(GString) message = g_string_new(err->message);
    for (const int *id = options->command->options; *id != 0; id++) {
        const struct setting *setting = &options->settings[*id];
        if (setting->source != SOURCE_VARIABLE && setting->source != SOURCE_FILE) {
            continue;
        }
        g_autofree char *flag = g_strconcat("--", options->program->specs[*id].name, NULL);
        g_autofree char *quoted = g_strconcat("'", setting->text, "'", NULL);
        if (strstr(err->message, flag) != NULL || strstr(err->message, quoted) != NULL) {
            g_string_append_printf(message, " (set by %s)", setting->origin);
        }
    }
    g_strlcpy(err->message, message->str, sizeof err->message);
}
