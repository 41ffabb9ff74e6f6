/* Writes JSON to a string, through yajl. Bytes that are not UTF-8 become U+FFFD. */
#ifndef COMMON_BASE_JSON_H
#define COMMON_BASE_JSON_H

#include "common/base/text.h"

#include <stdint.h>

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
