/* Each part of the SDK's interface. */
#include "tests/system/programs/scenario.h"

#include "proto/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <setjmp.h>
#include <sys/mman.h>

#define REMOTE "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

/* One event for each line of input. */
SCENARIO(lone)
{
    while (scenario_pause()) {
        TAILRACE_MARK("test", "lone");
    }
}

SCENARIO(kinds)
{
    tailrace_thread_name("the main thread");
    TAILRACE_SCOPE("db", "outer");
    tailrace_attr_int("least", INT64_MIN);
    tailrace_attr_int("greatest", INT64_MAX);
    tailrace_attr_double("ratio", 0.1);
    tailrace_attr_bool("cached", true);
    tailrace_attr_int("table", 1);
    tailrace_attr_str("table", "caf\xc3\xa9 \"\xff\"");
    {
        TAILRACE_SCOPE("db", "inner");
        usleep(20000);
    }
    char name[] = "made at run time";
    tailrace_begin("run", name);
    name[0] = 'X';
    tailrace_attr_str("null", NULL);
    tailrace_end();
    TAILRACE_MARK("cache", "miss");
    TAILRACE_COUNTER("queue", "depth", INT64_MAX);
    TAILRACE_COUNTER("queue", "load", 2.5F);
    tailrace_counter("run", "int", 7U);
    tailrace_counter("run", "double", -0.25);
    tailrace_mark("run", "mark");
    TAILRACE_MARK_ATTRS("cache", "hit", tailrace_strn("key", "abcdef", 3), tailrace_bool("hot", 0));
}

static tailrace_span handed_over;

static void *end_elsewhere(void *unused __attribute__((unused)))
{
    pthread_setname_np(pthread_self(), "worker-2");
    char traceparent[TAILRACE_TRACEPARENT_SIZE];
    REQUIRE(tailrace_span_traceparent(handed_over, traceparent));
    {
        TAILRACE_SCOPE("test", "worker");
        REQUIRE(tailrace_traceparent_set(traceparent));
    }
    tailrace_span_attr(handed_over, tailrace_int("status", 200));
    tailrace_span_end(handed_over);
    tailrace_span_end(handed_over);
    return NULL;
}

SCENARIO(trace)
{
    char traceparent[TAILRACE_TRACEPARENT_SIZE];
    REQUIRE(!tailrace_traceparent_get(traceparent) && traceparent[0] == '\0');
    {
        TAILRACE_SCOPE("test", "request");
        REQUIRE(tailrace_traceparent_set(REMOTE));
        TAILRACE_SCOPE("test", "child");
        TAILRACE_MARK("test", "inside");
        REQUIRE(tailrace_traceparent_get(traceparent));
        puts(traceparent);
        handed_over = tailrace_span_start("test", "job", NULL);
    }
    scenario_threads(1, end_elsewhere);
    TAILRACE_MARK("test", "outside");
    static const char *const malformed[] = {
        NULL,
        "",
        "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7",
        "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01-more",
        "ff-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
        "00-00000000000000000000000000000000-00f067aa0ba902b7-01",
        "00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01",
    };
    for (size_t i = 0; i < sizeof malformed / sizeof malformed[0]; i++) {
        TAILRACE_SCOPE("test", "root");
        REQUIRE(!tailrace_traceparent_set(malformed[i]));
    }
}

static void *wait_inside_a_span(void *unused __attribute__((unused)))
{
    tailrace_thread_name("waiter");
    TAILRACE_SCOPE("test", "waiting");
    scenario_pause();
    return NULL;
}

/* EVENTS, then it pauses inside spans. */
SCENARIO(open_spans)
{
    TAILRACE_SCOPE("test", "outer");
    tailrace_traceparent_set(REMOTE);
    tailrace_attr_str("user", "ada");
    tailrace_begin("test", "inner");
    tailrace_span_start("test", "job", NULL);
    scenario_write(0, numbers[0]);
    scenario_threads(1, wait_inside_a_span);
}

/* One round of events in two categories, for each line of input and once at the start. */
SCENARIO(categories)
{
    long round = 0;
    do {
        TAILRACE_SCOPE("http", "request");
        tailrace_attr_int("round", round);
        {
            TAILRACE_SCOPE("db", "query");
            tailrace_attr_int("round", round);
            tailrace_attr_bool("of_db", true);
        }
        tailrace_begin("db", "fetch");
        tailrace_attr_int("round", round);
        tailrace_attr_bool("of_db", true);
        tailrace_end();
        TAILRACE_MARK_ATTRS("db", "mark", tailrace_int("round", round));
        round++;
    } while (scenario_pause());
}

static jmp_buf escape;

__attribute__((noinline)) static void jump_out_of_a_scope(void)
{
    TAILRACE_SCOPE("test", "jumped");
    longjmp(escape, 1);
}

