#include "proto/batch_message.h"

#include "common/base/vector.h"

enum {
    /* Indexes can repeat a long string without limit, and a reader that prints the event would
     * have to hold every copy. This bounds each of its stack, spans, labels and attributes. */
    UNFOLDED_BYTES_MAX = 1 << 20,
    UNFOLDED_ITEM_BYTES = 4,
};

static bool fail(struct error *err, const char *what)
{
    return error_set(err, ERROR_INVALID, "batch has %s", what);
}

static bool fail_unfolded(struct error *err, const char *what)
{
    return error_set(err, ERROR_LIMIT, "batch has an event with more than 1MiB of %s", what);
}

VECTORISED bool batch_all_at_most(const uint64_t *values, size_t count, uint64_t most)
{
    if (values == batch_zeros() || most == UINT64_MAX) {
        return true;
    }
    /* Sets the top bit for any value out of range, without a comparison, so it vectorises. */
    uint64_t outside = 0;
    for (size_t i = 0; i < count; i++) {
        outside |= values[i] | (most - values[i]);
    }
    return outside >> 63 == 0;
}

/* Adds a string's length to `*bytes`. Fails if there is no such string. */
static bool count_string(const Tailrace__Dictionary *dictionary, uint32_t index, size_t *bytes)
{
    if (index >= dictionary->n_strings) {
        return false;
    }
    *bytes += UNFOLDED_ITEM_BYTES + dictionary->strings[index].len;
    return true;
}

static bool check_string_list(const Tailrace__Dictionary *dictionary, const uint32_t *items,
                              size_t count, const char *what, struct error *err)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (!count_string(dictionary, items[i], &bytes)) {
            return fail(err, "a string index out of range");
        }
    }
    return bytes <= UNFOLDED_BYTES_MAX || fail_unfolded(err, what);
}

bool batch_strings_are_utf8(const Tailrace__Dictionary *dictionary)
{
    for (size_t i = 0; i < dictionary->n_strings; i++) {
        const ProtobufCBinaryData *string = &dictionary->strings[i];
        if (string->len > 0 &&
            !text_is_utf8((struct text){(const char *)string->data, string->len})) {
            return false;
        }
    }
    return true;
}

static bool check_strings(const Tailrace__Dictionary *dictionary, struct error *err)
{
    if (dictionary->n_strings == 0 || dictionary->strings[0].len != 0) {
        return fail(err, "no empty string at index 0");
    }
    return batch_strings_are_utf8(dictionary) || fail(err, "a string that is not UTF-8");
}

static bool check_types(const Tailrace__Dictionary *dictionary, struct error *err)
{
    for (size_t i = 0; i < dictionary->n_types; i++) {
        const Tailrace__Dictionary__Type *type = dictionary->types[i];
        if ((unsigned)type->kind >= EVENT_KINDS || (unsigned)type->value > VALUE_DOUBLE) {
            return fail(err, "an unknown kind or type of value");
        }
        const uint32_t strings[] = {type->name, type->category, type->unit};
        if (!check_string_list(dictionary, strings, G_N_ELEMENTS(strings), "names", err)) {
            return false;
        }
    }
    return true;
}

static bool check_sources(const Tailrace__Dictionary *dictionary, struct error *err)
{
    for (size_t i = 0; i < dictionary->n_processes; i++) {
        const Tailrace__Dictionary__Process *process = dictionary->processes[i];
        if (process->n_labels % 2 != 0) {
            return fail(err, "a label without a value");
        }
        const uint32_t strings[] = {process->host, process->service};
        if (!check_string_list(dictionary, strings, G_N_ELEMENTS(strings), "names", err) ||
            !check_string_list(dictionary, process->labels, process->n_labels, "labels", err)) {
            return false;
        }
    }
    for (size_t i = 0; i < dictionary->n_threads; i++) {
        const Tailrace__Dictionary__Thread *thread = dictionary->threads[i];
        if (thread->process >= dictionary->n_processes) {
            return fail(err, "a process index out of range");
        }
        if (!check_string_list(dictionary, &thread->name, 1, "names", err)) {
            return false;
        }
    }
    return true;
}

static bool count_frame(const Tailrace__Dictionary *dictionary, size_t index, size_t *bytes)
{
    const Tailrace__Dictionary__Frame *frame = dictionary->frames[index];
    return count_string(dictionary, frame->function, bytes) &&
           count_string(dictionary, frame->file, bytes) &&
           count_string(dictionary, frame->module, bytes) &&
           count_string(dictionary, frame->build_id, bytes);
}

/* `frame_bytes` has a zero for each frame. */
static bool check_stacks(const Tailrace__Dictionary *dictionary, size_t *frame_bytes,
                         struct error *err)
{
    for (size_t i = 0; i < dictionary->n_frames; i++) {
        if (!count_frame(dictionary, i, &frame_bytes[i])) {
            return fail(err, "a string index out of range");
        }
    }
    for (size_t i = 0; i < dictionary->n_stacks; i++) {
        size_t bytes = 0;
        for (size_t item = 0; item < dictionary->stacks[i]->n_items; item++) {
            uint32_t frame = dictionary->stacks[i]->items[item];
            if (frame >= dictionary->n_frames) {
                return fail(err, "a frame index out of range");
            }
            bytes += frame_bytes[frame];
        }
        if (bytes > UNFOLDED_BYTES_MAX) {
            return fail_unfolded(err, "stack");
        }
    }
    return true;
}

