#include "server/store/verify.h"

#include "server/store/kept.h"
#include "server/store/marks.h"
#include "server/store/scan.h"
#include "server/store/sealed_reader.h"
#include "server/store/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    DAMAGE_LISTED_MAX = 10
};

struct verifier {
    verify_report *report;
    void *context;
    struct survey survey;
    bool is_served; /* A server holds the directory, so a write may be under way. */
    struct batch *batch;
    struct segment_files *files;
    struct dictionary_cache *dictionaries;
    GPtrArray *problems; /* Of the file at hand. */
    uint64_t end;        /* Of the segments so far, or UINT64_MAX before the first. */
};

G_GNUC_PRINTF(2, 3) static void add_problem(struct verifier *verifier, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_ptr_array_add(verifier->problems, g_strdup_vprintf(format, args));
    va_end(args);
}

static void report_file(struct verifier *verifier, struct verify_file file)
{
    file.problems = (const char *const *)verifier->problems->pdata;
    file.problem_count = verifier->problems->len;
    verifier->report(&file, verifier->context);
    g_ptr_array_set_size(verifier->problems, 0);
}

static void report_segment(struct verifier *verifier, struct verify_file file)
{
    g_autofree char *name = g_build_filename(SEGMENT_DIRECTORY, file.name, NULL);
    file.name = name;
    report_file(verifier, file);
}

static void check_small_file(struct verifier *verifier, const char *name,
                             const struct survey_file *file, bool may_be_torn)
{
    if (file->state == SURVEY_ABSENT) {
        add_problem(verifier, "it is missing; the server rebuilds it when it starts");
    } else if (file->state == SURVEY_CORRUPT && !may_be_torn) {
        add_problem(verifier, "it is corrupt; the server rebuilds it when it starts");
    } else if (file->state == SURVEY_FOREIGN) {
        add_problem(verifier, "it is from another store; the server rebuilds it when it starts");
    }
    report_file(verifier, (struct verify_file){.name = name, .bytes = file->bytes});
}

static bool check_kept(struct verifier *verifier, const char *path, enum kept_file file,
                       struct error *err)
{
    struct kept kept;
    bool is_read = kept_read(path, file, &kept, err);
    if (is_read && kept.is_damaged) {
        add_problem(verifier,
                    "it is corrupt; the server sets it aside when it starts, and keeps what is "
                    "intact: %u items",
                    kept.items->len);
    }
    if (is_read && kept.is_there) {
        report_file(verifier, (struct verify_file){.name = kept_name(file), .bytes = kept.bytes});
    }
    g_ptr_array_unref(kept.items);
    return is_read;
}

static void check_missing(struct verifier *verifier, uint64_t end)
{
    if (verifier->end >= end) {
        return;
    }
    struct segment *segment = segment_new(verifier->end, SEGMENT_MISSING);
    uint64_t lost = end - verifier->end;
    add_problem(verifier, "it is missing: %" PRIu64 " events are lost", lost);
    report_segment(verifier, (struct verify_file){.name = segment->info.name, .lost_events = lost});
    segment_free(segment);
}

static void describe_damage(struct verifier *verifier, const struct survey_segment *file,
                            const struct scan *scan, const struct store_segment *found)
{
    bool is_closed = file->ends.indexed != NULL || found->is_sealed;
    uint64_t kept_bytes = is_closed ? scan->file_bytes : found->bytes;
    bool has_torn_tail = false;
    for (size_t i = 0; i < scan->damage->len; i++) {
        const struct scan_damage *damage = &g_array_index(scan->damage, struct scan_damage, i);
        if (damage->offset >= kept_bytes) {
            has_torn_tail = true;
        } else if (i < DAMAGE_LISTED_MAX) {
            add_problem(verifier, "%" PRIu64 " bytes at offset %" PRIu64 " are corrupt",
                        damage->bytes, damage->offset);
        } else if (i == DAMAGE_LISTED_MAX) {
            add_problem(verifier, "more of it is corrupt");
        }
    }
    if (found->is_sealed && file->ends.indexed == NULL && !verifier->is_served) {
        add_problem(verifier,
                    "it has lost its index, so the server reads all of it when it starts");
    }
    if (found->missing > 0) {
        add_problem(verifier, "%" PRIu64 " events are lost", found->missing);
    }
    bool is_being_written = verifier->is_served && file->limit == UINT64_MAX;
    if (has_torn_tail && !is_being_written) {
        add_problem(verifier,
                    "its last %" PRIu64 " bytes are torn; they hold no acknowledged event, and "
                    "the server cuts them when it starts",
                    scan->file_bytes - kept_bytes);
    }
}

