#include "common/formats/render.h"

#include "common/base/clock.h"
#include "common/base/timestamp.h"

enum {
    CACHE_BYTES_MAX = 8 << 20,
    /* In 2026-12-25T10:43:44.123456789Z. */
    TIME_BYTES = 30,
    FRACTION_OFFSET = 20,
    FRACTION_DIGITS = 9,
};

/* Where an entry's text is, if `generation` is the cache's. Starting a batch thus costs nothing for
 * the entries that are never asked for. */
struct slot {
    uint64_t generation;
    size_t offset;
    size_t size;
};

struct render_cache {
    void *context;
    uint64_t generation;
    GString *text;
    GArray *slots[RENDER_PIECES_MAX];
    int64_t second; /* Since 1970, of `time`. */
    struct timestamp_text time;
};

void render_hex(GString *out, uint64_t bits)
{
    char digits[16];
    for (size_t i = 0; i < sizeof digits; i++) {
        digits[i] = "0123456789abcdef"[bits >> (60 - 4 * i) & 15];
    }
    render_bytes(out, digits, sizeof digits);
}

void render_scalar(GString *out, enum value_type type, uint64_t bits)
{
    struct value value = {.bits = bits};
    if (type == VALUE_INT) {
        json_append_int(out, value.integer);
    } else if (type == VALUE_DOUBLE) {
        json_append_double(out, value.real);
    } else {
        g_string_append(out, bits != 0 ? "true" : "false");
    }
}

static void open_id(GString *out, const char *prefix, const char *name)
{
    RENDER_LITERAL(out, ",\"");
    render_bytes(out, prefix, strlen(prefix));
    render_bytes(out, name, strlen(name));
    RENDER_LITERAL(out, "\":\"");
}

static void append_span_id(GString *out, const char *prefix, const char *name, uint64_t id)
{
    if (id != 0) {
        open_id(out, prefix, name);
        render_hex(out, id);
        g_string_append_c(out, '"');
    }
}

void render_ids(GString *out, const struct batch *batch, uint32_t row, const char *prefix)
{
    const uint64_t *const *columns = batch->columns;
    if ((columns[BATCH_TRACE_HIGH][row] | columns[BATCH_TRACE_LOW][row]) != 0) {
        open_id(out, prefix, "trace");
        render_hex(out, columns[BATCH_TRACE_HIGH][row]);
        render_hex(out, columns[BATCH_TRACE_LOW][row]);
        g_string_append_c(out, '"');
    }
    append_span_id(out, prefix, "id", columns[BATCH_ID][row]);
    append_span_id(out, prefix, "parent", columns[BATCH_PARENT][row]);
}

struct render_cache *render_cache_new(void *context)
{
    struct render_cache *cache = g_new(struct render_cache, 1);
    *cache = (struct render_cache){.context = context,
                                   .generation = 1,
                                   .text = g_string_new(NULL),
                                   .time = timestamp_format(0)};
    for (size_t piece = 0; piece < RENDER_PIECES_MAX; piece++) {
        cache->slots[piece] = g_array_new(FALSE, TRUE, sizeof(struct slot));
    }
    return cache;
}

void render_cache_free(struct render_cache *cache)
{
    g_string_free(cache->text, TRUE);
    for (size_t piece = 0; piece < RENDER_PIECES_MAX; piece++) {
        g_array_unref(cache->slots[piece]);
    }
    g_free(cache);
}

void render_cache_forget(struct render_cache *cache)
{
    cache->generation++;
    g_string_truncate(cache->text, 0);
}

void render_time(struct render_cache *cache, int64_t ns, GString *out)
{
    int64_t rest_ns = ns % NS_PER_SECOND;
    int64_t second = ns / NS_PER_SECOND - (rest_ns < 0);
    if (second != cache->second) {
        cache->second = second;
        cache->time = timestamp_format(ns);
    }
    char *text = memcpy(json_extend(out, TIME_BYTES), cache->time.text, TIME_BYTES);
    json_put_digits(text + FRACTION_OFFSET, FRACTION_DIGITS,
                    rest_ns < 0 ? rest_ns + NS_PER_SECOND : rest_ns);
}

/* Apart, so that the usual call saves no registers. */
G_GNUC_NO_INLINE static void render_anew(struct render_cache *cache, unsigned piece, uint64_t index,
                                         render_function *render, GString *out)
{
    size_t start = out->len;
    render(cache->context, index, out);
    if (cache->text->len > CACHE_BYTES_MAX) {
        render_cache_forget(cache);
    }
    GArray *slots = cache->slots[piece];
    if (index >= slots->len) {
        g_array_set_size(slots, (guint)index + 1);
    }
    g_array_index(slots, struct slot, index) =
        (struct slot){cache->generation, cache->text->len, out->len - start};
    render_bytes(cache->text, out->str + start, out->len - start);
}

void render_cached(struct render_cache *cache, unsigned piece, uint64_t index,
                   render_function *render, GString *out)
{
    const GArray *slots = cache->slots[piece];
    const struct slot *slot = index < slots->len ? &g_array_index(slots, struct slot, index) : NULL;
    if (slot != NULL && slot->generation == cache->generation) {
        render_bytes(out, cache->text->str + slot->offset, slot->size);
    } else {
        render_anew(cache, piece, index, render, out);
    }
}
