#include "server/store/writer.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "server/store/backend.h"
#include "server/store/health.h"
#include "server/store/sequence.h"

#include <inttypes.h>

#define RETRY_NS (2 * NS_PER_SECOND)

enum {
    RECORD_OVERHEAD_BYTES = sizeof(struct record_header) + 48,
};

/* An append that waits for the commit. */
struct pending {
    struct store_append *append;
    struct mark before;
    bool has_frame;
    struct segment_frame frame;
};

struct writer {
    struct disk *disk;
    struct store_limits limits;
    void (*grew)(void *context);
    void *context;
    GArray *pending;
    uint64_t opened_end;
    uint64_t synced_end;
    uint64_t end; /* With the pending frames. */
    struct health *health;
    bool owes_marks;
    struct batch_builder *builder;
    GByteArray *loss_frame;
};

struct writer *writer_new(struct disk *disk, const struct store_options *options)
{
    const struct store_limits *limits = &options->limits;
    struct writer *writer = g_new0(struct writer, 1);
    writer->disk = disk;
    writer->grew = options->grew;
    writer->context = options->context;
    writer->limits = *limits;
    writer->limits.roll_bytes =
        MIN(limits->roll_bytes, limits->keep_bytes / STORE_SEGMENTS_KEPT_MIN);
    writer->limits.roll_bytes = MIN(writer->limits.roll_bytes, SEGMENT_BYTES_MAX);
    writer->limits.roll_every_ns =
        MIN(limits->roll_every_ns, limits->keep_for_ns / STORE_SEGMENTS_KEPT_MIN);
    writer->pending = g_array_new(FALSE, FALSE, sizeof(struct pending));
    writer->opened_end = writer->synced_end = writer->end = catalog_bounds(disk->catalog).end;
    writer->owes_marks = disk->marks_position < writer->end;
    writer->health = health_new(disk, limits);
    writer->builder = batch_builder_new();
    writer->loss_frame = g_byte_array_new();
    return writer;
}

void writer_free(struct writer *writer)
{
    g_array_unref(writer->pending);
    health_free(writer->health);
    batch_builder_free(writer->builder);
    g_byte_array_unref(writer->loss_frame);
    g_free(writer);
}

/* Commits. */

static void finish_pending(struct writer *writer)
{
    for (size_t i = 0; i < writer->pending->len; i++) {
        struct store_append *append = g_array_index(writer->pending, struct pending, i).append;
        append->done(append);
    }
    g_array_set_size(writer->pending, 0);
}

/* Takes back all that was done since the last commit. */
static void abandon(struct writer *writer, const struct error *err)
{
    health_note_failure(writer->health,
                        disk_active_bytes(writer->disk) - writer->disk->synced_bytes, err);
    disk_discard(writer->disk);
    writer->end = writer->synced_end;
    for (size_t i = writer->pending->len; i-- > 0;) {
        const struct pending *pending = &g_array_index(writer->pending, struct pending, i);
        struct store_append *append = pending->append;
        if (append->taken && append->mark != pending->before.sequence) {
            marks_set(writer->disk->marks, &append->name.stream, pending->before);
        }
        sequence_fail(append, err);
    }
    finish_pending(writer);
}

static void publish(struct writer *writer, const struct segment_frame *frame)
{
    catalog_add_frame(writer->disk->catalog, frame);
    marks_note_frame(writer->disk->marks, &frame->header, frame->host, frame->arrived_ns,
                     frame->lost);
    health_note_frame(writer->health, frame);
}

static bool commit(struct writer *writer, struct error *err)
{
    bool grows = writer->end > writer->synced_end;
    if (grows) {
        if (!disk_sync(writer->disk, writer->end, err)) {
            return false;
        }
        writer->synced_end = writer->end;
        health_note_success(writer->health);
    }
    for (size_t i = 0; i < writer->pending->len; i++) {
        const struct pending *pending = &g_array_index(writer->pending, struct pending, i);
        if (pending->has_frame) {
            publish(writer, &pending->frame);
        }
    }
    finish_pending(writer);
    if (grows) {
        writer->grew(writer->context);
    }
    return true;
}

void writer_commit(struct writer *writer)
{
    struct error err;
    if (!commit(writer, &err)) {
        abandon(writer, &err);
    }
}

/* Rolling and retention. */

static int64_t later_by(int64_t time_ns, int64_t span_ns)
{
    return time_ns > INT64_MAX - span_ns ? INT64_MAX : time_ns + span_ns;
}

