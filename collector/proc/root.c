#include "collector/proc/root.h"

#include "common/base/file.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    DEPTH_MAX = 64,
    LINKS_MAX = 40,
    ACL_ENTRIES_MAX = 512,
};

static int open_directory(int dir_fd, const char *path)
{
    return openat(dir_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool is_our_mount_namespace(uint64_t inode)
{
    struct stat status;
    return stat("/proc/self/ns/mnt", &status) == 0 && status.st_ino == inode;
}

void root_enter(struct root *root, struct process_finder *finder, const struct process_claim *claim)
{
    struct error unused;
    *root = (struct root){
        .fd = -1,
        .process_fd = process_finder_open(finder, claim, &unused),
        .user = claim->owner,
        .group_count = 1,
        .groups = {claim->group},
    };
    if (root->process_fd >= 0) {
        root->fd = open_directory(root->process_fd, "root");
        root->group_count +=
            proc_status_numbers(root->process_fd, "Groups", root->groups + 1, ROOT_GROUPS_MAX - 1);
    }
    if (root->fd < 0 && !is_our_mount_namespace(claim->mount_namespace)) {
        root->fd = process_finder_open_shared_root(finder, claim);
        root->is_foreign = root->fd < 0;
    }
    if (root->fd < 0) {
        root->fd = open_directory(AT_FDCWD, "/");
    }
}

void root_leave(struct root *root)
{
    file_close(&root->fd);
    file_close(&root->process_fd);
}

/* ---- What the user may do. Taking on the user's ids would need a capability that we lack. ---- */

static bool is_in_group(const struct root *root, uint64_t group)
{
    for (size_t i = 0; i < root->group_count; i++) {
        if (root->groups[i] == group) {
            return true;
        }
    }
    return false;
}

struct acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[ACL_ENTRIES_MAX];
};

/* For a user who does not own the file. With an ACL, the mode's group bits are its mask. */
static unsigned rights_by_acl(const struct root *root, const struct stat *status,
                              const struct acl *acl, size_t count)
{
    unsigned mask = status->st_mode >> 3;
    unsigned of_groups = 0;
    bool has_group = false;
    for (size_t i = 0; i < count; i++) {
        const struct posix_acl_xattr_entry *entry = &acl->entries[i];
        if (entry->e_tag == ACL_USER && entry->e_id == root->user) {
            return entry->e_perm & mask;
        }
        if ((entry->e_tag == ACL_GROUP && is_in_group(root, entry->e_id)) ||
            (entry->e_tag == ACL_GROUP_OBJ && is_in_group(root, status->st_gid))) {
            of_groups |= entry->e_perm;
            has_group = true;
        }
    }
    return has_group ? of_groups & mask : status->st_mode;
}

/* `right` is S_IROTH or S_IXOTH. */
static bool may(const struct root *root, int fd, unsigned right)
{
    if (root->user == 0 || root->user == geteuid()) {
        return true;
    }
    struct stat status;
    if (fstat(fd, &status) != 0) {
        return false;
    }
    if (status.st_uid == root->user) {
        return (status.st_mode >> 6 & right) != 0;
    }
    struct acl acl;
    ssize_t size = getxattr(proc_path_of_fd(fd).text, "system.posix_acl_access", &acl, sizeof acl);
    if (size > 0) {
        return (rights_by_acl(root, &status, &acl, size / sizeof *acl.entries) & right) != 0;
    }
    bool has_no_acl = size == 0 || errno == ENODATA || errno == ENOTSUP;
    return has_no_acl && (status.st_mode >> (is_in_group(root, status.st_gid) ? 3 : 0) & right);
}

/* ---- Paths, a name at a time: each directory needs that check, and systemd bars openat2. ---- */

struct walk {
    int fds[DEPTH_MAX + 1]; /* From the root, which is borrowed, to where we are. */
    int depth;
    int links;
    GString *rest;
};

static void climb_to(struct walk *walk, int depth)
{
    for (; walk->depth > depth; walk->depth--) {
        file_close(&walk->fds[walk->depth]);
    }
}

/* Replaces the last step by its target, if it is a link. */
static bool follow_link(struct walk *walk)
{
    struct stat status;
    if (fstat(walk->fds[walk->depth], &status) != 0) {
        return false;
    }
    if (!S_ISLNK(status.st_mode)) {
        return true;
    }
    char target[PATH_MAX];
    ssize_t size = readlinkat(walk->fds[walk->depth], "", target, sizeof target);
    if (size <= 0 || ++walk->links > LINKS_MAX) {
        return false;
    }
    climb_to(walk, target[0] == '/' ? 0 : walk->depth - 1);
    g_string_prepend_len(g_string_prepend_c(walk->rest, '/'), target, size);
    return true;
}

static bool take_step(const struct root *root, struct walk *walk)
{
    size_t size = strcspn(walk->rest->str, "/");
    g_autofree char *name = g_strndup(walk->rest->str, size);
    g_string_erase(walk->rest, 0, (gssize)MIN(size + 1, walk->rest->len));
    if (size == 0 || strcmp(name, ".") == 0) {
        return true;
    }
    if (strcmp(name, "..") == 0) {
        climb_to(walk, MAX(walk->depth - 1, 0));
        return true;
    }
    int dir_fd = walk->fds[walk->depth];
    int fd = walk->depth < DEPTH_MAX && may(root, dir_fd, S_IXOTH)
                 ? openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                 : -1;
    if (fd < 0) {
        return false;
    }
    walk->fds[++walk->depth] = fd;
    return follow_link(walk);
}

/* With O_PATH, which wakes no device and waits for no pipe. */
static int locate(const struct root *root, int root_fd, const char *path)
{
    struct walk walk = {.fds = {root_fd}, .rest = g_string_new(path)};
    bool is_found = true;
    while (is_found && walk.rest->len > 0) {
        is_found = take_step(root, &walk);
    }
    int fd = is_found && walk.depth > 0 ? walk.fds[walk.depth--] : -1;
    climb_to(&walk, 0);
    g_string_free(walk.rest, true);
    return fd;
}

/* The kernel's own files look regular, but reading one may wait or act. Most have no size. */
static bool holds_data(int fd)
{
    struct stat status;
    struct statfs system;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
           fstatfs(fd, &system) == 0 && system.f_type != PROC_SUPER_MAGIC &&
           system.f_type != SYSFS_MAGIC;
}

static int open_located(const struct root *root, int path_fd)
{
    int fd = -1;
    if (path_fd >= 0 && holds_data(path_fd) && may(root, path_fd, S_IROTH)) {
        fd = open(proc_path_of_fd(path_fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    file_close(&path_fd);
    return fd;
}

int root_open(const struct root *root, const char *path)
{
    return open_located(root, locate(root, root->fd, path));
}

int root_open_ours(const struct root *root, const char *path)
{
    int our_fd = open_directory(AT_FDCWD, "/");
    int fd = open_located(root, locate(root, our_fd, path));
    file_close(&our_fd);
    return fd;
}

int root_open_mapped(const struct root *root, const char *link)
{
    return open_located(root, openat(root->process_fd, link, O_PATH | O_CLOEXEC));
}

int root_open_place(const struct root *root, const char *path)
{
    return locate(root, root->fd, path);
}
