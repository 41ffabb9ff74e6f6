#include "collector/state_file.h"

#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    FILE_BYTES_MAX = 2 << 20
};

/* Returns false if it cannot be opened, with errno set. If it has no intact record, the record's
 * size is 0. The record points into `bytes`, which has room for FILE_BYTES_MAX. */
static bool read_record(int state_fd, const char *name, uint8_t *bytes, struct record *record)
{
    int fd = openat(state_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    ssize_t size = file_read_at(fd, bytes, FILE_BYTES_MAX, 0);
    (void)close(fd);
    size_t offset = 0;
    if (size <= 0 || !record_next(bytes, (size_t)size, &offset, record)) {
        record->size = 0;
    }
    return true;
}

/* A file that cannot be read is left to its owner, which knows what that means. */
bool state_file_check_versions(int state_fd, const char *state_dir, struct error *err)
{
    static const char *const names[] = {"clock", "memo", "notices", "plan"};
    g_autofree uint8_t *bytes = g_malloc(FILE_BYTES_MAX);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(state_dir, names[i], NULL);
        struct record record;
        if (read_record(state_fd, names[i], bytes, &record) && record.size > 0 &&
            !record_check_version(&record, path, err)) {
            return false;
        }
    }
    return true;
}

bool state_file_load(int state_fd, const struct state_file *file, void **message, struct error *err)
{
    *message = NULL;
    g_autofree uint8_t *bytes = g_malloc(FILE_BYTES_MAX);
    struct record record;
    if (!read_record(state_fd, file->name, bytes, &record)) {
        return errno == ENOENT ||
               error_from_errno(err, "cannot read '%s' in the state directory", file->name);
    }
    if (record.size > 0) {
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
