/* Spans that any thread may end. Each lies in a cell of the pool while it is open. Its handle is
 * the cell's number and a ticket, so that a stale handle, or a parent's after fork, does nothing.
 */
#include "clients/sdk/naming.h"
#include "clients/sdk/process.h"
#include "clients/sdk/spans.h"
#include "clients/sdk/trace_context.h"

enum {
    /* Room for the ids is kept back. */
    CELL_ROOM = POOL_CELL_BYTES - sizeof(struct pool_cell) - FIELDS_IDS_BYTES,
};

static struct pool_cell *cell_at(const struct own_pool *pool, uint32_t number)
{
    return (struct pool_cell *)(pool->cells.base + (size_t)number * POOL_CELL_BYTES);
}

static struct pool_record *cell_span(struct pool_cell *cell)
{
    return (struct pool_record *)(cell + 1);
}

/* Returns the cell's number, or -1 after counting the loss. */
static int take_cell(struct process_state *state, struct own_pool *pool)
{
    int number = bitmap_take(state->cells_taken, POOL_CELLS);
    if (number < 0) {
        own_pool_count_loss(pool, POOL_LOSS_TOO_MANY_SPANS, 1);
        return -1;
    }
    if (!region_reserve(&pool->cells, (uint64_t)(number + 1) * POOL_CELL_BYTES)) {
        bitmap_release(state->cells_taken, number);
        own_pool_count_loss(pool, POOL_LOSS_RUN_DIR_FULL, 1);
        return -1;
    }
    own_pool_announce(&pool->header->cell_count, number + 1);
    return number;
}

tailrace_span tailrace_span_start(const char *category, const char *name, const char *traceparent)
{
    struct naming naming = naming_of(category, name);
    struct lane *lane = naming_enter(&naming);
    if (lane == NULL) {
        return 0;
    }
    struct process_state *state = &process_get()->state;
    tailrace_span handle = 0;
    int number = take_cell(state, lane->pool);
    if (number >= 0) {
        struct pool_cell *cell = cell_at(lane->pool, number);
        struct pool_record *span = cell_span(cell);
        naming_start_record(&naming, span, POOL_SPAN, CELL_ROOM);
        span->flags |= POOL_FLAG_ASYNC;
        if (traceparent == NULL) {
            trace_inherit(lane, span);
        } else {
            trace_join(lane, span, traceparent);
        }
        span->ticks = pool_ticks(lane->pool->clock);
        cell->tid = ((const struct pool_record *)lane->slot->thread)->site;
        atomic_store_explicit(&cell->is_open, 1, memory_order_release);

        uint32_t ticket = (uint32_t)lane_random_id(lane) | 1;
        atomic_store_explicit(&state->cell_tickets[number], ticket, memory_order_release);
        handle = (uint64_t)ticket << 32 | (uint32_t)number;
    }
    lane_leave(lane);
    return handle;
}

/* NULL unless the span is open. With `is_last_use`, one caller alone gets the cell. */
static struct pool_cell *find_cell(tailrace_span handle, bool is_last_use)
{
    struct process *process = process_get();
    uint32_t number = (uint32_t)handle;
    uint32_t ticket = (uint32_t)(handle >> 32);
    if (process == NULL || number >= POOL_CELLS || ticket == 0) {
        return NULL;
    }
    _Atomic uint32_t *current = &process->state.cell_tickets[number];
    bool is_open = is_last_use ? atomic_compare_exchange_strong(current, &ticket, 0)
                               : atomic_load(current) == ticket;
    return is_open ? cell_at(atomic_load(&process->state.pool), number) : NULL;
}

void tailrace_span_attr(tailrace_span span, tailrace_attr attr)
{
    struct pool_cell *cell = find_cell(span, false);
    if (cell != NULL) {
        fields_set_attr(cell_span(cell), CELL_ROOM, &attr);
    }
}

bool tailrace_span_traceparent(tailrace_span span, char out[TAILRACE_TRACEPARENT_SIZE])
{
    out[0] = '\0';
    enum pool_loss cause = POOL_LOSS_NO_POOL;
    struct pool_cell *cell = find_cell(span, false);
    struct lane *lane = cell == NULL ? NULL : lane_enter(&cause);
    if (lane == NULL) {
        return false;
    }
    trace_format(lane, cell_span(cell), out);
    lane_leave(lane);
    return true;
}

void tailrace_span_end(tailrace_span span)
{
    struct pool_cell *cell = find_cell(span, true);
    if (cell == NULL) {
        return;
    }
    enum pool_loss cause = POOL_LOSS_NO_POOL;
    struct lane *lane = lane_enter(&cause);
    if (lane == NULL) {
        process_count_loss(cause);
    } else {
        spans_publish(lane, cell_span(cell), pool_ticks(lane->pool->clock), 0);
    }
    atomic_store_explicit(&cell->is_open, 0, memory_order_release);
    bitmap_release(process_get()->state.cells_taken, (int)(uint32_t)span);
    if (lane != NULL) {
        lane_leave(lane);
    }
}
