#include "server/store/sealed_scan.h"

#include "proto/block_reader.h"
#include "server/store/sealed_index.h"

enum {
    ARENA_BYTES = 64 << 20
};

struct found_block {
    struct chunk chunk;
    uint32_t pieces;
    uint64_t sound_end; /* How far its records are intact, */
    uint64_t end;       /* and how far they must be: it can do without its trace filter. */
};

struct sealed_scan {
    uint64_t first;
    struct arena *arena;
    GPtrArray *runs;
    uint32_t run_number; /* Of the last. */
    GArray *blocks;
    struct file_span marks;
};

struct sealed_scan *sealed_scan_new(uint64_t first)
{
    struct sealed_scan *scan = g_new0(struct sealed_scan, 1);
    scan->first = first;
    scan->arena = arena_new(ARENA_BYTES);
    scan->runs = g_ptr_array_new_with_free_func((GDestroyNotify)run_unref);
    scan->blocks = g_array_new(FALSE, FALSE, sizeof(struct found_block));
    return scan;
}

void sealed_scan_free(struct sealed_scan *scan)
{
    if (scan != NULL) {
        arena_free(scan->arena);
        g_ptr_array_unref(scan->runs);
        g_array_unref(scan->blocks);
        g_free(scan);
    }
}

static struct run *find_run(struct sealed_scan *scan, uint32_t number)
{
    if (scan->runs->len == 0 || number != scan->run_number) {
        g_ptr_array_add(scan->runs, run_new(true));
        scan->run_number = number;
    }
    return scan->runs->pdata[scan->runs->len - 1];
}

static bool take_piece(struct sealed_scan *scan, const struct record *record, struct file_span span)
{
    const Tailrace__SealedPiece *piece = message_unpack(
        scan->arena, &tailrace__sealed_piece__descriptor, record->meta, record->meta_bytes);
    if (piece == NULL) {
        return false;
    }
    struct run *run = find_run(scan, piece->run);
    if (piece->is_whole) {
        run->whole = span;
    } else if (piece->number == run->pieces->len) {
        g_array_append_val(run->pieces, span);
    }
    return true;
}

static bool take_block(struct sealed_scan *scan, const struct record *record, struct file_span span)
{
    const Tailrace__SealedBlock *head = message_unpack(
        scan->arena, &tailrace__sealed_block__descriptor, record->meta, record->meta_bytes);
    struct found_block block = {.sound_end = span.offset + span.bytes};
    if (head == NULL ||
        !sealed_chunk(head->extent, scan->first, span, find_run(scan, head->run), &block.chunk)) {
        return false;
    }
    block.pieces = head->pieces;
    block.end = block.sound_end + block_columns_bytes(head) - head->trace_filter_bytes;
    g_array_append_val(scan->blocks, block);
    return true;
}

static void take_column(struct sealed_scan *scan, struct file_span span)
{
    if (scan->blocks->len > 0) {
        struct found_block *last =
            &g_array_index(scan->blocks, struct found_block, scan->blocks->len - 1);
        last->sound_end += last->sound_end == span.offset ? span.bytes : 0;
    }
}

bool sealed_scan_take(struct sealed_scan *scan, const struct record *record)
{
    struct file_span span = {record->offset, record->size};
    arena_reset(scan->arena);
    switch (record->type) {
    case RECORD_SEALED_PIECE:
        return take_piece(scan, record, span);
    case RECORD_SEALED_BLOCK:
        return take_block(scan, record, span);
    case RECORD_SEALED_COLUMN:
        take_column(scan, span);
        return true;
    case RECORD_SEALED_MARKS:
        scan->marks = span;
        return true;
    default:
        /* A summary would count the blocks that are lost. */
        return true;
    }
}

static bool is_whole(const struct found_block *block)
{
    const struct run *run = block->chunk.run;
    return block->sound_end >= block->end &&
           (run->whole.bytes > 0 || block->pieces <= run->pieces->len);
}

struct segment *sealed_scan_assemble(const struct sealed_scan *scan, uint64_t end, uint64_t limit)
{
    struct segment *segment = segment_new(scan->first, SEGMENT_CLOSED);
    segment->info.is_sealed = true;
    segment->marks = scan->marks;
    for (size_t i = 0; i < scan->blocks->len; i++) {
        const struct found_block *block = &g_array_index(scan->blocks, struct found_block, i);
        const struct store_extent *extent = &block->chunk.extent;
        if (extent->first < segment->info.end || extent->end > limit) {
            continue;
        }
        /* The whole file was synced before it had its name. */
        end = MAX(end, extent->end);
        if (is_whole(block)) {
            if (extent->first > segment->info.end) {
                segment_add_hole(segment, extent->first);
            }
            segment_add_chunk(segment, &block->chunk);
        }
    }
    if (segment->info.end < end) {
        segment_add_hole(segment, end);
    }
    return segment;
}
