/* The writer's books, and whether the disk can be written to. Only health_read() is for other
 * threads, and only health_check() waits for the disk. */
#ifndef SERVER_STORE_HEALTH_H
#define SERVER_STORE_HEALTH_H

#include "server/store/disk.h"

struct health;

/* Borrows the disk. */
struct health *health_new(struct disk *disk, const struct store_limits *limits);
void health_free(struct health *health);

struct store_health health_read(struct health *health);

/* Both are durable. */
void health_note_frame(struct health *health, const struct segment_frame *frame);
void health_note_import(struct health *health, const struct segment *segment);
void health_note_size(struct health *health);

/* These two log the change. `bytes` is how much was to be written. */
void health_note_failure(struct health *health, uint64_t bytes, const struct error *err);
void health_note_success(struct health *health);

/* After a failure, or if there seems to be no room, finds out with a trial write. A server that is
 * not ready is sent nothing that would tell. Returns whether there was trouble and the trial
 * has worked; the caller then decides if that is a success. */
bool health_check(struct health *health);

#endif
