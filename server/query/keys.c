#include "server/query/keys.h"

#include "common/base/json.h"
#include "common/base/timestamp.h"
#include "common/base/vector.h"
#include "server/query/cells.h"
#include "server/query/numbering.h"

#include <inttypes.h>

#define UNKNOWN UINT32_MAX

enum {
    VALUE_OVERHEAD_BYTES = 64
};

struct keys {
    const struct named_field *field;
    struct allowance *allowance;
    struct intern values;
    struct arena *text;
    GString *json;

    /* Numbers of the entries of a dictionary, or UNKNOWN. */
    uint64_t dictionary_id;
    GArray *entries; /* Of the table that the field is in. */
    GArray *processes;
    GArray *strings;
    const struct batch *batch;

    /* For each type of value but strings: its bits, numbered, and those to the keys' numbers. */
    struct numbering bits[VALUE_STRING];
    GArray *of_bits[VALUE_STRING];
    struct cells cells;
};

/* Appends an entry's value to keys->json, or nothing if it has none. */
typedef void render_function(struct keys *keys, uint64_t index);

struct keys *keys_new(const struct named_field *field, struct allowance *allowance)
{
    struct keys *keys = g_new0(struct keys, 1);
    keys->field = field;
    keys->allowance = allowance;
    keys->text = arena_new(SIZE_MAX);
    keys->json = g_string_new(NULL);
    keys->entries = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    keys->processes = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    keys->strings = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (int type = 0; type < VALUE_STRING; type++) {
        keys->of_bits[type] = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    }
    intern_add(&keys->values, text_of("null"), keys->text);
    return keys;
}

void keys_free(struct keys *keys)
{
    if (keys == NULL) {
        return;
    }
    intern_release(&keys->values);
    arena_free(keys->text);
    g_string_free(keys->json, TRUE);
    g_array_unref(keys->entries);
    g_array_unref(keys->processes);
    g_array_unref(keys->strings);
    for (int type = 0; type < VALUE_STRING; type++) {
        numbering_release(&keys->bits[type]);
        g_array_unref(keys->of_bits[type]);
    }
    cells_release(&keys->cells);
    g_free(keys);
}

uint32_t keys_count(const struct keys *keys)
{
    return keys->values.count;
}

struct text keys_json(const struct keys *keys, uint32_t number)
{
    return keys->values.entries[number];
}

/* Of what is in keys->json, which it empties. */
static uint32_t number_json(struct keys *keys)
{
    struct text json = {keys->json->str, keys->json->len};
    uint32_t number = json.size == 0 ? KEY_MISSING : intern_find(&keys->values, json);
    if (number == INTERN_NONE) {
        bool has_room = allowance_take(keys->allowance, VALUE_OVERHEAD_BYTES + json.size);
        number = has_room ? intern_add(&keys->values, json, keys->text) : KEY_MISSING;
    }
    g_string_truncate(keys->json, 0);
    return number;
}

/* Entries of the dictionary. */

static void render_string(struct keys *keys, uint64_t index)
{
    json_append_string(keys->json, batch_string(keys->batch, index));
}

static void render_unless_empty(struct keys *keys, uint64_t index)
{
    if (batch_string(keys->batch, index).size > 0) {
        render_string(keys, index);
    }
}

static void render_type(struct keys *keys, uint64_t index)
{
    const Tailrace__Dictionary__Type *type = keys->batch->dictionary->types[index];
    switch (keys->field->field) {
    case FIELD_KIND:
        json_append_string(keys->json, text_of(event_kind_name((enum event_kind)type->kind)));
        break;
    case FIELD_NAME:
        render_string(keys, type->name);
        break;
    case FIELD_CATEGORY:
        render_unless_empty(keys, type->category);
        break;
    case FIELD_UNIT:
        render_unless_empty(keys, type->unit);
        break;
    case FIELD_UNFINISHED:
        g_string_append(keys->json, type->unfinished ? "true" : "false");
        break;
    default:
        g_string_append(keys->json, type->flight ? "true" : "false");
        break;
    }
}

static void render_label(struct keys *keys, const Tailrace__Dictionary__Process *process)
{
    struct text key = {keys->field->key->str, keys->field->key->len};
    /* From the end, as the later of two with one key counts. */
    for (size_t i = process->n_labels; i >= 2; i -= 2) {
        if (text_equal(batch_string(keys->batch, process->labels[i - 2]), key)) {
            render_string(keys, process->labels[i - 1]);
            return;
        }
    }
}

static void render_process(struct keys *keys, uint64_t index)
{
    const Tailrace__Dictionary__Process *process = keys->batch->dictionary->processes[index];
    enum field field = keys->field->field;
    if (field == FIELD_HOST || field == FIELD_SERVICE) {
        render_unless_empty(keys, field == FIELD_HOST ? process->host : process->service);
    } else if (field != FIELD_PID) {
        render_label(keys, process);
    } else if (process->has_pid) {
        json_append_int(keys->json, process->pid);
    }
}

