#include "server/store/disk.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "server/store/draft.h"
#include "server/store/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define TRIAL_FILE "trial" DRAFT_SUFFIX

enum {
    WRITE_BYTES = 128 << 10, /* Smaller frames share a write. */
    FIXED_BYTES = 3 * 4096,  /* Two directories and `synced`. */
};

static bool open_directories(struct disk *disk, struct error *err)
{
    disk->dir_fd = file_open_directory(disk->path, err);
    if (disk->dir_fd < 0 || !file_lock_directory(disk->dir_fd, disk->path, "server", err)) {
        return false;
    }
    file_warn_if_shared(disk->dir_fd, disk->path, "server");
    g_autofree char *segments = g_build_filename(disk->path, SEGMENT_DIRECTORY, NULL);
    disk->segments_fd = file_open_directory(segments, err);
    return disk->segments_fd >= 0;
}

struct disk *disk_open(const char *path, uint64_t keep_bytes, struct error *err)
{
    struct disk *disk = g_new0(struct disk, 1);
    disk->path = g_strdup(path);
    disk->keep_bytes = keep_bytes;
    disk->dir_fd = disk->segments_fd = disk->synced_fd = disk->fd = -1;
    disk->marks = marks_new(keep_bytes);
    disk->unwritten = g_byte_array_new();
    if (!open_directories(disk, err)) {
        disk_free(disk);
        return NULL;
    }
    g_autofree char *segments = g_build_filename(path, SEGMENT_DIRECTORY, NULL);
    disk->files = segment_files_new(disk->segments_fd, segments, keep_bytes);
    disk->dictionaries = dictionary_cache_new();
    return disk;
}

void disk_free(struct disk *disk)
{
    if (disk == NULL) {
        return;
    }
    file_close(&disk->fd);
    file_close(&disk->synced_fd);
    file_close(&disk->segments_fd);
    file_close(&disk->dir_fd);
    catalog_free(disk->catalog);
    dictionary_cache_free(disk->dictionaries);
    segment_files_free(disk->files);
    marks_free(disk->marks);
    g_byte_array_unref(disk->unwritten);
    g_queue_clear_full(&disk->unremoved, g_free);
    g_free(disk->path);
    g_free(disk);
}

uint64_t disk_active_bytes(const struct disk *disk)
{
    return disk->written_bytes + disk->unwritten->len;
}

/* They are replaced as the marks are, and are never a reason to keep next to no events. */
static uint64_t kept_disk_bytes(const struct disk *disk)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < KEPT_FILES; i++) {
        bytes += 2 * disk_bytes(disk->kept_bytes[i]);
    }
    return MIN(bytes, disk->keep_bytes / 4);
}

uint64_t disk_used_bytes(struct disk *disk, uint64_t more_bytes)
{
    uint64_t active = disk_active_bytes(disk) + more_bytes;
    if (active > 0) {
        active += segment_overhead_bytes(active);
    }
    /* While the marks are replaced, the old and the new are both there. */
    uint64_t marks = MAX(disk->marks_bytes, marks_file_bytes(disk->marks));
    return FIXED_BYTES + 2 * disk_bytes(marks) + kept_disk_bytes(disk) +
           segment_disk_bytes(active) + segment_disk_bytes(disk->draft_bytes) +
           catalog_closed_disk_bytes(disk->catalog);
}

static bool fail(const struct disk *disk, const char *verb, struct error *err)
{
    return error_from_errno(err, "cannot %s '%s/" SEGMENT_DIRECTORY "/%s'", verb, disk->path,
                            disk->active.name);
}

static bool start_segment(struct disk *disk, const struct segment_frame *frame, struct error *err)
{
    struct segment *segment = segment_new(frame->position, SEGMENT_ACTIVE);
    disk->active = segment->info;
    segment_free(segment);
    /* Any file of this name is what is left of a failed attempt. */
    disk->fd = openat(disk->segments_fd, disk->active.name,
                      O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, SEGMENT_FILE_MODE);
    if (disk->fd < 0) {
        return fail(disk, "create", err);
    }
    disk->created_ns = frame->arrived_ns;
    segment_encode_head(disk->unwritten, RECORD_SEGMENT_HEAD, catalog_bounds(disk->catalog).id,
                        frame->position, frame->arrived_ns);
    return true;
}

static void forget_segment(struct disk *disk)
{
    file_close(&disk->fd);
    disk->synced_bytes = 0;
    disk->written_bytes = 0;
    disk->needs_cut = false;
}

