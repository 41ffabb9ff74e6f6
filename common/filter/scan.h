/* Applies one term to the columns of a batch. Whatever the dictionary holds (a string, a type, a
 * thread, a stack) is judged once, and rows look the verdict up. Verdicts are kept for as long as
 * the term and a shared dictionary stay the same. */
#ifndef COMMON_FILTER_SCAN_H
#define COMMON_FILTER_SCAN_H

#include "common/filter/term.h"
#include "proto/batch.h"

/* Scratch space, for one thread at a time. */
struct scan;

struct scan *scan_new(void);
void scan_free(struct scan *scan);
/* For when another term may have the address of the last. */
void scan_forget(struct scan *scan);

/* Takes the rows that do not satisfy the term out of `mask` (see mask.h). */
void scan_narrow(struct scan *scan, const struct batch *batch, const struct term *term,
                 uint8_t *mask);

#endif
