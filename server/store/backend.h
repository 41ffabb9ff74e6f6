/* What a kind of store supplies: all that changes the log. Reading is the same for every kind, and
 * goes through its catalogs. */
#ifndef SERVER_STORE_BACKEND_H
#define SERVER_STORE_BACKEND_H

#include "server/store/disk.h"
#include "server/store/import.h"

/* Each is the function of store.h or import.h with a like name. */
struct store_backend {
    void (*close)(struct store *store);
    void (*append)(struct store *store, struct store_append *append);
    struct store_import *(*begin_import)(struct store *store);
    void (*note_host)(struct store *store, const struct store_host *host);
    GPtrArray *(*list_hosts)(struct store *store); /* In any order. */
    struct store_health (*read_health)(struct store *store);

    /* Only a shared store has these. */
    bool (*catch_up)(struct store *store, struct error *err);
    bool (*is_in_touch)(struct store *store, struct error *err);
};

/* The first member of a backend's own struct. */
struct store {
    const struct store_backend *backend;
    struct disk *disk;
    size_t partitions;
    struct catalog *catalogs[STORE_PARTITIONS_MAX];
};

enum {
    STORE_ROLL_BYTES_MIN = 1 << 10,
    /* Retention removes whole segments, so each is at most this share of what is kept. */
    STORE_SEGMENTS_KEPT_MIN = 4,
};

bool store_check_limits(const struct store_limits *limits, struct error *err);

#endif
