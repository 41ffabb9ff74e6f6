#include "common/base/hex.h"

enum {
    ID_DIGITS = 16
};

bool hex_read_id(struct text text, uint64_t *id)
{
    if (text.size != ID_DIGITS) {
        return false;
    }
    uint64_t bits = 0;
    for (size_t i = 0; i < ID_DIGITS; i++) {
        int digit = g_ascii_xdigit_value(text.data[i]);
        if (digit < 0) {
            return false;
        }
        bits = bits << 4 | (uint64_t)digit;
    }
    *id = bits;
    return true;
}

bool hex_read_trace(struct text text, uint64_t *high, uint64_t *low)
{
    uint64_t first = 0;
    if (text.size != 2 * ID_DIGITS || !hex_read_id((struct text){text.data, ID_DIGITS}, &first) ||
        !hex_read_id(text_after(text, ID_DIGITS), low)) {
        return false;
    }
    *high = first;
    return true;
}
