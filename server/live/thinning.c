#include "server/live/thinning.h"

static bool is_urgent(const struct batch *batch, uint32_t row)
{
    const Tailrace__Dictionary__Type *type =
        batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
    return type->kind == TAILRACE__KIND__KIND_LOSS || type->unfinished;
}

/* Moves the picked rows to the front of `matches`. */
static void pick(struct thinning *thinning, struct throttle *throttle, uint32_t *matches)
{
    bool *urgent = g_new(bool, thinning->match_count);
    for (uint32_t i = 0; i < thinning->match_count; i++) {
        urgent[i] = is_urgent(thinning->batch, matches[i]);
    }
    thinning->picks = g_renew(uint32_t, thinning->picks, thinning->match_count);
    thinning->count = throttle_pick(throttle, urgent, thinning->match_count, thinning->picks);
    g_free(urgent);
    for (uint32_t i = 0; i < thinning->count; i++) {
        matches[i] = matches[thinning->picks[i]];
    }
    thinning->rows = matches;
}

static void match(struct thinning *thinning, struct throttle *throttle, struct filter *filter,
                  int64_t from_ns, uint32_t *matches, uint32_t first_row)
{
    thinning->match_count = filter_select(filter, thinning->batch, from_ns, INT64_MAX, matches);
    while (thinning->match_count > 0 && matches[0] < first_row) {
        matches++;
        thinning->match_count--;
    }
    thinning->count = 0;
    if (thinning->match_count > 0) {
        pick(thinning, throttle, matches);
    }
}

static bool decode_and_match(struct thinning *thinning, struct throttle *throttle,
                             struct filter *filter, int64_t from_ns, struct bench *bench,
                             struct store_entry *entry, struct error *err)
{
    struct batch_parts parts = *filter_parts(filter);
    parts.columns |= BATCH_PART(BATCH_TYPE);
    parts.columns |= entry->header.first_ns < from_ns ? BATCH_PART(BATCH_TIME) : 0;
    thinning->batch = store_decode(bench->reader, entry, &parts, err);
    if (thinning->batch == NULL) {
        return false;
    }
    match(thinning, throttle, filter, from_ns, bench->rows, entry->row);
    if (thinning->count > 0) {
        parts = (struct batch_parts){
            .is_all = true, .rows = thinning->rows, .row_count = thinning->count};
        thinning->batch = store_decode(bench->reader, entry, &parts, err);
    }
    return thinning->batch != NULL;
}

bool thinning_select(struct thinning *thinning, struct throttle *throttle, struct filter *filter,
                     int64_t from_ns, struct bench *bench, struct store_entry *entry,
                     struct error *err)
{
    if (throttle_is_empty(throttle) && filter_matches_all(filter) &&
        entry->header.first_ns >= from_ns) {
        thinning->match_count = entry->header.events - entry->row;
        return true;
    }
    if (thinning->batch != NULL) {
        match(thinning, throttle, filter, from_ns, bench->rows, entry->row);
        return true;
    }
    bool was_hole = entry->is_hole;
    bool done = decode_and_match(thinning, throttle, filter, from_ns, bench, entry, err);
    /* A damaged column has turned the entry into one loss event, which the picks do not fit. */
    if (done && entry->is_hole && !was_hole) {
        done = decode_and_match(thinning, throttle, filter, from_ns, bench, entry, err);
    }
    return done;
}

void thinning_settle(const struct thinning *thinning, struct throttle *throttle, uint32_t sent)
{
    uint32_t passed = sent < thinning->count ? thinning->picks[sent] : thinning->match_count;
    throttle_spend(throttle, sent, passed - sent);
}

void thinning_clear(struct thinning *thinning)
{
    g_clear_pointer(&thinning->picks, g_free);
}
