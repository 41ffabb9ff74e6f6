#include "clients/sdk/spans.h"

#include "clients/sdk/naming.h"
#include "clients/sdk/trace_context.h"

__thread uint32_t tailrace_hidden_spans;

static uint32_t top_offset(const struct lane *lane)
{
    return atomic_load_explicit(&lane->slot->top, memory_order_relaxed);
}

static inline void push(struct lane *lane, struct pool_record *span, size_t bytes)
{
    uint32_t at = lane->stack_used;
    span->outer = top_offset(lane);
    span->hidden = tailrace_hidden_spans;
    lane->stack_used = at + pool_align(bytes);
    /* Released for a collector that reads the slot of a running program. */
    atomic_store_explicit(&lane->slot->top, at, memory_order_release);
}

static inline void pop(struct lane *lane, const struct pool_record *span, uint32_t at)
{
    atomic_store_explicit(&lane->slot->top, span->outer, memory_order_release);
    lane->stack_used = at;
    tailrace_hidden_spans = span->hidden;
}

/* How large the record at `at` may grow, having tried to make that `wanted` bytes. */
static inline size_t stack_room(struct lane *lane, uint32_t at, size_t wanted)
{
    if (at + wanted > lane->stack_limit && lane->stack_limit < POOL_SLOT_BYTES &&
        own_pool_reserve(lane->slot, POOL_SLOT_BYTES)) {
        lane->stack_limit = POOL_SLOT_BYTES;
    }
    return fields_least(lane->stack_limit - at, POOL_RECORD_BYTES_MAX);
}

/* Returns the span's offset, or 0 if it is hidden. */
__attribute__((always_inline)) static inline uint32_t begin(struct naming *naming)
{
    struct lane *lane = naming_enter(naming);
    if (lane == NULL) {
        tailrace_hidden_spans++;
        return 0;
    }
    uint32_t at = lane->stack_used;
    size_t wanted = sizeof(struct pool_record) + naming_bytes(naming) + FIELDS_IDS_BYTES;
    if (stack_room(lane, at, wanted) < wanted) {
        own_pool_count_loss(lane->pool, POOL_LOSS_TOO_DEEP, 1);
        tailrace_hidden_spans++;
        at = 0;
    } else {
        struct pool_record *span = lane_span_at(lane, at);
        naming_start_record(naming, span, POOL_SPAN, wanted);
        if (fields_is_traced(lane_top_span(lane))) {
            trace_inherit(lane, span);
        }
        span->ticks = pool_ticks(lane->pool->clock);
        push(lane, span, span->bytes);
    }
    lane_leave(lane);
    return at;
}

void tailrace_begin(const char *category, const char *name)
{
    struct naming naming = naming_of(category, name);
    begin(&naming);
}

/* Apart, so that the fast path sets up no stack frame for it. */
__attribute__((noinline)) static uint32_t begin_at_site(tailrace_site *site)
{
    return begin(&(struct naming){.site = site});
}

uint32_t tailrace_site_begin(tailrace_site *site)
{
    uint32_t id = site_id(site);
    struct lane *lane;
    if (__builtin_expect(id != 0 && lane_try_enter(&lane), 1)) {
        uint32_t at = lane->stack_used;
        struct pool_record *span = lane_span_at(lane, at);
        if (__builtin_expect(at + sizeof *span + FIELDS_IDS_BYTES <= lane->fast_stack_limit, 1)) {
            fields_start(span, POOL_SPAN, id);
            span->ticks = pool_counter_ticks();
            push(lane, span, sizeof *span);
            lane_set_idle(lane);
            return at;
        }
        lane_set_idle(lane);
    }
    return begin_at_site(site);
}

static inline void publish_with(struct pen *pen, struct pool_record *open, size_t bytes,
                                uint64_t end_ticks, uint8_t flags)
{
    struct pool_record *record = pen_record(pen);
    record->bytes = bytes;
    record->type = POOL_SPAN;
    record->flags = flags;
    record->site = open->site;
    record->ticks = open->ticks;
    record->value = end_ticks;
    fields_copy((char *)(record + 1), (const char *)(open + 1), bytes - sizeof *record);
    open->flags = flags | POOL_FLAG_ENDING;
    pen_publish(pen, bytes);
}

void spans_publish(struct lane *lane, struct pool_record *open, uint64_t end_ticks, uint8_t flags)
{
    size_t bytes = open->bytes;
    if (bytes < sizeof *open || bytes > POOL_RECORD_BYTES_MAX) {
        bytes = sizeof *open; /* Something else wrote to the pool. */
    }
    struct pen *pen = lane_take_pen(lane, bytes);
    if (pen != NULL) {
        publish_with(pen, open, bytes, end_ticks, open->flags | flags);
    }
}