/* After a failed sync the kernel may hold pages that it will never write, so nothing past the last
 * good sync is trusted, and nothing more is written until it is gone. */
static bool cut_failed_write(struct disk *disk, struct error *err)
{
    if (disk->needs_cut &&
        (ftruncate(disk->fd, (off_t)disk->synced_bytes) != 0 || fdatasync(disk->fd) != 0)) {
        return fail(disk, "truncate", err);
    }
    disk->needs_cut = false;
    return true;
}

static bool write_out(struct disk *disk, struct error *err)
{
    GByteArray *data = disk->unwritten;
    if (!file_write_at(disk->fd, data->data, data->len, (off_t)disk->written_bytes)) {
        return fail(disk, "write", err);
    }
    disk->written_bytes += data->len;
    g_byte_array_set_size(data, 0);
    return true;
}

static bool write_and_sync(struct disk *disk, struct error *err)
{
    if (!write_out(disk, err)) {
        return false;
    }
    bool is_new = disk->synced_bytes == 0;
    if (fdatasync(disk->fd) != 0 || (is_new && fsync(disk->segments_fd) != 0)) {
        return fail(disk, "sync", err);
    }
    disk->synced_bytes = disk->written_bytes;
    return true;
}

bool disk_append(struct disk *disk, struct segment_frame *frame, const uint8_t *body,
                 struct error *err)
{
    if (!cut_failed_write(disk, err) || (disk->fd < 0 && !start_segment(disk, frame, err))) {
        return false;
    }
    frame->offset = disk_active_bytes(disk);
    segment_encode_frame(disk->unwritten, frame, body);
    frame->bytes = disk_active_bytes(disk) - frame->offset;
    return disk->unwritten->len < WRITE_BYTES || write_out(disk, err);
}

bool disk_sync(struct disk *disk, uint64_t end, struct error *err)
{
    if (!write_and_sync(disk, err)) {
        return false;
    }
    disk_note_synced(disk, end);
    return true;
}

void disk_discard(struct disk *disk)
{
    g_byte_array_set_size(disk->unwritten, 0);
    if (disk->fd < 0) {
        return;
    }
    if (disk->synced_bytes == 0) {
        (void)unlinkat(disk->segments_fd, disk->active.name, 0);
        forget_segment(disk);
        return;
    }
    disk->written_bytes = disk->synced_bytes;
    disk->needs_cut = true;
    struct error ignored; /* The next write tries again, and reports it. */
    (void)cut_failed_write(disk, &ignored);
}

uint64_t disk_free_bytes(const struct disk *disk)
{
    struct statvfs system;
    bool is_writable =
        fstatvfs(disk->segments_fd, &system) == 0 && (system.f_flag & ST_RDONLY) == 0;
    return is_writable ? (uint64_t)system.f_bavail * system.f_frsize : 0;
}

bool disk_try_writing(const struct disk *disk, size_t bytes, struct error *err)
{
    int fd = openat(disk->segments_fd, TRIAL_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                    SEGMENT_FILE_MODE);
    void *zeros = g_malloc0(bytes);
    bool done = (fd >= 0 && file_write_at(fd, zeros, bytes, 0) && fdatasync(fd) == 0) ||
                error_from_errno(err, "cannot write in '%s/" SEGMENT_DIRECTORY "'", disk->path);
    (void)unlinkat(disk->segments_fd, TRIAL_FILE, 0);
    file_close(&fd);
    g_free(zeros);
    return done;
}

bool disk_roll(struct disk *disk, struct error *err)
{
    if (!cut_failed_write(disk, err)) {
        return false;
    }
    catalog_encode_active_index(disk->catalog, disk->unwritten);
    /* A full disk must not keep the segment open, where retention cannot reach it. */
    if (!write_and_sync(disk, err)) {
        log_warn("%s; the next start will index it", err->message);
        disk_discard(disk);
        if (!cut_failed_write(disk, err)) {
            return false;
        }
    }
    catalog_close_active(disk->catalog, disk->synced_bytes);
    forget_segment(disk);
    return true;
}

