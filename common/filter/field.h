/* The fields of an event, by the names that filters and statistics use. */
#ifndef COMMON_FILTER_FIELD_H
#define COMMON_FILTER_FIELD_H

#include "proto/batch.h"

enum field {
    FIELD_TIME,
    FIELD_KIND,
    FIELD_NAME,
    FIELD_CATEGORY,
    FIELD_DUR,
    FIELD_VALUE,
    FIELD_UNIT,
    FIELD_HOST,
    FIELD_SERVICE,
    FIELD_PID,
    FIELD_TID,
    FIELD_THREAD,
    FIELD_STACK,
    FIELD_SPANS,
    FIELD_TRACE,
    FIELD_ID,
    FIELD_PARENT,
    FIELD_UNFINISHED,
    FIELD_FLIGHT,
    /* The rest have a key. */
    FIELD_ATTR,
    FIELD_LABEL,
    FIELD_ATTR_OR_LABEL,
};

/* Of one without a key. */
const char *field_name(enum field field);
/* The BATCH_PART()s that reading it takes, besides its attribute. */
uint32_t field_columns(enum field field);

/* Whether all events of one type agree on it. */
static inline bool field_is_of_type(enum field field)
{
    return field == FIELD_KIND || field == FIELD_NAME || field == FIELD_CATEGORY ||
           field == FIELD_UNIT || field == FIELD_UNFINISHED || field == FIELD_FLIGHT;
}

/* A field as someone named it. */
struct named_field {
    enum field field;
    char *typed;
    GString *key;
};

/* What follows the name whose first backquote is at `open`, or NULL if that is not closed. In it,
 * a doubled backquote stands for one. */
const char *field_skip_backquoted(const char *open, struct error *err);

/* `typed` is a word, or has a part in backquotes. Call field_clear() either way. */
bool field_parse(struct named_field *named, struct text typed, struct error *err);
void field_clear(struct named_field *named);
/* Names with commas between them, and at most `most`. An array of struct named_field, which frees
 * them. `list` may be NULL. */
GArray *field_parse_list(const char *list, size_t most, struct error *err);

/* The built-in field that a key may be a slip for, as `Host` or `duration` are, or NULL. */
const char *field_likely_meant(enum field field, const char *key);

/* Appends the shortest way to name an attribute or a label. `is_shared` says that there are both
 * with that key. */
void field_append_spelling(GString *out, enum field field, struct text key, bool is_shared);

#endif
