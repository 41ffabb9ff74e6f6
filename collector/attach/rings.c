#include "collector/attach/rings.h"

#include "collector/attach/refusal.h"
#include "common/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    RING_BYTES_MAX = 8 << 20,
    RING_BYTES_MIN = 128 << 10,
    ALL_RINGS_BYTES_MAX = 128 << 20,
    RECORD_BYTES_MAX = 1 << 16,
    /* A sample takes this much of its ring, however shallow its stack. */
    LONG_STACK_BYTES = 60 << 10,
    SHORT_STACK_BYTES = 32 << 10,
};

/* With long stacks, a ring must bear the reader's absence for this long. */
#define PATIENCE_NS (100 * NS_PER_MS)

struct ring {
    int cpu;
    int fd;
    struct perf_event_mmap_page *control;
    uint64_t head;     /* As far as was taken. */
    uint64_t *wrapped; /* A copy of the one record that may run over the end. */
};

struct rings {
    GArray *each;
    size_t ring_bytes;
    bool has_kernel;
    GArray *entries;
};

static struct ring *ring_at(const struct rings *rings, unsigned index)
{
    return &g_array_index(rings->each, struct ring, index);
}

static void close_each(struct rings *rings)
{
    for (unsigned i = 0; i < rings->each->len; i++) {
        struct ring *ring = ring_at(rings, i);
        (void)munmap(ring->control, rings->ring_bytes + (size_t)getpagesize());
        (void)close(ring->fd);
        g_free(ring->wrapped);
    }
    g_array_set_size(rings->each, 0);
}

static bool open_ring(struct rings *rings, int cpu, struct error *err)
{
    int fd = perf_event_idle(0, cpu, false, (uint32_t)rings->ring_bytes / 4);
    if (fd < 0) {
        return errno == ENODEV || refusal_of_events(errno, err); /* That CPU is offline. */
    }
    void *control = mmap(NULL, rings->ring_bytes + (size_t)getpagesize(), PROT_READ | PROT_WRITE,
                         MAP_SHARED, fd, 0);
    if (control == MAP_FAILED) {
        refusal_of_memory(errno, rings->ring_bytes, err);
        (void)close(fd);
        return false;
    }
    struct ring ring = {.cpu = cpu, .fd = fd, .control = control};
    g_array_append_val(rings->each, ring);
    return true;
}

static bool open_each(struct rings *rings, int cpus, struct error *err)
{
    for (int cpu = 0; cpu < cpus; cpu++) {
        if (!open_ring(rings, cpu, err)) {
            close_each(rings);
            return false;
        }
    }
    return true;
}

static bool may_see_kernel(void)
{
    int fd = perf_event_idle(0, -1, true, 0);
    return fd >= 0 && close(fd) == 0;
}

struct rings *rings_open(struct error *err)
{
    int cpus = (int)sysconf(_SC_NPROCESSORS_CONF);
    struct rings *rings = g_new0(struct rings, 1);
    rings->each = g_array_new(FALSE, FALSE, sizeof(struct ring));
    rings->entries = g_array_new(FALSE, FALSE, sizeof(struct ring_entry));
    rings->ring_bytes = RING_BYTES_MAX;
    while (rings->ring_bytes > MAX(ALL_RINGS_BYTES_MAX / (size_t)cpus, RING_BYTES_MIN)) {
        rings->ring_bytes /= 2;
    }
    while (!open_each(rings, cpus, err)) {
        if (err->code != ERROR_LIMIT || rings->ring_bytes == RING_BYTES_MIN) {
            rings_close(rings);
            return NULL;
        }
        rings->ring_bytes /= 2;
    }
    rings->has_kernel = may_see_kernel();
    return rings;
}

void rings_close(struct rings *rings)
{
    if (rings != NULL) {
        close_each(rings);
        g_array_unref(rings->each);
        g_array_unref(rings->entries);
        g_free(rings);
    }
}

unsigned rings_count(const struct rings *rings)
{
    return rings->each->len;
}

static void close_event(void *fd)
{
    (void)close(*(int *)fd);
}

GArray *rings_new_events(void)
{
    GArray *events = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(events, close_event);
    return events;
}

