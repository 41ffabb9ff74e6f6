#include "common/formats/decimal.h"

#include <math.h>
#include <stdlib.h>

enum {
    TEXT_BYTES_MAX = 400 /* The largest double, written out in full. */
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

static bool push_digit(uint64_t *sum, char digit)
{
    return !__builtin_mul_overflow(*sum, 10, sum) &&
           !__builtin_add_overflow(*sum, digit - '0', sum);
}

/* Takes only digits, a minus and a point. */
static bool read_plain(struct text text, unsigned power, int64_t *scaled)
{
    const char *end = text.data + text.size;
    bool is_negative = text.data[0] == '-';
    const char *first = text.data + is_negative;
    const char *at = first;
    uint64_t sum = 0;
    bool fits = true;
    for (; at < end && g_ascii_isdigit(*at); at++) {
        fits &= push_digit(&sum, *at);
    }
    fits &= at > first;
    at += at < end && *at == '.';
    for (unsigned i = 0; i < power; i++) {
        fits &= push_digit(&sum, at < end && g_ascii_isdigit(*at) ? *at++ : '0');
    }
    if (at < end && *at >= '5') {
        fits &= !__builtin_add_overflow(sum, 1, &sum);
    }
    while (at < end && g_ascii_isdigit(*at)) {
        at++;
    }
    *scaled = (int64_t)(is_negative ? -sum : sum);
    return fits && at == end && sum <= (uint64_t)INT64_MAX + is_negative;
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
