#include "common/base/file.h"

#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LOCK_TRIES = 50,
    LOCK_PAUSE_US = 10000,
};

bool file_write_at(int fd, const void *data, size_t size, off_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t wrote = pwrite(fd, (const char *)data + done, size - done, offset + (off_t)done);
        if (wrote < 0 && errno != EINTR) {
            return false;
        }
        done += (size_t)MAX(wrote, 0);
    }
    return true;
}

ssize_t file_read_at(int fd, void *data, size_t size, off_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)data + done, size - done, offset + (off_t)done);
        if (got == 0) {
            break;
        }
        if (got < 0 && errno != EINTR) {
            return -1;
        }
        done += (size_t)MAX(got, 0);
    }
    return (ssize_t)done;
}

void file_close(int *fd)
{
    if (*fd >= 0) {
        (void)close(*fd);
        *fd = -1;
    }
}

bool file_is_deleted(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

size_t file_descriptors_max(void)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

bool file_is_pipe(const char *path)
{
    struct stat status;
    return path != NULL && stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

char *file_read_text(const char *path, const char *kind, struct error *err)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        error_from_errno(err, "cannot open the %s '%s'", kind, path);
        return NULL;
    }
    g_autofree char *content = g_malloc0(FILE_TEXT_BYTES_MAX + 1);
    size_t size = fread(content, 1, FILE_TEXT_BYTES_MAX + 1, file);
    bool loaded = !ferror(file) || error_from_errno(err, "cannot read the %s '%s'", kind, path);
    (void)fclose(file);
    if (loaded && size > FILE_TEXT_BYTES_MAX) {
        loaded = error_set(err, ERROR_LIMIT, "the %s '%s' is larger than 1MiB", kind, path);
    }
    if (loaded && strlen(content) < size) {
        loaded =
            error_set(err, ERROR_INVALID,
                      "the %s '%s' has NUL bytes, as UTF-16 does; save it as UTF-8", kind, path);
    }
    return loaded ? g_steal_pointer(&content) : NULL;
}

bool file_replace(int dir_fd, const char *name, const void *data, size_t size, mode_t mode,
                  enum file_durability durability, struct error *err)
{
    g_autofree char *draft = g_strconcat(name, ".new", NULL);
    /* Always a new file: in a shared directory an existing one could be anybody's. */
    (void)unlinkat(dir_fd, draft, 0);
    int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0) {
        return error_from_errno(err, "cannot create '%s'", draft);
    }
    bool durable = durability == FILE_DURABLE;
    bool done = fchmod(fd, mode) == 0 && file_write_at(fd, data, size, 0) &&
                (!durable || fsync(fd) == 0) && renameat(dir_fd, draft, dir_fd, name) == 0 &&
                (!durable || fsync(dir_fd) == 0);
    if (!done) {
        error_from_errno(err, "cannot write '%s'", name);
        (void)unlinkat(dir_fd, draft, 0);
    }
    (void)close(fd);
    return done;
}

int file_open_directory(const char *path, struct error *err)
{
    bool is_new = access(path, F_OK) != 0;
    if (is_new && g_mkdir_with_parents(path, 0700) != 0) {
        error_from_errno(err, "cannot create the directory '%s'", path);
        return -1;
    }
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(err, "cannot open the directory '%s'", path);
        return -1;
    }
    /* A synced file is only as durable as the names above it. Syncing a new directory commits
     * the journal that holds its new parents too. */
    if (is_new && fsync(fd) != 0) {
        error_from_errno(err, "cannot sync the directory '%s'", path);
        (void)close(fd);
        return -1;
    }
    return fd;
}

void file_warn_if_shared(int dir_fd, const char *path, const char *holder)
{
    struct stat status;
    if (fstat(dir_fd, &status) == 0 && (status.st_mode & S_IWOTH) != 0) {
        log_warn("other users may write to '%s', and so replace the %s's files; chmod o-w it, or "
                 "use a directory inside it",
                 path, holder);
    }
}

bool file_lock_directory(int dir_fd, const char *path, const char *holder, struct error *err)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(dir_fd, LOCK_EX | LOCK_NB) == 0) {
            return true;
        }
        if (errno != EWOULDBLOCK) {
            return error_from_errno(err, "cannot lock '%s'", path);
        }
        g_usleep(LOCK_PAUSE_US);
    }
    return error_set(err, ERROR_BUSY,
                     "'%s' is in use by another %s; stop that one or choose another directory",
                     path, holder);
}
