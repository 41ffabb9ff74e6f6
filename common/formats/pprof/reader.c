#include "common/formats/pprof/reader.h"

#include "common/formats/attr_list.h"
#include "common/formats/pprof/locations.h"
#include "common/formats/profile.h"
#include "common/formats/protobuf/wire.h"

enum {
    FILE_BYTES_MAX = 256 << 20,
    DECODED_BYTES_MAX = 512 << 20,
    SAMPLE_BYTES_MAX = 16 << 20,
    TYPES_MAX = 64,
};

struct sample_type {
    struct text name;
    struct text unit;
    bool has_samples;
};

struct reading {
    const struct event_sink *sink;
    struct text file;
    const Tailrace__Pprof__Profile *profile;
    struct pprof_locations *locations;
    int64_t time_ns;
    struct sample_type types[TYPES_MAX];

    struct arena *sample_arena;
    GArray *frames;
    struct attr_list attrs;
};

bool pprof_may_start(struct text head)
{
    unsigned tag = head.size > 0 ? (unsigned char)head.data[0] : 0;
    unsigned wire_type = tag & 7;
    return tag >> 3 > 0 && tag < 0x80 &&
           (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT ||
            wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
}

static bool read_types(struct reading *reading, struct error *err)
{
    const Tailrace__Pprof__Profile *profile = reading->profile;
    if (profile->n_strings == 0 || profile->strings[0].len > 0) {
        return error_set(err, ERROR_INVALID,
                         "byte %zu: the file ends without a table of strings; it is cut short, or "
                         "is no pprof profile",
                         reading->file.size);
    }
    if (profile->n_quantities > TYPES_MAX) {
        return error_set(err, ERROR_LIMIT, "the profile has more than %d sample types", TYPES_MAX);
    }
    for (size_t i = 0; i < profile->n_quantities; i++) {
        struct sample_type *type = &reading->types[i];
        if (!pprof_string(profile, profile->quantities[i]->name, &type->name, err) ||
            !pprof_string(profile, profile->quantities[i]->unit, &type->unit, err)) {
            return error_prefix(err, "sample type %zu", i + 1);
        }
        type->name = type->name.size > 0 ? type->name : text_of("samples");
    }
    return true;
}

static bool read_labels(struct reading *reading, const Tailrace__Pprof__Sample *sample,
                        struct error *err)
{
    reading->attrs.count = 0;
    for (size_t i = 0; i < sample->n_labels; i++) {
        const Tailrace__Pprof__Label *label = sample->labels[i];
        /* An empty string is written as 0 is. pprof takes neither for a label. */
        if (label->value == 0 && label->number == 0 && label->unit == 0) {
            continue;
        }
        struct text key;
        struct value value = {label->value != 0 ? VALUE_STRING : VALUE_INT,
                              .integer = label->number};
        if (!pprof_string(reading->profile, label->key, &key, err) ||
            (label->value != 0 &&
             !pprof_string(reading->profile, label->value, &value.string, err))) {
            return false;
        }
        attr_list_add(&reading->attrs, key, value);
    }
    return true;
}

static bool read_stack(struct reading *reading, const Tailrace__Pprof__Sample *sample,
                       struct error *err)
{
    GArray *frames = g_array_set_size(reading->frames, 0);
    bool has_weight = false;
    for (size_t type = 0; type < sample->n_values; type++) {
        has_weight |= sample->values[type] != 0;
    }
    for (size_t i = 0; has_weight && i < sample->n_locations; i++) {
        if (!pprof_locations_append(reading->locations, sample->locations[i], frames, err)) {
            return false;
        }
    }
    return true;
}

static bool give(struct reading *reading, struct sample_type *type, int64_t value,
                 struct error *err)
{
    struct event event = {
        .time_ns = reading->time_ns,
        .kind = EVENT_SAMPLE,
        .name = type->name,
        .unit = type->unit,
        .value = {VALUE_INT, .integer = value},
        .frames = (const struct event_frame *)reading->frames->data,
        .frame_count = reading->frames->len,
    };
    attr_list_lend(&reading->attrs, &event);
    type->has_samples = true;
    return sink_add(reading->sink, &event, err);
}

static const Tailrace__Pprof__Sample *read_sample(struct reading *reading, struct text bytes,
                                                  struct error *err)
{
    arena_reset(reading->sample_arena);
    const Tailrace__Pprof__Sample *sample =
        protobuf_read_wire(reading->sample_arena, &tailrace__pprof__sample__descriptor, bytes,
                           reading->file.data, err);
    if (sample == NULL || !read_labels(reading, sample, err) || !read_stack(reading, sample, err)) {
        return NULL;
    }
    if (sample->n_values != reading->profile->n_quantities) {
        error_set(err, ERROR_INVALID, "it has %zu values, and the profile has %zu sample types",
                  sample->n_values, reading->profile->n_quantities);
        return NULL;
    }
    return sample;
}

static bool read_samples(struct reading *reading, struct error *err)
{
    for (size_t i = 0; i < reading->profile->n_samples; i++) {
        const Tailrace__Pprof__Sample *sample =
            read_sample(reading, protobuf_text(reading->profile->samples[i]), err);
        if (sample == NULL) {
            return error_prefix(err, "sample %zu", i + 1);
        }
        for (size_t type = 0; type < sample->n_values; type++) {
            if (sample->values[type] != 0 &&
                !give(reading, &reading->types[type], sample->values[type], err)) {
                return false;
            }
        }
    }
    return true;
}

/* Without one, an earlier reading would pass for the latest. */
static bool give_empty_readings(struct reading *reading, struct error *err)
{
    g_array_set_size(reading->frames, 0);
    reading->attrs.count = 0;
    for (size_t i = 0; i < reading->profile->n_quantities; i++) {
        struct sample_type *type = &reading->types[i];
        if (!type->has_samples && profile_type_is_reading(type->name) &&
            !give(reading, type, 0, err)) {
            return false;
        }
    }
    return true;
}

static int64_t choose_time(const Tailrace__Pprof__Profile *profile,
                           const struct read_options *options)
{
    int64_t time_ns = profile->time_ns;
    if (options->has_at ||
        (time_ns <= 0 &&
         __builtin_sub_overflow(options->at_ns, MAX(profile->duration_ns, 0), &time_ns))) {
        return options->at_ns;
    }
    return time_ns;
}

static bool read_profile(struct reading *reading, const struct read_options *options,
                         struct arena *arena, struct error *err)
{
    reading->profile = protobuf_read_wire(arena, &tailrace__pprof__profile__descriptor,
                                          reading->file, reading->file.data, err);
    if (reading->profile == NULL) {
        return error_prefix(err, "as a pprof profile");
    }
    if (!read_types(reading, err)) {
        return false;
    }
    reading->time_ns = choose_time(reading->profile, options);
    reading->locations = pprof_locations_new(reading->profile, arena, err);
    return reading->locations != NULL && read_samples(reading, err) &&
           give_empty_readings(reading, err);
}

bool pprof_read(struct source *source, const struct read_options *options,
                const struct event_sink *sink, struct error *err)
{
    g_autoptr(GString) buffer = g_string_new(NULL);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct event_frame));
    struct arena *arena = arena_new(DECODED_BYTES_MAX);
    struct reading reading = {sink, .sample_arena = arena_new(SAMPLE_BYTES_MAX), .frames = frames};
    bool is_read =
        source_read_all(source, "the profile", FILE_BYTES_MAX, buffer, &reading.file, err) &&
        (reading.file.size == 0 || read_profile(&reading, options, arena, err));
    pprof_locations_free(reading.locations);
    g_free(reading.attrs.items);
    arena_free(reading.sample_arena);
    arena_free(arena);
    return is_read;
}
