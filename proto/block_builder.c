#include "proto/block_builder.h"

#include "proto/batch_message.h"
#include "proto/block_attrs.h"
#include "proto/column.h"
#include "proto/packed.h"
#include "proto/summary.h"
#include "proto/trace_filter.h"
#include "proto/translator.h"

enum {
    /* By dictionary_builder.bytes, which is about half of what the entries take in memory. */
    PIECE_FULL_BYTES = 2 << 20,
    DICTIONARY_FULL_BYTES = 8 << 20,
    /* While events hardly share their entries, a large dictionary only costs memory. */
    UNSHARED_DICTIONARY_FULL_BYTES = 1 << 20,
    /* A program's stacks are many, but they keep coming back, and each new run would repeat them.
     * With a last piece this stays below SHARED_DICTIONARY_BYTES_MAX. */
    STACKS_DICTIONARY_FULL_BYTES = 24 << 20,
    RECURRING_EVENTS_PER_ENTRY = 3,
    RUN_BLOCKS = 1024,
};

/* A thread as a block's columns have it. */
struct thread_place {
    uint32_t process;
    uint32_t number;
};

struct block_builder {
    uint32_t run;
    uint32_t blocks;
    struct arena *dictionary_arena;
    struct dictionary_builder dictionary;
    GArray *thread_places;
    GArray *thread_counts; /* Of each process. */
    struct summary_builder *summary;

    /* What the pieces so far hold. */
    uint32_t pieces;
    uint32_t written_entries[DICTIONARY_TABLES];
    size_t written_bytes;
    /* How many blocks in a row have added more entries than they had events. The first may well. */
    uint32_t unshared_blocks;
    bool has_recurring_stacks; /* The last block added few entries, and most are stacks. */

    uint32_t count;
    uint64_t lost;
    uint64_t *columns[BLOCK_COLUMNS];
    struct block_attrs *attrs;

    struct translator translator;
    struct arena *scratch;
    struct packer *packer;
    struct column_codec *codec;
    GByteArray *plain;
    GByteArray *piece;
    GByteArray *records;
    size_t largest_record_bytes;
};

struct block_builder *block_builder_new(uint32_t run)
{
    struct block_builder *builder = g_new0(struct block_builder, 1);
    builder->run = run;
    builder->dictionary_arena = arena_new(SIZE_MAX);
    dictionary_init(&builder->dictionary, builder->dictionary_arena);
    builder->thread_places = g_array_new(FALSE, FALSE, sizeof(struct thread_place));
    builder->thread_counts = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    builder->summary = summary_builder_new();
    for (int column = 0; column < BLOCK_COLUMNS; column++) {
        builder->columns[column] = g_new(uint64_t, BLOCK_EVENTS);
    }
    builder->attrs = block_attrs_new(&builder->dictionary);
    translator_init(&builder->translator, &builder->dictionary);
    builder->scratch = arena_new(SIZE_MAX);
    builder->packer = packer_new();
    builder->codec = column_codec_new();
    builder->plain = g_byte_array_new();
    builder->piece = g_byte_array_new();
    builder->records = g_byte_array_new();
    return builder;
}

void block_builder_free(struct block_builder *builder)
{
    if (builder == NULL) {
        return;
    }
    block_attrs_free(builder->attrs);
    dictionary_release(&builder->dictionary);
    arena_free(builder->dictionary_arena);
    g_array_unref(builder->thread_places);
    g_array_unref(builder->thread_counts);
    summary_builder_free(builder->summary);
    for (int column = 0; column < BLOCK_COLUMNS; column++) {
        g_free(builder->columns[column]);
    }
    translator_release(&builder->translator);
    arena_free(builder->scratch);
    packer_free(builder->packer);
    column_codec_free(builder->codec);
    g_byte_array_unref(builder->plain);
    g_byte_array_unref(builder->piece);
    g_byte_array_unref(builder->records);
    g_free(builder);
}

uint32_t block_builder_count(const struct block_builder *builder)
{
    return builder->count;
}

