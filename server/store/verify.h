/* Checks every byte of a data directory, changing nothing. A server may be running on it. */
#ifndef SERVER_STORE_VERIFY_H
#define SERVER_STORE_VERIFY_H

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

/* What was found in one file. Borrowed for the callback. */
struct verify_file {
    const char *name; /* Relative to the directory. */
    uint64_t bytes;
    uint64_t frames;
    uint64_t events;             /* Intact ones. */
    uint64_t lost_events;        /* Those that should be there and cannot be read. */
    const char *const *problems; /* A sentence each; none if the file is sound. */
    size_t problem_count;
};

typedef void verify_report(const struct verify_file *file, void *context);

/* Reports each file in turn. Fails only if the directory cannot be checked at all. */
bool verify_store(const char *data_dir, verify_report *report, void *context, struct error *err);

#endif
