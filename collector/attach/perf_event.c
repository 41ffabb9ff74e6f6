#include "collector/attach/perf_event.h"

#include <sys/syscall.h>
#include <unistd.h>

/* A sample starts with this, and any other record ends with it. */
struct origin {
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    uint64_t event_id;
};

struct mapping_body {
    uint32_t pid;
    uint32_t tid;
    uint64_t start;
    uint64_t bytes;
    uint64_t offset;
    uint32_t device[2];
    uint64_t inode;
    uint64_t generation;
    uint32_t protection;
    uint32_t flags;
    char path[];
};

struct name_body {
    uint32_t pid;
    uint32_t tid;
    char name[];
};

struct task_body {
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t tid;
    uint32_t parent_tid;
};

/* Events that share a ring must share a clock. */
static struct perf_event_attr basic_attributes(uint64_t counter, bool has_kernel)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = counter,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID,
        .sample_id_all = 1,
        .exclude_kernel = !has_kernel,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static int open_event(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int perf_event_sample(const struct perf_sampling *sampling, pid_t tid, int cpu)
{
    bool is_of_thread = tid != PERF_EVERY_PROCESS;
    struct perf_event_attr attributes = basic_attributes(
        is_of_thread ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_CPU_CLOCK, sampling->has_kernel);
    attributes.sample_period = (uint64_t)sampling->interval_ns;
    attributes.sample_type |=
        PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes.sample_regs_user = MACHINE_PERF_MASK;
    attributes.sample_stack_user = sampling->stack_bytes;
    attributes.exclude_callchain_kernel = 1;
    attributes.exclude_idle = !is_of_thread;
    attributes.inherit = is_of_thread;
    attributes.inherit_thread = is_of_thread;
    attributes.mmap = 1;
    attributes.mmap2 = 1;
    attributes.comm = 1;
    attributes.comm_exec = 1;
    attributes.task = 1;
    return open_event(&attributes, tid, cpu);
}

int perf_event_idle(pid_t tid, int cpu, bool has_kernel, uint32_t wake_bytes)
{
    struct perf_event_attr attributes = basic_attributes(PERF_COUNT_SW_DUMMY, has_kernel);
    attributes.watermark = 1;
    attributes.wakeup_watermark = wake_bytes;
    return open_event(&attributes, tid, cpu);
}

int perf_event_watch_name(int cpu)
{
    struct perf_event_attr attributes = basic_attributes(PERF_COUNT_SW_DUMMY, false);
    attributes.comm = 1;
    return open_event(&attributes, 0, cpu);
}

static const struct origin *origin_of(const struct perf_event_header *header)
{
    const char *end = (const char *)header + header->size;
    return header->type == PERF_RECORD_SAMPLE ? (const void *)(header + 1)
                                              : (const void *)(end - sizeof(struct origin));
}

int64_t perf_record_time_ns(const struct perf_event_header *header)
{
    return (int64_t)origin_of(header)->time_ns;
}

static void read_sample(struct perf_record *record, const uint64_t *words)
{
    /* The chain opens with a marker and the leaf. */
    enum {
        CHAIN_HEAD = 2
    };
    uint64_t chain_count = *words++;
    record->start.chain = words + CHAIN_HEAD;
    record->start.chain_count = chain_count - MIN(chain_count, CHAIN_HEAD);
    words += chain_count;
    record->is_of_program = *words != PERF_SAMPLE_REGS_ABI_NONE;
    record->has_registers = *words++ == PERF_SAMPLE_REGS_ABI_64;
    if (!record->has_registers) {
        return;
    }
    struct machine *machine = &record->start.machine;
    for (int i = 0; i < MACHINE_REGISTERS; i++) {
        machine->registers[machine_register_of_perf(i)] = *words++;
    }
    uint64_t room_bytes = *words++;
    machine->stack_at = machine->registers[MACHINE_STACK_POINTER];
    machine->stack = (const unsigned char *)words;
    machine->stack_bytes = room_bytes == 0 ? 0 : words[room_bytes / sizeof *words];
}

static void read_mapping(struct perf_record *record, const struct mapping_body *body)
{
    record->mapping = (struct mapping){.start = body->start,
                                       .end = body->start + body->bytes,
                                       .offset = body->offset,
                                       .inode = body->inode,
                                       .path = (char *)body->path};
}

void perf_record_read(struct perf_record *record, const struct perf_event_header *header)
{
    const struct origin *origin = origin_of(header);
    const void *body = header + 1;
    record->news = PERF_NEWS_NONE;
    record->pid = (pid_t)origin->pid;
    record->tid = (pid_t)origin->tid;
    record->time_ns = (int64_t)origin->time_ns;
    record->event_id = origin->event_id;
    if (header->type == PERF_RECORD_SAMPLE) {
        record->news = PERF_NEWS_SAMPLE;
        read_sample(record, (const uint64_t *)(origin + 1));
    } else if (header->type == PERF_RECORD_MMAP2) {
        record->news = PERF_NEWS_MAPPING;
        read_mapping(record, body);
    } else if (header->type == PERF_RECORD_COMM) {
        const struct name_body *naming = body;
        bool is_exec = (header->misc & PERF_RECORD_MISC_COMM_EXEC) != 0;
        record->news = is_exec ? PERF_NEWS_EXEC : PERF_NEWS_NAME;
        record->tid = (pid_t)naming->tid;
        record->name = naming->name;
    } else if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT) {
        const struct task_body *task = body;
        record->news = header->type == PERF_RECORD_FORK ? PERF_NEWS_START : PERF_NEWS_END;
        record->pid = (pid_t)task->pid;
        record->tid = (pid_t)task->tid;
        record->parent_pid = (pid_t)task->parent_pid;
        record->parent_tid = (pid_t)task->parent_tid;
    } else if (header->type == PERF_RECORD_LOST) {
        record->news = PERF_NEWS_LOSS;
        record->lost = ((const uint64_t *)body)[1];
    }
}
