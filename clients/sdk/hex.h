/* Hex digits without stdio, which a signal handler may not use. */
#ifndef CLIENTS_SDK_HEX_H
#define CLIENTS_SDK_HEX_H

#include <stdint.h>

/* Returns the end of what it wrote. */
static inline char *hex_write(char *out, uint64_t value, int digits)
{
    for (int digit = digits - 1; digit >= 0; digit--) {
        *out++ = "0123456789abcdef"[(value >> (4 * digit)) & 15];
    }
    return out;
}

#endif
