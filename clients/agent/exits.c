#include "clients/agent/exits.h"

#include "clients/agent/agent.h"
#include "clients/agent/aside.h"
#include "clients/agent/guard.h"
#include "clients/agent/real.h"
#include "clients/agent/sandbox.h"
#include "clients/agent/shared_pool.h"
#include "clients/agent/thread.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

REAL_DEFINE(_exit);
REAL_DEFINE(execv);
REAL_DEFINE(execve);
REAL_DEFINE(execvp);
REAL_DEFINE(execvpe);
REAL_DEFINE(execveat);
REAL_DEFINE(fexecve);

static __thread bool has_paused_asides;

/* A child of vfork sees its parent's pool. */
static struct own_pool *own_pool(void)
{
    struct own_pool *pool = shared_pool_peek();
    bool can_ask = sandbox_room() >= SANDBOX_POOL;
    return pool != NULL && (!can_ask || getpid() == pool->header->identity.pid) ? pool : NULL;
}

void exits_begin(void)
{
    if (agent_is_running() && getpid() == agent.pid) {
        thread_settle(NULL);
    }
    struct own_pool *pool = own_pool();
    if (pool != NULL) {
        atomic_store(&pool->header->exit_ticks, pool_ticks(pool->clock));
    }
}

static void begin_exec(void)
{
    exits_begin();
    struct guard guard;
    if (!has_paused_asides && agent_is_running() && getpid() == agent.pid && guard_enter(&guard)) {
        aside_pause();
        has_paused_asides = true;
        guard_leave(&guard);
    }
    struct own_pool *pool = own_pool();
    if (pool != NULL) {
        atomic_store(&shared_pool_profile(pool)->is_execing, 1);
    }
}

/* An exec returns only if it has failed. */
static int go_on(int result)
{
    if (has_paused_asides) {
        has_paused_asides = false;
        aside_resume();
    }
    struct own_pool *pool = own_pool();
    if (pool != NULL) {
        atomic_store(&pool->header->exit_ticks, 0);
        atomic_store(&shared_pool_profile(pool)->is_execing, 0);
    }
    return result;
}

EXPORT void _exit(int status)
{
    exits_begin();
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
    begin_exec();
    return go_on(REAL(execve)(path, argv, envp));
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
    begin_exec();
    return go_on(REAL(execvpe)(file, argv, envp));
}

EXPORT int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    begin_exec();
    return go_on(REAL(execveat)(fd, path, argv, envp, flags));
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
    begin_exec();
    return go_on(REAL(fexecve)(fd, argv, envp));
}

EXPORT int execv(const char *path, char *const argv[])
{
    begin_exec();
    return go_on(REAL(execv)(path, argv));
}

EXPORT int execvp(const char *file, char *const argv[])
{
    begin_exec();
    return go_on(REAL(execvp)(file, argv));
}

/* `rest` is the words after `first`, then NULL, then the environment if it `has_environment`. */
static int exec_list(__typeof__(&execve) exec, const char *path, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *word = first; word != NULL; word = va_arg(counted, const char *)) {
        count++;
    }
    va_end(counted);
    char *words[count];
    words[0] = (char *)first;
    for (size_t i = 1; i < count; i++) {
        words[i] = va_arg(rest, char *);
    }
    return exec(path, words, has_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_EXEC_LIST(name, path, exec, has_environment)                                        \
    EXPORT int name(const char *(path), const char *arg, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, arg);                                                                       \
        int result = exec_list(exec, path, arg, rest, has_environment);                            \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

DEFINE_EXEC_LIST(execl, path, execve, false)
DEFINE_EXEC_LIST(execle, path, execve, true)
DEFINE_EXEC_LIST(execlp, file, execvpe, false)
