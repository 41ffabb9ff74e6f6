#include "server/store/recover.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "server/store/draft.h"
#include "server/store/scan.h"
#include "server/store/sealed_index.h"
#include "server/store/survey.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    MARKS_ARENA_BYTES = 128 << 20
};

struct recovery {
    struct disk *disk;
    struct survey survey;
    /* Of the last segment taken, for the missing ones that may follow it. */
    int64_t arrived_ns;
};

static void replay(struct disk *disk, const struct scan *scan)
{
    for (size_t i = 0; i < scan->frames->len; i++) {
        const struct segment_frame *frame = &g_array_index(scan->frames, struct segment_frame, i);
        if (frame->position >= disk->marks_position) {
            marks_note_frame(disk->marks, &frame->header, frame->host, frame->arrived_ns,
                             frame->lost);
        }
    }
}

/* Does for a sealed segment what replay() does for frames. */
static void replay_sealed(struct disk *disk, int fd, const struct segment *segment)
{
    size_t bytes = MIN(segment->marks.bytes, SEALED_RECORD_BYTES_MAX);
    if (bytes == 0 || segment->info.end <= disk->marks_position) {
        return;
    }
    struct arena *arena = arena_new(MARKS_ARENA_BYTES);
    uint8_t *data = arena_alloc(arena, bytes);
    struct record record;
    bool is_sound = file_read_at(fd, data, bytes, (off_t)segment->marks.offset) == (ssize_t)bytes &&
                    record_read(data, bytes, &record) && record.type == RECORD_SEALED_MARKS;
    const Tailrace__Marks *saved = !is_sound ? NULL
                                             : message_unpack(arena, &tailrace__marks__descriptor,
                                                              record.meta, record.meta_bytes);
    if (saved != NULL) {
        marks_load(disk->marks, saved, segment->info.first >= disk->marks_position);
    }
    arena_free(arena);
}

/* Cuts the file to what is worth keeping, syncs it, and gives it an index if there is room. */
static bool close_file(const struct recovery *recovery, int fd, const struct survey_segment *file,
                       struct segment *segment, struct error *err)
{
    uint64_t bytes = segment->info.bytes;
    if (bytes < file->bytes) {
        log_warn("'%s' has a torn tail; cut %" PRIu64 " bytes that held no acknowledged event",
                 file->path, file->bytes - bytes);
    }
    if (segment->info.end == segment->info.first) {
        return unlink(file->path) == 0 || error_from_errno(err, "cannot remove '%s'", file->path);
    }
    if (ftruncate(fd, (off_t)bytes) != 0 || fdatasync(fd) != 0) {
        return error_from_errno(err, "cannot sync '%s'", file->path);
    }
    g_autoptr(GByteArray) index = g_byte_array_new();
    segment_encode_index(index, segment, recovery->survey.store, bytes);
    if (file_write_at(fd, index->data, index->len, (off_t)bytes) && fdatasync(fd) == 0) {
        segment->info.bytes += index->len;
        return true;
    }
    return ftruncate(fd, (off_t)bytes) == 0 || error_from_errno(err, "cannot cut '%s'", file->path);
}

static bool scan_file(struct recovery *recovery, int fd, struct survey_segment *file,
                      struct error *err)
{
    if (file->ends.indexed == NULL) {
        /* After a failed sync the cache may hold frames that no later sync will write. */
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    }
    struct scan scan;
    bool done = scan_read(&scan, fd, file->path, file->first, NULL, err);
    if (done && file->ends.indexed == NULL) {
        file->ends.indexed = scan_assemble(&scan, recovery->survey.synced, file->limit);
        /* A sealed file is never changed, so without its index it is scanned at each start. */
        const struct store_segment *info = &file->ends.indexed->info;
        done = (info->is_sealed && info->end > info->first) ||
               close_file(recovery, fd, file, file->ends.indexed, err);
    }
    if (done) {
        replay(recovery->disk, &scan);
    }
    scan_clear(&scan);
    return done;
}

