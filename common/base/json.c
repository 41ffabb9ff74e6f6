#include "common/base/json.h"

#include "common/base/timestamp.h"

#include <float.h>
#include <math.h>
#include <yajl/yajl_gen.h>

struct json {
    yajl_gen generator;
};

/* yajl leaves DEL and the C1 controls as they are, and a terminal would obey them. They can only
 * be inside a string, and yajl never splits a character between two calls. */
static void print_piece(void *context, const char *piece, size_t size)
{
    GString *out = context;
    const guchar *bytes = (const guchar *)piece;
    size_t done = 0;
    for (size_t i = 0; i < size; i++) {
        bool is_c1 = bytes[i] == 0xC2 && i + 1 < size && bytes[i + 1] < 0xA0;
        if (is_c1 || bytes[i] == 0x7F) {
            g_string_append_len(out, piece + done, (gssize)(i - done));
            i += is_c1;
            g_string_append_printf(out, "\\u%04X", bytes[i]);
            done = i + 1;
        }
    }
    g_string_append_len(out, piece + done, (gssize)(size - done));
}

static yajl_gen generator_new(GString *out)
{
    yajl_gen generator = yajl_gen_alloc(NULL);
    yajl_gen_config(generator, yajl_gen_print_callback, print_piece, out);
    return generator;
}

static void generate_string(yajl_gen generator, struct text text)
{
    g_autoptr(GString) valid = g_string_sized_new(text.size);
    text_append_utf8(valid, text);
    yajl_gen_string(generator, (const guchar *)valid->str, valid->len);
}

static bool needs_no_escape(struct text text)
{
    bool plain = true;
    for (size_t i = 0; i < text.size; i++) {
        guchar c = (guchar)text.data[i];
        plain &= c >= ' ' && c <= '~' && c != '"' && c != '\\';
    }
    return plain;
}

void json_append_string(GString *out, struct text text)
{
    if (needs_no_escape(text)) {
        g_string_append_c(out, '"');
        g_string_append_len(out, text.data, (gssize)text.size);
        g_string_append_c(out, '"');
        return;
    }
    yajl_gen generator = generator_new(out);
    generate_string(generator, text);
    yajl_gen_free(generator);
}

static unsigned count_digits(uint64_t number)
{
    unsigned count = 0;
    for (; number >= 100000000; number /= 100000000) {
        count += 8;
    }
    /* Without branches, which numbers of mixed lengths would mislead. */
    return count + 1 + (number >= 10) + (number >= 100) + (number >= 1000) + (number >= 10000) +
           (number >= 100000) + (number >= 1000000) + (number >= 10000000);
}

void json_append_int(GString *out, int64_t value)
{
    if (value < 0) {
        g_string_append_c(out, '-');
    }
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    unsigned count = count_digits(size);
    json_put_digits(json_extend(out, count), count, size);
}

/* For 0, and 1e-4 <= value < 1e15, where 128 bits hold the fraction exactly. It writes decimals
 * until they are nearer to `value` than to a neighbouring double. Trial and error with printf
 * gives the same digits ten times slower. */
static void append_decimals(GString *out, double value)
{
    int exponent = 0;
    uint64_t mantissa = (uint64_t)ldexp(frexp(value, &exponent), DBL_MANT_DIG);
    /* In units of half the distance between doubles. */
    int shift = DBL_MANT_DIG + 1 - exponent;
    unsigned __int128 one = (unsigned __int128)1 << shift;
    unsigned __int128 rest = (unsigned __int128)mantissa * 2;
    unsigned __int128 margin = 1;

    json_append_int(out, (int64_t)(rest >> shift));
    g_string_append_c(out, '.');
    rest &= one - 1;
    bool may_stop = false;
    bool may_round_up = false;
    while (!may_stop && !may_round_up) {
        rest *= 10;
        margin *= 10;
        int digit = (int)(rest >> shift);
        rest &= one - 1;
        may_stop = rest < margin;
        may_round_up = one - rest < margin;
        bool is_nearer_up = 2 * rest > one || (2 * rest == one && digit % 2 == 1);
        digit += may_round_up && (!may_stop || is_nearer_up);
        g_string_append_c(out, (char)('0' + digit));
    }
}

static void append_by_trial(GString *out, double value)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE] = "";
    /* %g drops trailing zeros, so DBL_DIG covers all shorter forms of a normal number. */
    for (int precision = isnormal(value) ? DBL_DIG : 1; precision <= DBL_DECIMAL_DIG; precision++) {
        char format[8];
        g_snprintf(format, sizeof format, "%%.%dg", precision);
        g_ascii_formatd(digits, sizeof digits, format, value);
        if (g_ascii_strtod(digits, NULL) == value) {
            break;
        }
    }
    g_string_append(out, digits);
    if (strpbrk(digits, ".e") == NULL) {
        g_string_append(out, ".0");
    }
}

void json_append_double(GString *out, double value)
{
    double size = fabs(value);
    if (isnan(value)) {
        g_string_append(out, "\"NaN\"");
    } else if (isinf(value)) {
        g_string_append(out, value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
    } else if (size == 0 || (size >= 1e-4 && size < 1e15)) {
        if (signbit(value)) {
            g_string_append_c(out, '-');
        }
        append_decimals(out, size);
    } else {
        append_by_trial(out, value);
    }
}

struct json *json_new(GString *out)
{
    struct json *json = g_new(struct json, 1);
    json->generator = generator_new(out);
    return json;
}

void json_free(struct json *json)
{
    if (json != NULL) {
        yajl_gen_free(json->generator);
        g_free(json);
    }
}

/* Returns the generator, ready for the member's value. */
static yajl_gen begin_member(struct json *json, const char *key)
{
    if (key != NULL) {
        generate_string(json->generator, text_of(key));
    }
    return json->generator;
}

void json_open_object(struct json *json, const char *key)
{
    yajl_gen_map_open(begin_member(json, key));
}

void json_close_object(struct json *json)
{
    yajl_gen_map_close(json->generator);
}

void json_open_array(struct json *json, const char *key)
{
    yajl_gen_array_open(begin_member(json, key));
}

void json_close_array(struct json *json)
{
    yajl_gen_array_close(json->generator);
}

void json_string(struct json *json, const char *key, const char *value)
{
    json_text(json, key, text_of(value));
}

void json_text(struct json *json, const char *key, struct text value)
{
    generate_string(begin_member(json, key), value);
}

void json_int(struct json *json, const char *key, int64_t value)
{
    yajl_gen_integer(begin_member(json, key), value);
}

void json_bool(struct json *json, const char *key, bool value)
{
    yajl_gen_bool(begin_member(json, key), value);
}

void json_time(struct json *json, const char *key, int64_t ns)
{
    json_string(json, key, timestamp_format(ns).text);
}

void json_raw(struct json *json, const char *key, struct text value)
{
    /* yajl copies a number's text without reading it. */
    yajl_gen_number(begin_member(json, key), value.data, value.size);
}
