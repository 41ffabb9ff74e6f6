#include "collector/dotnet/thread_names.h"

#include "common/base/clock.h"

#include <unistd.h>

/* Threads are renamed, and ids used again. */
#define FORGET_EVERY_NS (5 * NS_PER_SECOND)
#define LIST_EVERY_NS NS_PER_SECOND

struct thread_names {
    pid_t pid;
    bool has_our_ids;
    GHashTable *by_tid;
    int64_t forget_ns;
    int64_t list_ns;
};

struct thread_names *thread_names_new(pid_t pid)
{
    struct thread_names *names = g_new(struct thread_names, 1);
    *names = (struct thread_names){
        .pid = pid,
        .has_our_ids = proc_namespace(pid, "pid") == proc_namespace(getpid(), "pid"),
        .by_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return names;
}

void thread_names_free(struct thread_names *names)
{
    g_hash_table_unref(names->by_tid);
    g_free(names);
}

static void learn(struct thread_names *names, pid_t own_tid, pid_t our_tid)
{
    struct thread_name *name = g_new0(struct thread_name, 1);
    proc_thread_name(names->pid, our_tid, name->text);
    g_hash_table_insert(names->by_tid, GINT_TO_POINTER(own_tid), name);
}

static void learn_all(struct thread_names *names)
{
    g_autoptr(GArray) tids = proc_list(proc_path(names->pid, "task").text);
    for (guint i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        learn(names, proc_inner_pid(tid), tid);
    }
}

struct thread_name thread_names_find(struct thread_names *names, pid_t tid, int64_t now_ns)
{
    if (now_ns >= names->forget_ns) {
        g_hash_table_remove_all(names->by_tid);
        names->forget_ns = now_ns + FORGET_EVERY_NS;
        names->list_ns = 0;
    }
    if (!g_hash_table_contains(names->by_tid, GINT_TO_POINTER(tid))) {
        if (names->has_our_ids) {
            learn(names, tid, tid);
        } else if (now_ns >= names->list_ns) {
            learn_all(names);
            names->list_ns = now_ns + LIST_EVERY_NS;
        }
    }
    const struct thread_name *name = g_hash_table_lookup(names->by_tid, GINT_TO_POINTER(tid));
    return name != NULL ? *name : (struct thread_name){0};
}
