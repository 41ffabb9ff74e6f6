#include "server/live/feed.h"

#include "proto/message.h"
#include "server/live/cursor.h"
#include "server/live/thinning.h"
#include "server/query/parameters.h"

#include <inttypes.h>

enum {
    MESSAGE_BYTES_AIM = 256 << 10,
    /* These leave room within 1 MiB for the rest of a message, and for base64. */
    PAYLOAD_BYTES_MAX = 1010000,
    BASE64_PAYLOAD_BYTES_MAX = 750000,
    /* A job gives way to other subscribers' after this much searching. */
    JOB_EVENTS_MAX = 200000,
    JOB_EVENTS_PER_FRAME = 200,
};

/* A message in the making: JSON events in bench->text, or batches in bench->bytes. */
struct draft {
    struct feed *feed;
    struct bench *bench;
    GArray *batch_sizes;
    GPtrArray *warnings;
    bool has_gap;
};

static size_t draft_bytes(const struct draft *draft)
{
    return draft->bench->text->len + draft->bench->bytes->len +
           (batch_builder_count(draft->bench->builder) > 0
                ? batch_builder_bytes(draft->bench->builder)
                : 0);
}

static size_t payload_bytes_max(const struct feed *feed)
{
    return feed->is_proto && feed->is_sse ? BASE64_PAYLOAD_BYTES_MAX : PAYLOAD_BYTES_MAX;
}

/* Each of these returns how many of the rows it took. An empty draft takes at least one. */

static uint32_t add_json(struct draft *draft, struct batch *batch, const uint32_t *rows,
                         uint32_t count)
{
    GString *text = draft->bench->text;
    struct event_json *writer = draft->bench->writers[draft->feed->with_frames];
    event_json_begin(writer, batch);
    uint32_t taken = 0;
    for (; taken < count && text->len < MESSAGE_BYTES_AIM; taken++) {
        size_t before = text->len;
        if (before > 0) {
            g_string_append_c(text, ',');
        }
        event_json_append(writer, rows[taken], text);
        if (before > 0 && text->len > PAYLOAD_BYTES_MAX) {
            g_string_truncate(text, before);
            break;
        }
    }
    return taken;
}

static uint32_t add_rebuilt(struct draft *draft, struct batch *batch, const uint32_t *rows,
                            uint32_t count)
{
    struct batch_builder *builder = draft->bench->builder;
    uint32_t taken = 0;
    for (; taken < count && !batch_builder_is_full(builder); taken++) {
        struct event event;
        batch_read_event(batch, rows[taken], &event);
        size_t bytes = draft_bytes(draft);
        if (bytes > 0 && bytes + batch_event_bytes(&event) > payload_bytes_max(draft->feed)) {
            break;
        }
        batch_builder_add(builder, &event);
    }
    return taken;
}

static void finish_rebuilt(struct draft *draft)
{
    struct bench *bench = draft->bench;
    if (batch_builder_count(bench->builder) > 0) {
        size_t before = bench->bytes->len;
        (void)batch_builder_finish(bench->builder, bench->bytes);
        size_t size = bench->bytes->len - before;
        g_array_append_val(draft->batch_sizes, size);
    }
}

static bool can_pass_through(const struct feed *feed, const struct store_entry *entry)
{
    return feed->is_proto && entry->frame != NULL && entry->row == 0 &&
           filter_matches_all(feed->filter) && entry->header.first_ns >= feed->from_ns &&
           entry->header.length <= payload_bytes_max(feed);
}

/* These three return whether the whole entry fitted. If not, they set the feed's place back. */

static bool add_unchanged(struct draft *draft, const struct store_entry *entry)
{
    finish_rebuilt(draft);
    size_t size = entry->header.length - sizeof entry->header;
    if (draft_bytes(draft) + size > payload_bytes_max(draft->feed)) {
        draft->feed->place.position = entry->first;
        return false;
    }
    g_byte_array_append(draft->bench->bytes, entry->frame + sizeof entry->header, size);
    g_array_append_val(draft->batch_sizes, size);
    return true;
}

