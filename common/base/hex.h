/* Ids, written in hex. */
#ifndef COMMON_BASE_HEX_H
#define COMMON_BASE_HEX_H

#include "common/base/text.h"

#include <stdint.h>

/* Exactly 16 digits, and exactly 32, in either case. A failure changes nothing. */
bool hex_read_id(struct text text, uint64_t *id);
bool hex_read_trace(struct text text, uint64_t *high, uint64_t *low);

#endif
