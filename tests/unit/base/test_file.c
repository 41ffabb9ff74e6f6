#include "common/base/file.h"

#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_test_directory(void)
{
    struct error err;
    int fd = file_open_directory(unit_directory(), &err);
    CHECK(fd >= 0);
    return fd;
}

static void check_content(int dir_fd, const char *name, const char *want)
{
    char got[64] = "";
    int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    CHECK_INT(file_read_at(fd, got, sizeof got - 1, 0), strlen(want));
    CHECK_STRING(got, want);
    CHECK(close(fd) == 0);
}

TEST(reads_and_writes_keep_to_their_offsets_and_report_failure)
{
    int dir_fd = open_test_directory();
    int fd = openat(dir_fd, "data", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char got[8] = "";
    CHECK(file_write_at(fd, "def", 3, 3) && file_write_at(fd, "abc", 3, 0));
    CHECK_INT(file_read_at(fd, got, sizeof got, 2), 4);
    CHECK_STRING(got, "cdef");
    CHECK_INT(file_read_at(dir_fd, got, 1, 0), -1);
    CHECK(!file_write_at(dir_fd, "x", 1, 0));
    CHECK(close(fd) == 0 && close(dir_fd) == 0);
}

TEST(a_replaced_file_has_its_mode_whatever_the_umask)
{
    struct error err;
    struct stat status;
    int dir_fd = open_test_directory();
    mode_t saved = umask(077);
    CHECK(file_replace(dir_fd, "state", "the old", 7, 0600, FILE_ATOMIC, &err));
    CHECK(file_replace(dir_fd, "state", "new", 3, 0644, FILE_DURABLE, &err));
    umask(saved);
    check_content(dir_fd, "state", "new");
    CHECK(fstatat(dir_fd, "state", &status, 0) == 0);
    CHECK_INT(status.st_mode & 0777, 0644);
    CHECK(close(dir_fd) == 0);
}

TEST(replacing_does_not_write_through_a_leftover_link)
{
    struct error err;
    int dir_fd = open_test_directory();
    CHECK(file_replace(dir_fd, "other", "kept", 4, 0600, FILE_ATOMIC, &err));
    CHECK(symlinkat("other", dir_fd, "state.new") == 0);
    CHECK(file_replace(dir_fd, "state", "new", 3, 0600, FILE_ATOMIC, &err));
    check_content(dir_fd, "other", "kept");
    check_content(dir_fd, "state", "new");
    CHECK(close(dir_fd) == 0);
}

TEST(a_failed_replacement_leaves_no_draft)
{
    struct error err;
    int dir_fd = open_test_directory();
    CHECK(mkdirat(dir_fd, "state", 0700) == 0);
    CHECK(!file_replace(dir_fd, "state", "new", 3, 0600, FILE_DURABLE, &err));
    CHECK_CONTAINS(err.message, "cannot write 'state': Is a directory");
    CHECK(faccessat(dir_fd, "state.new", F_OK, 0) != 0);
    CHECK(close(dir_fd) == 0);
}

TEST(a_new_directory_is_private_and_has_one_holder)
{
    struct error err;
    struct stat status;
    g_autofree char *path = g_build_filename(unit_directory(), "a", "b", NULL);
    int first = file_open_directory(path, &err);
    int second = file_open_directory(path, &err);
    CHECK(fstat(first, &status) == 0);
    CHECK_INT(status.st_mode & 0777, 0700);
    CHECK(file_lock_directory(first, path, "server", &err));
    CHECK(!file_lock_directory(second, path, "server", &err));
    CHECK_INT(err.code, ERROR_BUSY);
    CHECK_CONTAINS(err.message, "in use by another server");
    CHECK(close(first) == 0);
    CHECK(file_lock_directory(second, path, "server", &err));
    CHECK(close(second) == 0);
}
