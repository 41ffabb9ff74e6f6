#include "common/formats/event_json.h"

#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/formats/render.h"

#include <inttypes.h>

enum {
    /* About how many values can be indexed in the time that one search of a column takes. */
    SEARCH_COST = 8,
};

/* What is rendered once for each entry of a dictionary. */
enum piece {
    PIECE_STRING,
    PIECE_TYPE,
    PIECE_PLACE,
    PIECE_THREAD,
    PIECE_LABELS,
    PIECE_STACK,
    PIECE_SPANS,
    PIECE_KEY,
};

struct event_json {
    bool with_frames;
    struct batch *batch;
    struct render_cache *cache;
    uint64_t dictionary_id;  /* For which the cache holds, beyond this batch; or 0. */
    bool is_dense;           /* Every event has every attribute. */
    GHashTable *last_labels; /* Scratch: a key's text, to its last place in a list of labels. */
    GArray *cells;           /* Scratch for search_cells(). */
    int64_t searches_left;
};

static guint hash_string(gconstpointer pointer)
{
    const ProtobufCBinaryData *string = pointer;
    return hash_bytes(string->data, string->len);
}

static gboolean strings_equal(gconstpointer a, gconstpointer b)
{
    const ProtobufCBinaryData *x = a;
    const ProtobufCBinaryData *y = b;
    return text_equal((struct text){(const char *)x->data, x->len},
                      (struct text){(const char *)y->data, y->len});
}

struct event_json *event_json_new(bool with_frames)
{
    struct event_json *writer = g_new0(struct event_json, 1);
    writer->with_frames = with_frames;
    writer->cache = render_cache_new(writer);
    writer->last_labels = g_hash_table_new(hash_string, strings_equal);
    writer->cells = g_array_new(FALSE, FALSE, sizeof(struct batch_cell));
    return writer;
}

void event_json_free(struct event_json *writer)
{
    if (writer == NULL) {
        return;
    }
    render_cache_free(writer->cache);
    g_hash_table_unref(writer->last_labels);
    g_array_unref(writer->cells);
    g_free(writer);
}

void event_json_begin(struct event_json *writer, struct batch *batch)
{
    writer->batch = batch;
    if (batch->dictionary_id == 0 || batch->dictionary_id != writer->dictionary_id) {
        render_cache_forget(writer->cache);
    }
    writer->dictionary_id = batch->dictionary_id;
    writer->is_dense = true;
    int64_t values = batch->count;
    for (size_t i = 0; i < batch->attr_count; i++) {
        values += batch->attrs[i].count;
        writer->is_dense &= batch->attrs[i].count == batch->count;
    }
    writer->searches_left = values / SEARCH_COST;
}

static void render_string(void *context, uint64_t index, GString *out)
{
    struct event_json *writer = context;
    json_append_string(out, batch_string(writer->batch, index));
}

static void append_string(struct event_json *writer, uint64_t index, GString *out)
{
    render_cached(writer->cache, PIECE_STRING, index, render_string, out);
}

static void render_key(void *context, uint64_t index, GString *out)
{
    render_string(context, index, out);
    g_string_append_c(out, ':');
}

/* `lead` is the comma, key and colon. An empty string does not apply and is left out. */
static void append_field(struct event_json *writer, const char *lead, uint32_t index, GString *out)
{
    if (index != 0 && batch_string(writer->batch, index).size > 0) {
        g_string_append(out, lead);
        append_string(writer, index, out);
    }
}

static void render_type(void *context, uint64_t index, GString *out)
{
    struct event_json *writer = context;
    const Tailrace__Dictionary__Type *type = writer->batch->dictionary->types[index];
    RENDER_LITERAL(out, "\",\"kind\":\"");
    g_string_append(out, event_kind_name((enum event_kind)type->kind));
    RENDER_LITERAL(out, "\",\"name\":");
    append_string(writer, type->name, out);
    append_field(writer, ",\"category\":", type->category, out);
}

static void render_place(void *context, uint64_t index, GString *out)
{
    struct event_json *writer = context;
    const Tailrace__Dictionary__Process *process = writer->batch->dictionary->processes[index];
    append_field(writer, ",\"host\":", process->host, out);
    append_field(writer, ",\"service\":", process->service, out);
    if (process->has_pid) {
        RENDER_LITERAL(out, ",\"pid\":");
        json_append_int(out, process->pid);
    }
}

