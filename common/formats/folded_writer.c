/* Folded stacks, as flamegraph.pl reads them: `main;serve;parse 1200`. */
#include "common/formats/profile_files.h"

#include "common/formats/render.h"

#include <float.h>
#include <math.h>

/* From the root on. */
static int compare_stacks(const void *a, const void *b, void *context)
{
    const struct profile *profile = context;
    struct profile_stack left = profile_stack(profile, *(const uint32_t *)a);
    struct profile_stack right = profile_stack(profile, *(const uint32_t *)b);
    while (left.depth > 0 && right.depth > 0) {
        uint32_t ours = left.items[--left.depth];
        uint32_t theirs = right.items[--right.depth];
        if (ours != theirs) {
            return profile_compare_strings(profile, ours, theirs);
        }
    }
    return (left.depth > 0) - (right.depth > 0);
}

static void render_name(void *context, uint64_t string, GString *out)
{
    size_t start = out->len;
    text_append_printable(out, profile_string(context, string));
    char *name = g_strdelimit(out->str + start, ";", ':');
    /* Readers would take a last word such as `2` for a column. */
    char *space = strrchr(name, ' ');
    if (space != NULL && space[1 + strspn(space + 1, "0123456789.-")] == '\0') {
        *space = '_';
    }
}

/* Readers know no exponents. */
static void append_value(GString *out, long double value)
{
    g_string_append_c(out, ' ');
    if (profile_value_is_integer(value)) {
        render_scalar(out, VALUE_INT, (uint64_t)(int64_t)value);
        return;
    }
    int decimals = MAX(DBL_DIG - 1 - (int)floorl(log10l(fabsl(value))), 0);
    g_string_append_printf(out, "%.*Lf", decimals, value);
    while (decimals-- > 1 && out->str[out->len - 1] == '0') {
        g_string_truncate(out, out->len - 1);
    }
}

bool folded_write(const struct profile *profile, bool has_base, struct profile_budget budget,
                  GString *out)
{
    g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t i = 0; i < profile->stacks.count; i++) {
        if (!profile_is_weightless(profile, i)) {
            g_array_append_val(order, i);
        }
    }
    g_array_sort_with_data(order, compare_stacks, (void *)profile);
    struct render_cache *names = render_cache_new((void *)profile);
    bool goes_on = true;
    for (guint i = 0; i < order->len && goes_on; i++) {
        uint32_t number = g_array_index(order, uint32_t, i);
        struct profile_stack stack = profile_stack(profile, number);
        for (size_t at = stack.depth; at-- > 0 && goes_on;) {
            render_cached(names, 0, stack.items[at], render_name, out);
            render_bytes(out, ";", at > 0);
            goes_on = profile_budget_allows(budget, out->len);
        }
        if (has_base) {
            append_value(out, profile_weight(profile, number)->values[PROFILE_BASE]);
        }
        append_value(out, profile_weight(profile, number)->values[PROFILE_MAIN]);
        g_string_append_c(out, '\n');
    }
    render_cache_free(names);
    return goes_on;
}
