#include "common/filter/scan.h"

#include "common/base/vector.h"
#include "common/filter/mask.h"
#include "proto/shared_dictionary.h"

enum verdict {
    VERDICT_NO,
    VERDICT_YES,
    VERDICT_UNKNOWN, /* Bit 1, which keep_entries() relies on. */
};

enum {
    /* With this many rows to an entry, judging every entry costs little beside the rows. */
    ROWS_PER_ENTRY_MIN = 4,
    RECENT_NUMBERS = 61,
};

struct scan {
    const struct batch *batch;
    const struct term *term;

    /* Verdicts for the current term, on the dictionary with this id. */
    uint64_t dictionary_id;
    GByteArray *strings;
    GByteArray *processes;
    GByteArray *paths;     /* Like the next. */
    GByteArray *entries;   /* Empty until the term has needed them. */
    size_t judged_entries; /* If all were judged at once: so many, */
    size_t passed_entries; /* of which so many satisfy it. */

    GByteArray *hits;   /* A mask of the batch's rows. */
    GByteArray *subset; /* A mask of one attribute's values. */
    GArray *type_bounds;
};

/* Whether an entry of the dictionary satisfies the term. */
typedef bool judge_function(struct scan *scan, uint64_t index);

struct scan *scan_new(void)
{
    struct scan *scan = g_new0(struct scan, 1);
    scan->strings = g_byte_array_new();
    scan->processes = g_byte_array_new();
    scan->paths = g_byte_array_new();
    scan->entries = g_byte_array_new();
    scan->hits = g_byte_array_new();
    scan->subset = g_byte_array_new();
    scan->type_bounds = g_array_new(FALSE, FALSE, sizeof(struct bounds));
    return scan;
}

void scan_free(struct scan *scan)
{
    g_byte_array_unref(scan->strings);
    g_byte_array_unref(scan->processes);
    g_byte_array_unref(scan->paths);
    g_byte_array_unref(scan->entries);
    g_byte_array_unref(scan->hits);
    g_byte_array_unref(scan->subset);
    g_array_unref(scan->type_bounds);
    g_free(scan);
}

void scan_forget(struct scan *scan)
{
    scan->term = NULL;
}

static uint8_t *resize(GByteArray *bytes, size_t size)
{
    return g_byte_array_set_size(bytes, (guint)size)->data;
}

static uint8_t *forget(GByteArray *verdicts, size_t count)
{
    return memset(resize(verdicts, count), VERDICT_UNKNOWN, count);
}

static bool recall(struct scan *scan, GByteArray *verdicts, uint64_t index, judge_function *judge)
{
    if (verdicts->data[index] == VERDICT_UNKNOWN) {
        verdicts->data[index] = judge(scan, index);
    }
    return verdicts->data[index];
}

static bool judge_string(struct scan *scan, uint64_t index)
{
    return term_holds_for_text(scan->term, batch_string(scan->batch, index));
}

static bool string_holds(struct scan *scan, uint64_t index)
{
    return recall(scan, scan->strings, index, judge_string);
}

/* For the fields that an empty string leaves out. */
static bool field_holds(struct scan *scan, uint32_t index)
{
    return batch_string(scan->batch, index).size > 0 && string_holds(scan, index);
}

static bool is_key(const struct scan *scan, uint32_t index)
{
    const GString *key = scan->term->key;
    return text_equal(batch_string(scan->batch, index), (struct text){key->str, key->len});
}

static bool judge_type(struct scan *scan, uint64_t index)
{
    const Tailrace__Dictionary__Type *type = scan->batch->dictionary->types[index];
    const struct term *term = scan->term;
    switch (term->field) {
    case FIELD_KIND:
        return term_holds_for_text(term, text_of(event_kind_name((enum event_kind)type->kind)));
    case FIELD_NAME:
        return string_holds(scan, type->name);
    case FIELD_CATEGORY:
        return field_holds(scan, type->category);
    case FIELD_UNIT:
        return field_holds(scan, type->unit);
    case FIELD_UNFINISHED:
        return term_holds_for_bits(term, VALUE_BOOL, type->unfinished != 0);
    case FIELD_FLIGHT:
        return term_holds_for_bits(term, VALUE_BOOL, type->flight != 0);
    /* Of these two the type only says whether they are there. */
    case FIELD_DUR:
        return type->has_dur;
    default:
        return (enum value_type)type->value != VALUE_NONE;
    }
}

