#include "server/profile/stacker.h"

#include "proto/shared_dictionary.h"

#include <math.h>

/* What the events of a type are to the profile. */
enum use {
    USE_UNKNOWN,
    USE_NONE,
    USE_INTEGER,
    USE_REAL,
    USE_COUNT, /* Samples without a value. */
};

/* Smaller and quicker to add to than the profile's own weight, which takes what does not fit. */
struct sum {
    int64_t value;
    uint64_t samples;
};

struct stacker {
    struct profile *profile;
    enum profile_side side;
    const char *type;
    struct sample_facts facts;
    GArray *sums; /* For each of the profile's stacks. */

    /* For each entry of the dictionary with this id; 0 until it is needed. */
    uint64_t dictionary_id;
    GArray *uses;
    GArray *strings; /* These three have the profile's number plus one. */
    GArray *items;
    GArray *stacks;        /* By their paths, if there are `paths`. */
    const uint32_t *paths; /* Borrowed from the batch at hand. NULL if each stack stands alone. */
    GArray *scratch;
};

/* Facts. */

static void note_kind(struct sample_facts *facts, struct text type, struct text unit)
{
    if (facts->type == NULL) {
        facts->type = g_strndup(type.data, type.size);
    }
    g_autofree char *name = g_strndup(unit.size > 0 ? unit.data : "", unit.size);
    if (facts->unit == NULL) {
        facts->unit = g_steal_pointer(&name);
    } else if (facts->other_unit == NULL && strcmp(name, facts->unit) != 0) {
        facts->other_unit = g_steal_pointer(&name);
    }
}

void sample_facts_merge(struct sample_facts *facts, const struct sample_facts *other)
{
    if (other->unit != NULL) {
        note_kind(facts, text_of(other->type), text_of(other->unit));
    }
    if (other->other_unit != NULL) {
        note_kind(facts, text_of(other->type), text_of(other->other_unit));
    }
    facts->not_finite += other->not_finite;
    facts->first_ns = MIN(facts->first_ns, other->first_ns);
    facts->last_ns = MAX(facts->last_ns, other->last_ns);
}

void sample_facts_clear(struct sample_facts *facts)
{
    g_free(facts->type);
    g_free(facts->unit);
    g_free(facts->other_unit);
    *facts = SAMPLE_FACTS_NONE;
}

/* Life. */