static bool add_selected(struct draft *draft, const struct store_entry *entry, struct batch *batch)
{
    struct feed *feed = draft->feed;
    uint32_t *rows = draft->bench->rows;
    uint32_t count = filter_select(feed->filter, batch, feed->from_ns, INT64_MAX, rows);
    feed->has_seen_events = true;
    while (count > 0 && rows[0] < entry->row) {
        rows++;
        count--;
    }
    if (count == 0) {
        return true;
    }
    uint32_t taken = (feed->is_proto ? add_rebuilt : add_json)(draft, batch, rows, count);
    if (taken < count) {
        feed->place.position = entry->first + rows[taken];
    }
    return taken == count;
}

static bool add_thinned(struct draft *draft, const struct store_entry *entry,
                        const struct thinning *thinning)
{
    struct feed *feed = draft->feed;
    feed->has_seen_events = true;
    uint32_t taken = 0;
    if (thinning->count > 0) {
        taken = (feed->is_proto ? add_rebuilt : add_json)(draft, thinning->batch, thinning->rows,
                                                          thinning->count);
    }
    thinning_settle(thinning, &feed->throttle, taken);
    if (taken < thinning->count) {
        feed->place.position = entry->first + thinning->rows[taken];
    }
    return taken == thinning->count;
}

static bool add_entry(struct draft *draft, struct store_entry *entry, bool *has_fitted,
                      struct error *err)
{
    struct feed *feed = draft->feed;
    if (feed_has_rate(feed)) {
        struct thinning thinning;
        bool done = thinning_select(&thinning, &feed->throttle, feed->filter, feed->from_ns,
                                    draft->bench, entry, err);
        *has_fitted = done && add_thinned(draft, entry, &thinning);
        thinning_clear(&thinning);
        return done;
    }
    if (can_pass_through(feed, entry)) {
        *has_fitted = add_unchanged(draft, entry);
        return true;
    }
    struct batch *batch = store_decode(draft->bench->reader, entry, BATCH_PARTS_ALL, err);
    *has_fitted = batch != NULL && add_selected(draft, entry, batch);
    return batch != NULL;
}

static bool gather(struct draft *draft, uint64_t end, struct error *err)
{
    struct feed *feed = draft->feed;
    struct time_range range = {feed->from_ns, INT64_MAX};
    for (size_t work = 0; work < JOB_EVENTS_MAX && draft_bytes(draft) < MESSAGE_BYTES_AIM;) {
        struct store_place before = feed->place;
        struct store_entry entry;
        bool has_fitted = false;
        switch (store_read(draft->bench->reader, &feed->place, end, range, &entry, err)) {
        case STORE_READ_FAILED:
            return false;
        case STORE_READ_END:
            return true;
        case STORE_READ_GAP:
            /* A gap comes before its message's events, so after some it waits for the next. */
            if (draft_bytes(draft) > 0) {
                feed->place = before;
                return true;
            }
            draft->has_gap = true;
            break;
        case STORE_READ_ENTRY:
            if (!add_entry(draft, &entry, &has_fitted, err)) {
                return false;
            }
            if (!has_fitted) {
                return true;
            }
            work += JOB_EVENTS_PER_FRAME + entry.header.events;
            break;
        }
    }
    return true;
}

static void add_new_warnings(struct draft *draft)
{
    struct feed *feed = draft->feed;
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
    filter_add_warnings(feed->filter, all);
    if (all->len > 0 && feed->warned == NULL) {
        feed->warned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    }
    for (size_t i = 0; i < all->len; i++) {
        if (g_hash_table_add(feed->warned, g_strdup(all->pdata[i]))) {
            g_ptr_array_add(draft->warnings, g_strdup(all->pdata[i]));
        }
    }
}

