/* Readers take only UTF-8, and tell the user whose file is in UTF-16. */
#ifndef COMMON_FORMATS_ENCODING_H
#define COMMON_FORMATS_ENCODING_H

#include "common/base/error.h"
#include "common/base/text.h"

/* How many bytes it takes to know UTF-16 that has no byte order mark. */
enum encoding_evidence {
    ENCODING_OF_JSON = 2, /* That has no NUL at all. */
    ENCODING_OF_FILE = 8, /* That may be binary. */
};

/* Fails on its byte order mark, or if every other byte at the start is NUL. */
bool encoding_check_not_utf16(struct text head, enum encoding_evidence evidence, struct error *err);

#endif
