/* The manual page and the shells' completions, which the build writes from the table of commands.
 * Nothing in them depends on the machine that builds them. */
#ifndef CLIENTS_CLI_REFERENCE_REFERENCE_H
#define CLIENTS_CLI_REFERENCE_REFERENCE_H

#include "common/base/options.h"

/* Each appends a whole file. */
void reference_manual(GString *out, const struct option_program *program);
void reference_bash(GString *out, const struct option_program *program);
void reference_zsh(GString *out, const struct option_program *program);
void reference_fish(GString *out, const struct option_program *program);

/* What a shell can offer for a word. */
enum offer {
    OFFER_NOTHING,
    OFFER_FILES,
    OFFER_DIRECTORIES,
};

enum offer offer_for_value(const struct option_spec *spec);
enum offer offer_for_arguments(const struct option_command *command);
/* The words that may follow the command, for g_free(): "add list" if its usage is
 * "add NAME | list". Empty for most commands. */
char *offer_verbs(const struct option_command *command);

#endif
