#include "server/cluster/log/tail.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "server/store/draft.h"

#include <fcntl.h>

/* Queries read frames far more slowly than blocks, so a segment that has much to read rolls early.
 */
#define EARLY_ROLL_NS (15 * NS_PER_SECOND)

enum {
    EARLY_ROLL_WORK = 1 << 18,    /* In events. */
    EVENTS_PER_FRAME = 100,       /* What a frame costs, besides its events. */
    MARKS_KEEP_BYTES = 512 << 20, /* Gives them their greatest size. */
    MARKS_ARENA_BYTES = 64 << 20,
    MESSAGE_OVERHEAD_BYTES = 128, /* More than JetStream adds. */
    /* Past half of the manifest's limit, it rolls so seldom that the rest lasts for all that is
     * kept. */
    CROWDED_SEGMENTS = MANIFEST_SEGMENTS_MAX / 2,
};

struct step {
    uint64_t stream_bytes;
    uint64_t end;
};

struct marks *tail_marks_new(void)
{
    return marks_new(MARKS_KEEP_BYTES);
}

static void clear_adopted(void *item)
{
    message_free(((struct adopted *)item)->listed);
}

void tail_init(struct tail *tail, const struct tail_options *options)
{
    *tail = (struct tail){
        .options = *options,
        .adopted = g_array_new(FALSE, FALSE, sizeof(struct adopted)),
        .steps = g_array_new(FALSE, FALSE, sizeof(struct step)),
        .fd = -1,
        .unwritten = g_byte_array_new(),
        .unlisted = g_array_new(FALSE, FALSE, sizeof(struct segment_frame)),
        .builder = batch_builder_new(),
        .loss_frame = g_byte_array_new(),
    };
    g_array_set_clear_func(tail->adopted, clear_adopted);
}

/* The next frame starts a new file, and a new active segment. */
static void end_file(struct tail *tail)
{
    file_close(&tail->fd);
    tail->file_bytes = 0;
}

void tail_clear(struct tail *tail)
{
    end_file(tail);
    manifest_unref(tail->manifest);
    g_bytes_unref(tail->cut.marks);
    g_array_unref(tail->adopted);
    g_array_unref(tail->steps);
    g_byte_array_unref(tail->unwritten);
    g_array_unref(tail->unlisted);
    batch_builder_free(tail->builder);
    g_byte_array_unref(tail->loss_frame);
}

static uint64_t end_of(const struct tail *tail)
{
    return catalog_bounds(tail->options.catalog).end;
}

/* Manifests. */

static struct segment *make_remote(const struct tail *tail, const Tailrace__ManifestSegment *listed,
                                   uint64_t first)
{
    struct store_segment info = {
        .state = SEGMENT_CLOSED,
        .is_sealed = !listed->is_unsealed,
        .first = first,
        .end = first + listed->events,
        .bytes = listed->bytes,
        .frames = listed->frames,
        .first_ns = listed->first_ns,
        .last_ns = listed->last_ns,
        .arrived_ns = listed->arrived_ns,
    };
    g_autofree char *key = g_strconcat(tail->options.folder, listed->name, NULL);
    return segment_new_unread(&info, listed->index_offset,
                              segment_file_new_remote(tail->options.disk->files,
                                                      tail->options.remote, key, listed->bytes));
}

/* Makes it the tail's, and returns its segments. */
static GPtrArray *take_manifest(struct tail *tail, struct manifest *manifest)
{
    const Tailrace__Manifest *says = manifest->says;
    GPtrArray *segments = g_ptr_array_new_with_free_func((GDestroyNotify)segment_free);
    uint64_t first = says->first;
    for (size_t i = 0; i < says->n_segments; i++) {
        g_ptr_array_add(segments, make_remote(tail, says->segments[i], first));
        first += says->segments[i]->events;
    }
    struct manifest *former = tail->manifest;
    tail->manifest = manifest_ref(manifest);
    manifest_unref(former);
    return segments;
}

