#include "server/query/entries.h"

#include "server/query/groups.h"
#include "server/query/keys.h"
#include "server/query/walk.h"

struct entry {
    uint64_t count;
    uint64_t last_list; /* The one that counted it last. */
};

struct lane {
    struct allowance allowance;
    struct keys *keys; /* NULL until it has had events. */
    GArray *entries;   /* For each of its numbers. */
    GArray *uses;      /* Of each list of the batch at hand. Zeros between batches. */
    uint64_t lists;
};

struct entries {
    struct query *query;
    const struct named_field *field;
    enum batch_column column;
    struct lane lanes[WORKERS_LANES_MAX];
};

struct entries *entries_new(struct query *query, const struct named_field *field)
{
    struct entries *entries = g_new0(struct entries, 1);
    entries->query = query;
    entries->field = field;
    entries->column = field->field == FIELD_STACK ? BATCH_STACK : BATCH_SPANS;
    return entries;
}

void entries_free(struct entries *entries)
{
    for (struct lane *lane = entries->lanes; lane < entries->lanes + WORKERS_LANES_MAX; lane++) {
        keys_free(lane->keys);
        g_clear_pointer(&lane->entries, g_array_unref);
        g_clear_pointer(&lane->uses, g_array_unref);
    }
    g_free(entries);
}

static void count_list(struct lane *lane, const struct batch *batch, enum batch_column column,
                       uint64_t index, uint32_t uses)
{
    const Tailrace__Dictionary *dictionary = batch->dictionary;
    const Tailrace__Dictionary__List *list =
        column == BATCH_STACK ? dictionary->stacks[index] : dictionary->span_lists[index];
    lane->lists++;
    for (size_t i = 0; i < list->n_items; i++) {
        uint32_t item = list->items[i];
        uint32_t number = keys_number_string(
            lane->keys, batch, column == BATCH_STACK ? dictionary->frames[item]->function : item);
        if (number >= lane->entries->len) {
            g_array_set_size(lane->entries, number + 1);
        }
        struct entry *entry = &g_array_index(lane->entries, struct entry, number);
        entry->count += entry->last_list == lane->lists ? 0 : uses;
        entry->last_list = lane->lists;
    }
}

static bool visit(void *context, size_t lane_number, const struct selection *selection,
                  struct error *err)
{
    struct entries *entries = context;
    struct lane *lane = &entries->lanes[lane_number];
    const struct batch *batch = selection->batch;
    if (lane->keys == NULL) {
        lane->allowance.query = entries->query;
        lane->keys = keys_new(entries->field, &lane->allowance);
        lane->entries = g_array_new(FALSE, TRUE, sizeof(struct entry));
        lane->uses = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    }
    keys_begin(lane->keys, batch);
    size_t list_count = MAX(batch->dictionary->n_stacks, batch->dictionary->n_span_lists);
    uint32_t *uses =
        (uint32_t *)g_array_set_size(lane->uses, MAX(lane->uses->len, list_count))->data;
    const uint64_t *indexes = batch->columns[entries->column];
    for (uint32_t i = 0; i < selection->count; i++) {
        uses[indexes[selection->rows[i]]]++;
    }
    for (uint32_t i = 0; i < selection->count; i++) {
        uint64_t index = indexes[selection->rows[i]];
        if (uses[index] > 0) {
            count_list(lane, batch, entries->column, index, uses[index]);
            uses[index] = 0;
        }
    }
    return groups_check_count(keys_count(lane->keys) - 1, err) &&
           allowance_check(&lane->allowance, err);
}

static int compare_json(const void *a, const void *b)
{
    struct text left = ((const struct counted_value *)a)->json;
    struct text right = ((const struct counted_value *)b)->json;
    /* No JSON string is the start of another. */
    return memcmp(left.data, right.data, MIN(left.size, right.size));
}

static int compare_counts(const void *a, const void *b)
{
    uint64_t left = ((const struct counted_value *)a)->count;
    uint64_t right = ((const struct counted_value *)b)->count;
    return left != right ? (left < right) - (left > right) : compare_json(a, b);
}

/* Adds up those that several lanes have. */
static void merge_equal(GArray *list)
{
    g_array_sort(list, compare_json);
    struct counted_value *values = (struct counted_value *)list->data;
    size_t kept = 0;
    for (size_t i = 0; i < list->len; i++) {
        if (kept > 0 && text_equal(values[kept - 1].json, values[i].json)) {
            values[kept - 1].count += values[i].count;
        } else {
            values[kept++] = values[i];
        }
    }
    g_array_set_size(list, kept);
}

bool entries_count(struct entries *entries, struct bench *bench, GArray *list, struct error *err)
{
    struct visitor visitor = {
        .context = entries, .parts = {.columns = BATCH_PART(entries->column)}, .visit = visit};
    if (!walk_events(entries->query, bench, &visitor, err)) {
        return false;
    }
    for (struct lane *lane = entries->lanes; lane < entries->lanes + WORKERS_LANES_MAX; lane++) {
        for (uint32_t i = KEY_MISSING + 1; lane->keys != NULL && i < lane->entries->len; i++) {
            struct counted_value value = {keys_json(lane->keys, i),
                                          g_array_index(lane->entries, struct entry, i).count};
            g_array_append_val(list, value);
        }
    }
    merge_equal(list);
    g_array_sort(list, compare_counts);
    return groups_check_count(list->len, err);
}

bool entries_have_events(const struct entries *entries)
{
    bool has = false;
    for (size_t lane = 0; lane < WORKERS_LANES_MAX; lane++) {
        has |= entries->lanes[lane].keys != NULL;
    }
    return has;
}
