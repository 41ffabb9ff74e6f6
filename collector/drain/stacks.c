#include "collector/drain/stacks.h"

#include "collector/drain/pool_modules.h"

#include <inttypes.h>

enum {
    /* What one stack may add to a batch before its last address, which with the record's other
     * fields leaves it within BATCH_EVENT_BYTES_MAX. */
    GROWTH_BYTES_MAX = 128 << 10,
    /* A reader refuses a stack whose text, with every repeat, comes to 1 MiB. */
    UNFOLDED_BYTES_MAX = 1000000,
    UNFOLDED_FRAME_BYTES = 16,
    ITEMS_MAX = 4096,
};

/* The frames that one address of the pool has become in this batch. */
struct expansion {
    uint32_t first; /* In `indexes`. */
    uint16_t count;
    uint16_t allocator_count; /* How many of them, from the innermost, are `operator new`. */
    uint32_t unfolded_bytes;
};

struct stacks {
    struct batch_builder *builder;
    const size_t *full_bytes;
    const struct pool_file *pool;
    GHashTable *by_frame; /* To an index in `expansions`, plus one. */
    GArray *expansions;
    GArray *indexes; /* Of the batch's frames. */
    uint32_t items[ITEMS_MAX];
};

struct stacks *stacks_new(struct batch_builder *builder, const size_t *full_bytes)
{
    struct stacks *stacks = g_new0(struct stacks, 1);
    stacks->builder = builder;
    stacks->full_bytes = full_bytes;
    stacks->by_frame = g_hash_table_new(NULL, NULL);
    stacks->expansions = g_array_new(false, false, sizeof(struct expansion));
    stacks->indexes = g_array_new(false, false, sizeof(uint32_t));
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    g_hash_table_unref(stacks->by_frame);
    g_array_unref(stacks->expansions);
    g_array_unref(stacks->indexes);
    g_free(stacks);
}

void stacks_begin(struct stacks *stacks, const struct pool_file *pool)
{
    stacks->pool = pool;
    g_hash_table_remove_all(stacks->by_frame);
    g_array_set_size(stacks->expansions, 0);
    g_array_set_size(stacks->indexes, 0);
}

/* For an address that no worker has named, or could. */
static char *name_for_now(const struct listed_module *listed, uint64_t address)
{
    if (listed == NULL || listed->path == NULL) {
        return g_strdup_printf("0x%" PRIx64, address);
    }
    const struct symbol_table *table = listed->source == NULL ? NULL : listed->source->table;
    char *name = symbol_table_find(table, address);
    if (name != NULL) {
        return name;
    }
    /* By its function's start, so that a profile of a stripped file still adds up by function. */
    const char *slash = strrchr(listed->path, '/');
    return g_strdup_printf("%s+0x%" PRIx64, slash == NULL ? listed->path : slash + 1,
                           symbol_table_find_start(table, address));
}

static void add_frame(struct stacks *stacks, struct expansion *expansion,
                      const struct listed_module *listed, uint64_t address,
                      const struct name_frame *named)
{
    g_autofree char *stand_in = named->function == NULL ? name_for_now(listed, address) : NULL;
    const char *function = named->function == NULL ? stand_in : named->function;
    struct event_frame frame = {
        .function = text_of(function),
        .file = text_of(named->file),
        .line = named->line,
        .module = text_of(listed == NULL ? NULL : listed->path),
        .build_id = text_of(listed == NULL ? NULL : listed->build_id.text),
        .address = address,
    };
    uint32_t index = batch_builder_frame(stacks->builder, &frame);
    g_array_append_val(stacks->indexes, index);
    expansion->count++;
    expansion->unfolded_bytes += UNFOLDED_FRAME_BYTES + frame.function.size + frame.file.size +
                                 frame.module.size + frame.build_id.size;
    if (g_str_has_prefix(function, "operator new")) {
        expansion->allocator_count = expansion->count;
    }
}

/* It has no address, so that a method is one frame however often it is compiled. */
static struct expansion expand_method(struct stacks *stacks, uint64_t offset)
{
    char text[POOL_NAME_BYTES_MAX];
    struct text name = pool_file_method_name(stacks->pool, offset, text);
    struct event_frame frame = {.function = name.size > 0 ? name : text_of("[unknown]")};
    uint32_t index = batch_builder_frame(stacks->builder, &frame);
    return (struct expansion){.first = g_array_append_val(stacks->indexes, index)->len - 1,
                              .count = 1,
                              .unfolded_bytes = UNFOLDED_FRAME_BYTES + frame.function.size};
}

static struct expansion expand(struct stacks *stacks, uint64_t frame)
{
    if (stacks->pool->dotnet != NULL && pool_frame_module(frame) == POOL_MODULE_OF_METHODS) {
        return expand_method(stacks, pool_frame_address(frame));
    }
    const struct listed_module *listed = NULL;
    uint64_t address = frame;
    if (stacks->pool->modules != NULL) {
        listed = pool_modules_find(stacks->pool->modules, pool_frame_module(frame));
        address = pool_frame_address(frame);
    }
    const struct name *name =
        listed == NULL || listed->source == NULL ? NULL : source_name(listed->source, address);
    struct expansion expansion = {.first = stacks->indexes->len};
    if (name == NULL) {
        add_frame(stacks, &expansion, listed, address, &(struct name_frame){0});
    }
    for (size_t i = 0; name != NULL && i < name->count; i++) {
        add_frame(stacks, &expansion, listed, address, &name->frames[i]);
    }
    return expansion;
}

/* NULL if it is new, and the batch has already grown to `batch_bytes_max`. */
static const struct expansion *look_up(struct stacks *stacks, uint64_t frame,
                                       size_t batch_bytes_max)
{
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(stacks->by_frame, GSIZE_TO_POINTER(frame)));
    if (number == 0) {
        if (batch_builder_bytes(stacks->builder) > batch_bytes_max) {
            return NULL;
        }
        struct expansion expansion = expand(stacks, frame);
        number = g_array_append_val(stacks->expansions, expansion)->len;
        g_hash_table_insert(stacks->by_frame, GSIZE_TO_POINTER(frame), GUINT_TO_POINTER(number));
    }
    return &g_array_index(stacks->expansions, struct expansion, number - 1);
}

bool stacks_add(struct stacks *stacks, struct text frames, bool is_allocation)
{
    size_t batch_bytes_max =
        batch_builder_bytes(stacks->builder) + MIN(GROWTH_BYTES_MAX, *stacks->full_bytes);
    size_t frame_count = frames.size / sizeof(uint64_t);
    size_t count = 0;
    size_t unfolded_bytes = 0;
    size_t taken = 0;
    for (; taken < frame_count; taken++) {
        uint64_t frame;
        memcpy(&frame, frames.data + taken * sizeof frame, sizeof frame);
        const struct expansion *expansion = look_up(stacks, frame, batch_bytes_max);
        if (expansion == NULL || count + expansion->count > ITEMS_MAX ||
            unfolded_bytes + expansion->unfolded_bytes > UNFOLDED_BYTES_MAX) {
            break;
        }
        unfolded_bytes += expansion->unfolded_bytes;
        bool skips = is_allocation && count == 0 && taken + 1 < frame_count;
        for (size_t i = skips ? expansion->allocator_count : 0; i < expansion->count; i++) {
            stacks->items[count++] = g_array_index(stacks->indexes, uint32_t, expansion->first + i);
        }
    }
    batch_builder_stack_of(stacks->builder, stacks->items, count);
    return taken == frame_count;
}
