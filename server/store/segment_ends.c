#include "server/store/segment_ends.h"

#include "common/base/file.h"
#include "server/store/sealed_index.h"

enum {
    HEAD_READ_BYTES = 4096,
    END_BYTES = sizeof(struct record_header) + 9,
    ARENA_BYTES = 128 << 20,
};

struct end_reader {
    int fd;
    const char *path;
    struct arena *arena;
    struct error *err;
    bool is_newer;
};

/* The record that starts at `offset` and lies within `bytes`. Its type is 0 if there is none. */
static struct record read_record(struct end_reader *reader, uint64_t offset, size_t bytes)
{
    uint8_t *data = arena_alloc(reader->arena, bytes);
    ssize_t got = file_read_at(reader->fd, data, bytes, (off_t)offset);
    size_t at = 0;
    struct record record;
    if (got <= 0 || !record_next(data, (size_t)got, &at, &record) || record.offset != 0) {
        return (struct record){0};
    }
    if (!record_check_version(&record, reader->path, reader->err)) {
        reader->is_newer = true;
        return (struct record){0};
    }
    return record;
}

/* NULL unless the record has that type. */
static const void *unpack(struct end_reader *reader, struct record record, enum record_type type,
                          const ProtobufCMessageDescriptor *descriptor)
{
    return record.type != type
               ? NULL
               : message_unpack(reader->arena, descriptor, record.meta, record.meta_bytes);
}

static void read_index(struct end_reader *reader, uint64_t first, uint64_t file_bytes,
                       struct segment_ends *ends)
{
    uint64_t end_offset = file_bytes - END_BYTES;
    const Tailrace__SegmentEnd *end =
        unpack(reader, read_record(reader, end_offset, END_BYTES), RECORD_SEGMENT_END,
               &tailrace__segment_end__descriptor);
    if (end == NULL || end->index_offset >= end_offset ||
        end_offset - end->index_offset > SEALED_RECORD_BYTES_MAX) {
        return;
    }
    struct record record = read_record(reader, end->index_offset, end_offset - end->index_offset);
    const Tailrace__SegmentIndex *index =
        unpack(reader, record, RECORD_SEGMENT_INDEX, &tailrace__segment_index__descriptor);
    const Tailrace__SealedIndex *sealed =
        unpack(reader, record, RECORD_SEALED_INDEX, &tailrace__sealed_index__descriptor);
    if (index != NULL) {
        ends->indexed = segment_decode_index(index, first, end->index_offset);
        ends->store = index->store;
    } else if (sealed != NULL) {
        ends->indexed = sealed_index_decode(sealed, first);
        ends->store = sealed->store;
    }
    ends->has_store |= index != NULL || sealed != NULL;
    if (ends->indexed != NULL) {
        ends->indexed->info.bytes = file_bytes;
        ends->indexed->index_offset = end->index_offset;
    }
}

bool segment_read_ends(int fd, const char *path, uint64_t first, uint64_t file_bytes,
                       struct segment_ends *ends, struct error *err)
{
    *ends = (struct segment_ends){0};
    struct end_reader reader = {fd, path, arena_new(ARENA_BYTES), err, false};
    struct record record = read_record(&reader, 0, HEAD_READ_BYTES);
    const Tailrace__SegmentHead *head = unpack(
        &reader, record, record_is_sealed(record.type) ? RECORD_SEALED_HEAD : RECORD_SEGMENT_HEAD,
        &tailrace__segment_head__descriptor);
    if (head != NULL) {
        ends->has_head = true;
        ends->has_store = true;
        ends->store = head->store;
    }
    if (!reader.is_newer && file_bytes > END_BYTES) {
        read_index(&reader, first, file_bytes, ends);
    }
    arena_free(reader.arena);
    return !reader.is_newer;
}

struct segment *segment_from_index(const GByteArray *data, const char *path,
                                   const struct store_extent *positions, uint64_t index_offset,
                                   struct error *err)
{
    struct record record = {0};
    size_t at = 0;
    if (record_next(data->data, data->len, &at, &record) &&
        !record_check_version(&record, path, err)) {
        return NULL;
    }
    struct end_reader reader = {.arena = arena_new(ARENA_BYTES)};
    const Tailrace__SegmentIndex *index =
        unpack(&reader, record, RECORD_SEGMENT_INDEX, &tailrace__segment_index__descriptor);
    const Tailrace__SealedIndex *sealed =
        unpack(&reader, record, RECORD_SEALED_INDEX, &tailrace__sealed_index__descriptor);
    struct segment *segment = NULL;
    if (index != NULL) {
        segment = segment_decode_index(index, positions->first, index_offset);
    } else if (sealed != NULL && (segment = sealed_index_decode(sealed, sealed->first)) != NULL) {
        segment_move(segment, positions->first);
    }
    arena_free(reader.arena);
    if (segment == NULL || segment->info.end != positions->end) {
        segment_free(segment);
        error_set(err, ERROR_IO, "the index of '%s' is corrupt", path);
        return NULL;
    }
    segment->index_offset = index_offset;
    segment->info.bytes = index_offset + data->len;
    return segment;
}
