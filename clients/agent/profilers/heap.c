#include "clients/agent/profilers/heap.h"

#include "clients/agent/agent.h"
#include "clients/agent/switches.h"
#include "clients/sdk/bitmap.h"

#include <sys/mman.h>

enum {
    BUCKETS = 1 << HEAP_BUCKET_BITS,
    BUCKET_PLACES = 12,
    BLOCKS = 16384,
    BLOCKS_PER_DOUBLING = 1024, /* Once half of them are in use. */
};

/* Each takes a page, and only while it is or was in use. */
struct heap_block {
    _Alignas(POOL_PAGE_BYTES) struct draft draft;
    int64_t weight;
};

/* Only the thread that owns an allocation adds it or takes it, so threads meet only over a place.
 */
struct bucket {
    _Alignas(128) _Atomic(const void *) addresses[BUCKET_PLACES];
    uint16_t blocks[BUCKET_PLACES];
};

/* Zeroed by fork. */
struct heap_table {
    _Atomic uint8_t counts[BUCKETS];
    _Atomic unsigned live;
    _Atomic uint64_t taken[BLOCKS / 64];
    struct bucket buckets[BUCKETS];
    struct heap_block blocks[BLOCKS];
};

static _Atomic(struct heap_table *) table;

_Atomic(_Atomic uint8_t *) heap_counts;

bool heap_start(void)
{
    struct heap_table *fresh = table == NULL ? agent_process_memory(sizeof *fresh) : NULL;
    struct heap_table *none = NULL;
    if (fresh != NULL && !atomic_compare_exchange_strong(&table, &none, fresh)) {
        (void)munmap(fresh, sizeof *fresh);
    }
    if (table == NULL) {
        return false;
    }
    /* Pairs with the load in heap_may_have(). */
    atomic_store(&heap_counts, table->counts);
    return true;
}

unsigned heap_crowding(void)
{
    unsigned live = agent_runs(POOL_PROFILER_HEAP) ? atomic_load(&table->live) : 0;
    return live < BLOCKS / 2 ? 0 : 1 + (live - BLOCKS / 2) / BLOCKS_PER_DOUBLING;
}

static struct heap_block *new_block(void)
{
    int number = bitmap_take(table->taken, BLOCKS);
    if (number < 0) {
        return NULL;
    }
    atomic_fetch_add(&table->live, 1);
    return &table->blocks[number];
}

static void free_block(struct heap_block *block)
{
    atomic_fetch_sub(&table->live, 1);
    bitmap_release(table->taken, (int)(block - table->blocks));
}

static bool insert(struct heap_block *block, const void *address)
{
    size_t index = heap_bucket_of(address);
    struct bucket *bucket = &table->buckets[index];
    for (int place = 0; place < BUCKET_PLACES; place++) {
        const void *none = NULL;
        if (atomic_compare_exchange_strong(&bucket->addresses[place], &none, address)) {
            bucket->blocks[place] = block - table->blocks;
            atomic_fetch_add(&table->counts[index], 1);
            return true;
        }
    }
    return false;
}

struct heap_block *heap_take(const void *address)
{
    if (address == NULL || !heap_may_have(address)) {
        return NULL;
    }
    size_t index = heap_bucket_of(address);
    struct bucket *bucket = &table->buckets[index];
    for (int place = 0; place < BUCKET_PLACES; place++) {
        if (atomic_load(&bucket->addresses[place]) == address) {
            struct heap_block *block = &table->blocks[bucket->blocks[place]];
            atomic_store(&bucket->addresses[place], NULL);
            atomic_fetch_sub(&table->counts[index], 1);
            return block;
        }
    }
    return NULL;
}

static void publish_free(struct desk *desk, const struct heap_block *block)
{
    sample_publish(desk, &block->draft,
                   &(struct weight){.profiler = POOL_PROFILER_HEAP, .value = -block->weight});
}

void heap_add(struct desk *desk, const void *address, const struct weight *weight)
{
    /* One that is still there was freed by a function that the agent does not define. */
    struct heap_block *block = heap_take(address);
    if (block != NULL) {
        publish_free(desk, block);
    } else {
        block = new_block();
    }
    if (block == NULL || !insert(block, address)) {
        own_pool_count_loss(desk->pool, POOL_LOSS_HEAP_TABLE_FULL, 1);
    } else if (sample_publish(desk, &desk->draft, weight)) {
        sample_copy_draft(&block->draft, &desk->draft);
        block->weight = weight->value;
        return;
    }
    if (block != NULL) {
        heap_take(address);
        free_block(block);
    }
}

void heap_release(struct heap_block *block)
{
    if (block == NULL) {
        return;
    }
    switches_look();
    struct guard guard;
    if (agent_runs(POOL_PROFILER_HEAP) && guard_enter(&guard)) {
        struct desk *desk = sample_take_desk();
        if (desk != NULL) {
            publish_free(desk, block);
            sample_return_desk(desk);
        }
        guard_leave(&guard);
    }
    free_block(block);
}

void heap_put_back(struct heap_block *block, const void *address)
{
    if (!insert(block, address)) {
        heap_release(block);
    }
}
