#include "server/timeline/lookup.h"

void lookup_release(struct lookup *lookup)
{
    g_free(lookup->styles);
    g_free(lookup->processes);
    g_free(lookup->slots);
}

bool lookup_begin(struct lookup *lookup, const struct batch *batch)
{
    lookup->batch = batch;
    if (batch->dictionary_id != 0 && batch->dictionary_id == lookup->dictionary_id) {
        return false;
    }
    lookup_release(lookup);
    lookup->dictionary_id = batch->dictionary_id;
    lookup->styles = g_new0(struct style, batch->dictionary->n_types);
    lookup->processes = g_new0(struct process_note, batch->dictionary->n_processes);
    lookup->slots = g_new0(uint32_t, 2 * batch->dictionary->n_threads);
    return true;
}

static enum track_kind kind_of(const Tailrace__Dictionary__Type *type)
{
    switch ((enum event_kind)type->kind) {
    case EVENT_SPAN:
        return TRACK_SPAN;
    case EVENT_MARK:
        return TRACK_MARK;
    case EVENT_COUNTER:
        return TRACK_COUNTER;
    case EVENT_SAMPLE:
        return type->has_dur ? TRACK_WAIT : TRACK_SAMPLE;
    default:
        return TRACK_LOSS;
    }
}

void lookup_learn_style(struct lookup *lookup, uint64_t type)
{
    const Tailrace__Dictionary__Type *entry = lookup->batch->dictionary->types[type];
    struct style *style = &lookup->styles[type];
    style->is_known = true;
    style->kind = kind_of(entry);
    style->is_counter = style->kind == TRACK_COUNTER;
    style->dur_mask = entry->has_dur ? -1 : 0;
    style->is_unfinished = entry->unfinished && style->kind == TRACK_SPAN;
    bool is_by_thread = lookup->legend->level == LANE_THREAD;
    bool is_main = is_by_thread ? style->kind == TRACK_SPAN : style->kind != TRACK_LOSS;
    style->usual_mask = is_main && !style->is_unfinished ? -1 : 0;
    if (!is_by_thread || !track_kind_has_title(style->kind)) {
        return;
    }
    style->title = legend_find_text(lookup->legend, batch_string(lookup->batch, entry->name));
    if (style->is_counter) {
        style->unit = legend_find_text(lookup->legend, batch_string(lookup->batch, entry->unit));
    }
}
