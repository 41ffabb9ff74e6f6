/* Numbers as other programs write them: digits with an optional sign, point and exponent. */
#ifndef COMMON_FORMATS_DECIMAL_H
#define COMMON_FORMATS_DECIMAL_H

#include "proto/event.h"

/* An integer if it has neither point nor exponent, else a double. False if it is no number, or does
 * not fit its type. */
bool decimal_read(struct text text, struct value *value);
bool decimal_read_double(struct text text, double *real);
/* False also for one with a point or an exponent. A failure changes nothing. */
bool decimal_read_integer(struct text text, int64_t *integer);
/* The words that stand in JSON for what is no number there: NaN, Infinity and -Infinity. */
bool decimal_read_non_finite(struct text text, double *real);

/* The number times 10 to the `power`, rounded to an integer. No digit is lost to a double, unless
 * it has an exponent. */
bool decimal_read_scaled(struct text text, unsigned power, int64_t *scaled);

#endif
