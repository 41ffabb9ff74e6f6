#include "common/formats/nettrace/blocks.h"

#include "common/base/clock.h"
#include "common/formats/decimal.h"

#include <inttypes.h>

enum {
    GUID_BYTES = 16,
    BLOCK_IS_COMPRESSED = 1,
    POINT_ENDS_THREADS = 1,
    POINT_ENDS_METADATA = 2,
};

#define ROW_IS_SORTED (UINT32_C(1) << 31)

/* What a compressed row has that the one before had not. */
enum row_flag {
    HAS_SCHEMA = 1,
    HAS_SEQUENCE = 2,
    HAS_THREAD = 4,
    HAS_STACK = 8,
    HAS_LABELS = 16, /* Before version 6, this and the next are activities' GUIDs. */
    HAS_RELATED_ACTIVITY = 32,
    IS_SORTED = 64,
    HAS_PAYLOAD_BYTES = 128,
};

struct row_head {
    uint32_t schema;
    uint32_t sequence;
    uint64_t writer; /* The thread that wrote it, about `thread`. */
    uint64_t thread;
    uint32_t stack;
    uint32_t labels;
    uint64_t ticks;
    bool is_sorted;
    uint64_t payload_bytes;
};

static bool is_v6(const struct trace_reader *reader)
{
    return reader->header.version >= 6;
}

static void read_trace_pairs(struct nettrace_header *header, struct byte_cursor *block)
{
    for (uint64_t left = cursor_number(block, 4); left > 0 && !block->has_failed; left--) {
        struct text key = cursor_counted_text(block);
        struct text value = cursor_counted_text(block);
        if (text_is(key, "ProcessId")) {
            (void)decimal_read_integer(value, &header->pid);
        } else if (text_is(key, "ExpectedCPUSamplingRate")) {
            (void)decimal_read_integer(value, &header->sample_every_ns);
        }
    }
}

static __int128 ticks_in_ns(const struct nettrace_header *header, __int128 ticks)
{
    /* Linux's, and much faster than dividing. */
    return header->ticks_per_second == NS_PER_SECOND
               ? ticks
               : ticks * NS_PER_SECOND / header->ticks_per_second;
}

static bool read_trace(struct trace_reader *reader, struct byte_cursor *block, struct error *err)
{
    struct nettrace_header *header = &reader->header;
    bool has_date = cursor_system_time(block, &header->wall_ns);
    header->ticks = (int64_t)cursor_number(block, 8);
    header->ticks_per_second = (int64_t)cursor_number(block, 8);
    header->pointer_bytes = cursor_number(block, 4);
    if (is_v6(reader)) {
        read_trace_pairs(header, block);
    } else {
        header->pid = (int64_t)cursor_number(block, 4);
        (void)cursor_number(block, 4); /* Processors. */
        header->sample_every_ns = (int64_t)cursor_number(block, 4);
    }
    if (!has_date || header->ticks_per_second <= 0 ||
        (header->pointer_bytes != 4 && header->pointer_bytes != 8)) {
        return error_set(err, ERROR_INVALID, "the trace has no valid date, clock or pointer size");
    }
    if (header->sample_every_ns <= 0 || header->sample_every_ns > NS_PER_SECOND) {
        header->sample_every_ns = NS_PER_MS;
    }
    header->steady_ns = (int64_t)ticks_in_ns(header, header->ticks);
    reader->origin_ns = reader->listener.begin(reader->listener.context, header);
    reader->last_ns = reader->origin_ns;
    reader->has_begun = true;
    return true;
}

static bool read_time(struct trace_reader *reader, uint64_t ticks, int64_t *time_ns,
                      struct error *err)
{
    __int128 since_ns =
        ticks_in_ns(&reader->header, (__int128)(int64_t)ticks - reader->header.ticks);
    __int128 time = reader->origin_ns + since_ns;
    if (ABS(since_ns) > NETTRACE_DURATION_MAX_NS / 2 ||
        ABS(time) > INT64_MAX - NETTRACE_DURATION_MAX_NS) {
        return error_set(err, ERROR_INVALID, "the time of event %" PRIu64 " is out of range",
                         reader->rows);
    }
    *time_ns = (int64_t)time;
    reader->last_ns = MAX(reader->last_ns, *time_ns);
    return true;
}

