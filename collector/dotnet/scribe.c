#include "collector/dotnet/scribe.h"

#include "collector/dotnet/assemblies.h"
#include "collector/dotnet/thread_names.h"
#include "collector/writer/pool_draft.h"
#include "common/base/clock.h"

/* A runtime flushes each session every 100 ms, so a method's load may come that much after it. */
#define NAMES_LAG_NS (150 * NS_PER_MS)
#define PATIENCE_NS NS_PER_SECOND
#define RUNDOWN_PATIENCE_NS (10 * NS_PER_SECOND)

enum {
    WAITING_BYTES_MAX = 32 << 20,
    HOPELESS_MAX = 1 << 16,
};

/* Followed by its addresses, and then its record. */
struct waiter {
    GList link;
    int64_t since_ns;
    size_t bytes;
    size_t depth;
    enum pool_profiler profiler;
    pid_t tid;
    struct thread_name thread;
    uint64_t addresses[];
};

struct scribe {
    struct methods *methods;
    struct pool_writer *writer;
    struct thread_names *threads;
    struct assemblies assemblies;
    GQueue waiters;
    size_t waiting_bytes;
    GHashTable *hopeless; /* Addresses that a rundown has not named. */
    struct scribe_totals totals;
    struct method *found[POOL_FRAMES_MAX];
};

struct scribe *scribe_new(pid_t pid, struct methods *methods)
{
    struct scribe *scribe = g_new0(struct scribe, 1);
    scribe->methods = methods;
    scribe->threads = thread_names_new(pid);
    scribe->assemblies.pid = pid;
    scribe->hopeless = g_hash_table_new(NULL, NULL);
    return scribe;
}

void scribe_free(struct scribe *scribe)
{
    for (GList *link; (link = g_queue_pop_head_link(&scribe->waiters)) != NULL;) {
        g_free(link->data);
    }
    g_hash_table_unref(scribe->hopeless);
    assemblies_clear(&scribe->assemblies);
    thread_names_free(scribe->threads);
    g_free(scribe);
}

void scribe_set_pool(struct scribe *scribe, struct pool_writer *writer)
{
    scribe->writer = writer;
    methods_clear_marks(scribe->methods);
}

static bool write_record(struct scribe *scribe, pid_t tid, const struct thread_name *thread,
                         const struct draft *draft)
{
    bool is_written = pool_writer_add_record(scribe->writer, tid, thread->text, &draft->record);
    scribe->totals.events += is_written;
    scribe->totals.lost += !is_written;
    return is_written;
}

static uint64_t frame_of(struct scribe *scribe, struct method *method, uint64_t address)
{
    if (method != NULL && method->mark == 0) {
        method->mark =
            pool_writer_add_method(scribe->writer, (struct text){method->name, method->name_bytes});
    }
    bool is_named = method != NULL && method->mark != 0;
    scribe->totals.frames++;
    scribe->totals.unnamed_frames += !is_named;
    return is_named ? pool_frame(POOL_MODULE_OF_METHODS, method->mark) : pool_frame(0, address);
}

static struct waiter *oldest(const struct scribe *scribe)
{
    return scribe->waiters.head == NULL ? NULL : scribe->waiters.head->data;
}

static size_t find_methods(struct scribe *scribe, const struct waiter *waiter)
{
    struct nettrace_stack stack = {waiter->addresses, waiter->depth};
    return methods_find(scribe->methods, stack, scribe->found);
}

/* After find_methods(), which gave `first`. */
static void write_oldest(struct scribe *scribe, size_t first)
{
    g_autofree struct waiter *waiter = g_queue_pop_head_link(&scribe->waiters)->data;
    scribe->waiting_bytes -= waiter->bytes;
    const struct pool_record *record = (const void *)(waiter->addresses + waiter->depth);
    struct draft draft;
    memcpy(draft.bytes, record, record->bytes);
    uint64_t frames[POOL_FRAMES_MAX];
    for (size_t i = first; i < waiter->depth; i++) {
        frames[i] = frame_of(scribe, scribe->found[i], waiter->addresses[i]);
    }
    if (waiter->depth > 0) {
        draft_field(&draft, POOL_FIELD_STACK, frames + first,
                    (waiter->depth - first) * sizeof *frames);
    }
    if (write_record(scribe, waiter->tid, &waiter->thread, &draft)) {
        scribe->totals.samples[waiter->profiler]++;
        struct pool_profiler_report *report =
            &pool_writer_profile(scribe->writer)->reports[waiter->profiler];
        atomic_fetch_add_explicit(&report->samples, 1, memory_order_relaxed);
    }
}

