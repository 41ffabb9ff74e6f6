/* Writes proto/pprof.proto. Protobuf messages that follow each other read as one, so each entry
 * goes out as a Profile of its own, and none is kept. */
#include "common/formats/profile_files.h"

#include "proto/message.h"
#include "proto/pprof.pb-c.h"

#include <math.h>
#include <zlib.h>

enum {
    PLAIN_BYTES = 256 << 10,
    GZIP_WINDOW_BITS = 15 + 16,
    GZIP_MEMORY_LEVEL = 8,
    TABLE_ENTRY_BYTES = 48,
};

struct writer {
    struct profile *profile;
    long double factor; /* From the profile's unit to the file's. */
    bool has_counts;

    struct arena *arena;
    struct intern locations; /* Runs of frames. */
    struct intern functions; /* Of a name and a file. */
    struct intern mappings;  /* Of a path and a build id. */
    GArray *mapping_ends;
    uint32_t *lone_locations; /* For each frame, the id of the location of it alone; or 0. */
    GArray *ids;
    GByteArray *sample;

    GByteArray *plain;
    z_stream gzip;
    GString *out;
};

static void compress_plain(struct writer *writer, int flush)
{
    GString *out = writer->out;
    writer->gzip.next_in = writer->plain->data;
    writer->gzip.avail_in = writer->plain->len;
    do {
        size_t size = out->len;
        writer->gzip.next_out = (Bytef *)g_string_set_size(out, size + PLAIN_BYTES)->str + size;
        writer->gzip.avail_out = PLAIN_BYTES;
        (void)deflate(&writer->gzip, flush);
        g_string_truncate(out, out->len - writer->gzip.avail_out);
    } while (writer->gzip.avail_out == 0);
    g_byte_array_set_size(writer->plain, 0);
}

static void put(struct writer *writer, const Tailrace__Pprof__Profile *part)
{
    message_append(writer->plain, &part->base);
    if (writer->plain->len >= PLAIN_BYTES) {
        compress_plain(writer, Z_NO_FLUSH);
    }
}

/* Puts one entry of a list. */
#define PUT(writer, list, entry)                                                                   \
    do {                                                                                           \
        Tailrace__Pprof__Profile part = TAILRACE__PPROF__PROFILE__INIT;                            \
        __typeof__(*part.list) entries[] = {entry};                                                \
        part.n_##list = 1;                                                                         \
        part.list = entries;                                                                       \
        put(writer, &part);                                                                        \
    } while (0)

/* Values. */

/* Fractions of a second are whole nanoseconds. */
static long double nanoseconds_in(struct text unit)
{
    static const char *const units[] = {"microseconds", "milliseconds", "seconds"};
    long double factor = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        factor *= 1000;
        if (text_equal(unit, text_of(units[i]))) {
            return factor;
        }
    }
    return 1;
}

bool pprof_is_exact(const struct profile *profile, struct text unit)
{
    long double factor = nanoseconds_in(unit);
    for (uint32_t i = 0; i < profile->stacks.count; i++) {
        for (int side = 0; side < PROFILE_SIDES; side++) {
            long double value = profile_weight(profile, i)->values[side] * factor;
            if (!profile_value_is_integer(factor > 1 ? roundl(value) : value)) {
                return false;
            }
        }
    }
    return true;
}

static int64_t to_integer(const struct writer *writer, long double value)
{
    return llroundl(CLAMP(value * writer->factor, -INT64_MAX, INT64_MAX));
}

/* Locations. */

static uint32_t find_pair(struct writer *writer, struct intern *table, uint32_t a, uint32_t b)
{
    uint32_t pair[] = {a, b};
    return intern_get(table, (struct text){(const char *)pair, sizeof pair}, writer->arena) + 1;
}

static uint32_t find_mapping(struct writer *writer, const struct profile_frame *frame)
{
    uint32_t id = find_pair(writer, &writer->mappings, frame->module, frame->build_id);
    g_array_set_size(writer->mapping_ends, writer->mappings.count);
    uint64_t *end = &g_array_index(writer->mapping_ends, uint64_t, id - 1);
    *end = MAX(*end, MIN(frame->address, UINT64_MAX - 1) + 1);
    return id;
}

static void put_location(struct writer *writer, uint32_t id, struct profile_stack run)
{
    Tailrace__Pprof__Line *lines = g_new(Tailrace__Pprof__Line, run.depth);
    Tailrace__Pprof__Line **pointers = g_new(Tailrace__Pprof__Line *, run.depth);
    for (size_t i = 0; i < run.depth; i++) {
        const struct profile_frame *frame = profile_frame(writer->profile, run.items[i]);
        tailrace__pprof__line__init(&lines[i]);
        MESSAGE_SET(&lines[i], function,
                    find_pair(writer, &writer->functions, frame->function, frame->file));
        MESSAGE_SET(&lines[i], line, frame->line);
        pointers[i] = &lines[i];
    }
    const struct profile_frame *first = profile_frame(writer->profile, run.items[0]);
    Tailrace__Pprof__Location location = TAILRACE__PPROF__LOCATION__INIT;
    MESSAGE_SET(&location, id, id);
    MESSAGE_SET(&location, mapping, find_mapping(writer, first));
    MESSAGE_SET(&location, address, first->address);
    location.n_lines = run.depth;
    location.lines = pointers;
    PUT(writer, locations, &location);
    g_free(lines);
    g_free(pointers);
}

