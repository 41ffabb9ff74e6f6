#include "collector/control/emit.h"

static bool add_events(struct batch *batch, struct outbox *outbox, const struct host *host,
                       const struct recordings *recordings, struct error *err)
{
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct event_label));
    struct audience audience = {.is_emitted = true};
    for (uint32_t row = 0; row < batch->count; row++) {
        struct event event;
        batch_read_event(batch, row, &event);
        if (batch_builder_is_full(outbox->builder) ||
            batch_builder_is_full(outbox->flight_builder) ||
            batch_event_bytes(&event) > BATCH_EVENT_BYTES_MAX) {
            return error_set(err, ERROR_LIMIT,
                             "the events do not fit one frame; send fewer at once");
        }
        struct event_process *process = &event.process;
        if (process->host.size == 0) {
            g_array_set_size(labels, 0);
            g_array_append_vals(labels, host->labels->data, host->labels->len);
            g_array_append_vals(labels, process->labels, process->label_count);
            process->host = text_of(host->name);
            process->labels = (const struct event_label *)labels->data;
            process->label_count = labels->len;
        }
        const uint64_t *threads = batch->columns[BATCH_THREAD];
        if (row == 0 || threads[row] != threads[row - 1]) {
            recordings_match(recordings, process, &audience);
        }
        outbox_add_to(outbox, recordings_route(recordings, &audience, &event), &event);
    }
    return true;
}

bool emit_spool(const Tailrace__Emit *request, struct outbox *outbox, const struct host *host,
                const struct recordings *recordings, struct error *err)
{
    if (memo_has_emit(outbox->memo, request->id)) {
        return true;
    }
    struct batch *batch = batch_new();
    outbox->emit_id = request->id;
    bool is_spooled = batch_decode(batch, request->batch.data, request->batch.len, err) &&
                      add_events(batch, outbox, host, recordings, err) &&
                      outbox_commit(outbox, SPOOL_EVENTS, err);
    batch_free(batch);
    outbox_drop(outbox);
    return is_spooled;
}
