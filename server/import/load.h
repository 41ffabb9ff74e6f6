/* Stores the events of one file, all of them or none. */
#ifndef SERVER_IMPORT_LOAD_H
#define SERVER_IMPORT_LOAD_H

#include "common/formats/readers.h"
#include "server/control/sentry.h"
#include "server/import/intake.h"
#include "server/store/store.h"

enum {
    LOAD_TYPES_MAX = 16,
    LOAD_NAME_BYTES_MAX = 255,
};

struct load_options {
    const struct input_format *format; /* NULL goes by the content. */
    struct read_options read;          /* Without `scratch`. */
    struct text service;               /* Unless empty, it replaces the file's own. */
    struct sentry *sentry;             /* Is shown the events. */
    const atomic_bool *is_abandoned;
};

/* A name that is short enough to repeat to the user. */
struct load_name {
    size_t size;
    char data[LOAD_NAME_BYTES_MAX];
};

struct load_result {
    const struct input_format *format;
    struct intake intake; /* The caller clears it. */

    /* Of the events, if there are any. */
    int64_t first_ns; /* The least and greatest `time`. */
    int64_t last_ns;
    int64_t end_ns;
    bool uses_at; /* One has that time. */
    bool has_only_samples;
    struct load_name service;               /* Empty unless all have the same. */
    struct load_name types[LOAD_TYPES_MAX]; /* The first that samples have. */
    size_t type_count;
};

/* The file may be gzipped. Waits for it and for the disk, and returns once the events are
 * durable. */
bool load_file(struct store *store, struct source *file, const struct load_options *options,
               struct load_result *result, struct error *err);

static inline struct text load_name_text(const struct load_name *name)
{
    return (struct text){name->data, name->size};
}

#endif
