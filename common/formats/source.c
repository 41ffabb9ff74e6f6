#include "common/formats/source.h"

#include "common/base/units.h"
#include "common/formats/encoding.h"

static bool give_nothing(void *context G_GNUC_UNUSED, struct text *piece,
                         struct error *err G_GNUC_UNUSED)
{
    *piece = (struct text){0};
    return true;
}

struct source source_of(struct text bytes)
{
    return (struct source){.next = give_nothing, .peeked = bytes};
}

static bool needs_more(struct text head)
{
    enum {
        BLANK_BYTES_MAX = 64 << 10
    };
    size_t blanks = 0;
    while (blanks < head.size && g_ascii_isspace(head.data[blanks])) {
        blanks++;
    }
    return blanks > 0 && blanks < BLANK_BYTES_MAX && head.size - blanks < SOURCE_HEAD_BYTES;
}

bool source_peek_content(struct source *source, GString *buffer, struct text *head,
                         struct error *err)
{
    if (!source_peek(source, head, err)) {
        return false;
    }
    for (struct text piece = *head; piece.size > 0 && needs_more(*head);) {
        if (!source_next(source, &piece, err)) {
            return false;
        }
        g_string_append_len(buffer, piece.data, (gssize)piece.size);
        *head = (struct text){buffer->str, buffer->len};
    }
    source->peeked = *head;
    return true;
}

bool source_begin_text(struct source *source, struct error *err)
{
    struct text head;
    if (!source_peek(source, &head, err)) {
        return false;
    }
    source->peeked = text_without_bom(head);
    return encoding_check_not_utf16(head, ENCODING_OF_FILE, err);
}

bool source_read_all(struct source *source, const char *what, size_t bytes_max, GString *buffer,
                     struct text *all, struct error *err)
{
    g_string_truncate(buffer, 0);
    for (;;) {
        struct text piece;
        if (!source_next(source, &piece, err)) {
            return false;
        }
        if (piece.size > bytes_max - buffer->len) {
            return error_set(err, ERROR_LIMIT, "%s is past the limit of %s, once unpacked", what,
                             units_format_size(bytes_max).text);
        }
        /* It has given all at once, and that needs no copy. */
        if (source->next == give_nothing) {
            *all = piece;
            return true;
        }
        if (piece.size == 0) {
            *all = (struct text){buffer->str, buffer->len};
            return true;
        }
        g_string_append_len(buffer, piece.data, (gssize)piece.size);
    }
}
