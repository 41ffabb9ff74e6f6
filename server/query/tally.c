/* An event's group is found level by level: the numbers of its first two keys make a pair, which is
 * numbered, and that number makes a pair with the next key's. The step is the last key. */
#include "server/query/tally.h"

#include "common/base/vector.h"
#include "server/query/cells.h"
#include "server/query/keys.h"
#include "server/query/numbering.h"

#include <math.h>

enum {
    ROOM_CHECK_ROWS = 64,
    RUN_ROWS = 128,
    FEW_GROUPS = 32,
    TURNS = 8,
};

struct tally {
    const struct grouping *grouping;
    struct allowance *allowance;
    struct keys *keys[GROUPING_KEYS_MAX];
    struct numbering steps;
    struct numbering pairs[GROUPING_KEYS_MAX + 1]; /* For each level but the first. */
    GArray *groups;
    size_t measure_bytes;
    size_t taken_measure_bytes;

    struct keys *units;
    struct cells cells;
    /* For each selected event. */
    GArray *group_numbers;
    GArray *key_numbers;
};

static void merge_unit(struct group *group, struct text unit)
{
    if (group->unit.size == 0) {
        group->unit = unit;
    }
    group->has_mixed_units |=
        unit.size > 0 && group->unit.data != unit.data && !text_equal(group->unit, unit);
}

void group_merge(struct group *group, const struct group *other, size_t *bytes)
{
    group->unmeasured += other->unmeasured;
    measure_merge(&group->measure, &other->measure, bytes);
    merge_unit(group, other->unit);
    group->has_mixed_units |= other->has_mixed_units;
}

static void clear_group(void *group)
{
    measure_release(&((struct group *)group)->measure);
}

struct tally *tally_new(const struct grouping *grouping, struct allowance *allowance)
{
    static const struct named_field unit = {.field = FIELD_UNIT};
    struct tally *tally = g_new0(struct tally, 1);
    tally->grouping = grouping;
    tally->allowance = allowance;
    for (size_t i = 0; i < grouping->by_count; i++) {
        tally->keys[i] = keys_new(&grouping->by[i], allowance);
    }
    if (grouping->of != NULL && grouping->of->field == FIELD_VALUE) {
        tally->units = keys_new(&unit, allowance);
    }
    tally->groups = g_array_new(FALSE, FALSE, sizeof(struct group));
    g_array_set_clear_func(tally->groups, clear_group);
    tally->group_numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    tally->key_numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    return tally;
}

void tally_free(struct tally *tally)
{
    if (tally == NULL) {
        return;
    }
    for (size_t i = 0; i < GROUPING_KEYS_MAX; i++) {
        keys_free(tally->keys[i]);
        numbering_release(&tally->pairs[i + 1]);
    }
    numbering_release(&tally->steps);
    g_array_unref(tally->groups);
    keys_free(tally->units);
    cells_release(&tally->cells);
    g_array_unref(tally->group_numbers);
    g_array_unref(tally->key_numbers);
    g_free(tally);
}

size_t tally_count(const struct tally *tally)
{
    return tally->groups->len;
}

static size_t count_levels(const struct grouping *grouping)
{
    return grouping->by_count + (grouping->step_ns > 0);
}

struct group *tally_group(struct tally *tally, size_t index, struct group_key *key)
{
    const struct grouping *grouping = tally->grouping;
    *key = (struct group_key){0};
    uint32_t rest = index;
    for (size_t level = count_levels(grouping); level-- > 0;) {
        uint64_t pair = level == 0 ? rest : tally->pairs[level].keys[rest];
        if (level == grouping->by_count) {
            key->step = (int64_t)tally->steps.keys[(uint32_t)pair];
        } else {
            key->values[level] = keys_json(tally->keys[level], (uint32_t)pair);
        }
        rest = pair >> 32;
    }
    return &g_array_index(tally->groups, struct group, index);
}

/* Finding groups. */

