#include "proto/batch_builder.h"

#include "proto/batch_message.h"
#include "proto/column.h"
#include "proto/dictionary_builder.h"

/* The most that each part encodes to, for batch_builder_bytes(). */
enum {
    BATCH_FIXED_BYTES = 1024,
    ROW_BYTES = 8 + 2 + 2, /* time, type, thread */
    CELL_BYTES = 8,
    ATTR_BYTES = 96,
    ATTR_CELL_BYTES = 3 + 8, /* row, value */
};

enum {
    GUESSED_ATTRS = 8,
    KEPT_ATTRS = 16,
    KNOWN_PROCESSES = 64,
};

struct attr_column {
    struct text key_text;
    uint32_t key;
    enum value_type type;
    uint32_t sibling; /* The next column with this key, in a ring. */
    uint32_t count;
    uint32_t capacity;
    uint64_t *rows;
    uint64_t *values;
};

struct batch_builder {
    uint32_t count;
    uint32_t row_bytes;
    size_t attr_bytes;
    uint64_t *columns[BATCH_COLUMNS]; /* Zero from `count` on. */
    bool used[BATCH_COLUMNS];
    struct dictionary_builder dictionary;
    struct known_process {
        uint64_t serial;
        uint32_t index;
    } known_processes[KNOWN_PROCESSES];

    struct attr_column *attrs;
    uint32_t attr_count;
    uint32_t attr_capacity;
    GHashTable *attr_of_key; /* A string's index, to one of its columns plus one. */
    /* Neighbouring events tend to have the same keys in the same order. */
    uint32_t guesses[GUESSED_ATTRS];
    uint32_t attrs_in_row;

    struct arena *arena;
    struct column_codec *codec;
    GByteArray *packed;
    struct batch *view; /* NULL until it is first asked for. */
};

__attribute__((noinline)) static void use_column(struct batch_builder *builder,
                                                 enum batch_column column)
{
    if (builder->columns[column] == NULL) {
        builder->columns[column] = g_new0(uint64_t, BATCH_EVENTS_MAX);
    }
    builder->used[column] = true;
    builder->row_bytes += CELL_BYTES;
}

struct batch_builder *batch_builder_new(void)
{
    struct batch_builder *builder = g_new0(struct batch_builder, 1);
    builder->arena = arena_new(SIZE_MAX);
    builder->codec = column_codec_new();
    builder->packed = g_byte_array_new();
    builder->attr_of_key = g_hash_table_new(NULL, NULL);
    dictionary_init(&builder->dictionary, builder->arena);
    batch_builder_clear(builder);
    return builder;
}

static void release_attrs_from(struct batch_builder *builder, uint32_t first)
{
    for (uint32_t i = first; i < builder->attr_capacity; i++) {
        g_free(builder->attrs[i].rows);
        g_free(builder->attrs[i].values);
    }
    builder->attr_capacity = MIN(builder->attr_capacity, first);
}

void batch_builder_free(struct batch_builder *builder)
{
    if (builder == NULL) {
        return;
    }
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        g_free(builder->columns[column]);
    }
    release_attrs_from(builder, 0);
    g_free(builder->attrs);
    g_hash_table_unref(builder->attr_of_key);
    dictionary_release(&builder->dictionary);
    batch_free(builder->view);
    g_byte_array_unref(builder->packed);
    column_codec_free(builder->codec);
    arena_free(builder->arena);
    g_free(builder);
}

void batch_builder_clear(struct batch_builder *builder)
{
    /* Every row writes the first three columns, so only the others need zeroing. */
    for (int column = BATCH_THREAD + 1; column < BATCH_COLUMNS; column++) {
        if (builder->used[column]) {
            memset(builder->columns[column], 0, builder->count * sizeof(uint64_t));
        }
        builder->used[column] = false;
    }
    use_column(builder, BATCH_TIME);
    use_column(builder, BATCH_TYPE);
    use_column(builder, BATCH_THREAD);
    builder->row_bytes = ROW_BYTES;
    builder->count = 0;

    release_attrs_from(builder, KEPT_ATTRS);
    g_hash_table_remove_all(builder->attr_of_key);
    builder->attr_count = 0;
    builder->attr_bytes = 0;

    arena_reset(builder->arena);
    dictionary_clear(&builder->dictionary);
    memset(builder->known_processes, 0, sizeof builder->known_processes);
}

