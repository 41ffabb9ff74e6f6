#include "server/rules/rule.h"

#include "common/base/log.h"
#include "common/base/vector.h"
#include "server/definitions/json_body.h"
#include "server/rules/sorter.h"

#include <math.h>

enum {
    RUN_ROWS = 256
};

struct rule {
    struct rule_workshop *workshop;
    uint64_t id;
    char *name;
    struct rule_settings settings;
    struct series_table *table;
    struct sorter *sorter;
    int64_t since_ns;
    uint64_t store;
    struct store_positions positions;
    uint64_t missed;
};

static bool goes_on(void *context)
{
    struct rule_workshop *workshop = context;
    return !atomic_load_explicit(&workshop->is_interrupted, memory_order_relaxed);
}

static void read_settings(struct rule *rule, const Tailrace__Definition *definition)
{
    struct json_tree *tree = json_body_tree_new();
    struct error err;
    const struct json_node *object = json_tree_read(tree, text_of(definition->settings), &err);
    if (object == NULL ||
        !rule_settings_parse(&rule->settings, object, definition->created_ns, &err)) {
        g_error("the rule '%s' is no longer valid: %s", definition->name, err.message);
    }
    json_tree_free(tree);
    filter_set_watch(rule->settings.filter, goes_on, rule->workshop);
}

/* As kept.proto has them. */
static struct store_positions read_positions(uint64_t first, const uint64_t *later,
                                             size_t later_count, size_t partitions)
{
    struct store_positions positions = {partitions, {first}};
    for (size_t i = 1; i < partitions; i++) {
        positions.at[i] = i <= later_count ? later[i - 1] : partition_start(i);
    }
    return positions;
}

/* The files may have been copied to another server, or be newer than a restored log. */
static struct store_positions place_in(const struct rule_log *log, uint64_t store,
                                       struct store_positions positions)
{
    for (size_t i = 0; i < positions.count; i++) {
        bool is_ours = store == log->id && positions.at[i] >> PARTITION_POSITION_BITS == i;
        if (!is_ours || (positions.at[i] > log->ends.at[i] && !log->is_shared)) {
            positions.at[i] = log->ends.at[i];
        }
    }
    return positions;
}

static struct store_positions saved_positions(const Tailrace__RuleCounts *saved, size_t partitions)
{
    return read_positions(saved->position, saved->later_positions, saved->n_later_positions,
                          partitions);
}

struct rule *rule_new(const Tailrace__Definition *definition, const Tailrace__RuleCounts *saved,
                      const struct rule_log *log, struct rule_workshop *workshop)
{
    struct store_positions start = read_positions(definition->position, definition->later_positions,
                                                  definition->n_later_positions, log->ends.count);
    struct rule *rule = g_new(struct rule, 1);
    *rule = (struct rule){
        .workshop = workshop,
        .id = definition->id,
        .name = g_strdup(definition->name),
        .since_ns = definition->created_ns,
        .store = log->id,
        .positions = place_in(log, definition->store, start),
    };
    read_settings(rule, definition);
    const struct rule_settings *settings = &rule->settings;
    rule->table = series_table_new(&workshop->page, rule->name, settings->buckets.bound_count + 1,
                                   settings->max_series);
    rule->sorter = sorter_new(settings, rule->table, &workshop->page);
    if (saved != NULL && series_table_load(rule->table, saved)) {
        rule->since_ns = saved->since_ns;
        rule->positions = place_in(log, saved->store, saved_positions(saved, log->ends.count));
        rule->missed = saved->missed;
    } else if (saved != NULL) {
        log_warn("the saved counts of the rule '%s' have other buckets; counting again",
                 rule->name);
    }
    /* Prometheus sees no increase in a series' first sample, so this one is there from 0. */
    if (settings->by_count == 0) {
        (void)series_table_find(rule->table, "", rule->since_ns);
    }
    return rule;
}

void rule_free(struct rule *rule)
{
    sorter_free(rule->sorter);
    series_table_free(rule->table);
    rule_settings_clear(&rule->settings);
    g_free(rule->name);
    g_free(rule);
}

uint64_t rule_id(const struct rule *rule)
{
    return rule->id;
}

uint64_t rule_position(const struct rule *rule, size_t partition)
{
    return rule->positions.at[partition];
}

static void add_field_parts(const struct named_field *field, uint32_t *columns, GArray *keys)
{
    *columns |= field_columns(field->field);
    struct text key = {field->key->str, field->key->len};
    g_array_append_vals(keys, &key,
                        field->field == FIELD_ATTR || field->field == FIELD_ATTR_OR_LABEL);
}

void rule_add_parts(const struct rule *rule, uint32_t *columns, GArray *keys)
{
    const struct rule_settings *settings = &rule->settings;
    const struct batch_parts *parts = filter_parts(settings->filter);
    *columns |= parts->columns;
    g_array_append_vals(keys, parts->keys, parts->key_count);
    add_field_parts(&settings->of, columns, keys);
    for (size_t i = 0; i < settings->by_count; i++) {
        add_field_parts(&settings->by[i], columns, keys);
    }
}

/* Counting. */

