/* Applies a term to single values. */
#include "common/filter/term.h"

#include "common/base/json.h"
#include "common/base/units.h"

#include <math.h>

static int compare_text(struct text a, const GString *b)
{
    int order = a.size == 0 ? 0 : memcmp(a.data, b->str, MIN(a.size, b->len));
    return order != 0 ? order : (a.size > b->len) - (a.size < b->len);
}

bool term_holds_for_text(const struct term *term, struct text text)
{
    if (term->comparison == COMPARE_PRESENT) {
        return true;
    }
    if (term->comparison == COMPARE_REGEX) {
        return regex_matches(term->regex, text);
    }
    if (term->comparison == COMPARE_EQUAL || term->is_quoted || term->reading < READING_NUMBER) {
        return number_order_satisfies(term->comparison, compare_text(text, term->text));
    }
    long double number = 0;
    return number_parse(text, &number) &&
           number_order_satisfies(term->comparison,
                                  (number > term->number) - (number < term->number));
}

/* A regex sees what the event's JSON shows. */
static bool regex_matches_bits(struct regex *regex, enum value_type type, uint64_t bits)
{
    struct value value = {.bits = bits};
    g_autoptr(GString) json = g_string_new(NULL);
    if (type == VALUE_INT) {
        json_append_int(json, value.integer);
    } else if (type == VALUE_DOUBLE) {
        json_append_double(json, value.real);
    } else {
        g_string_append(json, bits != 0 ? "true" : "false");
    }
    size_t quote_size = json->str[0] == '"' ? 1 : 0;
    return regex_matches(regex, (struct text){json->str + quote_size, json->len - 2 * quote_size});
}

bool term_holds_for_bits(const struct term *term, enum value_type type, uint64_t bits)
{
    if (term->comparison == COMPARE_PRESENT) {
        return true;
    }
    if (term->comparison == COMPARE_REGEX) {
        return regex_matches_bits(term->regex, type, bits);
    }
    if (type == VALUE_BOOL) {
        return term->comparison == COMPARE_EQUAL &&
               term->reading == (bits != 0 ? READING_TRUE : READING_FALSE);
    }
    return bounds_hold(&term->bounds, type, bits);
}

/* How many bytes or nanoseconds one `unit` is. 0 if it measures something else. */
static long double unit_scale(enum reading reading, struct text unit)
{
    g_autofree char *one = g_strdup_printf("1 %.*s", (int)unit.size, unit.data);
    struct error ignored;
    uint64_t bytes = 0;
    int64_t ns = 0;
    if (reading == READING_BYTES) {
        return units_parse_size(one, &bytes, &ignored) ? bytes : 0;
    }
    return units_parse_duration(one, &ns, &ignored) ? ns : 0;
}

struct bounds term_bounds_in_unit(const struct term *term, struct text unit)
{
    if (term->reading == READING_NUMBER || unit.size == 0) {
        return term->bounds;
    }
    long double scale = unit_scale(term->reading, unit);
    if (scale == 0) {
        return BOUNDS_EMPTY;
    }
    /* As if it were typed in that unit, so that 100ms equals a reading of 0.1 seconds. */
    long double number = term->number / scale;
    return number_bounds(term->comparison, number == floorl(number) ? number : (double)number);
}
