#include "collector/drain/note.h"

#include "collector/drain/watch.h"

enum {
    LEDGER_FIELDS = sizeof(struct pool_ledger) / sizeof(uint64_t),
    PAGE_FIELDS = 3,
};

struct note {
    GPtrArray *parts;
    struct arena *arena;
};

static void free_part(void *data)
{
    struct note_pool *part = data;
    g_array_unref(part->pages);
    g_free(part);
}

struct note *note_new(void)
{
    struct note *note = g_new(struct note, 1);
    note->parts = g_ptr_array_new_with_free_func(free_part);
    note->arena = arena_new(SIZE_MAX);
    return note;
}

void note_free(struct note *note)
{
    if (note != NULL) {
        g_ptr_array_unref(note->parts);
        arena_free(note->arena);
        g_free(note);
    }
}

struct note_pool *note_pool(struct note *note, struct pool_file *pool)
{
    struct note_pool *last =
        note->parts->len == 0 ? NULL : note->parts->pdata[note->parts->len - 1];
    if (last != NULL && last->pool == pool) {
        return last;
    }
    struct note_pool *part = g_new0(struct note_pool, 1);
    part->pool = pool;
    part->pages = g_array_new(false, false, sizeof(uint64_t));
    if (pool->header != NULL) {
        part->ledger = pool->header->ledger;
    }
    g_ptr_array_add(note->parts, part);
    return part;
}

void note_page(struct note_pool *part, struct page_lease lease, uint64_t offset)
{
    uint64_t fields[PAGE_FIELDS] = {lease.page, lease.lease, offset};
    g_array_append_vals(part->pages, fields, PAGE_FIELDS);
}

Tailrace__Note *note_message(struct note *note)
{
    arena_reset(note->arena);
    Tailrace__Note *message = arena_alloc(note->arena, sizeof *message);
    tailrace__note__init(message);
    message->n_pools = note->parts->len;
    message->pools = arena_alloc(note->arena, message->n_pools * sizeof *message->pools);
    for (size_t i = 0; i < message->n_pools; i++) {
        struct note_pool *part = note->parts->pdata[i];
        Tailrace__Note__Pool *entry = arena_alloc(note->arena, sizeof *entry);
        tailrace__note__pool__init(entry);
        MESSAGE_SET(entry, id, part->pool->id);
        entry->n_ledger = LEDGER_FIELDS;
        entry->ledger = (uint64_t *)&part->ledger;
        entry->n_pages = part->pages->len;
        entry->pages = (uint64_t *)part->pages->data;
        message->pools[i] = entry;
    }
    return message;
}

static void apply(struct pool_file *pool, const struct pool_ledger *noted, const uint64_t *pages,
                  size_t page_fields)
{
    if (pool->header == NULL) {
        return;
    }
    struct pool_ledger *ledger = &pool->header->ledger;
    ledger->started = MAX(ledger->started, noted->started);
    ledger->open_spans = MAX(ledger->open_spans, noted->open_spans);
    ledger->alive_ticks = MAX(ledger->alive_ticks, noted->alive_ticks);
    for (int cause = 0; cause < POOL_LOSSES; cause++) {
        ledger->reported[cause] = MAX(ledger->reported[cause], noted->reported[cause]);
    }
    if (noted->ended == POOL_MAGIC) {
        ledger->ended = POOL_MAGIC;
    }
    for (size_t at = 0; at + PAGE_FIELDS <= page_fields; at += PAGE_FIELDS) {
        pages_advance(pool, (struct page_lease){pages[at], pages[at + 1]}, pages[at + 2]);
    }
    pages_announce_freed(pool);
}

void note_apply(struct note *note)
{
    for (guint i = 0; i < note->parts->len; i++) {
        struct note_pool *part = note->parts->pdata[i];
        apply(part->pool, &part->ledger, (const uint64_t *)part->pages->data, part->pages->len);
        part->pool->events += part->events;
        part->pool->is_done |= part->is_done;
        watch_spooled(part->pool->watch);
    }
    note_drop(note);
}

void note_drop(struct note *note)
{
    g_ptr_array_set_size(note->parts, 0);
}

void note_apply_again(const Tailrace__Note *message, GHashTable *pools_by_id)
{
    for (size_t i = 0; i < message->n_pools; i++) {
        const Tailrace__Note__Pool *entry = message->pools[i];
        struct pool_file *pool = g_hash_table_lookup(pools_by_id, &entry->id);
        if (pool != NULL && entry->n_ledger >= LEDGER_FIELDS) {
            apply(pool, (const struct pool_ledger *)entry->ledger, entry->pages, entry->n_pages);
        }
    }
}
