#include "collector/spool/spool_file.h"

#include "common/base/clock.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".spool"

enum {
    NUMBER_DIGITS = 20,
    /* Far more than the spool puts in a file; the rest of a larger one is not ours. */
    READ_BYTES_MAX = 64 << 20,
};

struct spool_file_name spool_file_name(uint64_t number)
{
    struct spool_file_name name;
    g_snprintf(name.text, sizeof name.text, "%0*" PRIu64 SUFFIX, NUMBER_DIGITS, number);
    return name;
}

bool spool_file_number(const char *name, uint64_t *number)
{
    *number = g_ascii_strtoull(name, NULL, 10);
    return strcmp(name, spool_file_name(*number).text) == 0;
}

void spool_file_free(struct spool_file *file)
{
    if (file != NULL) {
        g_clear_pointer(&file->refused, g_array_unref);
        g_free(file);
    }
}

void spool_file_append_head(GByteArray *out, const struct frame_name *place)
{
    Tailrace__SpoolHead head = TAILRACE__SPOOL_HEAD__INIT;
    head.has_stream = true;
    head.stream = (ProtobufCBinaryData){STREAM_ID_BYTES, (uint8_t *)place->stream.bytes};
    head.has_sequence = true;
    head.sequence = place->sequence;
    head.has_tally = true;
    head.tally = place->tally;
    record_append(out, RECORD_SPOOL_HEAD, &head.base, NULL, 0);
}

static bool is_damage(int cause)
{
    return cause == ENOENT || cause == EISDIR || cause == EIO || cause == EBADMSG ||
           cause == EUCLEAN;
}

bool spool_file_read(int dir_fd, uint64_t number, uint64_t offset, uint64_t end, GByteArray *bytes,
                     struct error *err)
{
    struct spool_file_name name = spool_file_name(number);
    g_byte_array_set_size(bytes, MIN(end - offset, READ_BYTES_MAX));
    int fd = openat(dir_fd, name.text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : file_read_at(fd, bytes->data, bytes->len, (off_t)offset);
    bool is_read = size >= 0 || is_damage(errno);
    if (!is_read) {
        error_from_errno(err, "cannot read the spool file '%s'", name.text);
    }
    file_close(&fd);
    g_byte_array_set_size(bytes, MAX(size, 0));
    return is_read;
}

void spool_file_erase_start(int dir_fd, struct spool_file *file)
{
    file->has_start = false;
    int fd = openat(dir_fd, spool_file_name(file->number).text, O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        (void)file_write_at(fd, "", 1, 0);
        (void)close(fd);
    }
}

bool spool_file_rewrite(int dir_fd, const struct spool_file *file)
{
    int fd = openat(dir_fd, spool_file_name(file->number).text, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    size_t size = MIN(file->bytes, READ_BYTES_MAX);
    g_autofree uint8_t *bytes = g_malloc(size);
    ssize_t got = file_read_at(fd, bytes, size, 0);
    bool is_written = got >= 0 && file_write_at(fd, bytes, (size_t)got, 0);
    (void)close(fd);
    return is_written;
}

bool spool_file_frame(const struct record *record, struct frame_header *header)
{
    /* The record's checksum covers the frame. */
    if (record->type != RECORD_SPOOL_FRAME || record->body_bytes < sizeof *header) {
        return false;
    }
    memcpy(header, record->body, sizeof *header);
    return true;
}

static bool read_head(const struct record *record, struct frame_name *place)
{
    if (record->type != RECORD_SPOOL_HEAD) {
        return false;
    }
    Tailrace__SpoolHead *head =
        tailrace__spool_head__unpack(NULL, record->meta_bytes, record->meta);
    bool is_sound = head != NULL && head->stream.len == STREAM_ID_BYTES && head->sequence > 0;
    if (is_sound) {
        memcpy(place->stream.bytes, head->stream.data, STREAM_ID_BYTES);
        place->sequence = head->sequence;
        place->tally = head->tally;
    }
    tailrace__spool_head__free_unpacked(head, NULL);
    return is_sound;
}

/* Widens the file's range to take in a place. */
static void reach(struct spool_survey *survey, const struct frame_name *place)
{
    if (survey->file == NULL) {
        survey->file = g_new0(struct spool_file, 1);
        survey->file->start = *place;
        survey->file->end = *place;
    } else if (place->sequence < survey->file->start.sequence) {
        survey->file->start = *place;
    } else if (place->sequence > survey->file->end.sequence) {
        survey->file->end = *place;
    }
}

static void take_times(struct spool_file *file, const struct statx *status)
{
    struct statx_timestamp last = status->stx_mtime;
    bool knows_birth = (status->stx_mask & STATX_BTIME) != 0;
    /* A copy is born after its last change. */
    struct statx_timestamp first =
        knows_birth && status->stx_btime.tv_sec < last.tv_sec ? status->stx_btime : last;
    file->first_wall_ns = first.tv_sec * NS_PER_SECOND + first.tv_nsec;
    file->last_wall_ns = last.tv_sec * NS_PER_SECOND + last.tv_nsec;
}

bool spool_file_survey(int dir_fd, uint64_t number, struct spool_survey *survey, struct error *err)
{
    struct spool_file_name name = spool_file_name(number);
    struct statx status = {0};
    (void)statx(dir_fd, name.text, 0, STATX_SIZE | STATX_MTIME | STATX_BTIME, &status);
    *survey = (struct spool_survey){.bytes = status.stx_size};
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    if (!spool_file_read(dir_fd, number, 0, survey->bytes, bytes, err)) {
        return false;
    }

    bool has_start = false;
    bool has_end = false;
    struct record record;
    struct record last_frame = {0};
    size_t offset = 0;
    survey->damaged_bytes = survey->bytes;
    while (record_next(bytes->data, bytes->len, &offset, &record)) {
        if (!record_check_version(&record, name.text, err)) {
            spool_file_free(survey->file);
            return false;
        }
        survey->damaged_bytes -= record.size;
        struct frame_name place;
        struct frame_header frame;
        if (read_head(&record, &place)) {
            has_start = has_start || record.offset == 0;
            has_end = has_end || record.offset > 0;
            reach(survey, &place);
        } else if (spool_file_frame(&record, &frame)) {
            reach(survey, &frame.name);
            frame.name.sequence++;
            frame.name.tally += frame.own_tally;
            reach(survey, &frame.name);
            last_frame = record;
        }
    }
    bool ends_in_frame = last_frame.size > 0 && offset == survey->bytes;
    survey->hides_loss = !has_end && !ends_in_frame;
    if (survey->file != NULL) {
        survey->file->number = number;
        survey->file->bytes = survey->bytes;
        survey->file->has_start = has_start;
        take_times(survey->file, &status);
    }
    if (last_frame.size > 0) {
        survey->last_note = tailrace__note__unpack(NULL, last_frame.meta_bytes, last_frame.meta);
    }
    return true;
}
