#include "server/live/matches.h"

static bool is_urgent(const struct batch *batch, uint32_t row)
{
    const Tailrace__Dictionary__Type *type =
        batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
    return type->kind == TAILRACE__KIND__KIND_LOSS || type->unfinished;
}

static void thin(struct matches *matches, struct throttle *throttle)
{
    bool *urgent = g_new(bool, matches->total);
    for (uint32_t i = 0; i < matches->total; i++) {
        urgent[i] = is_urgent(matches->batch, matches->rows[i]);
    }
    matches->picks = g_renew(uint32_t, matches->picks, matches->total);
    matches->count = throttle_pick(throttle, urgent, matches->total, matches->picks);
    g_free(urgent);
    for (uint32_t i = 0; i < matches->count; i++) {
        matches->rows[i] = matches->rows[matches->picks[i]];
    }
}

static void match(struct matches *matches, struct feed *feed, struct bench *bench,
                  const struct store_entry *entry)
{
    uint32_t count =
        filter_select(feed->filter, matches->batch, feed->from_ns, INT64_MAX, bench->rows);
    uint32_t had = 0;
    while (had < count && bench->rows[had] < entry->row) {
        had++;
    }
    matches->rows = bench->rows + had;
    matches->count = matches->total = count - had;
    if (feed_has_rate(feed) && matches->total > 0) {
        thin(matches, &feed->throttle);
    }
}

static bool decode_and_match(struct matches *matches, struct feed *feed, struct bench *bench,
                             struct store_entry *entry, struct error *err)
{
    struct batch_parts parts = *filter_parts(feed->filter);
    parts.columns |= BATCH_PART(BATCH_TYPE);
    parts.columns |= entry->header.first_ns < feed->from_ns ? BATCH_PART(BATCH_TIME) : 0;
    matches->batch = store_decode(bench->reader, entry, &parts, err);
    if (matches->batch == NULL) {
        return false;
    }
    match(matches, feed, bench, entry);
    if (matches->count > 0) {
        parts = (struct batch_parts){
            .is_all = true, .rows = matches->rows, .row_count = matches->count};
        matches->batch = store_decode(bench->reader, entry, &parts, err);
    }
    return matches->batch != NULL;
}

bool matches_need_whole(const struct feed *feed, const struct store_entry *entry)
{
    return !feed_has_rate(feed) || (entry->frame != NULL && !filter_matches_all(feed->filter));
}

bool matches_find(struct matches *matches, struct feed *feed, struct bench *bench,
                  struct store_entry *entry, struct error *err)
{
    if (feed_has_rate(feed) && throttle_is_empty(&feed->throttle) && feed_wants_all(feed, entry)) {
        matches->total = entry->header.events - entry->row;
        return true;
    }
    if (matches->batch != NULL) {
        match(matches, feed, bench, entry);
        return true;
    }
    bool was_hole = entry->is_hole;
    bool done = decode_and_match(matches, feed, bench, entry, err);
    /* A damaged column has turned the entry into one loss event, which the picks do not fit. */
    if (done && entry->is_hole && !was_hole) {
        done = decode_and_match(matches, feed, bench, entry, err);
    }
    return done;
}

void matches_settle(const struct matches *matches, struct feed *feed, uint32_t sent)
{
    if (feed_has_rate(feed)) {
        uint32_t passed = sent < matches->count ? matches->picks[sent] : matches->total;
        throttle_spend(&feed->throttle, sent, passed - sent);
    }
}

void matches_clear(struct matches *matches)
{
    g_clear_pointer(&matches->picks, g_free);
}
