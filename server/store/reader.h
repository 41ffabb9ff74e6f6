/* The store_reader of store.h. */
#ifndef SERVER_STORE_READER_H
#define SERVER_STORE_READER_H

#include "server/store/catalog.h"

/* Borrows the array, which has a catalog for each partition. */
struct store_reader *reader_new(struct catalog *const *catalogs, size_t partitions);

#endif
