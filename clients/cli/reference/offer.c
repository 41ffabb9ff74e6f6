#include "clients/cli/reference/reference.h"

#include <string.h>

enum offer offer_for_value(const struct option_spec *spec)
{
    if (spec->type != OPTION_PATH && spec->type != OPTION_CONFIG) {
        return OFFER_NOTHING;
    }
    return strcmp(spec->placeholder, "DIR") == 0 ? OFFER_DIRECTORIES : OFFER_FILES;
}

enum offer offer_for_arguments(const struct option_command *command)
{
    const char *usage = command->arguments != NULL ? command->arguments : "";
    if (strstr(usage, "FILE") != NULL || command->takes_command_line) {
        return OFFER_FILES;
    }
    return strstr(usage, "DIR") != NULL ? OFFER_DIRECTORIES : OFFER_NOTHING;
}

char *offer_verbs(const struct option_command *command)
{
    GString *verbs = g_string_new(NULL);
    g_auto(GStrv) forms = g_strsplit(command->arguments != NULL ? command->arguments : "", "|", -1);
    for (char **form = forms; *form != NULL; form++) {
        const char *word = *form + strspn(*form, " ([{");
        int size = (int)strspn(word, "abcdefghijklmnopqrstuvwxyz");
        if (size > 0) {
            g_string_append_printf(verbs, "%s%.*s", verbs->len > 0 ? " " : "", size, word);
        }
    }
    return g_string_free(verbs, false);
}
