/* What the batch encoder and decoder share. */
#ifndef PROTO_BATCH_MESSAGE_H
#define PROTO_BATCH_MESSAGE_H

#include "proto/batch.h"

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

/* Needs the batch's count, dictionary and its time, type and value columns. */
struct batch_summary batch_summarise(const struct batch *batch);

/* Checks what batch.h promises to readers, on a batch whose columns have their lengths. */
bool batch_validate(const struct batch *batch, struct error *err);

#endif
