/* Users' text as the value of a Prometheus label. Saved series are known by this text, so it must
 * not change. */
#ifndef SERVER_RULES_LABEL_VALUE_H
#define SERVER_RULES_LABEL_VALUE_H

#include "common/base/text.h"

enum {
    LABEL_BYTES_MAX = 128
};

/* Appends `name="value"`. A value that is too long, is not UTF-8 or has a control character other
 * than a newline is mended and gets a hash of the whole, so that different ones stay different. */
void label_append(GString *out, const char *name, struct text value);

#endif
