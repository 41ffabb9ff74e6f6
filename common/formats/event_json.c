#include "common/formats/event_json.h"

#include "common/base/json.h"
#include "common/base/timestamp.h"

#include <inttypes.h>

#define APPEND_LITERAL(out, literal) g_string_append_len((out), (literal), sizeof(literal) - 1)

enum {
    /* Past this the rendered text is forgotten, and rendered again as it is needed. */
    CACHE_BYTES_MAX = 8 << 20,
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
    PIECES,
};

/* Where an entry's text is in the cache, if `generation` is the writer's. Starting a batch thus
 * costs nothing for the entries that are never asked for. */
struct slot {
    uint64_t generation;
    size_t offset;
    size_t size;
};

struct event_json {
    bool with_frames;
    struct batch *batch;
    uint64_t generation;
    GString *cache;
    GArray *slots[PIECES];
    GHashTable *last_labels; /* Scratch: a key's text, to its last place in a list of labels. */
    GArray *cells;           /* Scratch for search_cells(). */
    int64_t searches_left;
};

typedef void render_function(struct event_json *writer, uint64_t index, GString *out);

static guint hash_string(gconstpointer pointer)
{
    const ProtobufCBinaryData *string = pointer;
    guint hash = 0;
    for (size_t i = 0; i < string->len; i++) {
        hash = hash * 31 + string->data[i];
    }
    return hash;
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
    writer->cache = g_string_new(NULL);
    for (int piece = 0; piece < PIECES; piece++) {
        writer->slots[piece] = g_array_new(FALSE, TRUE, sizeof(struct slot));
    }
    writer->last_labels = g_hash_table_new(hash_string, strings_equal);
    writer->cells = g_array_new(FALSE, FALSE, sizeof(struct batch_cell));
    return writer;
}

void event_json_free(struct event_json *writer)
{
    if (writer == NULL) {
        return;
    }
    g_string_free(writer->cache, TRUE);
    for (int piece = 0; piece < PIECES; piece++) {
        g_array_unref(writer->slots[piece]);
    }
    g_hash_table_unref(writer->last_labels);
    g_array_unref(writer->cells);
    g_free(writer);
}

static void forget_cache(struct event_json *writer)
{
    writer->generation++;
    g_string_truncate(writer->cache, 0);
}

void event_json_begin(struct event_json *writer, struct batch *batch)
{
    writer->batch = batch;
    forget_cache(writer);
    int64_t values = batch->count;
    for (size_t i = 0; i < batch->attr_count; i++) {
        values += batch->attrs[i].count;
    }
    writer->searches_left = values / SEARCH_COST;
}

static void append_piece(struct event_json *writer, enum piece piece, uint64_t index,
                         render_function *render, GString *out)
{
    GArray *slots = writer->slots[piece];
    if (index >= slots->len) {
        g_array_set_size(slots, (guint)index + 1);
    }
    /* No piece is rendered inside another of its kind, so `slot` stays where it is. */
    struct slot *slot = &g_array_index(slots, struct slot, index);
    if (slot->generation == writer->generation) {
        g_string_append_len(out, writer->cache->str + slot->offset, (gssize)slot->size);
        return;
    }
    size_t start = out->len;
    render(writer, index, out);
    if (writer->cache->len > CACHE_BYTES_MAX) {
        forget_cache(writer);
    }
    *slot = (struct slot){writer->generation, writer->cache->len, out->len - start};
    g_string_append_len(writer->cache, out->str + start, (gssize)slot->size);
}

static void render_string(struct event_json *writer, uint64_t index, GString *out)
{
    json_append_string(out, batch_string(writer->batch, index));
}

static void append_string(struct event_json *writer, uint64_t index, GString *out)
{
    append_piece(writer, PIECE_STRING, index, render_string, out);
}

/* `lead` is the comma, key and colon. An empty string does not apply and is left out. */
static void append_field(struct event_json *writer, const char *lead, uint32_t index, GString *out)
{
    if (batch_string(writer->batch, index).size > 0) {
        g_string_append(out, lead);
        append_string(writer, index, out);
    }
}

/* Items are each followed by a comma, and the last one's makes way for the bracket. */
static void close_with(GString *out, char bracket)
{
    out->str[out->len - 1] = bracket;
}

