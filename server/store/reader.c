#include "server/store/reader.h"

#include "common/base/file.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define CORRUPT_CAUSE "segment_corrupt"

struct store_reader {
    const struct disk *disk;
    struct arena *arena;
    struct time_range range; /* Of the last read. */

    /* The end of one chunk, from the record at `data_offset` in its file. */
    struct catalog_hit hit;
    GByteArray *data;
    uint64_t data_offset;
    size_t next;            /* In `data`. */
    uint64_t next_position; /* That of the record at `next`, if nothing is missing. */
    uint64_t missing;       /* Met since the chunk was loaded. */

    struct batch *batch;
    uint64_t batch_checksum; /* Of the frame that it holds, if its count is not 0. */
    struct batch_builder *builder;
    GByteArray *loss_frame;
};

struct store_reader *reader_new(const struct disk *disk)
{
    struct store_reader *reader = g_new0(struct store_reader, 1);
    reader->disk = disk;
    reader->arena = arena_new(SEGMENT_META_BYTES_MAX);
    reader->data = g_byte_array_new();
    reader->batch = batch_new();
    reader->builder = batch_builder_new();
    reader->loss_frame = g_byte_array_new();
    return reader;
}

void store_reader_free(struct store_reader *reader)
{
    arena_free(reader->arena);
    g_byte_array_unref(reader->data);
    batch_free(reader->batch);
    batch_builder_free(reader->builder);
    g_byte_array_unref(reader->loss_frame);
    g_free(reader);
}

/* A file that is gone, short or unreadable gives fewer bytes, and so a loss. Only what may pass,
 * such as a lack of descriptors, is a failure. */
