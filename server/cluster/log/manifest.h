/* A partition's Manifest (proto/cluster.proto), and the names of its objects. No I/O. */
#ifndef SERVER_CLUSTER_LOG_MANIFEST_H
#define SERVER_CLUSTER_LOG_MANIFEST_H

#include "proto/cluster.pb-c.h"
#include "server/cluster/nats/board.h"
#include "server/store/segment.h"

#define MANIFEST_KEY_START "manifest."
#define MARKS_SUFFIX ".marks"

enum {
    MANIFEST_SEGMENTS_MAX = 9000, /* They fit a value of the board. */
    MANIFEST_EPOCH_SHIFT = 32,
};

/* It never changes. Any thread; each holds a reference. */
struct manifest {
    const Tailrace__Manifest *says;
    uint64_t revision;
    uint64_t end; /* The position after its last segment. */
    struct arena *arena;
};

static inline uint64_t manifest_epoch(const struct manifest *manifest)
{
    return manifest->says->generation >> MANIFEST_EPOCH_SHIFT;
}

struct manifest_key {
    char text[32];
};

struct manifest_key manifest_key(size_t partition);

/* An entry without a value is the empty manifest of generation 0. */
struct manifest *manifest_decode(const struct board_entry *entry, size_t partition,
                                 struct error *err);
struct manifest *manifest_ref(struct manifest *manifest);
/* Accepts NULL. */
void manifest_unref(struct manifest *manifest);

/* Whether it makes sense from that position on. */
bool manifest_segment_fits(const Tailrace__ManifestSegment *listed, uint64_t first);
/* For a segment that has been written. It borrows the name. */
Tailrace__ManifestSegment manifest_describe(const struct segment *segment, char *name);

/* The caller frees these. */
char *object_name_new(uint64_t generation, const char *suffix);
char *object_name_of_import(int64_t now_ns);

/* Whether an object that the manifest does not list will never be listed. */
bool object_is_past_listing(const char *name, const struct manifest *manifest, int64_t now_ns);

#endif
