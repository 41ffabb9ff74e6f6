#include "clients/cli/reference/reference.h"

#include <string.h>

/* An empty action would keep the flags from being completed after an argument. */
static const char *const actions[] = {
    [OFFER_NOTHING] = "false", [OFFER_FILES] = "_files", [OFFER_DIRECTORIES] = "_files -/"};

/* For a place in single quotes where _arguments would read brackets and colons. */
static void append_text(GString *out, const char *text)
{
    for (const char *at = text; *at != '\0'; at++) {
        if (*at == '\'') {
            g_string_append(out, "'\\''");
        } else {
            g_string_append_printf(out, "%s%c", strchr("[]:\\", *at) != NULL ? "\\" : "", *at);
        }
    }
}

static void append_flag(GString *out, const struct option_spec *spec, const char *flag)
{
    bool takes_value = spec->type != OPTION_SWITCH;
    g_string_append_printf(out, " \\\n      '%s%s%s[", spec->type == OPTION_LIST ? "*" : "", flag,
                           takes_value && flag[1] == '-' ? "=" : "");
    append_text(out, spec->help);
    g_string_append_c(out, ']');
    if (takes_value) {
        g_string_append_c(out, ':');
        append_text(out, spec->placeholder);
        g_string_append_printf(out, ":%s", actions[offer_for_value(spec)]);
    }
    g_string_append_c(out, '\'');
}

static void append_command(GString *out, const struct option_program *program,
                           const struct option_command *command)
{
    g_string_append_printf(out, "  %s)\n    _arguments -S '--help[Show the help]'", command->name);
    for (const int *id = command->options; *id != 0; id++) {
        const struct option_spec *spec = &program->specs[*id];
        g_autofree char *flag = g_strconcat("--", spec->name, NULL);
        append_flag(out, spec, flag);
        if (spec->letter != 0) {
            append_flag(out, spec, (const char[]){'-', spec->letter, '\0'});
        }
    }
    g_autofree char *verbs = offer_verbs(command);
    if (*verbs != '\0') {
        g_string_append_printf(out, " \\\n      '1:action:(%s)'", verbs);
    }
    if (command->arguments != NULL) {
        g_string_append_printf(out, " \\\n      '*:argument:%s'",
                               actions[offer_for_arguments(command)]);
    }
    g_string_append(out, "\n    ;;\n");
}

void reference_zsh(GString *out, const struct option_program *program)
{
    g_string_append(out, "#compdef tailrace\n"
                         "# Completion of tailrace for zsh, written by its build.\n\n"
                         "local -a described=(\n"
                         "  'help:Show the help'\n");
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        g_string_append_printf(out, "  '%s:", program->commands[i]->name);
        append_text(out, program->commands[i]->summary);
        g_string_append(out, "'\n");
    }
    g_string_append(out, ")\n"
                         "if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
                         "  _describe command described || compadd -- --help --version\n"
                         "  return\n"
                         "fi\n\n"
                         "shift words\n"
                         "((CURRENT--))\n"
                         "case $words[1] in\n");
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        append_command(out, program, program->commands[i]);
    }
    g_string_append(out, "esac\n");
}
