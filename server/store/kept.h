/* The short lists that lie beside the log (proto/kept.proto). A list is an array of protobuf
 * messages that frees them. Every call but kept_list_new() waits for the disk. One thread at a time
 * for each file. */
#ifndef SERVER_STORE_KEPT_H
#define SERVER_STORE_KEPT_H

#include "proto/kept.pb-c.h"
#include "server/store/store.h"

enum kept_file {
    KEPT_RULES,       /* Of Tailrace__Definition. */
    KEPT_RULE_COUNTS, /* Of Tailrace__RuleCounts. */
    KEPT_RECORDINGS,  /* Of Tailrace__Definition, as is the next. */
    KEPT_TRIGGERS,
    KEPT_SNAPSHOTS, /* Of Tailrace__KeptSnapshot, as is the next. */
    KEPT_RECENT_SNAPSHOTS,
    KEPT_FILES,
};

const char *kept_name(enum kept_file file);
/* A message and each of its parts must come from g_malloc(). */
GPtrArray *kept_list_new(void);

struct kept {
    GPtrArray *items; /* The intact ones. The caller frees it, also after a failure. */
    uint64_t bytes;
    bool is_there;
    bool is_damaged;
};

/* Changes nothing. Fails if the file cannot be read, or is from a newer Tailrace. */
bool kept_read(const char *data_dir, enum kept_file file, struct kept *kept, struct error *err);

/* A file's bytes, for a copy that lies elsewhere. These two do not wait. The caller frees the
 * bytes, and makes kept->items; `path` is for messages. */
GByteArray *kept_encode(enum kept_file file, const GPtrArray *items);
bool kept_decode(const uint8_t *data, size_t size, const char *path, enum kept_file file,
                 struct kept *kept, struct error *err);

/* As kept_read(), for a store that is open. It logs a damaged file, and sets it aside. */
bool kept_load(struct store *store, enum kept_file file, struct kept *kept, struct error *err);
/* Durably. After a failure the file is as it was. */
bool kept_save(struct store *store, enum kept_file file, const GPtrArray *items, struct error *err);

#endif