bool block_builder_is_full(const struct block_builder *builder)
{
    return builder->count == BLOCK_EVENTS || block_attrs_are_full(builder->attrs) ||
           builder->dictionary.bytes - builder->written_bytes >= PIECE_FULL_BYTES;
}

static size_t full_bytes(const struct block_builder *builder)
{
    if (builder->unshared_blocks > 1) {
        return UNSHARED_DICTIONARY_FULL_BYTES;
    }
    return builder->has_recurring_stacks ? STACKS_DICTIONARY_FULL_BYTES : DICTIONARY_FULL_BYTES;
}

bool block_builder_run_is_full(const struct block_builder *builder)
{
    return builder->blocks >= RUN_BLOCKS || builder->dictionary.bytes >= full_bytes(builder);
}

/* Adding. */

static struct thread_place find_place(struct block_builder *builder, const struct batch *batch,
                                      uint64_t index)
{
    uint32_t thread = translate(&builder->translator, DICTIONARY_THREADS, index);
    if (G_UNLIKELY(thread == builder->thread_places->len)) {
        uint32_t process = translate(&builder->translator, DICTIONARY_PROCESSES,
                                     batch->dictionary->threads[index]->process);
        g_array_set_size(builder->thread_counts, MAX(builder->thread_counts->len, process + 1));
        struct thread_place place = {process,
                                     g_array_index(builder->thread_counts, uint32_t, process)++};
        g_array_append_val(builder->thread_places, place);
    }
    return g_array_index(builder->thread_places, struct thread_place, thread);
}

static void add_row(struct block_builder *builder, struct batch *batch, uint32_t row)
{
    const uint64_t *const *from = batch->columns;
    uint64_t *const *to = builder->columns;
    struct translator *translator = &builder->translator;
    uint32_t at = builder->count++;
    to[BATCH_TYPE][at] = translate(translator, DICTIONARY_TYPES, from[BATCH_TYPE][row]);
    bool has_dur = batch->dictionary->types[from[BATCH_TYPE][row]]->has_dur;
    to[BATCH_DUR][at] = has_dur ? from[BATCH_DUR][row] : 0;
    struct thread_place place = find_place(builder, batch, from[BATCH_THREAD][row]);
    to[BLOCK_PROCESS][at] = place.process;
    to[BATCH_THREAD][at] = place.number;
    to[BATCH_STACK][at] = translate(translator, DICTIONARY_STACKS, from[BATCH_STACK][row]);
    to[BATCH_SPANS][at] = translate(translator, DICTIONARY_SPAN_LISTS, from[BATCH_SPANS][row]);
    if (batch->attr_count > 0) {
        block_attrs_add(builder->attrs, batch, row, at);
    }
}

uint32_t block_builder_add(struct block_builder *builder, struct batch *batch, uint32_t row)
{
    static const enum batch_column copied[] = {BATCH_TIME,      BATCH_VALUE, BATCH_TRACE_HIGH,
                                               BATCH_TRACE_LOW, BATCH_ID,    BATCH_PARENT};
    uint32_t at = builder->count;
    uint32_t end = row;
    translator_begin(&builder->translator, batch);
    block_attrs_begin(builder->attrs, batch);
    while (end < batch->count && !block_builder_is_full(builder)) {
        add_row(builder, batch, end++);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(copied); i++) {
        memcpy(builder->columns[copied[i]] + at, batch->columns[copied[i]] + row,
               (end - row) * sizeof(uint64_t));
    }
    for (; batch->summary.lost > 0 && row < end; row++) {
        builder->lost = batch_add_lost(builder->lost, batch_row_lost(batch, row));
    }
    return end;
}

/* Encoding. */

/* Returns the record's size. */
static uint32_t append_record(struct block_builder *builder, GByteArray *out, enum record_type type,
                              const ProtobufCMessage *meta, ProtobufCBinaryData body)
{
    size_t before = out->len;
    record_append(out, type, meta, body.data, body.len);
    builder->largest_record_bytes = MAX(builder->largest_record_bytes, out->len - before);
    return out->len - before;
}

