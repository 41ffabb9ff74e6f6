#include "collector/spool/spool_inner.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#define DRAFT_NAME "new"

enum {
    FILE_BYTES_MAX = 4 << 20,
    FILES_MIN = 8, /* Room comes back a whole file at a time. */
    KEPT_BACK_BYTES_MAX = 1 << 20,
    KEPT_BACK_SHARE = 16,
};

static bool start(struct spool *spool, const char *path, struct error *err)
{
    spool->dir_fd = file_open_directory(path, err);
    if (spool->dir_fd < 0) {
        return false;
    }
    spool->room_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    spool->ack_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (spool->room_fd < 0 || spool->ack_fd < 0 ||
        getrandom(&spool->next.stream, sizeof spool->next.stream, 0) != STREAM_ID_BYTES) {
        return error_from_errno(err, "cannot start the spool");
    }
    return spool_recover(spool, err) || error_prefix(err, "in '%s'", path);
}

struct spool *spool_open(const char *path, uint64_t limit_bytes, struct error *err)
{
    struct spool *spool = g_new(struct spool, 1);
    *spool = (struct spool){
        .path = g_strdup(path),
        .dir_fd = -1,
        .room_fd = -1,
        .ack_fd = -1,
        .limit_bytes = limit_bytes,
        .next = {.sequence = 1},
        .next_number = 1,
        .frame = g_byte_array_new(),
        .record = g_byte_array_new(),
        .wrecks = g_array_new(false, false, sizeof(uint64_t)),
        .cursor = {.bytes = g_byte_array_new()},
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!start(spool, path, err)) {
        spool_free(spool);
        return NULL;
    }
    return spool;
}

void spool_close_current(struct spool *spool)
{
    if (spool->current != NULL) {
        (void)close(spool->current_fd);
        spool->current = NULL;
    }
}

void spool_free(struct spool *spool)
{
    if (spool == NULL) {
        return;
    }
    spool_close_current(spool);
    g_queue_clear_full(&spool->files, (GDestroyNotify)spool_file_free);
    tailrace__note__free_unpacked(spool->last_note, NULL);
    g_byte_array_unref(spool->frame);
    g_byte_array_unref(spool->record);
    g_byte_array_unref(spool->cursor.bytes);
    g_array_unref(spool->wrecks);
    file_close(&spool->room_fd);
    file_close(&spool->ack_fd);
    file_close(&spool->dir_fd);
    g_free(spool->path);
    g_free(spool);
}

/* Takes a file's frames to have come at an even pace. */
static int64_t oldest_wall_ns(const struct spool_file *file)
{
    if (file->acknowledged < file->start.sequence || file->acknowledged + 1 >= file->end.sequence) {
        return file->first_wall_ns;
    }
    double share = (double)(file->acknowledged + 1 - file->start.sequence) /
                   (double)(file->end.sequence - 1 - file->start.sequence);
    return file->first_wall_ns +
           (int64_t)(share * (double)(file->last_wall_ns - file->first_wall_ns));
}

/* With the lock held. */
static struct spool_status read_status(const struct spool *spool)
{
    struct spool_status status = {
        .stream = spool->next.stream,
        .bytes = spool->bytes,
        .limit_bytes = spool->limit_bytes,
        .spooled_frames = spool->spooled_frames,
    };
    for (const GList *item = spool->files.head; item != NULL; item = item->next) {
        const struct spool_file *file = item->data;
        uint64_t first = MAX(file->start.sequence, file->acknowledged + 1);
        /* A file with no intact frame still has its loss to declare. */
        status.waiting_frames += file->end.sequence > first ? file->end.sequence - first : 1;
    }
    if (spool->files.head != NULL) {
        status.oldest_wall_ns = oldest_wall_ns(spool->files.head->data);
    }
    return status;
}

struct spool_status spool_status(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    struct spool_status status = read_status(spool);
    pthread_mutex_unlock(&spool->lock);
    return status;
}

