#include "proto/summary.h"

#include "proto/batch_builder.h"
#include "proto/column.h"
#include "proto/packed.h"
#include "proto/sealed.pb-c.h"

enum {
    TYPES_MAX = 4096,
    DECODED_BYTES_MAX = 32 << 20,
    BUILT_BYTES_MAX = PACKED_VALUES_MAX * sizeof(uint64_t),
};

/* The columns that have a value for each type. */
enum {
    COUNTS,
    SUMS_LOW,
    SUMS_HIGH,
    LEAST,
    GREATEST,
    FIRST_BUCKETS,
    CELL_COUNTS,
    TYPE_COLUMNS,
};

static ProtobufCBinaryData *type_column(Tailrace__SealedSummary *message, int column)
{
    ProtobufCBinaryData *columns[TYPE_COLUMNS] = {
        &message->counts,   &message->sums_low,      &message->sums_high,  &message->least,
        &message->greatest, &message->first_buckets, &message->cell_counts};
    return columns[column];
}

/* Building. */

struct summary_builder {
    struct measure *measures; /* Of each type. One without durations counts zeros. */
    size_t type_count;
    size_t bytes;
    bool is_too_large;
};

struct summary_builder *summary_builder_new(void)
{
    struct summary_builder *builder = g_new0(struct summary_builder, 1);
    builder->measures = g_new(struct measure, TYPES_MAX);
    return builder;
}

void summary_builder_free(struct summary_builder *builder)
{
    if (builder == NULL) {
        return;
    }
    for (size_t i = 0; i < builder->type_count; i++) {
        measure_release(&builder->measures[i]);
    }
    g_free(builder->measures);
    g_free(builder);
}

void summary_builder_add(struct summary_builder *builder, const uint64_t *types,
                         const uint64_t *durations, size_t count)
{
    size_t type_count = (size_t)column_find_range(types, count).greatest + 1;
    builder->is_too_large |= type_count > TYPES_MAX || builder->bytes > BUILT_BYTES_MAX;
    if (builder->is_too_large) {
        return;
    }
    while (builder->type_count < type_count) {
        builder->measures[builder->type_count++] = MEASURE_EMPTY;
    }
    for (size_t i = 0; i < count; i++) {
        measure_add_integer(&builder->measures[types[i]], (int64_t)durations[i], &builder->bytes);
    }
}

static bool encode_types(const Tailrace__Dictionary *dictionary, size_t count, GByteArray *out)
{
    const struct batch source = {.dictionary = dictionary};
    struct batch_builder *builder = batch_builder_new();
    for (size_t i = 0; i < count && !batch_builder_is_full(builder); i++) {
        struct event event = {0};
        batch_read_type(&source, i, &event);
        batch_builder_add(builder, &event);
    }
    bool fits = !batch_builder_is_full(builder);
    if (fits) {
        (void)batch_builder_finish(builder, out);
    }
    batch_builder_free(builder);
    return fits;
}

/* Fills in one type's values of the columns, which lie `stride` apart, and adds its cells. */
static void lay_out(const struct measure *measure, uint64_t *values, size_t stride, GArray *cells)
{
    struct buckets buckets = measure->positive;
    while (buckets.size > 0 && buckets.counts[0] == 0) {
        buckets = (struct buckets){buckets.counts + 1, buckets.first + 1, buckets.size - 1};
    }
    while (buckets.size > 0 && buckets.counts[buckets.size - 1] == 0) {
        buckets.size--;
    }
    g_array_append_vals(cells, measure->exact, measure->exact_count);
    g_array_append_vals(cells, buckets.counts, buckets.size);
    values[COUNTS * stride] = measure->integers;
    values[SUMS_LOW * stride] = (uint64_t)measure->sum;
    values[SUMS_HIGH * stride] = (uint64_t)(measure->sum >> 64);
    values[LEAST * stride] = (uint64_t)measure->least;
    values[GREATEST * stride] = (uint64_t)measure->greatest;
    values[FIRST_BUCKETS * stride] = buckets.first;
    values[CELL_COUNTS * stride] = measure->exact_count + buckets.size;
}

static ProtobufCBinaryData pack(struct packer *packer, const void *values, size_t count,
                                GPtrArray *buffers)
{
    GByteArray *buffer = g_byte_array_new();
    g_ptr_array_add(buffers, buffer);
    if (count > 0) {
        packer_append(packer, values, count, buffer);
    }
    return (ProtobufCBinaryData){buffer->len, buffer->data};
}

