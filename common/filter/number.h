/* Numbers in filters. A long double holds every 64-bit integer and every double exactly, so the
 * two compare without rounding. It is slow, so rows are compared with bounds made from it. */
#ifndef COMMON_FILTER_NUMBER_H
#define COMMON_FILTER_NUMBER_H

#include "common/filter/lexer.h"

#include <float.h>
#include <stdint.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any 64-bit integer");

/* Decimal, with an optional sign, point and exponent. With either of the last two, or beyond 64
 * bits, it is the nearest double. */
bool number_parse(struct text text, long double *number);

/* The integers and the doubles that satisfy a comparison, ends included. None if low > high. */
struct bounds {
    int64_t low;
    int64_t high;
    double real_low;
    double real_high;
};

#define BOUNDS_EMPTY ((struct bounds){1, 0, 1, 0})

/* `comparison` is equality or an ordering, with `number` on its right. */
struct bounds number_bounds(enum comparison comparison, long double number);

/* `order` is negative, zero or positive, as from strcmp(). */
bool number_order_satisfies(enum comparison comparison, int order);

#endif
