#include "collector/attach/target.h"

#include "collector/attach/weights.h"
#include "collector/proc/proc.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#define POOL_RETRY_NS NS_PER_SECOND
#define LAST_REST_MIN_NS NS_PER_MS
/* `cpu` is degraded once this much of its time, and this part of it, had no sample. */
#define UNSEEN_MIN_NS (50 * NS_PER_MS)
#define UNSEEN_PARTS 10

struct thread {
    pid_t tid;
    char name[PROC_NAME_BYTES];
    bool has_ended;
    struct account account;
    int64_t pending;
    int64_t weight_ns;
    /* For each ring, the one event whose samples count. A thread that starts while we attach may
     * inherit one event and be given another. */
    uint64_t event_ids[];
};

struct pending {
    int64_t time_ns;
    struct thread *thread;
    char thread_name[PROC_NAME_BYTES];
    guint first_frame;
    guint frame_count;
    bool is_whole;
};

struct target {
    struct target_commons *commons;
    struct pool_plan plan;
    struct identity identity;
    char *degradation;
    uint32_t profilers; /* The plan's, and what recordings have made of them. */
    int64_t interval_ns;
    int64_t tuned_ns; /* Older samples are of events that have been replaced. */

    /* They end together, since mappings hold their numbers in the pool. */
    struct pool_writer *writer;
    struct space *space;
    int64_t retry_ns;
    uint64_t unwritten; /* Samples that came while there could be no pool. */

    struct account account;
    int64_t known_ns; /* Its clock before the last round whose records have all been taken. */
    int64_t weight_ns;
    int64_t unseen_ns;
    GHashTable *threads;
    GArray *pending;
    GArray *frames;
};

static struct thread *thread_of(struct target *target, pid_t tid)
{
    struct thread *thread = g_hash_table_lookup(target->threads, &tid);
    if (thread == NULL) {
        thread = g_malloc0(sizeof *thread + target->commons->ring_count * sizeof(uint64_t));
        thread->tid = tid;
        g_hash_table_insert(target->threads, &thread->tid, thread);
    }
    return thread;
}

static bool has_cpu(uint32_t profilers)
{
    return (profilers & 1U << POOL_PROFILER_CPU) != 0;
}

static void open_accounts(struct target *target)
{
    pid_t pid = target->identity.pid;
    target->account.cpu_ns = proc_cpu_ns(pid);
    target->account.charged_ns = target->account.cpu_ns;
    if (!target->commons->is_by_thread) {
        return;
    }
    g_autoptr(GArray) tids = proc_list(proc_path(pid, "task").text);
    for (guint i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        thread_of(target, tid)->account.charged_ns = proc_thread_cpu_ns(pid, tid);
    }
}

struct target *target_new(struct target_commons *commons, const struct pool_plan *plan,
                          const struct identity *identity, struct space *space)
{
    struct target *target = g_new0(struct target, 1);
    target->space = space;
    target->commons = commons;
    target->plan = *plan;
    target->identity = *identity;
    target->threads = g_hash_table_new_full(g_int_hash, g_int_equal, NULL, g_free);
    target->pending = g_array_new(FALSE, FALSE, sizeof(struct pending));
    target->frames = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    target->profilers = plan->profilers;
    target->interval_ns = plan->interval_ns;
    open_accounts(target);
    return target;
}

void target_rest(struct target *target)
{
    target_flush(target);
    g_clear_pointer(&target->writer, pool_writer_close);
    g_clear_pointer(&target->space, space_free);
}

void target_read_clock(struct target *target)
{
    target->known_ns = MAX(target->known_ns, target->account.cpu_ns);
    target->account.cpu_ns = proc_cpu_ns(target->identity.pid);
}

const struct space *target_space(const struct target *target)
{
    return target->space;
}

const struct identity *target_identity(const struct target *target)
{
    return &target->identity;
}

