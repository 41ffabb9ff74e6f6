#include "server/store/importer.h"

#include "common/base/clock.h"
#include "common/base/relay.h"
#include "common/base/units.h"
#include "server/store/draft.h"

struct store_import {
    const struct disk *disk;
    struct import_target target;
    struct batch_builder *builder;
    /* With a draft: the other builder, whose events the relay is adding to that. */
    struct batch_builder *spare;
    struct relay *relay;
    GByteArray *encoded;
    struct batch *batch;
    struct draft *draft; /* NULL while the builder has all the events. */
    void (*see)(void *context, struct batch *batch);
    void *see_context;
};

struct store_import *importer_new(const struct disk *disk, struct import_target target)
{
    struct store_import *import = g_new(struct store_import, 1);
    *import = (struct store_import){
        .disk = disk,
        .target = target,
        .builder = batch_builder_new(),
        .encoded = g_byte_array_new(),
        .batch = batch_new(),
    };
    return import;
}

void store_import_free(struct store_import *import)
{
    if (import != NULL) {
        relay_free(import->relay);
        draft_free(import->draft);
        batch_builder_free(import->spare);
        batch_builder_free(import->builder);
        g_byte_array_unref(import->encoded);
        batch_free(import->batch);
        g_free(import);
    }
}

void store_import_show(struct store_import *import, void (*see)(void *context, struct batch *batch),
                       void *context)
{
    import->see = see;
    import->see_context = context;
}

struct scratch store_import_scratch(const struct store_import *import)
{
    return (struct scratch){import->disk->dir_fd, import->disk->keep_bytes};
}

bool store_import_has_mended(const struct store_import *import)
{
    return batch_builder_mended(import->builder) > 0 ||
           (import->spare != NULL && batch_builder_mended(import->spare) > 0);
}

static void show_batch(const struct store_import *import, struct batch *batch)
{
    if (import->see != NULL) {
        import->see(import->see_context, batch);
    }
}

/* Nothing is removed for a file that may yet be refused. What does not fit beside a full active
 * segment would be removed as soon as it was stored. */
static bool check_size(void *context, uint64_t bytes, struct error *err)
{
    const struct store_import *import = context;
    return bytes <= import->disk->keep_bytes / 3 * 2 ||
           error_set(err, ERROR_LIMIT,
                     "once stored, the events would take more than two thirds of the server's "
                     "--keep-size, %s; raise it, or import less",
                     units_format_size(import->disk->keep_bytes).text);
}

/* On the relay's thread. */
static bool add_to_draft(void *context, void *builder, struct error *err)
{
    struct store_import *import = context;
    struct batch *batch = batch_builder_view(builder);
    show_batch(import, batch);
    bool is_added = draft_add(import->draft, batch, 0, err);
    batch_builder_clear(builder);
    return is_added;
}

static bool stage_batch(struct store_import *import, struct error *err)
{
    if (import->draft == NULL) {
        import->draft =
            draft_new(import->disk, &(struct draft_options){false, 0, check_size, import});
        import->spare = batch_builder_new();
        import->relay = relay_new("stage", add_to_draft, import);
    }
    struct batch_builder *full = import->builder;
    if (!relay_pass(import->relay, full, err)) {
        return false;
    }
    import->builder = import->spare;
    import->spare = full;
    return true;
}

bool store_import_add(struct store_import *import, const struct event *event, struct error *err)
{
    if (batch_builder_is_full(import->builder) && !stage_batch(import, err)) {
        return false;
    }
    batch_builder_add(import->builder, event);
    return true;
}

static bool commit_frame(struct store_import *import, struct error *err)
{
    struct frame_header header =
        frame_encode(import->encoded, &(struct frame_name){0}, import->builder);
    if (!check_size(import, header.length, err) ||
        !frame_decode(import->encoded->data, header.length, import->batch, err)) {
        return false;
    }
    show_batch(import, import->batch);
    struct imported_frame frame = {import->encoded->data, import->batch->summary.lost};
    return import->target.add_frame(import->target.context, &frame, err);
}

static bool commit_draft(struct store_import *import, struct error *err)
{
    struct sealed_file sealed;
    if (!stage_batch(import, err) || !relay_wait(import->relay, err) ||
        !draft_finish(import->draft, NULL, clock_wall_ns(), 0, &sealed, err)) {
        return false;
    }
    bool done = import->target.add_segment(import->target.context, &sealed, err);
    segment_free(sealed.segment);
    return done;
}

bool store_import_commit(struct store_import *import, struct error *err)
{
    if (batch_builder_count(import->builder) == 0) {
        return true;
    }
    return import->draft == NULL ? commit_frame(import, err) : commit_draft(import, err);
}