uint32_t batch_builder_count(const struct batch_builder *builder)
{
    return builder->count;
}

uint64_t batch_builder_mended(const struct batch_builder *builder)
{
    return builder->dictionary.mended;
}

size_t batch_builder_bytes(const struct batch_builder *builder)
{
    return BATCH_FIXED_BYTES + (size_t)builder->count * builder->row_bytes + builder->attr_bytes +
           builder->dictionary.bytes;
}

_Static_assert(BATCH_FULL_BYTES / ROW_BYTES < BATCH_EVENTS_MAX, "the bytes bound the rows");

bool batch_builder_is_full(const struct batch_builder *builder)
{
    return batch_builder_bytes(builder) >= BATCH_FULL_BYTES;
}

uint32_t batch_builder_type(struct batch_builder *builder, const struct event *event)
{
    return dictionary_type(&builder->dictionary, event);
}

uint32_t batch_builder_process(struct batch_builder *builder, const struct event_process *process)
{
    struct known_process *known = &builder->known_processes[process->serial % KNOWN_PROCESSES];
    if (process->serial == 0 || known->serial != process->serial) {
        *known = (struct known_process){process->serial,
                                        dictionary_process(&builder->dictionary, process)};
    }
    return known->index;
}

uint32_t batch_builder_thread(struct batch_builder *builder, uint32_t process,
                              const struct event *event)
{
    return dictionary_thread(&builder->dictionary, process, event);
}

uint32_t batch_builder_frame(struct batch_builder *builder, const struct event_frame *frame)
{
    return dictionary_frame(&builder->dictionary, frame);
}

void batch_builder_row(struct batch_builder *builder, int64_t time_ns, uint32_t type,
                       uint32_t thread)
{
    uint32_t row = builder->count;
    g_assert(row < BATCH_EVENTS_MAX);
    builder->columns[BATCH_TIME][row] = (uint64_t)time_ns;
    builder->columns[BATCH_TYPE][row] = type;
    builder->columns[BATCH_THREAD][row] = thread;
    builder->count = row + 1;
    builder->attrs_in_row = 0;
}

void batch_builder_set(struct batch_builder *builder, enum batch_column column, uint64_t value)
{
    if (!builder->used[column]) {
        if (value == 0) {
            return;
        }
        use_column(builder, column);
    }
    builder->columns[column][builder->count - 1] = value;
}

void batch_builder_stack(struct batch_builder *builder, const struct event_frame *frames,
                         size_t count)
{
    batch_builder_set(builder, BATCH_STACK, dictionary_stack(&builder->dictionary, frames, count));
}

void batch_builder_stack_of(struct batch_builder *builder, const uint32_t *frames, size_t count)
{
    batch_builder_set(builder, BATCH_STACK,
                      dictionary_stack_of(&builder->dictionary, frames, count));
}

void batch_builder_spans(struct batch_builder *builder, const struct text *names, size_t count)
{
    batch_builder_set(builder, BATCH_SPANS,
                      dictionary_span_list(&builder->dictionary, names, count));
}

static uint32_t add_attr_column(struct batch_builder *builder, uint32_t key, enum value_type type)
{
    uint32_t index = builder->attr_count++;
    if (index == builder->attr_capacity) {
        builder->attr_capacity = 2 * index + 1;
        builder->attrs = g_renew(struct attr_column, builder->attrs, builder->attr_capacity);
        memset(builder->attrs + index, 0, (index + 1) * sizeof *builder->attrs);
    }
    struct attr_column *column = &builder->attrs[index];
    column->key_text = builder->dictionary.tables[DICTIONARY_STRINGS].entries[key];
    column->key = key;
    column->type = type;
    column->sibling = index;
    column->count = 0;
    builder->attr_bytes += ATTR_BYTES;
    return index;
}

__attribute__((noinline)) static uint32_t
find_attr_column(struct batch_builder *builder, struct text key_text, enum value_type type)
{
    uint32_t key = dictionary_string(&builder->dictionary, key_text);
    uint32_t known =
        GPOINTER_TO_UINT(g_hash_table_lookup(builder->attr_of_key, GUINT_TO_POINTER(key)));
    if (known == 0) {
        uint32_t added = add_attr_column(builder, key, type);
        g_hash_table_insert(builder->attr_of_key, GUINT_TO_POINTER(key),
                            GUINT_TO_POINTER(added + 1));
        return added;
    }
    uint32_t first = known - 1;
    uint32_t index = first;
    do {
        if (builder->attrs[index].type == type) {
            return index;
        }
        index = builder->attrs[index].sibling;
    } while (index != first);
    uint32_t added = add_attr_column(builder, key, type);
    builder->attrs[added].sibling = builder->attrs[first].sibling;
    builder->attrs[first].sibling = added;
    return added;
}

