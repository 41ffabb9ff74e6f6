#include "server/store/segment_file.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    RETIRED_BYTES_MIN = 256 << 20,
    RETIRED_FILES_MAX = 512,
};

struct segment_files {
    int dir_fd;
    char *path;
    atomic_bool has_lost_a_copy;
    pthread_mutex_t lock; /* For what follows, and the same in every file. */
    GQueue retired;       /* Those with a descriptor, oldest first. */
    uint64_t retired_bytes;
    uint64_t retired_bytes_max;
};

struct segment_file {
    struct segment_files *files;
    const struct segment_remote *remote; /* May be NULL. */
    char *path;
    const char *name; /* The end of it. */
    bool is_copy;
    bool has_name;
    int fd;     /* Without a name, -1 means that it was given up. */
    GList link; /* In `retired`, if it has data. */
    uint64_t bytes;
};

struct segment_files *segment_files_new(int dir_fd, const char *path, uint64_t keep_bytes)
{
    struct segment_files *files = g_new0(struct segment_files, 1);
    files->dir_fd = dir_fd;
    files->path = g_strdup(path);
    files->retired_bytes_max = MAX(keep_bytes / 4, RETIRED_BYTES_MIN);
    pthread_mutex_init(&files->lock, NULL);
    return files;
}

void segment_files_free(struct segment_files *files)
{
    if (files != NULL) {
        pthread_mutex_destroy(&files->lock);
        g_free(files->path);
        g_free(files);
    }
}

static struct segment_file *make_file(struct segment_files *files, const char *directory,
                                      const char *name, int fd)
{
    struct segment_file *file = g_atomic_rc_box_new(struct segment_file);
    *file = (struct segment_file){.files = files, .fd = fd};
    file->path = g_strconcat(directory, "/", name, NULL);
    file->name = file->path + strlen(directory) + 1;
    return file;
}

struct segment_file *segment_file_new_held(struct segment_files *files, const char *name, int fd)
{
    return make_file(files, files->path, name, fd);
}

struct segment_file *segment_file_new_remote(struct segment_files *files,
                                             const struct segment_remote *remote, const char *name,
                                             uint64_t bytes)
{
    struct segment_file *file = make_file(files, remote->path, name, -1);
    file->remote = remote;
    file->bytes = bytes;
    file->has_name = true;
    return file;
}

bool segment_file_is_remote(const struct segment_file *file)
{
    return file->remote != NULL;
}

struct segment_file *segment_file_new(struct segment_files *files, const char *name)
{
    struct segment_file *file = segment_file_new_held(files, name, -1);
    file->has_name = true;
    return file;
}

struct segment_file *segment_file_new_copy(struct segment_files *files, const char *name)
{
    struct segment_file *file = segment_file_new(files, name);
    file->is_copy = true;
    return file;
}

bool segment_files_lost_a_copy(struct segment_files *files)
{
    return atomic_exchange(&files->has_lost_a_copy, false);
}

struct segment_file *segment_file_ref(struct segment_file *file)
{
    return g_atomic_rc_box_acquire(file);
}

/* With the lock held. Closing a removed file frees its blocks, which is for after the lock. */
static int take_fd(struct segment_file *file)
{
    if (file->link.data != NULL) {
        g_queue_unlink(&file->files->retired, &file->link);
        file->files->retired_bytes -= file->bytes;
        file->link.data = NULL;
    }
    int fd = file->fd;
    file->fd = -1;
    return fd;
}

static void close_if_open(int fd)
{
    if (fd >= 0) {
        (void)close(fd);
    }
}

static void let_go(struct segment_file *file, bool has_name)
{
    pthread_mutex_lock(&file->files->lock);
    file->has_name = has_name;
    int fd = take_fd(file);
    pthread_mutex_unlock(&file->files->lock);
    close_if_open(fd);
}

void segment_file_settle(struct segment_file *file)
{
    let_go(file, true);
}

static void release(void *box)
{
    struct segment_file *file = box;
    let_go(file, false);
    if (file->is_copy) {
        (void)unlinkat(file->files->dir_fd, file->name, 0);
    }
    g_free(file->path);
}

void segment_file_unref(struct segment_file *file)
{
    if (file != NULL) {
        g_atomic_rc_box_release_full(file, release);
    }
}

