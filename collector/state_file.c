#include "collector/state_file.h"

#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    FILE_BYTES_MAX = 2 << 20
};

/* Returns the bytes that the record points into, for g_free(); or NULL, with errno set, if the file
 * cannot be opened. The record's size is 0 unless one is intact. */
static uint8_t *read_record(int state_fd, const char *name, struct record *record)
{
    int fd = openat(state_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return NULL;
    }
    uint8_t *bytes = g_malloc(FILE_BYTES_MAX);
    ssize_t size = file_read_at(fd, bytes, FILE_BYTES_MAX, 0);
    (void)close(fd);
    size_t offset = 0;
    if (size <= 0 || !record_next(bytes, (size_t)size, &offset, record)) {
        record->size = 0;
    }
    return bytes;
}

/* A file that cannot be read is left to its owner, which knows what that means. */
bool state_file_check_versions(int state_fd, const char *state_dir, struct error *err)
{
    static const char *const names[] = {"clock", "memo", "notices", "plan"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(state_dir, names[i], NULL);
        struct record record;
        g_autofree uint8_t *bytes = read_record(state_fd, names[i], &record);
        if (bytes != NULL && record.size > 0 && !record_check_version(&record, path, err)) {
            return false;
        }
    }
    return true;
}

bool state_file_load(int state_fd, const struct state_file *file, void **message, struct error *err)
{
    *message = NULL;
    struct record record;
    g_autofree uint8_t *bytes = read_record(state_fd, file->name, &record);
    if (bytes == NULL) {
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
