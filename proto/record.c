#include "proto/record.h"

#include "proto/frame.h"
#include "proto/message.h"

#include <stddef.h>
#include <string.h>
#include <xxhash.h>

static uint64_t checksum(const uint8_t *record, size_t size)
{
    size_t skipped = offsetof(struct record_header, version);
    return XXH3_64bits(record + skipped, size - skipped);
}

static uint32_t lengths_check(const struct record_header *header)
{
    const uint32_t lengths[] = {header->meta_bytes, header->body_bytes};
    return (uint32_t)XXH3_64bits(lengths, sizeof lengths);
}

static unsigned version_of(unsigned type)
{
    return record_is_sealed(type) ? RECORD_SEALED_VERSION : RECORD_VERSION;
}

void record_append(GByteArray *out, enum record_type type, const ProtobufCMessage *meta,
                   const uint8_t *body, size_t body_bytes)
{
    size_t start = out->len;
    struct record_header header = {
        .version = version_of(type),
        .type = type,
        .meta_bytes = meta == NULL ? 0 : protobuf_c_message_get_packed_size(meta),
        .body_bytes = body_bytes,
    };
    header.lengths_check = lengths_check(&header);
    memcpy(header.magic, RECORD_MAGIC, sizeof header.magic);
    g_byte_array_append(out, (const uint8_t *)&header, sizeof header);
    if (meta != NULL) {
        message_append(out, meta);
    }
    if (body_bytes > 0) {
        g_byte_array_append(out, body, body_bytes);
    }
    header.checksum = checksum(out->data + start, out->len - start);
    memcpy(out->data + start, &header, sizeof header);
}

bool record_next(const uint8_t *data, size_t size, size_t *offset, struct record *record)
{
    struct record_header header;
    for (size_t at = *offset; at + sizeof header <= size;) {
        const uint8_t *start = memmem(data + at, size - at, RECORD_MAGIC, sizeof header.magic);
        if (start == NULL || (size_t)(start - data) + sizeof header > size) {
            return false;
        }
        at = (size_t)(start - data);
        memcpy(&header, start, sizeof header);
        size_t whole = sizeof header + (size_t)header.meta_bytes + header.body_bytes;
        if (header.lengths_check != lengths_check(&header)) {
            at++;
            continue;
        }
        if (whole <= size - at && checksum(start, whole) == header.checksum) {
            *record = (struct record){
                .offset = at,
                .size = whole,
                .version = header.version,
                .type = header.type,
                .meta = start + sizeof header,
                .meta_bytes = header.meta_bytes,
                .body = start + sizeof header + header.meta_bytes,
                .body_bytes = header.body_bytes,
            };
            *offset = at + whole;
            return true;
        }
        at += whole;
    }
    return false;
}

bool record_read(const uint8_t *data, size_t size, struct record *record)
{
    size_t offset = 0;
    return record_next(data, size, &offset, record) && record->size == size &&
           record->version <= version_of(record->type);
}

/* 0 unless it is a segment's frame. */
static uint32_t frame_version(const struct record *record)
{
    uint32_t version = 0;
    size_t at = offsetof(struct frame_header, version);
    if (record->type == RECORD_SEGMENT_FRAME && record->body_bytes >= at + sizeof version) {
        memcpy(&version, record->body + at, sizeof version);
    }
    return version;
}

bool record_is_newer(const struct record *record)
{
    return record->version > version_of(record->type) || frame_version(record) > FRAME_VERSION;
}

bool record_check_version(const struct record *record, const char *path, struct error *err)
{
    if (record->version > version_of(record->type)) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "'%s' has format version %u, and this Tailrace reads up to version %u; "
                         "upgrade Tailrace",
                         path, record->version, version_of(record->type));
    }
    if (frame_version(record) > FRAME_VERSION) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "'%s' has a frame of version %u, and this Tailrace reads up to version "
                         "%d; upgrade Tailrace",
                         path, frame_version(record), FRAME_VERSION);
    }
    return true;
}
