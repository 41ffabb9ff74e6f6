#include "common/formats/render.h"

#include "common/base/json.h"
#include "common/base/timestamp.h"

enum {
    CACHE_BYTES_MAX = 8 << 20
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
};

void render_time(GString *out, int64_t ns)
{
    struct timestamp_text time = timestamp_format(ns);
    render_bytes(out, time.text, strlen(time.text));
}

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
    *cache = (struct render_cache){.context = context, .generation = 1, .text = g_string_new(NULL)};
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

void render_cached(struct render_cache *cache, unsigned piece, uint64_t index,
                   render_function *render, GString *out)
{
    GArray *slots = cache->slots[piece];
    if (index >= slots->len) {
        g_array_set_size(slots, (guint)index + 1);
    }
    /* No piece is rendered inside another of its kind, so `slot` stays where it is. */
    struct slot *slot = &g_array_index(slots, struct slot, index);
    if (slot->generation == cache->generation) {
        render_bytes(out, cache->text->str + slot->offset, slot->size);
        return;
    }
    size_t start = out->len;
    render(cache->context, index, out);
    if (cache->text->len > CACHE_BYTES_MAX) {
        render_cache_forget(cache);
    }
    *slot = (struct slot){cache->generation, cache->text->len, out->len - start};
    render_bytes(cache->text, out->str + start, slot->size);
}
