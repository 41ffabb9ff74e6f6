#include "collector/symbols/demangle.h"
#include "collector/symbols/ranges.h"
#include "collector/symbols/source.h"
#include "common/base/file.h"
#include "tests/unit/unit.h"

#include <sys/stat.h>
#include <unistd.h>

static void check_and_free(char *got, const char *want)
{
    CHECK_STRING(got, want);
    g_free(got);
}

TEST(a_name_loses_its_version_and_copy_suffix_but_not_its_own_dots)
{
    check_and_free(demangle("read@@GLIBC_2.2.5"), "read");
    check_and_free(demangle("_ZNSo5flushEv@plt"), "std::ostream::flush@plt");
    check_and_free(demangle("parse.constprop.0.isra.0"), "parse");
    check_and_free(demangle("main.part.of"), "main.part.of");
    check_and_free(demangle("bad\xff"), "bad\xef\xbf\xbd");
}

TEST(a_thrown_type_is_demangled_or_else_kept)
{
    check_and_free(demangle_type("St13runtime_error", 17), "std::runtime_error");
    check_and_free(demangle_type("integer", 1), "int");
    check_and_free(demangle_type("*N12_GLOBAL__N_14OopsE", 22), "(anonymous namespace)::Oops");
    check_and_free(demangle_type("9short", 6), "9short");
    check_and_free(demangle_type("", 0), "");
}

TEST(a_symbol_that_unfolds_without_end_is_cut)
{
    /* Each argument is a pair of the one before. */
    g_autoptr(GString) symbol = g_string_new("_Z1fI1PIiiE");
    for (const char *before = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *before != '\0'; before++) {
        g_string_append_printf(symbol, "S0_IS%c_S%c_E", *before, *before);
    }
    g_autofree char *name = demangle(g_string_append(symbol, "Evv")->str);
    CHECK(g_str_has_prefix(name, "f<P<int, int>, P<P<int, int>") && g_str_has_suffix(name, "..."));
    CHECK_INT(strlen(name), NAME_BYTES_MAX);
}

TEST(a_range_is_found_only_where_it_covers_the_address)
{
    for (int round = 0; round < 200; round++) {
        struct range all[12];
        g_autoptr(GArray) ranges = ranges_new();
        for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
            uint64_t start = g_rand_int_range(unit_random(), 1, 90);
            all[i] = (struct range){start, start + g_rand_int_range(unit_random(), 0, 10), i, i};
            ranges_add(ranges, all[i]);
        }
        ranges_sort(ranges);
        for (uint64_t address = 0; address < 100; address++) {
            uint64_t latest_start = 0;
            for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
                if (all[i].start <= address && address < all[i].end) {
                    latest_start = MAX(latest_start, all[i].start);
                }
            }
            const struct range *found = ranges_find(ranges, address);
            CHECK_INT(found == NULL ? 0 : found->start, latest_start);
            CHECK(found == NULL || address < found->end);
        }
    }
}

/* Plays a worker that finds no file. */
static enum job_step do_job(struct source *source, int64_t now_ns)
{
    if (!source_begin_job(source, now_ns)) {
        return JOB_NONE;
    }
    source->job.binary->build_id = source->module.build_id;
    if (source->job.step == JOB_NAME) {
        job_run(&source->job, NULL);
    }
    source_end_job(source, now_ns);
    return source->job.step;
}

static void close_source(struct source *source)
{
    source_begin_closing(source, 0);
    job_run(&source->job, NULL);
    source_free(source);
}

TEST(an_address_is_waited_for_only_so_long_and_a_server_is_asked_once_a_minute)
{
    const struct process_claim claim = {0};
    struct source *source = source_new(&(struct module){.build_id = {1, {7}}}, true);
    int64_t now_ns = NS_PER_SECOND;
    uint64_t ticket = source_refresh(source, &claim, now_ns);
    CHECK(source_ask(source, ticket, 16, now_ns));
    CHECK_INT(do_job(source, now_ns), JOB_LOAD);
    CHECK(source_ask(source, ticket, 32, now_ns + SOURCE_PATIENCE_NS - 1));
    CHECK(!source_ask(source, ticket, 48, now_ns + SOURCE_PATIENCE_NS));

    now_ns += 90 * NS_PER_SECOND;
    CHECK_INT(do_job(source, now_ns), JOB_FETCH);
    CHECK_INT(do_job(source, now_ns), JOB_LOAD);
    CHECK_INT(do_job(source, now_ns), JOB_NAME);
    CHECK_INT(do_job(source, now_ns), JOB_NONE);
    CHECK(source_name(source, 48) != NULL && !source_ask(source, ticket, 48, now_ns));
    CHECK(source_ask(source, ticket, 64, now_ns));

    now_ns += 61 * NS_PER_SECOND;
    (void)source_refresh(source, &claim, now_ns);
    CHECK_INT(do_job(source, now_ns), JOB_LOAD);
    CHECK_INT(do_job(source, now_ns), JOB_FETCH);
    close_source(source);
}

TEST(a_stream_of_new_processes_does_not_keep_names_from_being_looked_up)
{
    const struct process_claim claim = {0};
    struct source *source = source_new(&(struct module){0}, false);
    uint64_t ticket = source_refresh(source, &claim, 1);
    CHECK(source_ask(source, ticket, 16, 1));
    for (int i = 0; i < 2; i++) {
        source_meet(source, &claim);
        (void)source_refresh(source, &claim, 1);
        (void)do_job(source, 1);
    }
    CHECK(!source_ask(source, ticket, 16, 1));
    close_source(source);
}

static bool is_found(struct process_claim claim)
{
    struct process_finder *finder = process_finder_new();
    struct error err;
    int fd = process_finder_open(finder, &claim, &err);
    bool has_opened = fd >= 0;
    file_close(&fd);
    process_finder_free(finder);
    return has_opened;
}

TEST(a_pid_is_believed_only_for_its_owner_its_namespace_and_its_time)
{
    struct stat namespace;
    CHECK(stat("/proc/self/ns/pid", &namespace) == 0);
    const struct process_claim ours = {.pid = getpid(),
                                       .pid_namespace = namespace.st_ino,
                                       .owner = getuid(),
                                       .listed_ns = proc_clock_ns(),
                                       .was_alive = true};
    CHECK(is_found(ours));
    struct process_claim others[] = {ours, ours, ours, ours};
    others[0].owner++;
    others[1].pid_namespace = 1;
    others[2].listed_ns = 1;
    others[3].was_alive = false;
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        CHECK(!is_found(others[i]));
    }
}