static void render_type(struct event_json *writer, uint64_t index, GString *out)
{
    const Tailrace__Dictionary__Type *type = writer->batch->dictionary->types[index];
    APPEND_LITERAL(out, "\",\"kind\":\"");
    g_string_append(out, event_kind_name((enum event_kind)type->kind));
    APPEND_LITERAL(out, "\",\"name\":");
    append_string(writer, type->name, out);
    append_field(writer, ",\"category\":", type->category, out);
}

static void render_place(struct event_json *writer, uint64_t index, GString *out)
{
    const Tailrace__Dictionary__Process *process = writer->batch->dictionary->processes[index];
    append_field(writer, ",\"host\":", process->host, out);
    append_field(writer, ",\"service\":", process->service, out);
    if (process->has_pid) {
        APPEND_LITERAL(out, ",\"pid\":");
        json_append_int(out, process->pid);
    }
}

static void render_labels(struct event_json *writer, uint64_t index, GString *out)
{
    const Tailrace__Dictionary *dictionary = writer->batch->dictionary;
    const Tailrace__Dictionary__Process *process = dictionary->processes[index];
    uint32_t *labels = process->labels;
    if (process->n_labels == 0) {
        return;
    }
    for (size_t i = 0; i < process->n_labels; i += 2) {
        g_hash_table_insert(writer->last_labels, &dictionary->strings[labels[i]], &labels[i]);
    }
    APPEND_LITERAL(out, ",\"labels\":{");
    for (size_t i = 0; i < process->n_labels; i += 2) {
        if (g_hash_table_lookup(writer->last_labels, &dictionary->strings[labels[i]]) ==
            &labels[i]) {
            append_string(writer, labels[i], out);
            g_string_append_c(out, ':');
            append_string(writer, labels[i + 1], out);
            g_string_append_c(out, ',');
        }
    }
    close_with(out, '}');
    g_hash_table_remove_all(writer->last_labels);
}

static void render_thread(struct event_json *writer, uint64_t index, GString *out)
{
    const Tailrace__Dictionary__Thread *thread = writer->batch->dictionary->threads[index];
    append_piece(writer, PIECE_PLACE, thread->process, render_place, out);
    if (thread->has_tid) {
        APPEND_LITERAL(out, ",\"tid\":");
        json_append_int(out, thread->tid);
    }
    append_field(writer, ",\"thread\":", thread->name, out);
    append_piece(writer, PIECE_LABELS, thread->process, render_labels, out);
}

static void append_frame(struct event_json *writer, const Tailrace__Dictionary__Frame *frame,
                         GString *out)
{
    APPEND_LITERAL(out, "{\"function\":");
    append_string(writer, frame->function, out);
    append_field(writer, ",\"file\":", frame->file, out);
    if (frame->line != 0) {
        APPEND_LITERAL(out, ",\"line\":");
        json_append_int(out, frame->line);
    }
    append_field(writer, ",\"module\":", frame->module, out);
    append_field(writer, ",\"build_id\":", frame->build_id, out);
    if (frame->address != 0) {
        g_string_append_printf(out, ",\"address\":\"0x%" PRIx64 "\"", frame->address);
    }
    APPEND_LITERAL(out, "},");
}

static void render_stack(struct event_json *writer, uint64_t index, GString *out)
{
    const Tailrace__Dictionary *dictionary = writer->batch->dictionary;
    const Tailrace__Dictionary__List *stack = dictionary->stacks[index];
    if (stack->n_items == 0) {
        return;
    }
    APPEND_LITERAL(out, ",\"stack\":[");
    for (size_t i = 0; i < stack->n_items; i++) {
        append_string(writer, dictionary->frames[stack->items[i]]->function, out);
        g_string_append_c(out, ',');
    }
    close_with(out, ']');
    if (writer->with_frames) {
        APPEND_LITERAL(out, ",\"frames\":[");
        for (size_t i = 0; i < stack->n_items; i++) {
            append_frame(writer, dictionary->frames[stack->items[i]], out);
        }
        close_with(out, ']');
    }
}

static void render_spans(struct event_json *writer, uint64_t index, GString *out)
{
    const Tailrace__Dictionary__List *spans = writer->batch->dictionary->span_lists[index];
    if (spans->n_items == 0) {
        return;
    }
    APPEND_LITERAL(out, ",\"spans\":[");
    for (size_t i = 0; i < spans->n_items; i++) {
        append_string(writer, spans->items[i], out);
        g_string_append_c(out, ',');
    }
    close_with(out, ']');
}