static enum pool_profiler profiler_of(const struct event *sample)
{
    enum pool_profiler profiler = pool_profiler_named(sample->name.data, sample->name.size);
    return profiler == POOL_PROFILERS ? POOL_PROFILER_CPU : profiler;
}

void scribe_add(struct scribe *scribe, const struct event *event, struct nettrace_stack stack,
                int64_t now_ns)
{
    size_t depth = MIN(stack.depth, POOL_FRAMES_MAX);
    struct thread_name thread = thread_names_find(scribe->threads, (pid_t)event->tid, now_ns);
    struct draft draft;
    draft_event(&draft, event, depth);
    if (event->kind != EVENT_SAMPLE) {
        (void)write_record(scribe, (pid_t)event->tid, &thread, &draft);
        return;
    }
    size_t bytes = sizeof(struct waiter) + depth * sizeof(uint64_t) + draft.record.bytes;
    struct waiter *waiter = g_malloc(bytes);
    *waiter = (struct waiter){{.data = waiter},  now_ns, bytes, depth, profiler_of(event),
                              (pid_t)event->tid, thread};
    if (depth > 0) {
        memcpy(waiter->addresses, stack.addresses, depth * sizeof(uint64_t));
    }
    memcpy(waiter->addresses + depth, draft.bytes, draft.record.bytes);
    g_queue_push_tail_link(&scribe->waiters, &waiter->link);
    scribe->waiting_bytes += bytes;
    /* Names are not worth events. */
    while (scribe->waiting_bytes > WAITING_BYTES_MAX) {
        write_oldest(scribe, find_methods(scribe, oldest(scribe)));
    }
}

void scribe_lose(struct scribe *scribe, uint64_t count)
{
    pool_writer_count_loss(scribe->writer, POOL_LOSS_EVENTPIPE_FULL, count);
    scribe->totals.lost += count;
}

void scribe_cut(struct scribe *scribe)
{
    pool_writer_count_loss(scribe->writer, POOL_LOSS_EVENTPIPE_CUT, 1);
    scribe->totals.is_cut = true;
}

/* After find_methods(). If a rundown has come since, what it left unnamed is given up on. */
static bool lacks_names(struct scribe *scribe, const struct waiter *waiter, bool is_listed)
{
    for (size_t i = 0; i < waiter->depth; i++) {
        void *address = GSIZE_TO_POINTER(waiter->addresses[i]);
        if (scribe->found[i] != NULL || g_hash_table_contains(scribe->hopeless, address)) {
            continue;
        }
        if (!is_listed) {
            return true;
        }
        if (g_hash_table_size(scribe->hopeless) == HOPELESS_MAX) {
            g_hash_table_remove_all(scribe->hopeless);
        }
        g_hash_table_add(scribe->hopeless, address);
    }
    return false;
}

/* After find_methods(). Returns whether it has named any. */
static bool name_by_assemblies(struct scribe *scribe, const struct waiter *waiter, int64_t now_ns)
{
    bool has_named = false;
    for (size_t i = 0; i < waiter->depth; i++) {
        uint64_t call = waiter->addresses[i] - 1;
        g_autofree char *name =
            scribe->found[i] == NULL ? assemblies_name(&scribe->assemblies, call, now_ns) : NULL;
        if (name != NULL) {
            methods_name_address(scribe->methods, call, name);
            has_named = true;
        }
    }
    return has_named;
}

bool scribe_release(struct scribe *scribe, struct naming naming, int64_t now_ns)
{
    int64_t patience_ns = naming.is_listing ? RUNDOWN_PATIENCE_NS : PATIENCE_NS;
    for (const struct waiter *waiter;
         (waiter = oldest(scribe)) != NULL && now_ns - waiter->since_ns >= NAMES_LAG_NS;) {
        size_t first = find_methods(scribe, waiter);
        bool is_to_wait = !naming.is_complete ||
                          lacks_names(scribe, waiter, waiter->since_ns <= naming.listed_ns);
        if (is_to_wait && now_ns - waiter->since_ns < patience_ns) {
            return true;
        }
        if (naming.is_complete && name_by_assemblies(scribe, waiter, now_ns)) {
            first = find_methods(scribe, waiter);
        }
        write_oldest(scribe, first);
    }
    return false;
}

int64_t scribe_waiting_since_ns(const struct scribe *scribe)
{
    return oldest(scribe) == NULL ? INT64_MAX : oldest(scribe)->since_ns;
}

struct scribe_totals scribe_totals(const struct scribe *scribe)
{
    return scribe->totals;
}