bool spool_try_status(struct spool *spool, struct spool_status *status)
{
    if (pthread_mutex_trylock(&spool->lock) != 0) {
        return false;
    }
    *status = read_status(spool);
    pthread_mutex_unlock(&spool->lock);
    return true;
}

const Tailrace__Note *spool_last_note(const struct spool *spool)
{
    return spool->last_note;
}

int spool_room_fd(const struct spool *spool)
{
    return spool->room_fd;
}

int spool_ack_fd(const struct spool *spool)
{
    return spool->ack_fd;
}

void spool_on_release(struct spool *spool, void (*wake)(void *context), void *context)
{
    spool->wake = wake;
    spool->wake_context = context;
}

static uint64_t capacity_bytes(const struct spool *spool, enum spool_room room)
{
    uint64_t kept_back = MIN(spool->limit_bytes / KEPT_BACK_SHARE, KEPT_BACK_BYTES_MAX);
    return spool->limit_bytes - (room == SPOOL_EVENTS ? kept_back : 0);
}

static bool fail_full(const struct spool *spool, struct error *err)
{
    return error_set(err, ERROR_BUSY, "the spool is full (--spool-size %s)",
                     units_format_size(spool->limit_bytes).text);
}

bool spool_check_room(struct spool *spool, struct error *err)
{
    pthread_mutex_lock(&spool->lock);
    if (spool->bytes + spool->wanted_bytes <= capacity_bytes(spool, SPOOL_EVENTS)) {
        spool->wanted_bytes = 0;
    }
    bool has_room = spool->wanted_bytes == 0;
    pthread_mutex_unlock(&spool->lock);
    return has_room || fail_full(spool, err);
}

/* Creates a file under a name that a restart ignores. */
static int create_draft(struct spool *spool)
{
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    int fd = openat(spool->dir_fd, DRAFT_NAME, flags, 0600);
    if (fd >= 0 || errno != ENOENT) {
        return fd;
    }
    log_warn("the spool '%s' was deleted; making it again", spool->path);
    struct error err;
    int dir_fd = file_open_directory(spool->path, &err);
    if (dir_fd >= 0) {
        /* Under the same number, which the sending thread uses too. */
        (void)dup3(dir_fd, spool->dir_fd, O_CLOEXEC);
        (void)close(dir_fd);
    }
    return openat(spool->dir_fd, DRAFT_NAME, flags, 0600);
}

static bool open_file(struct spool *spool, const GByteArray *head, struct error *err)
{
    struct spool_file_name name = spool_file_name(spool->next_number++);
    g_autoptr(GByteArray) heads = g_byte_array_new();
    g_byte_array_append(heads, head->data, head->len);
    g_byte_array_append(heads, head->data, head->len);
    /* Named only once it has its heads, so that a file without them always means a loss. */
    int fd = create_draft(spool);
    if (fd < 0 || !file_write_at(fd, heads->data, heads->len, 0) ||
        renameat(spool->dir_fd, DRAFT_NAME, spool->dir_fd, name.text) != 0) {
        error_from_errno(err, "cannot write to the spool");
        if (fd >= 0) {
            (void)close(fd);
            (void)unlinkat(spool->dir_fd, DRAFT_NAME, 0);
        }
        return false;
    }
    spool->current = g_new(struct spool_file, 1);
    *spool->current = (struct spool_file){
        .number = spool->next_number - 1,
        .bytes = heads->len,
        .has_start = true,
        .start = spool->next,
        .end = spool->next,
        .first_wall_ns = clock_wall_ns(),
    };
    spool->current_fd = fd;
    spool->bytes += heads->len;
    g_queue_push_tail(&spool->files, spool->current);
    return true;
}

/* Leaves no part of the frame behind: its name goes to the next one. */
static void undo_write(struct spool *spool)
{
    struct spool_file *file = spool->current;
    if (file->end.sequence == file->start.sequence) {
        spool_close_current(spool);
        (void)unlinkat(spool->dir_fd, spool_file_name(file->number).text, 0);
        spool->bytes -= file->bytes;
        spool_file_free(g_queue_pop_tail(&spool->files));
    } else if (ftruncate(spool->current_fd, (off_t)file->bytes) != 0) {
        spool_close_current(spool);
    }
}

