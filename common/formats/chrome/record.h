/* One trace event between the reader's two passes: a header, then its text. */
#ifndef COMMON_FORMATS_CHROME_RECORD_H
#define COMMON_FORMATS_CHROME_RECORD_H

#include "proto/event.h"

/* In front of the args that our own exports add. */
#define CHROME_OWN "tailrace."

enum {
    CHROME_NO_DUR = -1
};

/* Counted from the record's start. */
struct chrome_slice {
    uint32_t offset;
    uint32_t size;
};

struct chrome_record {
    int64_t ts_ns;
    int64_t dur_ns;
    uint32_t number; /* In the file, from 1. */
    uint32_t thread; /* Of places.h. */
    uint32_t size;   /* With all its text. */
    char phase;
    bool is_id_local; /* To its process. */
    struct chrome_slice name;
    struct chrome_slice category;
    struct chrome_slice id;
    struct chrome_slice scope;
    /* Each member is a key, a byte with the value's type, and the value: 8 bytes, or a string. Keys
     * and strings follow their size, of 4 bytes. */
    struct chrome_slice args;
    struct chrome_slice own_args; /* Of a counter that we exported. */
};

static inline struct text chrome_text(const struct chrome_record *record, struct chrome_slice slice)
{
    return (struct text){(const char *)record + slice.offset, slice.size};
}

static inline struct text chrome_take_string(struct text *rest)
{
    uint32_t size = 0;
    memcpy(&size, rest->data, sizeof size);
    struct text string = {rest->data + sizeof size, size};
    *rest = text_after(*rest, sizeof size + size);
    return string;
}

/* Takes the first member off some args. False if there is none. */
static inline bool chrome_take_arg(struct text *rest, struct event_attr *arg)
{
    if (rest->size == 0) {
        return false;
    }
    arg->key = chrome_take_string(rest);
    arg->value.type = (enum value_type)rest->data[0];
    *rest = text_after(*rest, 1);
    if (arg->value.type == VALUE_STRING) {
        arg->value.string = chrome_take_string(rest);
    } else {
        memcpy(&arg->value.bits, rest->data, sizeof arg->value.bits);
        *rest = text_after(*rest, sizeof arg->value.bits);
    }
    return true;
}

#endif
