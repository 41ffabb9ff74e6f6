#include "collector/profilers/throttling.h"

#include "collector/proc/proc.h"
#include "common/base/clock.h"
#include "common/base/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The words of a line of mountinfo, before and after its lone dash. */
enum {
    MOUNT_ROOT = 3,
    MOUNT_POINT = 4,
    SOURCE_TYPE = 0,
    SOURCE_OPTIONS = 2,
};

struct cgroup {
    bool is_version_1;
    char *path;
};

static bool lists_cpu(const char *list)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);
    return g_strv_contains((const char *const *)items, "cpu");
}

/* Where both versions are in use, version 1 has the controllers that it names. */
static struct cgroup find_cgroup(const char *cgroups)
{
    struct cgroup cgroup = {0};
    g_auto(GStrv) lines = g_strsplit(cgroups, "\n", -1);
    for (char **line = lines; *line != NULL && !cgroup.is_version_1; line++) {
        g_auto(GStrv) parts = g_strsplit(*line, ":", 3);
        if (g_strv_length(parts) == 3 && (parts[1][0] == '\0' || lists_cpu(parts[1]))) {
            g_free(cgroup.path);
            cgroup = (struct cgroup){parts[1][0] != '\0', g_strdup(parts[2])};
        }
    }
    return cgroup;
}

static bool is_hierarchy_of(const struct cgroup *cgroup, const char *source)
{
    g_auto(GStrv) words = g_strsplit(source, " ", -1);
    if (g_strv_length(words) <= SOURCE_OPTIONS) {
        return false;
    }
    return cgroup->is_version_1
               ? strcmp(words[SOURCE_TYPE], "cgroup") == 0 && lists_cpu(words[SOURCE_OPTIONS])
               : strcmp(words[SOURCE_TYPE], "cgroup2") == 0;
}

/* The rest of `path` after `root`, or NULL. Outside our cgroup namespace both begin with "/..". */
static const char *path_below(const char *root, const char *path)
{
    size_t size = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, size) != 0 || (path[size] != '/' && path[size] != '\0')) {
        return NULL;
    }
    const char *rest = path + size;
    return strcmp(rest, "/..") == 0 || g_str_has_prefix(rest, "/../") ? NULL : rest;
}

static void try_mount(struct throttling *throttling, const struct cgroup *cgroup, const char *line,
                      const char *prefix)
{
    const char *dash = strstr(line, " - ");
    if (dash == NULL || !is_hierarchy_of(cgroup, dash + strlen(" - "))) {
        return;
    }
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    if (g_strv_length(words) <= MOUNT_POINT) {
        return;
    }
    g_autofree char *root = g_strcompress(words[MOUNT_ROOT]);
    g_autofree char *point = g_strcompress(words[MOUNT_POINT]);
    const char *below = path_below(root, cgroup->path);
    if (below != NULL) {
        throttling->mount = g_strconcat(prefix, point, NULL);
        throttling->below = g_strdup(below);
    }
}

static void try_mounts(struct throttling *throttling, const struct cgroup *cgroup,
                       const char *mounts, const char *prefix)
{
    g_auto(GStrv) lines = g_strsplit(mounts, "\n", -1);
    for (char **line = lines; *line != NULL && throttling->mount == NULL; line++) {
        try_mount(throttling, cgroup, *line, prefix);
    }
}

static void locate(struct throttling *throttling, const struct cgroup *cgroup,
                   const char *own_mountinfo, int process_fd)
{
    g_autoptr(GString) ours = proc_read(own_mountinfo);
    if (ours != NULL) {
        try_mounts(throttling, cgroup, ours->str, "");
    }
    if (throttling->mount != NULL) {
        return;
    }
    /* A collector in a container sees another's cgroup only through that one's mounts. Not where
     * FUSE is among them, whose server could hold up the drain. */
    g_autoptr(GString) theirs = proc_read_at(process_fd, "mountinfo");
    if (theirs != NULL && strstr(theirs->str, " - fuse") == NULL) {
        try_mounts(throttling, cgroup, theirs->str, "root");
    }
}

static uint64_t read_key(const GString *stat, const char *key)
{
    const char *line = stat == NULL ? NULL : strstr(stat->str, key);
    return line == NULL ? 0 : proc_number(line, 1);
}

/* A cgroup with no figure has no CPU controller, and so no limit. */
static bool add_up(int mount_fd, const char *below, uint64_t *total_ns)
{
    g_autofree char *directory = g_strconcat(".", strcmp(below, "/") == 0 ? "" : below, NULL);
    for (;;) {
        g_autofree char *path = g_strconcat(directory, "/cpu.stat", NULL);
        char *slash = strrchr(directory, '/');
        g_autoptr(GString) text = proc_read_at(mount_fd, path);
        /* Older kernels have none in the root. */
        if (text == NULL && slash != NULL) {
            return false;
        }
        *total_ns +=
            read_key(text, "\nthrottled_usec ") * NS_PER_US + read_key(text, "\nthrottled_time ");
        if (slash == NULL) {
            return true;
        }
        *slash = '\0';
    }
}

/* In its own root, the process may have put anything there since it was located. */
static bool is_cgroup_mount(const char *mount, int fd)
{
    struct statfs status;
    return g_path_is_absolute(mount) ||
           (fstatfs(fd, &status) == 0 &&
            (status.f_type == CGROUP_SUPER_MAGIC || status.f_type == CGROUP2_SUPER_MAGIC));
}

static bool read_located(const struct throttling *throttling, int process_fd, uint64_t *total_ns,
                         struct error *err)
{
    int fd = throttling->mount == NULL
                 ? -1
                 : openat(process_fd, throttling->mount, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool is_read = fd >= 0 && is_cgroup_mount(throttling->mount, fd)
                       ? add_up(fd, throttling->below, total_ns) ||
                             error_from_errno(err, "cannot read its cgroup's cpu.stat")
                       : error_set(err, ERROR_NOT_FOUND,
                                   "its cgroup is not mounted where the collector can see it");
    file_close(&fd);
    return is_read;
}

bool throttling_read(struct throttling *throttling, const char *own_mountinfo, int process_fd,
                     struct error *err)
{
    g_autoptr(GString) cgroups = proc_read_at(process_fd, "cgroup");
    if (cgroups == NULL) {
        return error_from_errno(err, "cannot read its cgroup");
    }
    if (g_strcmp0(throttling->cgroups, cgroups->str) != 0) {
        throttling_clear(throttling);
        throttling->cgroups = g_strdup(cgroups->str);
        struct cgroup cgroup = find_cgroup(cgroups->str);
        if (cgroup.path != NULL) {
            locate(throttling, &cgroup, own_mountinfo, process_fd);
        }
        g_free(cgroup.path);
    }
    uint64_t now_ns = 0;
    if (!read_located(throttling, process_fd, &now_ns, err)) {
        return false;
    }
    if (throttling->has_last) {
        throttling->total_ns += now_ns - MIN(now_ns, throttling->last_ns);
    }
    throttling->has_last = true;
    throttling->last_ns = now_ns;
    return true;
}

void throttling_clear(struct throttling *throttling)
{
    g_clear_pointer(&throttling->cgroups, g_free);
    g_clear_pointer(&throttling->mount, g_free);
    g_clear_pointer(&throttling->below, g_free);
    throttling->has_last = false;
}
