#include "server/rules/buckets.h"

#include "common/base/clock.h"
#include "common/base/units.h"

#include <math.h>

#define DEFAULT_DURATION_NS_MAX (60 * NS_PER_SECOND)
#define DEFAULT_NUMBER_MAX INT64_C(1000000000000)
/* So that an integer can stand for each. */
#define NUMBER_MAX 1e18

static void add(struct rule_buckets *buckets, double bound, int64_t greatest)
{
    buckets->bounds[buckets->bound_count] = bound;
    buckets->greatest[buckets->bound_count++] = greatest;
}

static void add_duration(struct rule_buckets *buckets, int64_t ns)
{
    add(buckets, (double)ns / NS_PER_SECOND, ns);
}

/* Round numbers, since objectives are, and none more than a third above the one before. */
static void add_default_durations(struct rule_buckets *buckets)
{
    static const int64_t percents[] = {100, 125, 150, 200, 250, 300, 400, 500, 600, 800};
    for (int64_t power = NS_PER_US; power < DEFAULT_DURATION_NS_MAX; power *= 10) {
        for (size_t i = 0; i < G_N_ELEMENTS(percents); i++) {
            int64_t ns = power / 100 * percents[i];
            if (ns <= DEFAULT_DURATION_NS_MAX) {
                add_duration(buckets, ns);
            }
        }
    }
}

static void add_default_numbers(struct rule_buckets *buckets)
{
    static const int64_t factors[] = {1, 2, 5};
    add(buckets, 0, 0);
    for (int64_t power = 1; power <= DEFAULT_NUMBER_MAX; power *= 10) {
        for (size_t i = 0; i < G_N_ELEMENTS(factors); i++) {
            int64_t number = power * factors[i];
            if (number <= DEFAULT_NUMBER_MAX) {
                add(buckets, (double)number, number);
            }
        }
    }
}

static bool read_duration(struct rule_buckets *buckets, const struct json_node *node,
                          struct error *err)
{
    int64_t ns = 0;
    if ((node->type != JSON_STRING && node->type != JSON_NUMBER) ||
        strlen(node->text.data) != node->text.size) {
        return error_set(err, ERROR_INVALID, "must be a duration, such as \"5ms\"");
    }
    if (!units_parse_duration(node->text.data, &ns, err)) {
        return false;
    }
    add_duration(buckets, ns);
    return true;
}

static bool read_number(struct rule_buckets *buckets, const struct json_node *node,
                        struct error *err)
{
    double number = 0;
    if (!json_node_double(node, &number, err)) {
        return false;
    }
    if (fabs(number) > NUMBER_MAX) {
        return error_set(err, ERROR_LIMIT, "must be from -1e18 to 1e18");
    }
    add(buckets, number, (int64_t)floor(number));
    return true;
}

static bool read_list(struct rule_buckets *buckets, const struct json_node *list, bool is_duration,
                      struct error *err)
{
    if (list->type != JSON_ARRAY || list->size == 1) {
        return error_set(err, ERROR_INVALID, "buckets must be a list of upper bounds, such as %s",
                         is_duration ? "[\"5ms\",\"1s\"]" : "[10,100]");
    }
    for (const struct json_node *node = NULL; (node = json_node_next(list, node)) != NULL;) {
        size_t index = buckets->bound_count;
        if (index == BUCKETS_BOUNDS_MAX) {
            return error_set(err, ERROR_LIMIT, "buckets may have at most %d bounds",
                             BUCKETS_BOUNDS_MAX);
        }
        if (!(is_duration ? read_duration : read_number)(buckets, node, err)) {
            return error_prefix(err, "buckets[%zu]", index);
        }
        if (index > 0 && buckets->bounds[index] <= buckets->bounds[index - 1]) {
            return error_set(err, ERROR_INVALID,
                             "buckets must ascend, and %.40s is not above the bound before it",
                             node->text.data);
        }
    }
    return true;
}

static void index_cells(struct rule_buckets *buckets)
{
    size_t bucket = 0;
    for (size_t cell = 0; cell < G_N_ELEMENTS(buckets->first_of_cell); cell++) {
        size_t cells = 1 << BUCKETS_CELL_BITS;
        __int128 least = (__int128)(cells + cell % cells) << (cell / cells) >> BUCKETS_CELL_BITS;
        while (bucket < buckets->bound_count && least > buckets->greatest[bucket]) {
            bucket++;
        }
        buckets->first_of_cell[cell] = (uint8_t)bucket;
    }
}

bool buckets_parse(struct rule_buckets *buckets, const struct json_node *list, bool is_duration,
                   struct error *err)
{
    buckets->bound_count = 0;
    if (list == NULL) {
        (is_duration ? add_default_durations : add_default_numbers)(buckets);
    } else if (!read_list(buckets, list, is_duration, err)) {
        return false;
    }
    buckets->greatest[buckets->bound_count] = INT64_MAX;
    index_cells(buckets);
    return true;
}

size_t buckets_find_real(const struct rule_buckets *buckets, double value)
{
    size_t low = 0;
    for (size_t high = buckets->bound_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (buckets->bounds[middle] < value) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}
