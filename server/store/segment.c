#include "server/store/segment.h"

#include "common/base/file.h"

#include <inttypes.h>
#include <stdio.h>

#define SUFFIX ".seg"

enum {
    NAME_DIGITS = 20,
    HEAD_READ_BYTES = 4096,
    END_BYTES = sizeof(struct record_header) + 9,
    FIXED_OVERHEAD_BYTES = 256,
    INDEX_BYTES_PER_CHUNK = 64,
    INDEX_ARENA_BYTES = 64 << 20,
};

struct segment *segment_new(uint64_t first, enum segment_state state)
{
    struct segment *segment = g_new0(struct segment, 1);
    segment->info = (struct store_segment){
        .state = state,
        .first = first,
        .end = first,
        .first_ns = INT64_MAX,
        .last_ns = INT64_MIN,
    };
    (void)snprintf(segment->info.name, sizeof segment->info.name, "%020" PRIu64 SUFFIX, first);
    segment->chunks = g_array_new(FALSE, FALSE, sizeof(struct chunk));
    return segment;
}

void segment_free(struct segment *segment)
{
    if (segment != NULL) {
        g_array_unref(segment->chunks);
        g_free(segment);
    }
}

bool segment_parse_name(const char *name, uint64_t *first)
{
    if (strspn(name, "0123456789") != NAME_DIGITS || strcmp(name + NAME_DIGITS, SUFFIX) != 0) {
        return false;
    }
    *first = g_ascii_strtoull(name, NULL, 10);
    return *first <= INT64_MAX;
}

static void cover(struct segment *segment, const struct store_extent *extent)
{
    segment->info.end = extent->end;
    segment->info.first_ns = MIN(segment->info.first_ns, extent->first_ns);
    segment->info.last_ns = MAX(segment->info.last_ns, extent->last_ns);
}

static void add_chunk(struct segment *segment, const struct chunk *chunk)
{
    g_array_append_vals(segment->chunks, chunk, 1);
    cover(segment, &chunk->extent);
    segment->info.missing += chunk->missing;
}

/* The last chunk, if a record at `offset` may join it. */
static struct chunk *growing_chunk(struct segment *segment, uint64_t offset)
{
    if (segment->chunks->len == 0) {
        return NULL;
    }
    struct chunk *last = &g_array_index(segment->chunks, struct chunk, segment->chunks->len - 1);
    bool has_room = last->bytes > 0 && last->bytes < SEGMENT_CHUNK_BYTES;
    return has_room && last->offset + last->bytes == offset ? last : NULL;
}

void segment_add_frame(struct segment *segment, const struct segment_frame *frame)
{
    struct store_extent extent = {frame->position, frame->position + frame->header.events,
                                  frame->header.first_ns, frame->header.last_ns};
    struct chunk *chunk = growing_chunk(segment, frame->offset);
    if (chunk == NULL) {
        add_chunk(segment, &(struct chunk){extent, frame->offset, frame->bytes, 0});
    } else {
        chunk->bytes += frame->bytes;
        chunk->extent.end = extent.end;
        chunk->extent.first_ns = MIN(chunk->extent.first_ns, extent.first_ns);
        chunk->extent.last_ns = MAX(chunk->extent.last_ns, extent.last_ns);
        cover(segment, &extent);
    }
    segment->info.frames++;
    segment->info.bytes = frame->offset + frame->bytes;
    segment->info.arrived_ns = MAX(segment->info.arrived_ns, frame->arrived_ns);
}

void segment_add_hole(struct segment *segment, uint64_t end)
{
    uint64_t first = segment->info.end;
    add_chunk(segment, &(struct chunk){.extent = {first, end, INT64_MAX, INT64_MIN},
                                       .missing = end - first});
}

static void date_holes_by_next(struct segment *segment, struct store_extent *next)
{
    for (size_t i = segment->chunks->len; i-- > 0;) {
        struct chunk *chunk = &g_array_index(segment->chunks, struct chunk, i);
        if (chunk->bytes > 0) {
            *next = chunk->extent;
        } else {
            chunk->extent.first_ns = next->first_ns;
            chunk->extent.last_ns = next->last_ns;
        }
    }
}

static void widen_holes_to_previous(struct segment *segment, struct store_extent *previous)
{
    for (size_t i = 0; i < segment->chunks->len; i++) {
        struct chunk *chunk = &g_array_index(segment->chunks, struct chunk, i);
        if (chunk->bytes > 0) {
            *previous = chunk->extent;
        } else {
            chunk->extent.first_ns = MIN(chunk->extent.first_ns, previous->first_ns);
            chunk->extent.last_ns = MAX(chunk->extent.last_ns, previous->last_ns);
        }
        cover(segment, &chunk->extent);
    }
}

