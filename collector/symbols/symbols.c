#include "collector/symbols/symbols.h"

#include "collector/symbols/debug_files.h"
#include "common/base/file.h"
#include "common/base/log.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

/* An open file keeps its disk space, and keeps its file system from being unmounted. */
#define UNUSED_KEPT_NS (30 * NS_PER_SECOND)
#define UNASKED_KEPT_NS (300 * NS_PER_SECOND)
/* When memory is short. Any sooner, and the same files would be read over and over. */
#define UNASKED_KEPT_AT_LEAST_NS (10 * NS_PER_SECOND)
#define STUCK_AFTER_NS (500 * NS_PER_MS)
#define CLOSING_NS (300 * NS_PER_MS)

enum {
    SOURCES_MAX = 8192,
    /* A source has up to three descriptors, and all of them a quarter of ours. */
    DESCRIPTORS_PER_SOURCE = 12,
    BYTES_MAX = 512 << 20,
    FREED_BYTES_KEPT = 4 << 20,
    THREADS = 4,
    STUCK_THREADS_MAX = 28,
};

/* Apart, so that a download delays no parsing, and parsing no opening. */
enum crew {
    CREW_OPEN,
    CREW_READ,
    CREW_FETCH,
    CREWS,
};

struct symbols {
    /* For the workers too. */
    struct process_finder *finder;
    GAsyncQueue *ended;    /* Of struct source. */
    GAsyncQueue *surveyed; /* Of struct survey. */
    int ended_fd;

    GThreadPool *crews[CREWS];
    GThreadPool *surveyors;
    guint busy_surveys;
    GThreadPool *trimmer;
    size_t peak_bytes;    /* Since memory was last given back. */
    GPtrArray *sources;   /* All, until they are closed. */
    GHashTable *by_key;   /* Those that another process may share. */
    GHashTable *of_owner; /* A uid, to how many of the sources are its. */
    guint sources_max;
    bool has_server;
    bool is_closing;
};

static void hand_back(struct symbols *symbols, GAsyncQueue *queue, void *item)
{
    /* Under the lock, so that whoever has taken the last job may free the descriptor. */
    g_async_queue_lock(queue);
    g_async_queue_push_unlocked(queue, item);
    (void)eventfd_write(symbols->ended_fd, 1);
    g_async_queue_unlock(queue);
}

static void work(void *data, void *context)
{
    struct source *source = data;
    struct symbols *symbols = context;
    (void)pthread_setname_np(pthread_self(), "names");
    job_run(&source->job, symbols->finder);
    hand_back(symbols, symbols->ended, source);
}

static void work_on_survey(void *survey, void *context)
{
    struct symbols *symbols = context;
    (void)pthread_setname_np(pthread_self(), "names");
    survey_run(survey, symbols->finder);
    hand_back(symbols, symbols->surveyed, survey);
}

static void trim_heap(void *data, void *context)
{
    (void)data;
    (void)context;
    (void)malloc_trim(0);
}

struct symbols *symbols_new(struct error *err)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        error_from_errno(err, "cannot start the collector");
        return NULL;
    }
    struct symbols *symbols = g_new(struct symbols, 1);
    *symbols = (struct symbols){
        .finder = process_finder_new(),
        .ended = g_async_queue_new(),
        .surveyed = g_async_queue_new(),
        .ended_fd = fd,
        .surveyors = g_thread_pool_new(work_on_survey, symbols, THREADS, false, NULL),
        .trimmer = g_thread_pool_new(trim_heap, NULL, 1, false, NULL),
        .sources = g_ptr_array_new(),
        .by_key = g_hash_table_new(g_str_hash, g_str_equal),
        .of_owner = g_hash_table_new(NULL, NULL),
        .sources_max = MIN(file_descriptors_max() / DESCRIPTORS_PER_SOURCE, SOURCES_MAX),
        .has_server = debug_files_have_server(),
    };
    (void)elf_version(EV_CURRENT);
    for (int crew = 0; crew < CREWS; crew++) {
        symbols->crews[crew] = g_thread_pool_new(work, symbols, THREADS, false, NULL);
    }
    return symbols;
}

static enum crew crew_of(const struct source *source)
{
    enum job_step step = source->job.step;
    if (step == JOB_OPEN || step == JOB_CLOSE) {
        return CREW_OPEN;
    }
    return step == JOB_FETCH ? CREW_FETCH : CREW_READ;
}

static void hand_over(struct symbols *symbols, struct source *source)
{
    g_autoptr(GError) error = NULL;
    if (!g_thread_pool_push(symbols->crews[crew_of(source)], source, &error)) {
        log_warn("frames wait for their names: %s", error->message);
    }
}

