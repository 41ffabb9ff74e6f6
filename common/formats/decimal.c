#include "common/formats/decimal.h"

#include <math.h>
#include <stdlib.h>

enum {
    DIGITS_MAX = 19,      /* So many cannot overflow 64 bits without a sign. */
    TEXT_BYTES_MAX = 400, /* The largest double, written out in full. */
};

/* The library would take hex, blanks and words such as `inf` too. */
static bool copy_digits(struct text text, char string[TEXT_BYTES_MAX + 1])
{
    if (text.size == 0 || text.size > TEXT_BYTES_MAX) {
        return false;
    }
    memcpy(string, text.data, text.size);
    string[text.size] = '\0';
    return strspn(string, "0123456789+-.eE") == text.size;
}

bool decimal_read_double(struct text text, double *real)
{
    char string[TEXT_BYTES_MAX + 1];
    char *end = NULL;
    if (!copy_digits(text, string)) {
        return false;
    }
    *real = g_ascii_strtod(string, &end);
    return *end == '\0' && isfinite(*real);
}

static bool is_digit(const char *at, const char *end)
{
    return at < end && (unsigned char)(*at - '0') < 10;
}

/* Takes only digits, a minus and a point. */
static bool read_plain(struct text text, unsigned power, int64_t *scaled)
{
    const char *end = text.data + text.size;
    bool is_negative = text.data[0] == '-';
    const char *first = text.data + is_negative;
    const char *at = first;
    uint64_t sum = 0;
    for (; is_digit(at, end); at++) {
        sum = sum * 10 + (uint64_t)(*at - '0');
    }
    size_t digits = (size_t)(at - first);
    at += at < end && *at == '.';
    for (unsigned i = 0; i < power; i++) {
        sum = sum * 10 + (is_digit(at, end) ? (uint64_t)(*at++ - '0') : 0);
    }
    sum += at < end && *at >= '5';
    while (is_digit(at, end)) {
        at++;
    }
    *scaled = (int64_t)(is_negative ? -sum : sum);
    return digits > 0 && digits + power <= DIGITS_MAX && at == end &&
           sum <= (uint64_t)INT64_MAX + is_negative;
}

static bool is_whole(struct text text)
{
    size_t at = text.data[0] == '-';
    while (at < text.size && g_ascii_isdigit(text.data[at])) {
        at++;
    }
    return at == text.size;
}

bool decimal_read(struct text text, struct value *value)
{
    if (text.size == 0) {
        return false;
    }
    if (is_whole(text)) {
        value->type = VALUE_INT;
        return read_plain(text, 0, &value->integer);
    }
    value->type = VALUE_DOUBLE;
    return decimal_read_double(text, &value->real);
}

bool decimal_read_integer(struct text text, int64_t *integer)
{
    struct value value;
    if (!decimal_read(text, &value) || value.type != VALUE_INT) {
        return false;
    }
    *integer = value.integer;
    return true;
}

bool decimal_read_non_finite(struct text text, double *real)
{
    if (text_is(text, "NaN")) {
        *real = NAN;
    } else if (text_is(text, "Infinity")) {
        *real = INFINITY;
    } else if (text_is(text, "-Infinity")) {
        *real = -INFINITY;
    } else {
        return false;
    }
    return true;
}

bool decimal_read_scaled(struct text text, unsigned power, int64_t *scaled)
{
    if (text.size > 0 && read_plain(text, power, scaled)) {
        return true;
    }
    char string[TEXT_BYTES_MAX + 1];
    char *end = NULL;
    if (!copy_digits(text, string)) {
        return false;
    }
    long double real = roundl(strtold(string, &end) * powl(10, power));
    if (*end != '\0' || fabsl(real) > (long double)INT64_MAX) {
        return false;
    }
    *scaled = (int64_t)real;
    return true;
}
