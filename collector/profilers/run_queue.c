#include "collector/profilers/run_queue.h"

#include "collector/proc/proc.h"
#include "common/base/file.h"

#include <dirent.h>
#include <fcntl.h>

struct thread_delay {
    uint64_t tid;
    uint64_t delay_ns;
};

static int compare_tids(const void *left, const void *right)
{
    const struct thread_delay *a = left;
    const struct thread_delay *b = right;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

static bool read_threads(DIR *tasks, GArray *threads, struct error *err)
{
    bool has_run = false;
    for (const struct dirent *entry; (entry = readdir(tasks)) != NULL;) {
        g_autofree char *path = g_strconcat(entry->d_name, "/schedstat", NULL);
        g_autoptr(GString) text = entry->d_name[0] == '.' ? NULL : proc_read_at(dirfd(tasks), path);
        if (text == NULL) {
            continue;
        }
        if (threads->len == RUN_QUEUE_THREADS_MAX) {
            return error_set(err, ERROR_LIMIT, "it has more than %d threads",
                             RUN_QUEUE_THREADS_MAX);
        }
        /* Time on a CPU, time waiting for one, turns taken. All are 0 where none is kept. */
        struct thread_delay thread = {proc_number(entry->d_name, 0), proc_number(text->str, 1)};
        has_run = has_run || proc_number(text->str, 2) > 0;
        g_array_append_val(threads, thread);
    }
    g_array_sort(threads, compare_tids);
    return has_run || error_set(err, ERROR_UNSUPPORTED, "the kernel keeps no schedstat");
}

static uint64_t delay_since(GArray *earlier, const struct thread_delay *thread)
{
    guint at = 0;
    if (earlier == NULL || !g_array_binary_search(earlier, thread, compare_tids, &at)) {
        return thread->delay_ns;
    }
    uint64_t before_ns = g_array_index(earlier, struct thread_delay, at).delay_ns;
    /* If it has fallen, a new thread has the tid. */
    return thread->delay_ns >= before_ns ? thread->delay_ns - before_ns : thread->delay_ns;
}

bool run_queue_read(struct run_queue *queue, int process_fd, struct error *err)
{
    int fd = openat(process_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
    if (tasks == NULL) {
        error_from_errno(err, "cannot list its threads");
        file_close(&fd);
        return false;
    }
    g_autoptr(GArray) threads = g_array_new(false, false, sizeof(struct thread_delay));
    bool is_read = read_threads(tasks, threads, err);
    (void)closedir(tasks);
    if (!is_read) {
        return false;
    }
    for (guint i = 0; i < threads->len; i++) {
        queue->total_ns +=
            delay_since(queue->threads, &g_array_index(threads, struct thread_delay, i));
    }
    run_queue_clear(queue);
    queue->threads = g_steal_pointer(&threads);
    return true;
}

void run_queue_clear(struct run_queue *queue)
{
    g_clear_pointer(&queue->threads, g_array_unref);
}
