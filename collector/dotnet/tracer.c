#include "collector/dotnet/tracer.h"

#include "collector/dotnet/channel.h"
#include "collector/dotnet/diagnostics.h"
#include "collector/dotnet/rundowns.h"
#include "collector/writer/claim.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/formats/nettrace/providers.h"
#include "proto/run_dir.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#define TICK_NS (100 * NS_PER_MS)
/* While a starting program waits for us, or we for the collector's first word. */
#define EARLY_TICK_NS NS_PER_MS
#define EARLY_NS (2 * NS_PER_SECOND)
#define WISH_PATIENCE_NS (50 * NS_PER_MS)
#define LOOK_EVERY_NS NS_PER_SECOND
/* A runtime flushes every 100 ms. */
#define FLUSH_LAG_NS (200 * NS_PER_MS)
#define STOP_PATIENCE_NS (3 * NS_PER_SECOND)

enum {
    POOL_BYTES = 64 << 20,
};

struct tracer {
    struct tracer_options options;
    struct identity identity;
    int64_t start_ns;
    int dir_fd; /* It holds the claim. */
    struct pool_writer *writer;
    struct pool_rule first_categories;

    bool has_socket;
    bool is_following; /* It has begun to follow the demand. */
    struct demand demand;
    struct channel_commons commons;
    struct channel channels[CHANNELS];
    struct rundowns rundowns;

    bool is_stopping;
    int64_t tick_ns;
    int64_t look_ns;       /* When to see whether the process is still there. */
    enum pool_life ending; /* By how its sessions last ended unasked; or POOL_LIFE_STARTED. */
    bool has_ended;
    struct error trouble;
};

/* In case the collector is slow to find the pool. Without the file, all are on. */
static struct pool_rule read_start_rule(int dir_fd)
{
    struct pool_rule rule = {0};
    int fd = openat(dir_fd, RUN_DIR_RULE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0) {
        (void)file_read_at(fd, &rule, sizeof rule, 0);
        (void)close(fd);
    }
    return rule.magic == POOL_RULE_MAGIC ? rule : (struct pool_rule){0};
}

static struct pool_writer *claim_and_open(const struct tracer *tracer, int dir_fd,
                                          struct error *err)
{
    const struct own_demand *own = &tracer->options.own;
    if (claim_take(dir_fd, tracer->identity.pid) == 0) {
        error_set(err, ERROR_BUSY,
                  "process %d is already traced, by 'tailrace run', another 'tailrace attach' or "
                  "the collector; 'tailrace recording start' adds to what that records",
                  tracer->identity.pid);
        return NULL;
    }
    struct pool_plan plan = {
        .dir_fd = dir_fd,
        .owner = tracer->options.pool_owner,
        .pool_bytes = POOL_BYTES,
        .profilers = own->profilers,
        .interval_ns = own->interval_ns,
        .is_dotnet = true,
        .life = own->is_from_start ? POOL_LIFE_STARTED : POOL_LIFE_UNTOLD,
    };
    return pool_writer_open(&plan, &tracer->identity, tracer->start_ns, err);
}

static void close_pool(struct tracer *tracer)
{
    g_clear_pointer(&tracer->writer, pool_writer_close);
    file_close(&tracer->dir_fd);
}

/* A failure keeps the pool that it has. */
static bool open_pool(struct tracer *tracer, struct error *err)
{
    int dir_fd = open(tracer->options.run_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) {
        return error_from_errno(err, "cannot open the run directory '%s'", tracer->options.run_dir);
    }
    struct pool_writer *writer = claim_and_open(tracer, dir_fd, err);
    if (writer == NULL) {
        (void)close(dir_fd);
        return false;
    }
    close_pool(tracer);
    tracer->dir_fd = dir_fd;
    tracer->writer = writer;
    tracer->first_categories = read_start_rule(dir_fd);
    scribe_set_pool(tracer->commons.scribe, writer);
    atomic_store(&pool_writer_dotnet(writer)->caught_up_ticks, (uint64_t)tracer->start_ns);
    return true;
}

static void free_tracer(struct tracer *tracer)
{
    close_pool(tracer);
    scribe_free(tracer->commons.scribe);
    methods_free(tracer->commons.methods);
    g_ptr_array_unref(tracer->commons.unheard);
    g_free(tracer);
}

struct tracer *tracer_start(const struct tracer_options *options, const struct identity *identity,
                            struct error *err)
{
    struct tracer *tracer = g_new0(struct tracer, 1);
    tracer->options = *options;
    tracer->identity = *identity;
    tracer->start_ns = clock_steady_ns();
    tracer->dir_fd = -1;
    tracer->ending = POOL_LIFE_STARTED;
    tracer->commons.pid = identity->pid;
    tracer->commons.unheard = providers_new();
    (void)providers_parse(options->own.providers, tracer->commons.unheard, err);
    tracer->commons.methods = methods_new();
    tracer->commons.scribe = scribe_new(identity->pid, tracer->commons.methods);
    for (int channel = 0; channel < CHANNELS; channel++) {
        tracer->channels[channel].commons = &tracer->commons;
    }
    if (!open_pool(tracer, err)) {
        g_clear_pointer(&tracer, free_tracer);
    }
    return tracer;
}

