#include "collector/drain/harvest.h"

#include "collector/drain/open_spans.h"
#include "collector/drain/watch.h"
#include "common/base/clock.h"
#include "common/base/log.h"

static const char *counter_name(int counter)
{
    int cause = loss_of_pool_counter(counter);
    return cause == LOSS_OTHER ? "unknown" : loss_name(cause);
}

static bool make_room(struct harvest *harvest, struct error *err)
{
    if (!outbox_is_full(harvest->outbox)) {
        return true;
    }
    if (!outbox_commit(harvest->outbox, SPOOL_EVENTS, err)) {
        return false;
    }
    return !harvest_is_overdue(harvest, clock_steady_ns()) ||
           error_set(err, ERROR_BUSY, "the time for draining is up");
}

static struct note_pool *part_of(struct harvest *harvest, struct pool_file *pool)
{
    return note_pool(harvest->outbox->note, pool);
}

static enum pool_life life_told(const struct pool_file *pool)
{
    return pool->dotnet != NULL ? atomic_load(&pool->dotnet->life) : POOL_LIFE_UNTOLD;
}

static void add_start(struct harvest *harvest, struct pool_file *pool)
{
    if (pool->header->ledger.started != 0) {
        return;
    }
    const struct pool_identity *identity = &pool->identity;
    struct event_attr warning = {text_of("warning"),
                                 {.type = VALUE_STRING, .string = text_of(identity->warning)}};
    struct event start = {.kind = EVENT_MARK, .name = text_of("process.start"), .attrs = &warning};
    if (identity->warning[0] != '\0') {
        log_warn("'%s' says: %s", identity->service, identity->warning);
        start.attr_count = 1;
    }
    if (!pool->is_attached || life_told(pool) != POOL_LIFE_UNTOLD) {
        decoder_add_own(harvest->decoder, start, identity->anchor_ticks);
    }
    part_of(harvest, pool)->ledger.started = 1;
}

static bool add_pages(struct harvest *harvest, struct pool_file *pool, bool may_stream,
                      struct error *err)
{
    pages_list(pool, harvest->leases);
    pool->used_pages = harvest->leases->len;
    bool was_busy = false;
    for (guint i = 0; i < harvest->leases->len; i++) {
        struct page_lease lease = g_array_index(harvest->leases, struct page_lease, i);
        struct page_copy page;
        pages_peek(pool, lease, &page);
        if (!waiting_admits(pool, lease, &page)) {
            continue;
        }
        if (page.cursor == page.used) {
            /* With nothing to spool, it needs no note to be freed. */
            if (page.is_closed) {
                pages_advance(pool, lease, page.cursor);
                pages_announce_freed(pool);
            }
            continue;
        }
        was_busy = true;
        pages_copy(pool, lease, &page);
        if (waiting_holds(pool, lease, &page)) {
            continue;
        }
        do {
            if (!make_room(harvest, err)) {
                return false;
            }
            page.cursor = decoder_add_page(harvest->decoder, &page);
            note_page(part_of(harvest, pool), lease, page.cursor);
            if (!may_stream && batch_builder_count(harvest->outbox->builder) > 0) {
                return error_set(err, ERROR_BUSY, "the pool has events for the spool");
            }
        } while (page.cursor < page.used);
    }
    if (was_busy) {
        pool->is_resident = true;
    } else {
        pool_file_rest(pool);
    }
    return true;
}

static void add_losses(struct harvest *harvest, struct pool_file *pool)
{
    /* Read first, so that whatever is lost unseen is lost after it. */
    uint64_t now_ticks = pool_ticks(pool->identity.clock);
    bool is_lossless = pool->is_alive;
    for (int cause = 0; cause < POOL_LOSSES; cause++) {
        uint64_t lost = pool_file_lost(pool, cause);
        uint64_t reported = pool->header->ledger.reported[cause];
        if (lost > reported) {
            int64_t count = (int64_t)(lost - reported);
            struct event loss = cause == POOL_LOSS_EVENTPIPE_CUT
                                    ? event_loss_of_at_least(counter_name(cause), count, 0)
                                    : event_loss(counter_name(cause), count, 0);
            decoder_add_loss(harvest->decoder, loss, pool->lossless_ticks,
                             pool_file_last_loss_ticks(pool));
            part_of(harvest, pool)->ledger.reported[cause] = lost;
            is_lossless = false;
        }
    }
    if (is_lossless) {
        pool->lossless_ticks = now_ticks;
    }
}

