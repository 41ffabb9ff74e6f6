#include "server/store/marks.h"

#include "common/base/hash.h"

enum {
    FILE_BYTES = 64,
    STREAM_BYTES = 42,
    SHARE_OF_KEEP = 32,
    HOSTS_BYTES_MAX = 16 << 20,
};

struct stream {
    struct stream_id id;
    struct mark mark;
};

struct marks {
    GQueue by_use;     /* Of struct stream, the longest silent first. */
    GHashTable *by_id; /* To the links of by_use. */
    size_t capacity;
    struct hosts *hosts;
};

static guint hash_id(const void *key)
{
    const struct stream_id *id = key;
    return hash_bytes(id->bytes, sizeof id->bytes);
}

static gboolean equal_ids(const void *a, const void *b)
{
    return stream_id_equal(a, b);
}

struct marks *marks_new(uint64_t keep_bytes)
{
    uint64_t share_bytes = keep_bytes / SHARE_OF_KEEP;
    struct marks *marks = g_new0(struct marks, 1);
    marks->by_id = g_hash_table_new(hash_id, equal_ids);
    marks->capacity = CLAMP(share_bytes / STREAM_BYTES, MARKS_STREAMS_MIN, MARKS_STREAMS_MAX);
    marks->hosts = hosts_new(HOSTS_MAX, MIN(share_bytes, HOSTS_BYTES_MAX));
    return marks;
}

void marks_free(struct marks *marks)
{
    if (marks != NULL) {
        hosts_free(marks->hosts);
        g_hash_table_unref(marks->by_id);
        g_queue_clear_full(&marks->by_use, g_free);
        g_free(marks);
    }
}

struct hosts *marks_hosts(struct marks *marks)
{
    return marks->hosts;
}

struct mark marks_get(const struct marks *marks, const struct stream_id *stream)
{
    const GList *link = g_hash_table_lookup(marks->by_id, stream);
    return link == NULL ? (struct mark){0} : ((const struct stream *)link->data)->mark;
}

void marks_set(struct marks *marks, const struct stream_id *stream, struct mark mark)
{
    GList *link = g_hash_table_lookup(marks->by_id, stream);
    if (link != NULL) {
        ((struct stream *)link->data)->mark = mark;
        g_queue_unlink(&marks->by_use, link);
        g_queue_push_tail_link(&marks->by_use, link);
        return;
    }
    if (marks->by_use.length == marks->capacity) {
        struct stream *oldest = g_queue_pop_head(&marks->by_use);
        g_hash_table_remove(marks->by_id, &oldest->id);
        g_free(oldest);
    }
    struct stream *added = g_new(struct stream, 1);
    *added = (struct stream){*stream, mark};
    g_queue_push_tail(&marks->by_use, added);
    g_hash_table_insert(marks->by_id, &added->id, marks->by_use.tail);
}

static void advance(struct marks *marks, const struct stream_id *stream, struct mark mark)
{
    if (mark.sequence > marks_get(marks, stream).sequence) {
        marks_set(marks, stream, mark);
    }
}

void marks_note_frame(struct marks *marks, const struct frame_header *header, const char *host,
                      int64_t arrived_ns, uint64_t lost)
{
    if (header->name.sequence > 0) {
        advance(marks, &header->name.stream, mark_after(header));
        hosts_note(marks->hosts, &(struct store_host){.name = (char *)host,
                                                      .seen_ns = arrived_ns,
                                                      .events = header->events,
                                                      .lost = lost});
    }
}

uint64_t marks_file_bytes(const struct marks *marks)
{
    return FILE_BYTES + (uint64_t)marks->by_use.length * STREAM_BYTES + hosts_bytes(marks->hosts);
}

static Tailrace__Marks__Stream *encode_stream(struct stream *stream)
{
    Tailrace__Marks__Stream *out = g_new(Tailrace__Marks__Stream, 1);
    tailrace__marks__stream__init(out);
    out->has_id = out->has_sequence = out->has_tally = true;
    out->id = (ProtobufCBinaryData){sizeof stream->id.bytes, stream->id.bytes};
    out->sequence = stream->mark.sequence;
    out->tally = stream->mark.tally;
    return out;
}

static Tailrace__Marks__Host *encode_host(const struct store_host *host)
{
    Tailrace__Marks__Host *out = g_new(Tailrace__Marks__Host, 1);
    tailrace__marks__host__init(out);
    out->name = host->name;
    out->version = host->version;
    out->n_labels = g_strv_length(host->labels);
    out->labels = host->labels;
    out->has_seen_ns = out->has_events = out->has_lost = true;
    out->seen_ns = host->seen_ns;
    out->events = host->events;
    out->lost = host->lost;
    return out;
}

void marks_encode(const struct marks *marks, enum record_type type, uint64_t store,
                  uint64_t position, GByteArray *out)
{
    g_autoptr(GPtrArray) streams = g_ptr_array_new_with_free_func(g_free);
    for (const GList *link = marks->by_use.head; link != NULL; link = link->next) {
        g_ptr_array_add(streams, encode_stream(link->data));
    }
    g_autoptr(GPtrArray) known = hosts_list(marks->hosts);
    g_autoptr(GPtrArray) hosts = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < known->len; i++) {
        g_ptr_array_add(hosts, encode_host(known->pdata[i]));
    }
    Tailrace__Marks saved = TAILRACE__MARKS__INIT;
    saved.has_store = saved.has_position = true;
    saved.store = store;
    saved.position = position;
    saved.n_streams = streams->len;
    saved.streams = (Tailrace__Marks__Stream **)streams->pdata;
    saved.n_hosts = hosts->len;
    saved.hosts = (Tailrace__Marks__Host **)hosts->pdata;
    record_append(out, type, &saved.base, NULL, 0);
}

static void load_host(struct hosts *hosts, const Tailrace__Marks__Host *saved)
{
    char **labels = g_new0(char *, saved->n_labels + 1);
    for (size_t i = 0; i < saved->n_labels / 2 * 2; i++) {
        labels[i] = saved->labels[i];
    }
    struct store_host host = {.name = saved->name,
                              .version = saved->version,
                              .labels = labels,
                              .seen_ns = saved->seen_ns,
                              .events = saved->events,
                              .lost = saved->lost};
    /* A segment's own marks have only the counts. */
    if (saved->version == NULL && saved->n_labels == 0) {
        host.labels = NULL;
    }
    hosts_note(hosts, &host);
    g_free(labels);
}

void marks_load(struct marks *marks, const Tailrace__Marks *saved, bool with_hosts)
{
    for (size_t i = 0; i < saved->n_streams; i++) {
        const Tailrace__Marks__Stream *stream = saved->streams[i];
        struct stream_id id;
        if (stream->id.len == sizeof id.bytes) {
            memcpy(id.bytes, stream->id.data, sizeof id.bytes);
            advance(marks, &id, (struct mark){stream->sequence, stream->tally});
        }
    }
    for (size_t i = 0; with_hosts && i < saved->n_hosts; i++) {
        if (saved->hosts[i]->name != NULL) {
            load_host(marks->hosts, saved->hosts[i]);
        }
    }
}
