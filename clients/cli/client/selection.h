/* Which events a command asks the server for. */
#ifndef CLIENTS_CLI_CLIENT_SELECTION_H
#define CLIENTS_CLI_CLIENT_SELECTION_H

#include "clients/cli/cli.h"

/* Joins the command's arguments into one filter, for g_free(). If it is wrong, this prints it with
 * a caret under the place, and returns NULL. */
char *selection_filter(const struct options *options);
/* The same for any text. */
char *selection_check_filter(const char *source);

/* Refuses a --from that is later than --to. */
bool selection_check_range(const struct options *options, struct error *err);

/* The same for any two flags that hold times. */
bool selection_check_order(const struct options *options, enum flag from, enum flag to,
                           struct error *err);

/* Appends a flag that holds a time, if it is given, as the parameter of that name with _ for -. */
void selection_add_time(GString *target, const struct options *options, enum flag flag);
/* Appends --from and --to as fixed times, so that they do not move from one request to the next. */
void selection_add_range(GString *target, const struct options *options);

#endif