static bool is_roll_due(const struct writer *writer, uint64_t more_bytes, int64_t now_ns)
{
    const struct disk *disk = writer->disk;
    if (disk->fd < 0) {
        return false;
    }
    uint64_t bytes = disk_active_bytes(disk) + more_bytes;
    /* A clock that was set back must not keep the segment open until it has caught up. */
    return bytes + segment_overhead_bytes(bytes) > writer->limits.roll_bytes ||
           imaxabs(now_ns - disk->created_ns) >= writer->limits.roll_every_ns;
}

static void save_marks(struct writer *writer)
{
    struct error err;
    writer->owes_marks = !disk_save_marks(writer->disk, &err);
    if (writer->owes_marks) {
        log_warn("%s", err.message);
    }
}

static bool roll(struct writer *writer, struct error *err)
{
    if (!commit(writer, err) || !disk_roll(writer->disk, err)) {
        return false;
    }
    save_marks(writer);
    return true;
}

static int64_t expiry_ns(const struct writer *writer, const struct store_segment *segment)
{
    return later_by(segment->arrived_ns, writer->limits.keep_for_ns);
}

/* Removes what has expired, and what keeps `more_bytes` from fitting. */
static bool retain(struct writer *writer, uint64_t more_bytes, int64_t now_ns, struct error *err)
{
    struct disk *disk = writer->disk;
    struct store_segment oldest;
    while (catalog_oldest(disk->catalog, &oldest) &&
           (now_ns >= expiry_ns(writer, &oldest) ||
            disk_used_bytes(disk, more_bytes) > writer->limits.keep_bytes)) {
        /* The marks are about to be saved, and must not be ahead of the frames. */
        if (oldest.end > disk->marks_position && !commit(writer, err)) {
            return false;
        }
        if (!disk_drop_oldest(disk, &oldest, err)) {
            return false;
        }
    }
    return true;
}

int64_t writer_maintain(struct writer *writer, int64_t now_ns)
{
    writer_commit(writer);
    struct error err;
    bool done =
        (!is_roll_due(writer, 0, now_ns) || roll(writer, &err)) && retain(writer, 0, now_ns, &err);
    if (!done) {
        log_warn("%s", err.message);
    }
    if (writer->owes_marks) {
        save_marks(writer);
    }
    health_note_size(writer->health);
    if (!done) {
        return later_by(now_ns, RETRY_NS);
    }
    int64_t due_ns = writer->owes_marks ? later_by(now_ns, RETRY_NS) : INT64_MAX;
    struct store_segment oldest;
    if (catalog_oldest(writer->disk->catalog, &oldest)) {
        due_ns = MIN(due_ns, expiry_ns(writer, &oldest));
    }
    if (writer->disk->fd >= 0) {
        due_ns = MIN(due_ns, later_by(writer->disk->created_ns, writer->limits.roll_every_ns));
    }
    return due_ns;
}

void writer_check_disk(struct writer *writer)
{
    writer_commit(writer);
    disk_retry_removals(writer->disk);
    /* The trial says nothing of the active segment, whose file may be what fails. */
    struct error err;
    if (health_check(writer->health) && (writer->disk->fd < 0 || roll(writer, &err))) {
        health_note_success(writer->health);
    }
}

struct store_health writer_health(struct writer *writer)
{
    return health_read(writer->health);
}

void writer_close(struct writer *writer)
{
    if (writer == NULL) {
        return;
    }
    writer_commit(writer);
    struct error err;
    if (writer->disk->fd >= 0 && !disk_roll(writer->disk, &err)) {
        log_warn("%s", err.message);
    }
    save_marks(writer);
    writer_free(writer);
}

/* Appends. */

static bool write_frame(struct writer *writer, struct pending *pending, const uint8_t *data,
                        uint64_t lost, int64_t now_ns, struct error *err)
{
    struct segment_frame *frame = &pending->frame;
    *frame = (struct segment_frame){
        .lost = lost, .arrived_ns = now_ns, .host = pending->append->sender->host};
    memcpy(&frame->header, data, sizeof frame->header);
    uint64_t bytes = RECORD_OVERHEAD_BYTES + text_of(frame->host).size + frame->header.length;
    if ((is_roll_due(writer, bytes, now_ns) && !roll(writer, err)) ||
        !retain(writer, bytes, now_ns, err)) {
        return false;
    }
    frame->position = writer->end;
    frame->synced = writer->synced_end;
    if (!disk_append(writer->disk, frame, data, err)) {
        return false;
    }
    writer->end += frame->header.events;
    pending->has_frame = true;
    return true;
}

