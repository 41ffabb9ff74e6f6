#include "collector/drain/waiting.h"

#include "collector/drain/pool_modules.h"
#include "collector/drain/records.h"

/* Enough to read symbol tables, for a collector that starts and finds a pool crowded. */
#define CROWDED_PATIENCE_NS (250 * NS_PER_MS)

struct waiting_page {
    uint64_t lease;
    size_t used;
    int64_t since_ns;
};

struct waiting {
    GArray *pages;     /* In lease order. */
    bool has_seen_end; /* A pass has begun since the program ended. */

    /* Of the pass under way. */
    GArray *before;
    guint next; /* In `before`. */
    enum waiting_pass pass;
    int64_t now_ns;
    int64_t since_ns; /* Of the page in hand. */
    int64_t patience_ns;
};

struct waiting *waiting_new(void)
{
    struct waiting *waiting = g_new0(struct waiting, 1);
    waiting->pages = g_array_new(false, false, sizeof(struct waiting_page));
    waiting->before = g_array_new(false, false, sizeof(struct waiting_page));
    return waiting;
}

void waiting_free(struct waiting *waiting)
{
    if (waiting != NULL) {
        g_array_unref(waiting->pages);
        g_array_unref(waiting->before);
        g_free(waiting);
    }
}

unsigned waiting_count(const struct pool_file *pool)
{
    return pool->waiting == NULL ? 0 : pool->waiting->pages->len;
}

bool waiting_has_older(const struct pool_file *pool, int64_t time_ns)
{
    for (unsigned i = 0; i < waiting_count(pool); i++) {
        if (g_array_index(pool->waiting->pages, struct waiting_page, i).since_ns <= time_ns) {
            return true;
        }
    }
    return false;
}

/* Names are not worth a running program's events. */
static int64_t patience_ns(const struct pool_file *pool, enum waiting_pass pass)
{
    uint64_t pages = pool->identity.block_count * POOL_PAGES_PER_BLOCK;
    unsigned held = pool->is_alive ? waiting_count(pool) : 0;
    if (pass == WAITING_LAST || (pass == WAITING_FILLING && held > pages / 4)) {
        return 0;
    }
    return held > pages / 2 ? CROWDED_PATIENCE_NS : SOURCE_PATIENCE_NS;
}

void waiting_begin(struct pool_file *pool, enum waiting_pass pass, int64_t now_ns)
{
    struct waiting *waiting = pool->waiting;
    if (waiting == NULL) {
        return;
    }
    /* A JIT may write its map at any time, and as it exits. */
    if (pool->is_alive ? pass != WAITING_AGAIN : !waiting->has_seen_end) {
        pool_modules_refresh_jit(pool->modules);
    }
    *waiting = (struct waiting){
        .pages = waiting->before,
        .has_seen_end = !pool->is_alive,
        .before = waiting->pages,
        .pass = pass,
        .now_ns = now_ns,
        .patience_ns = patience_ns(pool, pass),
    };
    g_array_set_size(waiting->pages, 0);
}

static const struct waiting_page *find_before(struct waiting *waiting, uint64_t lease)
{
    for (; waiting->next < waiting->before->len; waiting->next++) {
        const struct waiting_page *page =
            &g_array_index(waiting->before, struct waiting_page, waiting->next);
        if (page->lease >= lease) {
            return page->lease == lease ? page : NULL;
        }
    }
    return NULL;
}

bool waiting_admits(struct pool_file *pool, struct page_lease lease, struct page_copy *page)
{
    struct waiting *waiting = pool->waiting;
    if (waiting == NULL) {
        return true;
    }
    const struct waiting_page *before = find_before(waiting, lease.lease);
    waiting->since_ns = before == NULL ? waiting->now_ns : before->since_ns;
    if (waiting->pass != WAITING_AGAIN || !pool->is_alive) {
        return true;
    }
    page->used = before == NULL ? 0 : MIN(page->used, before->used);
    return page->cursor < page->used;
}

static bool ask_for_record(struct pool_file *pool, const struct pool_record *record)
{
    bool is_to_come = false;
    struct record_field field;
    for (size_t at = pool_fixed_bytes(record->type); record_next_field(record, &at, &field);) {
        if (field.tag == POOL_FIELD_STACK) {
            is_to_come |=
                pool_modules_ask(pool->modules, field.value.data,
                                 field.value.size / sizeof(uint64_t), pool->waiting->now_ns);
        }
    }
    return is_to_come;
}

bool waiting_holds(struct pool_file *pool, struct page_lease lease, const struct page_copy *page)
{
    struct waiting *waiting = pool->waiting;
    /* A .NET process's tracer has named what can be. */
    if (waiting == NULL || pool->dotnet != NULL) {
        return false;
    }
    bool is_to_come = false;
    for (const struct pool_record *event = NULL; (event = pages_next_event(page, event)) != NULL;) {
        if (event->type == POOL_SAMPLE) {
            is_to_come |= ask_for_record(pool, event);
        }
    }
    if (!is_to_come || waiting->now_ns - waiting->since_ns >= waiting->patience_ns) {
        return false;
    }
    struct waiting_page held = {lease.lease, page->used, waiting->since_ns};
    g_array_append_val(waiting->pages, held);
    return true;
}

void waiting_end(struct pool_file *pool)
{
    if (pool->waiting != NULL) {
        pool_modules_start(pool->modules, pool->waiting->now_ns);
    }
}