void tail_restart(struct tail *tail, struct manifest *manifest, struct marks *marks)
{
    struct catalog *catalog = tail->options.catalog;
    bool goes_back = tail->manifest != NULL &&
                     manifest_epoch(tail->manifest) == manifest_epoch(manifest) &&
                     MAX(tail->promised_sequence, tail->place.sequence) > manifest->says->sequence;
    tail->promised_sequence = goes_back ? MAX(tail->promised_sequence, tail->place.sequence) : 0;
    catalog_promise(catalog, goes_back ? catalog_promised_bounds(catalog).end : 0);
    g_autoptr(GPtrArray) segments = take_manifest(tail, manifest);
    catalog_restart(tail->options.catalog, segments, manifest->end);
    tail->marks = marks;
    tail->place = (struct tap_place){manifest->says->sequence, manifest->says->stored_ns};
    tail->stream_bytes = manifest->says->stream_bytes;
    tail->rolled_bytes = tail->stream_bytes;
    tail->work = 0;
    end_file(tail);
    g_clear_pointer(&tail->cut.marks, g_bytes_unref);
    g_array_set_size(tail->adopted, 0);
    g_array_set_size(tail->steps, 0);
    g_array_set_size(tail->unlisted, 0);
    g_byte_array_set_size(tail->unwritten, 0);
}

bool tail_agrees(const struct tail *tail, const struct manifest *manifest)
{
    uint64_t count = manifest->says->sequence - tail->manifest->says->sequence;
    if (count > tail->steps->len) {
        return false;
    }
    struct step own = count == 0
                          ? (struct step){tail->manifest->says->stream_bytes, tail->manifest->end}
                          : g_array_index(tail->steps, struct step, count - 1);
    return own.stream_bytes == manifest->says->stream_bytes && own.end == manifest->end;
}

void tail_settle(struct tail *tail, struct manifest *manifest)
{
    const Tailrace__Manifest *says = manifest->says;
    g_array_remove_range(tail->steps, 0, says->sequence - tail->manifest->says->sequence);
    /* The holder has rolled elsewhere than this server. From here on they roll together again. */
    if (says->stream_bytes > tail->rolled_bytes) {
        tail->rolled_bytes = says->stream_bytes;
        tail->opened_ns = says->stored_ns;
        tail->work = 0;
        end_file(tail);
    }
    if (says->sequence >= tail->cut.place.sequence) {
        g_clear_pointer(&tail->cut.marks, g_bytes_unref);
    }
    while (tail->adopted->len > 0 &&
           g_array_index(tail->adopted, struct adopted, 0).first < manifest->end) {
        g_array_remove_index(tail->adopted, 0);
    }
    g_autoptr(GPtrArray) segments = take_manifest(tail, manifest);
    catalog_settle(tail->options.catalog, segments, manifest->end);
}

/* Rolling. */

static void close_segments(struct tail *tail)
{
    catalog_close_all(tail->options.catalog);
    end_file(tail);
}

void tail_roll(struct tail *tail)
{
    close_segments(tail);
    struct store_bounds bounds = catalog_bounds(tail->options.catalog);
    GByteArray *marks = g_byte_array_new();
    marks_encode(tail->marks, RECORD_MARKS, bounds.id, bounds.end, marks);
    g_bytes_unref(tail->cut.marks);
    tail->cut = (struct cut){tail->place, tail->stream_bytes, bounds.end,
                             g_byte_array_free_to_bytes(marks)};
    tail->rolled_bytes = tail->stream_bytes;
    tail->work = 0;
}

static bool is_roll_due(const struct tail *tail, int64_t now_ns)
{
    const struct store_limits *limits = &tail->options.limits;
    uint64_t bytes = tail->stream_bytes - tail->rolled_bytes;
    uint64_t age_ns = now_ns > tail->opened_ns ? (uint64_t)now_ns - (uint64_t)tail->opened_ns
                                               : (uint64_t)tail->opened_ns - (uint64_t)now_ns;
    bool is_due = bytes >= limits->roll_bytes || age_ns >= (uint64_t)limits->roll_every_ns ||
                  (tail->work >= EARLY_ROLL_WORK && age_ns >= EARLY_ROLL_NS);
    bool has_room = tail->manifest->says->n_segments < CROWDED_SEGMENTS ||
                    bytes >= tail->options.roll_bytes_max ||
                    bytes >= limits->keep_bytes / (CROWDED_SEGMENTS / 4) ||
                    age_ns >= (uint64_t)limits->keep_for_ns / (CROWDED_SEGMENTS / 2);
    return bytes > 0 && is_due && has_room;
}

void tail_roll_if_due(struct tail *tail, int64_t now_ns)
{
    if (is_roll_due(tail, now_ns)) {
        tail_roll(tail);
    }
}

/* Packets. */

/* One packet on its way in. */
struct taking {
    struct tail *tail;
    int64_t arrived_ns;
    uint64_t end; /* With the frames that are not written yet. */
    bool has_adopted;
};

