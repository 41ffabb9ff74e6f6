#include "proto/batch.h"

#include "common/base/vector.h"
#include "proto/batch_message.h"
#include "proto/column.h"

enum {
    DECODED_BYTES_MAX = 64 << 20
};

struct batch_storage {
    struct arena *arena;
    struct column_codec *codec;

    /* Row r's cells are cells[first_cell[r]] up to cells[first_cell[r + 1]]. */
    bool has_cells;
    GArray *first_cell;
    GArray *cells;

    struct arena *event_arena;
};

const uint64_t *batch_zeros(void)
{
    /* Not const, so that it takes no room in the executable. */
    static uint64_t zeros[BATCH_EVENTS_MAX];
    return zeros;
}

struct batch *batch_new(void)
{
    struct batch *batch = g_new0(struct batch, 1);
    batch->storage = g_new(struct batch_storage, 1);
    *batch->storage = (struct batch_storage){
        .arena = arena_new(DECODED_BYTES_MAX),
        .codec = column_codec_new(),
        .first_cell = g_array_new(false, true, sizeof(uint32_t)),
        .cells = g_array_new(false, false, sizeof(struct batch_cell)),
        .event_arena = arena_new(SIZE_MAX),
    };
    return batch;
}

void batch_free(struct batch *batch)
{
    if (batch == NULL) {
        return;
    }
    arena_free(batch->storage->arena);
    column_codec_free(batch->storage->codec);
    g_array_unref(batch->storage->first_cell);
    g_array_unref(batch->storage->cells);
    arena_free(batch->storage->event_arena);
    g_free(batch->storage);
    g_free(batch);
}

VECTORISED static void find_time_range(const uint64_t *times, size_t count,
                                       struct batch_summary *summary)
{
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = INT64_MIN;
    for (size_t row = 0; row < count; row++) {
        first_ns = MIN(first_ns, (int64_t)times[row]);
        last_ns = MAX(last_ns, (int64_t)times[row]);
    }
    summary->first_ns = first_ns;
    summary->last_ns = last_ns;
}

struct batch_summary batch_summarise(const struct batch *batch)
{
    struct batch_summary summary = {.events = batch->count, .tally = batch->count};
    find_time_range(batch->columns[BATCH_TIME], batch->count, &summary);
    bool has_losses = false;
    for (size_t i = 0; i < batch->dictionary->n_types; i++) {
        has_losses |= batch->dictionary->types[i]->kind == TAILRACE__KIND__KIND_LOSS;
    }
    for (uint32_t row = 0; has_losses && row < batch->count; row++) {
        const Tailrace__Dictionary__Type *type =
            batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
        int64_t value = (int64_t)batch->columns[BATCH_VALUE][row];
        if (type->kind == TAILRACE__KIND__KIND_LOSS) {
            summary.tally--;
            summary.lost += type->value == TAILRACE__VALUE_TYPE__VALUE_INT ? MAX(value, 0) : 0;
        }
    }
    summary.tally += summary.lost;
    return summary;
}

/* NULL if it is malformed. */
static const uint64_t *decode_column(struct batch_storage *storage, const Tailrace__Column *column,
                                     size_t count)
{
    if (column == NULL || (column->width == 0 && column->origin == 0)) {
        return batch_zeros();
    }
    uint64_t *values = arena_alloc(storage->arena, count * sizeof *values);
    return values != NULL && column_decode(storage->codec, column, values, count) ? values : NULL;
}

static const uint64_t *first_rows(struct batch_storage *storage, size_t count)
{
    uint64_t *rows = arena_alloc(storage->arena, count * sizeof *rows);
    for (size_t row = 0; rows != NULL && row < count; row++) {
        rows[row] = row;
    }
    return rows;
}

static bool decode_attrs(struct batch *batch, const Tailrace__Batch *message, struct error *err)
{
    struct batch_storage *storage = batch->storage;
    struct batch_attr *attrs = arena_alloc(storage->arena, message->n_attributes * sizeof *attrs);
    size_t values = 0;
    for (size_t i = 0; i < message->n_attributes; i++) {
        const Tailrace__Attribute *attr = message->attributes[i];
        if (attr->count == 0 || attr->count > batch->count ||
            attr->type == TAILRACE__VALUE_TYPE__VALUE_NONE || (unsigned)attr->type >= VALUE_TYPES) {
            return error_set(err, ERROR_INVALID, "batch has an attribute with a bad count or type");
        }
        values += attr->count;
        if (attrs == NULL || values > BATCH_ATTR_VALUES_MAX) {
            return error_set(err, ERROR_LIMIT, "batch has more than %d attribute values",
                             BATCH_ATTR_VALUES_MAX);
        }
        attrs[i] = (struct batch_attr){attr->key, (enum value_type)attr->type, attr->count, 0, 0};
        attrs[i].values = decode_column(storage, attr->values, attr->count);
        attrs[i].rows = attr->rows == NULL ? first_rows(storage, attr->count)
                                           : decode_column(storage, attr->rows, attr->count);
        if (attrs[i].values == NULL || attrs[i].rows == NULL) {
            return error_set(err, ERROR_INVALID, "batch has a malformed attribute column");
        }
    }
    batch->attrs = attrs;
    batch->attr_count = message->n_attributes;
    return true;
}

