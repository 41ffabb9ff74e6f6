#include "server/store/sequence.h"

#include <inttypes.h>

static uint64_t count_skipped(const struct store_append *skip, struct mark before)
{
    return skip->name.tally > before.tally ? MIN(skip->name.tally - before.tally, INT64_MAX) : 1;
}

struct sequence_verdict sequence_judge(const struct store_append *append, struct mark before)
{
    uint64_t previous = append->name.sequence - 1;
    if (append->frame == NULL && previous > before.sequence) {
        struct mark after = {previous, append->name.tally};
        return append->cause == NULL
                   ? (struct sequence_verdict){SEQUENCE_PASS, .after = after}
                   : (struct sequence_verdict){SEQUENCE_LOSS, after, count_skipped(append, before)};
    }
    if (append->frame == NULL || previous < before.sequence) {
        return (struct sequence_verdict){SEQUENCE_KNOWN, .after = before};
    }
    if (previous > before.sequence) {
        return (struct sequence_verdict){SEQUENCE_OUT_OF_ORDER, .after = before};
    }
    struct frame_header header;
    memcpy(&header, append->frame, sizeof header);
    return (struct sequence_verdict){SEQUENCE_FRAME, mark_after(&header), append->lost};
}

/* It takes the name of the last frame skipped, so that recovery finds the mark in it. */
void sequence_encode_loss(const struct store_append *skip, struct mark before, int64_t now_ns,
                          struct batch_builder *builder, GByteArray *out)
{
    struct event loss = event_loss(skip->cause, (int64_t)count_skipped(skip, before), now_ns);
    loss.process.host = text_of(skip->sender->host);
    batch_builder_add(builder, &loss);
    struct frame_name name = {skip->name.stream, skip->name.sequence - 1, before.tally};
    g_byte_array_set_size(out, 0);
    frame_encode(out, &name, builder);
}

void sequence_fail(struct store_append *append, const struct error *err)
{
    if (append->sender->failure.code == ERROR_NONE) {
        append->sender->failure = *err;
    }
    append->taken = false;
}

void sequence_answer(struct store_append *append, struct sequence_verdict verdict)
{
    if (verdict.step == SEQUENCE_OUT_OF_ORDER) {
        struct error err;
        error_set(&err, ERROR_INVALID, "frame %" PRIu64 " is out of order: %" PRIu64 " is next",
                  append->name.sequence, verdict.after.sequence + 1);
        sequence_fail(append, &err);
        return;
    }
    append->taken = true;
    append->is_duplicate = append->frame != NULL && verdict.step == SEQUENCE_KNOWN;
    append->mark = verdict.after.sequence;
}
