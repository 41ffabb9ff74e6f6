/* A decoded batch; batch.proto defines the format. Decoding checks every index and string, so
 * readers follow them without checks of their own. */
#ifndef PROTO_BATCH_H
#define PROTO_BATCH_H

#include "common/base/error.h"
#include "proto/batch.pb-c.h"
#include "proto/event.h"

/* What a decoder takes. They bound the memory that a small frame can unfold into. */
enum {
    BATCH_EVENTS_MAX = 65536,
    BATCH_ATTR_VALUES_MAX = 1 << 19,
    BATCH_DICTIONARY_BYTES_MAX = 4 << 20,
};

enum batch_column {
    BATCH_TIME,
    BATCH_TYPE,
    BATCH_THREAD,
    BATCH_DUR,
    BATCH_VALUE,
    BATCH_STACK,
    BATCH_SPANS,
    BATCH_TRACE_HIGH,
    BATCH_TRACE_LOW,
    BATCH_ID,
    BATCH_PARENT,
    BATCH_COLUMNS,
};

/* One key with one type. A key whose type varies has several. */
struct batch_attr {
    uint32_t key;
    enum value_type type;
    uint32_t count;
    const uint64_t *rows; /* Ascending. */
    const uint64_t *values;
};

struct batch_summary {
    uint32_t events;
    int64_t first_ns; /* The least and greatest `time`. */
    int64_t last_ns;
    uint64_t lost;  /* The sum of the loss events' values. */
    uint64_t tally; /* What it accounts for: its other events, plus `lost`. */
};

/* Read-only for users. One thread at a time, since batch_read_event() keeps scratch space. */
struct batch {
    uint32_t count; /* At least 1. */
    /* Equal strings may have different indexes, and entries may be unused. */
    const Tailrace__Dictionary *dictionary;
    /* Never NULL: a column that the batch lacks points at shared zeros. */
    const uint64_t *columns[BATCH_COLUMNS];
    const struct batch_attr *attrs;
    size_t attr_count;
    struct batch_summary summary;
    struct batch_storage *storage;
};

/* A batch can be decoded into again and again, which reuses its memory. */
struct batch *batch_new(void);
void batch_free(struct batch *batch);

/* `data` is untrusted and is not needed afterwards. After a failure the batch is empty. */
bool batch_decode(struct batch *batch, const uint8_t *data, size_t size, struct error *err);

static inline struct text batch_string(const struct batch *batch, uint64_t index)
{
    const ProtobufCBinaryData *string = &batch->dictionary->strings[index];
    return (struct text){(const char *)string->data, string->len};
}

/* The attributes of one event: which of batch->attrs, and where in its values. */
struct batch_cell {
    uint32_t attr;
    uint32_t index;
};

/* The first call after decoding builds an index of all rows. */
const struct batch_cell *batch_row_cells(struct batch *batch, uint32_t row, size_t *count);

/* What `event` points at lasts until the next call on this batch. */
void batch_read_event(struct batch *batch, uint32_t row, struct event *event);

#endif
