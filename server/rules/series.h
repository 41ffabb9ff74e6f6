/* One rule's series: which label sets have one, and what each has counted. One thread at a time,
 * for all tables that share a page. */
#ifndef SERVER_RULES_SERIES_H
#define SERVER_RULES_SERIES_H

#include "common/base/clock.h"
#include "proto/kept.pb-c.h"

#include <glib.h>
#include <stdbool.h>

#define SERIES_IDLE_NS (NS_PER_SECOND * 60 * 60)

struct series {
    __int128 sum;
    double real_sum;
    int64_t seen_ns;
    uint64_t unmeasured;
    char *labels;
    uint64_t counts[]; /* For each bucket. */
};

/* The room on /metrics that all rules share. */
struct series_page {
    size_t bytes_max;
    size_t bytes;
    uint64_t releases; /* Grows whenever room is made. */
    bool was_short;    /* Set when a series does not fit. */
};

struct series_table;

/* Borrows the page. */
struct series_table *series_table_new(struct series_page *page, const char *rule_name,
                                      size_t bucket_count, size_t max_series);
void series_table_free(struct series_table *table);

/* Adds one if there is room, as there always is for no labels; else returns the overflow series.
 * The caller sets seen_ns. */
struct series *series_table_find(struct series_table *table, const char *labels, int64_t now_ns);
const struct series *series_table_overflow(const struct series_table *table);
/* Frees those with labels that were last seen SERIES_IDLE_NS ago. Returns whether there were any.
 * It is quick if there were none the last time. */
bool series_table_retire(struct series_table *table, int64_t now_ns);

/* Both are about `series`, `overflow` and `retired`. Loading needs an empty table, and fails if the
 * series have other buckets. */
void series_table_save(const struct series_table *table, Tailrace__RuleCounts *counts);
bool series_table_load(struct series_table *table, const Tailrace__RuleCounts *counts);

/* Measured or not. */
uint64_t series_saved_events(const Tailrace__RuleCounts__Series *saved);

static inline __int128 series_saved_sum(const Tailrace__RuleCounts__Series *saved)
{
    return (__int128)((unsigned __int128)(uint64_t)saved->sum_high << 64 | saved->sum_low);
}

#endif