bool rings_sample(struct rings *rings, pid_t tid, int64_t interval_ns, GArray *events)
{
    bool is_roomy = (int64_t)rings->ring_bytes / LONG_STACK_BYTES * interval_ns >= PATIENCE_NS;
    struct perf_sampling sampling = {
        .interval_ns = interval_ns,
        .stack_bytes = is_roomy ? LONG_STACK_BYTES : SHORT_STACK_BYTES,
        .has_kernel = rings->has_kernel,
    };
    guint before = events->len;
    for (unsigned i = 0; i < rings->each->len; i++) {
        int fd = perf_event_sample(&sampling, tid, ring_at(rings, i)->cpu);
        if (fd < 0 && errno == ENODEV) {
            continue;
        }
        if (fd >= 0) {
            g_array_append_val(events, fd);
        }
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring_at(rings, i)->fd) != 0) {
            int cause = errno;
            g_array_set_size(events, before);
            errno = cause;
            return false;
        }
    }
    return true;
}

void rings_set_interval(const GArray *events, int64_t interval_ns)
{
    for (guint i = 0; i < events->len; i++) {
        (void)ioctl(g_array_index(events, int, i), PERF_EVENT_IOC_PERIOD, &interval_ns);
    }
}

void rings_wait(struct rings *rings, int64_t wait_ns)
{
    struct pollfd *waits = g_new(struct pollfd, rings->each->len);
    for (unsigned i = 0; i < rings->each->len; i++) {
        waits[i] = (struct pollfd){.fd = ring_at(rings, i)->fd, .events = POLLIN};
    }
    struct timespec timeout = {wait_ns / NS_PER_SECOND, wait_ns % NS_PER_SECOND};
    (void)ppoll(waits, rings->each->len, &timeout, NULL);
    g_free(waits);
}

static void take_ring(struct rings *rings, unsigned index)
{
    struct ring *ring = ring_at(rings, index);
    const char *data = (const char *)ring->control + getpagesize();
    /* Pairs with the kernel's barrier after a record. */
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    for (uint64_t at = ring->control->data_tail; at < ring->head;) {
        size_t offset = at % rings->ring_bytes;
        const struct perf_event_header *header = (const void *)(data + offset);
        size_t before_end = rings->ring_bytes - offset;
        if (header->size > before_end) {
            ring->wrapped = g_realloc(ring->wrapped, header->size);
            memcpy(ring->wrapped, header, before_end);
            memcpy((char *)ring->wrapped + before_end, data, header->size - before_end);
            header = (const void *)ring->wrapped;
        }
        struct ring_entry entry = {perf_record_time_ns(header), index, header};
        g_array_append_val(rings->entries, entry);
        at += header->size;
    }
}

static int compare_times(const void *a, const void *b)
{
    int64_t first = ((const struct ring_entry *)a)->time_ns;
    int64_t second = ((const struct ring_entry *)b)->time_ns;
    return (first > second) - (first < second);
}

const GArray *rings_take(struct rings *rings)
{
    g_array_set_size(rings->entries, 0);
    for (unsigned i = 0; i < rings->each->len; i++) {
        take_ring(rings, i);
    }
    g_array_sort(rings->entries, compare_times);
    return rings->entries;
}

/* The kernel reports a loss only in front of the ring's next record, and there may never be one. So
 * we cause one, by giving ourselves the name that we have while on that CPU. */
static void prompt_report_of_loss(const struct ring *ring)
{
    cpu_set_t usual;
    cpu_set_t there;
    CPU_ZERO(&there);
    CPU_SET(ring->cpu, &there);
    char name[16];
    int fd = perf_event_watch_name(ring->cpu);
    if (fd < 0) {
        return;
    }
    if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0 && prctl(PR_GET_NAME, name) == 0 &&
        sched_getaffinity(0, sizeof usual, &usual) == 0 &&
        sched_setaffinity(0, sizeof there, &there) == 0) {
        (void)prctl(PR_SET_NAME, name);
        (void)sched_setaffinity(0, sizeof usual, &usual);
    }
    (void)close(fd);
}

void rings_release(struct rings *rings)
{
    for (unsigned i = 0; i < rings->each->len; i++) {
        struct ring *ring = ring_at(rings, i);
        uint64_t used =
            __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED) - ring->control->data_tail;
        /* Pairs with the kernel's load before it writes over what we have read. */
        __atomic_store_n(&ring->control->data_tail, ring->head, __ATOMIC_RELEASE);
        if (rings->ring_bytes - used < RECORD_BYTES_MAX) {
            prompt_report_of_loss(ring);
        }
    }
}
