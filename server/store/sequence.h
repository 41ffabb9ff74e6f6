/* The rules of link.proto, by which a stream's frames are taken in order and once. No I/O. */
#ifndef SERVER_STORE_SEQUENCE_H
#define SERVER_STORE_SEQUENCE_H

#include "server/store/marks.h"

enum sequence_step {
    SEQUENCE_FRAME,        /* Store the frame. */
    SEQUENCE_LOSS,         /* Store that of sequence_encode_loss(). */
    SEQUENCE_PASS,         /* Store nothing, but move the mark. */
    SEQUENCE_KNOWN,        /* It changes nothing. */
    SEQUENCE_OUT_OF_ORDER, /* Refuse it. */
};

struct sequence_verdict {
    enum sequence_step step;
    struct mark after;
    uint64_t lost; /* The sum of the loss events' values in what is to be stored. */
};

/* For an append of a link, whose stream is at `before`. */
struct sequence_verdict sequence_judge(const struct store_append *append, struct mark before);

/* Sets `out` to the frame that stands for what a Skip passes over. */
void sequence_encode_loss(const struct store_append *skip, struct mark before, int64_t now_ns,
                          struct batch_builder *builder, GByteArray *out);

/* Fills in the append's outcome, or its sender's failure. */
void sequence_answer(struct store_append *append, struct sequence_verdict verdict);
/* It keeps a sender's first failure. */
void sequence_fail(struct store_append *append, const struct error *err);

#endif
