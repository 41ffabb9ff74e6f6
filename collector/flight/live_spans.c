#include "collector/flight/live_spans.h"

#include "collector/drain/open_spans.h"

static void hand_over(struct batch_builder *builder, live_spans_visitor *visit, void *context)
{
    if (batch_builder_count(builder) > 0) {
        visit(context, batch_builder_view(builder));
        batch_builder_clear(builder);
    }
}

static bool is_running(const struct pool_file *pool)
{
    return pool->header != NULL && pool->is_alive && !pool->is_done && pool->state == POOL_READY;
}

/* NULL for none. */
static GArray *find_in(struct pool_file *pool, const uint64_t *now_ticks)
{
    if (!is_running(pool)) {
        return NULL;
    }
    g_autoptr(GArray) spans = open_spans_find_live(pool, now_ticks[pool->identity.clock]);
    if (spans->len == 0) {
        return NULL;
    }
    /* The spans of a program that has just died would seem to go on. */
    pool_file_inspect(pool);
    return is_running(pool) ? g_steal_pointer(&spans) : NULL;
}

void live_spans_visit(struct drain *drain, struct batch_builder *builder, live_spans_visitor *visit,
                      void *context)
{
    struct decoder *decoder = drain->harvest.decoder;
    uint64_t now_ticks[POOL_CLOCKS];
    for (int clock = 0; clock < POOL_CLOCKS; clock++) {
        now_ticks[clock] = pool_ticks(clock);
    }
    timebase_observe(drain->harvest.outbox->timebase);
    const GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[i];
        g_autoptr(GArray) spans = find_in(pool, now_ticks);
        if (spans == NULL) {
            continue;
        }
        decoder_begin(decoder, pool);
        for (guint j = 0; j < spans->len; j++) {
            const struct open_span *open = &g_array_index(spans, struct open_span, j);
            decoder_copy_open_span(decoder, builder, open->thread, open->span,
                                   now_ticks[pool->identity.clock]);
            if (batch_builder_is_full(builder)) {
                hand_over(builder, visit, context);
            }
        }
    }
    hand_over(builder, visit, context);
}