static uint64_t last_sign_of_life(struct harvest *harvest, struct pool_file *pool,
                                  const GArray *open_spans)
{
    const uint64_t signs[] = {
        pool->identity.anchor_ticks,
        part_of(harvest, pool)->ledger.alive_ticks,
        atomic_load(&pool->header->exit_ticks),
        pool_file_last_loss_ticks(pool),
    };
    uint64_t last = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
        last = MAX(last, signs[i]);
    }
    for (guint i = 0; i < open_spans->len; i++) {
        last = MAX(last, g_array_index(open_spans, struct open_span, i).span->ticks);
    }
    return last;
}

/* While its program lives, a garbled page may still be mended by the next record. */
static void add_garbled_pages(struct harvest *harvest, struct pool_file *pool)
{
    uint64_t garbled = 0;
    pages_list(pool, harvest->leases);
    for (guint i = 0; i < harvest->leases->len; i++) {
        struct page_copy page;
        pages_peek(pool, g_array_index(harvest->leases, struct page_lease, i), &page);
        garbled += page.is_garbled;
    }
    if (garbled > 0) {
        decoder_add_damage(harvest->decoder, garbled);
    }
}

static void add_exit(struct harvest *harvest, struct pool_file *pool, uint64_t ticks)
{
    add_garbled_pages(harvest, pool);
    enum pool_life life = life_told(pool);
    bool is_clean = pool->is_attached ? life == POOL_LIFE_EXITED : pool_file_exit_is_clean(pool);
    struct event_attr clean = {text_of("clean"), {.type = VALUE_BOOL, .integer = is_clean}};
    struct event exit = {
        .kind = EVENT_MARK, .name = text_of("process.exit"), .attrs = &clean, .attr_count = 1};
    if (!pool->is_attached || life == POOL_LIFE_EXITED || life == POOL_LIFE_DIED) {
        decoder_add_own(harvest->decoder, exit, ticks);
        harvest->outbox->has_unclean_exit |= !is_clean;
    }
    struct note_pool *part = part_of(harvest, pool);
    part->ledger.ended = POOL_MAGIC;
    part->is_done = true;
}

static bool add_end(struct harvest *harvest, struct pool_file *pool, struct error *err)
{
    g_autoptr(GArray) open_spans = open_spans_find(pool);
    uint64_t end_ticks = last_sign_of_life(harvest, pool, open_spans);
    for (uint64_t i = pool->header->ledger.open_spans; i < open_spans->len; i++) {
        if (!make_room(harvest, err)) {
            return false;
        }
        const struct open_span *open = &g_array_index(open_spans, struct open_span, i);
        decoder_add_open_span(harvest->decoder, open->thread, open->span, end_ticks);
        part_of(harvest, pool)->ledger.open_spans = i + 1;
    }
    add_exit(harvest, pool, end_ticks);
    return true;
}

/* Returns whether the pool has events to look for. */
static bool begin(struct harvest *harvest, struct pool_file *pool)
{
    decoder_begin(harvest->decoder, pool);
    if (pool->state == POOL_ABANDONED ||
        (pool->header != NULL && pool->header->ledger.ended == POOL_MAGIC)) {
        pool->is_done = true;
    }
    return !pool->is_done && pool->header != NULL;
}

static void end_if_damaged(struct harvest *harvest, struct pool_file *pool)
{
    if (!pool->is_done && (pool->state == POOL_DAMAGED || pool->map.has_faulted)) {
        log_warn("the pool '%s' is damaged or was cut short; deleting it", pool->name);
        decoder_add_damage(harvest->decoder, 1);
        part_of(harvest, pool)->is_done = true;
    }
}