static struct nettrace_row row_on(const struct trace_reader *reader,
                                  const struct trace_thread *thread, int64_t time_ns)
{
    return (struct nettrace_row){
        .header = &reader->header,
        .number = reader->rows,
        .time_ns = time_ns,
        .pid = thread->pid,
        .tid = thread->tid,
        .thread = text_of(thread->name),
    };
}

/* The thread is known to have got to that number. One that falls is a new thread's, with the id of
 * one that has ended. */
static bool count_gap(struct trace_reader *reader, struct trace_thread *thread, uint32_t sequence,
                      int64_t time_ns, struct error *err)
{
    int32_t gap = thread->has_sequence ? (int32_t)(sequence - thread->sequence) : 0;
    if (gap <= 0) {
        return true;
    }
    thread->sequence = sequence;
    struct nettrace_row where = row_on(reader, thread, time_ns);
    return reader->listener.lose(reader->listener.context, &where, (uint32_t)gap, err);
}

static bool take_event(struct trace_reader *reader, const struct row_head *head,
                       struct text payload, struct error *err)
{
    struct trace_tables *tables = &reader->tables;
    reader->rows++;
    int64_t time_ns = 0;
    struct trace_thread *thread = tables_thread(tables, head->writer);
    if (!read_time(reader, head->ticks, &time_ns, err) ||
        !count_gap(reader, thread, head->sequence - 1, time_ns, err)) {
        return false;
    }
    thread->sequence = head->sequence;
    thread->has_sequence = true;
    if (head->thread != head->writer) {
        thread = tables_thread(tables, head->thread);
    }
    struct nettrace_row row = row_on(reader, thread, time_ns);
    row.schema = tables_schema(tables, head->schema);
    if (row.schema == NULL) {
        return error_set(err, ERROR_INVALID,
                         "event %" PRIu64 " is of a kind that the trace has not described",
                         reader->rows);
    }
    row.is_sorted = head->is_sorted;
    row.stack = tables_stack(tables, head->stack);
    row.labels = tables_labels(tables, head->labels);
    row.payload = payload;
    return reader->listener.take(reader->listener.context, &row, err);
}

static struct byte_cursor read_plain_row(const struct trace_reader *reader,
                                         struct byte_cursor *block, struct row_head *head)
{
    uint64_t bytes = cursor_number(block, 4);
    struct byte_cursor row = cursor_part(block, bytes);
    uint32_t schema = cursor_number(&row, 4);
    head->schema = schema & ~ROW_IS_SORTED;
    head->is_sorted = (schema & ROW_IS_SORTED) != 0;
    head->sequence = cursor_number(&row, 4);
    head->thread = cursor_number(&row, 8);
    head->writer = cursor_number(&row, 8);
    (void)cursor_number(&row, 4); /* The processor. */
    head->stack = cursor_number(&row, 4);
    head->ticks = cursor_number(&row, 8);
    if (is_v6(reader)) {
        head->labels = cursor_number(&row, 4);
    } else {
        (void)cursor_bytes(&row, 2 * GUID_BYTES);
        (void)cursor_bytes(block, MIN(-bytes % 4, block->rest.size));
    }
    return cursor_part(&row, cursor_number(&row, 4));
}

static struct byte_cursor read_compressed_row(const struct trace_reader *reader,
                                              struct byte_cursor *block, struct row_head *head)
{
    uint64_t flags = cursor_number(block, 1);
    if ((flags & HAS_SCHEMA) != 0) {
        head->schema = cursor_varuint(block);
    }
    if ((flags & HAS_SEQUENCE) != 0) {
        head->sequence += cursor_varuint(block);
        head->writer = cursor_varuint(block);
        (void)cursor_varuint(block); /* The processor. */
    }
    head->sequence++;
    if ((flags & HAS_THREAD) != 0) {
        head->thread = cursor_varuint(block);
    }
    if ((flags & HAS_STACK) != 0) {
        head->stack = cursor_varuint(block);
    }
    head->ticks += cursor_varuint(block);
    if (!is_v6(reader)) {
        (void)cursor_bytes(block, (flags & HAS_LABELS) != 0 ? GUID_BYTES : 0);
        (void)cursor_bytes(block, (flags & HAS_RELATED_ACTIVITY) != 0 ? GUID_BYTES : 0);
    } else if ((flags & HAS_LABELS) != 0) {
        head->labels = cursor_varuint(block);
    }
    head->is_sorted = (flags & IS_SORTED) != 0;
    if ((flags & HAS_PAYLOAD_BYTES) != 0) {
        head->payload_bytes = cursor_varuint(block);
    }
    return cursor_part(block, head->payload_bytes);
}

