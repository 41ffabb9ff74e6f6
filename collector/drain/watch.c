#include "collector/drain/watch.h"

#include "collector/profilers/usage.h"
#include "common/base/clock.h"

#include <unistd.h>

#define YOUNG_NS (3 * NS_PER_SECOND)
#define START_UP_NS (250 * NS_PER_MS)
#define NO_AGENT_REASON                                                                            \
    "the program has no agent; link it, or start the program with 'tailrace run'"

enum {
    MARK_EVERY_SECONDS = 60
};

/* What the events have said so far. */
struct told {
    bool has_started;
    bool has_ended;
    uint64_t marked_second;
    struct reports marked;
    struct usage usage;
    int64_t readings;
};

struct watch {
    uint64_t second; /* Counted by the ticks. */
    bool is_due;
    struct usage_reader reader;
    struct report process; /* Its state and reason. */
    bool was_in_trouble;
    struct reports counted; /* Into the totals. */
    uint64_t changes;

    struct told spooled;
    struct told added; /* It takes that one's place if its batch is spooled. */
    const struct outbox *outbox;
    uint64_t batch_number;
};

static bool has_profilers(const struct pool_file *pool)
{
    return pool->profile != NULL && pool->state == POOL_READY && !pool->is_done;
}

bool watch_is_due(const struct pool_file *pool)
{
    return has_profilers(pool) && (pool->watch == NULL || pool->watch->is_due);
}

/* The program's own reports lag behind a wish for as long as it sleeps, and at its start it may
 * run what was meant for others. */
static bool is_wanted(const struct pool_file *pool, enum pool_profiler profiler)
{
    uint32_t wanted = pool->audience.own_profilers | pool->wished_profilers;
    return (wanted & recordings_sources_of(&pool->audience, profiler)) != 0;
}

bool watch_tick(GPtrArray *pools)
{
    bool is_any_due = false;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[i];
        /* Also with no counters to read, since states change and processes end unannounced. */
        if (pool->watch != NULL) {
            pool->watch->second++;
            pool->watch->is_due = true;
        }
        is_any_due = is_any_due || watch_is_due(pool);
    }
    return is_any_due;
}

void watch_reports(const struct pool_file *pool, struct reports *reports)
{
    *reports = (struct reports){0};
    if (pool->profile != NULL) {
        reports_read(pool->profile, reports);
    }
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        struct report *report = &reports->of[profiler];
        if (!is_wanted(pool, profiler)) {
            report_set_state(report, POOL_PROFILER_OFF, text_of(NULL));
        } else if (pool->profile == NULL) {
            report_set_state(report, POOL_PROFILER_UNSUPPORTED, text_of(NO_AGENT_REASON));
        }
    }
    struct report *process = &reports->of[POOL_PROFILER_PROCESS];
    if (pool->profile != NULL && is_wanted(pool, POOL_PROFILER_PROCESS)) {
        const struct watch *watch = pool->watch;
        *process = watch != NULL ? watch->process : (struct report){.state = POOL_PROFILER_ON};
        process->interval_ns = NS_PER_SECOND;
        process->samples = watch != NULL ? watch->added.readings : 0;
    }
}

uint64_t watch_changes(const struct pool_file *pool)
{
    if (pool->profile == NULL) {
        return pool->wished_profilers;
    }
    return pool->watch == NULL ? 0 : pool->watch->changes;
}

/* A process that has just ended cannot be read either, and that is no fault. Its pool is unlocked
 * at once, but an attached one's only when the writer has noticed. */
static bool is_trouble_lasting(const struct pool_file *pool)
{
    return pool_file_is_locked(pool) && (!pool->is_attached || pool->watch->was_in_trouble);
}

/* Whether all that it has used belongs to this pool, and to the last moments. After an exec, it may
 * be another program's, and counted already. */
static bool is_newborn(const struct pool_file *pool, int process_fd)
{
    int64_t age_ns = proc_clock_ns() - proc_started_ns(process_fd);
    return age_ns >= 0 && age_ns < YOUNG_NS &&
           pool->identity.anchor_wall_ns < clock_wall_ns() - age_ns + START_UP_NS;
}

static bool read_usage(struct pool_file *pool, struct usage *usage)
{
    struct watch *watch = pool->watch;
    g_autoptr(GString) trouble = g_string_new(NULL);
    struct error err;
    struct process_claim claim = pool_file_claim(pool);
    int process_fd = process_finder_open(pool->finder, &claim, &err);
    if (process_fd >= 0) {
        if (!watch->added.has_started && is_newborn(pool, process_fd)) {
            watch->added.usage = usage_at_start();
        }
        usage_read(&watch->reader, process_fd, usage, trouble);
        (void)close(process_fd);
    } else {
        g_string_assign(trouble, err.message);
    }
    if (trouble->len == 0) {
        report_set_state(&watch->process, POOL_PROFILER_ON, text_of(NULL));
    } else if (is_trouble_lasting(pool)) {
        report_set_state(&watch->process,
                         process_fd >= 0 ? POOL_PROFILER_DEGRADED : POOL_PROFILER_UNSUPPORTED,
                         text_of(trouble->str));
    }
    watch->was_in_trouble = trouble->len > 0;
    return process_fd >= 0;
}

