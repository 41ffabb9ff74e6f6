#include "collector/spool/spool_inner.h"

#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Has the next call sync the file again. */
static void keep_unsynced(struct spool *spool, struct spool_file *file)
{
    pthread_mutex_lock(&spool->lock);
    file->unsynced_since_ns = 1;
    pthread_mutex_unlock(&spool->lock);
}

/* Returns 0, or the errno for which it must be tried again. That is no use for a file that is gone,
 * or where nothing can be synced. */
static int cause_to_retry(bool has_succeeded)
{
    int cause = has_succeeded ? 0 : errno;
    if (cause != 0) {
        log_warn("cannot sync the spool: %s", g_strerror(cause));
    }
    return cause == ENOENT || cause == EINVAL ? 0 : cause;
}

static int sync_contents(struct spool *spool, struct spool_file *file)
{
    int fd = openat(spool->dir_fd, spool_file_name(file->number).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return cause_to_retry(false);
    }
    int cause = cause_to_retry(fdatasync(fd) == 0);
    (void)close(fd);
    if (cause == 0 && !file->needs_rewrite) {
        return 0;
    }
    /* Under the lock, since an append changes the second head. */
    pthread_mutex_lock(&spool->lock);
    file->needs_rewrite = !spool_file_rewrite(spool->dir_fd, file);
    pthread_mutex_unlock(&spool->lock);
    return cause != 0 ? cause : EIO;
}

static int sync_file(struct spool *spool, struct spool_file *file)
{
    int cause = sync_contents(spool, file);
    return cause != 0 ? cause : cause_to_retry(fsync(spool->dir_fd) == 0);
}

void spool_sync(struct spool *spool, int64_t before_ns)
{
    /* They outlast the lock, since only this thread removes a file that has a frame. */
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    pthread_mutex_lock(&spool->lock);
    for (const GList *item = spool->files.head; item != NULL; item = item->next) {
        struct spool_file *file = item->data;
        if (file->unsynced_since_ns != 0 && file->unsynced_since_ns < before_ns) {
            file->unsynced_since_ns = 0;
            g_ptr_array_add(due, file);
        }
    }
    pthread_mutex_unlock(&spool->lock);

    /* Stops at the first failure, so that a failing disk costs the link one file a call. */
    int failure = 0;
    for (guint i = 0; i < due->len; i++) {
        if (failure == 0) {
            failure = sync_file(spool, due->pdata[i]);
        }
        if (failure != 0) {
            keep_unsynced(spool, due->pdata[i]);
        }
    }
    pthread_mutex_lock(&spool->lock);
    spool->sync_errno = failure;
    pthread_mutex_unlock(&spool->lock);
}
