#include "clients/agent/profilers/perf_event.h"

#include "clients/agent/agent.h"
#include "clients/agent/aside.h"
#include "clients/agent/sandbox.h"
#include "clients/sdk/bitmap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#define BY_TICK ", so samples come at the kernel's tick"

enum {
    EVENTS_MAX = 65536
};

/* Zeroed by fork, which passes no event on. */
static struct {
    _Atomic uint64_t taken[EVENTS_MAX / 64];
    _Atomic(void *) pages[EVENTS_MAX];
} * table;

/* Refusals that will hold for every other thread too. */
static atomic_int lasting_cause;

bool perf_event_start(void)
{
    table = agent_process_memory(sizeof *table);
    return table != NULL;
}

static const char *explain_refusal(int cause)
{
    switch (cause) {
    case EACCES:
        return "perf events are denied (kernel.perf_event_paranoid must be 2 or less)" BY_TICK;
    case EPERM:
        return "perf events are denied (a seccomp filter must allow perf_event_open)" BY_TICK;
    case EMFILE:
    case ENFILE:
        return "a thread found no free descriptor for its perf event" BY_TICK;
    default:
        return "perf events are not available (perf_event_open fails)" BY_TICK;
    }
}

static bool send_signals_to(int fd, pid_t tid, int signal)
{
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    return fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, signal) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

static void unmap(void *page)
{
    if (page != NULL) {
        (void)munmap(page, getauxval(AT_PAGESZ));
    }
}

/* Returns NULL, or why it is not kept. */
static const char *keep(struct perf_event *event, int fd)
{
    void *page = send_signals_to(fd, event->tid, event->signal)
                     ? mmap(NULL, getauxval(AT_PAGESZ), PROT_READ, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
    if (page == MAP_FAILED) {
        return "a thread's perf event found no locked memory (raise ulimit -l)" BY_TICK;
    }
    int number = bitmap_take(table->taken, EVENTS_MAX);
    if (number < 0) {
        unmap(page);
        return "too many threads have a perf event" BY_TICK;
    }
    event->place = &table->pages[number];
    atomic_store(event->place, page);
    return NULL;
}

/* Returns the errno of perf_event_open, or 0. */
static int try_to_open(struct perf_event *event)
{
    /* A signal raised in the kernel could end a poll() with EINTR, so kernel time is left out even
     * where it is permitted. */
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attr,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = event->interval_ns,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .remove_on_exec = 1,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attr, event->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0) {
        event->refusal = explain_refusal(errno);
        return errno;
    }
    event->refusal = keep(event, fd);
    /* close() would be a cancellation point. */
    (void)syscall(SYS_close, fd);
    return 0;
}

static bool is_refused_already(struct perf_event *event)
{
    int cause = sandbox_room() < SANDBOX_PERF ? EPERM : atomic_load(&lasting_cause);
    event->refusal = cause != 0 ? explain_refusal(cause) : NULL;
    return cause != 0;
}

void perf_event_open(struct perf_event *event)
{
    int cause = is_refused_already(event) ? 0 : try_to_open(event);
    if (cause == EACCES || cause == EPERM || cause == ENOSYS) {
        atomic_store(&lasting_cause, cause);
    }
}

static void open_in_child(void *argument)
{
    struct perf_event *event = argument;
    /* Only the process itself may watch one that is not dumpable. */
    if (try_to_open(event) == EACCES && prctl(PR_GET_DUMPABLE, 0L, 0L, 0L, 0L) != 1) {
        event->refusal = "the program is not dumpable, as after setuid, and its running threads "
                         "can get no perf event" BY_TICK;
    }
}

void perf_event_open_aside(struct perf_event *event)
{
    if (__libc_single_threaded) {
        perf_event_open(event);
    } else if (!is_refused_already(event) &&
               (sandbox_room() < SANDBOX_ASIDE || !aside_run(open_in_child, event))) {
        event->refusal = "a running thread could have no child to open its perf event" BY_TICK;
    }
}

void perf_event_close(struct perf_event *event)
{
    if (event->place != NULL) {
        unmap(atomic_exchange(event->place, NULL));
        bitmap_release(table->taken, (int)(event->place - table->pages));
    }
    event->place = NULL;
    event->refusal = NULL;
}

void perf_event_end_all(void)
{
    for (int word = 0; word < EVENTS_MAX / 64; word++) {
        for (uint64_t bits = atomic_load(&table->taken[word]); bits != 0; bits &= bits - 1) {
            unmap(atomic_exchange(&table->pages[word * 64 + __builtin_ctzll(bits)], NULL));
        }
    }
}
