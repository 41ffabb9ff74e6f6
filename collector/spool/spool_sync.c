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
    /* Under the lock, since an append changes the second head. */
    file->needs_rewrite = file->needs_rewrite && !spool_file_rewrite(spool->dir_fd, file);
    pthread_mutex_unlock(&spool->lock);
}

/* Returns 0, or the errno for which it must be tried again. */
static int sync_file(struct spool *spool, struct spool_file *file)
{
    int fd = openat(spool->dir_fd, spool_file_name(file->number).text, O_RDONLY | O_CLOEXEC);
    bool is_synced = fd >= 0 && fdatasync(fd) == 0 && fsync(spool->dir_fd) == 0;
    int cause = is_synced ? 0 : errno;
    if (cause != 0) {
        log_warn("cannot sync the spool: %s", g_strerror(cause));
    }
    /* Trying again is no use for a file that is gone, or where nothing can be synced. */
    if (cause == ENOENT || cause == EINVAL) {
        file->needs_rewrite = false;
        cause = 0;
    }
    if (fd >= 0) {
        file->needs_rewrite = file->needs_rewrite || cause != 0;
        (void)close(fd);
    }
    if (cause == 0 && file->needs_rewrite) {
        cause = EIO;
    }
    if (cause != 0) {
        keep_unsynced(spool, file);
    }
    return cause;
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

    int failure = 0;
    for (guint i = 0; i < due->len; i++) {
        int cause = sync_file(spool, due->pdata[i]);
        failure = cause != 0 ? cause : failure;
    }
    pthread_mutex_lock(&spool->lock);
    spool->sync_errno = failure;
    pthread_mutex_unlock(&spool->lock);
}