static void report(struct target *target)
{
    if (target->writer == NULL) {
        return;
    }
    pool_writer_report(target->writer, target->profilers, target->interval_ns);
    if (target->degradation != NULL && has_cpu(target->profilers)) {
        pool_writer_degrade(target->writer, target->degradation);
    }
}

bool target_open_pool(struct target *target, int64_t now_ns, struct error *err)
{
    target->writer = pool_writer_open(&target->plan, &target->identity, now_ns, err);
    if (target->writer == NULL) {
        return false;
    }
    report(target);
    if (target->unwritten > 0) {
        pool_writer_count_loss(target->writer, POOL_LOSS_NO_POOL, target->unwritten);
        target->unwritten = 0;
    }
    if (target->space == NULL) {
        target->space = space_new(target->identity.pid, target->commons->cache);
        space_read(target->space);
    }
    return true;
}

void target_degrade(struct target *target, const char *reason)
{
    g_free(target->degradation);
    target->degradation = g_strdup(reason);
    report(target);
}

uint64_t target_wish(const struct target *target)
{
    return target->writer == NULL ? pool_wish(0, 0)
                                  : pool_writer_wish(target->writer, clock_wall_ns());
}

uint32_t target_own_profilers(const struct target *target)
{
    return target->plan.profilers;
}

uint32_t target_profilers(const struct target *target)
{
    return target->profilers;
}

static void forget_events(void *tid, void *value, void *commons)
{
    (void)tid;
    struct thread *thread = value;
    memset(thread->event_ids, 0, ((struct target_commons *)commons)->ring_count * sizeof(uint64_t));
    thread->account.weight_ns = 0;
}

void target_retune(struct target *target, uint32_t profilers, int64_t interval_ns)
{
    target_flush(target);
    bool is_starting = has_cpu(profilers) && !has_cpu(target->profilers);
    if (is_starting) {
        open_accounts(target);
    }
    if (target->commons->is_by_thread && (is_starting || interval_ns != target->interval_ns)) {
        target->tuned_ns = clock_steady_ns();
        g_hash_table_foreach(target->threads, forget_events, target->commons);
    }
    target->profilers = profilers;
    target->interval_ns = interval_ns;
    report(target);
}

void target_disown(struct target *target)
{
    g_array_set_size(target->pending, 0);
    target->known_ns = 0;
}

/* Whether there is a pool for so many events. If not, they are counted as lost. */
static bool has_pool_for(struct target *target, uint64_t events, int64_t time_ns)
{
    struct error err;
    if (target->writer == NULL && time_ns >= target->retry_ns &&
        !target_open_pool(target, time_ns, &err)) {
        log_warn("losing the samples of '%s': %s", target->identity.service, err.message);
        target->retry_ns = time_ns + POOL_RETRY_NS;
    }
    if (target->writer == NULL) {
        target->unwritten += events;
        target->commons->totals.lost += events;
    }
    return target->writer != NULL;
}

bool target_has_told_losses(struct target *target, int64_t now_ns)
{
    return target->unwritten == 0 || has_pool_for(target, 0, now_ns);
}

static struct module module_of(const struct mapping *mapping)
{
    enum module_kind kind = mapping->is_program ? MODULE_PROGRAM : MODULE_LIBRARY;
    return (struct module){
        .kind = mapping->inode == 0 ? MODULE_VDSO : kind,
        .path = mapping->path,
        .build_id = mapping->code != NULL ? mapping->code->file->build_id : (struct build_id){0},
        .address = mapping->start,
    };
}

static uint64_t frame_of(struct target *target, uint64_t address)
{
    struct mapping *mapping = space_find(target->space, address);
    if (mapping == NULL || mapping->path == NULL) {
        return pool_frame(0, address);
    }
    if (mapping->module == 0) {
        struct module module = module_of(mapping);
        mapping->module = pool_writer_add_module(target->writer, &module);
    }
    return mapping->module == 0
               ? pool_frame(0, address)
               : pool_frame(mapping->module, address - mapping->start + mapping->file_start);
}