/* With `times` NULL, all are in the step of `time_ns`. */
static void number_steps(struct tally *tally, const struct selection *selection,
                         const uint64_t *times, int64_t time_ns, uint32_t *numbers)
{
    uint64_t step_ns = (uint64_t)tally->grouping->step_ns;
    __int128 start_ns = INT64_MAX + (__int128)1;
    uint32_t number = 0;
    for (size_t i = 0; i < selection->count; i++) {
        time_ns = times == NULL ? time_ns : (int64_t)times[selection->rows[i]];
        /* Neighbours are mostly in one step, and a division is slow. */
        if ((unsigned __int128)(time_ns - start_ns) >= step_ns) {
            int64_t step = grouping_step_of(tally->grouping, time_ns);
            start_ns = (__int128)step * (int64_t)step_ns;
            number = numbering_get(&tally->steps, (uint64_t)step);
        }
        numbers[i] = number;
    }
}

static void number_pairs(struct numbering *pairs, uint32_t *restrict groups,
                         const uint32_t *restrict numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        groups[i] = numbering_get(pairs, (uint64_t)groups[i] << 32 | numbers[i]);
    }
}

static uint32_t *resize(GArray *numbers, size_t count)
{
    return (uint32_t *)g_array_set_size(numbers, count)->data;
}

/* Returns the index of each selected event's group. */
static const uint32_t *find_groups(struct tally *tally, const struct selection *selection,
                                   const uint64_t *times, int64_t time_ns)
{
    const struct grouping *grouping = tally->grouping;
    uint32_t *groups = resize(tally->group_numbers, selection->count);
    size_t needed = 1;
    if (count_levels(grouping) == 0) {
        memset(groups, 0, selection->count * sizeof *groups);
    }
    for (size_t level = 0; level < count_levels(grouping); level++) {
        uint32_t *numbers = level == 0 ? groups : resize(tally->key_numbers, selection->count);
        if (level < grouping->by_count) {
            keys_number(tally->keys[level], selection, numbers);
            needed = keys_count(tally->keys[level]);
        } else {
            number_steps(tally, selection, times, time_ns, numbers);
            needed = tally->steps.count;
        }
        if (level > 0) {
            number_pairs(&tally->pairs[level], groups, numbers, selection->count);
            needed = tally->pairs[level].count;
        }
    }
    while (tally->groups->len < needed) {
        (void)allowance_take(tally->allowance,
                             sizeof(struct group) + count_levels(grouping) * NUMBERING_KEY_BYTES);
        struct group group = {.measure = MEASURE_EMPTY};
        g_array_append_val(tally->groups, group);
    }
    return groups;
}

/* Measuring. */

/* Doubles of every size make a group take a megabyte, so it is asked often. */
static bool has_room(struct tally *tally)
{
    size_t more_bytes =
        tally->measure_bytes - MIN(tally->taken_measure_bytes, tally->measure_bytes);
    tally->taken_measure_bytes += more_bytes;
    return allowance_take(tally->allowance, more_bytes);
}

/* Finds the buckets of a run before it counts in any, so that their cache misses overlap. */
VECTORISED static void measure_run(struct tally *tally, const uint32_t *indexes,
                                   const uint32_t *rows, size_t count, const uint64_t *values)
{
    struct group *groups = (struct group *)tally->groups->data;
    uint64_t *buckets[RUN_ROWS];
    size_t unusual[RUN_ROWS];
    size_t unusual_count = 0;
    uint64_t spare = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        buckets[i] = measure_add_usual(&groups[indexes[i]].measure, (int64_t)values[rows[i]]);
        if (G_UNLIKELY(buckets[i] == NULL)) {
            buckets[i] = &spare;
            unusual[unusual_count++] = i;
        }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        (*buckets[i])++;
    }
    for (const size_t *at = unusual; at < unusual + unusual_count; at++) {
        measure_add_unusual(&groups[indexes[*at]].measure, (int64_t)values[rows[*at]],
                            &tally->measure_bytes);
    }
}

static void measure_integers(struct tally *tally, const uint32_t *indexes,
                             const struct selection *selection, const uint64_t *values)
{
    for (size_t done = 0; done < selection->count; done += RUN_ROWS) {
        measure_run(tally, indexes + done, selection->rows + done,
                    MIN(selection->count - done, RUN_ROWS), values);
    }
}