static bool add_all(struct harvest *harvest, struct pool_file *pool, enum waiting_pass pass,
                    struct error *err)
{
    add_start(harvest, pool);
    if (pass != WAITING_AGAIN) {
        pool->drained_leases = atomic_load(&pool->header->leases);
    }
    waiting_begin(pool, pass, clock_steady_ns());
    bool has_room = add_pages(harvest, pool, true, err);
    waiting_end(pool);
    if (!has_room) {
        return false;
    }
    add_losses(harvest, pool);
    bool is_spent = !pool->is_alive && waiting_count(pool) == 0;
    if (pool->profile != NULL && (pool->is_alive || is_spent)) {
        watch_harvest(harvest->decoder, harvest->outbox, pool);
    }
    return !is_spent || add_end(harvest, pool, err);
}

bool harvest_pool(struct harvest *harvest, struct pool_file *pool, enum waiting_pass pass,
                  struct error *err)
{
    if (!make_room(harvest, err) || (begin(harvest, pool) && !add_all(harvest, pool, pass, err))) {
        return false;
    }
    end_if_damaged(harvest, pool);
    return true;
}

void harvest_flight(struct harvest *harvest, struct pool_file *pool, enum waiting_pass pass)
{
    if (!begin(harvest, pool)) {
        return;
    }
    struct error ignored;
    pool->drained_leases = atomic_load(&pool->header->leases);
    waiting_begin(pool, pass, clock_steady_ns());
    if (add_pages(harvest, pool, false, &ignored)) {
        (void)outbox_commit(harvest->outbox, SPOOL_EVENTS, &ignored);
    } else {
        outbox_drop(harvest->outbox);
    }
    waiting_end(pool);
}

static uint64_t count_waiting_records(struct harvest *harvest, struct pool_file *pool)
{
    uint64_t events = 0;
    pages_list(pool, harvest->leases);
    for (guint i = 0; i < harvest->leases->len; i++) {
        struct page_lease lease = g_array_index(harvest->leases, struct page_lease, i);
        struct page_copy page;
        pages_peek(pool, lease, &page);
        pages_copy(pool, lease, &page);
        for (const struct pool_record *event = NULL;
             (event = pages_next_event(&page, event)) != NULL;) {
            events++;
        }
    }
    return events;
}

static uint64_t count_waiting(struct harvest *harvest, struct pool_file *pool,
                              const GArray *open_spans)
{
    uint64_t spooled_spans = MIN(pool->header->ledger.open_spans, open_spans->len);
    return count_waiting_records(harvest, pool) + open_spans->len - spooled_spans;
}

void harvest_give_up(struct harvest *harvest, struct pool_file *pool)
{
    if (begin(harvest, pool)) {
        add_start(harvest, pool);
        add_losses(harvest, pool);
        g_autoptr(GArray) open_spans = open_spans_find(pool);
        uint64_t end_ticks = last_sign_of_life(harvest, pool, open_spans);
        uint64_t lost = count_waiting(harvest, pool, open_spans);
        if (lost > 0) {
            decoder_add_loss(harvest->decoder, event_loss(SPOOL_FULL_LOSS, (int64_t)lost, 0), 0,
                             end_ticks);
        }
        add_exit(harvest, pool, end_ticks);
    }
    end_if_damaged(harvest, pool);
}

uint64_t harvest_count(struct harvest *harvest, struct pool_file *pool)
{
    if (!begin(harvest, pool)) {
        return !pool->is_done && pool->state == POOL_DAMAGED;
    }
    g_autoptr(GArray) open_spans = open_spans_find(pool);
    uint64_t events = count_waiting(harvest, pool, open_spans);
    for (int cause = 0; cause < POOL_LOSSES; cause++) {
        events += pool_file_unreported(pool, cause);
    }
    return events;
}
