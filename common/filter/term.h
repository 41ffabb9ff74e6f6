/* One comparison of a field with a value, and the typing rules of docs/filters.md. A term is never
 * negated: `!=` and `!~` become a `not` above it. */
#ifndef COMMON_FILTER_TERM_H
#define COMMON_FILTER_TERM_H

#include "common/filter/field.h"
#include "common/filter/number.h"
#include "common/filter/regex.h"
#include "proto/event.h"

/* What the value is, besides text. */
enum reading {
    READING_TEXT,
    READING_TRUE,
    READING_FALSE,
    READING_NUMBER,
    READING_BYTES,
    READING_NANOSECONDS,
};

struct term {
    enum field field;
    char *typed_field; /* As in the source, for warnings. */
    GString *key;
    enum comparison comparison;

    GString *text;
    bool is_quoted;
    enum reading reading;
    long double number;
    struct bounds bounds; /* Empty unless the value is a number. */
    uint64_t id_high;     /* 0 but for a trace. */
    uint64_t id_low;
    struct regex *regex;

    bool is_met;       /* Some event has had the field. */
    bool is_attr;      /* A studied sample has had an attribute with its key. */
    bool has_run_out;  /* The regex of a copy has. */
    struct scan *scan; /* Borrowed. */
};

/* Returns NULL after lexer_fail() if the three do not fit together. */
struct term *term_new(struct lexer *lexer, const struct token *field, const struct token *relation,
                      const struct token *value, int64_t now_ns);
void term_free(struct term *term);

/* Whether a value that an event has satisfies the term. */
bool term_holds_for_text(const struct term *term, struct text text);
/* `type` is an integer, a double or a boolean. */
bool term_holds_for_bits(const struct term *term, enum value_type type, uint64_t bits);

/* For `value`: the term's size or duration in the event's unit, which may be empty. */
struct bounds term_bounds_in_unit(const struct term *term, struct text unit);

static inline bool bounds_hold(const struct bounds *bounds, enum value_type type, uint64_t bits)
{
    struct value value = {.bits = bits};
    if (type == VALUE_INT) {
        return value.integer >= bounds->low && value.integer <= bounds->high;
    }
    return value.real >= bounds->real_low && value.real <= bounds->real_high;
}

#endif
