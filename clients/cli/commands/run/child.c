#include "clients/cli/commands/run/child.h"

#include <errno.h>
#include <glib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STATUS_OF_SIGNALS = 128
};

/* All but our own faults, and those of job control, which stop us together with the command. */
static sigset_t awaited_signals(void)
{
    static const int ours[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(ours); i++) {
        sigdelset(&signals, ours[i]);
    }
    return signals;
}

void child_prepare(struct child *child)
{
    *child = (struct child){.fd = -1};
    sigset_t signals = awaited_signals();
    (void)sigprocmask(SIG_SETMASK, &signals, &child->inherited_mask);
}

static _Noreturn void become_command(const struct child *child, char *const *command, int fd)
{
    /* SIGKILL cannot be passed on in any other way. */
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    char go;
    if (read(fd, &go, sizeof go) == sizeof go) {
        (void)sigprocmask(SIG_SETMASK, &child->inherited_mask, NULL);
        (void)execvp(command[0], command);
        int cause = errno;
        (void)send(fd, &cause, sizeof cause, MSG_NOSIGNAL);
    }
    _exit(1);
}

bool child_fork(struct child *child, char *const *command, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return error_from_errno(err, "cannot open a socket");
    }
    pid_t pid = fork();
    if (pid == 0) {
        (void)close(ends[0]);
        become_command(child, command, ends[1]);
    }
    bool has_forked = pid > 0 || error_from_errno(err, "cannot start a process");
    (void)close(ends[1]);
    child->fd = ends[0];
    child->pid = MAX(pid, 0);
    /* Were it ignored, the kernel would discard the exit status. */
    (void)signal(SIGCHLD, SIG_DFL);
    return has_forked;
}

int child_start(struct child *child)
{
    int cause = 0;
    (void)send(child->fd, "", 1, MSG_NOSIGNAL);
    return recv(child->fd, &cause, sizeof cause, MSG_WAITALL) == sizeof cause ? cause : 0;
}

/* A terminal signals its whole foreground group, but a hang-up only the session's leader. */
static bool has_it_too(const struct child *child, const siginfo_t *info)
{
    int number = info->si_signo;
    if (info->si_code != SI_KERNEL) {
        return info->si_pid == child->pid || info->si_pid == getpid();
    }
    bool is_for_group = number == SIGINT || number == SIGQUIT || number == SIGWINCH ||
                        (number == SIGHUP && getsid(0) != getpid());
    return is_for_group && getpgid(child->pid) == getpgrp();
}

/* As a container's first process we get orphans too. */
static void reap(struct child *child)
{
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == child->pid) {
            child->status = status;
            child->pid = 0;
        }
    }
}

void child_wait(struct child *child)
{
    sigset_t signals = awaited_signals();
    for (reap(child); child->pid != 0; reap(child)) {
        siginfo_t info;
        int number = sigwaitinfo(&signals, &info);
        if (number > 0 && number != SIGCHLD && !has_it_too(child, &info)) {
            (void)kill(child->pid, number);
        }
    }
}

void child_release_signals(const struct child *child)
{
    sigset_t signals = awaited_signals();
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0) {
    }
    (void)pthread_sigmask(SIG_SETMASK, &child->inherited_mask, NULL);
}

void child_close(struct child *child)
{
    if (child->fd >= 0) {
        (void)close(child->fd);
    }
    if (child->pid != 0) {
        (void)waitpid(child->pid, NULL, 0);
    }
}

int child_pass_on_status(const struct child *child)
{
    if (!WIFSIGNALED(child->status)) {
        return WEXITSTATUS(child->status);
    }
    int number = WTERMSIG(child->status);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, number);
    /* A core of ours would replace the command's. */
    (void)prctl(PR_SET_DUMPABLE, 0);
    (void)signal(number, SIG_DFL);
    (void)pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    (void)raise(number);
    return STATUS_OF_SIGNALS + number; /* A container's first process outlives that. */
}
