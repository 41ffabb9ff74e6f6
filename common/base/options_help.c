#include "common/base/options_table.h"

#include "common/base/text.h"

enum {
    LINE_COLUMNS = 80
};

static char *describe_flag(const struct option_spec *spec)
{
    const char letter[] = {'-', spec->letter, ',', ' ', '\0'};
    return g_strchomp(g_strconcat(spec->letter != 0 ? letter : "", "--", spec->name, " ",
                                  spec->placeholder, NULL));
}

/* Appends a term and, in a column of its own, its text, folded at spaces. */
static void append_entry(GString *out, const char *term, int term_columns, const char *text)
{
    g_string_append_printf(out, "  %-*s ", term_columns, term);
    size_t indent = (size_t)term_columns + 3;
    size_t column = indent;
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    for (char **word = words; *word != NULL; word++) {
        if (column > indent && column + 1 + strlen(*word) > LINE_COLUMNS) {
            g_string_append_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        g_string_append_c(out, ' ');
        text_append_printable(out, text_of(*word));
        column += 1 + strlen(*word);
    }
    g_string_append_c(out, '\n');
}

static void append_flag(GString *out, const struct option_program *program,
                        const struct option_spec *spec, int columns)
{
    g_autofree char *flag = describe_flag(spec);
    append_entry(out, flag, columns, spec->help);

    g_autofree char *fallback = options_fallback(spec);
    g_autofree char *variable = options_variable(program, spec);
    g_autoptr(GString) notes = g_string_new(NULL);
    if (fallback != NULL) {
        g_string_append_printf(notes, "[default: %s] ", fallback);
    }
    if (spec->role == OPTION_CONFIGURES) {
        g_string_append_printf(notes, "[$%s]", variable);
    }
    if (notes->len > 0) {
        append_entry(out, "", columns, g_strchomp(notes->str));
    }
}

static void append_examples(GString *out, const char *examples)
{
    g_string_append(out, "\nExamples:\n");
    g_auto(GStrv) lines = g_strsplit(examples, "\n", -1);
    for (char **line = lines; *line != NULL && **line != '\0'; line++) {
        g_string_append_printf(out, "  %s\n", *line);
    }
}

static void append_command_help(GString *out, const struct option_program *program,
                                const struct option_command *command)
{
    g_string_append_printf(out, "%s.\n\nUsage: %s %s [FLAGS]", command->summary, program->name,
                           command->name);
    if (command->arguments != NULL) {
        g_string_append_printf(out, " %s", command->arguments);
    }
    g_string_append_printf(out, "\n\n%s\nFlags:\n", command->details);
    int columns = 0;
    for (const int *id = command->options; *id != 0; id++) {
        g_autofree char *flag = describe_flag(&program->specs[*id]);
        columns = MAX(columns, (int)strlen(flag));
    }
    for (const int *id = command->options; *id != 0; id++) {
        append_flag(out, program, &program->specs[*id], columns);
    }
    append_entry(out, "-h, --help", columns, "Show this help");
    append_examples(out, command->examples);
}

static void append_program_help(GString *out, const struct option_program *program)
{
    g_string_append_printf(out, "%s.\n\nUsage: %s COMMAND [FLAGS] [ARGUMENTS]\n\nCommands:\n",
                           program->summary, program->name);
    int columns = (int)strlen("--version");
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        columns = MAX(columns, (int)strlen(program->commands[i]->name));
    }
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        append_entry(out, program->commands[i]->name, columns, program->commands[i]->summary);
    }
    g_string_append_c(out, '\n');
    append_entry(out, "help", columns, "Show this help, or with a command's name, its flags");
    append_entry(out, "--version", columns, "Show the version");
    append_examples(out, program->examples);
}

void options_append_help(GString *out, const struct option_program *program,
                         const struct option_command *command)
{
    if (command == NULL) {
        append_program_help(out, program);
    } else {
        append_command_help(out, program, command);
    }
}
