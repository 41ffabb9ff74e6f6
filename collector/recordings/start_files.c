#include "collector/recordings/start_files.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "proto/run_dir.h"

#include <errno.h>
#include <unistd.h>

static const mode_t readable_mode = 0644;

static bool publish_wishes(int run_dir_fd, const struct recordings *recordings, struct error *err)
{
    g_autoptr(GArray) wishes = recordings_start_wishes(recordings);
    if (wishes->len == 0) {
        return unlinkat(run_dir_fd, RUN_DIR_WISHES, 0) == 0 || errno == ENOENT ||
               error_from_errno(err, "cannot delete '" RUN_DIR_WISHES "'");
    }
    struct pool_start_wishes head = {POOL_WISHES_MAGIC, POOL_VERSION, wishes->len};
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_byte_array_append(bytes, (const uint8_t *)&head, sizeof head);
    g_byte_array_append(bytes, (const uint8_t *)wishes->data, wishes->len * sizeof *head.wishes);
    return file_replace(run_dir_fd, RUN_DIR_WISHES, bytes->data, bytes->len, readable_mode,
                        FILE_ATOMIC, err);
}

void start_files_publish(int run_dir_fd, const struct recordings *recordings)
{
    struct error err;
    struct pool_rule rule = recordings_start_rule(recordings);
    if (!file_replace(run_dir_fd, RUN_DIR_RULE, &rule, sizeof rule, readable_mode, FILE_ATOMIC,
                      &err)) {
        log_warn("programs will get their categories only once they are found: %s", err.message);
    }
    if (!publish_wishes(run_dir_fd, recordings, &err)) {
        log_warn("programs will get their profilers only once they are found: %s", err.message);
    }
}
