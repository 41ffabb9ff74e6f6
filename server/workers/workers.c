#include "server/workers/workers.h"

#include "common/base/thread.h"

/* A job's call for help. */
struct share {
    void (*work)(void *context, size_t lane, struct bench *bench);
    void *context;
    size_t next_lane;
    size_t lanes;
    size_t running; /* Besides lane 0. */
    GCond finished;
};

struct worker {
    struct workers *workers;
    pthread_t thread;
    GCond woken;
    GList link;
    bool is_idle;
};

struct workers {
    struct workers_options options;
    struct store *store;
    struct mailbox *mailbox;
    struct worker *all;
    size_t started;
    size_t cores;

    GMutex lock; /* For what follows, the shares, and which workers are idle. */
    GQueue jobs;
    GQueue shares;
    /* The last to have worked comes first: its memory is in the cache, and that of the rest may
     * never be touched. */
    GQueue idle;
    size_t running_jobs;
    size_t running_lanes;
    bool is_stopping;
};

static struct bench bench_make(struct workers *workers)
{
    return (struct bench){
        .workers = workers,
        .store = workers->store,
        .reader = store_reader_new(workers->store),
        .rows = g_new(uint32_t, BATCH_EVENTS_MAX),
        .writers = {event_json_new(false), event_json_new(true)},
        .builder = batch_builder_new(),
        .excerpter = excerpter_new(),
        .text = g_string_new(NULL),
        .bytes = g_byte_array_new(),
    };
}

static void bench_clear(struct bench *bench)
{
    store_reader_free(bench->reader);
    g_free(bench->rows);
    event_json_free(bench->writers[0]);
    event_json_free(bench->writers[1]);
    batch_builder_free(bench->builder);
    excerpter_free(bench->excerpter);
    g_string_free(bench->text, TRUE);
    g_byte_array_unref(bench->bytes);
}

/* These four are called with the lock held. */

static void wake_one(struct workers *workers)
{
    GList *link = g_queue_pop_head_link(&workers->idle);
    if (link != NULL) {
        struct worker *worker = link->data;
        worker->is_idle = false;
        g_cond_signal(&worker->woken);
    }
}

static void await_work(struct worker *worker)
{
    worker->is_idle = true;
    g_queue_push_head_link(&worker->workers->idle, &worker->link);
    while (worker->is_idle) {
        g_cond_wait(&worker->woken, &worker->workers->lock);
    }
}

static void run_job(struct workers *workers, struct bench *bench)
{
    struct job *job = g_queue_pop_head(&workers->jobs);
    workers->running_jobs++;
    g_mutex_unlock(&workers->lock);
    job->work(job->done.context, bench);
    store_reader_rest(bench->reader);
    g_mutex_lock(&workers->lock);
    workers->running_jobs--;
    mailbox_post(workers->mailbox, &job->done);
}

static void run_lane(struct workers *workers, struct bench *bench)
{
    struct share *share = g_queue_peek_head(&workers->shares);
    size_t lane = share->next_lane++;
    if (share->next_lane == share->lanes) {
        g_queue_pop_head(&workers->shares);
    }
    share->running++;
    workers->running_lanes++;
    g_mutex_unlock(&workers->lock);
    share->work(share->context, lane, bench);
    store_reader_rest(bench->reader);
    g_mutex_lock(&workers->lock);
    workers->running_lanes--;
    share->running--;
    g_cond_signal(&share->finished);
}

static void *run(void *context)
{
    struct worker *worker = context;
    struct workers *workers = worker->workers;
    if (workers->options.gives_way) {
        thread_give_way();
    }
    struct bench bench = bench_make(workers);
    g_mutex_lock(&workers->lock);
    for (;;) {
        if (workers->jobs.length > 0 && workers->running_jobs < workers->options.count) {
            run_job(workers, &bench);
        } else if (workers->shares.length > 0 && workers->running_lanes < workers->cores - 1) {
            run_lane(workers, &bench);
        } else if (workers->is_stopping) {
            break;
        } else {
            await_work(worker);
        }
    }
    g_mutex_unlock(&workers->lock);
    bench_clear(&bench);
    return NULL;
}

struct workers *workers_start(struct workers_options options, struct store *store,
                              struct mailbox *mailbox, struct error *err)
{
    struct workers *workers = g_new(struct workers, 1);
    *workers = (struct workers){.options = options, .store = store, .mailbox = mailbox};
    workers->cores = options.has_lanes ? MIN(g_get_num_processors(), WORKERS_LANES_MAX) : 1;
    size_t threads = options.count + workers->cores - 1;
    workers->all = g_new0(struct worker, threads);
    g_mutex_init(&workers->lock);
    for (; workers->started < threads; workers->started++) {
        struct worker *worker = &workers->all[workers->started];
        worker->workers = workers;
        worker->link.data = worker;
        g_cond_init(&worker->woken);
        if (!thread_start(&worker->thread, options.name, run, worker, err)) {
            workers_stop(workers);
            return NULL;
        }
    }
    return workers;
}

void workers_stop(struct workers *workers)
{
    if (workers == NULL) {
        return;
    }
    g_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    while (workers->idle.length > 0) {
        wake_one(workers);
    }
    g_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->started; i++) {
        pthread_join(workers->all[i].thread, NULL);
        g_cond_clear(&workers->all[i].woken);
    }
    g_mutex_clear(&workers->lock);
    g_free(workers->all);
    g_free(workers);
}

void workers_submit(struct workers *workers, struct job *job)
{
    g_mutex_lock(&workers->lock);
    g_queue_push_tail(&workers->jobs, job);
    wake_one(workers);
    g_mutex_unlock(&workers->lock);
}

void workers_share(struct bench *bench, size_t lanes,
                   void (*work)(void *context, size_t lane, struct bench *bench), void *context)
{
    struct workers *workers = bench->workers;
    struct share share = {.work = work, .context = context, .next_lane = 1};
    g_cond_init(&share.finished);
    g_mutex_lock(&workers->lock);
    size_t busy_cores = MIN(workers->running_jobs + workers->running_lanes, workers->cores);
    share.lanes = MIN(lanes, 1 + workers->cores - busy_cores);
    if (share.lanes > 1) {
        g_queue_push_tail(&workers->shares, &share);
    }
    for (size_t lane = 1; lane < share.lanes; lane++) {
        wake_one(workers);
    }
    g_mutex_unlock(&workers->lock);

    work(context, 0, bench);

    g_mutex_lock(&workers->lock);
    g_queue_remove(&workers->shares, &share);
    while (share.running > 0) {
        g_cond_wait(&share.finished, &workers->lock);
    }
    g_mutex_unlock(&workers->lock);
    g_cond_clear(&share.finished);
}
