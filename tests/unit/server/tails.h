/* A tail of partition 1 on a directory, without threads or a network. */
#ifndef TESTS_UNIT_SERVER_TAILS_H
#define TESTS_UNIT_SERVER_TAILS_H

#include "common/base/clock.h"
#include "server/cluster/log/tail.h"

enum {
    COPY_PARTITION = 1
};

struct copy {
    struct disk *disk;
    struct segment_remote remote;
    struct arena *arena;
    struct tail tail;
    struct packet packet; /* The last one that it has taken, */
    GArray *verdicts;     /* and what came of it. */
};

static inline bool copy_read_nothing(void *context G_GNUC_UNUSED, const char *name,
                                     uint64_t file_bytes G_GNUC_UNUSED,
                                     struct file_span part G_GNUC_UNUSED,
                                     bool is_once G_GNUC_UNUSED, GByteArray *data G_GNUC_UNUSED,
                                     struct error *err)
{
    return error_set(err, ERROR_BUSY, "'%s' is out of reach", name);
}

/* Takes the marks. */
static inline struct copy *copy_new(const char *path, struct manifest *manifest,
                                    struct marks *marks, uint64_t roll_bytes)
{
    struct error err;
    struct copy *copy = g_new0(struct copy, 1);
    copy->disk = disk_open(path, 1 << 30, &err);
    g_assert(copy->disk != NULL);
    copy->disk->catalog = catalog_new(7, partition_start(COPY_PARTITION), copy->disk->files,
                                      copy->disk->dictionaries);
    copy->remote = (struct segment_remote){copy_read_nothing, NULL, "bucket"};
    copy->arena = arena_new(PACKET_ARENA_BYTES);
    copy->verdicts = g_array_new(FALSE, FALSE, sizeof(struct sequence_verdict));
    struct store_limits limits = {roll_bytes, NS_PER_HOUR, 1 << 30, NS_PER_DAY};
    tail_init(&copy->tail, &(struct tail_options){copy->disk, copy->disk->catalog, &copy->remote,
                                                  "7/1/", limits, 1 << 30});
    tail_restart(&copy->tail, manifest, marks);
    return copy;
}

static inline void copy_free(struct copy *copy)
{
    marks_free(copy->tail.marks);
    tail_clear(&copy->tail);
    disk_free(copy->disk);
    arena_free(copy->arena);
    g_array_unref(copy->verdicts);
    g_free(copy);
}

/* As the stream's next message. copy->packet has no head if it is no packet. */
static inline enum tail_take copy_take(struct copy *copy, const void *data, size_t size)
{
    struct error err;
    if (!packet_decode(data, size, copy->arena, &copy->packet, &err)) {
        copy->packet = (struct packet){0};
    }
    g_array_set_size(copy->verdicts, copy->packet.count);
    struct tap_place place = {copy->tail.place.sequence + 1, 1};
    return tail_take(&copy->tail, place, size, copy->packet.head != NULL ? &copy->packet : NULL,
                     (struct sequence_verdict *)copy->verdicts->data, &err);
}

static inline struct manifest *copy_empty_manifest(void)
{
    struct error err;
    return manifest_decode(&(struct board_entry){.key = "manifest.1"}, COPY_PARTITION, &err);
}

#endif