static void render_labels(void *context, uint64_t index, GString *out)
{
    struct event_json *writer = context;
    const Tailrace__Dictionary *dictionary = writer->batch->dictionary;
    const Tailrace__Dictionary__Process *process = dictionary->processes[index];
    uint32_t *labels = process->labels;
    for (size_t i = 0; i < process->n_labels; i += 2) {
        g_hash_table_insert(writer->last_labels, &dictionary->strings[labels[i]], &labels[i]);
    }
    g_string_append_c(out, '{');
    for (size_t i = 0; i < process->n_labels; i += 2) {
        if (g_hash_table_lookup(writer->last_labels, &dictionary->strings[labels[i]]) ==
            &labels[i]) {
            render_cached(writer->cache, PIECE_KEY, labels[i], render_key, out);
            append_string(writer, labels[i + 1], out);
            g_string_append_c(out, ',');
        }
    }
    render_close(out, '}');
    g_hash_table_remove_all(writer->last_labels);
}

static void append_labels(struct event_json *writer, const char *lead, uint32_t process,
                          GString *out)
{
    if (writer->batch->dictionary->processes[process]->n_labels > 0) {
        g_string_append(out, lead);
        render_cached(writer->cache, PIECE_LABELS, process, render_labels, out);
    }
}

static void render_thread(void *context, uint64_t index, GString *out)
{
    struct event_json *writer = context;
    const Tailrace__Dictionary__Thread *thread = writer->batch->dictionary->threads[index];
    render_cached(writer->cache, PIECE_PLACE, thread->process, render_place, out);
    if (thread->has_tid) {
        RENDER_LITERAL(out, ",\"tid\":");
        json_append_int(out, thread->tid);
    }
    append_field(writer, ",\"thread\":", thread->name, out);
    append_labels(writer, ",\"labels\":", thread->process, out);
}

static void append_frame(struct event_json *writer, const Tailrace__Dictionary__Frame *frame,
                         GString *out)
{
    RENDER_LITERAL(out, "{\"function\":");
    append_string(writer, frame->function, out);
    append_field(writer, ",\"file\":", frame->file, out);
    if (frame->line != 0) {
        RENDER_LITERAL(out, ",\"line\":");
        json_append_int(out, frame->line);
    }
    append_field(writer, ",\"module\":", frame->module, out);
    append_field(writer, ",\"build_id\":", frame->build_id, out);
    if (frame->address != 0) {
        g_string_append_printf(out, ",\"address\":\"0x%" PRIx64 "\"", frame->address);
    }
    RENDER_LITERAL(out, "},");
}

static void render_stack(void *context, uint64_t index, GString *out)
{
    struct event_json *writer = context;
    const Tailrace__Dictionary *dictionary = writer->batch->dictionary;
    const Tailrace__Dictionary__List *stack = dictionary->stacks[index];
    g_string_append_c(out, '[');
    for (size_t i = 0; i < stack->n_items; i++) {
        append_string(writer, dictionary->frames[stack->items[i]]->function, out);
        g_string_append_c(out, ',');
    }
    render_close(out, ']');
    if (writer->with_frames) {
        RENDER_LITERAL(out, ",\"frames\":[");
        for (size_t i = 0; i < stack->n_items; i++) {
            append_frame(writer, dictionary->frames[stack->items[i]], out);
        }
        render_close(out, ']');
    }
}

static void render_spans(void *context, uint64_t index, GString *out)
{
    struct event_json *writer = context;
    const Tailrace__Dictionary__List *spans = writer->batch->dictionary->span_lists[index];
    g_string_append_c(out, '[');
    for (size_t i = 0; i < spans->n_items; i++) {
        append_string(writer, spans->items[i], out);
        g_string_append_c(out, ',');
    }
    render_close(out, ']');
}

static void append_value(struct event_json *writer, enum value_type type, uint64_t bits,
                         GString *out)
{
    if (type != VALUE_STRING) {
        render_scalar(out, type, bits);
    } else if (bits < writer->batch->dictionary->n_strings) {
        append_string(writer, bits, out);
    } else {
        render_string(writer, bits, out); /* The batch's own, which the cache may outlast. */
    }
}

