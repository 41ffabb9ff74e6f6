#include "collector/profilers/usage.h"

#include "collector/proc/proc.h"

#include <unistd.h>

enum {
    STATM_RESIDENT_PAGES = 1,
};

static const char *const names[USAGE_COUNTERS] = {
    [USAGE_RESIDENT] = "memory.resident", [USAGE_USER] = "cpu.user",
    [USAGE_SYSTEM] = "cpu.system",        [USAGE_RUN_QUEUE] = "cpu.run_queue",
    [USAGE_THROTTLED] = "cpu.throttled",
};

static void set(struct usage *usage, enum usage_counter counter, uint64_t value)
{
    usage->has[counter] = true;
    usage->values[counter] = value;
}

static bool read_memory(int process_fd, struct usage *usage, struct error *err)
{
    g_autoptr(GString) text = proc_read_at(process_fd, "statm");
    if (text == NULL) {
        return error_from_errno(err, "cannot read statm");
    }
    /* With none, its first thread has ended, and the kernel no longer says. */
    uint64_t pages = proc_number(text->str, STATM_RESIDENT_PAGES);
    if (pages > 0) {
        set(usage, USAGE_RESIDENT, pages * (uint64_t)sysconf(_SC_PAGESIZE));
    }
    return true;
}

static bool read_cpu(int process_fd, struct usage *usage, struct error *err)
{
    struct proc_stat stat;
    if (!proc_stat_at(process_fd, &stat)) {
        return error_from_errno(err, "cannot read stat");
    }
    set(usage, USAGE_USER, stat.user_ns);
    set(usage, USAGE_SYSTEM, stat.system_ns);
    return true;
}

static void explain(GString *trouble, enum usage_counter counter, const struct error *err)
{
    g_string_append_printf(trouble, "%sno %s: %s", trouble->len > 0 ? "; " : "", names[counter],
                           err->message);
}

void usage_read(struct usage_reader *reader, int process_fd, struct usage *usage, GString *trouble)
{
    *usage = (struct usage){0};
    struct error err;
    if (!read_memory(process_fd, usage, &err)) {
        explain(trouble, USAGE_RESIDENT, &err);
    }
    if (!read_cpu(process_fd, usage, &err)) {
        explain(trouble, USAGE_USER, &err);
    }
    if (run_queue_read(&reader->run_queue, process_fd, &err)) {
        set(usage, USAGE_RUN_QUEUE, reader->run_queue.total_ns);
    } else {
        explain(trouble, USAGE_RUN_QUEUE, &err);
    }
    if (throttling_read(&reader->throttling, "/proc/self/mountinfo", process_fd, &err)) {
        set(usage, USAGE_THROTTLED, reader->throttling.total_ns);
    } else {
        explain(trouble, USAGE_THROTTLED, &err);
    }
}

void usage_reader_clear(struct usage_reader *reader)
{
    run_queue_clear(&reader->run_queue);
    throttling_clear(&reader->throttling);
}

struct usage usage_at_start(void)
{
    return (struct usage){
        .has = {[USAGE_USER] = true, [USAGE_SYSTEM] = true, [USAGE_RUN_QUEUE] = true}};
}

bool usage_event(const struct usage *before, const struct usage *after, enum usage_counter counter,
                 struct event *event)
{
    bool is_level = counter == USAGE_RESIDENT;
    uint64_t value = after->values[counter];
    value -= is_level ? 0 : MIN(value, before->values[counter]);
    *event = (struct event){
        .kind = EVENT_COUNTER,
        .name = text_of(names[counter]),
        .category = text_of("process"),
        .value = {.type = VALUE_INT, .integer = (int64_t)value},
        .unit = text_of(is_level ? "bytes" : "nanoseconds"),
    };
    return after->has[counter] && (is_level || before->has[counter]);
}
