#include "server/store/scan.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "server/store/sealed_index.h"

#include <sys/stat.h>

enum {
    WINDOW_BYTES = 3 * SEALED_RECORD_BYTES_MAX,
    BLOCK_BYTES = 4096,
};

/* The part of the file that is in memory. */
struct window {
    int fd;
    uint64_t file_bytes;
    uint8_t *data;
    uint64_t offset;
    size_t bytes;
};

/* Blocks that cannot be read become zeros, which no checksum accepts. */
static void window_load(struct window *window, uint64_t offset)
{
    window->offset = offset;
    window->bytes = MIN(WINDOW_BYTES, window->file_bytes - offset);
    if (file_read_at(window->fd, window->data, window->bytes, (off_t)offset) ==
        (ssize_t)window->bytes) {
        return;
    }
    memset(window->data, 0, window->bytes);
    for (size_t at = 0; at < window->bytes;) {
        size_t bytes = MIN(BLOCK_BYTES - (offset + at) % BLOCK_BYTES, window->bytes - at);
        (void)file_read_at(window->fd, window->data + at, bytes, (off_t)(offset + at));
        at += bytes;
    }
}

/* The first record at or after `offset`, with its offset in the file. */
static bool window_next(struct window *window, uint64_t offset, struct record *record)
{
    for (;;) {
        /* Only a record that starts below `horizon` is sure to be whole in the window. */
        uint64_t end = window->offset + window->bytes;
        bool is_last = end == window->file_bytes;
        uint64_t horizon = is_last ? end : end - SEALED_RECORD_BYTES_MAX;
        size_t at = offset - window->offset;
        if (offset < horizon && record_next(window->data, window->bytes, &at, record) &&
            window->offset + record->offset < horizon) {
            record->offset += window->offset;
            return true;
        }
        if (is_last) {
            return false;
        }
        offset = MAX(offset, horizon);
        window_load(window, offset);
    }
}

static void note_damage(struct scan *scan, uint64_t offset, uint64_t end)
{
    if (end > offset) {
        struct scan_damage damage = {offset, end - offset};
        g_array_append_val(scan->damage, damage);
    }
}

static uint64_t frame_end(const struct segment_frame *frame)
{
    return frame->position + frame->header.events;
}

static bool take_frame(struct scan *scan, const struct record *record, struct arena *arena,
                       struct batch *batch)
{
    GArray *frames = scan->frames;
    uint64_t next = frames->len == 0
                        ? scan->first
                        : frame_end(&g_array_index(frames, struct segment_frame, frames->len - 1));
    struct segment_frame frame;
    if (!segment_decode_frame(record, arena, &frame) || frame.position < next) {
        return false;
    }
    struct error ignored;
    if (batch != NULL && !(frame_check(record->body, record->body_bytes, &frame.header, &ignored) &&
                           frame_decode(record->body, record->body_bytes, batch, &ignored))) {
        return false;
    }
    frame.host = g_string_chunk_insert_const(scan->hosts, frame.host);
    g_array_append_val(frames, frame);
    scan->synced = MAX(scan->synced, frame.synced);
    return true;
}

/* The first frame or sealed record says what kind of file it is. */
static bool take_record(struct scan *scan, const struct record *record, struct arena *arena,
                        struct batch *batch)
{
    if (record_is_sealed(record->type)) {
        if (scan->sealed == NULL && scan->frames->len == 0) {
            scan->sealed = sealed_scan_new(scan->first);
        }
        return scan->sealed != NULL && sealed_scan_take(scan->sealed, record);
    }
    return record->type != RECORD_SEGMENT_FRAME ||
           (scan->sealed == NULL && take_frame(scan, record, arena, batch));
}

static bool read_records(struct scan *scan, struct window *window, const char *path,
                         struct arena *arena, struct batch *batch, struct error *err)
{
    uint64_t offset = 0;
    uint64_t sound_end = 0;
    struct record record;
    while (window_next(window, offset, &record)) {
        if (!record_check_version(&record, path, err)) {
            return false;
        }
        offset = record.offset + record.size;
        if (take_record(scan, &record, arena, batch)) {
            note_damage(scan, sound_end, record.offset);
            sound_end = offset;
        }
    }
    note_damage(scan, sound_end, scan->file_bytes);
    return true;
}