static bool write_loss(struct writer *writer, struct pending *pending, uint64_t lost,
                       int64_t now_ns, struct error *err)
{
    sequence_encode_loss(pending->append, pending->before, now_ns, writer->builder,
                         writer->loss_frame);
    return write_frame(writer, pending, writer->loss_frame->data, lost, now_ns, err);
}

/* Fails only if the disk does. */
static bool take(struct writer *writer, struct pending *pending, int64_t now_ns, struct error *err)
{
    struct store_append *append = pending->append;
    if (append->sender->host == NULL) {
        append->taken = write_frame(writer, pending, append->frame, append->lost, now_ns, err);
        return append->taken;
    }
    struct sequence_verdict verdict = sequence_judge(append, pending->before);
    if ((verdict.step == SEQUENCE_FRAME &&
         !write_frame(writer, pending, append->frame, append->lost, now_ns, err)) ||
        (verdict.step == SEQUENCE_LOSS &&
         !write_loss(writer, pending, verdict.lost, now_ns, err))) {
        return false;
    }
    if (verdict.step != SEQUENCE_OUT_OF_ORDER && verdict.after.sequence > 0) {
        marks_set(writer->disk->marks, &append->name.stream, verdict.after);
    }
    sequence_answer(append, verdict);
    return true;
}

void writer_append(struct writer *writer, struct store_append *append, int64_t now_ns)
{
    struct pending pending = {
        .append = append,
        .before = marks_get(writer->disk->marks, &append->name.stream),
    };
    append->taken = false;
    struct error err;
    bool done = append->sender->failure.code != ERROR_NONE || take(writer, &pending, now_ns, &err);
    g_array_append_val(writer->pending, pending);
    if (!done) {
        abandon(writer, &err);
    }
}

/* Errands. */

bool writer_reserve_draft(struct writer *writer, void *argument, int64_t now_ns, struct error *err)
{
    writer_commit(writer);
    struct disk *disk = writer->disk;
    uint64_t before_bytes = disk->draft_bytes;
    disk->draft_bytes = *(const uint64_t *)argument;
    /* Merely opening a full store, as after an upgrade, must remove nothing. */
    if (writer->end == writer->opened_end && disk->draft_bytes > before_bytes &&
        disk_used_bytes(disk, 0) > writer->limits.keep_bytes) {
        disk->draft_bytes = before_bytes;
        return error_set(err, ERROR_BUSY,
                         "the store is at --keep-size; sealing waits for new events");
    }
    return retain(writer, 0, now_ns, err);
}

bool writer_adopt_sealed(struct writer *writer, void *argument, int64_t now_ns G_GNUC_UNUSED,
                         struct error *err)
{
    struct sealed_file *sealed = argument;
    writer_commit(writer);
    /* Recovery can take a sealed segment's marks only as a whole. */
    if (writer->disk->marks_position < sealed->segment->info.end &&
        !disk_save_marks(writer->disk, err)) {
        return false;
    }
    return disk_replace(writer->disk, sealed, err);
}

static bool adopt_import(struct writer *writer, void *argument, int64_t now_ns, struct error *err)
{
    struct disk *disk = writer->disk;
    const struct segment *segment = ((struct sealed_file *)argument)->segment;
    writer_commit(writer);
    if ((disk->fd >= 0 && !disk_roll(disk, err)) || !disk_adopt(disk, argument, err)) {
        return false;
    }
    writer->synced_end = writer->end = catalog_bounds(disk->catalog).end;
    writer->owes_marks = true;
    health_note_import(writer->health, segment);
    writer->grew(writer->context);
    (void)writer_maintain(writer, now_ns);
    return true;
}

static void ignore_append(struct store_append *append G_GNUC_UNUSED)
{
}

static bool import_frame(struct writer *writer, void *argument, int64_t now_ns, struct error *err)
{
    const struct imported_frame *frame = argument;
    struct store_sender sender = {0};
    struct store_append append = {.sender = &sender, .done = ignore_append};
    struct pending pending = {.append = &append};
    writer_commit(writer);
    bool done = write_frame(writer, &pending, frame->data, frame->lost, now_ns, err);
    g_array_append_val(writer->pending, pending);
    if (!done || !commit(writer, err)) {
        abandon(writer, err);
        return false;
    }
    return true;
}

static bool call_for_frame(void *door, struct imported_frame *frame, struct error *err)
{
    return writer_call(*(struct writer_door *)door, import_frame, frame, err);
}

static bool call_for_segment(void *door, struct sealed_file *sealed, struct error *err)
{
    return writer_call(*(struct writer_door *)door, adopt_import, sealed, err);
}

struct import_target writer_import_target(struct writer_door *door)
{
    return (struct import_target){call_for_frame, call_for_segment, door};
}
