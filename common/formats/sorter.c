#include "common/formats/sorter.h"

#include "common/base/file.h"
#include "common/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    WRITE_BYTES = 1 << 20,
    READ_BYTES = 128 << 10,
    /* Their buffers, which grow to hold a record, are what the memory of merging follows. */
    RUNS_MAX = 1024,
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

struct record_sorter {
    struct scratch scratch;
    size_t run_bytes;
    char *records;
    size_t used_bytes;
    struct entry *entries;
    size_t count;

    int fd; /* -1 while all is in memory. */
    uint64_t file_bytes;
    GArray *runs;

    bool is_reading;
    size_t taken; /* Of the entries. */
    struct run **heap;
    size_t heap_count;
};

static size_t stored_bytes(size_t size)
{
    return sizeof(struct header) + (size + 7) / 8 * 8;
}

struct record_sorter *record_sorter_new(struct scratch scratch, size_t run_bytes)
{
    struct record_sorter *sorter = g_new(struct record_sorter, 1);
    /* Pages that a small file never touches cost nothing. */
    *sorter = (struct record_sorter){
        .scratch = scratch,
        .run_bytes = run_bytes,
        .records = g_malloc(run_bytes + stored_bytes(SORTER_RECORD_BYTES_MAX)),
        .entries = g_new(struct entry, run_bytes / stored_bytes(0) + 1),
        .fd = -1,
        .runs = g_array_new(FALSE, FALSE, sizeof(struct run)),
    };
    return sorter;
}

void record_sorter_free(struct record_sorter *sorter)
{
    if (sorter->fd >= 0) {
        (void)close(sorter->fd);
    }
    for (guint i = 0; i < sorter->runs->len; i++) {
        g_free(g_array_index(sorter->runs, struct run, i).buffer);
    }
    g_array_unref(sorter->runs);
    g_free(sorter->heap);
    g_free(sorter->records);
    g_free(sorter->entries);
    g_free(sorter);
}

/* Adding. */

static int compare_entries(const void *a, const void *b)
{
    const struct entry *left = a;
    const struct entry *right = b;
    if (left->time_ns != right->time_ns) {
        return left->time_ns < right->time_ns ? -1 : 1;
    }
    return (left->offset > right->offset) - (left->offset < right->offset);
}

static const struct header *header_of(const struct record_sorter *sorter, size_t entry)
{
    return (const struct header *)(sorter->records + sorter->entries[entry].offset);
}

static bool fail_on_disk(const char *what, struct error *err)
{
    error_from_errno(err, "cannot %s a temporary file for sorting", what);
    err->code = ERROR_IO;
    return false;
}

static bool make_room(struct record_sorter *sorter, struct error *err)
{
    uint64_t bytes_max = MIN(sorter->scratch.bytes_max, (uint64_t)RUNS_MAX * sorter->run_bytes);
    if (sorter->file_bytes + sorter->used_bytes > bytes_max) {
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

static bool write_run(struct record_sorter *sorter, struct error *err)
{
    if (!make_room(sorter, err)) {
        return false;
    }
    qsort(sorter->entries, sorter->count, sizeof *sorter->entries, compare_entries);
    struct run run = {.offset = sorter->file_bytes};
    g_autofree char *buffer = g_malloc(WRITE_BYTES + stored_bytes(SORTER_RECORD_BYTES_MAX));
    size_t filled = 0;
    for (size_t i = 0; i < sorter->count; i++) {
        const struct header *header = header_of(sorter, i);
        memcpy(buffer + filled, header, stored_bytes(header->size));
        filled += stored_bytes(header->size);
        if (filled >= WRITE_BYTES || i + 1 == sorter->count) {
            if (!file_write_at(sorter->fd, buffer, filled, (off_t)sorter->file_bytes)) {
                return fail_on_disk("write", err);
            }
            sorter->file_bytes += filled;
            filled = 0;
        }
    }
    run.end = sorter->file_bytes;
    g_array_append_val(sorter->runs, run);
    sorter->count = 0;
    sorter->used_bytes = 0;
    return true;
}

bool record_sorter_add(struct record_sorter *sorter, int64_t time_ns, struct text record,
                       struct error *err)
{
    g_assert(record.size <= SORTER_RECORD_BYTES_MAX);
    if (sorter->used_bytes >= sorter->run_bytes && !write_run(sorter, err)) {
        return false;
    }
    char *stored = sorter->records + sorter->used_bytes;
    size_t bytes = stored_bytes(record.size);
    memset(stored + bytes - 8, 0, 8); /* The padding goes to the file too. */
    *(struct header *)stored = (struct header){time_ns, record.size};
    memcpy(stored + sizeof(struct header), record.data, record.size);
    sorter->entries[sorter->count++] = (struct entry){time_ns, sorter->used_bytes};
    sorter->used_bytes += bytes;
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

/* Runs lie in the order in which they were written. */
static bool comes_before(const struct run *a, const struct run *b)
{
    int64_t a_ns = head_of(a)->time_ns;
    int64_t b_ns = head_of(b)->time_ns;
    return a_ns < b_ns || (a_ns == b_ns && a < b);
}

static void sift_down(struct record_sorter *sorter, size_t index)
{
    struct run **heap = sorter->heap;
    for (size_t child = 2 * index + 1; child < sorter->heap_count; child = 2 * index + 1) {
        child += child + 1 < sorter->heap_count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], heap[index])) {
            return;
        }
        struct run *parent = heap[index];
        heap[index] = heap[child];
        heap[child] = parent;
        index = child;
    }
}

static bool start_merging(struct record_sorter *sorter, struct error *err)
{
    if (!write_run(sorter, err)) {
        return false;
    }
    g_clear_pointer(&sorter->records, g_free);
    g_clear_pointer(&sorter->entries, g_free);
    sorter->heap_count = sorter->runs->len;
    sorter->heap = g_new(struct run *, sorter->heap_count);
    for (size_t i = 0; i < sorter->heap_count; i++) {
        sorter->heap[i] = &g_array_index(sorter->runs, struct run, i);
        sorter->heap[i]->buffer = g_malloc(READ_BYTES);
        if (!load_head(sorter, sorter->heap[i], err)) {
            return false;
        }
    }
    for (size_t i = sorter->heap_count; i-- > 0;) {
        sift_down(sorter, i);
    }
    return true;
}

static bool drop_top(struct record_sorter *sorter, struct error *err)
{
    struct run *top = sorter->heap[0];
    top->at += stored_bytes(head_of(top)->size);
    if (top->at == top->filled && top->offset == top->end) {
        sorter->heap[0] = sorter->heap[--sorter->heap_count];
    } else if (!load_head(sorter, top, err)) {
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
    if (sorter->fd < 0) {
        if (is_first) {
            qsort(sorter->entries, sorter->count, sizeof *sorter->entries, compare_entries);
        }
        if (sorter->taken < sorter->count) {
            *record = record_after(header_of(sorter, sorter->taken++));
        }
        return true;
    }
    if (is_first ? !start_merging(sorter, err) : sorter->heap_count > 0 && !drop_top(sorter, err)) {
        return false;
    }
    if (sorter->heap_count > 0) {
        *record = record_after(head_of(sorter->heap[0]));
    }
    return true;
}