void segments_date_holes(struct segment *const *segments, size_t count, int64_t now_ns)
{
    struct store_extent next = {.first_ns = INT64_MAX, .last_ns = now_ns};
    for (size_t i = count; i-- > 0;) {
        date_holes_by_next(segments[i], &next);
    }
    struct store_extent previous = {.first_ns = INT64_MIN, .last_ns = INT64_MIN};
    for (size_t i = 0; i < count; i++) {
        widen_holes_to_previous(segments[i], &previous);
    }
}

void segment_encode_head(GByteArray *out, uint64_t store, uint64_t first, int64_t now_ns)
{
    Tailrace__SegmentHead head = TAILRACE__SEGMENT_HEAD__INIT;
    head.has_store = head.has_first = head.has_created_ns = true;
    head.store = store;
    head.first = first;
    head.created_ns = now_ns;
    record_append(out, RECORD_SEGMENT_HEAD, &head.base, NULL, 0);
}

void segment_encode_frame(GByteArray *out, const struct segment_frame *frame, const uint8_t *body)
{
    Tailrace__SegmentFrame meta = TAILRACE__SEGMENT_FRAME__INIT;
    meta.has_position = meta.has_arrived_ns = meta.has_synced = true;
    meta.position = frame->position;
    meta.arrived_ns = frame->arrived_ns;
    meta.synced = frame->synced;
    meta.host = (char *)frame->host;
    meta.has_lost = frame->lost > 0;
    meta.lost = frame->lost;
    record_append(out, RECORD_SEGMENT_FRAME, &meta.base, body, frame->header.length);
}

static void encode_chunk(const struct chunk *chunk, Tailrace__SegmentIndex__Chunk *out)
{
    tailrace__segment_index__chunk__init(out);
    out->has_offset = out->has_bytes = out->has_position = true;
    out->has_first_ns = out->has_last_ns = true;
    out->offset = chunk->offset;
    out->bytes = chunk->bytes;
    out->position = chunk->extent.first;
    out->first_ns = chunk->extent.first_ns;
    out->last_ns = chunk->extent.last_ns;
    out->has_missing = chunk->missing > 0;
    out->missing = chunk->missing;
}

void segment_encode_index(GByteArray *out, const struct segment *segment, uint64_t store,
                          uint64_t offset)
{
    size_t count = segment->chunks->len;
    Tailrace__SegmentIndex__Chunk *chunks = g_new(Tailrace__SegmentIndex__Chunk, count);
    Tailrace__SegmentIndex index = TAILRACE__SEGMENT_INDEX__INIT;
    index.n_chunks = count;
    index.chunks = g_new(Tailrace__SegmentIndex__Chunk *, count);
    for (size_t i = 0; i < count; i++) {
        encode_chunk(&g_array_index(segment->chunks, struct chunk, i), &chunks[i]);
        index.chunks[i] = &chunks[i];
    }
    index.has_store = index.has_first = index.has_end = true;
    index.has_arrived_ns = index.has_frames = index.has_damaged_bytes = true;
    index.store = store;
    index.first = segment->info.first;
    index.end = segment->info.end;
    index.arrived_ns = segment->info.arrived_ns;
    index.frames = segment->info.frames;
    index.damaged_bytes = segment->info.damaged_bytes;
    record_append(out, RECORD_SEGMENT_INDEX, &index.base, NULL, 0);
    g_free(index.chunks);
    g_free(chunks);

    Tailrace__SegmentEnd end = TAILRACE__SEGMENT_END__INIT;
    end.has_index_offset = true;
    end.index_offset = offset;
    record_append(out, RECORD_SEGMENT_END, &end.base, NULL, 0);
}

uint64_t segment_overhead_bytes(uint64_t bytes)
{
    return FIXED_OVERHEAD_BYTES + (bytes / SEGMENT_CHUNK_BYTES + 1) * INDEX_BYTES_PER_CHUNK;
}