static void append_value(struct event_json *writer, enum value_type type, uint64_t bits,
                         GString *out)
{
    struct value value = {.bits = bits};
    if (type == VALUE_INT) {
        json_append_int(out, value.integer);
    } else if (type == VALUE_DOUBLE) {
        json_append_double(out, value.real);
    } else if (type == VALUE_BOOL) {
        g_string_append(out, bits != 0 ? "true" : "false");
    } else {
        append_string(writer, bits, out);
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

static void append_attrs(struct event_json *writer, uint32_t row, GString *out)
{
    size_t count = 0;
    const struct batch_cell *cells = find_cells(writer, row, &count);
    if (count == 0) {
        return;
    }
    APPEND_LITERAL(out, ",\"attrs\":{");
    for (size_t i = 0; i < count; i++) {
        const struct batch_attr *attr = &writer->batch->attrs[cells[i].attr];
        append_string(writer, attr->key, out);
        g_string_append_c(out, ':');
        append_value(writer, attr->type, attr->values[cells[i].index], out);
        g_string_append_c(out, ',');
    }
    close_with(out, '}');
}

static void append_hex(GString *out, uint64_t bits)
{
    char digits[16];
    for (size_t i = 0; i < sizeof digits; i++) {
        digits[i] = "0123456789abcdef"[bits >> (60 - 4 * i) & 15];
    }
    g_string_append_len(out, digits, sizeof digits);
}

static void append_span_id(GString *out, const char *lead, uint64_t id)
{
    if (id != 0) {
        g_string_append(out, lead);
        append_hex(out, id);
        g_string_append_c(out, '"');
    }
}

static void append_ids(const uint64_t *const *columns, uint32_t row, GString *out)
{
    if ((columns[BATCH_TRACE_HIGH][row] | columns[BATCH_TRACE_LOW][row]) != 0) {
        APPEND_LITERAL(out, ",\"trace\":\"");
        append_hex(out, columns[BATCH_TRACE_HIGH][row]);
        append_hex(out, columns[BATCH_TRACE_LOW][row]);
        g_string_append_c(out, '"');
    }
    append_span_id(out, ",\"id\":\"", columns[BATCH_ID][row]);
    append_span_id(out, ",\"parent\":\"", columns[BATCH_PARENT][row]);
}

void event_json_append(struct event_json *writer, uint32_t row, GString *out)
{
    const uint64_t *const *columns = writer->batch->columns;
    uint64_t type_index = columns[BATCH_TYPE][row];
    const Tailrace__Dictionary__Type *type = writer->batch->dictionary->types[type_index];

    APPEND_LITERAL(out, "{\"time\":\"");
    g_string_append(out, timestamp_format((int64_t)columns[BATCH_TIME][row]).text);
    append_piece(writer, PIECE_TYPE, type_index, render_type, out);
    if (type->has_dur) {
        APPEND_LITERAL(out, ",\"dur\":");
        json_append_int(out, (int64_t)columns[BATCH_DUR][row]);
    }
    if ((enum value_type)type->value != VALUE_NONE) {
        APPEND_LITERAL(out, ",\"value\":");
        append_value(writer, (enum value_type)type->value, columns[BATCH_VALUE][row], out);
    }
    append_field(writer, ",\"unit\":", type->unit, out);
    append_piece(writer, PIECE_THREAD, columns[BATCH_THREAD][row], render_thread, out);
    if (writer->batch->attr_count > 0) {
        append_attrs(writer, row, out);
    }
    if (columns[BATCH_STACK][row] != 0) {
        append_piece(writer, PIECE_STACK, columns[BATCH_STACK][row], render_stack, out);
    }
    if (columns[BATCH_SPANS][row] != 0) {
        append_piece(writer, PIECE_SPANS, columns[BATCH_SPANS][row], render_spans, out);
    }
    append_ids(columns, row, out);
    if (type->unfinished) {
        APPEND_LITERAL(out, ",\"unfinished\":true");
    }
    if (type->flight) {
        APPEND_LITERAL(out, ",\"flight\":true");
    }
    g_string_append_c(out, '}');
}
