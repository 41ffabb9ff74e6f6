#include "common/formats/sorter.h"

#include "common/base/file.h"
#include "common/base/relay.h"
#include "common/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    CACHE_LINE_BYTES = 64,
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
    WRITE_BYTES = 256 << 10,
    READ_BYTES = 64 << 10,
    /* Their buffers, which grow to hold a record, are what the memory of merging follows. */
    RUNS_MAX = 2048,
};

/* Comes before each record, in memory and in the file. */
struct header {
    int64_t time_ns;
    uint64_t size;
};

struct entry {
    int64_t time_ns;
    size_t offset;
};

/* A sorted stretch of the file, of which `buffer` has the bytes before `offset`. */
struct run {
    uint64_t offset;
    uint64_t end;
    char *buffer;
    size_t capacity;
    size_t at;
    size_t filled;
};

/* The records of a run, while they are in memory. */
struct pile {
    char *records;
    size_t used_bytes;
    struct entry *entries;
    struct entry *spare_entries;
    size_t count;
};

struct record_sorter {
    struct scratch scratch;
    size_t run_bytes;
    struct pile piles[2]; /* One is filled while the relay writes the other. */
    struct pile *pile;
    struct relay *relay; /* NULL while all is in memory. */

    /* The relay's, while it works. */
    int fd;
    char *unwritten;
    uint64_t file_bytes;
    GArray *runs;

    bool is_reading;
    size_t taken;       /* Of the entries. */
    struct entry *heap; /* Of each run's next record, with the run's number as its `offset`. */
    size_t heap_count;
};

static size_t stored_bytes(size_t size)
{
    return sizeof(struct header) + (size + 7) / 8 * 8;
}

struct record_sorter *record_sorter_new(struct scratch scratch, size_t run_bytes)
{
    struct record_sorter *sorter = g_new(struct record_sorter, 1);
    *sorter = (struct record_sorter){
        .scratch = scratch,
        .run_bytes = run_bytes,
        .pile = sorter->piles,
        .fd = -1,
        .unwritten = g_malloc(WRITE_BYTES + stored_bytes(SORTER_RECORD_BYTES_MAX)),
        .runs = g_array_new(FALSE, FALSE, sizeof(struct run)),
    };
    /* Pages that a small file never touches cost nothing. */
    for (size_t i = 0; i < G_N_ELEMENTS(sorter->piles); i++) {
        sorter->piles[i].records = g_malloc(run_bytes + stored_bytes(SORTER_RECORD_BYTES_MAX));
        sorter->piles[i].entries = g_new(struct entry, run_bytes / stored_bytes(0) + 1);
        sorter->piles[i].spare_entries = g_new(struct entry, run_bytes / stored_bytes(0) + 1);
    }
    return sorter;
}

static void free_piles(struct record_sorter *sorter)
{
    for (size_t i = 0; i < G_N_ELEMENTS(sorter->piles); i++) {
        g_clear_pointer(&sorter->piles[i].records, g_free);
        g_clear_pointer(&sorter->piles[i].entries, g_free);
        g_clear_pointer(&sorter->piles[i].spare_entries, g_free);
    }
}

void record_sorter_free(struct record_sorter *sorter)
{
    relay_free(sorter->relay);
    if (sorter->fd >= 0) {
        (void)close(sorter->fd);
    }
    for (guint i = 0; i < sorter->runs->len; i++) {
        g_free(g_array_index(sorter->runs, struct run, i).buffer);
    }
    g_array_unref(sorter->runs);
    g_free(sorter->heap);
    g_free(sorter->unwritten);
    free_piles(sorter);
    g_free(sorter);
}

/* Adding. */

static const struct header *header_of(const struct pile *pile, size_t entry)
{
    return (const struct header *)(pile->records + pile->entries[entry].offset);
}

static size_t digit_of(struct entry entry, int64_t first_ns, unsigned shift)
{
    return (((uint64_t)entry.time_ns - (uint64_t)first_ns) >> shift) % DIGITS;
}

/* By the digits of the time since the earliest, the lowest first. qsort() would take a tenth of a
 * whole import. */
