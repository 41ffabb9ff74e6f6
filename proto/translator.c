#include "proto/translator.h"

void translator_init(struct translator *translator, struct dictionary_builder *to)
{
    *translator = (struct translator){.to = to};
    for (int table = 0; table < DICTIONARY_TABLES; table++) {
        translator->known[table] = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    }
}

void translator_release(struct translator *translator)
{
    for (int table = 0; table < DICTIONARY_TABLES; table++) {
        g_array_unref(translator->known[table]);
    }
}

void translator_begin(struct translator *translator, struct batch *from)
{
    const Tailrace__Dictionary *dictionary = from->dictionary;
    size_t counts[DICTIONARY_TABLES] = {
        [DICTIONARY_STRINGS] = batch_string_count(from),
        [DICTIONARY_TYPES] = dictionary->n_types,
        [DICTIONARY_PROCESSES] = dictionary->n_processes,
        [DICTIONARY_THREADS] = dictionary->n_threads,
        [DICTIONARY_FRAMES] = dictionary->n_frames,
        [DICTIONARY_STACKS] = dictionary->n_stacks,
        [DICTIONARY_SPAN_LISTS] = dictionary->n_span_lists,
    };
    translator->from = from;
    for (int table = 0; table < DICTIONARY_TABLES; table++) {
        g_array_set_size(g_array_set_size(translator->known[table], 0), counts[table]);
    }
}

static uint32_t enter_thread(struct translator *translator, uint64_t index)
{
    uint32_t process = translate(translator, DICTIONARY_PROCESSES,
                                 translator->from->dictionary->threads[index]->process);
    struct event event;
    batch_read_thread(translator->from, index, &event);
    return dictionary_thread(translator->to, process, &event);
}

static uint32_t enter_stack(struct translator *translator, uint64_t index)
{
    const Tailrace__Dictionary__List *stack = translator->from->dictionary->stacks[index];
    uint32_t *frames = g_new(uint32_t, stack->n_items);
    for (size_t i = 0; i < stack->n_items; i++) {
        frames[i] = translate(translator, DICTIONARY_FRAMES, stack->items[i]);
    }
    uint32_t number = dictionary_stack_of(translator->to, frames, stack->n_items);
    g_free(frames);
    return number;
}

uint32_t translator_enter(struct translator *translator, enum dictionary_table table,
                          uint64_t index)
{
    struct batch *from = translator->from;
    struct event event;
    switch (table) {
    case DICTIONARY_STRINGS:
        return dictionary_string(translator->to, batch_string(from, index));
    case DICTIONARY_TYPES:
        batch_read_type(from, index, &event);
        return dictionary_type(translator->to, &event);
    case DICTIONARY_PROCESSES:
        batch_read_process(from, index, &event.process);
        return dictionary_process(translator->to, &event.process);
    case DICTIONARY_THREADS:
        return enter_thread(translator, index);
    case DICTIONARY_FRAMES: {
        struct event_frame frame = batch_frame(from, index);
        return dictionary_frame(translator->to, &frame);
    }
    case DICTIONARY_STACKS:
        return enter_stack(translator, index);
    default:
        batch_read_spans(from, index, &event);
        return dictionary_span_list(translator->to, event.spans, event.span_count);
    }
}
