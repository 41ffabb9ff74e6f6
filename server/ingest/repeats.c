#include "server/ingest/repeats.h"

#include "common/base/units.h"

/* A batch of the largest records that a pool can hold has a sixteenth of this. */
#define TEXT_BYTES_MAX (UINT64_C(4) << 30)

static uint64_t bytes_of_list(const ProtobufCBinaryData *strings, const uint32_t *items,
                              size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += strings[items[i]].len;
    }
    return bytes;
}

static uint64_t bytes_of_entries(const Tailrace__Dictionary *dictionary)
{
    const ProtobufCBinaryData *strings = dictionary->strings;
    uint64_t bytes = 0;
    for (size_t i = 0; i < dictionary->n_types; i++) {
        const Tailrace__Dictionary__Type *type = dictionary->types[i];
        bytes += strings[type->name].len + strings[type->category].len + strings[type->unit].len;
    }
    for (size_t i = 0; i < dictionary->n_processes; i++) {
        const Tailrace__Dictionary__Process *process = dictionary->processes[i];
        bytes += strings[process->host].len + strings[process->service].len;
        bytes += bytes_of_list(strings, process->labels, process->n_labels);
    }
    for (size_t i = 0; i < dictionary->n_threads; i++) {
        bytes += strings[dictionary->threads[i]->name].len;
    }
    for (size_t i = 0; i < dictionary->n_frames; i++) {
        const Tailrace__Dictionary__Frame *frame = dictionary->frames[i];
        bytes += strings[frame->function].len + strings[frame->file].len;
        bytes += strings[frame->module].len + strings[frame->build_id].len;
    }
    for (size_t i = 0; i < dictionary->n_span_lists; i++) {
        const Tailrace__Dictionary__List *list = dictionary->span_lists[i];
        bytes += bytes_of_list(strings, list->items, list->n_items);
    }
    return bytes;
}

static uint64_t bytes_of_attrs(const struct batch *batch)
{
    const ProtobufCBinaryData *strings = batch->dictionary->strings;
    uint64_t bytes = 0;
    for (const struct batch_attr *attr = batch->attrs; attr < batch->attrs + batch->attr_count;
         attr++) {
        bytes += strings[attr->key].len;
        for (size_t i = 0; attr->type == VALUE_STRING && i < attr->count; i++) {
            bytes += strings[attr->values[i]].len;
        }
    }
    return bytes;
}

/* Without a look at each value, which nearly every batch is thus spared. */
static uint64_t most_bytes_of_attrs(const struct batch *batch)
{
    uint64_t longest = 0;
    for (size_t i = 0; i < batch->dictionary->n_strings; i++) {
        longest = MAX(longest, batch->dictionary->strings[i].len);
    }
    return longest * batch->attr_count * (1 + batch->count);
}

bool repeats_check(const struct batch *batch, struct error *err)
{
    uint64_t bytes = bytes_of_entries(batch->dictionary);
    return bytes + most_bytes_of_attrs(batch) <= TEXT_BYTES_MAX ||
           bytes + bytes_of_attrs(batch) <= TEXT_BYTES_MAX ||
           error_set(err, ERROR_LIMIT, "with its repeats, the batch's text is past the limit of %s",
                     units_format_size(TEXT_BYTES_MAX).text);
}