void symbols_start(struct symbols *symbols, struct source *source, int64_t now_ns)
{
    if (source_begin_job(source, now_ns)) {
        hand_over(symbols, source);
    }
}

void symbols_survey(struct symbols *symbols, struct survey *survey)
{
    survey->is_busy = true;
    symbols->busy_surveys++;
    (void)g_thread_pool_push(symbols->surveyors, g_rc_box_acquire(survey), NULL);
}

static guint count_for(struct symbols *symbols, uid_t owner, int change)
{
    void *key = GUINT_TO_POINTER(owner);
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(symbols->of_owner, key)) + change;
    g_hash_table_insert(symbols->of_owner, key, GUINT_TO_POINTER(count));
    return count;
}

/* On a worker, since closing a file may wait for its server too. */
static void evict(struct symbols *symbols, struct source *source, int64_t now_ns)
{
    if (source->key != NULL) {
        g_hash_table_remove(symbols->by_key, source->key);
    }
    source_begin_closing(source, now_ns);
    hand_over(symbols, source);
}

static bool is_evictable(const struct source *source)
{
    return source->users == 0 && !source->is_busy;
}

/* NULL where only the process itself can say which file it has. */
static char *key_of(const struct module *module, const struct process_claim *claim)
{
    if (module->build_id.size == 0) {
        return NULL;
    }
    return g_strdup_printf("%u %" PRIu64 " %d %s %s", claim->owner, claim->mount_namespace,
                           module->kind, build_id_format(&module->build_id).text, module->path);
}

/* No user may take more than half of what the others have left. Root and ours are not limited. */
static bool has_room_for(struct symbols *symbols, uid_t owner, guint count)
{
    guint left = symbols->sources_max - symbols->sources->len;
    return left >= count && (owner == 0 || owner == geteuid() ||
                             count_for(symbols, owner, 0) + count <= left - count + 1);
}

bool symbols_are_crowded(struct symbols *symbols, uid_t owner)
{
    return !has_room_for(symbols, owner, symbols->sources_max / 8 + 1);
}

struct source *symbols_acquire(struct symbols *symbols, const struct module *module,
                               const struct process_claim *claim, int64_t now_ns)
{
    g_autofree char *key = key_of(module, claim);
    struct source *source = key == NULL ? NULL : g_hash_table_lookup(symbols->by_key, key);
    if (source == NULL) {
        if (!has_room_for(symbols, claim->owner, 1)) {
            log_warn("frames go without names: more modules are in use than the collector can keep "
                     "open, which is %u",
                     symbols->sources_max);
            return NULL;
        }
        source = source_new(module, symbols->has_server);
        source->key = g_steal_pointer(&key);
        g_ptr_array_add(symbols->sources, source);
        count_for(symbols, claim->owner, 1);
        if (source->key != NULL) {
            g_hash_table_insert(symbols->by_key, source->key, source);
        }
    }
    source->users++;
    source_meet(source, claim);
    symbols_start(symbols, source, now_ns);
    return source;
}

void symbols_release(struct source *source, int64_t now_ns)
{
    if (source != NULL) {
        source->users--;
        source->released_ns = now_ns;
    }
}

int symbols_fd(const struct symbols *symbols)
{
    return symbols->ended_fd;
}

void symbols_collect(struct symbols *symbols, int64_t now_ns)
{
    eventfd_t count;
    (void)eventfd_read(symbols->ended_fd, &count);
    for (struct survey *survey; (survey = g_async_queue_try_pop(symbols->surveyed)) != NULL;) {
        survey->is_busy = false;
        symbols->busy_surveys--;
        survey_unref(survey);
    }
    for (struct source *source; (source = g_async_queue_try_pop(symbols->ended)) != NULL;) {
        source_end_job(source, now_ns);
        if (source->job.step == JOB_CLOSE) {
            count_for(symbols, source->claim.owner, -1);
            g_ptr_array_remove_fast(symbols->sources, source);
            source_free(source);
        } else if (symbols->is_closing) {
            evict(symbols, source, now_ns);
        } else {
            symbols_start(symbols, source, now_ns);
        }
    }
}

/* A hung file system or a silent server holds its threads, so others take their place. */
static void replace_stuck_threads(struct symbols *symbols, int64_t now_ns)
{
    int stuck[CREWS] = {0};
    for (guint i = 0; i < symbols->sources->len; i++) {
        const struct source *source = symbols->sources->pdata[i];
        if (source->is_busy && now_ns - source->begun_ns > STUCK_AFTER_NS) {
            stuck[crew_of(source)]++;
        }
    }
    for (int crew = 0; crew < CREWS; crew++) {
        g_thread_pool_set_max_threads(symbols->crews[crew],
                                      THREADS + MIN(stuck[crew], STUCK_THREADS_MAX), NULL);
    }
}

