/* Stores the events of one file, all of them or none. */
#ifndef SERVER_IMPORT_LOAD_H
#define SERVER_IMPORT_LOAD_H

#include "common/formats/source.h"
#include "server/control/sentry.h"
#include "server/store/store.h"

struct load_options {
    source_reader *read; /* NULL goes by the content. */
    struct text service; /* Unless empty, it replaces the file's own. */
    int64_t at_ns;
    struct sentry *sentry; /* Is shown the events. */
};

struct load_result {
    uint64_t events;
    uint64_t skipped;
    int64_t first_ns; /* The least and greatest `time`, if there are events. */
    int64_t last_ns;
    bool uses_at; /* Some event has that time. */
};

/* The file may be gzipped. Waits for it and for the disk, and returns once the events are
 * durable. */
bool load_file(struct store *store, struct source *file, const struct load_options *options,
               struct load_result *result, struct error *err);

#endif
