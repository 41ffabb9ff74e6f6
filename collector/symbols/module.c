#include "collector/symbols/module.h"

enum {
    ALLOCATION_BYTES = 24 /* Roughly what the allocator and a hash table add. */
};

struct build_id build_id_of(const void *bytes, size_t size)
{
    struct build_id id = {.size = MIN(size, sizeof id.bytes)};
    if (id.size > 0) {
        memcpy(id.bytes, bytes, id.size);
    }
    return id;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

struct build_id_text build_id_format(const struct build_id *id)
{
    struct build_id_text hex = {0};
    for (size_t i = 0; i < id->size; i++) {
        g_snprintf(hex.text + 2 * i, sizeof "00", "%02x", id->bytes[i]);
    }
    return hex;
}

struct name *name_new(const struct name_frame *frames, size_t count)
{
    struct name *name = g_malloc(sizeof *name + count * sizeof *frames);
    name->count = count;
    memcpy(name->frames, frames, count * sizeof *frames);
    return name;
}

void name_free(struct name *name)
{
    for (size_t i = 0; name != NULL && i < name->count; i++) {
        g_free(name->frames[i].function);
        g_free(name->frames[i].file);
    }
    g_free(name);
}

static size_t text_bytes(const char *text)
{
    return text == NULL ? 0 : strlen(text) + ALLOCATION_BYTES;
}

size_t name_bytes(const struct name *name)
{
    size_t bytes = sizeof *name + name->count * sizeof *name->frames + 2 * ALLOCATION_BYTES;
    for (size_t i = 0; i < name->count; i++) {
        bytes += text_bytes(name->frames[i].function) + text_bytes(name->frames[i].file);
    }
    return bytes;
}

char *name_copy_text(const char *text, size_t size)
{
    g_autofree char *valid = g_utf8_make_valid(text, (gssize)MIN(size, NAME_BYTES_MAX + 1));
    if (strlen(valid) <= NAME_BYTES_MAX) {
        return g_steal_pointer(&valid);
    }
    const char *end = g_utf8_find_prev_char(valid, valid + NAME_BYTES_MAX - 2);
    return g_strdup_printf("%.*s...", (int)(end - valid), valid);
}