struct stacker *stacker_new(struct profile *profile, enum profile_side side, const char *type)
{
    struct stacker *stacker = g_new(struct stacker, 1);
    *stacker = (struct stacker){
        .profile = profile,
        .side = side,
        .type = type,
        .facts = SAMPLE_FACTS_NONE,
        .sums = g_array_new(FALSE, TRUE, sizeof(struct sum)),
        .uses = g_array_new(FALSE, TRUE, sizeof(uint8_t)),
        .strings = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
        .items = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
        .stacks = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
        .scratch = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    return stacker;
}

void stacker_free(struct stacker *stacker)
{
    if (stacker != NULL) {
        sample_facts_clear(&stacker->facts);
        g_array_unref(stacker->sums);
        g_array_unref(stacker->uses);
        g_array_unref(stacker->strings);
        g_array_unref(stacker->items);
        g_array_unref(stacker->stacks);
        g_array_unref(stacker->scratch);
        g_free(stacker);
    }
}

size_t stacker_bytes(const struct stacker *stacker)
{
    size_t numbers = (size_t)stacker->strings->len + stacker->items->len + stacker->stacks->len;
    return stacker->sums->len * sizeof(struct sum) + numbers * sizeof(uint32_t);
}

void stacker_finish(struct stacker *stacker, struct sample_facts *facts)
{
    for (guint i = 0; i < stacker->sums->len; i++) {
        struct sum sum = g_array_index(stacker->sums, struct sum, i);
        profile_weight(stacker->profile, i)->values[stacker->side] += sum.value;
        profile_weight(stacker->profile, i)->samples[stacker->side] += sum.samples;
    }
    sample_facts_merge(facts, &stacker->facts);
}

/* From a dictionary's entries to the profile's. */

static void forget(GArray *entries, size_t count)
{
    g_array_set_size(g_array_set_size(entries, 0), count);
}

static void begin(struct stacker *stacker, const struct batch *batch)
{
    bool has_paths = batch->shared != NULL && !stacker->profile->has_frames;
    const struct stack_paths *paths = has_paths ? shared_dictionary_paths(batch->shared) : NULL;
    stacker->paths = has_paths ? paths->of_stack : NULL;
    if (batch->dictionary_id == 0 || batch->dictionary_id != stacker->dictionary_id) {
        stacker->dictionary_id = batch->dictionary_id;
        forget(stacker->uses, batch->dictionary->n_types);
        forget(stacker->strings, batch->dictionary->n_strings);
        forget(stacker->items, batch->dictionary->n_frames);
        forget(stacker->stacks, has_paths ? paths->count : batch->dictionary->n_stacks);
    }
}

static uint64_t slot_of(const uint32_t *paths, uint64_t stack)
{
    return paths != NULL ? paths[stack] : stack;
}

static enum use judge_type(struct stacker *stacker, const struct batch *batch, uint64_t index)
{
    struct event type;
    batch_read_type(batch, index, &type);
    if (type.kind != EVENT_SAMPLE || type.name.size != strlen(stacker->type) ||
        g_ascii_strncasecmp(type.name.data, stacker->type, type.name.size) != 0) {
        return USE_NONE;
    }
    if (type.value.type == VALUE_NONE) {
        note_kind(&stacker->facts, type.name, text_of("count"));
        return USE_COUNT;
    }
    note_kind(&stacker->facts, type.name, type.unit);
    return type.value.type == VALUE_INT ? USE_INTEGER : USE_REAL;
}

static uint32_t find_string(struct stacker *stacker, const struct batch *batch, uint32_t index)
{
    uint32_t *known = &g_array_index(stacker->strings, uint32_t, index);
    if (*known == 0) {
        *known = profile_add_string(stacker->profile, batch_string(batch, index)) + 1;
    }
    return *known - 1;
}

static uint32_t add_item(struct stacker *stacker, struct profile_frame frame, const char *fallback)
{
    if (frame.function == 0) {
        frame.function = profile_add_string(stacker->profile, text_of(fallback));
    }
    return stacker->profile->has_frames ? profile_add_frame(stacker->profile, &frame)
                                        : frame.function;
}

static uint32_t read_item(struct stacker *stacker, const struct batch *batch, uint32_t index)
{
    const Tailrace__Dictionary__Frame *stored = batch->dictionary->frames[index];
    struct profile_frame frame = {.function = find_string(stacker, batch, stored->function)};
    if (stacker->profile->has_frames) {
        frame.file = find_string(stacker, batch, stored->file);
        frame.module = find_string(stacker, batch, stored->module);
        frame.build_id = find_string(stacker, batch, stored->build_id);
        frame.line = stored->line;
        frame.address = stored->address;
    }
    return add_item(stacker, frame, "[unknown]");
}

static uint32_t read_stack(struct stacker *stacker, const struct batch *batch, uint64_t index)
{
    const Tailrace__Dictionary__List *stored = batch->dictionary->stacks[index];
    size_t depth = MAX(stored->n_items, 1);
    uint32_t *items = (uint32_t *)g_array_set_size(stacker->scratch, depth)->data;
    uint32_t *known = (uint32_t *)stacker->items->data;
    for (size_t i = 0; i < stored->n_items; i++) {
        uint32_t frame = stored->items[i];
        if (G_UNLIKELY(known[frame] == 0)) {
            known[frame] = read_item(stacker, batch, frame) + 1;
        }
        items[i] = known[frame] - 1;
    }
    if (stored->n_items == 0) {
        items[0] = add_item(stacker, (struct profile_frame){0}, "[no stack]");
    }
    uint32_t number = profile_add_stack(stacker->profile, (struct profile_stack){items, depth});
    if (number >= stacker->sums->len) {
        g_array_set_size(stacker->sums, number + 1);
    }
    return number;
}

/* Samples. */

struct batch_parts stacker_parts(const struct profile *profile)
{
    uint32_t columns = BATCH_PART(BATCH_TYPE) | BATCH_PART(BATCH_STACK) | BATCH_PART(BATCH_VALUE);
    uint32_t times = BATCH_PART(BATCH_TIME) | BATCH_PART(BATCH_DUR);
    return (struct batch_parts){.columns = columns | (profile->has_frames ? times : 0)};
}

static void add_unusual(struct stacker *stacker, const struct batch *batch, uint32_t row)
{
    uint8_t *use = &g_array_index(stacker->uses, uint8_t, batch->columns[BATCH_TYPE][row]);
    if (*use == USE_UNKNOWN) {
        *use = judge_type(stacker, batch, batch->columns[BATCH_TYPE][row]);
    }
    struct value value = {.bits = *use == USE_COUNT ? 1 : batch->columns[BATCH_VALUE][row]};
    bool is_finite = *use != USE_REAL || isfinite(value.real);
    stacker->facts.not_finite += !is_finite;
    if (*use == USE_NONE || !is_finite) {
        return;
    }
    uint64_t stack = batch->columns[BATCH_STACK][row];
    uint32_t *known = &g_array_index(stacker->stacks, uint32_t, slot_of(stacker->paths, stack));
    if (*known == 0) {
        *known = read_stack(stacker, batch, stack) + 1;
    }
    struct profile_weight *weight = profile_weight(stacker->profile, *known - 1);
    weight->values[stacker->side] +=
        *use == USE_REAL ? (long double)value.real : (long double)value.integer;
    weight->samples[stacker->side]++;
}

/* Returns the first row that is not an integer for a known stack, or `end`. */
static const uint32_t *add_usual(struct stacker *stacker, const struct batch *batch,
                                 const uint32_t *row, const uint32_t *end)
{
    const uint64_t *types = batch->columns[BATCH_TYPE];
    const uint64_t *stacks = batch->columns[BATCH_STACK];
    const uint64_t *values = batch->columns[BATCH_VALUE];
    const uint8_t *uses = (const uint8_t *)stacker->uses->data;
    const uint32_t *known = (const uint32_t *)stacker->stacks->data;
    const uint32_t *paths = stacker->paths;
    struct sum *sums = (struct sum *)stacker->sums->data;
    for (; row < end; row++) {
        uint8_t use = uses[types[*row]];
        if (use == USE_NONE) {
            continue;
        }
        uint32_t number = known[slot_of(paths, stacks[*row])];
        int64_t value = 0;
        if (G_UNLIKELY(
                use != USE_INTEGER || number == 0 ||
                __builtin_add_overflow(sums[number - 1].value, (int64_t)values[*row], &value))) {
            break;
        }
        sums[number - 1].value = value;
        sums[number - 1].samples++;
    }
    return row;
}

static void note_times(struct stacker *stacker, const struct selection *selection)
{
    const uint64_t *const *columns = selection->batch->columns;
    struct sample_facts *facts = &stacker->facts;
    for (const uint32_t *row = selection->rows; row < selection->rows + selection->count; row++) {
        if (g_array_index(stacker->uses, uint8_t, columns[BATCH_TYPE][*row]) != USE_NONE) {
            int64_t time_ns = (int64_t)columns[BATCH_TIME][*row];
            int64_t dur_ns = batch_has_dur(selection->batch, *row) ? columns[BATCH_DUR][*row] : 0;
            facts->first_ns = MIN(facts->first_ns, time_ns);
            facts->last_ns = MAX(facts->last_ns, MIN(time_ns, INT64_MAX - dur_ns) + dur_ns);
        }
    }
}

void stacker_add(struct stacker *stacker, const struct selection *selection)
{
    begin(stacker, selection->batch);
    const uint32_t *end = selection->rows + selection->count;
    for (const uint32_t *row = selection->rows;
         (row = add_usual(stacker, selection->batch, row, end)) < end; row++) {
        add_unusual(stacker, selection->batch, *row);
    }
    if (stacker->profile->has_frames) {
        note_times(stacker, selection);
    }
}
