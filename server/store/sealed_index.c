#include "server/store/sealed_index.h"

bool sealed_chunk(const Tailrace__SealedExtent *extent, uint64_t first, struct file_span head,
                  struct run *run, struct chunk *chunk)
{
    if (extent == NULL || extent->count == 0 || extent->count > BATCH_EVENTS_MAX ||
        extent->position > (uint64_t)SEALED_BLOCKS_MAX * BATCH_EVENTS_MAX ||
        extent->longest_ns > INT64_MAX || extent->shortest_ns > extent->longest_ns ||
        head.bytes == 0) {
        return false;
    }
    *chunk = (struct chunk){
        .extent = {.first = first + extent->position,
                   .end = first + extent->position + extent->count,
                   .first_ns = extent->first_ns,
                   .last_ns = extent->last_ns,
                   .shortest_ns = (int64_t)extent->shortest_ns,
                   .longest_ns = (int64_t)extent->longest_ns,
                   .may_have_losses = extent->lost > 0},
        .offset = head.offset,
        .bytes = head.bytes,
        .lost = extent->lost,
        .run = run,
    };
    return true;
}

/* Encoding. */

static void *make(struct arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = arena_alloc(arena, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static Tailrace__SealedIndex__Span *encode_span(struct arena *arena, struct file_span span)
{
    if (span.bytes == 0) {
        return NULL;
    }
    Tailrace__SealedIndex__Span *out = make(arena, &tailrace__sealed_index__span__descriptor);
    MESSAGE_SET(out, offset, span.offset);
    MESSAGE_SET(out, bytes, span.bytes);
    return out;
}

static Tailrace__SealedIndex__Block *encode_block(struct arena *arena, const struct chunk *chunk,
                                                  uint64_t first)
{
    Tailrace__SealedExtent *extent = make(arena, &tailrace__sealed_extent__descriptor);
    MESSAGE_SET(extent, position, chunk->extent.first - first);
    MESSAGE_SET(extent, count, chunk->extent.end - chunk->extent.first);
    MESSAGE_SET(extent, first_ns, chunk->extent.first_ns);
    MESSAGE_SET(extent, last_ns, chunk->extent.last_ns);
    MESSAGE_SET(extent, shortest_ns, (uint64_t)chunk->extent.shortest_ns);
    MESSAGE_SET(extent, longest_ns, (uint64_t)chunk->extent.longest_ns);
    MESSAGE_SET(extent, lost, chunk->lost);
    Tailrace__SealedIndex__Block *out = make(arena, &tailrace__sealed_index__block__descriptor);
    out->extent = extent;
    MESSAGE_SET(out, offset, chunk->offset);
    MESSAGE_SET(out, bytes, chunk->bytes);
    return out;
}

static Tailrace__SealedIndex__Run *encode_run(struct arena *arena, const struct run *run)
{
    Tailrace__SealedIndex__Run *out = make(arena, &tailrace__sealed_index__run__descriptor);
    out->n_pieces = run->pieces->len;
    out->pieces = arena_alloc(arena, out->n_pieces * sizeof *out->pieces);
    for (size_t i = 0; i < out->n_pieces; i++) {
        out->pieces[i] = encode_span(arena, g_array_index(run->pieces, struct file_span, i));
    }
    out->whole = encode_span(arena, run->whole);
    out->summary = encode_span(arena, run->summary);
    return out;
}

void sealed_index_encode(GByteArray *out, const struct segment *segment, uint64_t store,
                         bool has_position, uint64_t offset)
{
    struct arena *arena = arena_new(SIZE_MAX);
    size_t count = segment->chunks->len;
    Tailrace__SealedIndex__Block **blocks = arena_alloc(arena, count * sizeof *blocks);
    Tailrace__SealedIndex index = TAILRACE__SEALED_INDEX__INIT;
    index.runs = arena_alloc(arena, segment->runs->len * sizeof *index.runs);
    for (size_t i = 0; i < count; i++) {
        const struct chunk *chunk = segment_chunk(segment, i);
        if (i == 0 || chunk->run != chunk[-1].run) {
            index.runs[index.n_runs] = encode_run(arena, chunk->run);
            index.runs[index.n_runs++]->blocks = blocks + i;
        }
        blocks[i] = encode_block(arena, chunk, segment->info.first);
        index.runs[index.n_runs - 1]->n_blocks++;
    }
    index.has_store = true;
    index.store = store;
    index.has_first = has_position;
    index.first = segment->info.first;
    MESSAGE_SET(&index, arrived_ns, segment->info.arrived_ns);
    MESSAGE_SET(&index, frames, segment->info.frames);
    index.marks = encode_span(arena, segment->marks);
    record_append(out, RECORD_SEALED_INDEX, &index.base, NULL, 0);
    segment_encode_end(out, offset);
    arena_free(arena);
}

/* Decoding. A span that is wrong leads to no sound record, and so reads as damage. */

static struct file_span decode_span(const Tailrace__SealedIndex__Span *span)
{
    return span == NULL ? (struct file_span){0} : (struct file_span){span->offset, span->bytes};
}

static bool decode_run(struct segment *segment, const Tailrace__SealedIndex__Run *in)
{
    struct run *run = run_new(true);
    for (size_t i = 0; i < in->n_pieces; i++) {
        struct file_span piece = decode_span(in->pieces[i]);
        g_array_append_val(run->pieces, piece);
    }
    run->whole = decode_span(in->whole);
    run->summary = decode_span(in->summary);
    atomic_store(&run->summarised_blocks, run->summary.bytes > 0 ? in->n_blocks : 0);
    bool is_sound = true;
    for (size_t i = 0; i < in->n_blocks && is_sound; i++) {
        const Tailrace__SealedIndex__Block *block = in->blocks[i];
        struct chunk chunk;
        is_sound = sealed_chunk(block->extent, segment->info.first,
                                (struct file_span){block->offset, block->bytes}, run, &chunk) &&
                   chunk.extent.first == segment->info.end;
        if (is_sound) {
            segment_add_chunk(segment, &chunk);
        }
    }
    run_unref(run);
    return is_sound;
}

struct segment *sealed_index_decode(const Tailrace__SealedIndex *index, uint64_t first)
{
    struct segment *segment = segment_new(first, SEGMENT_CLOSED);
    segment->info.is_sealed = true;
    segment->info.arrived_ns = index->arrived_ns;
    segment->info.frames = index->frames;
    segment->marks = decode_span(index->marks);
    bool is_sound = !index->has_first || index->first == first;
    for (size_t i = 0; i < index->n_runs && is_sound; i++) {
        is_sound = decode_run(segment, index->runs[i]);
    }
    if (!is_sound || segment->chunks->len == 0 || segment->info.end > INT64_MAX) {
        g_clear_pointer(&segment, segment_free);
    }
    return segment;
}