static bool read_data(struct store_reader *reader, size_t bytes, struct error *err)
{
    g_byte_array_set_size(reader->data, bytes);
    if (bytes == 0) {
        return true;
    }
    const char *name = reader->hit.segment.name;
    int fd = openat(reader->disk->segments_fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t got =
        fd < 0 ? -1 : file_read_at(fd, reader->data->data, bytes, (off_t)reader->data_offset);
    bool done = got >= 0 || errno == ENOENT || errno == EIO ||
                error_from_errno(err, "cannot read the segment '%s'", name);
    if (fd >= 0) {
        (void)close(fd);
    }
    g_byte_array_set_size(reader->data, MAX(got, 0));
    return done;
}

static enum store_read load_chunk(struct store_reader *reader, struct store_place *place,
                                  uint64_t end, struct time_range range, struct error *err)
{
    struct catalog *catalog = reader->disk->catalog;
    const struct chunk *chunk = &reader->hit.chunk;
    enum store_read result = catalog_find(catalog, &place->position, end, range, &reader->hit);
    if (result != STORE_READ_ENTRY) {
        return result;
    }
    reader->data_offset = chunk->offset;
    reader->next_position = chunk->extent.first;
    uint64_t chunk_end = chunk->offset + chunk->bytes;
    if (place->frame_position > chunk->extent.first && place->frame_position <= place->position &&
        place->frame_offset > chunk->offset && place->frame_offset < chunk_end) {
        reader->data_offset = place->frame_offset;
        reader->next_position = place->frame_position;
    }
    reader->next = 0;
    reader->missing = 0;
    if (!read_data(reader, chunk_end - reader->data_offset, err)) {
        return STORE_READ_FAILED;
    }
    /* Retention may have removed the file since it was found, and that is no damage. */
    uint64_t first = catalog_bounds(catalog).first;
    if (first > place->position) {
        place->position = first;
        return STORE_READ_GAP;
    }
    return STORE_READ_ENTRY;
}

/* Lost events may have had any time of their interval, so every range that meets it gets them. */
static int64_t loss_time(struct time_range range, int64_t first_ns, int64_t last_ns)
{
    int64_t time_ns = MAX(first_ns, range.from_ns);
    if (time_ns == INT64_MIN) { /* Neither has a start. */
        time_ns = MAX(range.to_ns, INT64_MIN + 1) - 1;
    }
    return MIN(time_ns, last_ns);
}

/* Makes the entry a loss of the positions from `first` to its end, which lay between two times. */
static void make_loss(struct store_reader *reader, struct store_entry *entry, uint64_t first,
                      int64_t first_ns, int64_t last_ns)
{
    uint64_t count = entry->end - first;
    reader->missing += count;
    if (catalog_note_missing(reader->disk->catalog, first, reader->missing)) {
        log_warn("'%s/" SEGMENT_DIRECTORY "/%s' is corrupt: %" PRIu64
                 " events from position %" PRIu64 " are lost",
                 reader->disk->path, reader->hit.segment.name, count, first);
    }
    struct event loss =
        event_loss(CORRUPT_CAUSE, (int64_t)count, loss_time(reader->range, first_ns, last_ns));
    batch_builder_add(reader->builder, &loss);
    g_byte_array_set_size(reader->loss_frame, 0);
    entry->header =
        frame_encode(reader->loss_frame, &(struct frame_name){.sequence = 1}, reader->builder);
    entry->frame = reader->loss_frame->data;
    entry->first = first;
    entry->row = 0;
}

/* The next intact frame of the chunk, without moving past it. */
static bool peek_frame(struct store_reader *reader, struct segment_frame *frame,
                       const uint8_t **body)
{
    size_t at = reader->next;
    struct record record;
    while (at < reader->data->len &&
           record_next(reader->data->data, reader->data->len, &at, &record)) {
        if (segment_decode_frame(&record, reader->arena, frame) &&
            frame->position >= reader->next_position &&
            frame->position + frame->header.events <= reader->hit.chunk.extent.end) {
            *body = record.body;
            return true;
        }
    }
    return false;
}

/* Steps over one frame or hole. Returns whether it is an entry at or past `place`. */
static bool step(struct store_reader *reader, struct store_place *place, struct store_entry *entry)
{
    const struct store_extent *extent = &reader->hit.chunk.extent;
    struct segment_frame frame = {0};
    bool found = peek_frame(reader, &frame, &entry->frame);
    bool is_hole = !found || frame.position > reader->next_position;
    if (is_hole) {
        entry->end = found ? frame.position : extent->end;
    } else {
        entry->first = frame.position;
        entry->end = frame.position + frame.header.events;
        entry->header = frame.header;
        reader->next = frame.offset + frame.bytes;
    }
    reader->next_position = entry->end;
    if (entry->end <= place->position) {
        return false;
    }
    if (is_hole) {
        make_loss(reader, entry, place->position, extent->first_ns, extent->last_ns);
    } else {
        entry->row = (uint32_t)(place->position - entry->first);
        place->frame_position = entry->end;
        place->frame_offset = reader->data_offset + reader->next;
    }
    place->position = entry->end;
    return true;
}

enum store_read store_read(struct store_reader *reader, struct store_place *place, uint64_t end,
                           struct time_range range, struct store_entry *entry, struct error *err)
{
    reader->range = range;
    while (place->position < end) {
        if (place->position < reader->next_position ||
            place->position >= reader->hit.chunk.extent.end ||
            place->position < catalog_bounds(reader->disk->catalog).first) {
            enum store_read result = load_chunk(reader, place, end, range, err);
            if (result != STORE_READ_ENTRY) {
                reader->hit = (struct catalog_hit){0};
                return result;
            }
        }
        if (step(reader, place, entry) &&
            time_range_meets(range, entry->header.first_ns, entry->header.last_ns)) {
            return STORE_READ_ENTRY;
        }
    }
    return STORE_READ_END;
}

struct batch *store_decode(struct store_reader *reader, struct store_entry *entry)
{
    /* Subscribers at the end of the log all want the same frame, and a large one takes each of
     * them many messages. */
    if (reader->batch->count > 0 && reader->batch_checksum == entry->header.checksum) {
        return reader->batch;
    }
    struct error ignored;
    if (!frame_decode(entry->frame, entry->header.length, reader->batch, &ignored)) {
        make_loss(reader, entry, entry->first + entry->row, entry->header.first_ns,
                  entry->header.last_ns);
        (void)frame_decode(entry->frame, entry->header.length, reader->batch, &ignored);
    }
    reader->batch_checksum = entry->header.checksum;
    return reader->batch;
}
