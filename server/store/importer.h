/* The store_import of import.h, on a local directory. */
#ifndef SERVER_STORE_IMPORTER_H
#define SERVER_STORE_IMPORTER_H

#include "server/store/import.h"
#include "server/store/writer.h"

/* Borrows the recovered disk. */
struct store_import *importer_new(const struct disk *disk, struct writer_door door);

#endif