/* Sessions that are started too soon would have to be replaced at once. */
static bool may_follow(struct tracer *tracer, int64_t now_ns)
{
    tracer->has_socket =
        tracer->has_socket || diagnostics_is_open(tracer->identity.pid, &tracer->trouble);
    return tracer->has_socket && (pool_writer_wish(tracer->writer, 0) != 0 ||
                                  now_ns - tracer->start_ns >= WISH_PATIENCE_NS);
}

static void follow_demand(struct tracer *tracer, int64_t now_ns)
{
    const struct own_demand *own = &tracer->options.own;
    tracer->is_following = tracer->is_following || may_follow(tracer, now_ns);
    if (!tracer->is_following ||
        !demand_read(&tracer->demand, own, tracer->writer, &tracer->first_categories)) {
        return;
    }
    struct session_order orders[CHANNELS];
    tracer->commons.categories = demand_orders(&tracer->demand, own, orders);
    tracer->commons.interval_ns = tracer->demand.interval_ns;
    for (int channel = 0; channel < CHANNELS; channel++) {
        channel_set_order(&tracer->channels[channel], orders[channel]);
    }
    pool_writer_report(tracer->writer, tracer->demand.profilers, tracer->demand.interval_ns);
}

static bool has_sessions(const struct tracer *tracer)
{
    bool has_any = false;
    for (int channel = 0; channel < CHANNELS; channel++) {
        has_any = has_any || tracer->channels[channel].session != NULL;
    }
    return has_any;
}

static bool is_gone(const struct tracer *tracer)
{
    pid_t pid = tracer->identity.pid;
    return proc_has_ended(pid, tracer->identity.stat.start_ticks) ||
           (tracer->has_socket && !has_sessions(tracer) && !diagnostics_has_runtime(pid));
}

static void look_around(struct tracer *tracer, int64_t now_ns)
{
    /* A process that is ending is worth watching closely, since a flush may be waiting for that. */
    bool is_ending = tracer->ending != POOL_LIFE_STARTED && !has_sessions(tracer);
    if (now_ns < tracer->look_ns && !is_ending && tracer->has_socket) {
        return;
    }
    tracer->look_ns = now_ns + LOOK_EVERY_NS;
    tracer->has_ended = !has_sessions(tracer) && is_gone(tracer);
    /* The collector makes a deleted run directory again. */
    struct error ignored;
    if (file_is_deleted(tracer->dir_fd) && open_pool(tracer, &ignored)) {
        tracer->demand.interval_ns = 0;
    }
}

static void wait_for_events(const struct tracer *tracer, int64_t wait_ns)
{
    struct pollfd waits[CHANNELS];
    for (int channel = 0; channel < CHANNELS; channel++) {
        const struct eventpipe *session = tracer->channels[channel].session;
        waits[channel] = (struct pollfd){session == NULL ? -1 : eventpipe_fd(session), POLLIN, 0};
    }
    wait_ns = CLAMP(wait_ns, 0, TICK_NS);
    (void)ppoll(waits, CHANNELS, &(struct timespec){0, wait_ns}, NULL);
}

static void reap(struct tracer *tracer, enum channel_kind channel, int64_t now_ns)
{
    enum session_state state = channel_reap(&tracer->channels[channel]);
    if (state == SESSION_STREAMING) {
        return;
    }
    if (channel == CHANNEL_RUNDOWN) {
        rundowns_end(&tracer->rundowns, state == SESSION_STOPPED, now_ns);
    } else if (channel == CHANNEL_NAMES) {
        rundowns_forget(&tracer->rundowns);
    }
    /* One that was only starting as the runtime shut down looks broken. */
    if (state == SESSION_SHUT_DOWN) {
        tracer->ending = POOL_LIFE_EXITED;
    } else if (state == SESSION_BROKEN && tracer->ending != POOL_LIFE_EXITED) {
        tracer->ending = POOL_LIFE_DIED;
    }
}

static bool are_running(const struct tracer *tracer)
{
    bool are_all = true;
    for (int channel = 0; channel < CHANNEL_RUNDOWN; channel++) {
        const struct channel *each = &tracer->channels[channel];
        are_all = are_all && (!channel_is_wanted(each) || channel_is_streaming(each));
    }
    return are_all;
}