static void sort_pile(struct pile *pile)
{
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = INT64_MIN;
    for (size_t i = 0; i < pile->count; i++) {
        first_ns = MIN(first_ns, pile->entries[i].time_ns);
        last_ns = MAX(last_ns, pile->entries[i].time_ns);
    }
    uint64_t span_ns = pile->count > 0 ? (uint64_t)last_ns - (uint64_t)first_ns : 0;
    for (unsigned shift = 0; shift < 64 && span_ns >> shift > 0; shift += DIGIT_BITS) {
        struct entry *from = pile->entries;
        size_t places[DIGITS + 1] = {0};
        for (size_t i = 0; i < pile->count; i++) {
            places[digit_of(from[i], first_ns, shift) + 1]++;
        }
        for (size_t digit = 1; digit < DIGITS; digit++) {
            places[digit] += places[digit - 1];
        }
        for (size_t i = 0; i < pile->count; i++) {
            pile->spare_entries[places[digit_of(from[i], first_ns, shift)]++] = from[i];
        }
        pile->entries = pile->spare_entries;
        pile->spare_entries = from;
    }
}

static bool fail_on_disk(const char *what, struct error *err)
{
    error_from_errno(err, "cannot %s a temporary file for sorting", what);
    err->code = ERROR_IO;
    return false;
}

static bool make_room(struct record_sorter *sorter, const struct pile *pile, struct error *err)
{
    uint64_t bytes_max = MIN(sorter->scratch.bytes_max, (uint64_t)RUNS_MAX * sorter->run_bytes);
    if (sorter->file_bytes + pile->used_bytes > bytes_max) {
        return error_set(
            err, ERROR_LIMIT,
            "sorting the events takes more than the limit of %s on disk; %simport less",
            units_format_size(bytes_max).text,
            bytes_max == sorter->scratch.bytes_max ? "raise --keep-size, or " : "");
    }
    if (sorter->fd < 0) {
        sorter->fd = openat(sorter->scratch.dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    }
    return sorter->fd >= 0 || fail_on_disk("make", err);
}

/* On the relay's thread. */
static bool write_run(void *context, void *job, struct error *err)
{
    struct record_sorter *sorter = context;
    struct pile *pile = job;
    if (!make_room(sorter, pile, err)) {
        return false;
    }
    sort_pile(pile);
    struct run run = {.offset = sorter->file_bytes};
    char *buffer = sorter->unwritten;
    size_t filled = 0;
    for (size_t i = 0; i < pile->count; i++) {
        const struct header *header = header_of(pile, i);
        memcpy(buffer + filled, header, stored_bytes(header->size));
        filled += stored_bytes(header->size);
        if (filled >= WRITE_BYTES || i + 1 == pile->count) {
            if (!file_write_at(sorter->fd, buffer, filled, (off_t)sorter->file_bytes)) {
                return fail_on_disk("write", err);
            }
            sorter->file_bytes += filled;
            filled = 0;
        }
    }
    run.end = sorter->file_bytes;
    g_array_append_val(sorter->runs, run);
    pile->count = 0;
    pile->used_bytes = 0;
    return true;
}

static bool pass_pile(struct record_sorter *sorter, struct error *err)
{
    if (sorter->relay == NULL) {
        sorter->relay = relay_new("sort", write_run, sorter);
    }
    struct pile *full = sorter->pile;
    sorter->pile = &sorter->piles[full == sorter->piles];
    return relay_pass(sorter->relay, full, err);
}

bool record_sorter_add(struct record_sorter *sorter, int64_t time_ns, struct text record,
                       struct error *err)
{
    g_assert(record.size <= SORTER_RECORD_BYTES_MAX);
    if (sorter->pile->used_bytes >= sorter->run_bytes && !pass_pile(sorter, err)) {
        return false;
    }
    struct pile *pile = sorter->pile;
    char *stored = pile->records + pile->used_bytes;
    size_t bytes = stored_bytes(record.size);
    memset(stored + bytes - 8, 0, 8); /* The padding goes to the file too. */
    *(struct header *)stored = (struct header){time_ns, record.size};
    memcpy(stored + sizeof(struct header), record.data, record.size);
    pile->entries[pile->count++] = (struct entry){time_ns, pile->used_bytes};
    pile->used_bytes += bytes;
    return true;
}

/* Merging. */

static const struct header *head_of(const struct run *run)
{
    return (const struct header *)(run->buffer + run->at);
}

static bool have_bytes(const struct record_sorter *sorter, struct run *run, size_t bytes,
                       struct error *err)
{
    size_t kept = run->filled - run->at;
    if (kept >= bytes) {
        return true;
    }
    memmove(run->buffer, run->buffer + run->at, kept);
    run->capacity = MAX(READ_BYTES, bytes);
    run->buffer = g_realloc(run->buffer, run->capacity);
    size_t wanted = MIN(run->capacity - kept, run->end - run->offset);
    errno = EIO; /* For a file that has shrunk. */
    if (file_read_at(sorter->fd, run->buffer + kept, wanted, (off_t)run->offset) !=
        (ssize_t)wanted) {
        return fail_on_disk("read", err);
    }
    run->offset += wanted;
    run->at = 0;
    run->filled = kept + wanted;
    return true;
}

static bool load_head(const struct record_sorter *sorter, struct run *run, struct error *err)
{
    return have_bytes(sorter, run, sizeof(struct header), err) &&
           have_bytes(sorter, run, stored_bytes(head_of(run)->size), err);
}

/* Runs are numbered in the order in which they were written. */
static bool comes_before(struct entry a, struct entry b)
{
    return (a.time_ns < b.time_ns) | ((a.time_ns == b.time_ns) & (a.offset < b.offset));
}

static void sift_down(struct record_sorter *sorter, size_t index)
{
    struct entry *heap = sorter->heap;
    struct entry sinking = heap[index];
    for (size_t child = 2 * index + 1; child < sorter->heap_count; child = 2 * index + 1) {
        child += child + 1 < sorter->heap_count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], sinking)) {
            break;
        }
        heap[index] = heap[child];
        index = child;
    }
    heap[index] = sinking;
}

