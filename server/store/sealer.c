#include "server/store/sealer.h"

#include "common/base/log.h"
#include "server/store/draft.h"
#include "server/store/reader.h"

enum {
    STEP_EVENTS = 65536,
    EVENTS_PER_FRAME = 200, /* What a frame costs, besides its events. */
    /* Queries read frames slowly, so no more than this many wait for their block to fill. */
    WAITING_FRAMES_MAX = 1024,
    /* Gives a segment's own marks 2 MiB for streams and as much for hosts. */
    MARKS_KEEP_BYTES = 64 << 20,
    ROOM_AHEAD_SHARE = 8,
    /* Blocks are usually smaller than their frames. They may be a quarter larger, plus the lesser
     * of these. */
    GROWTH_BYTES_MAX = 4 << 20,
    GROWTH_SHARE_OF_KEEP = 32,
};

struct sealer {
    const struct disk *disk;
    struct writer_door door;
    struct store_reader *reader;
    uint64_t passed_end;            /* Segments that start below it are sealed, or will never be. */
    struct store_bounds refused_at; /* When it last got no room. Zeros before that. */
    uint64_t room_bytes;            /* What the writer counts for the draft. */

    /* The segment at hand, if there is a draft. */
    struct draft *draft;
    uint64_t first;
    uint64_t source_bytes;
    uint64_t taken_end;
    struct store_place place;
    struct marks *marks;
    size_t waiting_frames;
};

struct sealer *sealer_new(const struct disk *disk, struct writer_door door)
{
    struct sealer *sealer = g_new0(struct sealer, 1);
    sealer->disk = disk;
    sealer->door = door;
    sealer->reader = reader_new(&disk->catalog, 1);
    return sealer;
}

static bool reserve(struct sealer *sealer, uint64_t bytes, struct error *err)
{
    sealer->room_bytes = bytes;
    return writer_call(sealer->door, writer_reserve_draft, &bytes, err);
}

static bool make_room(void *context, uint64_t bytes, struct error *err)
{
    struct sealer *sealer = context;
    uint64_t growth_bytes = MIN(sealer->disk->keep_bytes / GROWTH_SHARE_OF_KEEP, GROWTH_BYTES_MAX);
    if (bytes > sealer->source_bytes / 4 * 5 + growth_bytes) {
        return error_set(err, ERROR_LIMIT, "its events take less room as they are");
    }
    return bytes <= sealer->room_bytes || reserve(sealer, bytes + bytes / ROOM_AHEAD_SHARE, err);
}

static void drop_draft(struct sealer *sealer)
{
    g_clear_pointer(&sealer->draft, draft_free);
    g_clear_pointer(&sealer->marks, marks_free);
    if (sealer->room_bytes > 0) {
        struct error ignored;
        (void)reserve(sealer, 0, &ignored);
    }
}

void sealer_free(struct sealer *sealer)
{
    if (sealer != NULL) {
        drop_draft(sealer);
        store_reader_free(sealer->reader);
        g_free(sealer);
    }
}

static void start_draft(struct sealer *sealer, uint64_t first)
{
    sealer->draft =
        draft_new(sealer->disk, &(struct draft_options){true, first, make_room, sealer});
    sealer->first = first;
    sealer->taken_end = first;
    sealer->place = (struct store_place){.position = first};
    sealer->marks = marks_new(MARKS_KEEP_BYTES);
    sealer->waiting_frames = 0;
}

/* Stops short at damage and where retention has been, which the next step learns of. */
static bool take_frames(struct sealer *sealer, uint64_t end, struct error *err)
{
    sealer->place.position = sealer->taken_end;
    for (size_t work = 0; work < STEP_EVENTS;) {
        struct store_entry entry;
        enum store_read result =
            store_read(sealer->reader, &sealer->place, end, TIME_RANGE_ALL, &entry, err);
        if (result != STORE_READ_ENTRY) {
            return result != STORE_READ_FAILED;
        }
        struct batch *batch = store_decode(sealer->reader, &entry, BATCH_PARTS_ALL, err);
        if (batch == NULL || entry.is_hole) {
            return batch != NULL;
        }
        marks_note_frame(sealer->marks, &entry.header, entry.host, entry.arrived_ns, entry.lost);
        uint64_t written_end = draft_written_end(sealer->draft);
        if (!draft_add(sealer->draft, batch, entry.row, err)) {
            return false;
        }
        bool has_written = draft_written_end(sealer->draft) > written_end;
        sealer->waiting_frames = has_written ? 0 : sealer->waiting_frames + 1;
        sealer->taken_end = entry.end;
        work += EVENTS_PER_FRAME + batch->count;
    }
    return true;
}

static bool finish(struct sealer *sealer, const struct store_segment *source, struct error *err)
{
    struct sealed_file sealed;
    if (!draft_finish(sealer->draft, sealer->marks, source->arrived_ns, source->frames, &sealed,
                      err)) {
        return false;
    }
    bool done = writer_call(sealer->door, writer_adopt_sealed, &sealed, err);
    /* It is now the one that was replaced. Giving its blocks back takes a while. */
    segment_free(sealed.segment);
    drop_draft(sealer);
    return done;
}

static bool work_on(struct sealer *sealer, const struct store_segment *source, bool *is_idle,
                    struct error *err)
{
    sealer->source_bytes = source->bytes;
    if (sealer->draft != NULL &&
        (sealer->first != source->first || draft_is_damaged(sealer->draft))) {
        drop_draft(sealer);
    }
    if (sealer->draft == NULL) {
        start_draft(sealer, source->first);
    }
    if (sealer->taken_end < source->end) {
        return take_frames(sealer, source->end, err);
    }
    if (source->state != SEGMENT_ACTIVE) {
        return finish(sealer, source, err);
    }
    *is_idle = true;
    if (sealer->waiting_frames < WAITING_FRAMES_MAX) {
        return true;
    }
    sealer->waiting_frames = 0;
    return draft_cut_block(sealer->draft, err);
}

enum sealer_step sealer_step(struct sealer *sealer)
{
    struct store_bounds bounds = catalog_bounds(sealer->disk->catalog);
    struct store_segment source;
    if ((bounds.first == sealer->refused_at.first && bounds.end == sealer->refused_at.end) ||
        !catalog_find_unsealed(sealer->disk->catalog, &sealer->passed_end, &source)) {
        drop_draft(sealer);
        return SEALER_IDLE;
    }
    struct error err;
    bool is_idle = false;
    bool done = work_on(sealer, &source, &is_idle, &err);
    store_reader_rest(sealer->reader);
    if (done) {
        return is_idle ? SEALER_IDLE : SEALER_WORKED;
    }
    log_warn("'%s/" SEGMENT_DIRECTORY "/%s' is not sealed: %s", sealer->disk->path, source.name,
             err.message);
    drop_draft(sealer);
    if (err.code == ERROR_LIMIT || err.code == ERROR_UNSUPPORTED) {
        sealer->passed_end = source.first + 1;
    } else if (err.code == ERROR_BUSY) {
        sealer->refused_at = bounds;
    } else {
        return SEALER_FAILED;
    }
    return SEALER_WORKED;
}
