#include "collector/state_file.h"

#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    FILE_BYTES_MAX = 2 << 20
};

/* A file that cannot be read is left to its owner, which knows what that means. */
static bool check_version(int state_fd, const char *state_dir, const char *name, struct error *err)
{
    int fd = openat(state_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return true;
    }
    g_autofree uint8_t *bytes = g_malloc(FILE_BYTES_MAX);
    ssize_t size = file_read_at(fd, bytes, FILE_BYTES_MAX, 0);
    (void)close(fd);
    g_autofree char *path = g_build_filename(state_dir, name, NULL);
    size_t offset = 0;
    struct record record;
    return size <= 0 || !record_next(bytes, (size_t)size, &offset, &record) ||
           record_check_version(&record, path, err);
}

bool state_file_check_versions(int state_fd, const char *state_dir, struct error *err)
{
    static const char *const names[] = {"clock", "memo", "notices", "plan"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (!check_version(state_fd, state_dir, names[i], err)) {
            return false;
        }
    }
    return true;
}

bool state_file_load(int state_fd, const struct state_file *file, void **message, struct error *err)
{
    *message = NULL;
    int fd = openat(state_fd, file->name, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return errno == ENOENT ||
               error_from_errno(err, "cannot read '%s' in the state directory", file->name);
    }
    g_autofree uint8_t *bytes = g_malloc(FILE_BYTES_MAX);
    ssize_t size = file_read_at(fd, bytes, FILE_BYTES_MAX, 0);
    (void)close(fd);
    size_t offset = 0;
    struct record record;
    if (size > 0 && record_next(bytes, (size_t)size, &offset, &record)) {
        if (!record_check_version(&record, file->name, err)) {
            return false;
        }
        if (record.type == file->type) {
            *message =
                protobuf_c_message_unpack(file->descriptor, NULL, record.meta_bytes, record.meta);
        }
    }
    if (*message == NULL) {
        log_warn("'%s' in the state directory is damaged; going on without it", file->name);
    }
    return true;
}

bool state_file_save(int state_fd, const struct state_file *file, const ProtobufCMessage *message,
                     struct error *err)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    record_append(bytes, file->type, message, NULL, 0);
    return file_replace(state_fd, file->name, bytes->data, bytes->len, 0600, file->durability, err);
}
