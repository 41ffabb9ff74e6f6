#include "clients/agent/spans.h"

#include "clients/agent/shared_pool.h"

static __thread struct {
    const struct pool_header *pool;
    const struct pool_slot *slot;
    /* Of the agent's pool at the time. After a fork that is another, and the two above are gone. */
    _Atomic uint64_t pool_id;
} shown;

void spans_show_slot(const struct pool_header *pool, const struct pool_slot *slot)
{
    const struct own_pool *ours = shared_pool_peek();
    atomic_store(&shown.pool_id, 0);
    shown.pool = pool;
    shown.slot = slot;
    atomic_store(&shown.pool_id, ours == NULL ? 0 : ours->id);
}

static const struct pool_slot *shown_slot(void)
{
    const struct own_pool *ours = shared_pool_peek();
    return ours != NULL && ours->id == atomic_load(&shown.pool_id) ? shown.slot : NULL;
}

static struct slice name_of(const struct pool_record *span)
{
    if (span->site == 0 || span->site >= POOL_SITES) {
        return fields_find(span, POOL_FIELD_NAME);
    }
    const char *base = (const char *)shown.pool;
    uint32_t offset = ((const uint32_t *)(base + POOL_SITES_AT))[span->site];
    const struct pool_name *name = (const void *)(base + POOL_NAMES_AT + offset % POOL_NAMES_BYTES);
    return (struct slice){name->text + name->category_bytes, name->name_bytes};
}

void spans_describe(struct pool_record *sample, size_t room)
{
    const struct pool_slot *slot = shown_slot();
    uint32_t at = slot == NULL ? 0 : atomic_load_explicit(&slot->top, memory_order_acquire);
    /* Each lies before the one inside it. */
    for (uint32_t inner = POOL_SLOT_BYTES; at != 0 && at < inner;) {
        const struct pool_record *span = (const void *)((const char *)slot + at);
        struct pool_ids ids;
        if (inner == POOL_SLOT_BYTES && (size_t)sample->bytes + FIELDS_IDS_BYTES <= room &&
            fields_get_ids(span, &ids)) {
            ids.parent = ids.id;
            ids.id = 0;
            fields_set_ids(sample, &ids);
        }
        fields_add(sample, room, POOL_FIELD_SPAN, slice_of(NULL), name_of(span));
        inner = at;
        at = span->outer;
    }
}

struct slice spans_thread_name(void)
{
    const struct pool_slot *slot = shown_slot();
    return slot == NULL ? slice_of(NULL)
                        : fields_find((const struct pool_record *)slot->thread, POOL_FIELD_NAME);
}