static void add_counters(struct decoder *decoder, struct pool_file *pool, uint64_t ticks)
{
    struct told *told = &pool->watch->added;
    struct usage usage;
    if (!read_usage(pool, &usage)) {
        return;
    }
    for (int counter = 0; counter < USAGE_COUNTERS; counter++) {
        struct event event;
        if (usage_event(&told->usage, &usage, counter, &event)) {
            decoder_add_reading(decoder, event, ticks);
        }
    }
    told->usage = usage;
    told->readings++;
}

static uint64_t end_ticks(struct outbox *outbox, struct pool_file *pool)
{
    uint64_t alive_ticks = note_pool(outbox->note, pool)->ledger.alive_ticks;
    uint64_t exit_ticks = atomic_load(&pool->header->exit_ticks);
    uint64_t ticks = MAX(alive_ticks, exit_ticks);
    return MAX(ticks, pool->identity.anchor_ticks);
}

static void add_mark(struct decoder *decoder, const struct reports *reports, uint64_t ticks)
{
    g_autoptr(GArray) attrs = reports_to_attrs(reports);
    struct event mark = {
        .kind = EVENT_MARK,
        .name = text_of("profilers"),
        .attrs = (const struct event_attr *)attrs->data,
        .attr_count = attrs->len,
    };
    if (attrs->len > 0) {
        decoder_add_own(decoder, mark, ticks);
    }
}

static void add_marks(struct decoder *decoder, struct outbox *outbox, struct pool_file *pool,
                      const struct reports *reports)
{
    struct watch *watch = pool->watch;
    struct told *told = &watch->added;
    bool is_news = !reports_are_alike(reports, &told->marked);
    bool is_first = is_news && !told->has_started;
    watch->changes += is_news;
    if (is_first) {
        add_mark(decoder, reports, pool->identity.anchor_ticks);
        told->has_started = true;
    }
    if (!pool->is_alive && !told->has_ended) {
        add_mark(decoder, reports, end_ticks(outbox, pool));
        told->has_ended = true;
    } else if (!is_news && watch->second - told->marked_second < MARK_EVERY_SECONDS) {
        return;
    } else if (!is_first && pool->is_alive) {
        add_mark(decoder, reports, pool_ticks(pool->identity.clock));
    }
    told->marked = *reports;
    told->marked_second = watch->second;
}

static double take_rise(int64_t *counted, int64_t now)
{
    int64_t rise = MAX(now - *counted, 0);
    *counted += rise;
    return (double)rise;
}

static void count(struct watch *watch, const struct reports *reports,
                  struct profiler_totals *totals)
{
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        struct report *counted = &watch->counted.of[profiler];
        const struct report *report = &reports->of[profiler];
        totals->samples[profiler] += take_rise(&counted->samples, report->samples);
        totals->failed_walks[profiler] += take_rise(&counted->failed_walks, report->failed_walks);
    }
}

static struct watch *watch_new(const struct pool_file *pool, const struct outbox *outbox)
{
    struct watch *watch = g_new0(struct watch, 1);
    watch->is_due = true;
    watch->process.state = POOL_PROFILER_ON;
    watch->outbox = outbox;
    /* An earlier collector has marked its start, and counted what it had until then. */
    if (pool->header->ledger.started != 0 && pool->events == 0) {
        watch->spooled.has_started = true;
        reports_read(pool->profile, &watch->counted);
    }
    return watch;
}

void watch_harvest(struct decoder *decoder, struct outbox *outbox, struct pool_file *pool)
{
    if (pool->watch == NULL) {
        pool->watch = watch_new(pool, outbox);
    }
    struct watch *watch = pool->watch;
    watch->added = watch->spooled;
    watch->batch_number = outbox->batch_number;
    (void)note_pool(outbox->note, pool); /* So that watch_spooled() is called. */
    if (watch->is_due && pool->is_alive && is_wanted(pool, POOL_PROFILER_PROCESS)) {
        add_counters(decoder, pool, pool_ticks(pool->identity.clock));
    }
    watch->is_due = false;
    struct reports reports;
    watch_reports(pool, &reports);
    add_marks(decoder, outbox, pool, &reports);
    count(watch, &reports, &outbox->profiled);
}

void watch_spooled(struct watch *watch)
{
    if (watch != NULL && watch->batch_number == watch->outbox->batch_number) {
        watch->spooled = watch->added;
    }
}

void watch_free(struct watch *watch)
{
    if (watch != NULL) {
        usage_reader_clear(&watch->reader);
        g_free(watch);
    }
}
