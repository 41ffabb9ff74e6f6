#include "server/cluster/log/packet.h"

#include "proto/record.h"

enum {
    ENTRY_BYTES = sizeof(struct record_header) + 64
};

static size_t frame_bytes(const uint8_t *frame)
{
    struct frame_header header = {0};
    if (frame != NULL) {
        memcpy(&header, frame, sizeof header);
    }
    return header.length;
}

size_t packet_append_bytes(const struct store_append *append)
{
    return ENTRY_BYTES + text_of(append->sender->host).size + text_of(append->cause).size +
           frame_bytes(append->frame);
}

void packet_encode_head(GByteArray *out, const Tailrace__Packet *head)
{
    record_append(out, RECORD_PACKET, &head->base, NULL, 0);
}

void packet_encode_append(GByteArray *out, const struct store_append *append)
{
    Tailrace__PacketEntry entry = TAILRACE__PACKET_ENTRY__INIT;
    entry.host = append->sender->host;
    MESSAGE_SET(&entry, lost, append->lost);
    if (append->frame == NULL) {
        entry.has_stream = true;
        entry.stream = (ProtobufCBinaryData){STREAM_ID_BYTES, (uint8_t *)append->name.stream.bytes};
        MESSAGE_SET(&entry, next_sequence, append->name.sequence);
        MESSAGE_SET(&entry, next_tally, append->name.tally);
        entry.cause = (char *)append->cause;
    }
    record_append(out, RECORD_PACKET_ENTRY, &entry.base, append->frame, frame_bytes(append->frame));
}

void packet_encode_entry(GByteArray *out, const Tailrace__PacketEntry *entry)
{
    record_append(out, RECORD_PACKET_ENTRY, &entry->base, NULL, 0);
}

static bool is_malformed(struct error *err)
{
    return error_set(err, ERROR_INVALID, "it is not a packet of Tailrace");
}

/* The server that published it has decoded it, and the record has a checksum of its own. */
static bool read_frame(const struct record *record, struct store_append *append, struct error *err)
{
    struct frame_header header;
    if (record->body_bytes < sizeof header || record->body_bytes > FRAME_BYTES_MAX) {
        return is_malformed(err);
    }
    memcpy(&header, record->body, sizeof header);
    if (header.version > FRAME_VERSION) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "it has a frame of version %u, and this Tailrace reads up to version %d; "
                         "upgrade Tailrace",
                         header.version, FRAME_VERSION);
    }
    append->frame = record->body;
    append->name = header.name;
    bool has_name = header.name.sequence > 0;
    return (header.length == record->body_bytes && header.events > 0 &&
            header.events <= BATCH_EVENTS_MAX && has_name == (append->sender->host != NULL)) ||
           is_malformed(err);
}

static bool read_entry(const struct record *record, struct arena *arena, struct packet_entry *entry,
                       struct error *err)
{
    const Tailrace__PacketEntry *says =
        record->type != RECORD_PACKET_ENTRY
            ? NULL
            : message_unpack(arena, &tailrace__packet_entry__descriptor, record->meta,
                             record->meta_bytes);
    struct store_sender *sender = arena_alloc(arena, sizeof *sender);
    if (says == NULL || sender == NULL ||
        (says->has_stream && says->stream.len != STREAM_ID_BYTES) ||
        text_of(says->host).size > UINT8_MAX || text_of(says->cause).size > UINT8_MAX) {
        return is_malformed(err);
    }
    sender->host = says->host;
    *entry = (struct packet_entry){says, {sender, .lost = MIN(says->lost, INT64_MAX)}};
    if (says->has_stream) {
        memcpy(entry->append.name.stream.bytes, says->stream.data, STREAM_ID_BYTES);
    }
    if (says->segment != NULL || says->has_marks) {
        return true;
    }
    if (record->body_bytes > 0) {
        return read_frame(record, &entry->append, err);
    }
    entry->append.name.sequence = says->next_sequence;
    entry->append.name.tally = says->next_tally;
    entry->append.cause = says->cause;
    return (says->has_stream && says->host != NULL && says->next_sequence > 0) || is_malformed(err);
}

static bool list_records(const uint8_t *data, size_t size, GArray *records, struct error *err)
{
    for (size_t at = 0; at < size;) {
        size_t start = at;
        struct record record;
        if (!record_next(data, size, &at, &record) || record.offset != start) {
            return is_malformed(err);
        }
        if (!record_check_version(&record, "the packet", err)) {
            return false;
        }
        g_array_append_val(records, record);
    }
    return records->len > 0 || is_malformed(err);
}

bool packet_decode(const uint8_t *data, size_t size, struct arena *arena, struct packet *packet,
                   struct error *err)
{
    arena_reset(arena);
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct record));
    if (!list_records(data, size, list, err)) {
        return false;
    }
    const struct record *records = (const struct record *)list->data;
    packet->count = list->len - 1;
    packet->entries = arena_alloc(arena, list->len * sizeof *packet->entries);
    packet->head = records[0].type != RECORD_PACKET
                       ? NULL
                       : message_unpack(arena, &tailrace__packet__descriptor, records[0].meta,
                                        records[0].meta_bytes);
    if (packet->head == NULL || packet->entries == NULL) {
        return is_malformed(err);
    }
    for (size_t i = 0; i < packet->count; i++) {
        if (!read_entry(&records[i + 1], arena, &packet->entries[i], err)) {
            return false;
        }
    }
    return true;
}