static bool decode_parts(struct batch *batch, const uint8_t *data, size_t size, struct error *err)
{
    struct batch_storage *storage = batch->storage;
    Tailrace__Batch *message =
        message_unpack(storage->arena, &tailrace__batch__descriptor, data, size);
    if (message == NULL) {
        return error_set(err, ERROR_INVALID, "batch is not a protobuf Batch");
    }
    if (message->count == 0 || message->count > BATCH_EVENTS_MAX) {
        return error_set(err, ERROR_LIMIT, "batch has %u events; the limits are 1 and %d",
                         message->count, BATCH_EVENTS_MAX);
    }
    batch->count = message->count;

    ProtobufCBinaryData plain;
    if (column_decompress(storage->codec, message->dictionary, BATCH_DICTIONARY_BYTES_MAX,
                          storage->arena, &plain)) {
        batch->dictionary = message_unpack(storage->arena, &tailrace__dictionary__descriptor,
                                           plain.data, plain.len);
    }
    if (batch->dictionary == NULL) {
        return error_set(err, ERROR_INVALID,
                         "batch has a dictionary that is malformed or over %dMiB",
                         BATCH_DICTIONARY_BYTES_MAX >> 20);
    }
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        batch->columns[column] =
            decode_column(storage, *batch_message_column(message, column), batch->count);
        if (batch->columns[column] == NULL) {
            return error_set(err, ERROR_INVALID, "batch has a malformed column");
        }
    }
    return decode_attrs(batch, message, err);
}

bool batch_decode(struct batch *batch, const uint8_t *data, size_t size, struct error *err)
{
    struct batch empty = {.storage = batch->storage};
    *batch = empty;
    arena_reset(batch->storage->arena);
    batch->storage->has_cells = false;
    if (!decode_parts(batch, data, size, err) || !batch_validate(batch, err)) {
        *batch = empty;
        return false;
    }
    batch->summary = batch_summarise(batch);
    return true;
}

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

static void read_source(struct batch *batch, uint32_t row, struct event *event)
{
    const Tailrace__Dictionary__Thread *thread =
        batch->dictionary->threads[batch->columns[BATCH_THREAD][row]];
    const Tailrace__Dictionary__Process *process = batch->dictionary->processes[thread->process];
    size_t count = process->n_labels / 2;
    struct event_label *labels = arena_alloc(batch->storage->event_arena, count * sizeof *labels);
    for (size_t i = 0; i < count; i++) {
        labels[i].key = batch_string(batch, process->labels[2 * i]);
        labels[i].value = batch_string(batch, process->labels[2 * i + 1]);
    }
    event->process = (struct event_process){
        .host = batch_string(batch, process->host),
        .service = batch_string(batch, process->service),
        .has_pid = process->has_pid,
        .pid = process->pid,
        .id = process->id,
        .labels = labels,
        .label_count = count,
    };
    event->has_tid = thread->has_tid;
    event->tid = thread->tid;
    event->thread = batch_string(batch, thread->name);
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

static void read_lists(struct batch *batch, uint32_t row, struct event *event)
{
    const Tailrace__Dictionary *dictionary = batch->dictionary;
    struct arena *arena = batch->storage->event_arena;
    const Tailrace__Dictionary__List *stack = dictionary->stacks[batch->columns[BATCH_STACK][row]];
    struct event_frame *frames = arena_alloc(arena, stack->n_items * sizeof *frames);
    for (size_t i = 0; i < stack->n_items; i++) {
        const Tailrace__Dictionary__Frame *frame = dictionary->frames[stack->items[i]];
        frames[i] = (struct event_frame){
            .function = batch_string(batch, frame->function),
            .file = batch_string(batch, frame->file),
            .module = batch_string(batch, frame->module),
            .build_id = batch_string(batch, frame->build_id),
            .line = frame->line,
            .address = frame->address,
        };
    }
    event->frames = frames;
    event->frame_count = stack->n_items;

    const Tailrace__Dictionary__List *list =
        dictionary->span_lists[batch->columns[BATCH_SPANS][row]];
    struct text *spans = arena_alloc(arena, list->n_items * sizeof *spans);
    for (size_t i = 0; i < list->n_items; i++) {
        spans[i] = batch_string(batch, list->items[i]);
    }
    event->spans = spans;
    event->span_count = list->n_items;
}

void batch_read_event(struct batch *batch, uint32_t row, struct event *event)
{
    const uint64_t *const *columns = batch->columns;
    const Tailrace__Dictionary__Type *type = batch->dictionary->types[columns[BATCH_TYPE][row]];
    *event = (struct event){
        .time_ns = (int64_t)columns[BATCH_TIME][row],
        .kind = (enum event_kind)type->kind,
        .name = batch_string(batch, type->name),
        .category = batch_string(batch, type->category),
        .has_dur = type->has_dur,
        .dur_ns = (int64_t)columns[BATCH_DUR][row],
        .value = {.type = (enum value_type)type->value, .bits = columns[BATCH_VALUE][row]},
        .unit = batch_string(batch, type->unit),
        .unfinished = type->unfinished,
        .flight = type->flight,
        .trace_high = columns[BATCH_TRACE_HIGH][row],
        .trace_low = columns[BATCH_TRACE_LOW][row],
        .id = columns[BATCH_ID][row],
        .parent = columns[BATCH_PARENT][row],
    };
    arena_reset(batch->storage->event_arena);
    read_source(batch, row, event);
    read_attrs(batch, row, event);
    read_lists(batch, row, event);
}