static bool write_record(struct spool *spool, const struct frame_name *end, enum spool_room room,
                         struct error *err)
{
    if (spool->sync_errno != 0) {
        errno = spool->sync_errno;
        return error_from_errno(err, "cannot sync the spool");
    }
    g_autoptr(GByteArray) head = g_byte_array_new();
    spool_file_append_head(head, &spool->next);
    uint64_t wanted = spool->record->len + 2 * head->len;
    if (wanted > capacity_bytes(spool, room)) {
        return error_set(err, ERROR_LIMIT, "a frame of %s does not fit --spool-size %s",
                         units_format_size(wanted).text,
                         units_format_size(spool->limit_bytes).text);
    }
    if (spool->bytes + wanted > capacity_bytes(spool, room)) {
        spool->wanted_bytes = room == SPOOL_EVENTS ? wanted : spool->wanted_bytes;
        return fail_full(spool, err);
    }
    if (spool->current != NULL &&
        spool->current->bytes >= MIN(spool->limit_bytes / FILES_MIN, FILE_BYTES_MAX)) {
        spool_close_current(spool);
    }
    if (spool->current == NULL && !open_file(spool, head, err)) {
        return false;
    }
    if (!file_write_at(spool->current_fd, spool->record->data, spool->record->len,
                       (off_t)spool->current->bytes)) {
        error_from_errno(err, "cannot write to the spool");
        undo_write(spool);
        return false;
    }
    /* The frame stands without this, which only makes the count of later damage exact. */
    g_byte_array_set_size(head, 0);
    spool_file_append_head(head, end);
    (void)file_write_at(spool->current_fd, head->data, head->len, head->len);
    spool->is_holding = true;
    return true;
}

/* Appends what `spool->frame` holds. */
static bool append_frame(struct spool *spool, struct frame_header header,
                         const Tailrace__Note *note, enum spool_room room, struct error *err)
{
    g_byte_array_set_size(spool->record, 0);
    if (header.length > FRAME_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "a frame of %u bytes is past the limit of %d",
                         header.length, FRAME_BYTES_MAX);
    }
    record_append(spool->record, RECORD_SPOOL_FRAME, &note->base, spool->frame->data,
                  spool->frame->len);
    struct frame_name end = spool->next;
    end.sequence++;
    end.tally += header.own_tally;

    pthread_mutex_lock(&spool->lock);
    bool is_written = write_record(spool, &end, room, err);
    if (is_written) {
        spool->next = end;
    }
    pthread_mutex_unlock(&spool->lock);
    return is_written;
}

bool spool_append(struct spool *spool, struct batch_builder *builder, const Tailrace__Note *note,
                  enum spool_room room, struct error *err)
{
    g_byte_array_set_size(spool->frame, 0);
    return append_frame(spool, frame_encode(spool->frame, &spool->next, builder), note, room, err);
}

bool spool_append_encoded(struct spool *spool, const struct encoded_batch *batch, struct error *err)
{
    static const Tailrace__Note empty = TAILRACE__NOTE__INIT;
    g_byte_array_set_size(spool->frame, 0);
    return append_frame(spool, frame_wrap(spool->frame, &spool->next, batch), &empty, SPOOL_EVENTS,
                        err);
}

void spool_release(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    struct spool_file *file = spool->current;
    file->end = spool->next;
    file->last_wall_ns = clock_wall_ns();
    file->bytes += spool->record->len;
    if (file->unsynced_since_ns == 0) {
        file->unsynced_since_ns = clock_steady_ns();
    }
    spool->bytes += spool->record->len;
    spool->spooled_frames++;
    spool->is_holding = false;
    pthread_mutex_unlock(&spool->lock);
    if (spool->wake != NULL) {
        spool->wake(spool->wake_context);
    }
}
