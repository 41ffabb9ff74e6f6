/* A decoded batch; batch.proto defines the format. Decoding checks every index and string, so
 * readers follow them without checks of their own. */
#ifndef PROTO_BATCH_H
#define PROTO_BATCH_H

#include "common/base/error.h"
#include "common/base/intern.h"
#include "proto/batch.pb-c.h"
#include "proto/event.h"
#include "proto/message.h"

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
    uint64_t tally; /* What it accounts for: its other events, plus those lost, modulo 2^64. */
};

#define BATCH_PART(column) (UINT32_C(1) << (column))

/* What a reader needs of a batch. A sealed block decodes no more: its other columns read as zeros,
 * and its other attributes are not listed. */
struct batch_parts {
    uint32_t columns;        /* Of BATCH_PART(). `dur` brings `type`, unless all_have_dur. */
    const struct text *keys; /* Of attributes. One that may be a label's brings `thread`. */
    size_t key_count;
    bool has_all_keys; /* Lists the other attributes too, with their rows but not their values. */
    bool is_all;       /* Makes the above moot. */
    /* Unless NULL, the only events that will be read, ascending. The others' values may be
     * anything. */
    const uint32_t *rows;
    size_t row_count;
};

#define BATCH_PARTS_ALL (&(const struct batch_parts){.is_all = true})

/* Read-only for users. One thread at a time, since batch_read_event() keeps scratch space. */
struct batch {
    uint32_t count; /* At least 1. */
    /* Equal strings may have different indexes, and entries may be unused. */
    const Tailrace__Dictionary *dictionary;
    /* If not 0, batches with the same id have the same dictionary. */
    uint64_t dictionary_id;
    const struct shared_dictionary *shared; /* What holds it, for a sealed block; else NULL. */
    const struct intern *label_keys; /* Those of its processes, or NULL if they are not known. */
    /* Values of attributes that count on from the dictionary's strings, in this batch alone. */
    const ProtobufCBinaryData *own_strings;
    size_t own_string_count;
    /* Never NULL: a column that the batch lacks points at shared zeros. */
    const uint64_t *columns[BATCH_COLUMNS];
    const struct batch_attr *attrs;
    size_t attr_count;
    struct batch_summary summary;
    bool all_have_dur; /* If not, they still may. */
    struct batch_storage *storage;
};

/* A batch can be decoded into again and again, which reuses its memory. */
struct batch *batch_new(void);
void batch_free(struct batch *batch);

/* `data` is untrusted and is not needed afterwards. After a failure the batch is empty. */
bool batch_decode(struct batch *batch, const uint8_t *data, size_t size, struct error *err);

static inline struct text batch_string(const struct batch *batch, uint64_t index)
{
    size_t shared = batch->dictionary->n_strings;
    const ProtobufCBinaryData *string =
        index < shared ? &batch->dictionary->strings[index] : &batch->own_strings[index - shared];
    return (struct text){(const char *)string->data, string->len};
}

static inline size_t batch_string_count(const struct batch *batch)
{
    return batch->dictionary->n_strings + batch->own_string_count;
}

static inline bool batch_has_dur(const struct batch *batch, uint32_t row)
{
    return batch->all_have_dur ||
           batch->dictionary->types[batch->columns[BATCH_TYPE][row]]->has_dur;
}

static inline bool batch_may_have_label(const struct batch *batch, struct text key)
{
    return batch->label_keys == NULL || intern_find(batch->label_keys, key) != INTERN_NONE;
}

/* How many events a row says were lost. It needs the type and value columns. */
static inline uint64_t batch_row_lost(const struct batch *batch, uint32_t row)
{
    const Tailrace__Dictionary__Type *type =
        batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
    int64_t value = (int64_t)batch->columns[BATCH_VALUE][row];
    bool counts =
        type->kind == TAILRACE__KIND__KIND_LOSS && type->value == TAILRACE__VALUE_TYPE__VALUE_INT;
    return counts && value > 0 ? (uint64_t)value : 0;
}

/* Losses are any size that a user claims, so their sums stop at INT64_MAX. */
static inline uint64_t batch_add_lost(uint64_t lost, uint64_t more)
{
    return MIN(MIN(lost, INT64_MAX) + MIN(more, INT64_MAX), INT64_MAX);
}

/* The attributes of one event: which of batch->attrs, and where in its values. */
struct batch_cell {
    uint32_t attr;
    uint32_t index;
};

/* The first call after decoding builds an index of all rows. */
const struct batch_cell *batch_row_cells(struct batch *batch, uint32_t row, size_t *count);

/* What `event` points at lasts until the next batch_read call on this batch. */
void batch_read_event(struct batch *batch, uint32_t row, struct event *event);

struct event_frame batch_frame(const struct batch *batch, uint64_t index);

/* Each fills in what one entry of the dictionary says, and leaves the rest. */
void batch_read_type(const struct batch *batch, uint64_t index, struct event *event);
void batch_read_process(struct batch *batch, uint64_t index, struct event_process *process);
void batch_read_thread(const struct batch *batch, uint64_t index, struct event *event);
void batch_read_spans(struct batch *batch, uint64_t index, struct event *event);

#endif