static bool label_holds(struct scan *scan, const Tailrace__Dictionary__Process *process)
{
    /* From the end, as the later of two with one key counts. */
    for (size_t i = process->n_labels; i >= 2; i -= 2) {
        if (is_key(scan, process->labels[i - 2])) {
            return string_holds(scan, process->labels[i - 1]);
        }
    }
    return false;
}

static bool judge_process(struct scan *scan, uint64_t index)
{
    const Tailrace__Dictionary__Process *process = scan->batch->dictionary->processes[index];
    switch (scan->term->field) {
    case FIELD_HOST:
        return field_holds(scan, process->host);
    case FIELD_SERVICE:
        return field_holds(scan, process->service);
    case FIELD_PID:
        return process->has_pid &&
               term_holds_for_bits(scan->term, VALUE_INT, (uint64_t)process->pid);
    default:
        return label_holds(scan, process);
    }
}

static bool judge_thread(struct scan *scan, uint64_t index)
{
    const Tailrace__Dictionary__Thread *thread = scan->batch->dictionary->threads[index];
    switch (scan->term->field) {
    case FIELD_TID:
        return thread->has_tid && term_holds_for_bits(scan->term, VALUE_INT, (uint64_t)thread->tid);
    case FIELD_THREAD:
        return field_holds(scan, thread->name);
    default:
        return recall(scan, scan->processes, thread->process, judge_process);
    }
}

static bool judge_path(struct scan *scan, uint64_t index)
{
    struct text path = shared_dictionary_paths(scan->batch->shared)->functions.entries[index];
    for (size_t i = 0; i < path.size / sizeof(uint32_t); i++) {
        if (string_holds(scan, ((const uint32_t *)path.data)[i])) {
            return true;
        }
    }
    return false;
}

static bool judge_stack(struct scan *scan, uint64_t index)
{
    if (scan->batch->shared != NULL) {
        const struct stack_paths *paths = shared_dictionary_paths(scan->batch->shared);
        if (scan->paths->len == 0) {
            forget(scan->paths, paths->functions.count);
        }
        return recall(scan, scan->paths, paths->of_stack[index], judge_path);
    }
    const Tailrace__Dictionary *dictionary = scan->batch->dictionary;
    const Tailrace__Dictionary__List *stack = dictionary->stacks[index];
    for (size_t i = 0; i < stack->n_items; i++) {
        if (string_holds(scan, dictionary->frames[stack->items[i]]->function)) {
            return true;
        }
    }
    return false;
}

static bool judge_spans(struct scan *scan, uint64_t index)
{
    const Tailrace__Dictionary__List *spans = scan->batch->dictionary->span_lists[index];
    for (size_t i = 0; i < spans->n_items; i++) {
        if (string_holds(scan, spans->items[i])) {
            return true;
        }
    }
    return false;
}

static void keep_few_entries(struct scan *scan, uint8_t *verdicts, judge_function *judge,
                             const uint64_t *indexes, size_t count, uint8_t *mask)
{
    for (size_t i = 0; i < count; i++) {
        uint8_t verdict = verdicts[indexes[i]];
        if (G_UNLIKELY(verdict >> 1 & mask[i])) {
            verdict = verdicts[indexes[i]] = judge(scan, indexes[i]);
        }
        mask[i] &= verdict;
    }
}