bool disk_save_marks(struct disk *disk, struct error *err)
{
    struct store_bounds bounds = catalog_bounds(disk->catalog);
    g_autoptr(GByteArray) data = g_byte_array_new();
    marks_encode(disk->marks, RECORD_MARKS, bounds.id, bounds.end, data);
    if (!file_replace(disk->dir_fd, MARKS_FILE, data->data, data->len, SEGMENT_FILE_MODE,
                      FILE_DURABLE, err)) {
        return error_prefix(err, "in '%s'", disk->path);
    }
    disk->marks_position = bounds.end;
    disk->marks_bytes = data->len;
    return true;
}

void disk_note_synced(struct disk *disk, uint64_t end)
{
    if (disk->synced_fd < 0) {
        disk->synced_fd =
            openat(disk->dir_fd, SYNCED_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, SEGMENT_FILE_MODE);
    }
    Tailrace__Synced synced = TAILRACE__SYNCED__INIT;
    synced.has_store = synced.has_position = true;
    synced.store = catalog_bounds(disk->catalog).id;
    synced.position = end;
    g_autoptr(GByteArray) data = g_byte_array_new();
    record_append(data, RECORD_SYNCED, &synced.base, NULL, 0);
    (void)file_write_at(disk->synced_fd, data->data, data->len, 0);
}

static bool remove_segment(const struct disk *disk, const char *name)
{
    /* Synced one by one, so that a power cut cannot bring back an older one and fake a hole. */
    return (unlinkat(disk->segments_fd, name, 0) == 0 || errno == ENOENT) &&
           fsync(disk->segments_fd) == 0;
}

void disk_retry_removals(struct disk *disk)
{
    for (guint left = disk->unremoved.length; left > 0; left--) {
        char *name = g_queue_pop_head(&disk->unremoved);
        if (remove_segment(disk, name)) {
            g_free(name);
        } else {
            g_queue_push_tail(&disk->unremoved, name);
        }
    }
}

bool disk_drop_oldest(struct disk *disk, const struct store_segment *oldest, struct error *err)
{
    /* On a full disk, only removing a segment makes room for the marks. Until then `synced`, which
     * needs no room, keeps its positions from being used again. */
    if (oldest->end > disk->marks_position && !disk_save_marks(disk, err) &&
        fdatasync(disk->synced_fd) != 0) {
        return false;
    }
    /* A reader must never find the file gone while the catalog lists it: that means damage. */
    struct segment *segment = catalog_take_oldest(disk->catalog);
    bool done = true;
    if (oldest->state != SEGMENT_MISSING) {
        segment_file_retire(segment->file, oldest->bytes);
        disk_retry_removals(disk);
        if (!remove_segment(disk, oldest->name)) {
            done = error_from_errno(err, "cannot remove '%s/" SEGMENT_DIRECTORY "/%s'", disk->path,
                                    oldest->name);
            g_queue_push_tail(&disk->unremoved, g_strdup(oldest->name));
        }
    }
    segment_free(segment);
    return done;
}

static bool rename_draft(struct disk *disk, const struct sealed_file *sealed, struct error *err)
{
    return renameat(disk->segments_fd, sealed->draft_name, disk->segments_fd,
                    sealed->segment->info.name) == 0 ||
           error_from_errno(err, "cannot rename '%s/" SEGMENT_DIRECTORY "/%s'", disk->path,
                            sealed->draft_name);
}

bool disk_replace(struct disk *disk, struct sealed_file *sealed, struct error *err)
{
    const struct segment *source = catalog_find_source(disk->catalog, sealed->segment);
    if (source == NULL) {
        return true;
    }
    /* Both files hold the same events durably, so the directory needs no sync. */
    segment_file_retire(source->file, source->info.bytes);
    if (!rename_draft(disk, sealed, err)) {
        segment_file_settle(source->file);
        return false;
    }
    segment_file_settle(sealed->segment->file);
    sealed->segment = catalog_replace(disk->catalog, sealed->segment);
    disk->draft_bytes = 0;
    return true;
}

bool disk_adopt(struct disk *disk, struct sealed_file *sealed, struct error *err)
{
    const struct store_segment *info = &sealed->segment->info;
    segment_move(sealed->segment, catalog_bounds(disk->catalog).end);
    if (!rename_draft(disk, sealed, err)) {
        return false;
    }
    if (fsync(disk->segments_fd) != 0) {
        error_from_errno(err, "cannot sync '%s/" SEGMENT_DIRECTORY "'", disk->path);
        (void)unlinkat(disk->segments_fd, info->name, 0);
        return false;
    }
    disk_note_synced(disk, info->end);
    catalog_add(disk->catalog, g_steal_pointer(&sealed->segment));
    return true;
}
