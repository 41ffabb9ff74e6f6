/* Look-ups in a program's table, shared by the options_*.c files. */
#ifndef COMMON_BASE_OPTIONS_TABLE_H
#define COMMON_BASE_OPTIONS_TABLE_H

#include "common/base/options.h"

/* The id of that name among the command's options or, given NULL, among all. 0 if there is none. */
int options_find(const struct option_program *program, const struct option_command *command,
                 const char *name);
/* NULL if there is none. */
const struct option_command *options_find_command(const struct option_program *program,
                                                  const char *name);

/* The name that was probably meant, or NULL. */
const char *options_guess(const struct option_program *program,
                          const struct option_command *command, const char *typed);
const char *options_guess_command(const struct option_program *program, const char *typed);

/* Both for g_free(). The default may be NULL. */
char *options_variable(const struct option_program *program, const struct option_spec *spec);
char *options_fallback(const struct option_spec *spec);

#endif