/* A key that is set again on one event keeps its later value, whatever the types. */
static void drop_earlier_value(struct batch_builder *builder, uint32_t first)
{
    uint32_t index = first;
    do {
        struct attr_column *column = &builder->attrs[index];
        if (column->count > 0 && column->rows[column->count - 1] == builder->count - 1) {
            column->count--;
        }
        index = column->sibling;
    } while (index != first);
}

/* Keys are short, and a call to memcmp would cost as much as the rest of the attribute. */
static inline bool is_same_key(struct text a, struct text b)
{
    if (a.size != b.size) {
        return false;
    }
    if (a.size < 4) {
        return a.size == 0 || (a.data[0] == b.data[0] && a.data[a.size / 2] == b.data[a.size / 2] &&
                               a.data[a.size - 1] == b.data[a.size - 1]);
    }
    size_t last = a.size - 4;
    for (size_t at = 0; at < last; at += 4) {
        if (memcmp(a.data + at, b.data + at, 4) != 0) {
            return false;
        }
    }
    return memcmp(a.data + last, b.data + last, 4) == 0;
}

void batch_builder_attr(struct batch_builder *builder, struct text key, const struct value *value)
{
    uint32_t *guess = &builder->guesses[builder->attrs_in_row % GUESSED_ATTRS];
    if (*guess >= builder->attr_count || builder->attrs[*guess].type != value->type ||
        !is_same_key(builder->attrs[*guess].key_text, key)) {
        *guess = find_attr_column(builder, key, value->type);
    }
    if (builder->attrs_in_row > 0) {
        drop_earlier_value(builder, *guess);
    }
    builder->attrs_in_row++;

    struct attr_column *column = &builder->attrs[*guess];
    if (column->count == column->capacity) {
        column->capacity = 2 * column->capacity + 4;
        column->rows = g_renew(uint64_t, column->rows, column->capacity);
        column->values = g_renew(uint64_t, column->values, column->capacity);
    }
    column->rows[column->count] = builder->count - 1;
    column->values[column->count] = value->type == VALUE_STRING
                                        ? dictionary_string(&builder->dictionary, value->string)
                                        : value->bits;
    column->count++;
    builder->attr_bytes += ATTR_CELL_BYTES;
}

static size_t string_bytes(struct text text)
{
    return DICTIONARY_STRING_BYTES + text.size;
}

size_t batch_event_bytes(const struct event *event)
{
    const struct event_process *process = &event->process;
    size_t bytes = BATCH_COLUMNS * CELL_BYTES + 6 * DICTIONARY_ENTRY_BYTES +
                   string_bytes(event->name) + string_bytes(event->category) +
                   string_bytes(event->unit) + string_bytes(event->thread) +
                   string_bytes(process->host) + string_bytes(process->service);
    for (size_t i = 0; i < process->label_count; i++) {
        bytes += 2 * DICTIONARY_ITEM_BYTES + string_bytes(process->labels[i].key) +
                 string_bytes(process->labels[i].value);
    }
    for (size_t i = 0; i < event->attr_count; i++) {
        const struct event_attr *attr = &event->attrs[i];
        bytes += ATTR_BYTES + ATTR_CELL_BYTES + string_bytes(attr->key);
        bytes += attr->value.type == VALUE_STRING ? string_bytes(attr->value.string) : 0;
    }
    for (size_t i = 0; i < event->frame_count; i++) {
        const struct event_frame *frame = &event->frames[i];
        bytes += DICTIONARY_ENTRY_BYTES + DICTIONARY_ITEM_BYTES + string_bytes(frame->function) +
                 string_bytes(frame->file) + string_bytes(frame->module) +
                 string_bytes(frame->build_id);
    }
    for (size_t i = 0; i < event->span_count; i++) {
        bytes += DICTIONARY_ITEM_BYTES + string_bytes(event->spans[i]);
    }
    return bytes;
}

