#include "server/cluster/log/manifest.h"

#include "common/base/clock.h"
#include "server/cluster/log/value.h"
#include "server/store/sealed_index.h"

#include <inttypes.h>
#include <stdio.h>

#define IMPORT_START "import-"
/* An import is announced within seconds of its upload, and listed at once. */
#define IMPORT_LISTED_NS NS_PER_DAY

enum {
    ARENA_BYTES = 16 << 20,
    NAME_BYTES_MAX = 48,
    INDEX_BYTES_MAX = SEALED_RECORD_BYTES_MAX + 4096,
};

struct manifest_key manifest_key(size_t partition)
{
    struct manifest_key key;
    (void)snprintf(key.text, sizeof key.text, MANIFEST_KEY_START "%zu", partition);
    return key;
}

static bool is_object_name(const char *name)
{
    size_t size = strspn(name, G_CSET_a_2_z G_CSET_DIGITS "-.");
    return size > 0 && size <= NAME_BYTES_MAX && name[size] == '\0' && name[0] != '.';
}

bool manifest_segment_fits(const Tailrace__ManifestSegment *listed, uint64_t first)
{
    uint64_t room = partition_start(1) - first % partition_start(1);
    return is_object_name(listed->name) && listed->events > 0 && listed->events < room &&
           listed->bytes < INT64_MAX / 2 && listed->index_offset < listed->bytes &&
           listed->bytes - listed->index_offset <= INDEX_BYTES_MAX;
}

static bool add_up(struct manifest *manifest, size_t partition)
{
    const Tailrace__Manifest *says = manifest->says;
    manifest->end = says->first;
    for (size_t i = 0; i < says->n_segments; i++) {
        if (!manifest_segment_fits(says->segments[i], manifest->end)) {
            return false;
        }
        manifest->end += says->segments[i]->events;
    }
    return says->first >> PARTITION_POSITION_BITS == partition &&
           (says->marks == NULL || is_object_name(says->marks));
}

static const Tailrace__Manifest *make_empty(struct arena *arena, size_t partition)
{
    Tailrace__Manifest *says = arena_alloc(arena, sizeof *says);
    tailrace__manifest__init(says);
    says->first = partition_start(partition);
    return says;
}

struct manifest *manifest_decode(const struct board_entry *entry, size_t partition,
                                 struct error *err)
{
    struct manifest *manifest = g_atomic_rc_box_new0(struct manifest);
    manifest->revision = entry->revision;
    manifest->arena = arena_new(ARENA_BYTES);
    manifest->says = entry->value == NULL
                         ? make_empty(manifest->arena, partition)
                         : value_decode(entry->value, entry->key, RECORD_MANIFEST,
                                        &tailrace__manifest__descriptor, manifest->arena, err);
    if (manifest->says == NULL ||
        (!add_up(manifest, partition) &&
         !error_set(err, ERROR_IO, "the cluster's '%s' is corrupt", entry->key))) {
        g_clear_pointer(&manifest, manifest_unref);
    }
    return manifest;
}

struct manifest *manifest_ref(struct manifest *manifest)
{
    return g_atomic_rc_box_acquire(manifest);
}

static void release(void *box)
{
    arena_free(((struct manifest *)box)->arena);
}

void manifest_unref(struct manifest *manifest)
{
    if (manifest != NULL) {
        g_atomic_rc_box_release_full(manifest, release);
    }
}

Tailrace__ManifestSegment manifest_describe(const struct segment *segment, char *name)
{
    const struct store_segment *info = &segment->info;
    Tailrace__ManifestSegment listed = TAILRACE__MANIFEST_SEGMENT__INIT;
    listed.name = name;
    listed.events = info->end - info->first;
    listed.bytes = info->bytes;
    listed.index_offset = segment->index_offset;
    listed.first_ns = info->first_ns;
    listed.last_ns = info->last_ns;
    listed.arrived_ns = info->arrived_ns;
    MESSAGE_SET(&listed, frames, info->frames);
    MESSAGE_SET(&listed, is_unsealed, !info->is_sealed);
    return listed;
}

static char *name_new(const char *start, uint64_t number, const char *suffix)
{
    return g_strdup_printf("%s%" PRIu64 "-%08x%08x%s", start, number, g_random_int(),
                           g_random_int(), suffix);
}

char *object_name_new(uint64_t generation, const char *suffix)
{
    return name_new("", generation, suffix);
}

char *object_name_of_import(int64_t now_ns)
{
    return name_new(IMPORT_START, (uint64_t)(now_ns / NS_PER_SECOND), ".seg");
}

bool object_is_past_listing(const char *name, const struct manifest *manifest, int64_t now_ns)
{
    bool is_import = g_str_has_prefix(name, IMPORT_START);
    const char *digits = is_import ? name + strlen(IMPORT_START) : name;
    char *after = NULL;
    uint64_t number = g_ascii_strtoull(digits, &after, 10);
    if (!is_object_name(name) || after == digits || *after != '-') {
        return false;
    }
    if (!is_import) {
        return number <= manifest->says->generation &&
               number >> MANIFEST_EPOCH_SHIFT == manifest_epoch(manifest);
    }
    /* It must be older than the last packet that the manifest covers, too. */
    int64_t before_ns = MIN(now_ns, manifest->says->stored_ns);
    return before_ns > IMPORT_LISTED_NS &&
           number < (uint64_t)((before_ns - IMPORT_LISTED_NS) / NS_PER_SECOND);
}