/* Judges only the entries that rows in the mask have. After another term, most rows are out. */
static void keep_entries(struct scan *scan, uint8_t *verdicts, judge_function *judge,
                         const uint64_t *indexes, size_t count, uint8_t *mask)
{
    size_t at = 0;
    for (uint64_t rows = 0; at + sizeof rows <= count; at += sizeof rows) {
        memcpy(&rows, mask + at, sizeof rows);
        if (rows != 0) {
            keep_few_entries(scan, verdicts, judge, indexes + at, sizeof rows, mask + at);
        }
    }
    keep_few_entries(scan, verdicts, judge, indexes + at, count - at, mask + at);
}

NOT_VECTORISED static void keep_known_entries(const uint8_t *restrict verdicts,
                                              const uint64_t *restrict indexes, size_t count,
                                              uint8_t *restrict mask)
{
    size_t at = 0;
    for (uint64_t rows = 0; at + sizeof rows <= count; at += sizeof rows) {
        uint64_t passed = 0;
        for (size_t i = 0; i < sizeof rows; i++) {
            passed |= (uint64_t)verdicts[indexes[at + i]] << 8 * i;
        }
        memcpy(&rows, mask + at, sizeof rows);
        rows &= passed;
        memcpy(mask + at, &rows, sizeof rows);
    }
    for (; at < count; at++) {
        mask[at] &= verdicts[indexes[at]];
    }
}

static void narrow_by_entry(struct scan *scan, enum batch_column column, size_t entry_count,
                            judge_function *judge, uint8_t *mask)
{
    const uint64_t *indexes = scan->batch->columns[column];
    size_t count = scan->batch->count;
    uint8_t *verdicts =
        scan->entries->len == 0 ? forget(scan->entries, entry_count) : scan->entries->data;
    if (scan->judged_entries == 0 && entry_count * ROWS_PER_ENTRY_MIN > count) {
        keep_entries(scan, verdicts, judge, indexes, count, mask);
        return;
    }
    /* Often all entries agree, as in a batch from one service, and no row need be read. */
    for (; scan->judged_entries < entry_count; scan->judged_entries++) {
        scan->passed_entries += recall(scan, scan->entries, scan->judged_entries, judge);
    }
    if (scan->passed_entries == 0) {
        memset(mask, 0, count);
    } else if (scan->passed_entries < entry_count) {
        keep_known_entries(verdicts, indexes, count, mask);
    }
}

static void narrow_by_type(struct scan *scan, uint8_t *mask)
{
    narrow_by_entry(scan, BATCH_TYPE, scan->batch->dictionary->n_types, judge_type, mask);
}

static void narrow_by_thread(struct scan *scan, uint8_t *mask)
{
    const Tailrace__Dictionary *dictionary = scan->batch->dictionary;
    narrow_by_entry(scan, BATCH_THREAD, dictionary->n_threads, judge_thread, mask);
}

/* For a regex or a boolean. Such values repeat, as status codes do, so verdicts are kept. */
static void keep_by_recent(const struct term *term, enum value_type type, const uint64_t *values,
                           size_t count, uint8_t *mask)
{
    uint64_t recent[RECENT_NUMBERS] = {0};
    uint8_t verdicts[RECENT_NUMBERS];
    memset(verdicts, VERDICT_UNKNOWN, sizeof verdicts);
    for (size_t i = 0; i < count; i++) {
        size_t slot = values[i] % RECENT_NUMBERS;
        if (mask[i] && (verdicts[slot] == VERDICT_UNKNOWN || recent[slot] != values[i])) {
            recent[slot] = values[i];
            verdicts[slot] = term_holds_for_bits(term, type, values[i]);
        }
        mask[i] &= verdicts[slot];
    }
}

static void keep_values(struct scan *scan, enum value_type type, const uint64_t *values,
                        size_t count, uint8_t *mask)
{
    const struct term *term = scan->term;
    if (term->comparison == COMPARE_PRESENT) {
        return;
    }
    if (type == VALUE_STRING) {
        keep_entries(scan, scan->strings->data, judge_string, values, count, mask);
    } else if (type == VALUE_BOOL || term->comparison == COMPARE_REGEX) {
        keep_by_recent(term, type, values, count, mask);
    } else if (type == VALUE_INT) {
        mask_keep_integers(mask, values, count, term->bounds.low, term->bounds.high);
    } else {
        mask_keep_doubles(mask, values, count, term->bounds.real_low, term->bounds.real_high);
    }
}

