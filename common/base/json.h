/* Writes JSON to a string, through yajl. Bytes that are not UTF-8 become U+FFFD. */
#ifndef COMMON_BASE_JSON_H
#define COMMON_BASE_JSON_H

#include "common/base/text.h"

#include <stdint.h>

/* Adds `size` bytes for the caller to fill. An event is some twenty short appends, and GLib before
 * 2.76 makes two calls for each. */
static inline char *json_extend(GString *out, size_t size)
{
    size_t start = out->len;
    if (G_LIKELY(start + size < out->allocated_len)) {
        out->len += size;
        out->str[out->len] = '\0';
    } else {
        g_string_set_size(out, start + size);
    }
    return out->str + start;
}

/* The last `count` decimal digits of the number. */
static inline void json_put_digits(char *at, unsigned count, uint64_t number)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    for (; count >= 2; count -= 2, number /= 100) {
        memcpy(at + count - 2, pairs + 2 * (number % 100), 2);
    }
    if (count == 1) {
        *at = (char)('0' + number % 10);
    }
}

/* Single values, for writers that lay out their own punctuation. */
void json_append_string(GString *out, struct text text);
void json_append_int(GString *out, int64_t value);
/* The shortest digits that read back exactly, always with a point or an exponent. JSON has no
 * number for the rest, which become the strings "NaN", "Infinity" and "-Infinity". */
void json_append_double(GString *out, double value);

struct json;

/* Appends one document to `out`, which must outlive it. */
struct json *json_new(GString *out);
/* Accepts NULL. */
void json_free(struct json *json);

/* `key` names the member inside an object, and is NULL elsewhere. */
void json_open_object(struct json *json, const char *key);
void json_close_object(struct json *json);
void json_open_array(struct json *json, const char *key);
void json_close_array(struct json *json);
void json_string(struct json *json, const char *key, const char *value);
void json_text(struct json *json, const char *key, struct text value);
void json_int(struct json *json, const char *key, int64_t value);
void json_bool(struct json *json, const char *key, bool value);
void json_time(struct json *json, const char *key, int64_t ns);
/* `value` is JSON already. */
void json_raw(struct json *json, const char *key, struct text value);

#endif