static void *exit_inside_a_span(void *unused __attribute__((unused)))
{
    tailrace_begin("test", "left open");
    return NULL;
}

/* DEPTH of nested spans, and other things that a program should not do. */
SCENARIO(misuse)
{
    static char text[10000];
    memset(text, 'x', sizeof text - 1);
    errno = EDOM;
    tailrace_end();
    tailrace_attr_int("nowhere", 1);
    tailrace_span_end(12345);
    tailrace_mark(NULL, NULL);
    tailrace_mark("test", text);
    tailrace_attr many[100];
    for (size_t i = 0; i < 100; i++) {
        many[i] = tailrace_int(text + sizeof text - 2 - i, (int64_t)i);
    }
    tailrace_mark_attrs("test", "many", many, 100);
    /* One ends on a record's last byte, and one would end a byte after it. */
    many[77] = tailrace_int("y", 77);
    tailrace_mark_attrs("test", "full", many, 78);
    many[77] = tailrace_int("yy", 77);
    tailrace_mark_attrs("test", "over", many, 78);
    TAILRACE_MARK_ATTRS("test", "mixed", tailrace_int("a", 1), tailrace_int(text, 2),
                        tailrace_str("b", "3"), tailrace_int("c", 4));
    REQUIRE(errno == EDOM);
    {
        TAILRACE_SCOPE("test", "long");
        tailrace_attr_int("status", 200);
        tailrace_attr_str("text", text);
        tailrace_attr_int("status", 500);
        REQUIRE(tailrace_traceparent_set(REMOTE));
    }
    {
        TAILRACE_SCOPE("test", "again");
        for (int i = 0; i < 10000; i++) {
            tailrace_attr_int(i % 2 == 0 ? "even" : "odd", i);
        }
    }
    {
        TAILRACE_SCOPE("test", "catcher");
        if (setjmp(escape) == 0) {
            jump_out_of_a_scope();
        }
    }
    scenario_threads(1, exit_inside_a_span);
    for (long i = 0; i < numbers[0]; i++) {
        tailrace_begin("test", "deep");
    }
    for (long i = 0; i < numbers[0]; i++) {
        tailrace_end();
    }
}

SCENARIO(init)
{
    struct {
        tailrace_options known;
        uint64_t future;
    } options = {{sizeof options, "shop", "version=1.4", NULL, 1 << 20}, 1};
    REQUIRE(tailrace_init(&options.known) == TAILRACE_INVALID);
    options.future = 0;
    options.known.run_dir = "/nonexistent/tailrace";
    REQUIRE(tailrace_init(&options.known) == TAILRACE_OFF);
    scenario_write(0, 1);
    options.known.run_dir = getenv("TAILRACE_RUN_DIR");
    REQUIRE(tailrace_init(&options.known) == TAILRACE_OK);
    REQUIRE(tailrace_init(&options.known) == TAILRACE_TOO_LATE);
    scenario_write(1, 1);
    scenario_pause();
}

/* A span that began SECONDS ago. A test cannot wait for hours, so this moves its start in the slot.
 */
SCENARIO(old_span)
{
    TAILRACE_SCOPE("test", "old");
    char pattern[4096];
    glob_t found;
    (void)snprintf(pattern, sizeof pattern, "%s/*.pool", getenv("TAILRACE_RUN_DIR"));
    REQUIRE(glob(pattern, 0, NULL, &found) == 0);
    int fd = open(found.gl_pathv[0], O_RDWR);
    globfree(&found);
    struct pool_slot *slot =
        mmap(NULL, POOL_SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, POOL_SLOTS_AT);
    struct pool_header *header = mmap(NULL, sizeof *header, PROT_READ, MAP_SHARED, fd, 0);
    REQUIRE(slot != MAP_FAILED && header != MAP_FAILED);

    uint64_t start_ns = pool_ticks(POOL_CLOCK_MONOTONIC);
    uint64_t start_ticks = pool_ticks(header->identity.clock);
    usleep(200000);
    double ticks = (double)(pool_ticks(header->identity.clock) - start_ticks);
    double seconds = (double)(pool_ticks(POOL_CLOCK_MONOTONIC) - start_ns) / 1e9;
    ((struct pool_record *)(slot + 1))->ticks -= (uint64_t)(ticks / seconds * (double)numbers[0]);
}

/* Serves the request whose header it reads, and prints the header for its own call. */
SCENARIO(serve)
{
    char traceparent[TAILRACE_TRACEPARENT_SIZE];
    REQUIRE(fgets(traceparent, sizeof traceparent, stdin) != NULL);
    TAILRACE_SCOPE("test", "serve");
    REQUIRE(tailrace_traceparent_set(traceparent));
    REQUIRE(tailrace_traceparent_get(traceparent));
    puts(traceparent);
}