/* Leaves the encoded message in `plain`. */
static ProtobufCBinaryData compress(struct block_builder *builder, const ProtobufCMessage *message,
                                    GByteArray *plain)
{
    message_append(g_byte_array_set_size(plain, 0), message);
    return column_compress(builder->codec, plain->data, plain->len, builder->scratch);
}

static uint32_t append_piece(struct block_builder *builder, bool is_whole, GByteArray *out)
{
    static const uint32_t none[DICTIONARY_TABLES];
    const Tailrace__Dictionary *entries = dictionary_message_after(
        &builder->dictionary, is_whole ? none : builder->written_entries, builder->scratch);
    Tailrace__SealedPiece meta = TAILRACE__SEALED_PIECE__INIT;
    MESSAGE_SET(&meta, run, builder->run);
    MESSAGE_SET(&meta, number, builder->pieces);
    MESSAGE_SET(&meta, is_whole, is_whole);
    return append_record(builder, out, RECORD_SEALED_PIECE, &meta.base,
                         compress(builder, &entries->base, builder->piece));
}

static void append_new_entries(struct block_builder *builder, struct built_block *built,
                               GByteArray *out)
{
    if (builder->dictionary.bytes == builder->written_bytes) {
        builder->unshared_blocks = 0;
        return;
    }
    built->piece_bytes = append_piece(builder, false, out);
    built->piece = (struct text){(const char *)builder->piece->data, builder->piece->len};
    builder->pieces++;
    builder->written_bytes = builder->dictionary.bytes;
    size_t added = 0;
    size_t entries = 0;
    for (int table = 0; table < DICTIONARY_TABLES; table++) {
        added += builder->dictionary.tables[table].count - builder->written_entries[table];
        builder->written_entries[table] = builder->dictionary.tables[table].count;
        entries += builder->written_entries[table];
    }
    builder->has_recurring_stacks = added * RECURRING_EVENTS_PER_ENTRY <= builder->count &&
                                    builder->written_entries[DICTIONARY_STACKS] > entries / 2;
    builder->unshared_blocks = added > builder->count ? builder->unshared_blocks + 1 : 0;
}

/* Adds it to `records` unless it is all zeros, and returns the record's size. */
static uint32_t add_column(struct block_builder *builder, const uint64_t *values, size_t count)
{
    if (memcmp(values, batch_zeros(), count * sizeof *values) == 0) {
        return 0;
    }
    GByteArray *packed = g_byte_array_set_size(builder->plain, 0);
    packer_append(builder->packer, values, count, packed);
    return append_record(builder, builder->records, RECORD_SEALED_COLUMN, NULL,
                         (ProtobufCBinaryData){packed->len, packed->data});
}

static uint32_t add_own_strings(struct block_builder *builder, const struct intern *strings)
{
    Tailrace__Dictionary message = TAILRACE__DICTIONARY__INIT;
    dictionary_message_strings(&message, strings, 0, builder->scratch);
    return append_record(builder, builder->records, RECORD_SEALED_COLUMN, NULL,
                         compress(builder, &message.base, builder->plain));
}

static Tailrace__SealedBlock__Attribute *add_attr(struct block_builder *builder,
                                                  const struct block_attr *column)
{
    Tailrace__SealedBlock__Attribute *attr = arena_alloc(builder->scratch, sizeof *attr);
    tailrace__sealed_block__attribute__init(attr);
    MESSAGE_SET(attr, key, column->key);
    MESSAGE_SET(attr, type, (Tailrace__ValueType)column->type);
    MESSAGE_SET(attr, count, column->count);
    if (column->rows[column->count - 1] != column->count - 1) {
        MESSAGE_SET(attr, rows_bytes, add_column(builder, column->rows, column->count));
    }
    MESSAGE_SET(attr, values_bytes, add_column(builder, column->values, column->count));
    if (column->own_strings.count > 0) {
        MESSAGE_SET(attr, strings_bytes, add_own_strings(builder, &column->own_strings));
        MESSAGE_SET(attr, first_own_string, column->first_own_string);
    }
    return attr;
}

