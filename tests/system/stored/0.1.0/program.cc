/* Uses every function and macro of the header beside it, and waits for a line at two places. With
 * an argument, it also gives each profiler something to sample. story.py says what it records. */
#include "tailrace.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PARENT "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"

namespace shop
{
struct sold_out {
};
} // namespace shop

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile block;

static int64_t now_ns(clockid_t clock)
{
    timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void await_line()
{
    puts("ready");
    fflush(stdout);
    getchar();
}

static void use_macros()
{
    int64_t before_ns = now_ns(CLOCK_REALTIME);
    {
        TAILRACE_SCOPE("db", "query");
        tailrace_attr_int("rows", -42);
        tailrace_attr_double("share", 0.25);
        tailrace_attr_bool("cached", true);
        tailrace_attr_str("table", "café");
        {
            TAILRACE_SCOPE("detail", "parse");
            tailrace_attr_add(tailrace_strn("text", "select 1", 6));
        }
        usleep(20000);
    }
    TAILRACE_MARK_ATTRS("clock", "timed", tailrace_int("before", before_ns),
                        tailrace_int("after", now_ns(CLOCK_REALTIME)));
    TAILRACE_MARK("cache", "miss");
    TAILRACE_COUNTER("queue", "depth", INT64_MAX);
    TAILRACE_COUNTER("queue", "load", 0.5);
}

static void use_functions()
{
    const tailrace_attr attrs[] = {tailrace_str("key", "k"), tailrace_bool("warm", false),
                                   tailrace_double("age", 1.5)};
    tailrace_mark_attrs("cache", "hit", attrs, 3);
    tailrace_counter("queue", "waiting", -3);
    tailrace_counter("queue", "share", 0.125);

    char header[TAILRACE_TRACEPARENT_SIZE];
    tailrace_begin("http", "GET /cart");
    tailrace_traceparent_set(PARENT);
    tailrace_traceparent_get(header);
    tailrace_attr_str("header", header);
    tailrace_end();

    tailrace_span span = tailrace_span_start("http", "reply", PARENT);
    tailrace_span_traceparent(span, header);
    tailrace_span_attr(span, tailrace_str("header", header));
    tailrace_span_end(span);
}

static void pass_limits()
{
    char name[1100] = {0};
    memset(name, 'n', sizeof name - 1);
    tailrace_mark("limit", name);
    name[1000] = '\0';
    for (int i = 0; i < 10; i++) {
        tailrace_begin("limit", name);
    }
    for (int i = 0; i < 10; i++) {
        tailrace_end();
    }
}

static void *leave_a_span_open(void *)
{
    tailrace_thread_name("worker");
    tailrace_begin("job", "abandoned");
    return nullptr;
}

static void *wait_for_lock(void *)
{
    TAILRACE_SCOPE("profile", "locking");
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return nullptr;
}

extern "C" void throw_from(int depth)
{
    if (depth == 0) {
        throw shop::sold_out();
    }
    throw_from(depth - 1);
}

static void feed_profilers()
{
    TAILRACE_SCOPE("profile", "feeding");
    for (int64_t end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + 30000000;
         now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;) {
    }
    block = malloc(8 << 20);
    free(block);
    try {
        throw_from(500);
    } catch (const shop::sold_out &) {
    }
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, nullptr, wait_for_lock, nullptr);
    usleep(200000);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, nullptr);
}

int main(int argc, char **)
{
    const tailrace_options options = {sizeof options, "shop", "version=1.4", nullptr, 0};
    if (tailrace_init(&options) != TAILRACE_OK) {
        return 1;
    }
    tailrace_thread_name("main");
    use_macros();
    await_line();

    use_functions();
    pass_limits();
    pthread_t thread;
    pthread_create(&thread, nullptr, leave_a_span_open, nullptr);
    pthread_join(thread, nullptr);
    if (argc > 1) {
        feed_profilers();
    }

    tailrace_span_start("job", "crossing", nullptr);
    TAILRACE_SCOPE("job", "outer");
    tailrace_begin("job", "inner");
    tailrace_attr_int("step", 2);
    await_line();
    return 0;
}