/* The unused first, and of each kind those that have been idle longest. */
static int compare_worth(const void *a, const void *b)
{
    const struct source *first = *(struct source *const *)a;
    const struct source *second = *(struct source *const *)b;
    if ((first->users > 0) != (second->users > 0)) {
        return first->users > 0 ? 1 : -1;
    }
    int64_t first_ns = first->users > 0 ? first->asked_ns : first->released_ns;
    int64_t second_ns = second->users > 0 ? second->asked_ns : second->released_ns;
    return (first_ns > second_ns) - (first_ns < second_ns);
}

/* Returns how many bytes it saves. */
static size_t shrink(struct source *source, bool is_short, int64_t now_ns)
{
    if (now_ns - source->asked_ns < (is_short ? UNASKED_KEPT_AT_LEAST_NS : UNASKED_KEPT_NS)) {
        return 0;
    }
    size_t bytes = source->restable_bytes;
    source_rest(source);
    if (is_short && source->name_bytes > bytes) {
        bytes += source->name_bytes;
        source_forget_names(source);
    }
    return bytes;
}

/* The allocator keeps what is freed between blocks that are still in use. */
static void give_memory_back(struct symbols *symbols, size_t bytes)
{
    symbols->peak_bytes = MAX(symbols->peak_bytes, bytes);
    if (symbols->peak_bytes - bytes > FREED_BYTES_KEPT) {
        symbols->peak_bytes = bytes;
        (void)g_thread_pool_push(symbols->trimmer, symbols, NULL);
    }
}

void symbols_trim(struct symbols *symbols, int64_t now_ns)
{
    replace_stuck_threads(symbols, now_ns);
    GPtrArray *sources = symbols->sources;
    size_t bytes = 0;
    for (guint i = 0; i < sources->len; i++) {
        bytes += source_bytes(sources->pdata[i]);
    }
    give_memory_back(symbols, bytes);
    guint count = sources->len;
    /* Room is made ahead of need, since closing takes a trip to a worker. */
    guint count_max = symbols->sources_max / 4;
    if (bytes > BYTES_MAX || count > count_max) {
        g_ptr_array_sort(sources, compare_worth);
    }
    for (guint i = 0; i < sources->len; i++) {
        struct source *source = sources->pdata[i];
        if (is_evictable(source) &&
            (source->key == NULL || bytes > BYTES_MAX || count > count_max ||
             now_ns - source->released_ns > UNUSED_KEPT_NS)) {
            bytes -= source_bytes(source);
            count--;
            evict(symbols, source, now_ns);
        } else if (!source->is_busy) {
            bytes -= shrink(source, bytes > BYTES_MAX, now_ns);
            symbols_start(symbols, source, now_ns);
        }
    }
}

static bool is_at_work(const struct symbols *symbols)
{
    return symbols->sources->len > 0 || symbols->busy_surveys > 0;
}

/* Returns whether all are closed. */
static bool close_sources(struct symbols *symbols)
{
    int64_t deadline_ns = clock_steady_ns() + CLOSING_NS;
    symbols->is_closing = true;
    for (guint i = 0; i < symbols->sources->len; i++) {
        struct source *source = symbols->sources->pdata[i];
        if (!source->is_busy) {
            evict(symbols, source, clock_steady_ns());
        }
    }
    for (int64_t now_ns; is_at_work(symbols) && (now_ns = clock_steady_ns()) < deadline_ns;) {
        (void)poll(&(struct pollfd){symbols->ended_fd, POLLIN, 0}, 1,
                   (int)((deadline_ns - now_ns) / NS_PER_MS) + 1);
        symbols_collect(symbols, now_ns);
    }
    return !is_at_work(symbols);
}

void symbols_free(struct symbols *symbols)
{
    if (symbols == NULL || !close_sources(symbols)) {
        return;
    }
    for (int crew = 0; crew < CREWS; crew++) {
        g_thread_pool_free(symbols->crews[crew], false, true);
    }
    g_thread_pool_free(symbols->surveyors, false, true);
    g_thread_pool_free(symbols->trimmer, true, true);
    g_async_queue_unref(symbols->surveyed);
    g_ptr_array_unref(symbols->sources);
    g_hash_table_unref(symbols->by_key);
    g_hash_table_unref(symbols->of_owner);
    g_async_queue_unref(symbols->ended);
    process_finder_free(symbols->finder);
    file_close(&symbols->ended_fd);
    g_free(symbols);
}