/* The runtime takes no other command during a rundown, so that comes last. */
static void start_rundown(struct tracer *tracer, bool is_needed, int64_t now_ns)
{
    struct channel *channel = &tracer->channels[CHANNEL_RUNDOWN];
    bool has_names = channel_is_streaming(&tracer->channels[CHANNEL_NAMES]);
    if (has_names && rundowns_are_due(&tracer->rundowns, is_needed, now_ns) &&
        channel_start(channel)) {
        eventpipe_stop(channel->session);
        rundowns_begin(&tracer->rundowns, now_ns);
    }
}

static void take_events(struct tracer *tracer)
{
    int64_t now_ns = clock_steady_ns();
    tracer->commons.now_ns = now_ns;
    bool is_drained = true;
    for (int channel = 0; channel < CHANNELS; channel++) {
        is_drained = channel_read(&tracer->channels[channel]) && is_drained;
        reap(tracer, channel, now_ns);
    }
    struct scribe *scribe = tracer->commons.scribe;
    bool needs_rundown = scribe_release(scribe, tracer->rundowns.naming, now_ns);
    if (!tracer->is_stopping) {
        for (int channel = 0; channel < CHANNEL_RUNDOWN; channel++) {
            (void)channel_start(&tracer->channels[channel]);
        }
        start_rundown(tracer, needs_rundown, now_ns);
    }
    if (is_drained) {
        channel_settle(&tracer->channels[CHANNEL_CATEGORIES], now_ns - FLUSH_LAG_NS);
        int64_t caught_up_ns = MIN(now_ns, scribe_waiting_since_ns(scribe)) - FLUSH_LAG_NS;
        atomic_store(&pool_writer_dotnet(tracer->writer)->caught_up_ticks, (uint64_t)caught_up_ns);
    }
}

bool tracer_work(struct tracer *tracer, int64_t wait_ns)
{
    int64_t now_ns = clock_steady_ns();
    if (now_ns >= tracer->tick_ns) {
        bool was_following = tracer->is_following;
        follow_demand(tracer, now_ns);
        bool is_early = !tracer->is_following && now_ns - tracer->start_ns < EARLY_NS;
        tracer->tick_ns = now_ns + (is_early ? EARLY_TICK_NS : TICK_NS);
        if (tracer->is_following && !was_following) {
            tracer->rundowns.naming.is_complete =
                tracer->options.own.is_from_start && now_ns - tracer->start_ns < EARLY_NS;
            wait_ns = 0;
        }
    }
    wait_for_events(tracer, MIN(wait_ns, tracer->tick_ns - now_ns));
    take_events(tracer);
    look_around(tracer, tracer->commons.now_ns);
    return !tracer->has_ended;
}

bool tracer_is_ready(const struct tracer *tracer)
{
    return tracer->is_following && are_running(tracer);
}

const struct error *tracer_trouble(const struct tracer *tracer)
{
    if (!tracer->has_socket) {
        return tracer->trouble.code == ERROR_NONE ? NULL : &tracer->trouble;
    }
    for (int channel = 0; channel < CHANNEL_RUNDOWN; channel++) {
        const struct channel *each = &tracer->channels[channel];
        if (channel_is_wanted(each) && each->error.code != ERROR_NONE) {
            return &each->error;
        }
    }
    return NULL;
}

static struct tracer_totals totals_of(const struct tracer *tracer)
{
    struct tracer_totals totals = {.written = scribe_totals(tracer->commons.scribe),
                                   .rundowns = tracer->rundowns.count};
    if (tracer->commons.unheard->len > 0) {
        const struct provider *first = tracer->commons.unheard->pdata[0];
        g_strlcpy(totals.unheard, first->name, sizeof totals.unheard);
    }
    return totals;
}

struct tracer_totals tracer_stop(struct tracer *tracer)
{
    tracer->is_stopping = true;
    struct naming naming = tracer->rundowns.naming;
    /* Names last, for the methods in the others' last events. */
    for (int channel = CHANNEL_RUNDOWN; channel-- > 0;) {
        channel_cancel(&tracer->channels[channel]);
    }
    int64_t deadline_ns = clock_steady_ns() + STOP_PATIENCE_NS;
    while (has_sessions(tracer) && clock_steady_ns() < deadline_ns) {
        wait_for_events(tracer, TICK_NS);
        take_events(tracer);
    }
    for (int channel = 0; channel < CHANNELS; channel++) {
        channel_clear(&tracer->channels[channel]);
    }
    (void)scribe_release(tracer->commons.scribe, naming, INT64_MAX);
    if (tracer->options.own.is_from_start && tracer->has_ended) {
        atomic_store(&pool_writer_dotnet(tracer->writer)->life, tracer->ending);
    }
    struct tracer_totals totals = totals_of(tracer);
    free_tracer(tracer);
    return totals;
}
