#include "clients/cli/reference/reference.h"

static const char *const offers[] = {
    [OFFER_NOTHING] = "-f",
    [OFFER_FILES] = "-F",
    [OFFER_DIRECTORIES] = "-f -a '(__fish_complete_directories)'",
};

static void append_description(GString *out, const char *text)
{
    g_autoptr(GString) quoted = g_string_new(text);
    g_string_replace(quoted, "\\", "\\\\", 0);
    g_string_replace(quoted, "'", "\\'", 0);
    g_string_append_printf(out, " -d '%s'\n", quoted->str);
}

static void append_flag(GString *out, const char *start, const struct option_spec *spec)
{
    g_string_append_printf(out, "%s -l %s", start, spec->name);
    if (spec->letter != 0) {
        g_string_append_printf(out, " -s %c", spec->letter);
    }
    if (spec->type != OPTION_SWITCH) {
        g_string_append_printf(out, " -r %s", offers[offer_for_value(spec)]);
    }
    append_description(out, spec->help);
}

static void append_command(GString *out, const struct option_program *program,
                           const struct option_command *command)
{
    g_string_append_printf(out, "\ncomplete -c tailrace -n __fish_use_subcommand -a %s",
                           command->name);
    append_description(out, command->summary);
    g_autofree char *start =
        g_strdup_printf("complete -c tailrace -n '__fish_seen_subcommand_from %s'", command->name);
    g_string_append_printf(out, "%s %s\n", start, offers[offer_for_arguments(command)]);
    g_autofree char *verbs = offer_verbs(command);
    if (*verbs != '\0') {
        g_string_append_printf(out, "%s -n 'not __fish_seen_subcommand_from %s' -a '%s'\n", start,
                               verbs, verbs);
    }
    for (const int *id = command->options; *id != 0; id++) {
        append_flag(out, start, &program->specs[*id]);
    }
}

void reference_fish(GString *out, const struct option_program *program)
{
    g_string_append(out, "# Completion of tailrace for fish, written by its build.\n\n"
                         "complete -c tailrace -f\n"
                         "complete -c tailrace -s h -l help -d 'Show the help'\n"
                         "complete -c tailrace -n __fish_use_subcommand -l version\n"
                         "complete -c tailrace -n __fish_use_subcommand -a help\n");
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        append_command(out, program, program->commands[i]);
    }
}
