/* The table of functions. */
#include "server/profile/views.h"

#include "common/formats/render.h"
#include "server/query/groups.h"

#include <float.h>
#include <math.h>

struct function {
    long double self[PROFILE_SIDES];
    long double total[PROFILE_SIDES];
    uint32_t last_stack; /* The number, plus one, of the last that it was found in. */
};

struct table {
    const struct profile *profile;
    struct function *functions; /* By their names. */
};

void view_append_value(GString *out, long double value)
{
    if (profile_value_is_integer(value)) {
        json_append_int(out, (int64_t)value);
    } else {
        json_append_double(out, (double)CLAMP(value, -DBL_MAX, DBL_MAX));
    }
}

void view_append_sides(const struct view *view, const char *member,
                       const long double values[PROFILE_SIDES], GString *out)
{
    for (int side = 0; side <= view->has_base; side++) {
        RENDER_LITERAL(out, ",\"");
        if (side == PROFILE_BASE) {
            RENDER_LITERAL(out, "base_");
        }
        render_bytes(out, member, strlen(member));
        RENDER_LITERAL(out, "\":");
        view_append_value(out, values[side]);
    }
}

static void add_stack(const struct view *view, struct function *functions, uint32_t number)
{
    struct profile_stack stack = profile_stack(view->profile, number);
    long double value = profile_weight(view->profile, number)->values[PROFILE_MAIN];
    long double base = profile_weight(view->profile, number)->values[PROFILE_BASE];
    functions[stack.items[0]].self[PROFILE_MAIN] += value;
    functions[stack.items[0]].self[PROFILE_BASE] += base;
    for (size_t i = 0; i < stack.depth; i++) {
        struct function *function = &functions[stack.items[i]];
        /* Recursion counts once. */
        if (function->last_stack != number + 1) {
            function->last_stack = number + 1;
            function->total[PROFILE_MAIN] += value;
            if (view->has_base) {
                function->total[PROFILE_BASE] += base;
            }
        }
    }
}

/* Without a base, the change is the value. */
static int compare_changes(const long double left[PROFILE_SIDES],
                           const long double right[PROFILE_SIDES])
{
    long double ours = fabsl(left[PROFILE_MAIN] - left[PROFILE_BASE]);
    long double theirs = fabsl(right[PROFILE_MAIN] - right[PROFILE_BASE]);
    return (ours < theirs) - (ours > theirs);
}

static int compare_functions(const void *a, const void *b, void *context)
{
    const struct table *table = context;
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    const struct function *functions = table->functions;
    int order = compare_changes(functions[left].self, functions[right].self);
    order = order != 0 ? order : compare_changes(functions[left].total, functions[right].total);
    return order != 0 ? order : profile_compare_strings(table->profile, left, right);
}

bool view_append_functions(const struct view *view, size_t limit, GString *out)
{
    const struct profile *profile = view->profile;
    size_t bytes = profile->strings.count * (sizeof(struct function) + sizeof(uint32_t));
    if (!profile_budget_allows(view->budget, bytes + out->len)) {
        return false;
    }
    g_autoptr(GArray) table = g_array_new(FALSE, TRUE, sizeof(struct function));
    struct function *functions =
        (struct function *)g_array_set_size(table, profile->strings.count)->data;
    for (uint32_t i = 0; i < profile->stacks.count; i++) {
        if (!profile_is_weightless(profile, i)) {
            add_stack(view, functions, i);
        }
    }
    g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t name = 0; name < profile->strings.count; name++) {
        if (functions[name].last_stack != 0) {
            g_array_append_val(order, name);
        }
    }
    g_array_sort_with_data(order, compare_functions, &(struct table){profile, functions});

    g_string_append(out, ",\"functions\":[");
    for (size_t i = 0; i < MIN(order->len, limit); i++) {
        uint32_t name = g_array_index(order, uint32_t, i);
        g_string_append(out, i > 0 ? ",{\"name\":" : "{\"name\":");
        json_append_string(out, profile_string(profile, name));
        view_append_sides(view, "self", functions[name].self, out);
        view_append_sides(view, "total", functions[name].total, out);
        g_string_append_c(out, '}');
        if (!profile_budget_allows(view->budget, bytes + out->len)) {
            return false;
        }
    }
    groups_end_list(out, order->len, limit);
    return true;
}
