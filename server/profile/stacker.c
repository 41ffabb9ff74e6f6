#include "server/profile/stacker.h"

#include "proto/shared_dictionary.h"

#include <math.h>

enum {
    ROWS_AT_ONCE = 256
};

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

/* A slot is one of the dictionary's paths if there are `paths`, and else one of its stacks. An item
 * of a slot is then a string, and else a frame. */
struct stacker {
    struct profile *profile;
    enum profile_side side;
    const char *type;
    struct sample_facts facts;

    const Tailrace__Dictionary *dictionary; /* NULL once all is settled. */
    struct shared_dictionary *shared;       /* Keeps that alive from one block to the next. */
    const struct stack_paths *paths;

    /* For each entry of the dictionary; 0 until it is needed. */
    GArray *uses;
    GArray *sums;    /* Of each slot. */
    GArray *strings; /* These three have the profile's number plus one. */
    GArray *items;
    GArray *slots;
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
        .slots = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
        .scratch = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    return stacker;
}

void stacker_free(struct stacker *stacker)
{
    if (stacker != NULL) {
        sample_facts_clear(&stacker->facts);
        shared_dictionary_unref(stacker->shared);
        g_array_unref(stacker->sums);
        g_array_unref(stacker->uses);
        g_array_unref(stacker->strings);
        g_array_unref(stacker->items);
        g_array_unref(stacker->slots);
        g_array_unref(stacker->scratch);
        g_free(stacker);
    }
}

size_t stacker_bytes(const struct stacker *stacker)
{
    size_t numbers = (size_t)stacker->strings->len + stacker->items->len + stacker->slots->len;
    return stacker->sums->len * sizeof(struct sum) + numbers * sizeof(uint32_t);
}

const struct sample_facts *stacker_facts(const struct stacker *stacker)
{
    return &stacker->facts;
}

/* From a dictionary's entries to the profile's. */

static enum use judge_type(struct stacker *stacker, const struct batch *batch, uint64_t index)
{
    struct event type;
    batch_read_type(batch, index, &type);
    if (type.kind != EVENT_SAMPLE || !profile_type_is(type.name, stacker->type)) {
        return USE_NONE;
    }
    if (type.value.type == VALUE_NONE) {
        note_kind(&stacker->facts, type.name, text_of("count"));
        return USE_COUNT;
    }
    note_kind(&stacker->facts, type.name, type.unit);
    return type.value.type == VALUE_INT ? USE_INTEGER : USE_REAL;
}

