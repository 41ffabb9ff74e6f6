#include "common/formats/lines.h"

#include "common/base/units.h"

#include <inttypes.h>

struct file {
    const char *record;
    line_taker *take;
    void *context;
    uint64_t line;
    GString *unended; /* The start of a line, from earlier pieces. */
    bool follows_cr;
};

static bool check_length(const struct file *file, struct text more, struct error *err)
{
    return file->unended->len + more.size <= LINES_BYTES_MAX ||
           error_set(err, ERROR_LIMIT,
                     "the line is longer than the limit of %s; write one %s a line (curl's -d "
                     "drops line breaks, and --data-binary keeps them)",
                     units_format_size(LINES_BYTES_MAX).text, file->record);
}

static bool end_line(struct file *file, struct text line, struct error *err)
{
    if (file->unended->len > 0) {
        g_string_append_len(file->unended, line.data, (gssize)line.size);
        line = (struct text){file->unended->str, file->unended->len};
    }
    if (!file->take(file->context, line, file->line, err)) {
        return false;
    }
    file->line++;
    g_string_truncate(file->unended, 0);
    return true;
}

static const char *find_or_end(const char *at, const char *end, char byte)
{
    const char *found = memchr(at, byte, (size_t)(end - at));
    return found == NULL ? end : found;
}

static bool read_piece(struct file *file, struct text piece, struct error *err)
{
    const char *end = piece.data + piece.size;
    /* Both are kept, so that the kind which a file lacks is searched for only once. */
    const char *lf = find_or_end(piece.data, end, '\n');
    const char *cr = find_or_end(piece.data, end, '\r');
    for (const char *at = piece.data; at < end;) {
        lf = lf < at ? find_or_end(at, end, '\n') : lf;
        cr = cr < at ? find_or_end(at, end, '\r') : cr;
        const char *stop = MIN(lf, cr);
        struct text line = {at, (size_t)(stop - at)};
        bool completes_crlf = file->follows_cr && lf == at;
        file->follows_cr = cr < lf;
        if (!check_length(file, line, err)) {
            return false;
        }
        if (stop == end) {
            g_string_append_len(file->unended, line.data, (gssize)line.size);
            break;
        }
        if (!completes_crlf && !end_line(file, line, err)) {
            return false;
        }
        at = stop + 1;
    }
    return true;
}

static bool read_pieces(struct file *file, struct source *source, struct error *err)
{
    for (;;) {
        struct text piece;
        if (!source_next(source, &piece, err)) {
            return false;
        }
        if (piece.size == 0) {
            return end_line(file, text_of(""), err);
        }
        if (!read_piece(file, piece, err)) {
            return false;
        }
    }
}

bool lines_read(struct source *source, const char *record, line_taker *take, void *context,
                struct error *err)
{
    g_autoptr(GString) unended = g_string_new(NULL);
    struct file file = {record, take, context, .line = 1, .unended = unended};
    if (read_pieces(&file, source, err)) {
        return true;
    }
    /* A failing disk is no fault of the line. */
    return err->code != ERROR_IO && error_prefix(err, "line %" PRIu64, file.line);
}