bool segment_decode_frame(const struct record *record, struct arena *arena,
                          struct segment_frame *frame)
{
    if (record->type != RECORD_SEGMENT_FRAME || record->version > RECORD_VERSION ||
        record->body_bytes < sizeof frame->header) {
        return false;
    }
    arena_reset(arena);
    const Tailrace__SegmentFrame *meta = message_unpack(arena, &tailrace__segment_frame__descriptor,
                                                        record->meta, record->meta_bytes);
    if (meta == NULL) {
        return false;
    }
    *frame = (struct segment_frame){
        .offset = record->offset,
        .bytes = record->size,
        .position = meta->position,
        .synced = meta->synced,
        .lost = meta->lost,
        .arrived_ns = meta->arrived_ns,
        .host = meta->host == NULL ? "" : meta->host,
    };
    memcpy(&frame->header, record->body, sizeof frame->header);
    return frame->header.events > 0 && frame->header.length == record->body_bytes &&
           meta->position <= INT64_MAX && meta->synced <= meta->position;
}

struct end_reader {
    int fd;
    const char *path;
    struct arena *arena;
    struct error *err;
    bool is_newer;
};

/* The meta of the record that starts at `offset` and lies within `bytes`, or NULL. */
static const void *read_meta(struct end_reader *reader, uint64_t offset, size_t bytes,
                             enum record_type type, const ProtobufCMessageDescriptor *descriptor)
{
    g_autofree uint8_t *data = g_malloc(bytes);
    ssize_t got = file_read_at(reader->fd, data, bytes, (off_t)offset);
    size_t at = 0;
    struct record record;
    if (got <= 0 || !record_next(data, (size_t)got, &at, &record) || record.offset != 0) {
        return NULL;
    }
    if (!record_check_version(&record, reader->path, reader->err)) {
        reader->is_newer = true;
        return NULL;
    }
    if (record.type != type) {
        return NULL;
    }
    return message_unpack(reader->arena, descriptor, record.meta, record.meta_bytes);
}

static struct segment *decode_index(const Tailrace__SegmentIndex *index, uint64_t index_offset)
{
    struct segment *segment = segment_new(index->first, SEGMENT_CLOSED);
    for (size_t i = 0; i < index->n_chunks; i++) {
        const Tailrace__SegmentIndex__Chunk *in = index->chunks[i];
        uint64_t end = i + 1 < index->n_chunks ? index->chunks[i + 1]->position : index->end;
        if (in->position != segment->info.end || end <= in->position ||
            in->missing > end - in->position || in->offset > index_offset ||
            in->bytes > MIN(index_offset - in->offset, SEGMENT_RECORD_BYTES_MAX)) {
            segment_free(segment);
            return NULL;
        }
        struct store_extent extent = {in->position, end, in->first_ns, in->last_ns};
        add_chunk(segment, &(struct chunk){extent, in->offset, in->bytes, in->missing});
    }
    segment->info.frames = index->frames;
    segment->info.arrived_ns = index->arrived_ns;
    segment->info.damaged_bytes = index->damaged_bytes;
    return segment;
}

static void read_index(struct end_reader *reader, uint64_t first, uint64_t file_bytes,
                       struct segment_ends *ends)
{
    uint64_t end_offset = file_bytes - END_BYTES;
    const Tailrace__SegmentEnd *end = read_meta(reader, end_offset, END_BYTES, RECORD_SEGMENT_END,
                                                &tailrace__segment_end__descriptor);
    if (end == NULL || end->index_offset >= end_offset ||
        end_offset - end->index_offset > SEGMENT_RECORD_BYTES_MAX) {
        return;
    }
    const Tailrace__SegmentIndex *index =
        read_meta(reader, end->index_offset, end_offset - end->index_offset, RECORD_SEGMENT_INDEX,
                  &tailrace__segment_index__descriptor);
    if (index == NULL || index->first != first || index->n_chunks == 0 || index->end > INT64_MAX) {
        return;
    }
    ends->has_store = true;
    ends->store = index->store;
    ends->indexed = decode_index(index, end->index_offset);
    if (ends->indexed != NULL) {
        ends->indexed->info.bytes = file_bytes;
    }
}

bool segment_read_ends(int fd, const char *path, uint64_t first, uint64_t file_bytes,
                       struct segment_ends *ends, struct error *err)
{
    *ends = (struct segment_ends){0};
    struct end_reader reader = {fd, path, arena_new(INDEX_ARENA_BYTES), err, false};
    const Tailrace__SegmentHead *head = read_meta(&reader, 0, HEAD_READ_BYTES, RECORD_SEGMENT_HEAD,
                                                  &tailrace__segment_head__descriptor);
    if (head != NULL) {
        ends->has_head = true;
        ends->has_store = true;
        ends->store = head->store;
    }
    if (!reader.is_newer && file_bytes > END_BYTES) {
        read_index(&reader, first, file_bytes, ends);
    }
    arena_free(reader.arena);
    return !reader.is_newer;
}
