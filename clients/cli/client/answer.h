/* Takes apart a subscription's message or a page of a query. Events stay the server's own text,
 * so their numbers are never converted. Unknown members are ignored. */
#ifndef CLIENTS_CLI_CLIENT_ANSWER_H
#define CLIENTS_CLI_CLIENT_ANSWER_H

#include "common/base/text.h"

#include <stdint.h>

struct answer {
    GArray *events;      /* Of struct text, pointing into the JSON. */
    GPtrArray *warnings; /* Of strings. */
    GString *cursor;     /* Both empty if absent. */
    GString *next;
    bool gap;
    uint64_t lost;
};

struct answer *answer_new(void);
/* Accepts NULL. */
void answer_free(struct answer *answer);

/* Replaces its content. Fails unless `json` is an object that has `events`. */
bool answer_parse(struct answer *answer, struct text json);

#endif