static void narrow_by_integer(struct scan *scan, enum batch_column column, uint8_t *mask)
{
    if (!mask_is_empty(mask, scan->batch->count)) {
        keep_values(scan, VALUE_INT, scan->batch->columns[column], scan->batch->count, mask);
    }
}

/* Each type has its own unit, and so its own bounds. */
static const struct bounds *bounds_by_type(struct scan *scan)
{
    const Tailrace__Dictionary *dictionary = scan->batch->dictionary;
    g_array_set_size(scan->type_bounds, (guint)dictionary->n_types);
    struct bounds *bounds = &g_array_index(scan->type_bounds, struct bounds, 0);
    for (size_t i = 0; i < dictionary->n_types; i++) {
        struct text unit = batch_string(scan->batch, dictionary->types[i]->unit);
        bounds[i] = term_bounds_in_unit(scan->term, unit);
    }
    return bounds;
}

static void narrow_by_value(struct scan *scan, uint8_t *mask)
{
    const struct batch *batch = scan->batch;
    narrow_by_type(scan, mask);
    if (scan->term->comparison == COMPARE_PRESENT || mask_is_empty(mask, batch->count)) {
        return;
    }
    const struct bounds *bounds = scan->term->regex == NULL ? bounds_by_type(scan) : NULL;
    for (uint32_t row = 0; row < batch->count; row++) {
        if (mask[row]) {
            uint64_t index = batch->columns[BATCH_TYPE][row];
            uint64_t bits = batch->columns[BATCH_VALUE][row];
            enum value_type type = (enum value_type)batch->dictionary->types[index]->value;
            mask[row] = bounds != NULL ? bounds_hold(&bounds[index], type, bits)
                                       : term_holds_for_bits(scan->term, type, bits);
        }
    }
}

static bool id_holds(const struct term *term, uint64_t high, uint64_t low)
{
    char hex[32];
    for (size_t i = 0; i < 16; i++) {
        hex[i] = "0123456789abcdef"[high >> (60 - 4 * i) & 15];
        hex[16 + i] = "0123456789abcdef"[low >> (60 - 4 * i) & 15];
    }
    size_t size = term->field == FIELD_TRACE ? 32 : 16;
    return term_holds_for_text(term, (struct text){hex + sizeof hex - size, size});
}

/* `high` is NULL for an id of 64 bits. */
static void narrow_by_id(struct scan *scan, const uint64_t *high, const uint64_t *low,
                         uint8_t *mask)
{
    const struct term *term = scan->term;
    size_t count = scan->batch->count;
    if (term->comparison != COMPARE_EQUAL) {
        for (size_t row = 0; row < count; row++) {
            uint64_t high_bits = high == NULL ? 0 : high[row];
            mask[row] =
                (high_bits | low[row]) != 0 && mask[row] && id_holds(term, high_bits, low[row]);
        }
    } else if ((term->id_high | term->id_low) == 0) {
        memset(mask, 0, count);
    } else {
        mask_keep_integers(mask, low, count, (int64_t)term->id_low, (int64_t)term->id_low);
        if (high != NULL && !mask_is_empty(mask, count)) {
            mask_keep_integers(mask, high, count, (int64_t)term->id_high, (int64_t)term->id_high);
        }
    }
}

