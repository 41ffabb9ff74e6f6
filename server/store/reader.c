#include "server/store/reader.h"

#include "common/base/log.h"
#include "server/store/sealed_reader.h"
#include "server/store/unread.h"
#include "server/store/view.h"

#include <inttypes.h>
#include <unistd.h>

#define CORRUPT_CAUSE "segment_corrupt"

struct store_reader {
    struct catalog *const *catalogs;
    size_t partitions;
    const struct store_view *view;
    struct sealed_reader *sealed;
    struct arena *arena;
    struct time_range range; /* Of the last read, */
    uint64_t end;            /* and likewise. */

    /* Has a reference to its run. */
    struct chunk chunk;
    /* If it has frames: those from the record at `data_offset` in its file. */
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

struct store_reader *reader_new(struct catalog *const *catalogs, size_t partitions)
{
    struct store_reader *reader = g_new0(struct store_reader, 1);
    reader->catalogs = catalogs;
    reader->partitions = partitions;
    reader->sealed = sealed_reader_new();
    reader->arena = arena_new(SEGMENT_META_BYTES_MAX);
    reader->data = g_byte_array_new();
    reader->batch = batch_new();
    reader->builder = batch_builder_new();
    reader->loss_frame = g_byte_array_new();
    return reader;
}

static void forget_chunk(struct store_reader *reader)
{
    run_unref(reader->chunk.run);
    reader->chunk = (struct chunk){0};
}

void store_reader_use(struct store_reader *reader, const struct store_view *view)
{
    forget_chunk(reader);
    reader->view = view;
}

void store_reader_rest(struct store_reader *reader)
{
    store_reader_use(reader, NULL);
    sealed_reader_rest(reader->sealed);
}

void store_reader_free(struct store_reader *reader)
{
    forget_chunk(reader);
    sealed_reader_free(reader->sealed);
    arena_free(reader->arena);
    g_byte_array_unref(reader->data);
    batch_free(reader->batch);
    batch_builder_free(reader->builder);
    g_byte_array_unref(reader->loss_frame);
    g_free(reader);
}

static struct catalog *catalog_of(const struct store_reader *reader, uint64_t position)
{
    return reader->catalogs[partition_of(position, reader->partitions)];
}

static enum store_read find_in_catalog(struct store_reader *reader, uint64_t *position,
                                       struct error *err)
{
    struct catalog *catalog = catalog_of(reader, *position);
    for (;;) {
        enum store_read result =
            catalog_find(catalog, position, reader->end, reader->range, &reader->chunk);
        if (result == STORE_READ_FAILED) {
            error_set(
                err, ERROR_BUSY,
                "this server is reading the newest events from NATS again; try again shortly");
        }
        if (result != STORE_READ_ENTRY || !chunk_is_unread(&reader->chunk)) {
            return result;
        }
        bool is_fetched = unread_fetch(catalog, &reader->chunk, err);
        forget_chunk(reader);
        if (!is_fetched) {
            return STORE_READ_FAILED;
        }
    }
}

static enum store_read find_chunk(struct store_reader *reader, uint64_t *position,
                                  struct error *err)
{
    if (reader->view != NULL) {
        const struct chunk *chunk = view_find(reader->view, *position);
        if (chunk == NULL || chunk->extent.first >= reader->end) {
            *position = reader->end;
            return STORE_READ_END;
        }
        *position = MAX(*position, chunk->extent.first);
        /* If it was given up after sealing, the store has the same events elsewhere. */
        if (!chunk_is_unread(chunk) && !segment_file_is_given_up(chunk->run->file)) {
            reader->chunk = *chunk;
            run_ref(chunk->run);
            return STORE_READ_ENTRY;
        }
    }
    return find_in_catalog(reader, position, err);
}

static bool read_frames(struct store_reader *reader, const struct store_place *place,
                        struct error *err)
{
    const struct chunk *chunk = &reader->chunk;
    reader->data_offset = chunk->offset;
    uint64_t chunk_end = chunk->offset + chunk->bytes;
    if (place->frame_run == chunk->run->serial && place->frame_position > chunk->extent.first &&
        place->frame_position <= place->position && place->frame_offset > chunk->offset &&
        place->frame_offset < chunk_end) {
        reader->data_offset = place->frame_offset;
        reader->next_position = place->frame_position;
    }
    reader->next = 0;
    g_byte_array_set_size(reader->data, 0);
    int fd = -1;
    bool done =
        chunk->bytes == 0 || segment_file_read(chunk->run->file, &fd, reader->data_offset,
                                               chunk_end - reader->data_offset, reader->data, err);
    if (fd >= 0) {
        (void)close(fd);
    }
    return done;
}

static enum store_read load_chunk(struct store_reader *reader, struct store_place *place,
                                  struct error *err)
{
    forget_chunk(reader);
    enum store_read result = find_chunk(reader, &place->position, err);
    if (result != STORE_READ_ENTRY) {
        return result;
    }
    reader->next_position = reader->chunk.extent.first;
    reader->missing = 0;
    if (!reader->chunk.run->has_blocks && !read_frames(reader, place, err)) {
        forget_chunk(reader);
        return STORE_READ_FAILED;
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

static void note_missing(struct store_reader *reader, uint64_t first, uint64_t count)
{
    reader->missing += count;
    if (catalog_note_missing(catalog_of(reader, first), &reader->chunk, reader->missing)) {
        log_warn("'%s' is corrupt: %" PRIu64 " events from position %" PRIu64 " are lost",
                 segment_file_path(reader->chunk.run->file), count, first);
    }
}

/* Makes the entry a loss of the positions from `first` to its end, which lay between two times. */
static void make_loss(struct store_reader *reader, struct store_entry *entry, uint64_t first,
                      int64_t first_ns, int64_t last_ns)
{
    uint64_t count = MIN(entry->end, reader->end) - first;
    struct event loss =
        event_loss(CORRUPT_CAUSE, (int64_t)count, loss_time(reader->range, first_ns, last_ns));
    batch_builder_add(reader->builder, &loss);
    g_byte_array_set_size(reader->loss_frame, 0);
    entry->header =
        frame_encode(reader->loss_frame, &(struct frame_name){.sequence = 1}, reader->builder);
    entry->frame = reader->loss_frame->data;
    entry->first = first;
    entry->row = 0;
    entry->is_hole = true;
    entry->lost = count;
}

/* Start-up reads only the ends of a closed segment, so a newer record may first be met here. */
static enum store_read refuse_newer(const struct store_reader *reader, const struct record *record,
                                    struct error *err)
{
    (void)record_check_version(record, segment_file_path(reader->chunk.run->file), err);
    return STORE_READ_FAILED;
}

/* The next intact frame of the chunk, without moving past it. */
static enum store_read peek_frame(struct store_reader *reader, struct segment_frame *frame,
                                  const uint8_t **body, struct error *err)
{
    size_t at = reader->next;
    struct record record;
    while (at < reader->data->len &&
           record_next(reader->data->data, reader->data->len, &at, &record)) {
        if (record_is_newer(&record)) {
            return refuse_newer(reader, &record, err);
        }
        if (segment_decode_frame(&record, reader->arena, frame) &&
            frame->position >= reader->next_position &&
            frame->position + frame->header.events <= reader->chunk.extent.end) {
            *body = record.body;
            return STORE_READ_ENTRY;
        }
    }
    return STORE_READ_END;
}

/* Steps over one frame or hole of a chunk. One that ends before `place` is STORE_READ_END. */
static enum store_read step_frame(struct store_reader *reader, struct store_place *place,
                                  struct store_entry *entry, struct error *err)
{
    const struct store_extent *extent = &reader->chunk.extent;
    struct segment_frame frame = {0};
    enum store_read peeked = peek_frame(reader, &frame, &entry->frame, err);
    if (peeked == STORE_READ_FAILED) {
        return peeked;
    }
    bool found = peeked == STORE_READ_ENTRY;
    bool is_hole = !found || frame.position > reader->next_position;
    if (is_hole) {
        entry->end = found ? frame.position : extent->end;
    } else {
        entry->first = frame.position;
        entry->end = frame.position + frame.header.events;
        entry->header = frame.header;
        entry->is_hole = false;
        entry->lost = frame.lost;
        entry->host = frame.host;
        entry->arrived_ns = frame.arrived_ns;
        reader->next = frame.offset + frame.bytes;
    }
    reader->next_position = entry->end;
    if (entry->end <= place->position) {
        return STORE_READ_END;
    }
    if (is_hole) {
        note_missing(reader, place->position, entry->end - place->position);
        make_loss(reader, entry, place->position, extent->first_ns, extent->last_ns);
    } else {
        entry->row = (uint32_t)(place->position - entry->first);
        place->frame_run = reader->chunk.run->serial;
        place->frame_position = entry->end;
        place->frame_offset = reader->data_offset + reader->next;
    }
    place->position = entry->end;
    return STORE_READ_ENTRY;
}

/* A block is read only when it is decoded. */
static void step_block(struct store_reader *reader, struct store_place *place,
                       struct store_entry *entry)
{
    const struct chunk *chunk = &reader->chunk;
    const struct store_extent *extent = &chunk->extent;
    *entry = (struct store_entry){
        .first = extent->first,
        .end = extent->end,
        .row = (uint32_t)(place->position - extent->first),
        .lost = chunk->lost,
        .header = {.events = (uint32_t)(extent->end - extent->first),
                   .first_ns = extent->first_ns,
                   .last_ns = extent->last_ns},
    };
    if (chunk->missing > 0) {
        make_loss(reader, entry, place->position, extent->first_ns, extent->last_ns);
    }
    place->position = extent->end;
}

static bool has_place(const struct store_reader *reader, const struct store_place *place)
{
    return place->position >= reader->next_position && place->position < reader->chunk.extent.end &&
           (reader->view != NULL ||
            place->position >= catalog_bounds(catalog_of(reader, place->position)).first);
}

enum store_read store_read(struct store_reader *reader, struct store_place *place, uint64_t end,
                           struct time_range range, struct store_entry *entry, struct error *err)
{
    reader->range = range;
    reader->end = end;
    while (place->position < end) {
        enum store_read result =
            has_place(reader, place) ? STORE_READ_ENTRY : load_chunk(reader, place, err);
        if (result != STORE_READ_ENTRY) {
            return result;
        }
        if (reader->chunk.run->has_blocks) {
            step_block(reader, place, entry);
        } else {
            result = step_frame(reader, place, entry, err);
        }
        if (result == STORE_READ_FAILED) {
            return result;
        }
        if (result == STORE_READ_ENTRY &&
            time_range_meets(range, entry->header.first_ns, entry->header.last_ns)) {
            return STORE_READ_ENTRY;
        }
    }
    return STORE_READ_END;
}

bool store_may_hold_trace(struct store_reader *reader, const struct store_entry *entry,
                          uint64_t low)
{
    return entry->frame != NULL ||
           sealed_reader_may_hold_trace(reader->sealed, &reader->chunk, low);
}

static bool decode_frame(struct store_reader *reader, const struct store_entry *entry)
{
    /* Subscribers at the end of the log all want the same frame, and a large one takes each of
     * them many messages. */
    if (reader->batch->count > 0 && reader->batch_checksum == entry->header.checksum) {
        return true;
    }
    reader->batch_checksum = entry->header.checksum;
    struct error ignored;
    return frame_decode(entry->frame, entry->header.length, reader->batch, &ignored);
}

struct batch *store_decode(struct store_reader *reader, struct store_entry *entry,
                           const struct batch_parts *parts, struct error *err)
{
    if (entry->frame == NULL) {
        /* A block takes a subscriber many messages, and the reader rests after each. */
        if (entry->row > 0) {
            sealed_reader_resume(reader->sealed, &reader->chunk);
        }
        struct batch *batch = sealed_reader_block(reader->sealed, &reader->chunk, parts, err);
        if (batch != NULL || err->code != ERROR_NONE) {
            return batch;
        }
        /* From now on it is lost to every query, whichever columns that needs. */
        atomic_store(&reader->chunk.run->is_damaged, true);
        reader->chunk.missing = entry->end - entry->first;
    } else if (decode_frame(reader, entry)) {
        return reader->batch;
    }
    note_missing(reader, entry->first, entry->end - entry->first);
    make_loss(reader, entry, entry->first + entry->row, entry->header.first_ns,
              entry->header.last_ns);
    (void)decode_frame(reader, entry);
    return reader->batch;
}

const struct summary *store_read_summary(struct store_reader *reader, uint64_t position)
{
    struct run *run = view_find(reader->view, position)->run;
    struct error err;
    const struct summary *summary = sealed_reader_summary(reader->sealed, run, &err);
    if (summary == NULL && err.code == ERROR_NONE && !atomic_exchange(&run->is_damaged, true)) {
        log_warn("'%s' has a corrupt summary; queries read its events instead",
                 segment_file_path(run->file));
    }
    return summary;
}
