#include "collector/profilers/proc_text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    TEXT_BYTES_MAX = 1 << 20
};

bool proc_text_read(int dir_fd, const char *path, GString *text)
{
    g_string_truncate(text, 0);
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    char piece[4096];
    ssize_t size = 0;
    while (text->len < TEXT_BYTES_MAX && (size = read(fd, piece, sizeof piece)) > 0) {
        g_string_append_len(text, piece, size);
    }
    int cause = errno;
    (void)close(fd);
    errno = cause;
    return size >= 0;
}

uint64_t proc_text_number(const char *words, int index)
{
    for (int i = 0; i < index && words != NULL; i++) {
        words = strchr(words + 1, ' ');
    }
    return words == NULL ? 0 : g_ascii_strtoull(words, NULL, 10);
}
