#include "clients/agent/aside.h"

#include "clients/agent/signal_stack.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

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

bool aside_run(void (*work)(void *), void *argument)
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
