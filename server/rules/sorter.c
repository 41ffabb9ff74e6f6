#include "server/rules/sorter.h"

#include "server/query/keys.h"
#include "server/query/numbering.h"
#include "server/rules/labels.h"

enum {
    /* Past this it starts afresh, since a field may have any number of values. */
    MEMORY_BYTES_MAX = 2 << 20
};

struct sorter {
    const struct rule_settings *settings;
    struct series_table *table;
    const struct series_page *page;
    GString *labels;
    struct json_tree *tree;
    GArray *groups; /* For each selected event, as are the next. */
    GArray *numbers;

    /* What it has met. An event's first two keys make a pair, whose number makes one with the next
     * key, and the last number is its group. */
    uint64_t releases; /* The page's, when it started. */
    struct allowance allowance;
    struct keys *keys[RULE_BY_MAX];
    struct numbering pairs[RULE_BY_MAX]; /* For each key but the first. */
    GPtrArray *series;                   /* Of each group; NULL until it has had an event. */
};

static void start(struct sorter *sorter)
{
    sorter->releases = sorter->page->releases;
    sorter->allowance = ALLOWANCE_UNLIMITED;
    for (size_t i = 0; i < sorter->settings->by_count; i++) {
        sorter->keys[i] = keys_new(&sorter->settings->by[i], &sorter->allowance);
    }
    sorter->series = g_ptr_array_new();
}

static void forget(struct sorter *sorter)
{
    for (size_t i = 0; i < sorter->settings->by_count; i++) {
        keys_free(sorter->keys[i]);
        numbering_release(&sorter->pairs[i]);
    }
    g_ptr_array_unref(sorter->series);
}

struct sorter *sorter_new(const struct rule_settings *settings, struct series_table *table,
                          const struct series_page *page)
{
    struct sorter *sorter = g_new(struct sorter, 1);
    *sorter = (struct sorter){
        .settings = settings,
        .table = table,
        .page = page,
        .labels = g_string_new(NULL),
        .tree = json_tree_new(1),
        .groups = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    start(sorter);
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    forget(sorter);
    g_string_free(sorter->labels, TRUE);
    json_tree_free(sorter->tree);
    g_array_unref(sorter->groups);
    g_array_unref(sorter->numbers);
    g_free(sorter);
}

static const uint32_t *find_groups(struct sorter *sorter, const struct selection *selection)
{
    size_t count = selection->count;
    uint32_t *groups = (uint32_t *)g_array_set_size(sorter->groups, count)->data;
    if (sorter->settings->by_count == 0) {
        g_ptr_array_set_size(sorter->series, 1);
        return memset(groups, 0, count * sizeof *groups);
    }
    keys_number(sorter->keys[0], selection, groups);
    uint32_t group_count = keys_count(sorter->keys[0]);
    for (size_t level = 1; level < sorter->settings->by_count; level++) {
        uint32_t *numbers = (uint32_t *)g_array_set_size(sorter->numbers, count)->data;
        struct numbering *pairs = &sorter->pairs[level];
        uint32_t before = pairs->count;
        keys_number(sorter->keys[level], selection, numbers);
        for (size_t i = 0; i < count; i++) {
            groups[i] = numbering_get(pairs, (uint64_t)groups[i] << 32 | numbers[i]);
        }
        group_count = pairs->count;
        (void)allowance_take(&sorter->allowance, (group_count - before) * NUMBERING_KEY_BYTES);
    }
    g_ptr_array_set_size(sorter->series, (int)group_count);
    return groups;
}

static struct series *find_series(struct sorter *sorter, uint32_t group, int64_t now_ns)
{
    struct text values[RULE_BY_MAX];
    for (size_t level = sorter->settings->by_count; level-- > 0;) {
        uint64_t pair = level == 0 ? group : sorter->pairs[level].keys[group];
        values[level] = keys_json(sorter->keys[level], (uint32_t)pair);
        group = pair >> 32;
    }
    rule_labels_append(g_string_truncate(sorter->labels, 0), sorter->settings, values,
                       sorter->tree);
    return series_table_find(sorter->table, sorter->labels->str, now_ns);
}

/* Returns whether any overflowed. */
static bool sort(struct sorter *sorter, const struct selection *selection, int64_t now_ns,
                 struct series **found)
{
    /* A series that it knows may be gone, and what overflowed may fit now. */
    if (sorter->releases != sorter->page->releases || sorter->allowance.bytes > MEMORY_BYTES_MAX) {
        forget(sorter);
        start(sorter);
    }
    const uint32_t *groups = find_groups(sorter, selection);
    struct series **known = (struct series **)sorter->series->pdata;
    const struct series *overflow = series_table_overflow(sorter->table);
    bool has_overflowed = false;
    for (size_t i = 0, count = selection->count; i < count; i++) {
        struct series *series = known[groups[i]];
        if (G_UNLIKELY(series == NULL)) {
            series = known[groups[i]] = find_series(sorter, groups[i], now_ns);
        }
        series->seen_ns = now_ns;
        has_overflowed |= series == overflow;
        found[i] = series;
    }
    return has_overflowed;
}

void sorter_sort(struct sorter *sorter, const struct selection *selection, int64_t now_ns,
                 struct series **found)
{
    if (sort(sorter, selection, now_ns, found) && series_table_retire(sorter->table, now_ns)) {
        (void)sort(sorter, selection, now_ns, found);
    }
}