static const char *name_of(const struct target *target, struct thread *thread)
{
    if (thread->name[0] == '\0') {
        proc_thread_name(target->identity.pid, thread->tid, thread->name);
    }
    return thread->name;
}

static void take_sample(struct target *target, const struct perf_record *record, unsigned ring)
{
    if (record->time_ns < target->tuned_ns || !has_cpu(target->profilers)) {
        return;
    }
    struct thread *thread = thread_of(target, record->tid);
    if (thread->event_ids[ring] == 0) {
        thread->event_ids[ring] = record->event_id;
    }
    if (thread->event_ids[ring] != record->event_id || !has_pool_for(target, 1, record->time_ns)) {
        return;
    }
    struct walk walk;
    walk.count = 0;
    walk.is_whole = false;
    if (record->has_registers) {
        walk_stack(&walk, &record->start, target->space, target->commons->cache);
    }
    for (size_t i = 0; i < walk.count; i++) {
        walk.addresses[i] = frame_of(target, walk.addresses[i]);
    }
    struct pending pending = {.time_ns = record->time_ns,
                              .thread = thread,
                              .first_frame = target->frames->len,
                              .frame_count = (guint)walk.count,
                              .is_whole = walk.is_whole};
    g_strlcpy(pending.thread_name, name_of(target, thread), sizeof pending.thread_name);
    g_array_append_val(target->pending, pending);
    g_array_append_vals(target->frames, walk.addresses, (guint)walk.count);
    thread->pending++;
}

/* A brief thread has gone from /proc by now, but it has its parent's name. */
static void take_start(struct target *target, const struct perf_record *record)
{
    struct thread *thread = thread_of(target, record->tid);
    if (thread->has_ended) {
        thread->has_ended = false;
        thread->account = (struct account){0};
        memset(thread->event_ids, 0, target->commons->ring_count * sizeof(uint64_t));
    }
    struct thread *parent = thread_of(target, record->parent_tid);
    memmove(thread->name, name_of(target, parent), sizeof thread->name);
}

void target_take(struct target *target, const struct perf_record *record, unsigned ring)
{
    if (record->news == PERF_NEWS_SAMPLE) {
        take_sample(target, record, ring);
    } else if (record->news == PERF_NEWS_MAPPING && target->space != NULL) {
        space_add(target->space, &record->mapping);
    } else if (record->news == PERF_NEWS_NAME) {
        struct thread *thread = thread_of(target, record->tid);
        g_strlcpy(thread->name, record->name, sizeof thread->name);
    } else if (record->news == PERF_NEWS_START) {
        take_start(target, record);
    } else if (record->news == PERF_NEWS_END) {
        thread_of(target, record->tid)->has_ended = true;
    } else if (record->news == PERF_NEWS_LOSS &&
               has_pool_for(target, record->lost, record->time_ns)) {
        pool_writer_count_loss(target->writer, POOL_LOSS_RING_FULL, record->lost);
        target->commons->totals.lost += record->lost;
    }
}

void target_read_mappings(struct target *target)
{
    if (target->space != NULL) {
        space_read(target->space);
    }
}

bool target_has_pending(const struct target *target)
{
    return target->pending->len > 0;
}

static void write_sample(struct target *target, const struct pool_sample *sample)
{
    struct target_totals *totals = &target->commons->totals;
    if (!pool_writer_add_sample(target->writer, sample)) {
        totals->lost++;
        return;
    }
    totals->samples++;
    totals->partial += !sample->is_whole;
    totals->weight_ns += sample->weight_ns;
    target->weight_ns += sample->weight_ns;
}