bool scan_read(struct scan *scan, int fd, const char *path, uint64_t first, struct batch *batch,
               struct error *err)
{
    *scan = (struct scan){
        .first = first,
        .frames = g_array_new(FALSE, FALSE, sizeof(struct segment_frame)),
        .damage = g_array_new(FALSE, FALSE, sizeof(struct scan_damage)),
        .hosts = g_string_chunk_new(BLOCK_BYTES),
    };
    struct stat status;
    if (fstat(fd, &status) != 0) {
        return error_from_errno(err, "cannot read '%s'", path);
    }
    scan->file_bytes = (uint64_t)status.st_size;
    scan->modified_ns = status.st_mtim.tv_sec * NS_PER_SECOND;

    g_autofree uint8_t *data = g_malloc(MIN(WINDOW_BYTES, scan->file_bytes + 1));
    struct window window = {.fd = fd, .file_bytes = scan->file_bytes, .data = data};
    window_load(&window, 0);
    struct arena *arena = arena_new(SEGMENT_META_BYTES_MAX);
    bool done = read_records(scan, &window, path, arena, batch, err);
    arena_free(arena);
    return done;
}

void scan_clear(struct scan *scan)
{
    g_clear_pointer(&scan->frames, g_array_unref);
    g_clear_pointer(&scan->damage, g_array_unref);
    g_clear_pointer(&scan->sealed, sealed_scan_free);
    g_clear_pointer(&scan->hosts, g_string_chunk_free);
}

/* Adds up the damage that starts below `offset`, from entry `*next` on. */
static uint64_t pass_damage(const struct scan *scan, size_t *next, uint64_t offset)
{
    uint64_t bytes = 0;
    for (; *next < scan->damage->len; (*next)++) {
        const struct scan_damage *damage = &g_array_index(scan->damage, struct scan_damage, *next);
        if (damage->offset >= offset) {
            break;
        }
        bytes += damage->bytes;
    }
    return bytes;
}

/* It has no torn tail: all of it was synced before it had its name. */
static struct segment *assemble_sealed(const struct scan *scan, uint64_t synced, uint64_t limit)
{
    struct segment *segment = sealed_scan_assemble(scan->sealed, MIN(synced, limit), limit);
    size_t next_damage = 0;
    segment->info.damaged_bytes = pass_damage(scan, &next_damage, scan->file_bytes);
    segment->info.bytes = scan->file_bytes;
    segment->info.arrived_ns = scan->modified_ns;
    return segment;
}

struct segment *scan_assemble(struct scan *scan, uint64_t synced, uint64_t limit)
{
    if (scan->sealed != NULL) {
        return assemble_sealed(scan, synced, limit);
    }
    synced = MAX(synced, scan->synced);
    struct segment *segment = segment_new(scan->first, SEGMENT_CLOSED);
    struct store_segment *info = &segment->info;
    size_t next_damage = 0;
    size_t kept = 0;
    for (; kept < scan->frames->len; kept++) {
        const struct segment_frame *frame =
            &g_array_index(scan->frames, struct segment_frame, kept);
        size_t after = next_damage;
        uint64_t damaged_bytes = pass_damage(scan, &after, frame->offset);
        bool follows_damage = damaged_bytes > 0 || frame->position > info->end;
        if ((follows_damage && (info->end >= synced || frame->position > synced)) ||
            frame_end(frame) > limit) {
            break;
        }
        if (frame->position > info->end) {
            segment_add_hole(segment, frame->position);
        }
        next_damage = after;
        info->damaged_bytes += damaged_bytes;
        segment_add_frame(segment, frame);
    }
    bool is_torn = kept < scan->frames->len;
    g_array_set_size(scan->frames, kept);

    if (info->end < MIN(synced, limit)) {
        if (kept == 0) {
            info->arrived_ns = scan->modified_ns;
        }
        segment_add_hole(segment, MIN(synced, limit));
        /* Someone may want to salvage what is left of it, unless unsynced frames lie there too. */
        if (!is_torn) {
            info->damaged_bytes += pass_damage(scan, &next_damage, scan->file_bytes);
            info->bytes = scan->file_bytes;
        }
    }
    return segment;
}
