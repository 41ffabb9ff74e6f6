/* Makes a term from its three tokens. term_match.c applies it. */
#include "common/filter/term.h"

#include "common/base/hex.h"
#include "common/base/timestamp.h"
#include "common/base/units.h"

enum {
    WIDE_RANGES_MAX = 32
};

static bool read_field(struct term *term, struct lexer *lexer, const struct token *token)
{
    struct named_field named;
    bool is_known = field_parse(&named, token->source, lexer->err);
    term->field = named.field;
    term->typed_field = named.typed;
    term->key = named.key;
    return is_known || lexer_locate_error(lexer, token->source.data);
}

static bool is_id(enum field field)
{
    return field == FIELD_TRACE || field == FIELD_ID || field == FIELD_PARENT;
}

static bool is_flag(enum field field)
{
    return field == FIELD_UNFINISHED || field == FIELD_FLIGHT;
}

static bool is_ordering(enum comparison comparison)
{
    return comparison != COMPARE_EQUAL && comparison != COMPARE_REGEX;
}

static bool check_operator(const struct term *term, struct lexer *lexer, const struct token *token)
{
    const char *allowed = NULL;
    if (is_flag(term->field) && term->comparison != COMPARE_EQUAL) {
        allowed = "= or !=";
    } else if ((is_id(term->field) || term->field == FIELD_KIND) && is_ordering(term->comparison)) {
        allowed = "=, !=, =~ or !~";
    } else if ((term->field == FIELD_TIME || term->field == FIELD_DUR) &&
               term->comparison == COMPARE_REGEX) {
        allowed = "=, !=, <, <=, > or >=";
    }
    return allowed == NULL || lexer_fail(lexer, token->source.data, "'%s' takes %s, not '%.*s'",
                                         term->typed_field, allowed, TOKEN_EXCERPT(token));
}

static bool read_regex(struct term *term, struct lexer *lexer, const struct token *token)
{
    bool ignores_case = is_id(term->field) || term->field == FIELD_KIND;
    lexer->wide_ranges += regex_count_wide_ranges(token->text, ignores_case);
    if (lexer->wide_ranges > WIDE_RANGES_MAX) {
        error_set(lexer->err, ERROR_LIMIT,
                  "a filter may have at most %d ranges that end past U+07FF in regexes that ignore "
                  "case",
                  WIDE_RANGES_MAX);
        return lexer_locate_error(lexer, token->source.data);
    }
    size_t offset = 0;
    term->regex = regex_new(token->text, ignores_case, &offset, lexer->err);
    if (term->regex != NULL) {
        return true;
    }
    /* An offset into the pattern is one into the source only if no escape was undone. */
    size_t quote_size = term->is_quoted ? 1 : 0;
    bool is_as_typed = token->source.size == token->text.size + 2 * quote_size;
    return lexer_locate_error(lexer, token->source.data + (is_as_typed ? quote_size + offset : 0));
}

static void set_number(struct term *term, enum reading reading, long double number)
{
    term->reading = reading;
    term->number = number;
    term->bounds = number_bounds(term->comparison, number);
}

static void guess_reading(struct term *term, const char *text)
{
    struct error ignored;
    long double number = 0;
    uint64_t bytes = 0;
    int64_t ns = 0;
    int sign = text[0] == '-' ? -1 : 1;
    const char *unsigned_text = text + (sign < 0);
    if (number_parse(text_of(text), &number)) {
        set_number(term, READING_NUMBER, number);
    } else if (units_parse_size(unsigned_text, &bytes, &ignored)) {
        set_number(term, READING_BYTES, sign * (long double)bytes);
    } else if (units_parse_duration(unsigned_text, &ns, &ignored)) {
        set_number(term, READING_NANOSECONDS, sign * (long double)ns);
    } else if (g_ascii_strcasecmp(text, "true") == 0) {
        term->reading = READING_TRUE;
    } else if (g_ascii_strcasecmp(text, "false") == 0) {
        term->reading = READING_FALSE;
    }
}

/* The readers below leave the cause of a failure in `err`. */

static bool read_time(struct term *term, const char *text, int64_t now_ns, struct error *err)
{
    int64_t ns = 0;
    bool is_valid = term->field == FIELD_TIME ? timestamp_parse(text, now_ns, &ns, err)
                                              : units_parse_duration(text, &ns, err);
    set_number(term, READING_NANOSECONDS, ns);
    return is_valid;
}