static struct run *run_at(const struct record_sorter *sorter, size_t number)
{
    return &g_array_index(sorter->runs, struct run, number);
}

static bool start_merging(struct record_sorter *sorter, struct error *err)
{
    if (!pass_pile(sorter, err) || !relay_wait(sorter->relay, err)) {
        return false;
    }
    free_piles(sorter);
    sorter->heap_count = sorter->runs->len;
    sorter->heap = g_new0(struct entry, sorter->heap_count);
    for (size_t i = 0; i < sorter->heap_count; i++) {
        struct run *run = run_at(sorter, i);
        run->buffer = g_malloc(READ_BYTES);
        if (!load_head(sorter, run, err)) {
            return false;
        }
        sorter->heap[i] = (struct entry){head_of(run)->time_ns, i};
    }
    for (size_t i = sorter->heap_count; i-- > 0;) {
        sift_down(sorter, i);
    }
    return true;
}

static bool drop_top(struct record_sorter *sorter, struct error *err)
{
    struct run *top = run_at(sorter, sorter->heap[0].offset);
    top->at += stored_bytes(head_of(top)->size);
    if (top->at == top->filled && top->offset == top->end) {
        sorter->heap[0] = sorter->heap[--sorter->heap_count];
    } else if (load_head(sorter, top, err)) {
        sorter->heap[0].time_ns = head_of(top)->time_ns;
        /* The runs take turns, so each one's next record has time to reach the cache. */
        __builtin_prefetch(top->buffer + top->at + CACHE_LINE_BYTES);
        __builtin_prefetch(top->buffer + top->at + 2 * CACHE_LINE_BYTES);
    } else {
        return false;
    }
    sift_down(sorter, 0);
    return true;
}

static struct text record_after(const struct header *header)
{
    return (struct text){(const char *)(header + 1), header->size};
}

bool record_sorter_next(struct record_sorter *sorter, struct text *record, struct error *err)
{
    *record = (struct text){0};
    bool is_first = !sorter->is_reading;
    sorter->is_reading = true;
    if (sorter->relay == NULL) {
        struct pile *pile = sorter->pile;
        if (is_first) {
            sort_pile(pile);
        }
        if (sorter->taken < pile->count) {
            *record = record_after(header_of(pile, sorter->taken++));
        }
        return true;
    }
    if (is_first ? !start_merging(sorter, err) : sorter->heap_count > 0 && !drop_top(sorter, err)) {
        return false;
    }
    if (sorter->heap_count > 0) {
        *record = record_after(head_of(run_at(sorter, sorter->heap[0].offset)));
    }
    return true;
}
