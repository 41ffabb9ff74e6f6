/* write_reference manual|bash|zsh|fish FILE. The build runs it; it is not installed. */
#include "clients/cli/commands.h"
#include "clients/cli/reference/reference.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    void (*append)(GString *out, const struct option_program *program);
} kinds[] = {
    {"manual", reference_manual},
    {"bash", reference_bash},
    {"zsh", reference_zsh},
    {"fish", reference_fish},
};

int main(int argc, char **argv)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && argc == 3; i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            kinds[i].append(text, &cli_program);
        }
    }
    if (text->len == 0) {
        (void)fputs("usage: write_reference manual|bash|zsh|fish FILE\n", stderr);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    if (!g_file_set_contents(argv[2], text->str, (gssize)text->len, &error)) {
        (void)fprintf(stderr, "write_reference: %s\n", error->message);
        return 1;
    }
    return 0;
}
