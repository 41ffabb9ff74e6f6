/* Prints the server's answers: events to standard output, warnings to standard error. */
#ifndef CLIENTS_CLI_CLIENT_PRINTER_H
#define CLIENTS_CLI_CLIENT_PRINTER_H

#include "clients/cli/client/answer.h"
#include "clients/cli/output/output.h"

struct printer;

struct printer *printer_new(bool as_json);
/* Accepts NULL. */
void printer_free(struct printer *printer);

/* One line an event, written before it returns. Each warning is printed once. */
enum output_result printer_print(struct printer *printer, const struct answer *answer,
                                 struct error *err);

#endif
