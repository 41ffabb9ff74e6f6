#include "common/formats/nettrace/tables.h"

#include "common/base/hash.h"
#include "common/base/units.h"
#include "common/formats/attr_list.h"

enum {
    TABLE_BYTES_MAX = 128 << 20,
    ENTRY_BYTES = 64, /* About what the table and the allocator add to each. */
    THREADS_MAX = 1 << 18,
    LABELS_MAX = 1024,
    GUID_BYTES = 16,
};

struct kept_stack {
    size_t depth;
    uint64_t addresses[];
};

struct kept_labels {
    struct nettrace_labels labels;
    struct attr_list attrs;
    GStringChunk *texts;
};

static void free_labels(void *data)
{
    struct kept_labels *kept = data;
    g_free(kept->attrs.items);
    g_string_chunk_free(kept->texts);
    g_free(kept);
}

static void free_thread(void *data)
{
    struct trace_thread *thread = data;
    g_free(thread->name);
    g_free(thread);
}

static struct trace_table table_new(GDestroyNotify free_entry)
{
    return (struct trace_table){.entries = g_hash_table_new_full(NULL, NULL, NULL, free_entry)};
}

void tables_init(struct trace_tables *tables, const struct nettrace_header *header)
{
    *tables = (struct trace_tables){
        .header = header,
        .schemas = table_new((GDestroyNotify)schema_free),
        .stacks = table_new(g_free),
        .labels = table_new(free_labels),
        .threads = g_hash_table_new_full(hash_int64, g_int64_equal, NULL, free_thread),
    };
}

void tables_clear(struct trace_tables *tables)
{
    g_hash_table_unref(tables->schemas.entries);
    g_hash_table_unref(tables->stacks.entries);
    g_hash_table_unref(tables->labels.entries);
    g_hash_table_unref(tables->threads);
}

void trace_table_empty(struct trace_table *table)
{
    g_hash_table_remove_all(table->entries);
    table->bytes = 0;
}

/* Takes the entry either way. */
static bool put(struct trace_table *table, uint32_t number, void *entry, size_t bytes,
                const char *what, struct error *err)
{
    g_hash_table_insert(table->entries, GUINT_TO_POINTER(number), entry);
    table->bytes += bytes + ENTRY_BYTES;
    return table->bytes <= TABLE_BYTES_MAX ||
           error_set(err, ERROR_LIMIT, "the trace's %s are past the limit of %s", what,
                     units_format_size(TABLE_BYTES_MAX).text);
}

static void *get(const struct trace_table *table, uint32_t number)
{
    return g_hash_table_lookup(table->entries, GUINT_TO_POINTER(number));
}

bool tables_add_schema(struct trace_tables *tables, struct byte_cursor *row, struct error *err)
{
    struct schema *schema = schema_read(row->rest, tables->header->version);
    if (schema == NULL) {
        cursor_fail(row);
        return true;
    }
    size_t bytes = 8 * ENTRY_BYTES + 2 * row->rest.size +
                   2 * schema->fields->len * sizeof(struct schema_field);
    return put(&tables->schemas, schema->number, schema, bytes, "kinds of event", err);
}

const struct schema *tables_schema(const struct trace_tables *tables, uint32_t number)
{
    return get(&tables->schemas, number);
}

bool tables_add_stacks(struct trace_tables *tables, struct byte_cursor *block, struct error *err)
{
    unsigned pointer_bytes = tables->header->pointer_bytes;
    uint32_t number = cursor_number(block, 4);
    for (uint64_t left = cursor_number(block, 4); left > 0 && !block->has_failed; left--) {
        struct byte_cursor part = cursor_part(block, cursor_number(block, 4));
        size_t depth = MIN(part.rest.size / pointer_bytes, NETTRACE_DEPTH_MAX);
        size_t bytes = sizeof(struct kept_stack) + depth * sizeof(uint64_t);
        struct kept_stack *stack = g_malloc(bytes);
        stack->depth = depth;
        for (size_t i = 0; i < depth; i++) {
            stack->addresses[i] = cursor_number(&part, pointer_bytes);
        }
        if (!put(&tables->stacks, number++, stack, bytes, "stacks between two sequence points",
                 err)) {
            return false;
        }
    }
    return true;
}

struct nettrace_stack tables_stack(const struct trace_tables *tables, uint32_t number)
{
    const struct kept_stack *stack = get(&tables->stacks, number);
    return stack == NULL ? (struct nettrace_stack){0}
                         : (struct nettrace_stack){stack->addresses, stack->depth};
}

enum label_kind {
    LABEL_ACTIVITY = 1,
    LABEL_RELATED_ACTIVITY,
    LABEL_TRACE,
    LABEL_SPAN,
    LABEL_STRING,
    LABEL_INTEGER,
    LABEL_OPCODE,
    LABEL_KEYWORDS,
    LABEL_LEVEL,
    LABEL_VERSION,
    LABEL_IS_LAST = 0x80,
};

static struct text keep_text(struct kept_labels *kept, struct byte_cursor *block)
{
    struct text text = cursor_counted_text(block);
    if (text.size > 0) {
        text.data = g_string_chunk_insert_len(kept->texts, text.data, (gssize)text.size);
    }
    return text;
}

