/* A number of some unit, as a table's cell. */
#ifndef CLIENTS_CLI_OUTPUT_FIGURE_H
#define CLIENTS_CLI_OUTPUT_FIGURE_H

#include "common/base/text.h"

/* Whether its figures carry the unit themselves, as `1.5ms` and `3MiB` do. */
bool figure_shows_unit(struct text unit);

/* `digits` is a JSON number. For g_free(). */
char *figure_format(const char *digits, struct text unit);

#endif
