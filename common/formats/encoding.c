#include "common/formats/encoding.h"

static bool is_utf16(struct text head, size_t judged_bytes)
{
    if (text_starts_with(head, "\xFF\xFE") || text_starts_with(head, "\xFE\xFF")) {
        return true;
    }
    bool alternates = head.size >= judged_bytes;
    for (size_t i = 1; alternates && i < judged_bytes; i++) {
        alternates = (head.data[i] == '\0') != (head.data[i - 1] == '\0');
    }
    return alternates;
}

bool encoding_check_not_utf16(struct text head, enum encoding_evidence evidence, struct error *err)
{
    return !is_utf16(head, evidence) ||
           error_set(err, ERROR_INVALID, "the text is UTF-16; save it as UTF-8");
}
