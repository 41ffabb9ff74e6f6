#include "clients/cli/reference/reference.h"

#include "common/base/options_table.h"

static const char description[] =
    ".SH DESCRIPTION\n"
    "Programs write spans, marks and counters into shared memory.\n"
    "A collector on each host sends them to a server, which stores them, streams them to\n"
    "subscribers and answers queries.\n"
    ".PP\n"
    "A setting comes from the first of: its flag, its variable, the INI file of\n"
    ".BR \\-\\-config ,\n"
    "its default.\n"
    "The file's keys are named like the flags, and its sections like the commands.\n"
    ".PP\n"
    "Sizes and durations carry a unit: 64MiB, 500ms, 7d.\n"
    "A time is RFC 3339, now, a duration ago such as 5m, or Unix seconds.\n"
    "A filter compares fields with = != < <= > >= =\\(ti !\\(ti, and joins terms with and, or, "
    "not\n"
    "and parentheses.\n";

static const char ending[] =
    ".SH EXIT STATUS\n"
    "0 when done, 1 on failure, 2 for wrong usage, and 3 if diff finds a regression.\n"
    "Once it has started its command, run has the status of that.\n"
    ".SH FILES\n"
    ".TP\n"
    ".IR $XDG_DATA_HOME/tailrace \", \" $XDG_STATE_HOME/tailrace\n"
    "The defaults of\n"
    ".B \\-\\-data\n"
    "and\n"
    ".BR \\-\\-state .\n"
    ".TP\n"
    ".I /etc/tailrace\n"
    "The settings and tokens of the services tailrace\\-server and tailrace\\-collector.\n"
    ".TP\n"
    ".I /var/lib/tailrace\n"
    "Their stored events and spool.\n"
    ".SH SEE ALSO\n"
    "The whole manual is in the source's\n"
    ".IR docs ,\n"
    "which the Debian package installs in\n"
    ".IR /usr/share/doc/tailrace .\n";

/* So that roff neither obeys a character nor prints one that a shell would not take. */
static void append_text(GString *out, const char *text)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    for (const char *at = text; *at != '\0'; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (character == '.' && g_str_has_suffix(out->str, "\n")) {
            g_string_append(out, "\\&.");
        } else if (character >= G_N_ELEMENTS(escapes)) {
            g_string_append_printf(out, "\\[u%04X]", character);
        } else if (escapes[character] != NULL) {
            g_string_append(out, escapes[character]);
        } else {
            g_string_append_c(out, *at);
        }
    }
}

/* `before` and `after` are roff. */
static void append_between(GString *out, const char *before, const char *text, const char *after)
{
    g_string_append(out, before);
    append_text(out, text);
    g_string_append(out, after);
}

static void append_flag(GString *out, const struct option_program *program,
                        const struct option_spec *spec)
{
    g_string_append(out, ".TP\n");
    if (spec->letter != 0) {
        g_string_append_printf(out, "\\fB\\-%c\\fR, ", spec->letter);
    }
    append_between(out, "\\fB\\-\\-", spec->name, "\\fR");
    if (spec->placeholder != NULL) {
        append_between(out, " \\fI", spec->placeholder, "\\fR");
    }
    append_between(out, "\n", spec->help, ".\n");
    if (spec->fallback != NULL) {
        append_between(out, "Default: ", spec->fallback, ".\n");
    } else if (spec->make_fallback != NULL) {
        g_string_append(out, "The default depends on the machine; \\-\\-help shows it.\n");
    }
    if (spec->role == OPTION_CONFIGURES) {
        g_autofree char *variable = options_variable(program, spec);
        append_between(out, "Variable: \\fB", variable, "\\fR.\n");
    }
}

static void append_command(GString *out, const struct option_program *program,
                           const struct option_command *command)
{
    g_string_append_printf(out, ".SS %s %s [FLAGS]", program->name, command->name);
    if (command->arguments != NULL) {
        append_between(out, " ", command->arguments, "");
    }
    append_between(out, "\n", command->summary, ".\n");
    append_between(out, "", command->details, "");
    for (const int *id = command->options; *id != 0; id++) {
        append_flag(out, program, &program->specs[*id]);
    }
    append_between(out, ".PP\nExamples:\n.RS\n.EX\n", command->examples, ".EE\n.RE\n");
}

void reference_manual(GString *out, const struct option_program *program)
{
    g_string_append(out, ".TH TAILRACE 1 \"\" \"Tailrace " TAILRACE_VERSION "\"\n");
    /* A hyphen in a path or a variable would be taken for part of it. */
    g_string_append(out, ".nr HY 0\n.nh\n.ad l\n");
    g_string_append(out, ".SH NAME\ntailrace \\- tail \\-f for the traces of a whole fleet\n");
    g_string_append(out, ".SH SYNOPSIS\n"
                         "\\fBtailrace\\fR \\fICOMMAND\\fR [\\fIFLAGS\\fR] [\\fIARGUMENTS\\fR]\n"
                         ".br\n\\fBtailrace help\\fR [\\fICOMMAND\\fR]\n"
                         ".br\n\\fBtailrace \\-\\-version\\fR\n");
    g_string_append(out, description);
    g_string_append(out, ".SH COMMANDS\n.PD 0\n");
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        append_between(out, ".TP 12\n.B ", program->commands[i]->name, "\n");
        append_between(out, "", program->commands[i]->summary, "\n");
    }
    g_string_append(out, ".PD\n");
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        append_command(out, program, program->commands[i]);
    }
    append_between(out, ".SH EXAMPLES\n.EX\n", program->examples, ".EE\n");
    g_string_append(out, ending);
}
