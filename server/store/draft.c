#include "server/store/draft.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "proto/block_builder.h"
#include "server/store/sealed_index.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    /* Written back as it goes, so that the last sync does not hold up those of the log. */
    WRITEBACK_BYTES = 1 << 20,
    /* A spare dictionary and a summary may each add so much to a run. */
    EXTRA_SHARE = 32,
    EXTRA_FREE_BYTES = 4096,
};

struct draft {
    const struct disk *disk;
    struct draft_options options;
    char *name;
    int fd;
    uint64_t written_bytes;
    uint64_t written_back_bytes;
    GByteArray *unwritten;
    struct segment *segment;

    /* The run in the making. */
    uint32_t run_count;
    struct run *run;
    struct block_builder *builder;
    struct shared_dictionary *dictionary;
    uint64_t run_offset;
    uint64_t run_first;
    uint32_t run_blocks;
};

struct draft *draft_new(const struct disk *disk, const struct draft_options *options)
{
    struct draft *draft = g_new0(struct draft, 1);
    draft->disk = disk;
    draft->options = *options;
    draft->fd = -1;
    draft->segment = segment_new(options->first, SEGMENT_CLOSED);
    draft->segment->info.is_sealed = true;
    g_autofree char *unique = g_uuid_string_random();
    draft->name =
        g_strconcat(options->has_position ? draft->segment->info.name : unique, DRAFT_SUFFIX, NULL);
    draft->unwritten = g_byte_array_new();
    segment_encode_head(draft->unwritten, RECORD_SEALED_HEAD, catalog_bounds(disk->catalog).id,
                        options->first, clock_wall_ns());
    return draft;
}

static void forget_run(struct draft *draft)
{
    g_clear_pointer(&draft->builder, block_builder_free);
    g_clear_pointer(&draft->dictionary, shared_dictionary_unref);
    g_clear_pointer(&draft->run, run_unref);
}

void draft_free(struct draft *draft)
{
    if (draft == NULL) {
        return;
    }
    if (draft->options.has_position) {
        segment_free(catalog_take_draft(draft->disk->catalog, draft->options.first));
    }
    if (draft->fd >= 0) {
        (void)unlinkat(draft->disk->segments_fd, draft->name, 0);
        (void)close(draft->fd);
    }
    forget_run(draft);
    segment_free(draft->segment);
    g_byte_array_unref(draft->unwritten);
    g_free(draft->name);
    g_free(draft);
}

static bool fail(const struct draft *draft, const char *verb, struct error *err)
{
    return error_from_errno(err, "cannot %s '%s/" SEGMENT_DIRECTORY "/%s'", verb, draft->disk->path,
                            draft->name);
}

static bool create(struct draft *draft, struct error *err)
{
    draft->fd = openat(draft->disk->segments_fd, draft->name,
                       O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, SEGMENT_FILE_MODE);
    if (draft->fd < 0) {
        return fail(draft, "create", err);
    }
    if (draft->options.has_position) {
        int held = fcntl(draft->fd, F_DUPFD_CLOEXEC, 0);
        if (held < 0) {
            return fail(draft, "open", err);
        }
        draft->segment->file =
            segment_file_new_held(draft->disk->files, draft->segment->info.name, held);
    }
    return true;
}

static uint64_t file_bytes(const struct draft *draft)
{
    return draft->written_bytes + draft->unwritten->len;
}

static bool write_out(struct draft *draft, struct error *err)
{
    if (!draft->options.make_room(draft->options.context, file_bytes(draft), err) ||
        (draft->fd < 0 && !create(draft, err))) {
        return false;
    }
    GByteArray *data = draft->unwritten;
    if (!file_write_at(draft->fd, data->data, data->len, (off_t)draft->written_bytes)) {
        return fail(draft, "write", err);
    }
    draft->written_bytes += data->len;
    g_byte_array_set_size(data, 0);
    uint64_t dirty_bytes = (draft->written_bytes - draft->written_back_bytes) / 4096 * 4096;
    if (dirty_bytes >= WRITEBACK_BYTES) {
        (void)sync_file_range(draft->fd, (off_t)draft->written_back_bytes, (off_t)dirty_bytes,
                              SYNC_FILE_RANGE_WRITE);
        draft->written_back_bytes += dirty_bytes;
    }
    return true;
}

/* Lets queries read the block. */
static void show(struct draft *draft, const struct chunk *chunk, struct text piece)
{
    segment_bind(draft->segment, draft->disk->files, draft->disk->dictionaries);
    if (piece.size > 0) {
        struct shared_dictionary *before = draft->dictionary;
        const uint8_t *data = (const uint8_t *)piece.data;
        draft->dictionary = before == NULL ? shared_dictionary_new(data, piece.size, 1)
                                           : shared_dictionary_grow(before, data, piece.size);
        g_assert(draft->dictionary != NULL);
        shared_dictionary_unref(before);
        run_keep_dictionary(draft->run, draft->dictionary, false);
    }
    catalog_add_draft_block(draft->disk->catalog, draft->options.first, chunk);
}

static uint64_t pieces_bytes(const struct run *run)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < run->pieces->len; i++) {
        bytes += g_array_index(run->pieces, struct file_span, i).bytes;
    }
    return bytes;
}

