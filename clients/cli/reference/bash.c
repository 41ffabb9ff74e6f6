#include "clients/cli/reference/reference.h"

/* Needs nothing of the package bash-completion. Bash makes three words of --flag=value. */
static const char completer[] =
    "_tailrace() {\n"
    "  local current=$2 previous=$3 word offer flags verbs arguments\n"
    "  local -A values=()\n"
    "  _tailrace_describe ''\n"
    "  for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
    "    if [[ \" $verbs \" == *\" $word \"* ]]; then\n"
    "      verbs=''\n"
    "      [[ -n $arguments ]] || _tailrace_describe \"$word\"\n"
    "    fi\n"
    "  done\n"
    "  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}\n"
    "  offer=${values[${previous:-none}]-}\n"
    "  COMPREPLY=()\n"
    "  if [[ -z $offer && $current == -* ]]; then\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$flags --help\" -- \"$current\")\n"
    "  elif [[ -z $offer && -n $verbs ]]; then\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$verbs\" -- \"$current\")\n"
    "  elif [[ ${offer:-$arguments} == files ]]; then\n"
    "    compopt -o default\n"
    "  elif [[ ${offer:-$arguments} == directories ]]; then\n"
    "    compopt -o dirnames\n"
    "  fi\n"
    "}\n"
    "\n"
    "complete -F _tailrace tailrace\n";

static const char *const offers[] = {
    [OFFER_NOTHING] = "nothing", [OFFER_FILES] = "files", [OFFER_DIRECTORIES] = "directories"};

static void append_command(GString *out, const struct option_program *program,
                           const struct option_command *command)
{
    g_autoptr(GString) flags = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL);
    for (const int *id = command->options; *id != 0; id++) {
        const struct option_spec *spec = &program->specs[*id];
        g_string_append_printf(flags, " --%s", spec->name);
        if (spec->type == OPTION_SWITCH) {
            continue;
        }
        const char *offer = offers[offer_for_value(spec)];
        g_string_append_printf(values, " [--%s]=%s", spec->name, offer);
        if (spec->letter != 0) {
            g_string_append_printf(values, " [-%c]=%s", spec->letter, offer);
        }
    }
    g_autofree char *verbs = offer_verbs(command);
    g_string_append_printf(out,
                           "    %s)\n"
                           "      verbs='%s' arguments=%s\n"
                           "      flags='%s'\n"
                           "      values=(%s )\n"
                           "      ;;\n",
                           command->name, verbs, offers[offer_for_arguments(command)], flags->str,
                           values->str);
}

void reference_bash(GString *out, const struct option_program *program)
{
    g_string_append(out, "# Completion of tailrace for bash, written by its build.\n\n"
                         "_tailrace_describe() {\n"
                         "  case $1 in\n");
    g_autoptr(GString) names = g_string_new("help");
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        append_command(out, program, program->commands[i]);
        g_string_append_printf(names, " %s", program->commands[i]->name);
    }
    g_string_append_printf(out,
                           "    *) verbs='%s' arguments='' flags=--version ;;\n"
                           "  esac\n"
                           "}\n\n%s",
                           names->str, completer);
}