static void render_thread(struct keys *keys, uint64_t index)
{
    const Tailrace__Dictionary__Thread *thread = keys->batch->dictionary->threads[index];
    if (keys->field->field == FIELD_THREAD) {
        render_unless_empty(keys, thread->name);
    } else if (thread->has_tid) {
        json_append_int(keys->json, thread->tid);
    }
}

static void render_list(struct keys *keys, uint64_t index)
{
    const Tailrace__Dictionary *dictionary = keys->batch->dictionary;
    bool is_stack = keys->field->field == FIELD_STACK;
    const Tailrace__Dictionary__List *list =
        is_stack ? dictionary->stacks[index] : dictionary->span_lists[index];
    if (list->n_items == 0 || !allowance_take(keys->allowance, 0)) {
        return;
    }
    for (size_t i = 0; i < list->n_items; i++) {
        g_string_append_c(keys->json, i == 0 ? '[' : ',');
        render_string(keys,
                      is_stack ? dictionary->frames[list->items[i]]->function : list->items[i]);
    }
    g_string_append_c(keys->json, ']');
}

static inline uint32_t recall(struct keys *keys, uint32_t *known, uint64_t index,
                              render_function *render)
{
    if (G_UNLIKELY(known[index] == UNKNOWN)) {
        render(keys, index);
        known[index] = number_json(keys);
    }
    return known[index];
}

/* Gives the table `count` entries, of which those that it has keep their numbers. */
static uint32_t *widen(GArray *table, size_t count)
{
    size_t before = table->len;
    if (count > before) {
        g_array_set_size(table, count);
        memset(&g_array_index(table, uint32_t, before), 0xff, (count - before) * sizeof(uint32_t));
    }
    return (uint32_t *)table->data;
}

NOT_VECTORISED static void number_entries(struct keys *keys, uint32_t *known,
                                          const uint64_t *indexes, render_function *render,
                                          const struct selection *selection,
                                          uint32_t *restrict numbers)
{
    const uint32_t *rows = selection->rows;
    size_t count = selection->count;
    /* Without a branch, since nearly all are known. UNKNOWN has every bit. */
    uint32_t all_bits = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        numbers[i] = known[indexes[rows[i]]];
        all_bits |= numbers[i];
    }
    for (size_t i = 0; all_bits == UNKNOWN && i < count; i++) {
        numbers[i] = recall(keys, known, indexes[rows[i]], render);
    }
}

static void number_column(struct keys *keys, enum batch_column column, size_t entry_count,
                          render_function *render, const struct selection *selection,
                          uint32_t *numbers)
{
    number_entries(keys, widen(keys->entries, entry_count), keys->batch->columns[column], render,
                   selection, numbers);
}

static void number_processes(struct keys *keys, const struct selection *selection,
                             uint32_t *numbers)
{
    const Tailrace__Dictionary *dictionary = keys->batch->dictionary;
    uint32_t *threads = widen(keys->entries, dictionary->n_threads);
    uint32_t *processes = widen(keys->processes, dictionary->n_processes);
    const uint64_t *indexes = keys->batch->columns[BATCH_THREAD];
    for (size_t i = 0, count = selection->count; i < count; i++) {
        uint64_t thread = indexes[selection->rows[i]];
        if (G_UNLIKELY(threads[thread] == UNKNOWN)) {
            threads[thread] =
                recall(keys, processes, dictionary->threads[thread]->process, render_process);
        }
        numbers[i] = threads[thread];
    }
}

/* Values in columns. */

static void render_bits(struct keys *keys, enum value_type type, uint64_t bits)
{
    struct value value = {.bits = bits};
    enum field field = keys->field->field;
    if (field == FIELD_TIME) {
        json_append_string(keys->json, text_of(timestamp_format(value.integer).text));
    } else if (field == FIELD_ID || field == FIELD_PARENT) {
        g_string_append_printf(keys->json, "\"%016" PRIx64 "\"", bits);
    } else if (type == VALUE_INT) {
        json_append_int(keys->json, value.integer);
    } else if (type == VALUE_DOUBLE) {
        json_append_double(keys->json, value.real);
    } else {
        g_string_append(keys->json, bits != 0 ? "true" : "false");
    }
}

static inline uint32_t number_bits(struct keys *keys, enum value_type type, uint64_t bits)
{
    uint32_t seen = numbering_get(&keys->bits[type], bits);
    if (G_UNLIKELY(seen == keys->of_bits[type]->len)) {
        (void)allowance_take(keys->allowance, NUMBERING_KEY_BYTES);
        render_bits(keys, type, bits);
        uint32_t number = number_json(keys);
        g_array_append_val(keys->of_bits[type], number);
    }
    return g_array_index(keys->of_bits[type], uint32_t, seen);
}

