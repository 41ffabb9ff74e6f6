/* What a trace's events refer to by number: metadata, stacks, threads and lists of labels. */
#ifndef COMMON_FORMATS_NETTRACE_TABLES_H
#define COMMON_FORMATS_NETTRACE_TABLES_H

#include "common/formats/nettrace/stream.h"

struct trace_thread {
    uint64_t key; /* Its id, or from version 6 on its index. */
    int64_t pid;
    int64_t tid;
    char *name;
    uint32_t sequence; /* Of its last event. */
    bool has_sequence;
};

struct trace_table {
    GHashTable *entries;
    size_t bytes; /* Of all that was added since it was last emptied. */
};

struct trace_tables {
    const struct nettrace_header *header;
    struct trace_table schemas;
    struct trace_table stacks;
    struct trace_table labels;
    GHashTable *threads;
    bool has_forgotten_threads;
};

/* Borrows the header. */
void tables_init(struct trace_tables *tables, const struct nettrace_header *header);
void tables_clear(struct trace_tables *tables);

/* These fail past a limit. What is malformed fails the cursor instead. */
bool tables_add_schema(struct trace_tables *tables, struct byte_cursor *row, struct error *err);
bool tables_add_stacks(struct trace_tables *tables, struct byte_cursor *block, struct error *err);
bool tables_add_labels(struct trace_tables *tables, struct byte_cursor *block, struct error *err);
bool tables_add_threads(struct trace_tables *tables, struct byte_cursor *block, struct error *err);

void trace_table_empty(struct trace_table *table);

/* NULL if there is none. */
const struct schema *tables_schema(const struct trace_tables *tables, uint32_t number);
/* These are empty if there is none. */
struct nettrace_stack tables_stack(const struct trace_tables *tables, uint32_t number);
struct nettrace_labels tables_labels(const struct trace_tables *tables, uint32_t number);
/* Adds one that is new. It lasts until the next call. */
struct trace_thread *tables_thread(struct trace_tables *tables, uint64_t key);

#endif