void summary_builder_finish(struct summary_builder *builder, const Tailrace__Dictionary *dictionary,
                            GByteArray *out)
{
    size_t count = builder->type_count;
    g_autoptr(GByteArray) types = g_byte_array_new();
    if (builder->is_too_large || builder->bytes > BUILT_BYTES_MAX ||
        !encode_types(dictionary, count, types)) {
        return;
    }
    g_autofree uint64_t *columns = g_new(uint64_t, TYPE_COLUMNS * count);
    g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++) {
        lay_out(&builder->measures[i], columns + i, count, cells);
    }
    Tailrace__SealedSummary message = TAILRACE__SEALED_SUMMARY__INIT;
    message.has_types = message.has_counts = message.has_sums_low = message.has_sums_high = true;
    message.has_least = message.has_greatest = message.has_first_buckets = true;
    message.has_cell_counts = message.has_cells = true;
    message.types = (ProtobufCBinaryData){types->len, types->data};
    struct packer *packer = packer_new();
    g_autoptr(GPtrArray) buffers =
        g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    for (int column = 0; column < TYPE_COLUMNS; column++) {
        *type_column(&message, column) = pack(packer, columns + column * count, count, buffers);
    }
    message.cells = pack(packer, cells->data, cells->len, buffers);
    packer_free(packer);
    record_append(out, RECORD_SEALED_SUMMARY, &message.base, NULL, 0);
}

/* Reading. */

struct summary *summary_new(void)
{
    struct summary *summary = g_new0(struct summary, 1);
    summary->types = batch_new();
    summary->arena = arena_new(DECODED_BYTES_MAX);
    summary->unpacker = unpacker_new();
    return summary;
}

void summary_free(struct summary *summary)
{
    if (summary != NULL) {
        batch_free(summary->types);
        arena_free(summary->arena);
        unpacker_free(summary->unpacker);
        g_free(summary);
    }
}

/* NULL if it is malformed. */
static uint64_t *unpack(struct summary *summary, ProtobufCBinaryData column, size_t count)
{
    uint64_t *values = arena_alloc(summary->arena, count * sizeof *values);
    bool is_sound =
        values != NULL &&
        (count == 0 || unpacker_read(summary->unpacker, column.data, column.len,
                                     &(struct unpacking){values, count, NULL, 0, UINT64_MAX}));
    return is_sound ? values : NULL;
}

/* The measure borrows the cells. */
static bool read_measure(uint64_t *const *columns, size_t type, uint64_t *cells,
                         struct measure *measure)
{
    uint64_t count = columns[COUNTS][type];
    uint64_t first = columns[FIRST_BUCKETS][type];
    uint32_t size = (uint32_t)columns[CELL_COUNTS][type];
    *measure = (struct measure){
        .sum = (__int128)((unsigned __int128)(uint32_t)columns[SUMS_HIGH][type] << 64 |
                          columns[SUMS_LOW][type]),
        .least = (int64_t)columns[LEAST][type],
        .greatest = (int64_t)columns[GREATEST][type],
        .integers = count,
    };
    if (measure->least < 0 || measure->least > measure->greatest) {
        return false;
    }
    if (count <= MEASURE_EXACT_MAX) {
        measure->exact = (int64_t *)cells;
        measure->exact_count = size;
        return size == count;
    }
    measure->has_buckets = true;
    measure->positive = (struct buckets){cells, (uint32_t)first, size};
    measure->zeros = count;
    for (uint32_t i = 0; i < size; i++) {
        if (cells[i] > measure->zeros) {
            return false;
        }
        measure->zeros -= cells[i];
    }
    return count <= UINT32_MAX &&
           (size == 0 || (first >= measure_bucket(1) && first < MEASURE_BUCKETS &&
                          size <= MEASURE_BUCKETS - first));
}

static bool read_measures(struct summary *summary, uint64_t *const *columns,
                          ProtobufCBinaryData packed_cells)
{
    const struct batch *types = summary->types;
    size_t cell_count = 0;
    for (size_t i = 0; i < types->count; i++) {
        cell_count += MIN(columns[CELL_COUNTS][i], PACKED_VALUES_MAX + 1);
    }
    uint64_t *cells =
        cell_count > PACKED_VALUES_MAX ? NULL : unpack(summary, packed_cells, cell_count);
    struct measure *measures = arena_alloc(summary->arena, types->count * sizeof *measures);
    if (cells == NULL || measures == NULL) {
        return false;
    }
    for (size_t i = 0; i < types->count; cells += columns[CELL_COUNTS][i++]) {
        if (!read_measure(columns, i, cells, &measures[i])) {
            return false;
        }
        if (!types->dictionary->types[types->columns[BATCH_TYPE][i]]->has_dur) {
            measures[i] = MEASURE_EMPTY;
        }
    }
    summary->durations = measures;
    return true;
}

bool summary_decode(struct summary *summary, const struct record *record)
{
    arena_reset(summary->arena);
    Tailrace__SealedSummary *message = message_unpack(
        summary->arena, &tailrace__sealed_summary__descriptor, record->meta, record->meta_bytes);
    struct error ignored;
    if (message == NULL ||
        !batch_decode(summary->types, message->types.data, message->types.len, &ignored)) {
        return false;
    }
    uint64_t *columns[TYPE_COLUMNS];
    for (int column = 0; column < TYPE_COLUMNS; column++) {
        columns[column] = unpack(summary, *type_column(message, column), summary->types->count);
        if (columns[column] == NULL) {
            return false;
        }
    }
    summary->counts = columns[COUNTS];
    return read_measures(summary, columns, message->cells);
}
