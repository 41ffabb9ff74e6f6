/* Writes a sealed segment (proto/sealed.proto) under a name that is not yet a segment's. One thread
 * at a time; every call may wait for the disk. After a failure it can only be freed. */
#ifndef SERVER_STORE_DRAFT_H
#define SERVER_STORE_DRAFT_H

#include "server/store/disk.h"

#define DRAFT_SUFFIX ".draft"

struct draft_options {
    /* That of a segment of the log: queries then use each block as soon as it is written. An import
     * has no position yet, and counts from 0. */
    bool has_position;
    uint64_t first;
    /* Asked before the file grows to `bytes`. */
    bool (*make_room)(void *context, uint64_t bytes, struct error *err);
    void *context;
};

struct draft;

/* It has no file until it has a block. */
struct draft *draft_new(const struct disk *disk, const struct draft_options *options);
/* Removes the file, unless it has been renamed. Accepts NULL. */
void draft_free(struct draft *draft);

/* Takes the batch's events from `row` on. Fails with ERROR_LIMIT past what one file can hold. */
bool draft_add(struct draft *draft, struct batch *batch, uint32_t row, struct error *err);
/* Whether a query has found one of its blocks unreadable. */
bool draft_is_damaged(const struct draft *draft);
/* The position after the last block. */
uint64_t draft_written_end(const struct draft *draft);
/* Writes the events that wait for their block to fill, if any. */
bool draft_cut_block(struct draft *draft, struct error *err);

/* Completes and syncs the file, which has at least one event. `marks` may be NULL. The caller frees
 * sealed->segment; sealed->draft_name lasts as long as the draft. */
bool draft_finish(struct draft *draft, const struct marks *marks, int64_t arrived_ns,
                  uint64_t frames, struct sealed_file *sealed, struct error *err);
/* Opens a finished draft's file for reading. Returns the descriptor, or -1. */
int draft_open(const struct disk *disk, const struct sealed_file *sealed, struct error *err);

#endif
