#include "clients/cli/output/figure.h"

#include "clients/cli/output/output.h"
#include "common/base/units.h"

#include <math.h>

static bool is_duration(struct text unit)
{
    return text_equal(unit, text_of("nanoseconds"));
}

static bool is_size(struct text unit)
{
    return text_equal(unit, text_of("bytes"));
}

bool figure_shows_unit(struct text unit)
{
    return is_duration(unit) || is_size(unit);
}

/* An integer keeps all of its digits, and a double six. */
static char *format_number(const char *digits, double value)
{
    const char *sign = value < 0 ? "-" : "";
    guint64 whole = 0;
    if (g_ascii_string_to_unsigned(digits + (*digits == '-'), 10, 0, UINT64_MAX, &whole, NULL)) {
        return g_strconcat(sign, output_format_count(whole).text, NULL);
    }
    if (fabs(value) >= 1e5 && fabs(value) < 1e15) {
        return g_strconcat(sign, output_format_count((uint64_t)llround(fabs(value))).text, NULL);
    }
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%.6g", fabs(value));
    size_t places = strspn(text->str, G_CSET_DIGITS);
    if (places > 3) {
        g_string_insert_c(text, (gssize)places - 3, ',');
    }
    return g_string_free(g_string_prepend(text, sign), FALSE);
}

char *figure_format(const char *digits, struct text unit)
{
    double value = g_ascii_strtod(digits, NULL);
    if (!figure_shows_unit(unit)) {
        return format_number(digits, value);
    }
    /* A sum can be more than 64 bits hold. */
    if (fabs(value) >= 0x1p63) {
        return g_strdup_printf("%.3g%s", value, is_size(unit) ? "B" : "ns");
    }
    if (is_duration(unit)) {
        return g_strdup(units_format_duration(llround(value)).text);
    }
    return g_strconcat(value < 0 ? "-" : "", units_format_size((uint64_t)llround(fabs(value))).text,
                       NULL);
}