static void add_frame(struct taking *taking, const uint8_t *data, const char *host, uint64_t lost)
{
    struct tail *tail = taking->tail;
    uint64_t start = tail->file_bytes;
    struct segment_frame frame = {.offset = start + tail->unwritten->len,
                                  .position = taking->end,
                                  .lost = lost,
                                  .arrived_ns = taking->arrived_ns,
                                  .host = host};
    memcpy(&frame.header, data, sizeof frame.header);
    segment_encode_frame(tail->unwritten, &frame, data);
    frame.bytes = start + tail->unwritten->len - frame.offset;
    g_array_append_val(tail->unlisted, frame);
    marks_note_frame(tail->marks, &frame.header, host, frame.arrived_ns, lost);
    taking->end += frame.header.events;
    tail->work += EVENTS_PER_FRAME + frame.header.events;
}

/* Like a draft, it is removed at the next start. */
static struct segment_file *create_file(struct tail *tail)
{
    const struct disk *disk = tail->options.disk;
    g_autofree char *unique = g_uuid_string_random();
    g_autofree char *name = g_strconcat(unique, ".tail" DRAFT_SUFFIX, NULL);
    tail->fd =
        openat(disk->segments_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, SEGMENT_FILE_MODE);
    return segment_file_new_copy(disk->files, name);
}

static bool write_out(struct tail *tail, struct error *err)
{
    if (tail->unlisted->len == 0) {
        return true;
    }
    struct segment_file *created = tail->fd < 0 ? create_file(tail) : NULL;
    if (tail->fd < 0 || !file_write_at(tail->fd, tail->unwritten->data, tail->unwritten->len,
                                       (off_t)tail->file_bytes)) {
        error_from_errno(err, "cannot write in '%s'", tail->options.disk->path);
        segment_file_unref(created);
        return false;
    }
    if (created != NULL) {
        catalog_open_active(tail->options.catalog, created);
    }
    for (size_t i = 0; i < tail->unlisted->len; i++) {
        catalog_add_frame(tail->options.catalog,
                          &g_array_index(tail->unlisted, struct segment_frame, i));
    }
    tail->file_bytes += tail->unwritten->len;
    g_array_set_size(tail->unlisted, 0);
    g_byte_array_set_size(tail->unwritten, 0);
    return true;
}

static struct sequence_verdict take_append(struct taking *taking, const struct store_append *append)
{
    struct tail *tail = taking->tail;
    const char *host = append->sender->host;
    if (host == NULL) {
        add_frame(taking, append->frame, NULL, append->lost);
        return (struct sequence_verdict){SEQUENCE_FRAME, .lost = append->lost};
    }
    struct mark before = marks_get(tail->marks, &append->name.stream);
    struct sequence_verdict verdict = sequence_judge(append, before);
    if (verdict.step == SEQUENCE_FRAME) {
        add_frame(taking, append->frame, host, append->lost);
    } else if (verdict.step == SEQUENCE_LOSS) {
        sequence_encode_loss(append, before, taking->arrived_ns, tail->builder, tail->loss_frame);
        add_frame(taking, tail->loss_frame->data, host, verdict.lost);
    }
    if (verdict.step != SEQUENCE_OUT_OF_ORDER && verdict.after.sequence > 0) {
        marks_set(tail->marks, &append->name.stream, verdict.after);
    }
    return verdict;
}

static bool adopt(struct taking *taking, const Tailrace__ManifestSegment *listed, struct error *err)
{
    struct tail *tail = taking->tail;
    if (!manifest_segment_fits(listed, taking->end)) {
        return true;
    }
    if (!write_out(tail, err)) {
        return false;
    }
    close_segments(tail);
    catalog_add(tail->options.catalog, make_remote(tail, listed, taking->end));
    g_array_append_vals(tail->adopted, &(struct adopted){taking->end, message_copy(&listed->base)},
                        1);
    taking->end += listed->events;
    taking->has_adopted = true;
    return true;
}

static void add_marks(struct tail *tail, ProtobufCBinaryData packed)
{
    struct arena *arena = arena_new(MARKS_ARENA_BYTES);
    const Tailrace__Marks *marks =
        message_unpack(arena, &tailrace__marks__descriptor, packed.data, packed.len);
    if (marks != NULL) {
        marks_load(tail->marks, marks, true);
    }
    arena_free(arena);
}

static bool is_append(const struct packet_entry *entry)
{
    return entry->says->segment == NULL && !entry->says->has_marks;
}