/* Finds the buckets of a run before it counts in any, so that no count waits for its address. */
VECTORISED static void measure_run(const struct rule_buckets *buckets, struct series *const *found,
                                   const uint32_t *rows, size_t count, const uint64_t *values)
{
    uint8_t indexes[RUN_ROWS];
    for (size_t i = 0; i < count; i++) {
        indexes[i] = (uint8_t)buckets_find_integer(buckets, (int64_t)values[rows[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        found[i]->counts[indexes[i]]++;
        found[i]->sum += (int64_t)values[rows[i]];
    }
}

static void measure_integers(const struct rule *rule, const struct selection *selection,
                             const uint64_t *values)
{
    for (size_t done = 0; done < selection->count; done += RUN_ROWS) {
        measure_run(&rule->settings.buckets, rule->workshop->found + done, selection->rows + done,
                    MIN(selection->count - done, RUN_ROWS), values);
    }
}

static void measure_cells(const struct rule *rule, const struct selection *selection)
{
    const struct rule_buckets *buckets = &rule->settings.buckets;
    struct cells *cells = &rule->workshop->cells;
    cells_gather(cells, &rule->settings.of, selection);
    for (size_t i = 0; i < selection->count; i++) {
        struct series *series = rule->workshop->found[i];
        struct value value = {.type = cells->types[i], .bits = cells->bits[i]};
        if (value.type == VALUE_INT) {
            series->counts[buckets_find_integer(buckets, value.integer)]++;
            series->sum += value.integer;
        } else if (value.type == VALUE_DOUBLE && isfinite(value.real)) {
            series->counts[buckets_find_real(buckets, value.real)]++;
            series->real_sum += value.real;
        } else {
            series->unmeasured++;
        }
    }
}

/* Only a sealed block knows it without looking. */
static bool all_have_dur(const struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++) {
        if (!batch_has_dur(selection->batch, selection->rows[i])) {
            return false;
        }
    }
    return true;
}

static void measure(const struct rule *rule, const struct selection *selection)
{
    const struct named_field *of = &rule->settings.of;
    const struct batch_attr *dense =
        of->field >= FIELD_ATTR ? cells_find_dense(of, selection->batch) : NULL;
    if (of->field == FIELD_DUR && all_have_dur(selection)) {
        measure_integers(rule, selection, selection->batch->columns[BATCH_DUR]);
    } else if (dense != NULL && dense->type == VALUE_INT) {
        measure_integers(rule, selection, dense->values);
    } else {
        measure_cells(rule, selection);
    }
}

/* A filter that gave up may remember wrong verdicts. */
static void renew_filter(struct rule *rule)
{
    struct filter *used = rule->settings.filter;
    rule->settings.filter = filter_copy(used);
    filter_free(used);
}

static uint64_t *position_beside(struct rule *rule, uint64_t position)
{
    return &rule->positions.at[partition_of(position, rule->positions.count)];
}

void rule_count(struct rule *rule, struct batch *batch, uint64_t first, int64_t now_ns)
{
    struct rule_workshop *workshop = rule->workshop;
    uint64_t *position = position_beside(rule, first);
    if (*position >= first + batch->count || !goes_on(workshop)) {
        return;
    }
    struct selection selection = {.batch = batch, .first = first, .rows = workshop->rows};
    selection.count =
        filter_select(rule->settings.filter, batch, INT64_MIN, INT64_MAX, selection.rows);
    if (!goes_on(workshop)) {
        renew_filter(rule);
        return;
    }
    while (selection.count > 0 && first + selection.rows[0] < *position) {
        selection.rows++;
        selection.count--;
    }
    if (selection.count > 0) {
        sorter_sort(rule->sorter, &selection, now_ns, workshop->found);
        measure(rule, &selection);
    }
    *position = first + batch->count;
}

void rule_miss(struct rule *rule, uint64_t end)
{
    uint64_t *position = position_beside(rule, end);
    if (end > *position) {
        rule->missed += end - *position;
        *position = end;
    }
}

void rule_retire_idle(struct rule *rule, int64_t now_ns)
{
    (void)series_table_retire(rule->table, now_ns);
}

Tailrace__RuleCounts *rule_save(const struct rule *rule)
{
    const struct rule_settings *settings = &rule->settings;
    Tailrace__RuleCounts *counts = g_new(Tailrace__RuleCounts, 1);
    tailrace__rule_counts__init(counts);
    counts->id = rule->id;
    counts->store = rule->store;
    counts->position = rule->positions.at[0];
    counts->n_later_positions = rule->positions.count - 1;
    counts->later_positions =
        g_memdup2(rule->positions.at + 1, counts->n_later_positions * sizeof(uint64_t));
    counts->since_ns = rule->since_ns;
    counts->missed = rule->missed;
    series_table_save(rule->table, counts);
    counts->name = g_strdup(rule->name);
    counts->is_duration = settings->of.field == FIELD_DUR;
    counts->n_bounds = settings->buckets.bound_count;
    counts->bounds = g_memdup2(settings->buckets.bounds, counts->n_bounds * sizeof(double));
    counts->max_series = settings->max_series;
    return counts;
}

uint64_t rule_saved_lag(const Tailrace__RuleCounts *saved, const struct store_positions *ends)
{
    struct store_positions positions = saved_positions(saved, ends->count);
    uint64_t lag = 0;
    for (size_t i = 0; i < ends->count; i++) {
        lag += ends->at[i] - MIN(positions.at[i], ends->at[i]);
    }
    return lag;
}