/* Takes `fd`. Counts the blocks that do not decode as missing. */
static bool decode_blocks(struct verifier *verifier, struct segment *segment, int fd,
                          struct error *err)
{
    segment->file = segment_file_new_held(verifier->files, segment->info.name, fd);
    segment_bind(segment, verifier->files, verifier->dictionaries);
    struct sealed_reader *reader = sealed_reader_new();
    err->code = ERROR_NONE;
    for (size_t i = 0; i < segment->chunks->len && err->code == ERROR_NONE; i++) {
        const struct chunk *chunk = segment_chunk(segment, i);
        if (chunk->run->has_blocks &&
            sealed_reader_block(reader, chunk, BATCH_PARTS_ALL, err) == NULL) {
            segment->info.missing += chunk->extent.end - chunk->extent.first;
        }
    }
    sealed_reader_free(reader);
    return err->code == ERROR_NONE;
}

/* Takes `fd`. */
static bool check_scan(struct verifier *verifier, const struct survey_segment *file,
                       struct scan *scan, int fd, struct error *err)
{
    const struct segment *indexed = file->ends.indexed;
    struct segment *segment = scan_assemble(scan, verifier->survey.synced,
                                            indexed != NULL ? indexed->info.end : file->limit);
    if (!decode_blocks(verifier, segment, fd, err)) {
        segment_free(segment);
        return false;
    }
    const struct store_segment *found = &segment->info;
    describe_damage(verifier, file, scan, found);
    report_segment(
        verifier,
        (struct verify_file){
            .name = file->name,
            .bytes = scan->file_bytes,
            .frames = found->is_sealed && indexed != NULL ? indexed->info.frames : found->frames,
            .events = found->end - found->first - found->missing,
            .lost_events = found->missing,
        });
    verifier->end = found->end;
    segment_free(segment);
    return true;
}

static bool check_segment(struct verifier *verifier, const struct survey_segment *file,
                          struct error *err)
{
    int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        verifier->end = UINT64_MAX; /* Retention has just removed it, and all before it. */
        return errno == ENOENT || error_from_errno(err, "cannot open '%s'", file->path);
    }
    check_missing(verifier, file->first);
    struct scan scan;
    bool done = scan_read(&scan, fd, file->path, file->first, verifier->batch, err);
    if (done) {
        done = check_scan(verifier, file, &scan, fd, err);
    } else {
        (void)close(fd);
    }
    scan_clear(&scan);
    return done;
}

static bool check_files(struct verifier *verifier, const char *path, struct error *err)
{
    const struct survey *survey = &verifier->survey;
    if (survey->marks_file.state == SURVEY_ABSENT && survey->synced_file.state == SURVEY_ABSENT &&
        survey->segments->len == 0) {
        return error_set(err, ERROR_NOT_FOUND,
                         "'%s' is not a server's data directory: it has no marks and no segments",
                         path);
    }
    check_small_file(verifier, MARKS_FILE, &survey->marks_file, false);
    check_small_file(verifier, SYNCED_FILE, &survey->synced_file, verifier->is_served);
    for (enum kept_file file = 0; file < KEPT_FILES; file++) {
        if (!check_kept(verifier, path, file, err)) {
            return false;
        }
    }
    for (size_t i = 0; i < survey->segments->len; i++) {
        if (!check_segment(verifier, survey->segments->pdata[i], err)) {
            return false;
        }
    }
    check_missing(verifier, survey->synced);
    for (size_t i = 0; i < survey->foreign->len; i++) {
        const struct survey_segment *file = survey->foreign->pdata[i];
        add_problem(verifier, "it is from another store; the server sets it aside when it starts");
        report_segment(verifier, (struct verify_file){.name = file->name, .bytes = file->bytes});
    }
    return true;
}

bool verify_store(const char *data_dir, verify_report *report, void *context, struct error *err)
{
    int fd = open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        return error_from_errno(err, "cannot open the directory '%s'", data_dir);
    }
    bool is_served = flock(fd, LOCK_SH | LOCK_NB) != 0;
    (void)close(fd);

    struct verifier verifier = {
        .report = report,
        .context = context,
        .is_served = is_served,
        .batch = batch_new(),
        .files = segment_files_new(-1, SEGMENT_DIRECTORY, 0),
        .dictionaries = dictionary_cache_new(),
        .problems = g_ptr_array_new_with_free_func(g_free),
        .end = UINT64_MAX,
    };
    bool done =
        survey_take(&verifier.survey, data_dir, err) && check_files(&verifier, data_dir, err);
    survey_clear(&verifier.survey);
    g_ptr_array_unref(verifier.problems);
    batch_free(verifier.batch);
    dictionary_cache_free(verifier.dictionaries);
    segment_files_free(verifier.files);
    return done;
}
