#include "common/formats/pprof/locations.h"

#include "common/base/hash.h"

#include <inttypes.h>

struct frames {
    size_t count;
    struct event_frame items[];
};

/* The tables are by id. */
struct pprof_locations {
    const Tailrace__Pprof__Profile *profile;
    struct arena *arena;
    GHashTable *mappings;
    GHashTable *functions;
    GHashTable *frames;
};

static bool refuse_reference(const char *what, int64_t number, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "%s %" PRId64 " is missing; the profile is cut short or damaged", what,
                     number);
}

bool pprof_string(const Tailrace__Pprof__Profile *profile, int64_t index, struct text *string,
                  struct error *err)
{
    if ((uint64_t)index >= profile->n_strings) {
        return refuse_reference("string", index, err);
    }
    *string = protobuf_text(profile->strings[index]);
    return true;
}

/* As pprof names it: after its module's file, in brackets. */
static bool name_unknown(const struct pprof_locations *locations, struct event_frame *frame,
                         struct error *err)
{
    g_autofree char *path = g_strndup(frame->module.data, MIN(frame->module.size, PATH_MAX));
    g_autofree char *name = NULL;
    if (frame->module.size > 0) {
        g_autofree char *file = g_path_get_basename(path);
        name = g_strdup_printf(file[0] == '[' ? "%s" : "[%s]", file);
    } else {
        name = frame->address != 0 ? g_strdup_printf("0x%" PRIx64, frame->address)
                                   : g_strdup("[unknown]");
    }
    char *kept = protobuf_alloc(locations->arena, strlen(name) + 1, err);
    frame->function = text_of(kept == NULL ? NULL : memcpy(kept, name, strlen(name) + 1));
    return kept != NULL;
}

static bool read_line(const struct pprof_locations *locations, const Tailrace__Pprof__Line *line,
                      struct event_frame *frame, struct error *err)
{
    const Tailrace__Pprof__Function *function =
        g_hash_table_lookup(locations->functions, GSIZE_TO_POINTER(line->function));
    frame->line = line->line > 0 && line->line <= UINT32_MAX ? line->line : 0;
    if (function == NULL) {
        return line->function == 0 || refuse_reference("function", (int64_t)line->function, err);
    }
    return pprof_string(locations->profile, function->name != 0 ? function->name : function->symbol,
                        &frame->function, err) &&
           pprof_string(locations->profile, function->file, &frame->file, err);
}

static bool read_location(const struct pprof_locations *locations,
                          const Tailrace__Pprof__Location *location, struct error *err)
{
    /* Some writers name a mapping and give none, which pprof lets pass. */
    const Tailrace__Pprof__Mapping *mapping =
        g_hash_table_lookup(locations->mappings, GSIZE_TO_POINTER(location->mapping));
    struct event_frame place = {.address = location->address};
    if (mapping != NULL &&
        (!pprof_string(locations->profile, mapping->path, &place.module, err) ||
         !pprof_string(locations->profile, mapping->build_id, &place.build_id, err))) {
        return false;
    }
    size_t count = MAX(location->n_lines, 1);
    struct frames *frames =
        protobuf_alloc(locations->arena, sizeof *frames + count * sizeof place, err);
    if (frames == NULL) {
        return false;
    }
    frames->count = count;
    for (size_t i = 0; i < count; i++) {
        struct event_frame *frame = &frames->items[i];
        *frame = place;
        if ((i < location->n_lines && !read_line(locations, location->lines[i], frame, err)) ||
            (frame->function.size == 0 && !name_unknown(locations, frame, err))) {
            return false;
        }
    }
    g_hash_table_insert(locations->frames, GSIZE_TO_POINTER(location->id), frames);
    return true;
}

struct pprof_locations *pprof_locations_new(const Tailrace__Pprof__Profile *profile,
                                            struct arena *arena, struct error *err)
{
    struct pprof_locations *locations = g_new(struct pprof_locations, 1);
    *locations = (struct pprof_locations){profile, arena, g_hash_table_new(hash_direct, NULL),
                                          g_hash_table_new(hash_direct, NULL),
                                          g_hash_table_new(hash_direct, NULL)};
    for (size_t i = 0; i < profile->n_mappings; i++) {
        g_hash_table_insert(locations->mappings, GSIZE_TO_POINTER(profile->mappings[i]->id),
                            profile->mappings[i]);
    }
    for (size_t i = 0; i < profile->n_functions; i++) {
        g_hash_table_insert(locations->functions, GSIZE_TO_POINTER(profile->functions[i]->id),
                            profile->functions[i]);
    }
    for (size_t i = 0; i < profile->n_locations; i++) {
        if (!read_location(locations, profile->locations[i], err)) {
            error_prefix(err, "location %" PRIu64, profile->locations[i]->id);
            pprof_locations_free(locations);
            return NULL;
        }
    }
    return locations;
}

void pprof_locations_free(struct pprof_locations *locations)
{
    if (locations != NULL) {
        g_hash_table_unref(locations->mappings);
        g_hash_table_unref(locations->functions);
        g_hash_table_unref(locations->frames);
        g_free(locations);
    }
}

bool pprof_locations_append(const struct pprof_locations *locations, uint64_t id, GArray *frames,
                            struct error *err)
{
    const struct frames *found = g_hash_table_lookup(locations->frames, GSIZE_TO_POINTER(id));
    if (found == NULL) {
        return refuse_reference("location", (int64_t)id, err);
    }
    g_array_append_vals(frames, found->items, MIN(found->count, PPROF_FRAMES_MAX - frames->len));
    return true;
}
