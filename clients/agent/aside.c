#include "clients/agent/aside.h"

#include "clients/agent/agent.h"
#include "clients/agent/signal_stack.h"

#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILDREN_PATIENCE_NS NS_PER_SECOND
#define CHILDREN_LOOK_NS (NS_PER_MS / 10)

/* Each side counts itself in and then looks at the other, so one of them always sees the other. */
static atomic_int children;
static atomic_int pauses;

struct errand {
    void (*work)(void *);
    void *argument;
    bool is_done;
};

static int run_child(void *argument)
{
    struct errand *errand = argument;
    /* Unlike a clone without CLONE_FILES, this does not copy a large table first. */
    if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) == 0) {
        errand->work(errand->argument);
        errand->is_done = true;
    }
    return 0;
}

static ino_t inode_of(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 ? file.st_ino : 0;
}

/* After unshare(CLONE_NEWPID) the child would be that namespace's init, and its end the
 * namespace's. */
static bool would_leave_namespace(void)
{
    return inode_of("/proc/thread-self/ns/pid") !=
           inode_of("/proc/thread-self/ns/pid_for_children");
}

static bool run_errand(void (*work)(void *), void *argument)
{
    void *stack = would_leave_namespace() ? NULL : signal_stack_new();
    if (stack == NULL) {
        return false;
    }
    struct errand errand = {.work = work, .argument = argument};
    pid_t child = clone(run_child, signal_stack_top(stack, 0), ASIDE_CLONE_FLAGS, &errand);
    if (child > 0) {
        /* waitpid() would be a cancellation point. */
        (void)syscall(SYS_wait4, child, NULL, __WALL, NULL);
    }
    signal_stack_free(stack);
    return errand.is_done;
}

bool aside_run(void (*work)(void *), void *argument)
{
    atomic_fetch_add(&children, 1);
    bool is_done = atomic_load(&pauses) == 0 && run_errand(work, argument);
    atomic_fetch_sub(&children, 1);
    return is_done;
}

void aside_pause(void)
{
    atomic_fetch_add(&pauses, 1);
    for (int64_t waited_ns = 0; waited_ns < CHILDREN_PATIENCE_NS; waited_ns += CHILDREN_LOOK_NS) {
        int count = atomic_load(&children);
        if (count == 0) {
            return;
        }
        /* The one way to sleep that the filter of a program with threads is sure to allow. */
        (void)syscall(SYS_futex, &children, FUTEX_WAIT_PRIVATE, count,
                      &(struct timespec){.tv_nsec = CHILDREN_LOOK_NS});
    }
}

void aside_resume(void)
{
    atomic_fetch_sub(&pauses, 1);
}

void aside_restart_in_child(void)
{
    atomic_store(&children, 0);
    atomic_store(&pauses, 0);
}
