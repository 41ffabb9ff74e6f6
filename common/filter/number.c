#include "common/filter/number.h"

#include <errno.h>
#include <math.h>

enum {
    NUMBER_BYTES_MAX = 400 /* The greatest double has 309 digits. */
};

bool number_parse(struct text text, long double *number)
{
    if (text.size == 0 || text.size > NUMBER_BYTES_MAX) {
        return false;
    }
    char string[NUMBER_BYTES_MAX + 1];
    memcpy(string, text.data, text.size);
    string[text.size] = '\0';
    /* strtod() would also take spaces, hex and "inf". */
    if (strspn(string, "0123456789+-.eE") != text.size) {
        return false;
    }
    const char *digits = string + (string[0] == '-' || string[0] == '+');
    char *end = NULL;
    if (g_ascii_isdigit(*digits)) {
        errno = 0;
        long double size = g_ascii_strtoull(digits, &end, 10);
        if (errno == 0 && *end == '\0') {
            *number = string[0] == '-' ? -size : size;
            return true;
        }
    }
    double real = g_ascii_strtod(string, &end);
    *number = real;
    return *end == '\0' && isfinite(real);
}

/* The least double that is not less than `number`, or is greater if `is_strict`. */
static double real_above(long double number, bool is_strict)
{
    double real = (double)number;
    return real < number || (is_strict && real == number) ? nextafter(real, INFINITY) : real;
}

struct bounds number_bounds(enum comparison comparison, long double number)
{
    struct bounds bounds = {1, 0, -INFINITY, INFINITY};
    long double low = INT64_MIN;
    long double high = INT64_MAX;
    bool is_strict = comparison == COMPARE_LESS || comparison == COMPARE_GREATER;
    if (comparison != COMPARE_LESS && comparison != COMPARE_AT_MOST) {
        low = fmaxl(low, is_strict ? floorl(number) + 1 : ceill(number));
        bounds.real_low = real_above(number, is_strict);
    }
    if (comparison != COMPARE_GREATER && comparison != COMPARE_AT_LEAST) {
        high = fminl(high, is_strict ? ceill(number) - 1 : floorl(number));
        bounds.real_high = -real_above(-number, is_strict);
    }
    if (low <= high) {
        bounds.low = (int64_t)low;
        bounds.high = (int64_t)high;
    }
    return bounds;
}

bool number_order_satisfies(enum comparison comparison, int order)
{
    switch (comparison) {
    case COMPARE_LESS:
        return order < 0;
    case COMPARE_AT_MOST:
        return order <= 0;
    case COMPARE_GREATER:
        return order > 0;
    case COMPARE_AT_LEAST:
        return order >= 0;
    default:
        return order == 0;
    }
}