static bool read_kind(struct term *term, const char *text, struct error *err)
{
    for (enum event_kind kind = 0; kind < EVENT_KINDS; kind++) {
        if (g_ascii_strcasecmp(text, event_kind_name(kind)) == 0) {
            g_string_ascii_down(term->text);
            return true;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "'%.60s' is not a kind; expected span, mark, counter, sample or loss", text);
}

static bool read_id(struct term *term, const char *text, struct error *err)
{
    size_t digits = term->field == FIELD_TRACE ? 32 : 16;
    bool is_read = term->field == FIELD_TRACE
                       ? hex_read_trace(text_of(text), &term->id_high, &term->id_low)
                       : hex_read_id(text_of(text), &term->id_low);
    return is_read ||
           error_set(err, ERROR_INVALID,
                     "expected %zu hex digits; for the start of an id write %s=~^4bf9, and "
                     "for an attribute attrs.%s",
                     digits, term->typed_field, term->typed_field);
}

/* As 5M does. To order text by it would be silently wrong. */
static bool looks_like_quantity(const char *text)
{
    size_t digits = strspn(text, "-0123456789.");
    const char *at = text + digits;
    while (g_ascii_isalpha(*at)) {
        at++;
    }
    return digits > 0 && at > text + digits && *at == '\0';
}

static bool check_reading(const struct term *term, const char *text, struct error *err)
{
    const char *expected = NULL;
    if (is_flag(term->field) && term->reading != READING_TRUE && term->reading != READING_FALSE) {
        expected = "true or false";
    } else if ((term->field == FIELD_PID || term->field == FIELD_TID) &&
               term->reading != READING_NUMBER) {
        expected = "a number";
    } else if (term->field == FIELD_VALUE && term->reading < READING_NUMBER) {
        expected = "a number, a size like 1MiB or a duration like 5ms";
    } else if (term->reading == READING_TEXT && is_ordering(term->comparison) && !term->is_quoted &&
               looks_like_quantity(text)) {
        expected = "a number, a size like 1MiB, a duration like 5ms or text in quotes";
    }
    return expected == NULL || error_set(err, ERROR_INVALID, "'%.60s' takes %s, not '%.60s'",
                                         term->typed_field, expected, text);
}

static bool read_value(struct term *term, int64_t now_ns, struct error *err)
{
    /* With a NUL inside, it is nothing but text. */
    const char *text = strlen(term->text->str) == term->text->len ? term->text->str : "\\u0000";
    if (term->field == FIELD_TIME || term->field == FIELD_DUR) {
        return read_time(term, text, now_ns, err);
    }
    if (term->field == FIELD_KIND) {
        return read_kind(term, text, err);
    }
    if (is_id(term->field)) {
        return read_id(term, text, err);
    }
    guess_reading(term, text);
    return check_reading(term, text, err);
}

static bool read_term(struct term *term, struct lexer *lexer, const struct token *field,
                      const struct token *relation, const struct token *value, int64_t now_ns)
{
    if (!read_field(term, lexer, field) || !check_operator(term, lexer, relation)) {
        return false;
    }
    if (term->comparison == COMPARE_REGEX) {
        return read_regex(term, lexer, value);
    }
    return read_value(term, now_ns, lexer->err) || lexer_locate_error(lexer, value->source.data);
}

struct term *term_new(struct lexer *lexer, const struct token *field, const struct token *relation,
                      const struct token *value, int64_t now_ns)
{
    struct term *term = g_new(struct term, 1);
    *term = (struct term){
        .comparison = relation->comparison,
        .text = g_string_new_len(value->text.data, (gssize)value->text.size),
        .is_quoted = value->type == TOKEN_STRING,
        .bounds = BOUNDS_EMPTY,
    };
    if (!read_term(term, lexer, field, relation, value, now_ns)) {
        term_free(term);
        return NULL;
    }
    /* Every event has these, so their absence is no news, even from an empty range. */
    term->is_met = term->field == FIELD_TIME || term->field == FIELD_KIND ||
                   term->field == FIELD_NAME || is_flag(term->field);
    return term;
}

void term_free(struct term *term)
{
    g_free(term->typed_field);
    g_string_free(term->key, TRUE);
    g_string_free(term->text, TRUE);
    regex_free(term->regex);
    g_free(term);
}
