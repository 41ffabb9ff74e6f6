#include "server/query/workers.h"

#include <pthread.h>

struct workers {
    const char *name;
    struct store *store;
    struct mailbox *mailbox;
    GAsyncQueue *queue; /* Of struct job. The workers themselves mean stop. */
    GArray *threads;
};

static struct bench bench_make(struct store *store)
{
    return (struct bench){
        .store = store,
        .reader = store_reader_new(store),
        .rows = g_new(uint32_t, BATCH_EVENTS_MAX),
        .writers = {event_json_new(false), event_json_new(true)},
        .builder = batch_builder_new(),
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
    g_string_free(bench->text, TRUE);
    g_byte_array_unref(bench->bytes);
}

static void *run(void *context)
{
    struct workers *workers = context;
    pthread_setname_np(pthread_self(), workers->name);
    struct bench bench = bench_make(workers->store);
    for (void *item; (item = g_async_queue_pop(workers->queue)) != workers;) {
        struct job *job = item;
        job->work(job->done.context, &bench);
        mailbox_post(workers->mailbox, &job->done);
    }
    bench_clear(&bench);
    return NULL;
}

struct workers *workers_start(const char *name, size_t count, struct store *store,
                              struct mailbox *mailbox, struct error *err)
{
    struct workers *workers = g_new(struct workers, 1);
    *workers = (struct workers){name, store, mailbox, g_async_queue_new(),
                                g_array_new(FALSE, FALSE, sizeof(pthread_t))};
    for (size_t i = 0; i < count; i++) {
        pthread_t thread;
        int cause = pthread_create(&thread, NULL, run, workers);
        if (cause != 0) {
            error_set(err, ERROR_IO, "cannot start a thread: %s", g_strerror(cause));
            workers_stop(workers);
            return NULL;
        }
        g_array_append_val(workers->threads, thread);
    }
    return workers;
}

void workers_stop(struct workers *workers)
{
    if (workers == NULL) {
        return;
    }
    for (size_t i = 0; i < workers->threads->len; i++) {
        g_async_queue_push(workers->queue, workers);
    }
    for (size_t i = 0; i < workers->threads->len; i++) {
        pthread_join(g_array_index(workers->threads, pthread_t, i), NULL);
    }
    g_array_unref(workers->threads);
    g_async_queue_unref(workers->queue);
    g_free(workers);
}

void workers_submit(struct workers *workers, struct job *job)
{
    g_async_queue_push(workers->queue, job);
}
