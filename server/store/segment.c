#include "server/store/segment.h"

#include <inttypes.h>
#include <stdio.h>

#define SUFFIX ".seg"

enum {
    NAME_DIGITS = 20,
    FIXED_OVERHEAD_BYTES = 256,
    INDEX_BYTES_PER_CHUNK = 64,
};

static void set_name(struct store_segment *info)
{
    (void)snprintf(info->name, sizeof info->name, "%020" PRIu64 SUFFIX, info->first);
}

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
    set_name(&segment->info);
    segment->runs = g_ptr_array_new_with_free_func((GDestroyNotify)run_unref);
    g_ptr_array_add(segment->runs, run_new(false));
    segment->chunks = g_array_new(FALSE, FALSE, sizeof(struct chunk));
    return segment;
}

void segment_free(struct segment *segment)
{
    if (segment != NULL) {
        segment_free(segment->draft);
        g_array_unref(segment->chunks);
        g_ptr_array_unref(segment->runs);
        segment_file_unref(segment->file);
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

void segment_bind(struct segment *segment, struct segment_files *files,
                  struct dictionary_cache *dictionaries)
{
    if (segment->file == NULL) {
        segment->file = segment_file_new(files, segment->info.name);
    }
    for (size_t i = segment->runs->len; i-- > 0;) {
        struct run *run = segment->runs->pdata[i];
        if (run->file != NULL) {
            break;
        }
        run->file = segment_file_ref(segment->file);
        run->cache = dictionaries;
    }
}

bool segment_has_damaged_run(const struct segment *segment)
{
    for (size_t i = 0; i < segment->runs->len; i++) {
        if (atomic_load(&((struct run *)segment->runs->pdata[i])->is_damaged)) {
            return true;
        }
    }
    return false;
}

void segment_move(struct segment *segment, uint64_t first)
{
    uint64_t distance = first - segment->info.first;
    segment->info.first += distance;
    segment->info.end += distance;
    set_name(&segment->info);
    for (size_t i = 0; i < segment->chunks->len; i++) {
        segment_chunk(segment, i)->extent.first += distance;
        segment_chunk(segment, i)->extent.end += distance;
    }
}

size_t chunks_search(const GArray *chunks, uint64_t position)
{
    size_t low = 0;
    for (size_t high = chunks->len; low < high;) {
        size_t middle = (low + high) / 2;
        if (g_array_index(chunks, struct chunk, middle).extent.end <= position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void cover(struct segment *segment, const struct store_extent *extent)
{
    segment->info.end = extent->end;
    segment->info.first_ns = MIN(segment->info.first_ns, extent->first_ns);
    segment->info.last_ns = MAX(segment->info.last_ns, extent->last_ns);
}

void segment_add_chunk(struct segment *segment, const struct chunk *chunk)
{
    GPtrArray *runs = segment->runs;
    if (chunk->run->has_blocks && chunk->run != runs->pdata[runs->len - 1]) {
        g_ptr_array_add(runs, run_ref(chunk->run));
    }
    g_array_append_vals(segment->chunks, chunk, 1);
    cover(segment, &chunk->extent);
    segment->info.missing += chunk->missing;
}

/* For frames or a hole, whose durations and losses are not known without reading them. */
static struct chunk unsealed_chunk(const struct segment *segment, uint64_t end, int64_t first_ns,
                                   int64_t last_ns)
{
    return (struct chunk){.extent = {segment->info.end, end, first_ns, last_ns, 0, INT64_MAX, true},
                          .run = segment->runs->pdata[0]};
}

struct segment *segment_new_unread(const struct store_segment *info, uint64_t index_offset,
                                   struct segment_file *file)
{
    struct segment *segment = segment_new(info->first, SEGMENT_CLOSED);
    struct chunk whole = unsealed_chunk(segment, info->end, info->first_ns, info->last_ns);
    whole.run->unread_index = (struct file_span){index_offset, info->bytes - index_offset};
    segment_add_chunk(segment, &whole);
    segment->info = *info;
    set_name(&segment->info);
    segment->index_offset = index_offset;
    segment->file = file;
    return segment;
}

void segment_cut_front(struct segment *segment, uint64_t first)
{
    g_array_remove_range(segment->chunks, 0, chunks_search(segment->chunks, first));
    segment_chunk(segment, 0)->extent.first = first;
    struct store_segment *info = &segment->info;
    info->first = first;
    set_name(info);
    info->first_ns = INT64_MAX;
    info->last_ns = INT64_MIN;
    for (size_t i = 0; i < segment->chunks->len; i++) {
        cover(segment, &segment_chunk(segment, i)->extent);
    }
}

/* The last chunk, if a record at `offset` may join it. */
static struct chunk *growing_chunk(struct segment *segment, uint64_t offset)
{
    if (segment->chunks->len == 0) {
        return NULL;
    }
    struct chunk *last = segment_chunk(segment, segment->chunks->len - 1);
    bool has_room = last->bytes > 0 && last->bytes < SEGMENT_CHUNK_BYTES;
    return has_room && last->offset + last->bytes == offset ? last : NULL;
}

void segment_add_frame(struct segment *segment, const struct segment_frame *frame)
{
    struct chunk added = unsealed_chunk(segment, frame->position + frame->header.events,
                                        frame->header.first_ns, frame->header.last_ns);
    added.extent.may_have_losses = frame->lost > 0;
    added.offset = frame->offset;
    added.bytes = frame->bytes;
    struct chunk *chunk = growing_chunk(segment, frame->offset);
    if (chunk == NULL) {
        segment_add_chunk(segment, &added);
    } else {
        chunk->bytes += frame->bytes;
        chunk->extent.end = added.extent.end;
        chunk->extent.first_ns = MIN(chunk->extent.first_ns, added.extent.first_ns);
        chunk->extent.last_ns = MAX(chunk->extent.last_ns, added.extent.last_ns);
        chunk->extent.may_have_losses |= added.extent.may_have_losses;
        cover(segment, &added.extent);
    }
    segment->info.frames++;
    segment->info.bytes = frame->offset + frame->bytes;
    segment->info.arrived_ns = MAX(segment->info.arrived_ns, frame->arrived_ns);
}

void segment_add_hole(struct segment *segment, uint64_t end)
{
    struct chunk hole = unsealed_chunk(segment, end, INT64_MAX, INT64_MIN);
    hole.missing = end - hole.extent.first;
    segment_add_chunk(segment, &hole);
}

static void date_holes_by_next(struct segment *segment, struct store_extent *next)
{
    for (size_t i = segment->chunks->len; i-- > 0;) {
        struct chunk *chunk = segment_chunk(segment, i);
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
        struct chunk *chunk = segment_chunk(segment, i);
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

void segment_encode_head(GByteArray *out, enum record_type type, uint64_t store, uint64_t first,
                         int64_t now_ns)
{
    Tailrace__SegmentHead head = TAILRACE__SEGMENT_HEAD__INIT;
    head.has_store = head.has_first = head.has_created_ns = true;
    head.store = store;
    head.first = first;
    head.created_ns = now_ns;
    record_append(out, type, &head.base, NULL, 0);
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
        encode_chunk(segment_chunk(segment, i), &chunks[i]);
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
    segment_encode_end(out, offset);
}

void segment_encode_end(GByteArray *out, uint64_t index_offset)
{
    Tailrace__SegmentEnd end = TAILRACE__SEGMENT_END__INIT;
    end.has_index_offset = true;
    end.index_offset = index_offset;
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

struct segment *segment_decode_index(const Tailrace__SegmentIndex *index, uint64_t first,
                                     uint64_t index_offset)
{
    if (index->first != first || index->n_chunks == 0 || index->end > INT64_MAX) {
        return NULL;
    }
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
        struct chunk chunk = unsealed_chunk(segment, end, in->first_ns, in->last_ns);
        chunk.offset = in->offset;
        chunk.bytes = in->bytes;
        chunk.missing = in->missing;
        segment_add_chunk(segment, &chunk);
    }
    segment->info.frames = index->frames;
    segment->info.arrived_ns = index->arrived_ns;
    segment->info.damaged_bytes = index->damaged_bytes;
    return segment;
}
