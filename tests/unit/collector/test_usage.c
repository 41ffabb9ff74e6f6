#include "collector/profilers/usage.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* The test's directory stands in for a process's in /proc, and holds the cgroups too. */
static char *path_of(const char *name)
{
    return g_build_filename(unit_directory(), name, NULL);
}

static void put(const char *name, const char *text)
{
    g_autofree char *path = path_of(name);
    g_autofree char *directory = g_path_get_dirname(path);
    CHECK_INT(g_mkdir_with_parents(directory, 0700), 0);
    CHECK(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void put_mounts(const char *root)
{
    g_autofree char *text =
        g_strdup_printf("30 1 0:1 / %1$s/cpuset rw - cgroup cgroup rw,cpuset\n"
                        "31 1 0:2 %2$s %1$s/v\\0402 rw shared:4 - cgroup2 cgroup2 rw\n"
                        "32 1 0:3 %2$s %1$s/v1 rw - cgroup cgroup rw,cpu,cpuacct\n",
                        unit_directory(), root);
    put("own-mounts", text);
}

static bool read_throttling(struct throttling *throttling, struct error *err)
{
    int fd = open(unit_directory(), O_RDONLY | O_DIRECTORY);
    g_autofree char *mounts = path_of("own-mounts");
    bool is_read = throttling_read(throttling, mounts, fd, err);
    close(fd);
    return is_read;
}

TEST(throttling_of_version_2_adds_the_cgroups_above_and_starts_afresh_after_a_move)
{
    struct error err;
    struct throttling throttling = {0};
    put_mounts("/");
    put("cgroup", "3:cpuset:/other\n0::/pod/a:b\n");
    put("v 2/pod/cpu.stat", "usage_usec 9\nnr_throttled 1\nthrottled_usec 100\n");
    put("v 2/pod/a:b/cpu.stat", "usage_usec 9\n");
    CHECK(read_throttling(&throttling, &err));
    CHECK_INT(throttling.total_ns, 0);

    put("v 2/pod/cpu.stat", "usage_usec 9\nnr_throttled 2\nthrottled_usec 130\n");
    put("v 2/pod/a:b/cpu.stat", "usage_usec 9\nthrottled_usec 5\n");
    CHECK(read_throttling(&throttling, &err));
    CHECK_INT(throttling.total_ns, 35000);

    put("cgroup", "0::/busy\n");
    put("v 2/busy/cpu.stat", "usage_usec 9\nthrottled_usec 999999\n");
    CHECK(read_throttling(&throttling, &err));
    CHECK_INT(throttling.total_ns, 35000);
    throttling_clear(&throttling);
}

TEST(throttling_of_version_1_is_found_under_a_mount_of_a_part_of_the_hierarchy)
{
    struct error err;
    struct throttling throttling = {0};
    put_mounts("/docker/c1");
    put("cgroup", "0::/\n2:cpu,cpuacct:/docker/c1\n");
    put("v1/cpu.stat", "nr_periods 1\nthrottled_time 1000\n");
    CHECK(read_throttling(&throttling, &err));
    put("v1/cpu.stat", "nr_periods 2\nthrottled_time 1007\n");
    CHECK(read_throttling(&throttling, &err));
    CHECK_INT(throttling.total_ns, 7);

    put("cgroup", "2:cpu,cpuacct:/docker/c12\n");
    CHECK(!read_throttling(&throttling, &err));
    CHECK_CONTAINS(err.message, "not mounted");
    throttling_clear(&throttling);
}

TEST(a_cgroup_outside_our_namespace_is_not_taken_from_a_directory_that_only_looks_like_one)
{
    struct error err;
    struct throttling throttling = {0};
    put_mounts("/");
    put("cgroup", "0::/../pod\n");
    put("v 2/cpu.stat", "usage_usec 9\nthrottled_usec 1\n");
    put("pod/cpu.stat", "usage_usec 9\nthrottled_usec 1\n");
    put("mountinfo", "31 1 0:2 /../pod /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
    put("root/sys/fs/cgroup/cpu.stat", "usage_usec 9\nthrottled_usec 1\n");
    CHECK(!read_throttling(&throttling, &err));
    CHECK_STRING(throttling.mount, "root/sys/fs/cgroup");
    throttling_clear(&throttling);
}

static struct usage read_usage(struct usage_reader *reader, GString *trouble)
{
    int fd = open(unit_directory(), O_RDONLY | O_DIRECTORY);
    struct usage usage;
    usage_read(reader, fd, &usage, g_string_truncate(trouble, 0));
    close(fd);
    return usage;
}

static int64_t amount(const struct usage *before, const struct usage *after,
                      enum usage_counter counter)
{
    struct event event;
    return usage_event(before, after, counter, &event) ? event.value.integer : -1;
}

TEST(times_are_amounts_that_survive_an_odd_name_ended_threads_and_a_missing_source)
{
    struct usage_reader reader = {0};
    g_autoptr(GString) trouble = g_string_new(NULL);
    put("statm", "900 25 1 1 0 1 0\n");
    put("stat", "7 (a) 1 2) S 1 7 7 0 -1 0 0 0 0 0 100 20 0 0\n");
    put("task/7/schedstat", "5 1000 1\n");
    put("task/8/schedstat", "5 9000 1\n");
    put("task/9/schedstat", "5 500 1\n");
    struct usage first = read_usage(&reader, trouble);
    CHECK_INT(amount(&(struct usage){0}, &first, USAGE_RESIDENT), 25 * sysconf(_SC_PAGESIZE));
    CHECK_INT(amount(&(struct usage){0}, &first, USAGE_USER), -1);

    g_autofree char *ended = path_of("task/8/schedstat");
    CHECK_INT(remove(ended), 0);
    put("stat", "7 (a) 1 2) S 1 7 7 0 -1 0 0 0 0 0 150 21 0 0\n");
    put("task/7/schedstat", "5 1300 2\n");
    put("task/9/schedstat", "5 4 1\n");
    put("task/10/schedstat", "5 20 1\n");
    struct usage second = read_usage(&reader, trouble);
    CHECK_INT(amount(&first, &second, USAGE_USER), 500000000);
    CHECK_INT(amount(&first, &second, USAGE_SYSTEM), 10000000);
    CHECK_INT(amount(&first, &second, USAGE_RUN_QUEUE), 324);
    CHECK_INT(amount(&first, &second, USAGE_THROTTLED), -1);
    CHECK_STRING(trouble->str,
                 "no cpu.throttled: cannot read its cgroup: No such file or directory");
    usage_reader_clear(&reader);
}

TEST(a_kernel_that_keeps_no_schedstat_is_not_taken_for_one_without_delays)
{
    struct usage_reader reader = {0};
    g_autoptr(GString) trouble = g_string_new(NULL);
    put("task/7/schedstat", "0 0 0\n");
    CHECK(!read_usage(&reader, trouble).has[USAGE_RUN_QUEUE]);
    CHECK_CONTAINS(trouble->str, "no cpu.run_queue: the kernel keeps no schedstat");
    usage_reader_clear(&reader);
}
