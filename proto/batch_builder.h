/* Gathers events and encodes them as a batch. One thread at a time. Text is copied, with U+FFFD
 * for bytes that are not UTF-8. */
#ifndef PROTO_BATCH_BUILDER_H
#define PROTO_BATCH_BUILDER_H

#include "proto/batch.h"

/* A batch that is not yet full still fits a frame after one more event of up to
 * BATCH_EVENT_BYTES_MAX, as batch_event_bytes() counts them. */
enum {
    BATCH_FULL_BYTES = 700000,
    BATCH_EVENT_BYTES_MAX = 256 << 10,
};

struct batch_builder;

struct batch_builder *batch_builder_new(void);
void batch_builder_free(struct batch_builder *builder);

uint32_t batch_builder_count(const struct batch_builder *builder);
/* How often since it was made a text has not been UTF-8. */
uint64_t batch_builder_mended(const struct batch_builder *builder);
/* The most that the batch can encode to. */
size_t batch_builder_bytes(const struct batch_builder *builder);
/* Check before each event. */
bool batch_builder_is_full(const struct batch_builder *builder);

/* The most that an event adds to batch_builder_bytes(), columns of earlier events aside. */
size_t batch_event_bytes(const struct event *event);
void batch_builder_add(struct batch_builder *builder, const struct event *event);

/* Its events as a batch, without encoding or copying them. It must have one. The batch is the
 * builder's, and lasts until the builder is next changed or viewed. */
struct batch *batch_builder_view(struct batch_builder *builder);
/* One column of that, for as long. */
const uint64_t *batch_builder_column(const struct batch_builder *builder, enum batch_column column);

/* What batch_builder_finish() has made. Borrowed. */
struct encoded_batch {
    const uint8_t *data;
    size_t size;
    struct batch_summary summary;
};

/* Appends the encoded Batch, which must have an event, and empties the builder. */
struct batch_summary batch_builder_finish(struct batch_builder *builder, GByteArray *out);
void batch_builder_clear(struct batch_builder *builder);

/* The fast way in: look up an event's type and thread once, then add rows. Indexes hold until the
 * builder is emptied. */

/* Takes kind, name, category, unit, has_dur, the type of value, unfinished and flight. */
uint32_t batch_builder_type(struct batch_builder *builder, const struct event *event);
uint32_t batch_builder_process(struct batch_builder *builder, const struct event_process *process);
/* Takes has_tid, tid and thread. */
uint32_t batch_builder_thread(struct batch_builder *builder, uint32_t process,
                              const struct event *event);
uint32_t batch_builder_frame(struct batch_builder *builder, const struct event_frame *frame);

void batch_builder_row(struct batch_builder *builder, int64_t time_ns, uint32_t type,
                       uint32_t thread);
/* These act on the last row. */
void batch_builder_set(struct batch_builder *builder, enum batch_column column, uint64_t value);
void batch_builder_attr(struct batch_builder *builder, struct text key, const struct value *value);
void batch_builder_stack(struct batch_builder *builder, const struct event_frame *frames,
                         size_t count);
void batch_builder_stack_of(struct batch_builder *builder, const uint32_t *frames, size_t count);
void batch_builder_spans(struct batch_builder *builder, const struct text *names, size_t count);

#endif
