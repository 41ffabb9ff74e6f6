/* Reads the open spans of threads that never rest. */
#include "clients/sdk/process.h"
#include "collector/drain/open_spans.h"
#include "collector/drain/records.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum {
    LOOKS = 100000,
    NAME_BYTES = 700,
};

static atomic_bool is_over;
static _Atomic int64_t ended; /* The spans of all rounds below this have. */

/* Each span's name is one letter over and over, and its attribute says which. */
static void *write_spans(void *unused G_GNUC_UNUSED)
{
    TAILRACE_SCOPE("test", "lasting");
    for (int64_t round = 0; !atomic_load(&is_over); round++) {
        char name[NAME_BYTES] = {0};
        memset(name, 'a' + (int)(round % 26), 1 + round * 97 % (NAME_BYTES - 1));
        tailrace_attr_int("beat", round);
        tailrace_span job = tailrace_span_start("test", name, NULL);
        tailrace_span_attr(job, tailrace_int("round", round));
        tailrace_begin("test", name);
        tailrace_attr_int("round", round);
        if (round % 1024 == 0) {
            g_usleep(50);
        }
        tailrace_end();
        tailrace_span_end(job);
        atomic_store(&ended, round + 1);
    }
    return NULL;
}

/* Returns whether it had its attribute yet. */
static bool check_span(const struct pool_record *span, int64_t least_round)
{
    size_t at = sizeof *span;
    struct record_field name;
    struct record_field attr;
    CHECK(record_next_field(span, &at, &name) && name.tag == POOL_FIELD_NAME);
    CHECK(memcmp(name.value.data, name.value.data + 1, name.value.size - 1) == 0);
    if (!record_next_field(span, &at, &attr)) {
        return false;
    }
    int64_t round;
    memcpy(&round, attr.value.data, sizeof round);
    CHECK(round >= least_round);
    CHECK_INT(name.value.data[0], 'a' + round % 26);
    CHECK_INT(name.value.size, 1 + round * 97 % (NAME_BYTES - 1));
    return true;
}

static int open_own_pool(const char *run_dir)
{
    g_autoptr(GDir) dir = g_dir_open(run_dir, 0, NULL);
    g_autofree char *path = g_build_filename(run_dir, g_dir_read_name(dir), NULL);
    return open(path, O_RDONLY | O_CLOEXEC);
}

TEST(no_span_is_torn_or_stale_and_one_that_lasts_is_always_found)
{
    tailrace_options options = {.size = sizeof options, .run_dir = unit_directory()};
    CHECK_INT(tailrace_init(&options), TAILRACE_OK);
    struct pool_file pool = {.header = process_attach()->header,
                             .fd = open_own_pool(options.run_dir)};
    pthread_t thread;
    CHECK_INT(pthread_create(&thread, NULL, write_spans, NULL), 0);
    while (atomic_load(&ended) == 0) {
        sched_yield();
    }
    for (int look = 0, whole = 0; look < LOOKS || whole == 0; look++) {
        int64_t least_round = atomic_load(&ended);
        g_autoptr(GArray) spans =
            open_spans_find_live(&pool, pool_ticks(pool.header->identity.clock));
        CHECK(spans->len >= 1 && g_array_index(spans, struct open_span, 0).span->site != 0);
        for (guint i = 1; i < spans->len; i++) {
            whole += check_span(g_array_index(spans, struct open_span, i).span, least_round);
        }
    }
    atomic_store(&is_over, true);
    pthread_join(thread, NULL);
    close(pool.fd);
}