static void write_json(const struct draft *draft, const char *cursor, GString *out)
{
    g_string_append_printf(out, "{\"cursor\":\"%s\",%s\"events\":[", cursor,
                           draft->has_gap ? "\"gap\":true," : "");
    g_string_append_len(out, draft->bench->text->str, (gssize)draft->bench->text->len);
    g_string_append_c(out, ']');
    if (draft->feed->throttle.untold > 0) {
        g_string_append_printf(out, ",\"skipped\":%" PRIu64, draft->feed->throttle.untold);
    }
    append_warnings(out, draft->warnings);
    g_string_append_c(out, '}');
}

static void write_proto(const struct draft *draft, char *cursor, GString *out)
{
    Tailrace__Delivery delivery = TAILRACE__DELIVERY__INIT;
    delivery.cursor = cursor;
    delivery.has_gap = delivery.gap = draft->has_gap;
    delivery.skipped = draft->feed->throttle.untold;
    delivery.has_skipped = delivery.skipped > 0;
    delivery.n_warnings = draft->warnings->len;
    delivery.warnings = (char **)draft->warnings->pdata;
    delivery.n_batches = draft->batch_sizes->len;
    delivery.batches = g_new(ProtobufCBinaryData, delivery.n_batches);
    for (size_t i = 0, offset = 0; i < delivery.n_batches; i++) {
        size_t size = g_array_index(draft->batch_sizes, size_t, i);
        delivery.batches[i] = (ProtobufCBinaryData){size, draft->bench->bytes->data + offset};
        offset += size;
    }
    g_autoptr(GByteArray) packed = g_byte_array_new();
    message_append(packed, &delivery.base);
    g_free(delivery.batches);
    if (draft->feed->is_sse) {
        g_autofree char *digits = g_base64_encode(packed->data, packed->len);
        g_string_append(out, digits);
    } else {
        g_string_append_len(out, (const char *)packed->data, packed->len);
    }
}

static GString *write_message(const struct draft *draft)
{
    const struct feed *feed = draft->feed;
    struct token_text cursor = cursor_encode((struct cursor){feed->place.position, feed->from_ns},
                                             store_bounds(draft->bench->store).id);
    GString *out = g_string_new(NULL);
    if (feed->is_sse) {
        g_string_append_printf(out, "id: %s\ndata: ", cursor.text);
    }
    if (feed->is_proto) {
        write_proto(draft, cursor.text, out);
    } else {
        write_json(draft, cursor.text, out);
    }
    if (feed->is_sse) {
        g_string_append(out, "\n\n");
    }
    return out;
}

static bool is_worth_sending(const struct draft *draft, struct feed_request request)
{
    struct feed *feed = draft->feed;
    if (request.must_send || draft->has_gap || draft->warnings->len + draft_bytes(draft) > 0) {
        return true;
    }
    /* Not on the way through a history, so that the count at its end need not wait its turn. */
    return feed->place.position >= request.end &&
           throttle_claim_message(&feed->throttle, request.now_ns);
}

bool feed_next(struct feed *feed, struct bench *bench, struct feed_request request,
               GString **message, struct error *err)
{
    g_autoptr(GArray) batch_sizes = g_array_new(FALSE, FALSE, sizeof(size_t));
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    struct draft draft = {feed, bench, batch_sizes, warnings, false};
    g_string_truncate(bench->text, 0);
    g_byte_array_set_size(bench->bytes, 0);
    *message = NULL;

    uint64_t first = store_bounds(bench->store).first;
    if (feed->place.position < first) {
        feed->place = (struct store_place){.position = first};
        draft.has_gap = true;
    }
    if (feed_has_rate(feed)) {
        throttle_refill(&feed->throttle, request.now_ns);
    }
    bool done = gather(&draft, request.end, err);
    finish_rebuilt(&draft);
    if (request.may_warn && feed->has_seen_events && feed->place.position >= request.end) {
        add_new_warnings(&draft);
    }
    if (done && is_worth_sending(&draft, request)) {
        *message = write_message(&draft);
        /* Every cursor goes with the count up to it, so a resume neither drops nor repeats any. */
        feed->throttle.untold = 0;
    }
    return done;
}

void feed_clear(struct feed *feed)
{
    g_clear_pointer(&feed->filter, filter_free);
    g_clear_pointer(&feed->warned, g_hash_table_unref);
}
