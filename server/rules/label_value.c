#include "server/rules/label_value.h"

#include "common/base/metrics.h"

#include <inttypes.h>
#include <xxhash.h>

#define REPLACEMENT_CHARACTER 0xFFFD

/* Returns whether all of it is there as it was. */
static bool append_characters(GString *out, struct text value)
{
    bool is_exact = value.size <= LABEL_BYTES_MAX;
    for (size_t at = 0; at < MIN(value.size, LABEL_BYTES_MAX);) {
        gunichar letter = (guchar)value.data[at];
        if (letter >= 0x80) {
            letter = g_utf8_get_char_validated(value.data + at, (gssize)(value.size - at));
        }
        bool is_valid = g_unichar_validate(letter);
        at += is_valid ? (size_t)g_unichar_to_utf8(letter, NULL) : 1;
        if (letter == '\n' || (letter >= ' ' && letter <= '~')) {
            metrics_append_escaped(out, (char)letter);
        } else if (is_valid && !g_unichar_iscntrl(letter)) {
            g_string_append_unichar(out, letter);
        } else {
            g_string_append_unichar(out, REPLACEMENT_CHARACTER);
            is_exact = false;
        }
    }
    return is_exact;
}

void label_append(GString *out, const char *name, struct text value)
{
    g_string_append(g_string_append(out, name), "=\"");
    if (!append_characters(out, value)) {
        g_string_append_printf(out, "…%016" PRIx64, (uint64_t)XXH3_64bits(value.data, value.size));
    }
    g_string_append_c(out, '"');
}