static uint32_t find_location(struct writer *writer, struct profile_stack run)
{
    uint32_t *lone = &writer->lone_locations[run.items[0]];
    if (run.depth == 1 && *lone != 0) {
        return *lone;
    }
    uint32_t count = writer->locations.count;
    struct text key = {(const char *)run.items, run.depth * sizeof *run.items};
    uint32_t id = intern_get(&writer->locations, key, writer->arena) + 1;
    if (id > count) {
        put_location(writer, id, run);
    }
    if (run.depth == 1) {
        *lone = id;
    }
    return id;
}

/* How many frames at the start are one instruction's. Recursion repeats an address too, and then
 * the innermost frame comes again. */
static size_t count_inlined(const struct profile *profile, struct profile_stack stack)
{
    const struct profile_frame *first = profile_frame(profile, stack.items[0]);
    size_t count = 1;
    for (; first->address != 0 && count < stack.depth; count++) {
        const struct profile_frame *next = profile_frame(profile, stack.items[count]);
        if (next == first || next->address != first->address || next->module != first->module ||
            next->build_id != first->build_id) {
            break;
        }
    }
    return count;
}

/* Samples. */

static uint32_t add_string(struct writer *writer, const char *string)
{
    return profile_add_string(writer->profile, text_of(string));
}

/* As `pprof -diff_base` has it, the base is negated and labelled. */
static void put_sample(struct writer *writer, const struct profile_weight *weight,
                       enum profile_side side)
{
    int sign = side == PROFILE_BASE ? -1 : 1;
    int64_t values[] = {sign * (int64_t)weight->samples[side],
                        sign * to_integer(writer, weight->values[side])};
    Tailrace__Pprof__Label label = TAILRACE__PPROF__LABEL__INIT;
    Tailrace__Pprof__Label *labels[] = {&label};
    Tailrace__Pprof__Sample sample = TAILRACE__PPROF__SAMPLE__INIT;
    sample.n_locations = writer->ids->len;
    sample.locations = (uint64_t *)writer->ids->data;
    sample.n_values = 1 + writer->has_counts;
    sample.values = values + !writer->has_counts;
    if (side == PROFILE_BASE) {
        MESSAGE_SET(&label, key, add_string(writer, "pprof::base"));
        MESSAGE_SET(&label, value, add_string(writer, "true"));
        sample.n_labels = 1;
        sample.labels = labels;
    }
    message_append(g_byte_array_set_size(writer->sample, 0), &sample.base);
    ProtobufCBinaryData packed = {writer->sample->len, writer->sample->data};
    PUT(writer, samples, packed);
}

static void put_stack(struct writer *writer, uint32_t number)
{
    struct profile_stack rest = profile_stack(writer->profile, number);
    uint64_t *ids = (uint64_t *)g_array_set_size(writer->ids, rest.depth)->data;
    size_t count = 0;
    while (rest.depth > 0) {
        struct profile_stack run = {rest.items, count_inlined(writer->profile, rest)};
        ids[count++] = find_location(writer, run);
        rest = (struct profile_stack){rest.items + run.depth, rest.depth - run.depth};
    }
    g_array_set_size(writer->ids, count);
    const struct profile_weight *weight = profile_weight(writer->profile, number);
    for (int side = 0; side < PROFILE_SIDES; side++) {
        if (weight->samples[side] > 0) {
            put_sample(writer, weight, side);
        }
    }
}

/* The rest. */

static bool is_program(struct text module)
{
    g_autofree char *path = g_strndup(module.data, module.size);
    return *path != '\0' && *path != '[' && !g_str_has_suffix(path, ".so") &&
           strstr(path, ".so.") == NULL;
}

/* pprof takes the first for the program. */
static uint32_t find_first_mapping(const struct writer *writer)
{
    for (uint32_t i = 0; i < writer->mappings.count; i++) {
        const uint32_t *pair = (const uint32_t *)writer->mappings.entries[i].data;
        if (is_program(profile_string(writer->profile, pair[0]))) {
            return i;
        }
    }
    return 0;
}

static void put_mappings(struct writer *writer)
{
    uint32_t first = find_first_mapping(writer);
    for (uint32_t turn = 0; turn < writer->mappings.count; turn++) {
        uint32_t i = (first + turn) % writer->mappings.count;
        const uint32_t *pair = (const uint32_t *)writer->mappings.entries[i].data;
        Tailrace__Pprof__Mapping mapping = TAILRACE__PPROF__MAPPING__INIT;
        MESSAGE_SET(&mapping, id, i + 1);
        MESSAGE_SET(&mapping, end, g_array_index(writer->mapping_ends, uint64_t, i));
        MESSAGE_SET(&mapping, path, pair[0]);
        MESSAGE_SET(&mapping, build_id, pair[1]);
        MESSAGE_SET(&mapping, has_names, true);
        MESSAGE_SET(&mapping, has_files, true);
        MESSAGE_SET(&mapping, has_lines, true);
        MESSAGE_SET(&mapping, has_inlined, true);
        PUT(writer, mappings, &mapping);
    }
}