static void add_attrs(struct block_builder *builder, Tailrace__SealedBlock *head)
{
    const GPtrArray *columns = block_attrs_finish(builder->attrs);
    head->attributes = arena_alloc(builder->scratch, columns->len * sizeof *head->attributes);
    for (size_t i = 0; i < columns->len; i++) {
        const struct block_attr *column = columns->pdata[i];
        if (column->count > 0) {
            head->attributes[head->n_attributes++] = add_attr(builder, column);
        }
    }
    block_attrs_clear(builder->attrs);
}

static uint32_t add_trace_filter(struct block_builder *builder)
{
    GByteArray *filter = builder->plain;
    trace_filter_make(filter, builder->columns[BATCH_TRACE_LOW], builder->count);
    return filter->len == 0 ? 0
                            : append_record(builder, builder->records, RECORD_SEALED_COLUMN, NULL,
                                            (ProtobufCBinaryData){filter->len, filter->data});
}

static Tailrace__SealedExtent describe(const struct block_builder *builder, uint64_t position)
{
    struct column_range times = column_find_range(builder->columns[BATCH_TIME], builder->count);
    struct column_range durations = column_find_range(builder->columns[BATCH_DUR], builder->count);
    Tailrace__SealedExtent extent = TAILRACE__SEALED_EXTENT__INIT;
    MESSAGE_SET(&extent, position, position);
    MESSAGE_SET(&extent, count, builder->count);
    MESSAGE_SET(&extent, first_ns, times.least);
    MESSAGE_SET(&extent, last_ns, times.greatest);
    MESSAGE_SET(&extent, shortest_ns, (uint64_t)durations.least);
    MESSAGE_SET(&extent, longest_ns, (uint64_t)durations.greatest);
    MESSAGE_SET(&extent, lost, builder->lost);
    return extent;
}

struct built_block block_builder_finish(struct block_builder *builder, uint64_t position,
                                        GByteArray *out)
{
    g_assert(builder->count > 0);
    arena_reset(builder->scratch);
    g_byte_array_set_size(builder->records, 0);
    struct built_block built = {.extent = describe(builder, position)};
    append_new_entries(builder, &built, out);

    uint32_t column_bytes[BLOCK_COLUMNS];
    for (int column = 0; column < BLOCK_COLUMNS; column++) {
        column_bytes[column] = add_column(builder, builder->columns[column], builder->count);
    }
    Tailrace__SealedBlock head = TAILRACE__SEALED_BLOCK__INIT;
    head.extent = &built.extent;
    MESSAGE_SET(&head, run, builder->run);
    MESSAGE_SET(&head, pieces, builder->pieces);
    head.n_column_bytes = BLOCK_COLUMNS;
    head.column_bytes = column_bytes;
    add_attrs(builder, &head);
    MESSAGE_SET(&head, trace_filter_bytes, add_trace_filter(builder));
    built.head_bytes =
        append_record(builder, out, RECORD_SEALED_BLOCK, &head.base, (ProtobufCBinaryData){0});
    g_byte_array_append(out, builder->records->data, builder->records->len);
    built.largest_record_bytes = builder->largest_record_bytes;

    summary_builder_add(builder->summary, builder->columns[BATCH_TYPE], builder->columns[BATCH_DUR],
                        builder->count);
    builder->blocks++;
    builder->count = 0;
    builder->lost = 0;
    return built;
}

void block_builder_append_dictionary(struct block_builder *builder, GByteArray *out)
{
    arena_reset(builder->scratch);
    (void)append_piece(builder, true, out);
}

void block_builder_append_summary(struct block_builder *builder, GByteArray *out)
{
    uint32_t others[DICTIONARY_TABLES];
    memcpy(others, builder->written_entries, sizeof others);
    others[DICTIONARY_STRINGS] = 0;
    others[DICTIONARY_TYPES] = 0;
    arena_reset(builder->scratch);
    summary_builder_finish(builder->summary,
                           dictionary_message_after(&builder->dictionary, others, builder->scratch),
                           out);
}
