#include "server/live/parcel.h"

#include "server/live/cursor.h"
#include "server/live/matches.h"
#include "server/query/parameters.h"

#include <inttypes.h>

enum {
    /* These leave room within 1 MiB for the rest of a message, and for base64. */
    PAYLOAD_BYTES_MAX = 1010000,
    BASE64_PAYLOAD_BYTES_MAX = 750000,
    ENVELOPE_BYTES = 1024, /* Usually enough for all of a message but its payload. */
};

_Static_assert((int)FEED_AIM_BYTES_MAX < BASE64_PAYLOAD_BYTES_MAX, "one that is not full has room");

void parcel_begin(struct parcel *parcel, struct feed *feed, struct bench *bench, bool owns_bench)
{
    *parcel = (struct parcel){
        .feed = feed,
        .bench = bench,
        .text = owns_bench ? g_string_truncate(bench->text, 0) : g_string_new(NULL),
        .builder = owns_bench ? bench->builder : NULL,
        .bytes = owns_bench ? g_byte_array_set_size(bench->bytes, 0) : g_byte_array_new(),
        .batch_sizes = g_array_new(FALSE, FALSE, sizeof(size_t)),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
}

static void clear(struct parcel *parcel)
{
    if (parcel->text != parcel->bench->text) {
        g_string_free(parcel->text, TRUE);
        batch_builder_free(parcel->builder);
        g_byte_array_unref(parcel->bytes);
    }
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

size_t parcel_room_bytes(const struct parcel *parcel)
{
    size_t limit = MIN(payload_bytes_max(parcel->feed), parcel->feed->aim_bytes * 3 / 2);
    return limit - MIN(parcel_bytes(parcel), limit);
}

/* Each of these returns how many of the rows it took. An empty parcel takes at least one. */

static uint32_t add_json(struct parcel *parcel, struct batch *batch, const uint32_t *rows,
                         uint32_t count)
{
    GString *text = parcel->text;
    struct event_json *writer = parcel->bench->writers[parcel->feed->with_frames];
    event_json_begin(writer, batch);
    uint32_t taken = 0;
    for (; taken < count && text->len < parcel->feed->aim_bytes; taken++) {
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

/* Makes a batch of the bytes from `start` on. */
static void end_batch(struct parcel *parcel, size_t start)
{
    size_t size = parcel->bytes->len - start;
    g_array_append_val(parcel->batch_sizes, size);
}

static void finish_rebuilt(struct parcel *parcel)
{
    if (is_rebuilding(parcel)) {
        size_t start = parcel->bytes->len;
        (void)batch_builder_finish(parcel->builder, parcel->bytes);
        end_batch(parcel, start);
    }
}

static uint32_t add_proto(struct parcel *parcel, struct batch *batch, const uint32_t *rows,
                          uint32_t count)
{
    parcel->feed->bytes_per_event = 0;
    for (uint32_t taken = count; taken >= PARCEL_EXCERPT_ROWS_MIN; taken /= 2) {
        finish_rebuilt(parcel);
        size_t start = parcel->bytes->len;
        size_t room = payload_bytes_max(parcel->feed) - start;
        if (excerpt_append(parcel->bench->excerpter, batch, rows, taken, room, parcel->bytes)) {
            end_batch(parcel, start);
            if (taken == batch->count) {
                parcel->feed->bytes_per_event = (double)(parcel->bytes->len - start) / taken;
            }
            return taken;
        }
    }
    return add_rebuilt(parcel, batch, rows, count);
}

static bool can_pass_through(const struct feed *feed, const struct store_entry *entry)
{
    return feed->is_proto && !feed_has_rate(feed) && entry->frame != NULL && entry->row == 0 &&
           feed_wants_all(feed, entry) && entry->header.length <= payload_bytes_max(feed);
}

bool parcel_add_batch(struct parcel *parcel, const uint8_t *batch, size_t size)
{
    finish_rebuilt(parcel);
    size_t start = parcel->bytes->len;
    if (start + size > payload_bytes_max(parcel->feed)) {
        return false;
    }
    g_byte_array_append(parcel->bytes, batch, size);
    end_batch(parcel, start);
    parcel->is_full = parcel_bytes(parcel) >= parcel->feed->aim_bytes;
    return true;
}

/* These two return whether all fitted. If not, they set the feed's place back. */

static bool add_unchanged(struct parcel *parcel, const struct store_entry *entry)
{
    size_t size = entry->header.length - sizeof entry->header;
    bool has_fitted = parcel_add_batch(parcel, entry->frame + sizeof entry->header, size);
    if (!has_fitted) {
        parcel->place->position = entry->first;
    }
    return has_fitted;
}

static bool add_matches(struct parcel *parcel, const struct store_entry *entry,
                        const struct matches *matches)
{
    struct feed *feed = parcel->feed;
    feed->has_seen_events = true;
    uint32_t taken = 0;
    if (matches->count > 0) {
        taken = (feed->is_proto ? add_proto : add_json)(parcel, matches->batch, matches->rows,
                                                        matches->count);
    }
    matches_settle(matches, feed, taken);
    if (taken < matches->count) {
        parcel->place->position = entry->first + matches->rows[taken];
    }
    return taken == matches->count;
}

bool parcel_needs_whole(const struct parcel *parcel, const struct store_entry *entry)
{
    return !can_pass_through(parcel->feed, entry) && matches_need_whole(parcel->feed, entry);
}

bool parcel_add(struct parcel *parcel, struct store_entry *entry, struct batch *decoded,
                struct error *err)
{
    bool done = true;
    bool has_fitted = false;
    if (can_pass_through(parcel->feed, entry)) {
        has_fitted = add_unchanged(parcel, entry);
    } else {
        struct matches matches = {.batch = decoded};
        done = matches_find(&matches, parcel->feed, parcel->bench, entry, err);
        has_fitted = done && add_matches(parcel, entry, &matches);
        matches_clear(&matches);
    }
    parcel->is_full = !has_fitted || parcel_bytes(parcel) >= parcel->feed->aim_bytes;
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
    size_t start = out->len;
    size_t size = tailrace__delivery__get_packed_size(&delivery);
    uint8_t *packed = (uint8_t *)g_string_set_size(out, start + size)->str + start;
    tailrace__delivery__pack(&delivery, packed);
    g_free(delivery.batches);
    if (parcel->feed->is_sse) {
        g_autofree char *digits = g_base64_encode(packed, size);
        g_string_append(g_string_truncate(out, start), digits);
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
    GString *out = g_string_sized_new(parcel_bytes(parcel) + ENVELOPE_BYTES);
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