/* For a file that has no index, or has events that the marks do not cover. */
static bool read_file(struct recovery *recovery, struct survey_segment *file, struct error *err)
{
    const struct segment *indexed = file->ends.indexed;
    int fd = open(file->path, (indexed != NULL ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(err, "cannot open '%s'", file->path);
        return false;
    }
    bool done = (indexed != NULL && indexed->info.is_sealed) || scan_file(recovery, fd, file, err);
    if (done) {
        replay_sealed(recovery->disk, fd, file->ends.indexed);
    }
    (void)close(fd);
    return done;
}

/* Accounts for the positions up to `end` that no file holds. */
static void add_missing(struct recovery *recovery, uint64_t end)
{
    uint64_t first = catalog_bounds(recovery->disk->catalog).end;
    if (first >= end) {
        return;
    }
    struct segment *segment = segment_new(first, SEGMENT_MISSING);
    segment_add_hole(segment, end);
    segment->info.arrived_ns = recovery->arrived_ns;
    log_warn("'%s/" SEGMENT_DIRECTORY "/%s' is missing: %" PRIu64 " events are lost",
             recovery->disk->path, segment->info.name, end - first);
    catalog_add(recovery->disk->catalog, segment);
}

static bool take_file(struct recovery *recovery, struct survey_segment *file, struct error *err)
{
    const struct segment *indexed = file->ends.indexed;
    if ((indexed == NULL || indexed->info.end > recovery->disk->marks_position) &&
        !read_file(recovery, file, err)) {
        return false;
    }
    const struct store_segment *info = &file->ends.indexed->info;
    if (info->end == info->first) {
        return true;
    }
    if (info->missing > 0 || info->damaged_bytes > 0 || !file->ends.has_head) {
        log_warn("'%s' is corrupt: %" PRIu64 " events are lost, and the rest are kept", file->path,
                 info->missing);
    }
    add_missing(recovery, info->first);
    recovery->arrived_ns = info->arrived_ns;
    catalog_add(recovery->disk->catalog, g_steal_pointer(&file->ends.indexed));
    return true;
}

/* They are somebody's data, but their names may be needed here. */
static bool set_foreign_aside(const struct survey *survey, struct error *err)
{
    for (size_t i = 0; i < survey->foreign->len; i++) {
        const struct survey_segment *file = survey->foreign->pdata[i];
        g_autofree char *aside = g_strconcat(file->path, ".foreign", NULL);
        if (rename(file->path, aside) != 0) {
            return error_from_errno(err, "cannot rename '%s', which is from another store",
                                    file->path);
        }
        log_warn("'%s' is from another store; renamed it to '%s'", file->path, aside);
    }
    return true;
}

void recover_remove_drafts(const struct disk *disk)
{
    g_autofree char *path = g_build_filename(disk->path, SEGMENT_DIRECTORY, NULL);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory != NULL && (name = g_dir_read_name(directory)) != NULL;) {
        if (g_str_has_suffix(name, DRAFT_SUFFIX)) {
            (void)unlinkat(disk->segments_fd, name, 0);
        }
    }
}

static void load_marks(struct disk *disk, const struct survey *survey)
{
    if (survey->marks != NULL) {
        marks_load(disk->marks, survey->marks, true);
        disk->marks_position = survey->marks->position;
        disk->marks_bytes = survey->marks_file.bytes;
    } else if (survey->marks_file.state != SURVEY_ABSENT || survey->segments->len > 0) {
        log_warn("'%s/" MARKS_FILE "' is missing or corrupt; rebuilding it from the segments",
                 disk->path);
    }
    (void)unlinkat(disk->dir_fd, MARKS_FILE ".new", 0);
}

static bool make_durable(struct disk *disk, const struct survey *survey, struct error *err)
{
    uint64_t end = catalog_bounds(disk->catalog).end;
    if (fsync(disk->segments_fd) != 0) {
        return error_from_errno(err, "cannot sync '%s'", disk->path);
    }
    if (survey->synced_file.state != SURVEY_SOUND) {
        (void)unlinkat(disk->dir_fd, SYNCED_FILE, 0);
    }
    disk_note_synced(disk, end);
    (void)fdatasync(disk->synced_fd); /* So that a power cut leaves it stale, not empty. */
    if (fsync(disk->dir_fd) != 0) {
        return error_from_errno(err, "cannot sync '%s'", disk->path);
    }
    if ((survey->marks == NULL || disk->marks_position < end) && !disk_save_marks(disk, err)) {
        /* A store that is there already can be read on a full disk. */
        if (!survey->has_store) {
            return false;
        }
        log_warn("%s", err->message);
    }
    return true;
}

static bool recover(struct recovery *recovery, struct error *err)
{
    struct survey *survey = &recovery->survey;
    if (!survey->has_store && getentropy(&survey->store, sizeof survey->store) != 0) {
        return error_from_errno(err, "cannot make an id for the store");
    }
    if (!set_foreign_aside(survey, err)) {
        return false;
    }
    recover_remove_drafts(recovery->disk);
    load_marks(recovery->disk, survey);
    struct survey_segment **files = (struct survey_segment **)survey->segments->pdata;
    size_t count = survey->segments->len;
    recovery->disk->catalog =
        catalog_new(survey->store, count > 0 ? files[0]->first : survey->synced,
                    recovery->disk->files, recovery->disk->dictionaries);
    for (size_t i = 0; i < count; i++) {
        if (!take_file(recovery, files[i], err)) {
            return false;
        }
    }
    add_missing(recovery, survey->synced);
    catalog_date_holes(recovery->disk->catalog, clock_wall_ns());
    return make_durable(recovery->disk, survey, err);
}

bool recover_disk(struct disk *disk, struct error *err)
{
    struct recovery recovery = {.disk = disk};
    bool done = survey_take(&recovery.survey, disk->path, err) && recover(&recovery, err);
    survey_clear(&recovery.survey);
    return done;
}
