/* An example with real work to trace: it counts the words in a directory's files, over and over.
 * The main thread finds files, and workers read them and merge their counts into one table.
 * It has a flaw for the profilers to find: `tailrace top --type contention` names the function.
 *
 *   indexer [DIRECTORY [FILES_A_SECOND]]
 */
#include <ctype.h>
#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tailrace.h>
#include <unistd.h>

enum {
    WORKERS = 3,
    QUEUE_JOBS = 8,
    FILES_A_BURST = 4,
    FILE_BYTES_MAX = 4 << 20,
    BUCKETS = 1 << 16,
};

struct job {
    char *path;
    tailrace_span span; /* From finding the file to finishing it, across threads. */
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job jobs[QUEUE_JOBS];
    unsigned added;
    unsigned taken;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static pthread_mutex_t totals_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t totals[BUCKETS];
static uint64_t ranking[BUCKETS]; /* The totals, largest first. */
static long files_a_second = 4;

static void queue_add(struct job job)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.added - queue.taken == QUEUE_JOBS) {
        pthread_cond_wait(&queue.changed, &queue.lock);
    }
    queue.jobs[queue.added++ % QUEUE_JOBS] = job;
    TAILRACE_COUNTER("queue", "depth", queue.added - queue.taken);
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
}

static struct job queue_take(void)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.added == queue.taken) {
        pthread_cond_wait(&queue.changed, &queue.lock);
    }
    struct job job = queue.jobs[queue.taken++ % QUEUE_JOBS];
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    return job;
}

static size_t read_file(const char *path, unsigned char *text)
{
    TAILRACE_SCOPE("io", "read");
    FILE *file = fopen(path, "rb");
    if (file == NULL) {
        TAILRACE_MARK_ATTRS("io", "unreadable", tailrace_int("errno", errno));
        return 0;
    }
    size_t size = fread(text, 1, FILE_BYTES_MAX, file);
    (void)fclose(file);
    tailrace_attr_int("bytes", (int64_t)size);
    return size;
}

static void count_words(const unsigned char *text, size_t size, uint32_t *counts)
{
    TAILRACE_SCOPE("index", "count");
    memset(counts, 0, BUCKETS * sizeof *counts);
    int64_t words = 0;
    for (size_t at = 0; at < size; at++) {
        uint32_t hash = 0;
        size_t start = at;
        for (; at < size && isalpha(text[at]); at++) {
            hash = hash * 31 + (uint32_t)tolower(text[at]);
        }
        if (at > start) {
            counts[hash % BUCKETS]++;
            words++;
        }
    }
    tailrace_attr_int("words", words);
}

static int largest_first(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

static void rank_words(void)
{
    TAILRACE_SCOPE("index", "rank");
    memcpy(ranking, totals, sizeof ranking);
    qsort(ranking, BUCKETS, sizeof *ranking, largest_first);
    TAILRACE_COUNTER("index", "commonest word", (int64_t)ranking[0]);
}

/* The flaw: it sorts while it holds the lock, so the other workers queue up here. */
static void merge(const uint32_t *counts)
{
    TAILRACE_SCOPE("index", "merge");
    int64_t new_words = 0;
    pthread_mutex_lock(&totals_lock);
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
        new_words += totals[bucket] == 0 && counts[bucket] > 0;
        totals[bucket] += counts[bucket];
    }
    rank_words();
    pthread_mutex_unlock(&totals_lock);
    tailrace_attr_int("new_words", new_words);
}

static void index_file(struct job job, unsigned char *text, uint32_t *counts)
{
    /* The spans below join the trace that the main thread started. */
    char traceparent[TAILRACE_TRACEPARENT_SIZE];
    tailrace_span_traceparent(job.span, traceparent);
    TAILRACE_SCOPE("index", "file");
    tailrace_traceparent_set(traceparent);
    size_t size = read_file(job.path, text);
    if (memchr(text, '\0', size) != NULL) {
        TAILRACE_MARK("index", "binary");
        return;
    }
    count_words(text, size, counts);
    merge(counts);
}

static void *work(void *name)
{
    tailrace_thread_name(name);
    unsigned char *text = malloc(FILE_BYTES_MAX);
    uint32_t *counts = malloc(BUCKETS * sizeof *counts);
    if (text == NULL || counts == NULL) {
        perror("indexer");
        exit(1);
    }
    for (;;) {
        struct job job = queue_take();
        index_file(job, text, counts);
        tailrace_span_end(job.span);
        free(job.path);
    }
}

static int visit(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (kind != FTW_F || !S_ISREG(status->st_mode)) {
        return 0;
    }
    struct job job = {strdup(path), tailrace_span_start("index", "job", NULL)};
    if (job.path == NULL) {
        return -1;
    }
    tailrace_span_attr(job.span, tailrace_str("path", path));
    queue_add(job);
    if (queue.added % FILES_A_BURST == 0) {
        usleep((useconds_t)(1000000L * FILES_A_BURST / files_a_second));
    }
    return 0;
}

int main(int argc, char **argv)
{
    const char *directory = argc > 1 ? argv[1] : "/usr/include";
    files_a_second = argc > 2 ? strtol(argv[2], NULL, 10) : files_a_second;
    if (argc > 3 || files_a_second < 1) {
        (void)fputs("usage: indexer [DIRECTORY [FILES_A_SECOND]]\n", stderr);
        return 2;
    }
    static char names[WORKERS][24];
    for (int i = 0; i < WORKERS; i++) {
        pthread_t worker;
        (void)snprintf(names[i], sizeof names[i], "worker-%d", i + 1);
        errno = pthread_create(&worker, NULL, work, names[i]);
        if (errno != 0) {
            perror("indexer");
            return 1;
        }
    }
    while (nftw(directory, visit, 16, FTW_PHYS) == 0) {
        TAILRACE_MARK("index", "pass done");
        sleep(1);
    }
    perror(directory);
    return 1;
}
