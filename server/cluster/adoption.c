/* Imports. A large one goes to the bucket, and only its description through the stream. */
#include "server/cluster/state.h"
#include "server/store/draft.h"

#include <unistd.h>

bool adoption_add(struct cluster *cluster, int fd, const struct segment *segment,
                  const struct stream_id *name, struct error *err)
{
    struct partition *partition = cluster->partitions[IMPORTS_PARTITION];
    g_autofree char *object = object_name_of_import(clock_wall_ns());
    g_autofree char *key = g_strconcat(partition->folder, object, NULL);
    if (!bucket_put_file(cluster->bucket, key, fd, segment->info.bytes, err)) {
        err->code = ERROR_BUSY;
        return false;
    }
    Tailrace__ManifestSegment listed = manifest_describe(segment, object);
    Tailrace__PacketEntry entry = TAILRACE__PACKET_ENTRY__INIT;
    entry.segment = &listed;
    if (name != NULL) {
        entry.has_stream = true;
        entry.stream = (ProtobufCBinaryData){sizeof name->bytes, (uint8_t *)name->bytes};
    }
    return publisher_call(cluster->publisher, IMPORTS_PARTITION, NULL, &entry, err);
}

static bool add_frame(void *context, struct imported_frame *frame, struct error *err)
{
    const struct cluster *cluster = context;
    struct store_append append = {.frame = frame->data, .lost = frame->lost};
    return publisher_call(cluster->publisher, IMPORTS_PARTITION, &append, NULL, err);
}

static bool add_segment(void *context, struct sealed_file *sealed, struct error *err)
{
    struct cluster *cluster = context;
    int fd = draft_open(cluster->store.disk, sealed, err);
    if (fd < 0) {
        return false;
    }
    bool done = adoption_add(cluster, fd, sealed->segment, NULL, err);
    (void)close(fd);
    return done;
}

struct import_target adoption_target(struct cluster *cluster)
{
    return (struct import_target){add_frame, add_segment, cluster};
}