static uint32_t find_string(struct stacker *stacker, uint32_t index)
{
    uint32_t *known = &g_array_index(stacker->strings, uint32_t, index);
    if (*known == 0) {
        ProtobufCBinaryData string = stacker->dictionary->strings[index];
        struct text text = {(const char *)string.data, string.len};
        *known = profile_add_string(stacker->profile, text) + 1;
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

static uint32_t read_item(struct stacker *stacker, uint32_t index)
{
    struct profile_frame frame = {0};
    if (stacker->paths != NULL) {
        frame.function = find_string(stacker, index);
    } else {
        frame.function = find_string(stacker, stacker->dictionary->frames[index]->function);
    }
    if (stacker->profile->has_frames) {
        const Tailrace__Dictionary__Frame *stored = stacker->dictionary->frames[index];
        frame.file = find_string(stacker, stored->file);
        frame.module = find_string(stacker, stored->module);
        frame.build_id = find_string(stacker, stored->build_id);
        frame.line = stored->line;
        frame.address = stored->address;
    }
    return add_item(stacker, frame, "[unknown]");
}

static struct profile_stack stored_items(const struct stacker *stacker, uint64_t slot)
{
    if (stacker->paths != NULL) {
        struct text path = stacker->paths->functions.entries[slot];
        return (struct profile_stack){(const uint32_t *)path.data, path.size / sizeof(uint32_t)};
    }
    const Tailrace__Dictionary__List *stack = stacker->dictionary->stacks[slot];
    return (struct profile_stack){stack->items, stack->n_items};
}

static uint32_t read_slot(struct stacker *stacker, uint64_t slot)
{
    struct profile_stack stored = stored_items(stacker, slot);
    size_t depth = MAX(stored.depth, 1);
    uint32_t *items =
        (uint32_t *)g_array_set_size(stacker->scratch, MAX(depth, stacker->scratch->len))->data;
    uint32_t *known = (uint32_t *)stacker->items->data;
    for (size_t i = 0; i < stored.depth; i++) {
        uint32_t item = stored.items[i];
        if (G_UNLIKELY(known[item] == 0)) {
            known[item] = read_item(stacker, item) + 1;
        }
        items[i] = known[item] - 1;
    }
    if (stored.depth == 0) {
        items[0] = add_item(stacker, (struct profile_frame){0}, "[no stack]");
    }
    return profile_add_stack(stacker->profile, (struct profile_stack){items, depth});
}

static void add_weight(struct stacker *stacker, uint64_t slot, long double value, uint64_t samples)
{
    uint32_t *known = &g_array_index(stacker->slots, uint32_t, slot);
    if (*known == 0) {
        *known = read_slot(stacker, slot) + 1;
    }
    struct profile_weight *weight = profile_weight(stacker->profile, *known - 1);
    weight->values[stacker->side] += value;
    weight->samples[stacker->side] += samples;
}

/* In the order of the slots, which is that of their memory. */
void stacker_settle(struct stacker *stacker)
{
    for (guint slot = 0; stacker->dictionary != NULL && slot < stacker->sums->len; slot++) {
        struct sum sum = g_array_index(stacker->sums, struct sum, slot);
        if (sum.samples > 0) {
            add_weight(stacker, slot, sum.value, sum.samples);
        }
    }
    stacker->dictionary = NULL;
    g_clear_pointer(&stacker->shared, shared_dictionary_unref);
}

static void forget(GArray *entries, size_t count)
{
    g_array_set_size(g_array_set_size(entries, 0), count);
}

static void take_up(struct stacker *stacker, const struct batch *batch)
{
    const Tailrace__Dictionary *dictionary = stacker->dictionary = batch->dictionary;
    stacker->shared = batch->shared != NULL ? shared_dictionary_ref(batch->shared) : NULL;
    bool has_paths = batch->shared != NULL && !stacker->profile->has_frames;
    stacker->paths = has_paths ? shared_dictionary_paths(batch->shared) : NULL;
    size_t slots = has_paths ? stacker->paths->functions.count : dictionary->n_stacks;
    forget(stacker->uses, dictionary->n_types);
    forget(stacker->sums, slots);
    forget(stacker->strings, dictionary->n_strings);
    forget(stacker->items, has_paths ? dictionary->n_strings : dictionary->n_frames);
    forget(stacker->slots, slots);
}

/* Samples. */

struct batch_parts stacker_parts(const struct profile *profile)
{
    uint32_t columns = BATCH_PART(BATCH_TYPE) | BATCH_PART(BATCH_STACK) | BATCH_PART(BATCH_VALUE);
    uint32_t times = BATCH_PART(BATCH_TIME) | BATCH_PART(BATCH_DUR);
    return (struct batch_parts){.columns = columns | (profile->has_frames ? times : 0)};
}

static void add_unusual(struct stacker *stacker, const struct batch *batch, uint32_t row,
                        uint32_t slot)
{
    uint8_t *use = &g_array_index(stacker->uses, uint8_t, batch->columns[BATCH_TYPE][row]);
    if (*use == USE_UNKNOWN) {
        *use = judge_type(stacker, batch, batch->columns[BATCH_TYPE][row]);
    }
    struct value value = {.bits = *use == USE_COUNT ? 1 : batch->columns[BATCH_VALUE][row]};
    bool is_finite = *use != USE_REAL || isfinite(value.real);
    stacker->facts.not_finite += !is_finite;
    if (*use != USE_NONE && is_finite) {
        add_weight(stacker, slot,
                   *use == USE_REAL ? (long double)value.real : (long double)value.integer, 1);
    }
}

/* Apart from the adding, so that the cache misses of many rows overlap. */
static void find_slots(const struct stacker *stacker, const struct batch *batch,
                       const uint32_t *rows, size_t count, uint32_t *slots)
{
    const uint64_t *stacks = batch->columns[BATCH_STACK];
    const uint32_t *paths = stacker->paths != NULL ? stacker->paths->of_stack : NULL;
    const struct sum *sums = (const struct sum *)stacker->sums->data;
    for (size_t i = 0; i < count; i++) {
        slots[i] = paths != NULL ? paths[stacks[rows[i]]] : stacks[rows[i]];
        __builtin_prefetch(&sums[slots[i]]);
    }
}

static void add_rows(struct stacker *stacker, const struct batch *batch, const uint32_t *rows,
                     size_t count)
{
    uint32_t slots[ROWS_AT_ONCE];
    find_slots(stacker, batch, rows, count, slots);
    const uint64_t *types = batch->columns[BATCH_TYPE];
    const uint64_t *values = batch->columns[BATCH_VALUE];
    const uint8_t *uses = (const uint8_t *)stacker->uses->data;
    struct sum *sums = (struct sum *)stacker->sums->data;
    for (size_t i = 0; i < count; i++) {
        uint8_t use = uses[types[rows[i]]];
        struct sum *sum = &sums[slots[i]];
        int64_t value = 0;
        if (G_LIKELY(use == USE_INTEGER &&
                     !__builtin_add_overflow(sum->value, (int64_t)values[rows[i]], &value))) {
            sum->value = value;
            sum->samples++;
        } else if (use != USE_NONE) {
            add_unusual(stacker, batch, rows[i], slots[i]);
        }
    }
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
    if (stacker->dictionary != selection->batch->dictionary) {
        stacker_settle(stacker);
        take_up(stacker, selection->batch);
    }
    for (uint32_t done = 0; done < selection->count; done += ROWS_AT_ONCE) {
        add_rows(stacker, selection->batch, selection->rows + done,
                 MIN(selection->count - done, ROWS_AT_ONCE));
    }
    if (stacker->profile->has_frames) {
        note_times(stacker, selection);
    }
    if (stacker->shared == NULL) {
        stacker_settle(stacker); /* A frame's dictionary goes with it. */
    }
}
