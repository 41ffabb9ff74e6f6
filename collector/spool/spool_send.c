#include "collector/spool/spool_inner.h"

#include "common/base/log.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define REFUSED_LOSS "frame_refused"

void spool_rewind(struct spool *spool)
{
    spool->cursor = (struct spool_cursor){.bytes = spool->cursor.bytes};
}

/* Moves the cursor to the first file that has something to send, and copies that file's fields. */
static bool find_file(struct spool *spool, struct spool_file *copy)
{
    struct spool_cursor *cursor = &spool->cursor;
    bool is_found = false;
    pthread_mutex_lock(&spool->lock);
    for (const GList *item = spool->files.head; item != NULL && !is_found; item = item->next) {
        const struct spool_file *file = item->data;
        bool is_sent = cursor->has_place && file->number == cursor->number &&
                       stream_id_equal(&file->end.stream, &cursor->place.stream) &&
                       cursor->place.sequence >= file->end.sequence;
        if (file->number >= cursor->number && !is_sent) {
            *copy = *file;
            is_found = true;
        }
    }
    pthread_mutex_unlock(&spool->lock);
    if (is_found && copy->number != cursor->number) {
        cursor->number = copy->number;
        cursor->offset = 0;
    }
    return is_found;
}

static bool skip_to(struct spool_cursor *cursor, struct frame_name place, const char *cause,
                    struct spool_item *item)
{
    cursor->has_place = true;
    cursor->place = place;
    *item = (struct spool_item){.place = place, .cause = cause};
    return true;
}

/* Reads the first intact record from the cursor on. record->offset counts from the cursor. */
static bool read_record(struct spool *spool, const struct spool_file *file, struct record *record,
                        struct error *err)
{
    struct spool_cursor *cursor = &spool->cursor;
    struct record_header header = {0};
    uint64_t from = cursor->offset;
    err->code = ERROR_NONE;
    if (from >= file->bytes || !spool_file_read(spool->dir_fd, file->number, from,
                                                from + sizeof header, cursor->bytes, err)) {
        return false;
    }
    if (cursor->bytes->len == sizeof header) {
        memcpy(&header, cursor->bytes->data, sizeof header);
    }
    /* Just that record if its header is true, and else all that is left. */
    uint64_t record_end = from + sizeof header + header.meta_bytes + header.body_bytes;
    const uint64_t ends[] = {MIN(record_end, file->bytes), file->bytes};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        size_t offset = 0;
        if (spool_file_read(spool->dir_fd, file->number, from, ends[i], cursor->bytes, err) &&
            record_next(cursor->bytes->data, cursor->bytes->len, &offset, record)) {
            return true;
        }
    }
    return false;
}

static bool is_refused(const struct spool_file *file, uint64_t sequence)
{
    for (guint i = 0; file->refused != NULL && i < file->refused->len; i++) {
        if (g_array_index(file->refused, uint64_t, i) == sequence) {
            return true;
        }
    }
    return false;
}

static bool next_in_file(struct spool *spool, const struct spool_file *file,
                         struct spool_item *item)
{
    struct spool_cursor *cursor = &spool->cursor;
    struct record record;
    struct error err;
    while (read_record(spool, file, &record, &err)) {
        struct frame_header frame;
        bool is_frame = spool_file_frame(&record, &frame);
        if (is_frame && frame.name.sequence > cursor->place.sequence) {
            /* The frame itself is read again at the next call. */
            return skip_to(cursor, frame.name, SPOOL_CORRUPT_LOSS, item);
        }
        cursor->offset += record.offset + record.size;
        if (!is_frame || frame.name.sequence < cursor->place.sequence) {
            continue;
        }
        cursor->place.sequence++;
        cursor->place.tally = frame.name.tally + frame.own_tally;
        if (frame.name.sequence <= file->acknowledged) {
            if (cursor->place.sequence > file->acknowledged) {
                return skip_to(cursor, cursor->place, NULL, item);
            }
        } else if (is_refused(file, frame.name.sequence)) {
            return skip_to(cursor, cursor->place, REFUSED_LOSS, item);
        } else {
            *item = (struct spool_item){record.body, record.body_bytes, frame.name, NULL};
            return true;
        }
    }
    if (err.code != ERROR_NONE) {
        log_warn("%s", err.message);
        return false;
    }
    cursor->offset = file->bytes;
    return skip_to(cursor, file->end, SPOOL_CORRUPT_LOSS, item);
}

bool spool_next(struct spool *spool, struct spool_item *item)
{
    struct spool_cursor *cursor = &spool->cursor;
    struct spool_file file;
    if (!find_file(spool, &file) || (file.has_start && file.end.sequence == file.start.sequence)) {
        return false;
    }
    if (!cursor->has_place || !stream_id_equal(&cursor->place.stream, &file.start.stream)) {
        /* What came before a stream's oldest file was acknowledged. Without that file's head we
         * cannot tell, and the server counts what it lacks. */
        return skip_to(cursor, file.start, file.has_start ? NULL : SPOOL_CORRUPT_LOSS, item);
    }
    if (cursor->place.sequence < file.start.sequence) {
        /* The server ignores this if the cursor was only overtaken by its acknowledgements. */
        return skip_to(cursor, file.start, SPOOL_CORRUPT_LOSS, item);
    }
    return next_in_file(spool, &file, item);
}

bool spool_acknowledge(struct spool *spool, const struct stream_id *stream, uint64_t sequence)
{
    bool is_news = false;
    GQueue done = G_QUEUE_INIT;
    pthread_mutex_lock(&spool->lock);
    for (GList *item = spool->files.head, *next; item != NULL; item = next) {
        next = item->next;
        struct spool_file *file = item->data;
        if (!stream_id_equal(&file->start.stream, stream) || sequence + 1 < file->start.sequence) {
            continue;
        }
        is_news = is_news || (sequence > file->acknowledged && sequence >= file->start.sequence);
        file->acknowledged = MAX(file->acknowledged, MIN(sequence, file->end.sequence - 1));
        bool is_current = file == spool->current;
        if (sequence + 1 >= file->end.sequence && !(is_current && spool->is_holding)) {
            if (is_current) {
                spool_close_current(spool);
            }
            spool->bytes -= file->bytes;
            g_queue_unlink(&spool->files, item);
            g_queue_push_tail_link(&done, item);
        }
    }
    bool has_deleted = done.length > 0;
    bool has_made_room = has_deleted && spool->wanted_bytes > 0;
    pthread_mutex_unlock(&spool->lock);

    for (struct spool_file *file; (file = g_queue_pop_head(&done)) != NULL;) {
        (void)unlinkat(spool->dir_fd, spool_file_name(file->number).text, 0);
        spool_file_free(file);
    }
    if (has_made_room) {
        (void)eventfd_write(spool->room_fd, 1);
    }
    if (is_news || has_deleted) {
        (void)eventfd_write(spool->ack_fd, 1);
    }
    return is_news;
}

void spool_refuse(struct spool *spool, const struct stream_id *stream, uint64_t sequence)
{
    pthread_mutex_lock(&spool->lock);
    for (const GList *item = spool->files.head; item != NULL; item = item->next) {
        struct spool_file *file = item->data;
        if (stream_id_equal(&file->start.stream, stream) && sequence >= file->start.sequence &&
            sequence < file->end.sequence && !is_refused(file, sequence)) {
            if (file->refused == NULL) {
                file->refused = g_array_new(false, false, sizeof sequence);
            }
            g_array_append_val(file->refused, sequence);
        }
    }
    pthread_mutex_unlock(&spool->lock);
}