/* Adds the rows of `mask` whose value of the attribute satisfies the term to `hits`. */
static void add_attr_hits(struct scan *scan, const struct batch_attr *attr,
                          const uint8_t *restrict mask, uint8_t *restrict hits)
{
    const uint64_t *rows = attr->rows;
    size_t count = attr->count;
    uint8_t *subset = resize(scan->subset, count);
    if (count == scan->batch->count) {
        keep_values(scan, attr->type, attr->values, count, memcpy(subset, mask, count));
        mask_add(hits, subset, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        subset[i] = mask[rows[i]];
    }
    keep_values(scan, attr->type, attr->values, count, subset);
    for (size_t i = 0; i < count; i++) {
        hits[rows[i]] |= subset[i];
    }
}

static void narrow_by_key(struct scan *scan, uint8_t *mask)
{
    const struct batch *batch = scan->batch;
    uint8_t *hits = resize(scan->hits, batch->count);
    const GString *key = scan->term->key;
    if (scan->term->field == FIELD_ATTR ||
        !batch_may_have_label(batch, (struct text){key->str, key->len})) {
        memset(hits, 0, batch->count);
    } else {
        narrow_by_thread(scan, memcpy(hits, mask, batch->count));
    }
    for (size_t i = 0; i < batch->attr_count; i++) {
        if (is_key(scan, batch->attrs[i].key)) {
            add_attr_hits(scan, &batch->attrs[i], mask, hits);
        }
    }
    memcpy(mask, hits, batch->count);
}

static void begin(struct scan *scan, const struct batch *batch, const struct term *term)
{
    size_t shared = batch->dictionary->n_strings;
    if (scan->term != term || batch->dictionary_id == 0 ||
        scan->dictionary_id != batch->dictionary_id) {
        forget(scan->strings, shared);
        forget(scan->processes, batch->dictionary->n_processes);
        resize(scan->paths, 0);
        resize(scan->entries, 0);
        scan->judged_entries = 0;
        scan->passed_entries = 0;
    }
    memset(resize(scan->strings, batch_string_count(batch)) + shared, VERDICT_UNKNOWN,
           batch->own_string_count);
    scan->batch = batch;
    scan->term = term;
    scan->dictionary_id = batch->dictionary_id;
}

void scan_narrow(struct scan *scan, const struct batch *batch, const struct term *term,
                 uint8_t *mask)
{
    const Tailrace__Dictionary *dictionary = batch->dictionary;
    begin(scan, batch, term);
    switch (term->field) {
    case FIELD_TIME:
        narrow_by_integer(scan, BATCH_TIME, mask);
        break;
    case FIELD_DUR:
        if (!batch->all_have_dur) {
            narrow_by_type(scan, mask);
        }
        narrow_by_integer(scan, BATCH_DUR, mask);
        break;
    case FIELD_VALUE:
        narrow_by_value(scan, mask);
        break;
    case FIELD_KIND:
    case FIELD_NAME:
    case FIELD_CATEGORY:
    case FIELD_UNIT:
    case FIELD_UNFINISHED:
    case FIELD_FLIGHT:
        narrow_by_type(scan, mask);
        break;
    case FIELD_HOST:
    case FIELD_SERVICE:
    case FIELD_PID:
    case FIELD_TID:
    case FIELD_THREAD:
    case FIELD_LABEL:
        narrow_by_thread(scan, mask);
        break;
    case FIELD_STACK:
        narrow_by_entry(scan, BATCH_STACK, dictionary->n_stacks, judge_stack, mask);
        break;
    case FIELD_SPANS:
        narrow_by_entry(scan, BATCH_SPANS, dictionary->n_span_lists, judge_spans, mask);
        break;
    case FIELD_TRACE:
        narrow_by_id(scan, batch->columns[BATCH_TRACE_HIGH], batch->columns[BATCH_TRACE_LOW], mask);
        break;
    case FIELD_ID:
        narrow_by_id(scan, NULL, batch->columns[BATCH_ID], mask);
        break;
    case FIELD_PARENT:
        narrow_by_id(scan, NULL, batch->columns[BATCH_PARENT], mask);
        break;
    case FIELD_ATTR:
    case FIELD_ATTR_OR_LABEL:
        narrow_by_key(scan, mask);
        break;
    }
}
