#include "tests/fuzz/records.h"

#include "proto/frame.h"
#include "proto/record.h"

#include <xxhash.h>

/* Frames and records both have it at byte 8, and it covers all after it. */
static void put_checksum(uint8_t *start, size_t size)
{
    size_t at = offsetof(struct record_header, checksum);
    size_t covered = at + sizeof(uint64_t);
    uint64_t checksum = XXH3_64bits(start + covered, size - covered);
    memcpy(start + at, &checksum, sizeof checksum);
}

/* It reaches to the next magic number, so that a mutation can resize its body. */
static void seal_record(uint8_t *start, size_t size)
{
    struct record_header header;
    if (size < sizeof header) {
        return;
    }
    memcpy(&header, start, sizeof header);
    header.meta_bytes = MIN(header.meta_bytes, size - sizeof header);
    header.body_bytes = size - sizeof header - header.meta_bytes;
    const uint32_t lengths[] = {header.meta_bytes, header.body_bytes};
    header.lengths_check = (uint32_t)XXH3_64bits(lengths, sizeof lengths);
    memcpy(start, &header, sizeof header);
    if (header.type == RECORD_SEGMENT_FRAME && header.body_bytes >= sizeof(struct frame_header)) {
        put_checksum(start + size - header.body_bytes, header.body_bytes);
    }
    put_checksum(start, size);
}

void fuzz_seal_records(uint8_t *data, size_t size, unsigned spared)
{
    uint8_t *end = data + size;
    uint8_t *start = memmem(data, size, RECORD_MAGIC, strlen(RECORD_MAGIC));
    for (unsigned number = 1; start != NULL; number++) {
        uint8_t *next = memmem(start + 1, end - start - 1, RECORD_MAGIC, strlen(RECORD_MAGIC));
        if (number != spared) {
            seal_record(start, (next != NULL ? next : end) - start);
        }
        start = next;
    }
}