static void number_integers(struct keys *keys, const uint64_t *values, bool lacks_zero,
                            const struct selection *selection, uint32_t *numbers)
{
    for (size_t i = 0; i < selection->count; i++) {
        uint64_t bits = values[selection->rows[i]];
        numbers[i] = lacks_zero && bits == 0 ? KEY_MISSING : number_bits(keys, VALUE_INT, bits);
    }
}

static void number_traces(struct keys *keys, const struct selection *selection, uint32_t *numbers)
{
    for (size_t i = 0; i < selection->count; i++) {
        uint64_t high = keys->batch->columns[BATCH_TRACE_HIGH][selection->rows[i]];
        uint64_t low = keys->batch->columns[BATCH_TRACE_LOW][selection->rows[i]];
        if ((high | low) != 0) {
            g_string_append_printf(keys->json, "\"%016" PRIx64 "%016" PRIx64 "\"", high, low);
        }
        numbers[i] = number_json(keys);
    }
}

static void number_cells(struct keys *keys, const struct selection *selection, uint32_t *numbers)
{
    const struct named_field *field = keys->field;
    const struct batch *batch = keys->batch;
    uint32_t *strings = widen(keys->strings, batch_string_count(batch));
    const struct batch_attr *dense =
        field->field >= FIELD_ATTR ? cells_find_dense(field, batch) : NULL;
    if (dense != NULL && dense->type == VALUE_STRING) {
        number_entries(keys, strings, dense->values, render_string, selection, numbers);
        return;
    }
    if (dense != NULL && dense->type == VALUE_INT) {
        number_integers(keys, dense->values, false, selection, numbers);
        return;
    }
    if (field->field == FIELD_ATTR_OR_LABEL &&
        batch_may_have_label(batch, (struct text){field->key->str, field->key->len})) {
        number_processes(keys, selection, numbers);
    } else {
        memset(numbers, KEY_MISSING, selection->count * sizeof *numbers);
    }
    cells_gather(&keys->cells, field, selection);
    for (size_t i = 0; i < selection->count; i++) {
        enum value_type type = keys->cells.types[i];
        if (type == VALUE_STRING) {
            numbers[i] = recall(keys, strings, keys->cells.bits[i], render_string);
        } else if (type != VALUE_NONE) {
            numbers[i] = number_bits(keys, type, keys->cells.bits[i]);
        }
    }
}

void keys_begin(struct keys *keys, const struct batch *batch)
{
    bool is_same = batch->dictionary_id != 0 && batch->dictionary_id == keys->dictionary_id;
    if (!is_same) {
        g_array_set_size(keys->entries, 0);
        g_array_set_size(keys->processes, 0);
    }
    g_array_set_size(keys->strings,
                     is_same ? MIN(keys->strings->len, batch->dictionary->n_strings) : 0);
    keys->dictionary_id = batch->dictionary_id;
    keys->batch = batch;
}

uint32_t keys_number_string(struct keys *keys, const struct batch *batch, uint32_t string)
{
    return recall(keys, widen(keys->strings, batch->dictionary->n_strings), string, render_string);
}

void keys_number(struct keys *keys, const struct selection *selection, uint32_t *numbers)
{
    const struct batch *batch = selection->batch;
    const Tailrace__Dictionary *dictionary = batch->dictionary;
    keys_begin(keys, batch);
    switch (keys->field->field) {
    case FIELD_KIND:
    case FIELD_NAME:
    case FIELD_CATEGORY:
    case FIELD_UNIT:
    case FIELD_UNFINISHED:
    case FIELD_FLIGHT:
        number_column(keys, BATCH_TYPE, dictionary->n_types, render_type, selection, numbers);
        break;
    case FIELD_HOST:
    case FIELD_SERVICE:
    case FIELD_PID:
    case FIELD_LABEL:
        number_processes(keys, selection, numbers);
        break;
    case FIELD_TID:
    case FIELD_THREAD:
        number_column(keys, BATCH_THREAD, dictionary->n_threads, render_thread, selection, numbers);
        break;
    case FIELD_STACK:
        number_column(keys, BATCH_STACK, dictionary->n_stacks, render_list, selection, numbers);
        break;
    case FIELD_SPANS:
        number_column(keys, BATCH_SPANS, dictionary->n_span_lists, render_list, selection, numbers);
        break;
    case FIELD_TIME:
        number_integers(keys, batch->columns[BATCH_TIME], false, selection, numbers);
        break;
    case FIELD_ID:
        number_integers(keys, batch->columns[BATCH_ID], true, selection, numbers);
        break;
    case FIELD_PARENT:
        number_integers(keys, batch->columns[BATCH_PARENT], true, selection, numbers);
        break;
    case FIELD_TRACE:
        number_traces(keys, selection, numbers);
        break;
    case FIELD_DUR:
    case FIELD_VALUE:
    case FIELD_ATTR:
    case FIELD_ATTR_OR_LABEL:
        number_cells(keys, selection, numbers);
        break;
    }
}