/* Returns the descriptor of one that does not fit, or -1. The newest always does. */
static int give_up_oldest(struct segment_files *files)
{
    pthread_mutex_lock(&files->lock);
    bool is_over = files->retired.length > RETIRED_FILES_MAX ||
                   (files->retired.length > 1 && files->retired_bytes > files->retired_bytes_max);
    int fd = is_over ? take_fd(files->retired.head->data) : -1;
    pthread_mutex_unlock(&files->lock);
    return fd;
}

void segment_file_retire(struct segment_file *file, uint64_t bytes)
{
    struct segment_files *files = file->files;
    int fd = openat(files->dir_fd, file->name, O_RDONLY | O_CLOEXEC);
    pthread_mutex_lock(&files->lock);
    file->has_name = false;
    file->fd = fd;
    if (fd >= 0) {
        file->bytes = bytes;
        file->link.data = file;
        g_queue_push_tail_link(&files->retired, &file->link);
        files->retired_bytes += bytes;
    }
    pthread_mutex_unlock(&files->lock);
    while ((fd = give_up_oldest(files)) >= 0) {
        (void)close(fd);
    }
}

const char *segment_file_path(const struct segment_file *file)
{
    return file->path;
}

bool segment_file_is_given_up(struct segment_file *file)
{
    pthread_mutex_lock(&file->files->lock);
    bool is_given_up = !file->has_name && file->fd < 0;
    pthread_mutex_unlock(&file->files->lock);
    return is_given_up;
}

/* Unless it has its name, sets `*fd` and errno as open_file() would. */
static bool open_held(struct segment_file *file, int *fd)
{
    pthread_mutex_lock(&file->files->lock);
    bool is_held = !file->has_name;
    if (is_held) {
        errno = ESTALE;
        *fd = file->fd < 0 ? -1 : fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    }
    pthread_mutex_unlock(&file->files->lock);
    return is_held;
}

/* Returns -1 and errno on failure: ESTALE if it was given up. */
static int open_file(struct segment_file *file)
{
    int held = -1;
    if (open_held(file, &held)) {
        return held;
    }
    int fd = openat(file->files->dir_fd, file->name, O_RDONLY | O_CLOEXEC);
    /* If it was retired meanwhile, the name may have led to its successor. */
    if (!open_held(file, &held)) {
        return fd;
    }
    int cause = errno;
    close_if_open(fd);
    errno = cause;
    return held;
}

static bool read_remote(const struct segment_file *file, struct file_span part, bool is_once,
                        GByteArray *data, struct error *err)
{
    g_byte_array_set_size(data, 0);
    part.bytes = part.offset < file->bytes ? MIN(part.bytes, file->bytes - part.offset) : 0;
    return part.bytes == 0 || file->remote->read(file->remote->context, file->name, file->bytes,
                                                 part, is_once, data, err);
}

bool segment_file_read_once(struct segment_file *file, struct file_span part, GByteArray *data,
                            struct error *err)
{
    return read_remote(file, part, true, data, err);
}

bool segment_file_read(struct segment_file *file, int *fd, uint64_t offset, size_t bytes,
                       GByteArray *data, struct error *err)
{
    if (file->remote != NULL) {
        return read_remote(file, (struct file_span){offset, bytes}, false, data, err);
    }
    g_byte_array_set_size(data, bytes);
    if (*fd < 0) {
        *fd = open_file(file);
    }
    ssize_t got = *fd < 0 ? -1 : file_read_at(*fd, data->data, bytes, (off_t)offset);
    int cause = errno;
    g_byte_array_set_size(data, MAX(got, 0));
    bool has_ended = got >= 0 || cause == ENOENT || cause == EIO;
    if (has_ended && file->is_copy && data->len < bytes) {
        file->files->has_lost_a_copy = true;
        return error_set(err, ERROR_BUSY, "the local copy '%s' is gone; try again shortly",
                         file->name);
    }
    if (has_ended) {
        return true;
    }
    if (cause == ESTALE) {
        return error_set(err, ERROR_BUSY, "the segment '%s' was removed before it could be read",
                         file->name);
    }
    errno = cause;
    return error_from_errno(err, "cannot read the segment '%s'", file->name);
}
