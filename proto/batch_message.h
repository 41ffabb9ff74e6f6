/* What the encoders and decoders of batches and of sealed blocks share. */
#ifndef PROTO_BATCH_MESSAGE_H
#define PROTO_BATCH_MESSAGE_H

#include "proto/batch.h"
#include "proto/column.h"

/* A sealed block has one more column than a batch. */
enum {
    BLOCK_PROCESS = BATCH_COLUMNS,
    BLOCK_COLUMNS,
};

struct batch_storage {
    struct arena *arena;
    struct column_codec *codec;

    /* Row r's cells are cells[first_cell[r]] up to cells[first_cell[r + 1]]. */
    bool has_cells;
    GArray *first_cell;
    GArray *cells;

    struct arena *event_arena;
};

static inline Tailrace__Column **batch_message_column(Tailrace__Batch *message,
                                                      enum batch_column column)
{
    Tailrace__Column **fields[BATCH_COLUMNS] = {
        [BATCH_TIME] = &message->time,           [BATCH_TYPE] = &message->type,
        [BATCH_THREAD] = &message->thread,       [BATCH_DUR] = &message->dur,
        [BATCH_VALUE] = &message->value,         [BATCH_STACK] = &message->stack,
        [BATCH_SPANS] = &message->spans,         [BATCH_TRACE_HIGH] = &message->trace_high,
        [BATCH_TRACE_LOW] = &message->trace_low, [BATCH_ID] = &message->id,
        [BATCH_PARENT] = &message->parent,
    };
    return fields[column];
}

/* BATCH_EVENTS_MAX of them. */
const uint64_t *batch_zeros(void);
/* 0, 1, 2 and so on, as many. */
const uint64_t *batch_first_rows(void);

/* Empties it, and ends the life of all that is in its arena. */
void batch_reset(struct batch *batch);

/* Needs the batch's count, dictionary and its time, type and value columns. */
struct batch_summary batch_summarise(const struct batch *batch);

/* Checks what batch.h promises to readers, on a batch whose columns have their lengths. */
bool batch_validate(const struct batch *batch, struct error *err);

/* The parts of that check. */
bool batch_validate_dictionary(const Tailrace__Dictionary *dictionary, struct error *err);
bool batch_strings_are_utf8(const Tailrace__Dictionary *dictionary);
bool batch_attr_rows_are_valid(const struct batch *batch, const struct batch_attr *attr);
/* The greatest value that is valid. The table that it counts into must have an entry. */
uint64_t batch_column_most(const struct batch *batch, enum batch_column column);
uint64_t batch_attr_most(const struct batch *batch, enum value_type type);
bool batch_all_at_most(const uint64_t *values, size_t count, uint64_t most);

#endif