static bool take_entry(struct taking *taking, const struct packet_entry *entry,
                       struct sequence_verdict *verdict, struct error *err)
{
    struct tail *tail = taking->tail;
    if (is_append(entry)) {
        *verdict = take_append(taking, &entry->append);
        return true;
    }
    const struct stream_id *stream = &entry->append.name.stream;
    bool is_known = entry->says->has_stream && marks_get(tail->marks, stream).sequence > 0;
    *verdict = (struct sequence_verdict){.step = is_known ? SEQUENCE_KNOWN : SEQUENCE_FRAME};
    if (is_known) {
        return true;
    }
    if (entry->says->has_stream) {
        marks_set(tail->marks, stream, (struct mark){.sequence = 1});
    }
    if (entry->says->segment != NULL) {
        return adopt(taking, entry->says->segment, err);
    }
    add_marks(tail, entry->says->marks);
    return true;
}

/* What was not taken the first time was out of order. */
static struct sequence_verdict recall(const struct tail *tail, const struct packet_entry *entry)
{
    const struct store_append *append = &entry->append;
    if (!is_append(entry) || append->sender->host == NULL) {
        return (struct sequence_verdict){.step = SEQUENCE_FRAME};
    }
    struct mark mark = marks_get(tail->marks, &append->name.stream);
    bool is_known = sequence_judge(append, mark).step == SEQUENCE_KNOWN;
    return (struct sequence_verdict){is_known ? SEQUENCE_KNOWN : SEQUENCE_OUT_OF_ORDER,
                                     .after = mark};
}

static enum tail_take take_packet(struct taking *taking, const struct packet *packet,
                                  struct sequence_verdict *verdicts, struct error *err)
{
    struct tail *tail = taking->tail;
    const Tailrace__Packet *head = packet->head;
    struct stream_id sender;
    memset(sender.bytes, 0xff, sizeof sender.bytes);
    memcpy(sender.bytes, &head->server, sizeof head->server);
    uint64_t last_ticket = marks_get(tail->marks, &sender).sequence;
    if (head->ticket <= last_ticket) {
        for (size_t i = 0; i < packet->count; i++) {
            verdicts[i] = recall(tail, &packet->entries[i]);
        }
        return TAIL_TAKEN;
    }
    if (head->after > last_ticket) {
        return TAIL_EARLY;
    }
    for (size_t i = 0; i < packet->count; i++) {
        if (!take_entry(taking, &packet->entries[i], &verdicts[i], err)) {
            return TAIL_FAILED;
        }
    }
    marks_set(tail->marks, &sender, (struct mark){.sequence = head->ticket});
    return write_out(tail, err) ? TAIL_TAKEN : TAIL_FAILED;
}

enum tail_take tail_take(struct tail *tail, struct tap_place place, size_t bytes,
                         const struct packet *packet, struct sequence_verdict *verdicts,
                         struct error *err)
{
    /* JetStream's clock, and not this server's, so that all roll at the same packet. */
    tail_roll_if_due(tail, place.stored_ns);
    if (tail->stream_bytes == tail->rolled_bytes) {
        tail->opened_ns = place.stored_ns;
    }
    struct taking taking = {tail, packet == NULL ? 0 : packet->head->arrived_ns,
                            .end = end_of(tail)};
    enum tail_take result =
        packet == NULL ? TAIL_TAKEN : take_packet(&taking, packet, verdicts, err);
    if (result == TAIL_FAILED) {
        return result;
    }
    tail->place = place;
    if (place.sequence == tail->promised_sequence) {
        tail->promised_sequence = 0;
        catalog_promise(tail->options.catalog, 0);
    }
    tail->stream_bytes += MESSAGE_OVERHEAD_BYTES + bytes;
    g_array_append_vals(tail->steps, &(struct step){tail->stream_bytes, taking.end}, 1);
    if (taking.has_adopted || is_roll_due(tail, place.stored_ns)) {
        tail_roll(tail);
    }
    return result;
}

bool tail_add_own(struct tail *tail, const struct event *event, struct error *err)
{
    batch_builder_add(tail->builder, event);
    g_byte_array_set_size(tail->loss_frame, 0);
    struct frame_header header =
        frame_encode(tail->loss_frame, &(struct frame_name){0}, tail->builder);
    struct taking taking = {tail, event->time_ns, .end = end_of(tail)};
    add_frame(&taking, tail->loss_frame->data, NULL, header.own_tally);
    return write_out(tail, err);
}
