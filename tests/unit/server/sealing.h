/* A sealer and imports for the store of rig.h, on the test's own thread. */
#ifndef TESTS_UNIT_SERVER_SEALING_H
#define TESTS_UNIT_SERVER_SEALING_H

#include "proto/block_builder.h"
#include "server/store/importer.h"
#include "server/store/sealer.h"
#include "server/store/view.h"
#include "tests/unit/server/rig.h"

static inline bool rig_call(void *context, writer_errand *errand, void *argument, struct error *err)
{
    struct rig *rig = context;
    return errand(rig->writer, argument, rig->now_ns, err);
}

static inline struct sealer *rig_sealer(struct rig *rig)
{
    return sealer_new(rig->disk, (struct writer_door){rig_call, rig});
}

static inline struct store_import *rig_import(struct rig *rig)
{
    rig->door = (struct writer_door){rig_call, rig};
    return importer_new(rig->disk, writer_import_target(&rig->door));
}

static inline void rig_catch_up(struct sealer *sealer)
{
    enum sealer_step step = SEALER_WORKED;
    while (step == SEALER_WORKED) {
        step = sealer_step(sealer);
    }
    CHECK_INT(step, SEALER_IDLE);
}

static inline void rig_roll(struct rig *rig)
{
    rig->now_ns += rig->limits.roll_every_ns;
    (void)writer_maintain(rig->writer, rig->now_ns);
}

static inline void rig_seal(struct rig *rig)
{
    rig_roll(rig);
    struct sealer *sealer = rig_sealer(rig);
    rig_catch_up(sealer);
    sealer_free(sealer);
}

static inline struct store_segment rig_segment(const struct rig *rig, size_t index)
{
    g_autoptr(GArray) segments = catalog_list_segments(rig->disk->catalog);
    CHECK(index < segments->len);
    return g_array_index(segments, struct store_segment, index);
}

static inline size_t rig_file_count(const struct rig *rig)
{
    g_autofree char *path = g_build_filename(rig->path, SEGMENT_DIRECTORY, NULL);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    size_t count = 0;
    while (g_dir_read_name(directory) != NULL) {
        count++;
    }
    return count;
}

#endif