/* Before version 6, metadata is the payloads of such rows. */
static bool read_rows(struct trace_reader *reader, enum block_kind kind, struct byte_cursor *block,
                      struct error *err)
{
    /* Its size counts itself. */
    struct byte_cursor header = cursor_part(block, cursor_number(block, 2) - 2);
    bool is_compressed = (cursor_number(&header, 2) & BLOCK_IS_COMPRESSED) != 0;
    struct row_head head = {0};
    while (block->rest.size > 0) {
        struct byte_cursor payload = is_compressed ? read_compressed_row(reader, block, &head)
                                                   : read_plain_row(reader, block, &head);
        if (!payload.has_failed &&
            !(kind == BLOCK_EVENTS ? take_event(reader, &head, payload.rest, err)
                                   : tables_add_schema(&reader->tables, &payload, err))) {
            return false;
        }
        if (payload.has_failed) {
            cursor_fail(block);
        }
    }
    return true;
}

static bool read_metadata(struct trace_reader *reader, struct byte_cursor *block, struct error *err)
{
    if (!is_v6(reader)) {
        return read_rows(reader, BLOCK_METADATA, block, err);
    }
    (void)cursor_bytes(block, cursor_number(block, 2));
    while (block->rest.size > 0) {
        struct byte_cursor row = cursor_part(block, cursor_number(block, 2));
        if (!tables_add_schema(&reader->tables, &row, err)) {
            return false;
        }
        if (row.has_failed) {
            cursor_fail(block);
        }
    }
    return true;
}

/* Reads a thread, and the number that it has got to. */
static bool read_progress(struct trace_reader *reader, struct byte_cursor *block, uint64_t *key,
                          struct error *err)
{
    *key = is_v6(reader) ? cursor_varuint(block) : cursor_number(block, 8);
    uint32_t sequence = is_v6(reader) ? cursor_varuint(block) : cursor_number(block, 4);
    return block->has_failed ||
           count_gap(reader, tables_thread(&reader->tables, *key), sequence, reader->last_ns, err);
}

static bool read_sequence_point(struct trace_reader *reader, struct byte_cursor *block,
                                struct error *err)
{
    struct trace_tables *tables = &reader->tables;
    (void)cursor_number(block, 8); /* Its time. */
    uint64_t flags = is_v6(reader) ? cursor_number(block, 4) : 0;
    uint64_t key;
    for (uint64_t left = cursor_number(block, 4); left > 0 && !block->has_failed; left--) {
        if (!read_progress(reader, block, &key, err)) {
            return false;
        }
    }
    trace_table_empty(&tables->stacks);
    trace_table_empty(&tables->labels);
    if ((flags & POINT_ENDS_THREADS) != 0) {
        g_hash_table_remove_all(tables->threads);
        tables->has_forgotten_threads = true;
    }
    if ((flags & POINT_ENDS_METADATA) != 0) {
        trace_table_empty(&tables->schemas);
    }
    return true;
}

static bool read_ended_threads(struct trace_reader *reader, struct byte_cursor *block,
                               struct error *err)
{
    while (block->rest.size > 0) {
        uint64_t key;
        if (!read_progress(reader, block, &key, err)) {
            return false;
        }
        g_hash_table_remove(reader->tables.threads, &key);
    }
    return true;
}

bool blocks_read(struct trace_reader *reader, enum block_kind kind, struct byte_cursor *block,
                 struct error *err)
{
    if (reader->has_begun == (kind == BLOCK_TRACE)) {
        return error_set(err, ERROR_INVALID, "the trace's header is %s",
                         reader->has_begun ? "there twice" : "missing");
    }
    switch (kind) {
    case BLOCK_TRACE:
        return read_trace(reader, block, err);
    case BLOCK_EVENTS:
        return read_rows(reader, kind, block, err);
    case BLOCK_METADATA:
        return read_metadata(reader, block, err);
    case BLOCK_SEQUENCE_POINT:
        return read_sequence_point(reader, block, err);
    case BLOCK_STACKS:
        return tables_add_stacks(&reader->tables, block, err);
    case BLOCK_THREADS:
        return tables_add_threads(&reader->tables, block, err);
    case BLOCK_ENDED_THREADS:
        return read_ended_threads(reader, block, err);
    case BLOCK_LABELS:
        return tables_add_labels(&reader->tables, block, err);
    default:
        return true;
    }
}
