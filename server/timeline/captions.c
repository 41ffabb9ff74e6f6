#include "server/timeline/captions.h"

#include "common/base/hash.h"

enum {
    CAPTION_OVERHEAD_BYTES = sizeof(struct caption) + 48 /* With its share of the table. */
};

int caption_compare_text(struct text a, struct text b)
{
    size_t shared = MIN(a.size, b.size);
    int order = shared == 0 ? 0 : memcmp(a.data, b.data, shared);
    return order != 0 ? order : ORDER_OF(a.size, b.size);
}

int caption_compare(const struct caption *a, const struct caption *b)
{
    if (a == b) {
        return 0;
    }
    int order = caption_compare_text(a->name, b->name);
    return order != 0 ? order : ORDER_OF(b->is_unfinished, a->is_unfinished);
}

static guint hash(const void *key)
{
    const struct caption *caption = key;
    return hash_bytes(caption->name.data, caption->name.size);
}

static gboolean are_equal(const void *a, const void *b)
{
    return caption_compare(a, b) == 0;
}

void captions_init(struct captions *captions, struct allowance *allowance)
{
    *captions = (struct captions){.table = g_hash_table_new_full(hash, are_equal, g_free, NULL),
                                  .allowance = allowance};
}

void captions_release(struct captions *captions)
{
    g_hash_table_unref(captions->table);
}

static struct caption *find_caption(struct captions *captions, struct text name, bool is_unfinished)
{
    struct caption wanted = {text_cut(name, CAPTION_BYTES_MAX), is_unfinished, CAPTION_UNLISTED, 0,
                             captions};
    struct caption *caption = g_hash_table_lookup(captions->table, &wanted);
    if (caption == NULL) {
        (void)allowance_take(captions->allowance, CAPTION_OVERHEAD_BYTES + wanted.name.size);
        caption = g_malloc(sizeof *caption + wanted.name.size);
        *caption = wanted;
        if (wanted.name.size > 0) {
            caption->name.data = memcpy(caption + 1, wanted.name.data, wanted.name.size);
        }
        g_hash_table_add(captions->table, caption);
    }
    caption->references++;
    return caption;
}

struct caption *captions_get(struct captions *captions, const struct batch *batch, uint64_t type,
                             bool is_unfinished)
{
    struct recent_caption *recent = &captions->recent[type % CAPTIONS_RECENT];
    if (G_UNLIKELY(recent->caption == NULL || recent->type != type)) {
        struct text name = batch_string(batch, batch->dictionary->types[type]->name);
        caption_unref(recent->caption);
        *recent = (struct recent_caption){type, find_caption(captions, name, is_unfinished)};
    }
    recent->caption->references++;
    return recent->caption;
}

void captions_forget_types(struct captions *captions)
{
    for (size_t i = 0; i < CAPTIONS_RECENT; i++) {
        caption_unref(g_steal_pointer(&captions->recent[i].caption));
    }
}

void caption_free(struct caption *caption)
{
    caption->owner->allowance->bytes -= CAPTION_OVERHEAD_BYTES + caption->name.size;
    g_hash_table_remove(caption->owner->table, caption);
}