static inline void end_top(struct lane *lane, uint8_t flags)
{
    uint64_t end_ticks = pool_ticks(lane->pool->clock);
    uint32_t at = top_offset(lane);
    struct pool_record *span = lane_span_at(lane, at);
    spans_publish(lane, span, end_ticks, flags);
    pop(lane, span, at);
    lane_return_pen(lane);
}

void spans_abandon_down_to(struct lane *lane, uint32_t kept)
{
    while (top_offset(lane) > kept) {
        end_top(lane, POOL_FLAG_UNFINISHED);
    }
}

/* Inner spans are still open after a longjmp past them, or a tailrace_begin() without its end. */
__attribute__((noinline)) static void end_scope(uint32_t token)
{
    struct lane *lane = lane_enter_existing();
    if (lane != NULL) {
        if (top_offset(lane) > token) {
            spans_abandon_down_to(lane, token);
        }
        if (top_offset(lane) == token) {
            end_top(lane, 0);
        }
        lane_leave(lane);
    }
}

void tailrace_site_end(uint32_t token)
{
    struct lane *lane;
    if (__builtin_expect(lane_try_enter(&lane), 1)) {
        struct pool_record *span = lane_span_at(lane, token);
        bool is_top_and_bare = lane->stack_used == token + sizeof *span;
        if (__builtin_expect(is_top_and_bare &&
                                 pen_used(&lane->pen) + sizeof *span <= lane->fast_page_limit,
                             1)) {
            publish_with(&lane->pen, span, sizeof *span, pool_counter_ticks(), span->flags);
            pop(lane, span, token);
            lane_set_idle(lane);
            return;
        }
        lane_set_idle(lane);
    }
    end_scope(token);
}

/* The innermost open span, or NULL if there is none or it is hidden. */
static struct pool_record *visible_span(const struct lane *lane)
{
    struct pool_record *span = lane == NULL ? NULL : lane_top_span(lane);
    return span != NULL && (int32_t)(tailrace_hidden_spans - span->hidden) <= 0 ? span : NULL;
}

void tailrace_end(void)
{
    struct lane *lane = lane_enter_existing();
    if (visible_span(lane) != NULL) {
        end_top(lane, 0);
    } else if (tailrace_hidden_spans > 0) {
        tailrace_hidden_spans--;
    }
    if (lane != NULL) {
        lane_leave(lane);
    }
}

/* Leaves the lane after the innermost span may have grown. */
static inline void leave_grown(struct lane *lane)
{
    const struct pool_record *span = lane_top_span(lane);
    if (span != NULL) {
        lane->stack_used = top_offset(lane) + pool_align(span->bytes);
    }
    lane_leave(lane);
}

__attribute__((always_inline)) static inline void set_attr(tailrace_attr attr)
{
    struct lane *lane = lane_enter_existing();
    if (lane == NULL) {
        return;
    }
    struct pool_record *span = visible_span(lane);
    if (span != NULL) {
        /* Every open span keeps room for its ids. */
        size_t wanted = span->bytes + fields_attr_bytes(&attr) + FIELDS_IDS_BYTES;
        fields_set_attr(span, stack_room(lane, top_offset(lane), wanted) - FIELDS_IDS_BYTES, &attr);
    }
    leave_grown(lane);
}

void tailrace_attr_add(tailrace_attr attr)
{
    set_attr(attr);
}

void tailrace_attr_int(const char *key, int64_t value)
{
    set_attr(tailrace_int(key, value));
}

void tailrace_attr_double(const char *key, double value)
{
    set_attr(tailrace_double(key, value));
}

void tailrace_attr_bool(const char *key, bool value)
{
    set_attr(tailrace_bool(key, value));
}

void tailrace_attr_str(const char *key, const char *value)
{
    set_attr(tailrace_str(key, value));
}

bool tailrace_traceparent_set(const char *traceparent)
{
    struct lane *lane = lane_enter_existing();
    if (lane == NULL) {
        return false;
    }
    struct pool_record *span = visible_span(lane);
    bool has_joined = span != NULL && trace_join(lane, span, traceparent);
    leave_grown(lane);
    return has_joined;
}

bool tailrace_traceparent_get(char out[TAILRACE_TRACEPARENT_SIZE])
{
    out[0] = '\0';
    struct lane *lane = lane_enter_existing();
    if (lane == NULL) {
        return false;
    }
    /* A hidden span has no id, so the call belongs to the recorded span around it. */
    struct pool_record *span = lane_top_span(lane);
    if (span != NULL) {
        trace_format(lane, span, out);
    }
    leave_grown(lane);
    return span != NULL;
}
