#include "common/formats/nettrace/cursor.h"

#include "common/base/clock.h"

enum {
    UNIT_BYTES = 2,
    HIGH_SURROGATES = 0xd800,
    LOW_SURROGATES = 0xdc00,
    SURROGATE_BITS = 10,
    FIRST_PAIRED = 0x10000,
    REPLACEMENT = 0xfffd,
};

struct text cursor_utf16(struct byte_cursor *cursor)
{
    const char *data = cursor->rest.data;
    size_t size = 0;
    while (size + UNIT_BYTES <= cursor->rest.size && (data[size] | data[size + 1]) != 0) {
        size += UNIT_BYTES;
    }
    struct text units = cursor_bytes(cursor, size + UNIT_BYTES);
    return (struct text){units.data, cursor->has_failed ? 0 : size};
}

static bool is_among(gunichar unit, gunichar surrogates)
{
    return unit >> SURROGATE_BITS == surrogates >> SURROGATE_BITS;
}

/* GLib's converters refuse a whole string for half a pair. */
void utf16_append(GString *out, struct text units)
{
    struct byte_cursor cursor = {.rest = units};
    while (cursor.rest.size >= UNIT_BYTES) {
        gunichar character = cursor_number(&cursor, UNIT_BYTES);
        if (character < 0x80) {
            g_string_append_c(out, (char)character);
            continue;
        }
        struct byte_cursor ahead = cursor;
        gunichar next = cursor_number(&ahead, UNIT_BYTES);
        if (is_among(character, HIGH_SURROGATES) && is_among(next, LOW_SURROGATES)) {
            character = FIRST_PAIRED + ((character - HIGH_SURROGATES) << SURROGATE_BITS) +
                        (next - LOW_SURROGATES);
            cursor = ahead;
        }
        g_string_append_unichar(out, g_unichar_validate(character) ? character : REPLACEMENT);
    }
}

struct text utf16_keep(GStringChunk *texts, struct text units)
{
    g_autoptr(GString) text = g_string_sized_new(units.size / UNIT_BYTES);
    utf16_append(text, units);
    return (struct text){g_string_chunk_insert_len(texts, text->str, (gssize)text->len), text->len};
}

bool cursor_system_time(struct byte_cursor *cursor, int64_t *time_ns)
{
    int year = (int)cursor_number(cursor, 2);
    int month = (int)cursor_number(cursor, 2);
    (void)cursor_number(cursor, 2); /* The day of the week. */
    int day = (int)cursor_number(cursor, 2);
    int hour = (int)cursor_number(cursor, 2);
    int minute = (int)cursor_number(cursor, 2);
    int second = (int)cursor_number(cursor, 2);
    int64_t fraction_ns = (int64_t)cursor_number(cursor, 2) * NS_PER_MS;
    g_autoptr(GDateTime) time = g_date_time_new_utc(year, month, day, hour, minute, second);
    return time != NULL &&
           !__builtin_mul_overflow(g_date_time_to_unix(time), NS_PER_SECOND, time_ns) &&
           !__builtin_add_overflow(*time_ns, fraction_ns, time_ns);
}
