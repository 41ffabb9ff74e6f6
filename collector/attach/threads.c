#include "collector/attach/threads.h"

#include "collector/attach/refusal.h"
#include "collector/proc/proc.h"

#include <errno.h>

enum {
    /* A thread may be started by one that has no event yet, so the list is read again. */
    PASSES_MAX = 4
};

struct candidate {
    pid_t tid;
    int64_t cpu_ns;
};

static int compare_busiest_first(const void *a, const void *b)
{
    int64_t first = ((const struct candidate *)a)->cpu_ns;
    int64_t second = ((const struct candidate *)b)->cpu_ns;
    return (first < second) - (first > second);
}

/* The first thread leads, since it tends to start the others. */
static GArray *list_new_threads(pid_t pid, GHashTable *seen)
{
    g_autoptr(GArray) tids = proc_list(proc_path(pid, "task").text);
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    for (guint i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        if (g_hash_table_add(seen, GINT_TO_POINTER(tid))) {
            struct candidate candidate = {tid,
                                          tid == pid ? INT64_MAX : proc_thread_cpu_ns(pid, tid)};
            g_array_append_val(candidates, candidate);
        }
    }
    g_array_sort(candidates, compare_busiest_first);
    return candidates;
}

bool threads_sample(struct rings *rings, pid_t pid, int64_t interval_ns, GArray *events,
                    size_t events_max, unsigned *left_out, struct error *err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    *left_out = 0;
    bool has_found = true;
    for (int pass = 0; has_found && pass < PASSES_MAX; pass++) {
        g_autoptr(GArray) candidates = list_new_threads(pid, seen);
        has_found = candidates->len > 0;
        for (guint i = 0; i < candidates->len; i++) {
            pid_t tid = g_array_index(candidates, struct candidate, i).tid;
            if (events->len + rings_count(rings) > events_max) {
                ++*left_out;
            } else if (!rings_sample(rings, tid, interval_ns, events) && errno != ESRCH) {
                return refusal_of_process(pid, errno, err);
            }
        }
    }
    return events->len > 0 || refusal_of_process(pid, *left_out > 0 ? EMFILE : ESRCH, err);
}
