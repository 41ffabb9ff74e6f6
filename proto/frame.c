#include "proto/frame.h"

#include <stddef.h>
#include <xxhash.h>

static uint64_t checksum(const uint8_t *frame, size_t size)
{
    size_t skipped = offsetof(struct frame_header, version);
    return XXH3_64bits(frame + skipped, size - skipped);
}

/* Fills in the header at `start`, which the batch follows. */
static struct frame_header seal(GByteArray *out, size_t start, const struct frame_name *name,
                                struct batch_summary summary)
{
    struct frame_header header = {
        .length = out->len - start,
        .version = FRAME_VERSION,
        .events = summary.events,
        .name = *name,
        .own_tally = summary.tally,
        .first_ns = summary.first_ns,
        .last_ns = summary.last_ns,
    };
    memcpy(header.magic, FRAME_MAGIC, sizeof header.magic);
    memcpy(out->data + start, &header, sizeof header);
    header.checksum = checksum(out->data + start, header.length);
    memcpy(out->data + start, &header, sizeof header);
    return header;
}

struct frame_header frame_encode(GByteArray *out, const struct frame_name *name,
                                 struct batch_builder *builder)
{
    size_t start = out->len;
    g_byte_array_set_size(out, start + sizeof(struct frame_header));
    return seal(out, start, name, batch_builder_finish(builder, out));
}

struct frame_header frame_wrap(GByteArray *out, const struct frame_name *name,
                               const struct encoded_batch *batch)
{
    size_t start = out->len;
    g_byte_array_set_size(out, start + sizeof(struct frame_header));
    g_byte_array_append(out, batch->data, batch->size);
    return seal(out, start, name, batch->summary);
}

bool frame_check(const uint8_t *data, size_t size, struct frame_header *header, struct error *err)
{
    if (size < sizeof *header) {
        return error_set(err, ERROR_INVALID, "frame of %zu bytes is shorter than its header", size);
    }
    if (size > FRAME_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "frame of %zu bytes is past the limit of %d", size,
                         FRAME_BYTES_MAX);
    }
    memcpy(header, data, sizeof *header);
    if (memcmp(header->magic, FRAME_MAGIC, sizeof header->magic) != 0) {
        return error_set(err, ERROR_INVALID, "frame has the wrong magic number");
    }
    if (header->length != size) {
        return error_set(err, ERROR_INVALID, "frame has %zu bytes but a length of %u", size,
                         header->length);
    }
    if (header->checksum != checksum(data, size)) {
        return error_set(err, ERROR_INVALID, "frame has the wrong checksum");
    }
    if (header->version != FRAME_VERSION) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "frame has version %u, and this Tailrace reads version %d",
                         header->version, FRAME_VERSION);
    }
    return true;
}

bool frame_decode(const uint8_t *data, size_t size, struct batch *batch, struct error *err)
{
    struct frame_header header;
    memcpy(&header, data, sizeof header);
    if (!batch_decode(batch, data + sizeof header, size - sizeof header, err)) {
        return false;
    }
    const struct batch_summary *summary = &batch->summary;
    if (header.events != summary->events || header.own_tally != summary->tally ||
        header.first_ns != summary->first_ns || header.last_ns != summary->last_ns) {
        return error_set(err, ERROR_INVALID,
                         "frame header's count, tally or time range is not its batch's");
    }
    return true;
}
