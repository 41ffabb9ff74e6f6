/* Every file that Tailrace keeps on disk is a run of records. Each carries the format version and
 * checks itself, so a reader can step over damage and go on.
 *
 * A record is `struct record_header`, little-endian, then `meta_bytes` of a protobuf message that
 * the type determines, then `body_bytes` of a frame or nothing. `checksum` is the XXH3 (64 bits)
 * of all that follows that field. The header stays the same in every version.
 *
 * `lengths_check` is the low half of the XXH3 of the two lengths. It lets a reader step over a torn
 * or damaged record without looking inside, where users' data could spell a record of its own. */
#ifndef PROTO_RECORD_H
#define PROTO_RECORD_H

#include "common/base/error.h"

#include <glib.h>
#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

#define RECORD_MAGIC "\x89TRrec\r\n"

/* A record has the version that brought its type, so that an older Tailrace refuses by name just
 * the files that it cannot read. */
enum {
    RECORD_VERSION = 1,
    RECORD_SEALED_VERSION = 2,
};

enum record_type {
    /* The collector's, in state.proto. */
    RECORD_SPOOL_HEAD = 1,
    RECORD_SPOOL_FRAME = 2,
    RECORD_CLOCK = 3,
    RECORD_MEMO = 4,
    RECORD_PLAN = 5,
    RECORD_NOTICES = 6,
    /* The server's, in store.proto. */
    RECORD_SEGMENT_HEAD = 16,
    RECORD_SEGMENT_FRAME = 17,
    RECORD_SEGMENT_INDEX = 18,
    RECORD_SEGMENT_END = 19,
    RECORD_MARKS = 20,
    RECORD_SYNCED = 21,
    /* The server's, in sealed.proto. */
    RECORD_SEALED_HEAD = 32,
    RECORD_SEALED_PIECE = 33,
    RECORD_SEALED_BLOCK = 34,
    RECORD_SEALED_COLUMN = 35,
    RECORD_SEALED_SUMMARY = 36,
    RECORD_SEALED_MARKS = 37,
    RECORD_SEALED_INDEX = 38,
    /* The server's, in kept.proto. */
    RECORD_KEPT_HEAD = 48,
    RECORD_RULE = 49,
    RECORD_RULE_COUNTS = 50,
    RECORD_RECORDING = 51,
    RECORD_TRIGGER = 52,
    RECORD_SNAPSHOT = 53,
    /* A cluster's, in cluster.proto. */
    RECORD_CLUSTER = 96,
    RECORD_PACKET = 97,
    RECORD_PACKET_ENTRY = 98,
    RECORD_MANIFEST = 99,
    RECORD_PRESENCE = 100,
    RECORD_LEASE = 101,
};

struct record_header {
    char magic[8];
    uint64_t checksum;
    uint16_t version;
    uint16_t type;
    uint32_t meta_bytes;
    uint32_t body_bytes;
    uint32_t lengths_check;
};

_Static_assert(sizeof(struct record_header) == 32, "the record header is a disk format");

/* Points into the bytes that were scanned. */
struct record {
    size_t offset; /* Of its header. */
    size_t size;   /* With its header. */
    unsigned version;
    unsigned type;
    const uint8_t *meta;
    size_t meta_bytes;
    const uint8_t *body;
    size_t body_bytes;
};

static inline bool record_is_sealed(unsigned type)
{
    return type >= RECORD_SEALED_HEAD && type <= RECORD_SEALED_INDEX;
}

/* `meta` and `body` may be NULL. */
void record_append(GByteArray *out, enum record_type type, const ProtobufCMessage *meta,
                   const uint8_t *body, size_t body_bytes);

/* Finds the first intact record at or after `*offset` and moves `*offset` past it. Any bytes
 * between the old offset and record->offset are damage. Returns false when none is left. */
bool record_next(const uint8_t *data, size_t size, size_t *offset, struct record *record);

/* Whether `data` is exactly one intact record, of a version that this Tailrace reads. */
bool record_read(const uint8_t *data, size_t size, struct record *record);

/* Whether it, or a segment's frame in it, has a version that this Tailrace does not read. A spool's
 * frame does not count, since only the server decodes that. */
bool record_is_newer(const struct record *record);

/* Fails with ERROR_UNSUPPORTED, naming `path` and both versions, if record_is_newer(). */
bool record_check_version(const struct record *record, const char *path, struct error *err);

#endif
