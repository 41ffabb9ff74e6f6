/* The store_import of import.h, which stages in a local directory. */
#ifndef SERVER_STORE_IMPORTER_H
#define SERVER_STORE_IMPORTER_H

#include "server/store/disk.h"
#include "server/store/import.h"

struct imported_frame {
    const uint8_t *data; /* Its sequence is 0, since it belongs to no stream. */
    uint64_t lost;
};

/* What commits an import. Both return once the events are durable and readers see them. */
struct import_target {
    bool (*add_frame)(void *context, struct imported_frame *frame, struct error *err);
    /* It may take sealed->segment. */
    bool (*add_segment)(void *context, struct sealed_file *sealed, struct error *err);
    void *context;
};

/* Borrows the recovered disk. */
struct store_import *importer_new(const struct disk *disk, struct import_target target);

#endif
