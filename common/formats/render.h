/* What the writers share: small appends, and a cache so that each entry of a batch's dictionary is
 * rendered once. */
#ifndef COMMON_FORMATS_RENDER_H
#define COMMON_FORMATS_RENDER_H

#include "common/base/json.h"
#include "proto/batch.h"

static inline void render_bytes(GString *out, const char *data, size_t size)
{
    if (size > 0) {
        memcpy(json_extend(out, size), data, size);
    }
}

#define RENDER_LITERAL(out, literal) render_bytes((out), (literal), sizeof(literal) - 1)

/* Items are each followed by a comma, and the last one's makes way for the bracket. */
static inline void render_close(GString *out, char bracket)
{
    out->str[out->len - 1] = bracket;
}

/* The lower-case digits of a span id, or of half a trace id. */
void render_hex(GString *out, uint64_t bits);
/* An integer, a double or a boolean, as JSON. */
void render_scalar(GString *out, enum value_type type, uint64_t bits);
/* The row's ids as JSON members, each after a comma and with `prefix` in front of its name. */
void render_ids(GString *out, const struct batch *batch, uint32_t row, const char *prefix);

enum {
    RENDER_PIECES_MAX = 8
};

/* It may use the cache for other kinds of piece than its own. */
typedef void render_function(void *context, uint64_t index, GString *out);

/* One thread at a time. Past 8 MiB it forgets, and renders again as needed. */
struct render_cache;

struct render_cache *render_cache_new(void *context);
void render_cache_free(struct render_cache *cache);
/* For the next batch. */
void render_cache_forget(struct render_cache *cache);

/* RFC 3339, without quotes. All but the fraction is rendered once for a run of times. */
void render_time(struct render_cache *cache, int64_t ns, GString *out);

/* Appends what `render` does for entry `index`. `piece` is the caller's number for that function,
 * below RENDER_PIECES_MAX. */
void render_cached(struct render_cache *cache, unsigned piece, uint64_t index,
                   render_function *render, GString *out);

#endif
