/* The SealedSummary of sealed.proto: how many events of each type a run has, and how long they
 * took. One thread at a time. */
#ifndef PROTO_SUMMARY_H
#define PROTO_SUMMARY_H

#include "proto/batch.h"
#include "proto/measure.h"
#include "proto/record.h"

struct summary_builder;

struct summary_builder *summary_builder_new(void);
/* Accepts NULL. */
void summary_builder_free(struct summary_builder *builder);

/* `types` are indexes into the run's dictionary. */
void summary_builder_add(struct summary_builder *builder, const uint64_t *types,
                         const uint64_t *durations, size_t count);
/* Appends the record, or nothing if the types are too many to be worth a summary. */
void summary_builder_finish(struct summary_builder *builder, const Tailrace__Dictionary *dictionary,
                            GByteArray *out);

/* It can be decoded into again and again, which reuses its memory. */
struct summary {
    struct batch *types; /* Row r stands for counts[r] events, at no particular time or place. */
    const uint64_t *counts;
    const struct measure *durations; /* Empty for a type that has none. */
    struct arena *arena;
    struct unpacker *unpacker;
};

struct summary *summary_new(void);
/* Accepts NULL. */
void summary_free(struct summary *summary);
/* The record is untrusted, and is not needed afterwards. */
bool summary_decode(struct summary *summary, const struct record *record);

#endif