/* Keeps the record that `append` makes only if it takes no more than `bytes_max`. */
static struct file_span append_extra(struct draft *draft, uint64_t bytes_max,
                                     void (*append)(struct block_builder *builder, GByteArray *out))
{
    struct file_span span = {file_bytes(draft), 0};
    size_t before = draft->unwritten->len;
    append(draft->builder, draft->unwritten);
    size_t bytes = draft->unwritten->len - before;
    if (bytes <= MIN(bytes_max, SEALED_RECORD_BYTES_MAX)) {
        span.bytes = bytes;
    }
    g_byte_array_set_size(draft->unwritten, before + span.bytes);
    return span;
}

static bool finish_run(struct draft *draft, struct error *err)
{
    struct run *run = draft->run;
    uint64_t extra_bytes = EXTRA_FREE_BYTES + (file_bytes(draft) - draft->run_offset) / EXTRA_SHARE;
    /* Reading a single block is as quick as reading its summary. */
    if (draft->segment->info.end - draft->run_first >= BLOCK_EVENTS) {
        /* It packs better than its pieces, but seldom twice as well, and takes memory to try. */
        if (pieces_bytes(run) <= 2 * extra_bytes) {
            run->whole = append_extra(draft, extra_bytes, block_builder_append_dictionary);
        }
        run->summary = append_extra(draft, extra_bytes, block_builder_append_summary);
    }
    if (!write_out(draft, err)) {
        return false;
    }
    atomic_store(&run->summarised_blocks, run->summary.bytes > 0 ? draft->run_blocks : 0);
    run_drop_dictionary(run);
    forget_run(draft);
    return true;
}

bool draft_cut_block(struct draft *draft, struct error *err)
{
    if (draft->builder == NULL || block_builder_count(draft->builder) == 0) {
        return true;
    }
    struct segment *segment = draft->segment;
    uint64_t offset = file_bytes(draft);
    struct built_block built = block_builder_finish(
        draft->builder, segment->info.end - segment->info.first, draft->unwritten);
    if (segment->chunks->len == SEALED_BLOCKS_MAX ||
        built.largest_record_bytes > SEALED_RECORD_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "the events are too many or too large for one segment");
    }
    if (!write_out(draft, err)) {
        return false;
    }
    struct file_span piece = {offset, built.piece_bytes};
    g_array_append_vals(draft->run->pieces, &piece, piece.bytes > 0);
    struct chunk chunk;
    (void)sealed_chunk(&built.extent, segment->info.first,
                       (struct file_span){offset + piece.bytes, built.head_bytes}, draft->run,
                       &chunk);
    segment_add_chunk(segment, &chunk);
    draft->run_blocks++;
    if (draft->options.has_position) {
        show(draft, &chunk, built.piece);
    }
    return !block_builder_run_is_full(draft->builder) || finish_run(draft, err);
}

static void start_run(struct draft *draft)
{
    draft->run = run_new(true);
    draft->builder = block_builder_new(draft->run_count++);
    draft->run_offset = file_bytes(draft);
    draft->run_first = draft->segment->info.end;
    draft->run_blocks = 0;
}

bool draft_add(struct draft *draft, struct batch *batch, uint32_t row, struct error *err)
{
    while (row < batch->count) {
        if (draft->run == NULL) {
            start_run(draft);
        }
        row = block_builder_add(draft->builder, batch, row);
        if (block_builder_is_full(draft->builder) && !draft_cut_block(draft, err)) {
            return false;
        }
    }
    return true;
}

bool draft_is_damaged(const struct draft *draft)
{
    return segment_has_damaged_run(draft->segment);
}

uint64_t draft_written_end(const struct draft *draft)
{
    return draft->segment->info.end;
}

bool draft_finish(struct draft *draft, const struct marks *marks, int64_t arrived_ns,
                  uint64_t frames, struct sealed_file *sealed, struct error *err)
{
    if (!draft_cut_block(draft, err) || (draft->run != NULL && !finish_run(draft, err))) {
        return false;
    }
    struct segment *segment = draft->segment;
    uint64_t store = catalog_bounds(draft->disk->catalog).id;
    if (marks != NULL) {
        uint64_t offset = file_bytes(draft);
        marks_encode(marks, RECORD_SEALED_MARKS, store, segment->info.end, draft->unwritten);
        segment->marks = (struct file_span){offset, file_bytes(draft) - offset};
    }
    segment->info.arrived_ns = arrived_ns;
    segment->info.frames = frames;
    segment->index_offset = file_bytes(draft);
    sealed_index_encode(draft->unwritten, segment, store, draft->options.has_position,
                        segment->index_offset);
    if (!write_out(draft, err)) {
        return false;
    }
    if (fdatasync(draft->fd) != 0) {
        return fail(draft, "sync", err);
    }
    segment->info.bytes = draft->written_bytes;
    *sealed = (struct sealed_file){draft->name, g_steal_pointer(&draft->segment)};
    return true;
}

int draft_open(const struct disk *disk, const struct sealed_file *sealed, struct error *err)
{
    int fd = openat(disk->segments_fd, sealed->draft_name, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(err, "cannot open '%s/" SEGMENT_DIRECTORY "/%s'", disk->path,
                         sealed->draft_name);
    }
    return fd;
}
