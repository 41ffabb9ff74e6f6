/* Reads the INI file of --config. */
#ifndef COMMON_BASE_OPTIONS_FILE_H
#define COMMON_BASE_OPTIONS_FILE_H

#include "common/base/options.h"

/* Borrowed for the call. */
typedef void options_file_found(int id, const char *value, int line, void *context);

/* Checks the names in the whole file, and reports the keys that apply to `command`: those of its
 * own section first, then of the other sections that it reads, then those outside any section.
 * A key with an empty value counts as absent. Not thread-safe, as inih's settings are global. */
bool options_file_read(const struct option_program *program, const struct option_command *command,
                       const char *path, options_file_found *found, void *context,
                       struct error *err);

#endif
