/* Reads a whole segment file, trusting no index, and tells a torn tail from a hole. */
#ifndef SERVER_STORE_SCAN_H
#define SERVER_STORE_SCAN_H

#include "server/store/sealed_scan.h"

/* Bytes that are no record. */
struct scan_damage {
    uint64_t offset;
    uint64_t bytes;
};

struct scan {
    uint64_t first;
    uint64_t file_bytes;
    int64_t modified_ns;
    GArray *frames;  /* Of struct segment_frame, ascending. */
    GArray *damage;  /* Of struct scan_damage, ascending. */
    uint64_t synced; /* The most that any of its frames says was synced. */
    GStringChunk *hosts;
    struct sealed_scan *sealed; /* NULL unless it is a sealed file, which has no frames. */
};

/* With a `batch` to decode into, a frame that does not decode is damage too. Fails on a record
 * from a newer Tailrace. Call scan_clear() either way. */
bool scan_read(struct scan *scan, int fd, const char *path, uint64_t first, struct batch *batch,
               struct error *err);
void scan_clear(struct scan *scan);

/* Makes a closed segment of what was read, and leaves in scan->frames only the frames that it has.
 * Positions below `synced` should be there; those from `limit` on belong to the next file. Its
 * `bytes` says how much of the file is worth keeping. */
struct segment *scan_assemble(struct scan *scan, uint64_t synced, uint64_t limit);

#endif
