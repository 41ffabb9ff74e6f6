/* Reads the events of a batch as rows. */
#include "proto/batch_message.h"

/* A counting sort of all attribute values by row. */
static void index_cells(struct batch *batch)
{
    struct batch_storage *storage = batch->storage;
    g_array_set_size(storage->first_cell, 0);
    g_array_set_size(storage->first_cell, batch->count + 2);
    uint32_t *first = &g_array_index(storage->first_cell, uint32_t, 0);
    for (size_t attr = 0; attr < batch->attr_count; attr++) {
        for (uint32_t i = 0; i < batch->attrs[attr].count; i++) {
            first[batch->attrs[attr].rows[i] + 2]++;
        }
    }
    for (uint32_t row = 0; row < batch->count; row++) {
        first[row + 2] += first[row + 1];
    }
    g_array_set_size(storage->cells, first[batch->count + 1] + 1);
    for (uint32_t attr = 0; attr < batch->attr_count; attr++) {
        for (uint32_t i = 0; i < batch->attrs[attr].count; i++) {
            uint32_t at = first[batch->attrs[attr].rows[i] + 1]++;
            g_array_index(storage->cells, struct batch_cell, at) = (struct batch_cell){attr, i};
        }
    }
    storage->has_cells = true;
}

const struct batch_cell *batch_row_cells(struct batch *batch, uint32_t row, size_t *count)
{
    struct batch_storage *storage = batch->storage;
    if (!storage->has_cells) {
        index_cells(batch);
    }
    const uint32_t *first = &g_array_index(storage->first_cell, uint32_t, row);
    *count = first[1] - first[0];
    return &g_array_index(storage->cells, struct batch_cell, first[0]);
}

void batch_read_type(const struct batch *batch, uint64_t index, struct event *event)
{
    const Tailrace__Dictionary__Type *type = batch->dictionary->types[index];
    event->kind = (enum event_kind)type->kind;
    event->name = batch_string(batch, type->name);
    event->category = batch_string(batch, type->category);
    event->has_dur = type->has_dur;
    event->value.type = (enum value_type)type->value;
    event->unit = batch_string(batch, type->unit);
    event->unfinished = type->unfinished;
    event->flight = type->flight;
}

void batch_read_thread(const struct batch *batch, uint64_t index, struct event *event)
{
    const Tailrace__Dictionary__Thread *thread = batch->dictionary->threads[index];
    event->has_tid = thread->has_tid;
    event->tid = thread->tid;
    event->thread = batch_string(batch, thread->name);
}

static void read_process(struct batch *batch, uint64_t index, struct event_process *out)
{
    const Tailrace__Dictionary__Process *process = batch->dictionary->processes[index];
    size_t count = process->n_labels / 2;
    struct event_label *labels = arena_alloc(batch->storage->event_arena, count * sizeof *labels);
    for (size_t i = 0; i < count; i++) {
        labels[i].key = batch_string(batch, process->labels[2 * i]);
        labels[i].value = batch_string(batch, process->labels[2 * i + 1]);
    }
    *out = (struct event_process){
        .host = batch_string(batch, process->host),
        .service = batch_string(batch, process->service),
        .has_pid = process->has_pid,
        .pid = process->pid,
        .id = process->id,
        .labels = labels,
        .label_count = count,
    };
}

static void read_attrs(struct batch *batch, uint32_t row, struct event *event)
{
    const struct batch_cell *cells = batch_row_cells(batch, row, &event->attr_count);
    struct event_attr *attrs =
        arena_alloc(batch->storage->event_arena, event->attr_count * sizeof *attrs);
    for (size_t i = 0; i < event->attr_count; i++) {
        const struct batch_attr *attr = &batch->attrs[cells[i].attr];
        uint64_t bits = attr->values[cells[i].index];
        attrs[i].key = batch_string(batch, attr->key);
        attrs[i].value = (struct value){.type = attr->type, .bits = bits};
        if (attr->type == VALUE_STRING) {
            attrs[i].value.string = batch_string(batch, bits);
        }
    }
    event->attrs = attrs;
}

struct event_frame batch_frame(const struct batch *batch, uint64_t index)
{
    const Tailrace__Dictionary__Frame *frame = batch->dictionary->frames[index];
    return (struct event_frame){
        .function = batch_string(batch, frame->function),
        .file = batch_string(batch, frame->file),
        .module = batch_string(batch, frame->module),
        .build_id = batch_string(batch, frame->build_id),
        .line = frame->line,
        .address = frame->address,
    };
}

static void read_stack(struct batch *batch, uint64_t index, struct event *event)
{
    const Tailrace__Dictionary__List *stack = batch->dictionary->stacks[index];
    struct event_frame *frames =
        arena_alloc(batch->storage->event_arena, stack->n_items * sizeof *frames);
    for (size_t i = 0; i < stack->n_items; i++) {
        frames[i] = batch_frame(batch, stack->items[i]);
    }
    event->frames = frames;
    event->frame_count = stack->n_items;
}

static void read_spans(struct batch *batch, uint64_t index, struct event *event)
{
    const Tailrace__Dictionary__List *list = batch->dictionary->span_lists[index];
    struct text *spans = arena_alloc(batch->storage->event_arena, list->n_items * sizeof *spans);
    for (size_t i = 0; i < list->n_items; i++) {
        spans[i] = batch_string(batch, list->items[i]);
    }
    event->spans = spans;
    event->span_count = list->n_items;
}

void batch_read_process(struct batch *batch, uint64_t index, struct event_process *process)
{
    arena_reset(batch->storage->event_arena);
    read_process(batch, index, process);
}

void batch_read_spans(struct batch *batch, uint64_t index, struct event *event)
{
    arena_reset(batch->storage->event_arena);
    read_spans(batch, index, event);
}

void batch_read_event(struct batch *batch, uint32_t row, struct event *event)
{
    const uint64_t *const *columns = batch->columns;
    *event = (struct event){
        .time_ns = (int64_t)columns[BATCH_TIME][row],
        .dur_ns = (int64_t)columns[BATCH_DUR][row],
        .value = {.bits = columns[BATCH_VALUE][row]},
        .trace_high = columns[BATCH_TRACE_HIGH][row],
        .trace_low = columns[BATCH_TRACE_LOW][row],
        .id = columns[BATCH_ID][row],
        .parent = columns[BATCH_PARENT][row],
    };
    uint64_t thread = columns[BATCH_THREAD][row];
    arena_reset(batch->storage->event_arena);
    batch_read_type(batch, columns[BATCH_TYPE][row], event);
    batch_read_thread(batch, thread, event);
    read_process(batch, batch->dictionary->threads[thread]->process, &event->process);
    read_attrs(batch, row, event);
    read_stack(batch, columns[BATCH_STACK][row], event);
    read_spans(batch, columns[BATCH_SPANS][row], event);
}
