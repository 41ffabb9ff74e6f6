#include "collector/flight/open_marks.h"

static void add_mark(const struct open_marks_order *order, const struct event *span)
{
    struct snapshot_id_text id = snapshot_id_text(order->snapshot);
    struct event mark = *span;
    mark.kind = EVENT_MARK;
    mark.name = text_of(MARK_SPAN_OPEN);
    mark.category = text_of(EVENT_OWN_CATEGORY);
    mark.time_ns = order->window.to_ns - 1;
    mark.has_dur = false;
    mark.flight = true;
    batch_builder_add(order->builder, &mark);

    /* After the span's own, so that these count where a key is the same. */
    int64_t open_ns = window_shift_ns(mark.time_ns, -MAX(span->time_ns, 0));
    const struct event_attr attrs[] = {
        {text_of("span"), {.type = VALUE_STRING, .string = span->name}},
        {text_of("span_category"), {.type = VALUE_STRING, .string = span->category}},
        {text_of("since"), {.type = VALUE_INT, .integer = span->time_ns}},
        {text_of("open_ns"), {.type = VALUE_INT, .integer = open_ns}},
        {text_of("snapshot"), {.type = VALUE_STRING, .string = text_of(id.text)}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(attrs); i++) {
        batch_builder_attr(order->builder, attrs[i].key, &attrs[i].value);
    }
}

static void finish_batch(struct open_marks *marks, struct batch_builder *builder)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct batch_summary summary = batch_builder_finish(builder, bytes);
    struct encoded_batch *batch = g_malloc(sizeof *batch + bytes->len);
    *batch =
        (struct encoded_batch){memcpy(batch + 1, bytes->data, bytes->len), bytes->len, summary};
    g_queue_push_tail(&marks->batches, batch);
    marks->bytes += batch->size;
}

void open_marks_add(struct open_marks *marks, const struct open_marks_order *order,
                    struct batch *spans)
{
    for (uint32_t row = 0; row < spans->count; row++) {
        struct event span;
        batch_read_event(spans, row, &span);
        if (span.time_ns < order->window.to_ns && where_matches(order->where, &span.process)) {
            add_mark(order, &span);
        }
        bool is_full =
            batch_builder_bytes(order->builder) >= MIN(order->batch_bytes, BATCH_FULL_BYTES);
        if (batch_builder_count(order->builder) > 0 && (is_full || row + 1 == spans->count)) {
            finish_batch(marks, order->builder);
        }
    }
}

const struct encoded_batch *open_marks_first(struct open_marks *marks)
{
    return g_queue_peek_head(&marks->batches);
}

void open_marks_drop_first(struct open_marks *marks)
{
    g_autofree struct encoded_batch *batch = g_queue_pop_head(&marks->batches);
    marks->bytes -= batch->size;
}

void open_marks_clear(struct open_marks *marks)
{
    g_queue_clear_full(&marks->batches, g_free);
    marks->bytes = 0;
}
