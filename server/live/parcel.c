#include "server/live/parcel.h"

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
};

void parcel_begin(struct parcel *parcel, struct feed *feed, struct bench *bench, bool owns_bench)
{
    *parcel = (struct parcel){
        .feed = feed,
        .bench = bench,
        .text = owns_bench ? g_string_truncate(bench->text, 0) : g_string_new(NULL),
        .builder = owns_bench ? bench->builder : NULL,
        .bytes = g_byte_array_new(),
        .batch_sizes = g_array_new(FALSE, FALSE, sizeof(size_t)),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
}

static void clear(struct parcel *parcel)
{
    if (parcel->text != parcel->bench->text) {
        g_string_free(parcel->text, TRUE);
        batch_builder_free(parcel->builder);
    }
    g_byte_array_unref(parcel->bytes);
    g_array_unref(parcel->batch_sizes);
    g_ptr_array_unref(parcel->warnings);
}

static bool is_rebuilding(const struct parcel *parcel)
{
    return parcel->builder != NULL && batch_builder_count(parcel->builder) > 0;
}

size_t parcel_bytes(const struct parcel *parcel)
{
    return parcel->text->len + parcel->bytes->len +
           (is_rebuilding(parcel) ? batch_builder_bytes(parcel->builder) : 0);
}

static size_t payload_bytes_max(const struct feed *feed)
{
    return feed->is_proto && feed->is_sse ? BASE64_PAYLOAD_BYTES_MAX : PAYLOAD_BYTES_MAX;
}

/* Each of these returns how many of the rows it took. An empty parcel takes at least one. */

static uint32_t add_json(struct parcel *parcel, struct batch *batch, const uint32_t *rows,
                         uint32_t count)
{
    GString *text = parcel->text;
    struct event_json *writer = parcel->bench->writers[parcel->feed->with_frames];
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

static uint32_t add_rebuilt(struct parcel *parcel, struct batch *batch, const uint32_t *rows,
                            uint32_t count)
{
    if (parcel->builder == NULL) {
        parcel->builder = batch_builder_new();
    }
    struct batch_builder *builder = parcel->builder;
    uint32_t taken = 0;
    for (; taken < count && !batch_builder_is_full(builder); taken++) {
        struct event event;
        batch_read_event(batch, rows[taken], &event);
        size_t bytes = parcel_bytes(parcel);
        if (bytes > 0 && bytes + batch_event_bytes(&event) > payload_bytes_max(parcel->feed)) {
            break;
        }
        batch_builder_add(builder, &event);
    }
    return taken;
}

static void finish_rebuilt(struct parcel *parcel)
{
    if (is_rebuilding(parcel)) {
        size_t before = parcel->bytes->len;
        (void)batch_builder_finish(parcel->builder, parcel->bytes);
        size_t size = parcel->bytes->len - before;
        g_array_append_val(parcel->batch_sizes, size);
    }
}

static bool can_pass_through(const struct feed *feed, const struct store_entry *entry)
{
    return feed->is_proto && entry->frame != NULL && entry->row == 0 &&
           filter_matches_all(feed->filter) && entry->header.first_ns >= feed->from_ns &&
           entry->header.length <= payload_bytes_max(feed);
}

/* These three return whether the whole entry fitted. If not, they set the feed's place back. */

static bool add_unchanged(struct parcel *parcel, const struct store_entry *entry)
{
    finish_rebuilt(parcel);
    size_t size = entry->header.length - sizeof entry->header;
    if (parcel_bytes(parcel) + size > payload_bytes_max(parcel->feed)) {
        parcel->place->position = entry->first;
        return false;
    }
    g_byte_array_append(parcel->bytes, entry->frame + sizeof entry->header, size);
    g_array_append_val(parcel->batch_sizes, size);
    return true;
}

static bool add_selected(struct parcel *parcel, const struct store_entry *entry,
                         struct batch *batch)
{
    struct feed *feed = parcel->feed;
    uint32_t *rows = parcel->bench->rows;
    uint32_t count = filter_select(feed->filter, batch, feed->from_ns, INT64_MAX, rows);
    feed->has_seen_events = true;
    while (count > 0 && rows[0] < entry->row) {
        rows++;
        count--;
    }
    if (count == 0) {
        return true;
    }
    uint32_t taken = (feed->is_proto ? add_rebuilt : add_json)(parcel, batch, rows, count);
    if (taken < count) {
        parcel->place->position = entry->first + rows[taken];
    }
    return taken == count;
}

static bool add_thinned(struct parcel *parcel, const struct store_entry *entry,
                        const struct thinning *thinning)
{
    struct feed *feed = parcel->feed;
    feed->has_seen_events = true;
    uint32_t taken = 0;
    if (thinning->count > 0) {
        taken = (feed->is_proto ? add_rebuilt : add_json)(parcel, thinning->batch, thinning->rows,
                                                          thinning->count);
    }
    thinning_settle(thinning, &feed->throttle, taken);
    if (taken < thinning->count) {
        parcel->place->position = entry->first + thinning->rows[taken];
    }
    return taken == thinning->count;
}

bool parcel_needs_whole(const struct parcel *parcel, const struct store_entry *entry)
{
    const struct feed *feed = parcel->feed;
    return feed_has_rate(feed) ? entry->frame != NULL && !filter_matches_all(feed->filter)
                               : !can_pass_through(feed, entry);
}

bool parcel_add(struct parcel *parcel, struct store_entry *entry, struct batch *decoded,
                struct error *err)
{
    struct feed *feed = parcel->feed;
    bool done = true;
    bool has_fitted = false;
    if (feed_has_rate(feed)) {
        struct thinning thinning = {.batch = decoded};
        done = thinning_select(&thinning, &feed->throttle, feed->filter, feed->from_ns,
                               parcel->bench, entry, err);
        has_fitted = done && add_thinned(parcel, entry, &thinning);
        thinning_clear(&thinning);
    } else if (can_pass_through(feed, entry)) {
        has_fitted = add_unchanged(parcel, entry);
    } else {
        has_fitted = add_selected(parcel, entry, decoded);
    }
    parcel->is_full = !has_fitted || parcel_bytes(parcel) >= MESSAGE_BYTES_AIM;
    return done;
}

static void add_new_warnings(struct parcel *parcel)
{
    struct feed *feed = parcel->feed;
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
    filter_add_warnings(feed->filter, all);
    if (all->len > 0 && feed->warned == NULL) {
        feed->warned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    }
    for (size_t i = 0; i < all->len; i++) {
        if (g_hash_table_add(feed->warned, g_strdup(all->pdata[i]))) {
            g_ptr_array_add(parcel->warnings, g_strdup(all->pdata[i]));
        }
    }
}

static void write_json(const struct parcel *parcel, const char *cursor, GString *out)
{
    g_string_append_printf(out, "{\"cursor\":\"%s\",%s\"events\":[", cursor,
                           parcel->has_gap ? "\"gap\":true," : "");
    g_string_append_len(out, parcel->text->str, (gssize)parcel->text->len);
    g_string_append_c(out, ']');
    if (parcel->feed->throttle.untold > 0) {
        g_string_append_printf(out, ",\"skipped\":%" PRIu64, parcel->feed->throttle.untold);
    }
    append_warnings(out, parcel->warnings);
    g_string_append_c(out, '}');
}

static void write_proto(const struct parcel *parcel, char *cursor, GString *out)
{
    Tailrace__Delivery delivery = TAILRACE__DELIVERY__INIT;
    delivery.cursor = cursor;
    delivery.has_gap = delivery.gap = parcel->has_gap;
    delivery.skipped = parcel->feed->throttle.untold;
    delivery.has_skipped = delivery.skipped > 0;
    delivery.n_warnings = parcel->warnings->len;
    delivery.warnings = (char **)parcel->warnings->pdata;
    delivery.n_batches = parcel->batch_sizes->len;
    delivery.batches = g_new(ProtobufCBinaryData, delivery.n_batches);
    for (size_t i = 0, offset = 0; i < delivery.n_batches; i++) {
        size_t size = g_array_index(parcel->batch_sizes, size_t, i);
        delivery.batches[i] = (ProtobufCBinaryData){size, parcel->bytes->data + offset};
        offset += size;
    }
    g_autoptr(GByteArray) packed = g_byte_array_new();
    message_append(packed, &delivery.base);
    g_free(delivery.batches);
    if (parcel->feed->is_sse) {
        g_autofree char *digits = g_base64_encode(packed->data, packed->len);
        g_string_append(out, digits);
    } else {
        g_string_append_len(out, (const char *)packed->data, packed->len);
    }
}

static struct token_text write_cursor(const struct feed *feed, const struct store *store)
{
    struct cursor cursor = {{.count = store_partitions(store)}, feed->from_ns};
    for (size_t i = 0; i < cursor.positions.count; i++) {
        cursor.positions.at[i] = feed->places[i].position;
    }
    return cursor_encode(&cursor, store_id(store));
}

static GString *write_message(const struct parcel *parcel)
{
    const struct feed *feed = parcel->feed;
    struct token_text cursor = write_cursor(feed, parcel->bench->store);
    GString *out = g_string_new(NULL);
    if (feed->is_sse) {
        g_string_append_printf(out, "id: %s\ndata: ", cursor.text);
    }
    if (feed->is_proto) {
        write_proto(parcel, cursor.text, out);
    } else {
        write_json(parcel, cursor.text, out);
    }
    if (feed->is_sse) {
        g_string_append(out, "\n\n");
    }
    return out;
}

static bool is_worth_sending(const struct parcel *parcel, bool has_caught_up, int64_t now_ns)
{
    struct feed *feed = parcel->feed;
    if (feed->must_send || parcel->has_gap || parcel->warnings->len + parcel_bytes(parcel) > 0) {
        return true;
    }
    /* Not on the way through a history, so that the count at its end need not wait its turn. */
    return has_caught_up && throttle_claim_message(&feed->throttle, now_ns);
}

GString *parcel_finish(struct parcel *parcel, bool has_caught_up, int64_t now_ns)
{
    struct feed *feed = parcel->feed;
    finish_rebuilt(parcel);
    if (feed->may_warn && feed->has_seen_events && has_caught_up) {
        add_new_warnings(parcel);
    }
    GString *message = NULL;
    if (is_worth_sending(parcel, has_caught_up, now_ns)) {
        message = write_message(parcel);
        /* Every cursor goes with the count up to it, so a resume neither drops nor repeats any. */
        feed->throttle.untold = 0;
    }
    clear(parcel);
    return message;
}
