#include "collector/flight/rationed_filter.h"

#include "common/base/clock.h"
#include "common/filter/filter.h"

/* No further regex begins on a batch after this long. */
#define BATCH_LIMIT_NS (100 * NS_PER_MS)
/* How far a filter may run ahead of its share. */
#define CREDIT_NS (2 * NS_PER_SECOND)

enum {
    /* About what draining costs. Only time beyond that counts. */
    FREE_NS_PER_EVENT = 50,
    /* All filters together get one part in so many of the time. */
    TIME_PARTS = 5,
};

struct rationed_filter {
    struct filter *filter;
    int64_t paid_ns;  /* When its share will have caught up with what it has used. */
    int64_t began_ns; /* The thread's CPU time at this batch's first regex; or 0. */
    bool is_cut_short;
};

static bool goes_on(void *context)
{
    struct rationed_filter *filter = context;
    int64_t now_ns = clock_thread_cpu_ns();
    if (filter->began_ns == 0) {
        filter->began_ns = now_ns;
    }
    filter->is_cut_short = now_ns - filter->began_ns > BATCH_LIMIT_NS;
    return !filter->is_cut_short;
}

struct rationed_filter *rationed_filter_new(const char *source, int64_t wall_ns, struct error *err)
{
    struct filter *parsed = filter_parse(source, wall_ns, NULL, err);
    if (parsed == NULL) {
        return NULL;
    }
    struct rationed_filter *filter = g_new0(struct rationed_filter, 1);
    filter->filter = parsed;
    filter_set_watch(parsed, goes_on, filter);
    return filter;
}

void rationed_filter_free(struct rationed_filter *filter)
{
    filter_free(filter->filter);
    g_free(filter);
}

bool rationed_filter_reads(const struct rationed_filter *filter, enum batch_column column)
{
    return (filter_parts(filter->filter)->columns & BATCH_PART(column)) != 0;
}

bool rationed_filter_select(struct rationed_filter *filter, const struct batch *batch,
                            unsigned sharers, int64_t steady_ns, GArray *rows)
{
    if (filter->paid_ns > steady_ns + CREDIT_NS) {
        return false;
    }
    filter->began_ns = 0;
    filter->is_cut_short = false;
    g_array_set_size(rows, batch->count);
    g_array_set_size(
        rows, filter_select(filter->filter, batch, INT64_MIN, INT64_MAX, (uint32_t *)rows->data));
    if (filter->began_ns != 0) {
        int64_t excess_ns =
            clock_thread_cpu_ns() - filter->began_ns - (int64_t)batch->count * FREE_NS_PER_EVENT;
        filter->paid_ns =
            MAX(filter->paid_ns, steady_ns) + MAX(excess_ns, 0) * TIME_PARTS * sharers;
    }
    return !filter->is_cut_short;
}