static void put_functions(struct writer *writer)
{
    for (uint32_t i = 0; i < writer->functions.count; i++) {
        const uint32_t *pair = (const uint32_t *)writer->functions.entries[i].data;
        Tailrace__Pprof__Function function = TAILRACE__PPROF__FUNCTION__INIT;
        MESSAGE_SET(&function, id, i + 1);
        MESSAGE_SET(&function, name, pair[0]);
        MESSAGE_SET(&function, file, pair[1]);
        PUT(writer, functions, &function);
    }
}

static void put_comments(struct writer *writer, const GPtrArray *comments)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (guint i = 0; i < comments->len; i++) {
        text_append_printable(g_string_truncate(line, 0), text_of(comments->pdata[i]));
        PUT(writer, comments, add_string(writer, line->str));
    }
}

static void put_preface(struct writer *writer, const struct pprof_preface *preface)
{
    Tailrace__Pprof__Quantity quantity = TAILRACE__PPROF__QUANTITY__INIT;
    if (writer->has_counts) {
        MESSAGE_SET(&quantity, name, add_string(writer, "samples"));
        MESSAGE_SET(&quantity, unit, add_string(writer, "count"));
        PUT(writer, quantities, &quantity);
    }
    struct text unit = preface->unit.size > 0 ? preface->unit : text_of("count");
    unit = writer->factor > 1 ? text_of("nanoseconds") : unit;
    MESSAGE_SET(&quantity, name, profile_add_string(writer->profile, preface->type));
    MESSAGE_SET(&quantity, unit, profile_add_string(writer->profile, unit));
    PUT(writer, quantities, &quantity);

    Tailrace__Pprof__Profile head = TAILRACE__PPROF__PROFILE__INIT;
    struct profile_weight total = profile_total(writer->profile);
    if (writer->has_counts && total.samples[PROFILE_MAIN] > 0) {
        MESSAGE_SET(&head, period,
                    to_integer(writer, total.values[PROFILE_MAIN] / total.samples[PROFILE_MAIN]));
    }
    head.period_quantity = &quantity;
    MESSAGE_SET(&head, default_quantity, quantity.name);
    MESSAGE_SET(&head, time_ns, preface->first_ns);
    MESSAGE_SET(&head, duration_ns, MIN((__int128)preface->last_ns - preface->first_ns, INT64_MAX));
    put(writer, &head);
    put_comments(writer, preface->comments);
}

static size_t count_bytes(const struct writer *writer)
{
    size_t entries =
        (size_t)writer->locations.count + writer->functions.count + writer->mappings.count;
    return arena_used_bytes(writer->arena) + entries * TABLE_ENTRY_BYTES + writer->out->len;
}

static bool put_all(struct writer *writer, const struct pprof_preface *preface,
                    struct profile_budget budget)
{
    struct profile *profile = writer->profile;
    put_preface(writer, preface);
    bool goes_on = true;
    for (uint32_t i = 0; i < profile->stacks.count && goes_on; i++) {
        if (writer->has_counts || !profile_is_weightless(profile, i)) {
            put_stack(writer, i);
        }
        goes_on = profile_budget_allows(budget, count_bytes(writer));
    }
    put_mappings(writer);
    put_functions(writer);
    for (uint32_t i = 0; i < profile->strings.count && goes_on; i++) {
        struct text text = profile_string(profile, i);
        ProtobufCBinaryData string = {text.size, (uint8_t *)text.data};
        PUT(writer, strings, string);
        goes_on = profile_budget_allows(budget, count_bytes(writer));
    }
    compress_plain(writer, Z_FINISH);
    return goes_on;
}

bool pprof_write(struct profile *profile, const struct pprof_preface *preface,
                 struct profile_budget budget, GString *out)
{
    struct writer writer = {
        .profile = profile,
        .factor = nanoseconds_in(preface->unit),
        /* The number of allocations and frees together says nothing. */
        .has_counts = !text_equal(preface->type, text_of("heap")) &&
                      !text_equal(preface->type, text_of("samples")),
        .arena = arena_new(SIZE_MAX),
        .mapping_ends = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
        .lone_locations = g_new0(uint32_t, profile->frames.count),
        .ids = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .sample = g_byte_array_new(),
        .plain = g_byte_array_new(),
        .out = out,
    };
    if (deflateInit2(&writer.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        g_error("out of memory");
    }
    bool done = put_all(&writer, preface, budget);
    (void)deflateEnd(&writer.gzip);
    arena_free(writer.arena);
    intern_release(&writer.locations);
    intern_release(&writer.functions);
    intern_release(&writer.mappings);
    g_array_unref(writer.mapping_ends);
    g_free(writer.lone_locations);
    g_array_unref(writer.ids);
    g_byte_array_unref(writer.sample);
    g_byte_array_unref(writer.plain);
    return done;
}