/* Returns whether it was a finite number. */
static bool measure_cell(struct tally *tally, struct group *group, size_t index)
{
    struct value value = {.type = tally->cells.types[index], .bits = tally->cells.bits[index]};
    if (value.type == VALUE_INT) {
        measure_add_integer(&group->measure, value.integer, &tally->measure_bytes);
        return true;
    }
    if (value.type != VALUE_DOUBLE || !isfinite(value.real)) {
        return false;
    }
    measure_add_real(&group->measure, value.real, &tally->measure_bytes);
    return true;
}

static void measure_cells(struct tally *tally, const uint32_t *indexes,
                          const struct selection *selection)
{
    uint32_t *units = resize(tally->key_numbers, selection->count);
    if (tally->units != NULL) {
        keys_number(tally->units, selection, units);
    }
    cells_gather(&tally->cells, tally->grouping->of, selection);
    for (size_t i = 0; i < selection->count && (i % ROOM_CHECK_ROWS > 0 || has_room(tally)); i++) {
        struct group *group = &g_array_index(tally->groups, struct group, indexes[i]);
        if (!measure_cell(tally, group, i)) {
            group->unmeasured++;
        } else if (tally->units != NULL) {
            merge_unit(group, keys_json(tally->units, units[i]));
        }
    }
}

/* With few groups, neighbours are often in one, and each addition would wait for the one before.
 * So they take turns among several counts. */
NOT_VECTORISED static void count_events(struct tally *tally, const uint32_t *indexes, size_t count)
{
    struct group *groups = (struct group *)tally->groups->data;
    size_t done = 0;
    if (tally->groups->len <= FEW_GROUPS) {
        uint32_t counts[FEW_GROUPS][TURNS] = {{0}};
        for (; done + TURNS <= count; done += TURNS) {
            for (size_t turn = 0; turn < TURNS; turn++) {
                counts[indexes[done + turn]][turn]++;
            }
        }
        for (size_t i = 0; i < (size_t)tally->groups->len * TURNS; i++) {
            groups[i / TURNS].unmeasured += counts[i / TURNS][i % TURNS];
        }
    }
    for (; done < count; done++) {
        groups[indexes[done]].unmeasured++;
    }
}

/* The column, if every event of the batch has an integer in it. Else NULL. */
static const uint64_t *find_integers(const struct named_field *of, const struct batch *batch)
{
    if (of->field < FIELD_ATTR) {
        return of->field == FIELD_DUR && batch->all_have_dur ? batch->columns[BATCH_DUR] : NULL;
    }
    const struct batch_attr *dense = cells_find_dense(of, batch);
    return dense != NULL && dense->type == VALUE_INT ? dense->values : NULL;
}

void tally_add(struct tally *tally, const struct selection *selection)
{
    const struct named_field *of = tally->grouping->of;
    const uint32_t *indexes =
        find_groups(tally, selection, selection->batch->columns[BATCH_TIME], 0);
    const uint64_t *integers = of == NULL ? NULL : find_integers(of, selection->batch);
    if (integers != NULL) {
        measure_integers(tally, indexes, selection, integers);
    } else if (of != NULL) {
        measure_cells(tally, indexes, selection);
    } else {
        count_events(tally, indexes, selection->count);
    }
    (void)has_room(tally);
}

void tally_add_summary(struct tally *tally, const struct summary *summary,
                       const struct selection *selection, int64_t time_ns)
{
    const uint32_t *indexes = find_groups(tally, selection, NULL, time_ns);
    for (size_t i = 0; i < selection->count; i++) {
        struct group *group = &g_array_index(tally->groups, struct group, indexes[i]);
        uint32_t type = selection->rows[i];
        if (tally->grouping->of != NULL && measure_count(&summary->durations[type]) > 0) {
            measure_merge(&group->measure, &summary->durations[type], &tally->measure_bytes);
        } else {
            group->unmeasured += summary->counts[type];
        }
    }
    (void)has_room(tally);
}
