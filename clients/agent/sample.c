#include "clients/agent/sample.h"

#include "clients/agent/agent.h"
#include "clients/agent/shared_pool.h"
#include "clients/agent/spans.h"
#include "clients/agent/walk/walk.h"
#include "clients/sdk/bitmap.h"
#include "clients/sdk/mix.h"

#include <sys/prctl.h>
#include <unistd.h>

enum {
    DESKS = 256,
    KERNEL_NAME_BYTES = 16,
    WEIGHT_BYTES_MAX = 48, /* The fields that sample_publish() adds. */
    DRAFT_BYTES_MAX = POOL_RECORD_BYTES_MAX - WEIGHT_BYTES_MAX,
};

/* Zeroed by fork. */
static struct {
    _Atomic uint64_t taken[DESKS / 64];
    struct pen pens[DESKS];
    struct desk desks[DESKS];
} * office;

bool sample_start(void)
{
    office = agent_process_memory(sizeof *office);
    return office != NULL;
}

struct desk *sample_take_desk(void)
{
    struct own_pool *pool = shared_pool_get();
    if (pool == NULL) {
        shared_pool_count_missed();
        return NULL;
    }
    int number = bitmap_take(office->taken, DESKS);
    if (number < 0) {
        own_pool_count_loss(pool, POOL_LOSS_TOO_MANY_THREADS, 1);
        return NULL;
    }
    struct desk *desk = &office->desks[number];
    desk->pen = &office->pens[number];
    desk->pool = pool;
    return desk;
}

void sample_return_desk(struct desk *desk)
{
    /* Only the first keep their pages, so that idle desks cannot pin a small pool. */
    int number = (int)(desk - office->desks);
    if ((uint64_t)number >= desk->pool->block_count * POOL_PAGES_PER_BLOCK / 8) {
        pen_close(desk->pen);
    }
    bitmap_release(office->taken, number);
}

static void draft_thread(struct pool_record *thread)
{
    char kernel_name[KERNEL_NAME_BYTES] = {0};
    struct slice name = slice_cut(spans_thread_name(), POOL_THREAD_NAME_BYTES_MAX);
    if (name.size == 0 && prctl(PR_GET_NAME, kernel_name) == 0) {
        name = slice_of(kernel_name);
    }
    fields_start(thread, POOL_THREAD, (uint32_t)gettid());
    thread->ticks = 0;
    fields_append(thread, POOL_FIELD_NAME, slice_of(NULL), name);
}

static void draft_stack(struct own_pool *pool, struct pool_record *record,
                        const struct origin *origin)
{
    struct pool_field field = {.tag = POOL_FIELD_STACK};
    char *at = (char *)record + record->bytes;
    struct walk_result stack = walk_stack(pool, origin->context, origin->leaf, at + sizeof field);
    field.value_bytes = stack.frames * sizeof(uint64_t);
    memcpy(at, &field, sizeof field);
    record->bytes += sizeof field + field.value_bytes;
    record->flags |= stack.is_whole ? 0 : POOL_FLAG_PARTIAL_STACK;
}

void sample_draft(struct desk *desk, const struct origin *origin)
{
    draft_thread((struct pool_record *)desk->draft.thread);
    struct pool_record *record = (struct pool_record *)desk->draft.record;
    fields_start(record, POOL_SAMPLE, 0);
    draft_stack(desk->pool, record, origin);
    if (origin->cxx_type != NULL) {
        fields_add(record, DRAFT_BYTES_MAX, POOL_FIELD_CXX_TYPE, slice_of("type"),
                   slice_of(origin->cxx_type));
    }
    spans_describe(record, DRAFT_BYTES_MAX);
    for (size_t i = 0; i < origin->attr_count; i++) {
        fields_add_attr(record, DRAFT_BYTES_MAX, &origin->attrs[i]);
    }
}

void sample_copy_draft(struct draft *to, const struct draft *from)
{
    memcpy(to, from,
           offsetof(struct draft, record) + ((const struct pool_record *)from->record)->bytes);
}

/* The same for the same thread under the same name, so that a page names it only once. */
static uint64_t author_of(const struct pool_record *thread)
{
    uint64_t hash = thread->site;
    for (size_t at = pool_fixed_bytes(POOL_THREAD); at < thread->bytes; at++) {
        hash = mix(hash) + ((const unsigned char *)thread)[at];
    }
    return mix(hash) | 1;
}

static void add_weight(struct pool_record *record, const struct weight *weight, uint64_t now_ticks)
{
    struct slice none = slice_of(NULL);
    record->value = (uint64_t)weight->value;
    record->ticks = weight->wait_ticks != 0 ? weight->start_ticks : now_ticks;
    fields_append(record, POOL_FIELD_NAME, none, slice_of(pool_profiler_name(weight->profiler)));
    fields_append(record, POOL_FIELD_UNIT, none, slice_of(pool_profiler_unit(weight->profiler)));
    if (weight->wait_ticks != 0) {
        fields_append(record, POOL_FIELD_DURATION, none,
                      (struct slice){(const char *)&weight->wait_ticks, sizeof weight->wait_ticks});
    }
}

static void count(struct own_pool *pool, const struct pool_record *record,
                  const struct weight *weight)
{
    struct pool_profiler_report *report = &shared_pool_profile(pool)->reports[weight->profiler];
    atomic_fetch_add(&report->samples, 1);
    if ((record->flags & POOL_FLAG_PARTIAL_STACK) != 0) {
        atomic_fetch_add(&report->failed_walks, 1);
    }
    if (weight->is_thinned) {
        atomic_fetch_add(&report->thinned, 1);
    }
}

bool sample_publish(struct desk *desk, const struct draft *draft, const struct weight *weight)
{
    const struct pool_record *thread = (const struct pool_record *)draft->thread;
    const struct pool_record *drafted = (const struct pool_record *)draft->record;
    count(desk->pool, drafted, weight);
    enum pool_loss cause = POOL_LOSS_POOL_FULL;
    if (!pen_make_room(desk->pen, desk->pool, author_of(thread), thread,
                       drafted->bytes + WEIGHT_BYTES_MAX, &cause)) {
        own_pool_count_loss(desk->pool, cause, 1);
        return false;
    }
    struct pool_record *record = memcpy(pen_record(desk->pen), drafted, drafted->bytes);
    add_weight(record, weight, pool_ticks(desk->pool->clock));
    pen_publish(desk->pen, record->bytes);
    return true;
}

void sample_record(const struct origin *origin, const struct weight *weight)
{
    struct guard guard;
    bool has_entered = guard_enter(&guard);
    struct desk *desk = sample_take_desk();
    if (desk != NULL) {
        sample_draft(desk, origin);
        sample_publish(desk, &desk->draft, weight);
        sample_return_desk(desk);
    }
    if (has_entered) {
        guard_leave(&guard);
    }
}
