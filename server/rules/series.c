#include "server/rules/series.h"

#include "common/base/hash.h"
#include "server/rules/labels.h"

enum {
    LINE_BYTES = 72, /* About what a line of the page takes, besides its rule and labels. */
    OTHER_LINES = 3, /* The sum, the count and the unmeasured. */
};

struct series_table {
    struct series_page *page;
    size_t bytes; /* Its part of the page. */
    size_t line_bytes;
    size_t bucket_count;
    size_t max_series;
    GPtrArray *list; /* The oldest first. */
    GHashTable *by_labels;
    struct series *overflow;
    uint64_t retired;
    int64_t idlest_ns; /* None was last seen before it. */
};

static struct series *series_new(const struct series_table *table, const char *labels)
{
    struct series *series = g_malloc0(sizeof *series + table->bucket_count * sizeof(uint64_t));
    series->labels = g_strdup(labels);
    return series;
}

static void series_free(struct series *series)
{
    g_free(series->labels);
    g_free(series);
}

static size_t page_bytes(const struct series_table *table, const char *labels)
{
    return (table->bucket_count + OTHER_LINES) * (table->line_bytes + strlen(labels));
}

static struct series *add(struct series_table *table, const char *labels, int64_t seen_ns)
{
    struct series *series = series_new(table, labels);
    series->seen_ns = seen_ns;
    g_ptr_array_add(table->list, series);
    g_hash_table_insert(table->by_labels, series->labels, series);
    table->bytes += page_bytes(table, labels);
    table->page->bytes += page_bytes(table, labels);
    table->idlest_ns = MIN(table->idlest_ns, seen_ns);
    return series;
}

/* The caller takes it off the list. */
static void release(struct series_table *table, struct series *series)
{
    g_hash_table_remove(table->by_labels, series->labels);
    table->bytes -= page_bytes(table, series->labels);
    table->page->bytes -= page_bytes(table, series->labels);
    table->page->releases++;
    series_free(series);
}

struct series_table *series_table_new(struct series_page *page, const char *rule_name,
                                      size_t bucket_count, size_t max_series)
{
    struct series_table *table = g_new(struct series_table, 1);
    *table = (struct series_table){
        .page = page,
        .line_bytes = LINE_BYTES + strlen(rule_name),
        .bucket_count = bucket_count,
        .max_series = max_series,
        .list = g_ptr_array_new(),
        .by_labels = g_hash_table_new(hash_str, g_str_equal),
        .idlest_ns = INT64_MAX,
    };
    table->overflow = series_new(table, RULE_OVERFLOW_LABELS);
    return table;
}

void series_table_free(struct series_table *table)
{
    for (size_t i = 0; i < table->list->len; i++) {
        release(table, table->list->pdata[i]);
    }
    g_ptr_array_unref(table->list);
    g_hash_table_unref(table->by_labels);
    series_free(table->overflow);
    g_free(table);
}

struct series *series_table_find(struct series_table *table, const char *labels, int64_t now_ns)
{
    struct series *series = g_hash_table_lookup(table->by_labels, labels);
    if (series != NULL) {
        return series;
    }
    if (table->list->len >= table->max_series) {
        return table->overflow;
    }
    struct series_page *page = table->page;
    /* A rule leaves free as much as it has, so that a greedy one cannot starve the next. */
    if (labels[0] != '\0' &&
        page->bytes + table->bytes + page_bytes(table, labels) > page->bytes_max) {
        page->was_short = true;
        return table->overflow;
    }
    return add(table, labels, now_ns);
}

const struct series *series_table_overflow(const struct series_table *table)
{
    return table->overflow;
}

static uint64_t sum_counts(const uint64_t *counts, size_t bucket_count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < bucket_count; i++) {
        sum += counts[i];
    }
    return sum;
}

/* Their counts do not go to the overflow series, where they would look like a burst. */
bool series_table_retire(struct series_table *table, int64_t now_ns)
{
    int64_t idle_ns = now_ns - SERIES_IDLE_NS;
    if (table->idlest_ns > idle_ns) {
        return false;
    }
    table->idlest_ns = INT64_MAX;
    size_t before = table->list->len;
    size_t kept = 0;
    for (size_t i = 0; i < before; i++) {
        struct series *series = table->list->pdata[i];
        bool has_labels = series->labels[0] != '\0';
        if (has_labels && series->seen_ns <= idle_ns) {
            table->retired += series->unmeasured + sum_counts(series->counts, table->bucket_count);
            release(table, series);
        } else {
            table->list->pdata[kept++] = series;
            table->idlest_ns = MIN(table->idlest_ns, has_labels ? series->seen_ns : INT64_MAX);
        }
    }
    g_ptr_array_set_size(table->list, (int)kept);
    return kept < before;
}

/* Saving. */

uint64_t series_saved_events(const Tailrace__RuleCounts__Series *saved)
{
    return saved->unmeasured + sum_counts(saved->counts, saved->n_counts);
}

static Tailrace__RuleCounts__Series *save_series(const struct series *series, size_t bucket_count)
{
    Tailrace__RuleCounts__Series *saved = g_new(Tailrace__RuleCounts__Series, 1);
    tailrace__rule_counts__series__init(saved);
    saved->labels = g_strdup(series->labels);
    saved->n_counts = bucket_count;
    saved->counts = g_memdup2(series->counts, bucket_count * sizeof(uint64_t));
    saved->unmeasured = series->unmeasured;
    saved->sum_low = (uint64_t)series->sum;
    saved->sum_high = (int64_t)(series->sum >> 64);
    saved->real_sum = series->real_sum;
    saved->seen_ns = series->seen_ns;
    return saved;
}

void series_table_save(const struct series_table *table, Tailrace__RuleCounts *counts)
{
    counts->n_series = table->list->len;
    counts->series = g_new(Tailrace__RuleCounts__Series *, counts->n_series);
    for (size_t i = 0; i < counts->n_series; i++) {
        counts->series[i] = save_series(table->list->pdata[i], table->bucket_count);
    }
    if (table->overflow->unmeasured + sum_counts(table->overflow->counts, table->bucket_count) >
        0) {
        counts->overflow = save_series(table->overflow, table->bucket_count);
    }
    counts->retired = table->retired;
}

static void load_series(struct series *series, const Tailrace__RuleCounts__Series *saved)
{
    memcpy(series->counts, saved->counts, saved->n_counts * sizeof(uint64_t));
    series->unmeasured = saved->unmeasured;
    series->sum = series_saved_sum(saved);
    series->real_sum = saved->real_sum;
}

bool series_table_load(struct series_table *table, const Tailrace__RuleCounts *counts)
{
    bool fits = counts->overflow == NULL || counts->overflow->n_counts == table->bucket_count;
    for (size_t i = 0; i < counts->n_series; i++) {
        fits = fits && counts->series[i]->n_counts == table->bucket_count;
    }
    if (!fits) {
        return false;
    }
    for (size_t i = 0; i < counts->n_series; i++) {
        const Tailrace__RuleCounts__Series *saved = counts->series[i];
        load_series(add(table, saved->labels, saved->seen_ns), saved);
    }
    if (counts->overflow != NULL) {
        load_series(table->overflow, counts->overflow);
    }
    table->retired = counts->retired;
    return true;
}