/* Time in which no sample fell is a sample with no stack. */
static void write_unseen(struct target *target, pid_t tid, const char *thread, int64_t unseen_ns,
                         int64_t time_ns)
{
    if (unseen_ns == 0 || !has_cpu(target->profilers) || !has_pool_for(target, 1, time_ns)) {
        return;
    }
    write_sample(target,
                 &(struct pool_sample){
                     .time_ns = time_ns, .weight_ns = unseen_ns, .tid = tid, .thread = thread});
    target->commons->totals.unseen_ns += unseen_ns;
    target->unseen_ns += unseen_ns;
    if (target->degradation == NULL && target->commons->is_by_thread &&
        target->unseen_ns >= MAX(UNSEEN_MIN_NS, target->weight_ns / UNSEEN_PARTS)) {
        target_degrade(target,
                       "over a tenth of its time has no stacks: it was spent in the kernel, or in "
                       "threads briefer than the interval; run as root with CAP_PERFMON");
    }
}

static void weigh(struct target *target, const struct pending *first, int64_t *unweighed)
{
    struct thread *thread = first->thread;
    int64_t interval_ns = target->interval_ns;
    int64_t others = *unweighed - thread->pending;
    thread->weight_ns = target->account.weight_ns;
    if (target->commons->is_by_thread) {
        thread->account.cpu_ns = proc_thread_cpu_ns(target->identity.pid, thread->tid);
        thread->weight_ns = weights_share(&thread->account, &target->account, thread->pending,
                                          *unweighed, interval_ns);
        write_unseen(target, thread->tid, first->thread_name,
                     weights_take_unseen(&thread->account, &target->account, others, interval_ns),
                     first->time_ns);
    }
    *unweighed = others;
    thread->pending = 0;
}

void target_flush(struct target *target)
{
    int64_t unweighed = target->pending->len;
    if (unweighed == 0) {
        return;
    }
    if (!target->commons->is_by_thread) {
        target->account.cpu_ns = proc_cpu_ns(target->identity.pid);
        write_unseen(target, target->identity.pid, "",
                     weights_take_gap(&target->account, unweighed, target->interval_ns),
                     g_array_index(target->pending, struct pending, unweighed - 1).time_ns);
        (void)weights_share_evenly(&target->account, unweighed, target->interval_ns);
    }
    for (guint i = 0; i < target->pending->len; i++) {
        const struct pending *pending = &g_array_index(target->pending, struct pending, i);
        if (pending->thread->pending > 0) {
            weigh(target, pending, &unweighed);
        }
        struct pool_sample sample = {
            .time_ns = pending->time_ns,
            .weight_ns = pending->thread->weight_ns,
            .tid = pending->thread->tid,
            .thread = pending->thread_name,
            .frames = pending->frame_count == 0
                          ? NULL
                          : &g_array_index(target->frames, uint64_t, pending->first_frame),
            .frame_count = pending->frame_count,
            .is_whole = pending->is_whole,
        };
        write_sample(target, &sample);
    }
    g_array_set_size(target->pending, 0);
    g_array_set_size(target->frames, 0);
}

static gboolean has_ended(void *tid, void *thread, void *context)
{
    (void)tid;
    (void)context;
    return ((const struct thread *)thread)->has_ended;
}

void target_settle(struct target *target, int64_t now_ns)
{
    target_flush(target);
    g_hash_table_foreach_remove(target->threads, has_ended, NULL);
    (void)target_has_told_losses(target, now_ns);
    if (target->commons->is_by_thread) {
        write_unseen(target, target->identity.pid, "",
                     weights_take_rest(&target->account, target->interval_ns), now_ns);
    }
}

void target_free(struct target *target)
{
    if (target == NULL) {
        return;
    }
    /* After an exec, this round's reading holds the next program's time too. */
    int64_t rest_ns = target->known_ns - target->account.charged_ns;
    int64_t weight_before_ns = target->weight_ns;
    target->account.cpu_ns = -1;
    target_flush(target);
    rest_ns -= target->weight_ns - weight_before_ns;
    if (target->known_ns > 0 && rest_ns >= LAST_REST_MIN_NS) {
        write_unseen(target, target->identity.pid, "", rest_ns, clock_steady_ns());
    }
    target_rest(target);
    g_hash_table_unref(target->threads);
    g_array_unref(target->pending);
    g_array_unref(target->frames);
    g_free(target->degradation);
    g_free(target);
}
