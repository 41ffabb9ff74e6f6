#include "clients/cli/commands/run/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MEMORY_PARENT "/dev/shm"

enum {
    DEPTH_MAX = 8,
    /* What the command has left running may add pools meanwhile. */
    REMOVE_ATTEMPTS = 100,
};

/* By descriptors and never through a link, since we may be root and the command another user. */
/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static bool remove_tree(int parent_fd, const char *name, int depth)
{
    if (unlinkat(parent_fd, name, 0) == 0 || errno == ENOENT) {
        return true;
    }
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (directory == NULL) {
        return false;
    }
    for (const struct dirent *entry; depth < DEPTH_MAX && (entry = readdir(directory)) != NULL;) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            (void)remove_tree(fd, entry->d_name, depth + 1);
        }
    }
    (void)closedir(directory);
    return unlinkat(parent_fd, name, AT_REMOVEDIR) == 0;
}

static void remove_all(const struct scratch *scratch)
{
    const char *const paths[] = {scratch->memory, scratch->disk};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        bool is_gone = paths[i] == NULL;
        for (int attempt = 0; attempt < REMOVE_ATTEMPTS && !is_gone; attempt++) {
            is_gone = remove_tree(AT_FDCWD, paths[i], 0);
        }
    }
}

/* It leaves the process group, which may be killed as a whole, and holds nobody's pipe open. */
static _Noreturn void sweep_at_end_of_file(const struct scratch *scratch, int fd)
{
    (void)setsid();
    (void)dup2(fd, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    char byte;
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR) {
    }
    remove_all(scratch);
    _exit(0);
}

static bool start_sweeper(struct scratch *scratch, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return error_from_errno(err, "cannot make a pipe");
    }
    scratch->sweeper = fork();
    if (scratch->sweeper == 0) {
        sweep_at_end_of_file(scratch, ends[0]);
    }
    bool has_started = scratch->sweeper > 0 || error_from_errno(err, "cannot start a process");
    (void)close(ends[0]);
    scratch->sweeper_fd = ends[1];
    return has_started;
}

static char *make_private(const char *parent, struct error *err)
{
    g_autofree char *absolute = realpath(parent, NULL);
    g_autofree char *path =
        absolute == NULL ? NULL : g_build_filename(absolute, "tailrace-run-XXXXXX", NULL);
    if (path == NULL || g_mkdtemp(path) == NULL) {
        error_from_errno(err, "cannot make a temporary directory in '%s' (TMPDIR)", parent);
        return NULL;
    }
    return g_steal_pointer(&path);
}

/* Root's command may turn into other users, as nginx's workers do. They can pass through the outer
 * directory but not list it, so only those who have inherited the path get in. */
static bool make_run_dir(struct scratch *scratch, struct error *err)
{
    uint64_t secret[2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret) {
        return error_from_errno(err, "no random numbers");
    }
    scratch->run_dir =
        g_strdup_printf("%s/%016" PRIx64 "%016" PRIx64, scratch->memory, secret[0], secret[1]);
    if (mkdir(scratch->run_dir, 0700) != 0 ||
        (geteuid() == 0 &&
         (chmod(scratch->run_dir, 01777) != 0 || chmod(scratch->memory, 0711) != 0))) {
        return error_from_errno(err, "cannot make a run directory in '%s'", scratch->memory);
    }
    return true;
}

bool scratch_open(struct scratch *scratch, struct error *err)
{
    *scratch = (struct scratch){.sweeper_fd = -1, .disk = make_private(g_get_tmp_dir(), err)};
    if (scratch->disk == NULL) {
        return false;
    }
    bool has_memory = access(MEMORY_PARENT, W_OK) == 0;
    scratch->memory = make_private(has_memory ? MEMORY_PARENT : g_get_tmp_dir(), err);
    return scratch->memory != NULL && start_sweeper(scratch, err) && make_run_dir(scratch, err);
}

void scratch_close(struct scratch *scratch)
{
    if (scratch->sweeper_fd >= 0) {
        (void)close(scratch->sweeper_fd);
    }
    if (scratch->sweeper > 0) {
        (void)waitpid(scratch->sweeper, NULL, 0);
    }
    remove_all(scratch); /* In case it never started, or was killed. */
    g_free(scratch->disk);
    g_free(scratch->memory);
    g_free(scratch->run_dir);
}
