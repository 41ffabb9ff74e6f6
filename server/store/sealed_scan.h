/* Puts a sealed segment together from its records alone, for a file that has lost its index and for
 * verify. It is the sealed half of scan.h. */
#ifndef SERVER_STORE_SEALED_SCAN_H
#define SERVER_STORE_SEALED_SCAN_H

#include "server/store/segment.h"

struct sealed_scan;

struct sealed_scan *sealed_scan_new(uint64_t first);
/* Accepts NULL. */
void sealed_scan_free(struct sealed_scan *scan);

/* Takes the file's intact records in order. False if the record makes no sense. */
bool sealed_scan_take(struct sealed_scan *scan, const struct record *record);

/* Makes a segment of the blocks that are whole and below `limit`, with holes between them and up to
 * `end`. The caller frees it. */
struct segment *sealed_scan_assemble(const struct sealed_scan *scan, uint64_t end, uint64_t limit);

#endif
