#include "clients/cli/output/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LINKS_MAX = 40, /* As in the kernel. */
    NEW_FILE_MODE = 0666,
};

/* The descriptor that a path such as /dev/fd/3 stands for, or -1. */
static int descriptor_of(const char *path)
{
    g_autofree char *typed_directory = g_path_get_dirname(path);
    g_autofree char *directory = realpath(typed_directory, NULL);
    g_autofree char *descriptors = realpath("/proc/self/fd", NULL);
    g_autofree char *name = g_path_get_basename(path);
    gint64 fd = -1;
    if (directory != NULL && g_strcmp0(directory, descriptors) == 0) {
        (void)g_ascii_string_to_signed(name, 10, 0, INT_MAX, &fd, NULL);
    }
    return (int)fd;
}

/* A link stays, and what it points at is replaced, or made. For g_free(). */
static char *follow_links(const char *typed)
{
    char *path = g_strdup(typed);
    for (int i = 0; i < LINKS_MAX && descriptor_of(path) < 0; i++) {
        g_autofree char *target = g_file_read_link(path, NULL);
        if (target == NULL) {
            break;
        }
        g_autofree char *directory = g_path_get_dirname(path);
        g_free(path);
        path = g_build_filename(g_path_is_absolute(target) ? "/" : directory, target, NULL);
    }
    return path;
}

/* `old` is NULL for a new file. */
static int open_draft(struct destination *destination, const char *path, const struct stat *old)
{
    if (old != NULL && access(path, W_OK) != 0) {
        return -1;
    }
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *draft_path = g_build_filename(directory, ".tailrace-XXXXXX", NULL);
    mode_t mode = old != NULL ? old->st_mode & ACCESSPERMS : NEW_FILE_MODE;
    int fd = g_mkstemp_full(draft_path, O_WRONLY | O_CLOEXEC, (int)mode);
    if (fd < 0) {
        return -1;
    }
    /* As far as this user and this file system can. */
    if (old != NULL) {
        G_GNUC_UNUSED int owned = fchown(fd, old->st_uid, old->st_gid);
        (void)fchmod(fd, mode);
    }
    destination->path = g_strdup(path);
    destination->draft_path = g_steal_pointer(&draft_path);
    return fd;
}

static int open_path(struct destination *destination, const char *path)
{
    /* Opened anew, a file that the shell appends to would be written from its start. */
    int fd = descriptor_of(path);
    if (fd >= 0) {
        return dup(fd);
    }
    struct stat old;
    if (stat(path, &old) != 0) {
        bool can_be_made = errno == ENOENT && !g_str_has_suffix(path, "/");
        return can_be_made ? open_draft(destination, path, NULL) : -1;
    }
    return S_ISREG(old.st_mode) ? open_draft(destination, path, &old)
                                : open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
}

bool destination_open(struct destination *destination, const char *path, struct error *err)
{
    bool is_standard = path == NULL || strcmp(path, "-") == 0;
    *destination = (struct destination){.name = is_standard ? g_strdup("the output")
                                                            : g_strdup_printf("'%s'", path)};
    g_autofree char *target = is_standard ? NULL : follow_links(path);
    destination->fd = is_standard ? dup(STDOUT_FILENO) : open_path(destination, target);
    return destination->fd >= 0 || error_from_errno(err, "cannot write %s", destination->name);
}

bool destination_commit(struct destination *destination, struct error *err)
{
    if (destination->draft_path == NULL) {
        return true;
    }
    /* Some file systems only now say that they are full. */
    if (fsync(destination->fd) != 0 || rename(destination->draft_path, destination->path) != 0) {
        return error_from_errno(err, "cannot write %s", destination->name);
    }
    g_clear_pointer(&destination->draft_path, g_free);
    return true;
}

void destination_close(struct destination *destination)
{
    if (destination->fd >= 0) {
        (void)close(destination->fd);
    }
    if (destination->draft_path != NULL) {
        (void)unlink(destination->draft_path);
    }
    g_free(destination->name);
    g_free(destination->path);
    g_free(destination->draft_path);
}
