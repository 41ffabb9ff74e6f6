#include "server/store/survey.h"

#include "common/base/file.h"
#include "server/store/marks.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SMALL_FILE_BYTES_MAX = 64 << 20,
    ARENA_BYTES = 512 << 20,
};

/* Sets `*fd` to -1 if there is no such file. */
static bool open_file(const char *path, int *fd, uint64_t *bytes, struct error *err)
{
    *fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (*fd < 0) {
        return errno == ENOENT || error_from_errno(err, "cannot open '%s'", path);
    }
    struct stat status;
    if (fstat(*fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        (void)close(*fd);
        return error_set(err, ERROR_IO, "'%s' is not a file; move it away", path);
    }
    *bytes = (uint64_t)status.st_size;
    return true;
}

/* A file that is one record. */
struct small_file {
    const char *name;
    enum record_type type;
    const ProtobufCMessageDescriptor *descriptor;
    struct survey_file *found;
    const void *message;
};

static bool read_small_file(struct small_file *file, const char *directory, struct arena *arena,
                            struct error *err)
{
    g_autofree char *path = g_build_filename(directory, file->name, NULL);
    int fd = -1;
    if (!open_file(path, &fd, &file->found->bytes, err)) {
        return false;
    }
    if (fd < 0) {
        return true;
    }
    size_t bytes = MIN(file->found->bytes, SMALL_FILE_BYTES_MAX);
    g_autofree uint8_t *data = g_malloc(bytes);
    ssize_t got = file_read_at(fd, data, bytes, 0);
    (void)close(fd);

    file->found->state = SURVEY_CORRUPT;
    size_t offset = 0;
    struct record record;
    if (got <= 0 || !record_next(data, (size_t)got, &offset, &record)) {
        return true;
    }
    if (!record_check_version(&record, path, err)) {
        return false;
    }
    if (record.type == file->type) {
        file->message = message_unpack(arena, file->descriptor, record.meta, record.meta_bytes);
    }
    if (file->message != NULL) {
        file->found->state = SURVEY_SOUND;
    }
    return true;
}

static void free_segment(void *item)
{
    struct survey_segment *segment = item;
    segment_free(segment->ends.indexed);
    g_free(segment->path);
    g_free(segment);
}

static bool add_segment(struct survey *survey, const char *directory, const char *name,
                        uint64_t first, struct error *err)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    int fd = -1;
    uint64_t bytes = 0;
    if (!open_file(path, &fd, &bytes, err)) {
        return false;
    }
    if (fd < 0) {
        return true; /* A running server has just removed it. */
    }
    struct survey_segment *segment = g_new0(struct survey_segment, 1);
    segment->path = g_steal_pointer(&path);
    segment->name = strrchr(segment->path, '/') + 1;
    segment->first = first;
    segment->bytes = bytes;
    g_ptr_array_add(survey->segments, segment);
    bool done = segment_read_ends(fd, segment->path, first, bytes, &segment->ends, err);
    (void)close(fd);
    return done;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*b)->d_name, (*a)->d_name);
}

static bool list_segments(struct survey *survey, const char *path, struct error *err)
{
    g_autofree char *directory = g_build_filename(path, SEGMENT_DIRECTORY, NULL);
    /* Newest first, so that what retention removes meanwhile is missed at the front only. */
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, compare_names);
    if (count < 0) {
        return errno == ENOENT || error_from_errno(err, "cannot list '%s'", directory);
    }
    bool done = true;
    for (int i = 0; i < count; i++) {
        uint64_t first = 0;
        if (done && segment_parse_name(entries[i]->d_name, &first)) {
            done = add_segment(survey, directory, entries[i]->d_name, first, err);
        }
        free(entries[i]);
    }
    free(entries);
    return done;
}

static int compare_segments(const void *a, const void *b)
{
    return strcmp((*(struct survey_segment *const *)a)->name,
                  (*(struct survey_segment *const *)b)->name);
}

/* Boyer and Moore's vote: an id that most of the files name wins, and the first one a tie. */
static void vote(struct survey *survey, size_t *lead, uint64_t store)
{
    if (survey->has_store && survey->store == store) {
        (*lead)++;
    } else if (*lead > 0) {
        (*lead)--;
    } else {
        survey->has_store = true;
        survey->store = store;
        *lead = 1;
    }
}

static void choose_store(struct survey *survey, const Tailrace__Synced *synced)
{
    size_t lead = 0;
    if (survey->marks != NULL) {
        vote(survey, &lead, survey->marks->store);
    }
    if (synced != NULL) {
        vote(survey, &lead, synced->store);
    }
    for (size_t i = 0; i < survey->segments->len; i++) {
        const struct survey_segment *segment = survey->segments->pdata[i];
        if (segment->ends.has_store) {
            vote(survey, &lead, segment->ends.store);
        }
    }
}

static void weigh_segments(struct survey *survey)
{
    uint64_t limit = UINT64_MAX;
    for (size_t i = survey->segments->len; i-- > 0;) {
        struct survey_segment *segment = survey->segments->pdata[i];
        struct segment_ends *ends = &segment->ends;
        if (ends->has_store && ends->store != survey->store) {
            g_ptr_array_add(survey->foreign, g_ptr_array_steal_index(survey->segments, i));
            continue;
        }
        if (ends->indexed != NULL && ends->indexed->info.end > limit) {
            g_clear_pointer(&ends->indexed, segment_free);
        }
        uint64_t synced = ends->indexed != NULL ? ends->indexed->info.end : segment->first;
        survey->synced = MAX(survey->synced, synced);
        segment->limit = limit;
        limit = segment->first;
    }
}

static void weigh_small_file(struct survey *survey, struct survey_file *file, uint64_t store,
                             uint64_t position)
{
    if (store == survey->store) {
        survey->synced = MAX(survey->synced, position);
    } else {
        file->state = SURVEY_FOREIGN;
    }
}

bool survey_take(struct survey *survey, const char *path, struct error *err)
{
    *survey = (struct survey){
        .segments = g_ptr_array_new_with_free_func(free_segment),
        .foreign = g_ptr_array_new_with_free_func(free_segment),
        .arena = arena_new(ARENA_BYTES),
    };
    struct small_file marks = {MARKS_FILE, RECORD_MARKS, &tailrace__marks__descriptor,
                               &survey->marks_file, NULL};
    struct small_file hint = {SYNCED_FILE, RECORD_SYNCED, &tailrace__synced__descriptor,
                              &survey->synced_file, NULL};
    /* In this order, the small files of a running server are never ahead of its segments. */
    if (!read_small_file(&marks, path, survey->arena, err) ||
        !read_small_file(&hint, path, survey->arena, err) || !list_segments(survey, path, err)) {
        return false;
    }
    g_ptr_array_sort(survey->segments, compare_segments);
    survey->marks = marks.message;
    const Tailrace__Synced *synced = hint.message;
    choose_store(survey, synced);
    weigh_segments(survey);
    if (synced != NULL) {
        weigh_small_file(survey, &survey->synced_file, synced->store, synced->position);
    }
    if (survey->marks != NULL) {
        weigh_small_file(survey, &survey->marks_file, survey->marks->store,
                         survey->marks->position);
    }
    if (survey->marks_file.state != SURVEY_SOUND) {
        survey->marks = NULL;
    }
    return true;
}

void survey_clear(struct survey *survey)
{
    g_clear_pointer(&survey->segments, g_ptr_array_unref);
    g_clear_pointer(&survey->foreign, g_ptr_array_unref);
    g_clear_pointer(&survey->arena, arena_free);
}
