#include "server/cluster/upkeep/upload.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "server/store/draft.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    /* Blocks are usually smaller than their frames. They may be a quarter larger, plus this. */
    GROWTH_BYTES = 4 << 20,
    WRITE_BYTES = 1 << 20,
};

struct upload {
    struct cluster *cluster;
    struct partition *partition;
    const struct store_segment *source;
    struct store_reader *reader;

    /* What is made of it. */
    int fd;
    struct segment *segment;
};

static bool read_frame(struct upload *upload, struct store_place *place, struct store_entry *entry,
                       struct error *err)
{
    if (!bell_is_running(&upload->cluster->archive_bell)) {
        return error_set(err, ERROR_NOT_FOUND, "the server is stopping");
    }
    enum store_read result =
        store_read(upload->reader, place, upload->source->end, TIME_RANGE_ALL, entry, err);
    if (result == STORE_READ_FAILED) {
        return false;
    }
    if (result != STORE_READ_ENTRY || entry->frame == NULL) {
        return error_set(err, ERROR_NOT_FOUND, "it has been sealed or removed meanwhile");
    }
    if (entry->is_hole) {
        partition_reload(upload->partition);
        return error_set(err, ERROR_IO, "its local copy is damaged, and is read from NATS again");
    }
    return true;
}

/* Sealed. */

static bool check_growth(void *context, uint64_t bytes, struct error *err)
{
    const struct upload *upload = context;
    return bytes <= upload->source->bytes / 4 * 5 + GROWTH_BYTES ||
           error_set(err, ERROR_LIMIT, "its events take less room as they are");
}

static bool fill_draft(struct upload *upload, struct draft *draft, struct error *err)
{
    for (struct store_place place = {.position = upload->source->first};
         place.position < upload->source->end;) {
        struct store_entry entry = {0};
        if (!read_frame(upload, &place, &entry, err)) {
            return false;
        }
        struct batch *batch = store_decode(upload->reader, &entry, BATCH_PARTS_ALL, err);
        if (entry.is_hole) {
            return error_set(err, ERROR_LIMIT, "one of its frames does not decode");
        }
        if (batch == NULL || !draft_add(draft, batch, 0, err)) {
            return false;
        }
    }
    return true;
}

static bool write_sealed(struct upload *upload, struct error *err)
{
    const struct disk *disk = upload->cluster->store.disk;
    struct draft *draft = draft_new(disk, &(struct draft_options){false, 0, check_growth, upload});
    struct sealed_file sealed;
    bool done =
        fill_draft(upload, draft, err) &&
        draft_finish(draft, NULL, upload->source->arrived_ns, upload->source->frames, &sealed, err);
    if (done) {
        upload->segment = sealed.segment;
        upload->fd = draft_open(disk, &sealed, err);
        done = upload->fd >= 0;
    }
    draft_free(draft);
    return done;
}

/* As frames, for events that do not fit the sealed form. */

static bool write_out(struct upload *upload, GByteArray *data, uint64_t *offset, struct error *err)
{
    if (upload->fd < 0 || !file_write_at(upload->fd, data->data, data->len, (off_t)*offset)) {
        return error_from_errno(err, "cannot write in '%s'", upload->cluster->store.disk->path);
    }
    *offset += data->len;
    g_byte_array_set_size(data, 0);
    return true;
}

static bool write_frames(struct upload *upload, struct error *err)
{
    const struct store_segment *source = upload->source;
    struct store *store = &upload->cluster->store;
    upload->segment = segment_new(source->first, SEGMENT_CLOSED);
    upload->fd =
        openat(store->disk->segments_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, SEGMENT_FILE_MODE);
    g_autoptr(GByteArray) data = g_byte_array_new();
    uint64_t offset = 0;
    segment_encode_head(data, RECORD_SEGMENT_HEAD, store_id(store), source->first, clock_wall_ns());
    for (struct store_place place = {.position = source->first}; place.position < source->end;) {
        struct store_entry entry = {0};
        if (!read_frame(upload, &place, &entry, err)) {
            return false;
        }
        struct segment_frame frame = {.offset = offset + data->len,
                                      .position = entry.first,
                                      .lost = entry.lost,
                                      .arrived_ns = entry.arrived_ns,
                                      .host = entry.host,
                                      .header = entry.header};
        segment_encode_frame(data, &frame, entry.frame);
        frame.bytes = offset + data->len - frame.offset;
        segment_add_frame(upload->segment, &frame);
        if (data->len >= WRITE_BYTES && !write_out(upload, data, &offset, err)) {
            return false;
        }
    }
    upload->segment->index_offset = offset + data->len;
    segment_encode_index(data, upload->segment, store_id(store), upload->segment->index_offset);
    upload->segment->info.bytes = offset + data->len;
    return write_out(upload, data, &offset, err);
}

static bool write_file(struct upload *upload, struct error *err)
{
    if (write_sealed(upload, err)) {
        return true;
    }
    if (err->code != ERROR_LIMIT) {
        return false;
    }
    log_warn("a segment of partition %zu goes to S3 unsealed: %s", upload->partition->number,
             err->message);
    return write_frames(upload, err);
}

Tailrace__ManifestSegment *upload_segment(struct cluster *cluster, struct partition *partition,
                                          const struct store_segment *source, uint64_t generation,
                                          struct error *err)
{
    struct upload upload = {cluster, partition, source, store_reader_new(&cluster->store),
                            .fd = -1};
    g_autofree char *name = object_name_new(generation, ".seg");
    g_autofree char *key = g_strconcat(partition->folder, name, NULL);
    Tailrace__ManifestSegment *listed = NULL;
    if (write_file(&upload, err) &&
        bucket_put_file(cluster->bucket, key, upload.fd, upload.segment->info.bytes, err)) {
        Tailrace__ManifestSegment described = manifest_describe(upload.segment, name);
        listed = message_copy(&described.base);
    }
    if (upload.fd >= 0) {
        (void)close(upload.fd);
    }
    segment_free(upload.segment);
    store_reader_free(upload.reader);
    return listed;
}
