/* Sets of rows, as one byte a row: 1 for a member, else 0. The loops have no branch, so that they
 * can be vector code. */
#ifndef COMMON_FILTER_MASK_H
#define COMMON_FILTER_MASK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool mask_is_empty(const uint8_t *mask, size_t count);
void mask_add(uint8_t *restrict mask, const uint8_t *restrict other, size_t count);
void mask_remove(uint8_t *restrict mask, const uint8_t *restrict other, size_t count);

/* Each keeps the rows whose value lies from `low` to `high`, ends included. */
void mask_keep_integers(uint8_t *restrict mask, const uint64_t *restrict values, size_t count,
                        int64_t low, int64_t high);
void mask_keep_doubles(uint8_t *restrict mask, const uint64_t *restrict values, size_t count,
                       double low, double high);

/* Writes the members' numbers, ascending, and returns how many. `rows` has room for `count`. */
uint32_t mask_list(const uint8_t *restrict mask, uint32_t count, uint32_t *restrict rows);

#endif