static void read_pair(struct kept_labels *kept, enum label_kind kind, struct byte_cursor *block)
{
    struct text key = keep_text(kept, block);
    struct value value = kind == LABEL_STRING
                             ? (struct value){VALUE_STRING, .string = keep_text(kept, block)}
                             : (struct value){VALUE_INT, .integer = cursor_varint(block)};
    attr_list_add(&kept->attrs, key, value);
}

static void read_label(struct kept_labels *kept, enum label_kind kind, struct byte_cursor *block)
{
    switch (kind) {
    case LABEL_ACTIVITY:
    case LABEL_RELATED_ACTIVITY:
        (void)cursor_bytes(block, GUID_BYTES);
        break;
    case LABEL_TRACE:
        kept->labels.trace_high = GUINT64_SWAP_LE_BE(cursor_number(block, 8));
        kept->labels.trace_low = GUINT64_SWAP_LE_BE(cursor_number(block, 8));
        break;
    case LABEL_SPAN:
        kept->labels.span = cursor_number(block, 8);
        break;
    case LABEL_STRING:
    case LABEL_INTEGER:
        read_pair(kept, kind, block);
        break;
    case LABEL_KEYWORDS:
        (void)cursor_bytes(block, 8);
        break;
    case LABEL_OPCODE:
    case LABEL_LEVEL:
    case LABEL_VERSION:
        (void)cursor_bytes(block, 1);
        break;
    default:
        cursor_fail(block);
    }
}

static struct kept_labels *read_labels(struct byte_cursor *block)
{
    struct kept_labels *kept = g_new0(struct kept_labels, 1);
    kept->texts = g_string_chunk_new(ENTRY_BYTES);
    unsigned kind = 0;
    while ((kind & LABEL_IS_LAST) == 0 && !block->has_failed && kept->attrs.count <= LABELS_MAX) {
        kind = cursor_number(block, 1);
        read_label(kept, kind & ~(unsigned)LABEL_IS_LAST, block);
    }
    kept->labels.attrs = kept->attrs.items;
    kept->labels.attr_count = kept->attrs.count;
    return kept;
}

bool tables_add_labels(struct trace_tables *tables, struct byte_cursor *block, struct error *err)
{
    uint32_t number = cursor_number(block, 4);
    for (uint64_t left = cursor_number(block, 4); left > 0 && !block->has_failed; left--) {
        size_t before = block->rest.size;
        struct kept_labels *kept = read_labels(block);
        size_t count = kept->attrs.count;
        size_t bytes = 4 * ENTRY_BYTES + before - block->rest.size +
                       kept->attrs.capacity * sizeof(struct event_attr);
        if (!put(&tables->labels, number++, kept, bytes, "labels between two sequence points",
                 err)) {
            return false;
        }
        /* Each event that names the list gets a copy. */
        if (count > LABELS_MAX) {
            return error_set(err, ERROR_LIMIT, "an event is past the limit of %d labels",
                             LABELS_MAX);
        }
    }
    return true;
}

struct nettrace_labels tables_labels(const struct trace_tables *tables, uint32_t number)
{
    const struct kept_labels *kept = number == 0 ? NULL : get(&tables->labels, number);
    return kept == NULL ? (struct nettrace_labels){0} : kept->labels;
}

struct trace_thread *tables_thread(struct trace_tables *tables, uint64_t key)
{
    struct trace_thread *thread = g_hash_table_lookup(tables->threads, &key);
    if (thread != NULL) {
        return thread;
    }
    /* Before version 6 nothing says that a thread has ended. */
    if (g_hash_table_size(tables->threads) > THREADS_MAX) {
        g_hash_table_remove_all(tables->threads);
        tables->has_forgotten_threads = true;
    }
    thread = g_new(struct trace_thread, 1);
    *thread = (struct trace_thread){
        .key = key,
        .pid = tables->header->pid,
        .tid = tables->header->version < 6 ? (int64_t)key : 0,
        .has_sequence = !tables->has_forgotten_threads,
    };
    g_hash_table_insert(tables->threads, &thread->key, thread);
    return thread;
}

enum thread_entry {
    THREAD_NAME = 1,
    THREAD_PID,
    THREAD_TID,
    THREAD_PAIR,
    THREAD_NAME_BYTES_MAX = 256,
};

static void read_thread(struct trace_thread *thread, struct byte_cursor *row)
{
    while (row->rest.size > 0) {
        uint64_t entry = cursor_number(row, 1);
        if (entry == THREAD_NAME) {
            struct text name = text_cut(cursor_counted_text(row), THREAD_NAME_BYTES_MAX);
            g_free(thread->name);
            thread->name = g_strndup(name.data, name.size);
        } else if (entry == THREAD_PID) {
            thread->pid = (int64_t)cursor_varuint(row);
        } else if (entry == THREAD_TID) {
            thread->tid = (int64_t)cursor_varuint(row);
        } else if (entry == THREAD_PAIR) {
            (void)cursor_counted_text(row);
            (void)cursor_counted_text(row);
        } else {
            return;
        }
    }
}

bool tables_add_threads(struct trace_tables *tables, struct byte_cursor *block, struct error *err)
{
    while (block->rest.size > 0) {
        if (g_hash_table_size(tables->threads) >= THREADS_MAX) {
            return error_set(err, ERROR_LIMIT, "the trace is past the limit of %d threads at once",
                             THREADS_MAX);
        }
        struct byte_cursor row = cursor_part(block, cursor_number(block, 2));
        read_thread(tables_thread(tables, cursor_varuint(&row)), &row);
    }
    return true;
}