void batch_builder_add(struct batch_builder *builder, const struct event *event)
{
    uint32_t type = batch_builder_type(builder, event);
    uint32_t process = batch_builder_process(builder, &event->process);
    batch_builder_row(builder, event->time_ns, type, batch_builder_thread(builder, process, event));
    batch_builder_set(builder, BATCH_DUR, event->has_dur ? (uint64_t)event->dur_ns : 0);
    batch_builder_set(builder, BATCH_VALUE,
                      event->value.type == VALUE_NONE ? 0 : event->value.bits);
    batch_builder_set(builder, BATCH_TRACE_HIGH, event->trace_high);
    batch_builder_set(builder, BATCH_TRACE_LOW, event->trace_low);
    batch_builder_set(builder, BATCH_ID, event->id);
    batch_builder_set(builder, BATCH_PARENT, event->parent);
    batch_builder_stack(builder, event->frames, event->frame_count);
    batch_builder_spans(builder, event->spans, event->span_count);
    for (size_t i = 0; i < event->attr_count; i++) {
        batch_builder_attr(builder, event->attrs[i].key, &event->attrs[i].value);
    }
}

static Tailrace__Attribute *encode_attr(struct batch_builder *builder,
                                        const struct attr_column *column)
{
    Tailrace__Attribute *attr = arena_alloc(builder->arena, sizeof *attr);
    tailrace__attribute__init(attr);
    attr->has_key = true;
    attr->key = column->key;
    attr->has_type = true;
    attr->type = (Tailrace__ValueType)column->type;
    attr->has_count = true;
    attr->count = column->count;
    if (column->rows[column->count - 1] != column->count - 1) {
        attr->rows = column_encode(builder->codec, column->rows, column->count, builder->arena);
    }
    attr->values = column_encode(builder->codec, column->values, column->count, builder->arena);
    return attr;
}

const uint64_t *batch_builder_column(const struct batch_builder *builder, enum batch_column column)
{
    return builder->used[column] ? builder->columns[column] : batch_zeros();
}

struct batch *batch_builder_view(struct batch_builder *builder)
{
    g_assert(builder->count > 0);
    if (builder->view == NULL) {
        builder->view = batch_new();
    }
    struct batch *view = builder->view;
    batch_reset(view);
    view->count = builder->count;
    view->dictionary = dictionary_message(&builder->dictionary);
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        view->columns[column] = batch_builder_column(builder, column);
    }
    struct batch_attr *attrs = arena_alloc(builder->arena, builder->attr_count * sizeof *attrs);
    for (uint32_t i = 0; i < builder->attr_count; i++) {
        const struct attr_column *column = &builder->attrs[i];
        if (column->count > 0) {
            attrs[view->attr_count++] = (struct batch_attr){
                column->key, column->type, column->count, column->rows, column->values};
        }
    }
    view->attrs = attrs;
    view->summary = batch_summarise(view);
    return view;
}

static struct batch_summary summarise(const struct batch_builder *builder,
                                      const Tailrace__Dictionary *dictionary)
{
    struct batch view = {.count = builder->count, .dictionary = dictionary};
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        view.columns[column] = batch_builder_column(builder, column);
    }
    return batch_summarise(&view);
}

struct batch_summary batch_builder_finish(struct batch_builder *builder, GByteArray *out)
{
    g_assert(builder->count > 0);
    Tailrace__Batch message = TAILRACE__BATCH__INIT;
    message.has_count = true;
    message.count = builder->count;

    const Tailrace__Dictionary *dictionary = dictionary_message(&builder->dictionary);
    g_byte_array_set_size(builder->packed, 0);
    message_append(builder->packed, &dictionary->base);
    message.has_dictionary = true;
    message.dictionary = column_compress(builder->codec, builder->packed->data,
                                         builder->packed->len, builder->arena);

    for (int column = 0; column < BATCH_COLUMNS; column++) {
        if (builder->used[column]) {
            *batch_message_column(&message, column) = column_encode(
                builder->codec, builder->columns[column], builder->count, builder->arena);
        }
    }
    message.attributes = arena_alloc(builder->arena, builder->attr_count * sizeof(void *));
    for (uint32_t i = 0; i < builder->attr_count; i++) {
        if (builder->attrs[i].count > 0) {
            message.attributes[message.n_attributes++] = encode_attr(builder, &builder->attrs[i]);
        }
    }
    message_append(out, &message.base);

    struct batch_summary summary = summarise(builder, dictionary);
    batch_builder_clear(builder);
    return summary;
}