static bool check_lists(const Tailrace__Dictionary *dictionary, struct error *err)
{
    if (dictionary->n_stacks == 0 || dictionary->stacks[0]->n_items != 0 ||
        dictionary->n_span_lists == 0 || dictionary->span_lists[0]->n_items != 0) {
        return fail(err, "no empty stack or span list at index 0");
    }
    size_t *frame_bytes = g_new0(size_t, dictionary->n_frames);
    bool is_sound = check_stacks(dictionary, frame_bytes, err);
    g_free(frame_bytes);
    for (size_t i = 0; is_sound && i < dictionary->n_span_lists; i++) {
        const Tailrace__Dictionary__List *list = dictionary->span_lists[i];
        is_sound = check_string_list(dictionary, list->items, list->n_items, "spans", err);
    }
    return is_sound;
}

bool batch_validate_dictionary(const Tailrace__Dictionary *dictionary, struct error *err)
{
    if (dictionary->n_types == 0 || dictionary->n_threads == 0) {
        return fail(err, "a type, thread, stack or spans index out of range");
    }
    return check_strings(dictionary, err) && check_types(dictionary, err) &&
           check_sources(dictionary, err) && check_lists(dictionary, err);
}

uint64_t batch_column_most(const struct batch *batch, enum batch_column column)
{
    switch (column) {
    case BATCH_TYPE:
        return batch->dictionary->n_types - 1;
    case BATCH_THREAD:
        return batch->dictionary->n_threads - 1;
    case BATCH_STACK:
        return batch->dictionary->n_stacks - 1;
    case BATCH_SPANS:
        return batch->dictionary->n_span_lists - 1;
    case BATCH_DUR:
        return INT64_MAX;
    default:
        return UINT64_MAX;
    }
}

static bool check_columns(const struct batch *batch, struct error *err)
{
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        if (!batch_all_at_most(batch->columns[column], batch->count,
                               batch_column_most(batch, column))) {
            return fail(err, column == BATCH_DUR
                                 ? "a negative duration"
                                 : "a type, thread, stack or spans index out of range");
        }
    }
    return true;
}

uint64_t batch_attr_most(const struct batch *batch, enum value_type type)
{
    if (type == VALUE_STRING) {
        return batch_string_count(batch) - 1;
    }
    return type == VALUE_BOOL ? 1 : UINT64_MAX;
}

bool batch_attr_rows_are_valid(const struct batch *batch, const struct batch_attr *attr)
{
    if (attr->rows == batch_first_rows()) {
        return true;
    }
    uint64_t descents = 0;
    for (size_t i = 1; i < attr->count; i++) {
        descents |= attr->rows[i] - attr->rows[i - 1] - 1;
    }
    return descents >> 63 == 0 && batch_all_at_most(attr->rows, attr->count, batch->count - 1);
}

static bool check_attr(const struct batch *batch, const struct batch_attr *attr, struct error *err)
{
    bool fits = batch_all_at_most(attr->values, attr->count, batch_attr_most(batch, attr->type));
    if (attr->key >= batch->dictionary->n_strings || (attr->type == VALUE_STRING && !fits)) {
        return fail(err, "an attribute with a string index out of range");
    }
    if (!fits) {
        return fail(err, "a boolean that is not 0 or 1");
    }
    return batch_attr_rows_are_valid(batch, attr) ||
           fail(err, "attribute rows that are out of order or range");
}

static bool check_attr_sizes(const struct batch *batch, struct error *err)
{
    size_t longest = 0;
    for (size_t i = 0; i < batch->dictionary->n_strings; i++) {
        longest = MAX(longest, batch->dictionary->strings[i].len);
    }
    if (batch->attr_count * 2 * (UNFOLDED_ITEM_BYTES + longest) <= UNFOLDED_BYTES_MAX) {
        return true;
    }
    g_autoptr(GArray) row_bytes = g_array_new(FALSE, TRUE, sizeof(size_t));
    g_array_set_size(row_bytes, batch->count);
    for (const struct batch_attr *attr = batch->attrs; attr < batch->attrs + batch->attr_count;
         attr++) {
        for (size_t i = 0; i < attr->count; i++) {
            size_t *bytes = &g_array_index(row_bytes, size_t, attr->rows[i]);
            count_string(batch->dictionary, attr->key, bytes);
            count_string(batch->dictionary, attr->type == VALUE_STRING ? attr->values[i] : 0,
                         bytes);
            if (*bytes > UNFOLDED_BYTES_MAX) {
                return fail_unfolded(err, "attributes");
            }
        }
    }
    return true;
}

bool batch_validate(const struct batch *batch, struct error *err)
{
    if (!batch_validate_dictionary(batch->dictionary, err) || !check_columns(batch, err)) {
        return false;
    }
    for (size_t i = 0; i < batch->attr_count; i++) {
        if (!check_attr(batch, &batch->attrs[i], err)) {
            return false;
        }
    }
    return check_attr_sizes(batch, err);
}