static int compare_rows(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a;
    uint64_t y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static const struct batch_cell *search_cells(struct event_json *writer, uint64_t row, size_t *count)
{
    g_array_set_size(writer->cells, 0);
    for (uint32_t i = 0; i < writer->batch->attr_count; i++) {
        const struct batch_attr *attr = &writer->batch->attrs[i];
        const uint64_t *found = bsearch(&row, attr->rows, attr->count, sizeof row, compare_rows);
        if (found != NULL) {
            struct batch_cell cell = {i, (uint32_t)(found - attr->rows)};
            g_array_append_val(writer->cells, cell);
        }
    }
    *count = writer->cells->len;
    return (const struct batch_cell *)writer->cells->data;
}

/* Searching is cheaper for a few rows, and the batch's index for many. We cannot know which it
 * will be, so we search until that has cost what the index would have. */
static const struct batch_cell *find_cells(struct event_json *writer, uint32_t row, size_t *count)
{
    writer->searches_left -= (int64_t)writer->batch->attr_count;
    if (writer->searches_left >= 0) {
        return search_cells(writer, row, count);
    }
    return batch_row_cells(writer->batch, row, count);
}

static void append_attrs(struct event_json *writer, struct text lead, uint32_t row, GString *out)
{
    size_t count = writer->batch->attr_count;
    const struct batch_cell *cells = writer->is_dense ? NULL : find_cells(writer, row, &count);
    if (count == 0) {
        return;
    }
    render_bytes(out, lead.data, lead.size);
    g_string_append_c(out, '{');
    for (uint32_t i = 0; i < count; i++) {
        struct batch_cell cell = cells == NULL ? (struct batch_cell){i, row} : cells[i];
        const struct batch_attr *attr = &writer->batch->attrs[cell.attr];
        render_cached(writer->cache, PIECE_KEY, attr->key, render_key, out);
        append_value(writer, attr->type, attr->values[cell.index], out);
        g_string_append_c(out, ',');
    }
    render_close(out, '}');
}

static void append_list(struct event_json *writer, const char *lead, enum piece piece,
                        uint64_t index, GString *out)
{
    const Tailrace__Dictionary *dictionary = writer->batch->dictionary;
    bool is_stack = piece == PIECE_STACK;
    if (index != 0 &&
        (is_stack ? dictionary->stacks : dictionary->span_lists)[index]->n_items > 0) {
        g_string_append(out, lead);
        render_cached(writer->cache, piece, index, is_stack ? render_stack : render_spans, out);
    }
}

void event_json_append(struct event_json *writer, uint32_t row, GString *out)
{
    const uint64_t *const *columns = writer->batch->columns;
    uint64_t type_index = columns[BATCH_TYPE][row];
    const Tailrace__Dictionary__Type *type = writer->batch->dictionary->types[type_index];

    RENDER_LITERAL(out, "{\"time\":\"");
    render_time(writer->cache, (int64_t)columns[BATCH_TIME][row], out);
    render_cached(writer->cache, PIECE_TYPE, type_index, render_type, out);
    if (type->has_dur) {
        RENDER_LITERAL(out, ",\"dur\":");
        json_append_int(out, (int64_t)columns[BATCH_DUR][row]);
    }
    if ((enum value_type)type->value != VALUE_NONE) {
        RENDER_LITERAL(out, ",\"value\":");
        append_value(writer, (enum value_type)type->value, columns[BATCH_VALUE][row], out);
    }
    append_field(writer, ",\"unit\":", type->unit, out);
    render_cached(writer->cache, PIECE_THREAD, columns[BATCH_THREAD][row], render_thread, out);
    append_attrs(writer, text_of(",\"attrs\":"), row, out);
    append_list(writer, ",\"stack\":", PIECE_STACK, columns[BATCH_STACK][row], out);
    append_list(writer, ",\"spans\":", PIECE_SPANS, columns[BATCH_SPANS][row], out);
    render_ids(out, writer->batch, row, "");
    if (type->unfinished) {
        RENDER_LITERAL(out, ",\"unfinished\":true");
    }
    if (type->flight) {
        RENDER_LITERAL(out, ",\"flight\":true");
    }
    g_string_append_c(out, '}');
}

void event_json_append_part(struct event_json *writer, uint32_t row, enum event_part part,
                            const char *lead, GString *out)
{
    const uint64_t *const *columns = writer->batch->columns;
    if (part == EVENT_LABELS) {
        uint64_t thread = columns[BATCH_THREAD][row];
        append_labels(writer, lead, writer->batch->dictionary->threads[thread]->process, out);
    } else if (part == EVENT_ATTRS) {
        append_attrs(writer, text_of(lead), row, out);
    } else if (part == EVENT_STACK) {
        append_list(writer, lead, PIECE_STACK, columns[BATCH_STACK][row], out);
    } else {
        append_list(writer, lead, PIECE_SPANS, columns[BATCH_SPANS][row], out);
    }
}
