/* One recording, read and checked. */
#ifndef COLLECTOR_RECORDINGS_RECORDING_H
#define COLLECTOR_RECORDINGS_RECORDING_H

#include "collector/recordings/recordings.h"
#include "common/filter/where.h"

struct recording {
    Tailrace__Recording *message;
    struct where *where;
    struct pool_rule categories;
    uint32_t profilers;
    char *providers; /* From providers_format(). Their categories are on too. */
    int64_t interval_ns;
    enum destination destination;
    /* The host's labels rule it out, so it is only for a process that overrides them. */
    bool is_unlikely;
};

struct recording *recording_of_message(const Tailrace__Recording *message, struct error *err);
struct recording *recording_of_flags(const struct standing *standing, struct error *err);
/* Accepts NULL. */
void recording_free(struct recording *recording);

/* INT64_MAX for never. */
static inline int64_t recording_end_ns(const struct recording *recording)
{
    return recording->message->has_ends_ns ? recording->message->ends_ns : INT64_MAX;
}

/* Whether they ask for the same, for however long. */
bool recording_is_like(const struct recording *a, const struct recording *b);

#endif
