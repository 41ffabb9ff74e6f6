/* The store_reader of store.h, on a local directory. */
#ifndef SERVER_STORE_READER_H
#define SERVER_STORE_READER_H

#include "server/store/disk.h"

/* Borrows the recovered disk. */
struct store_reader *reader_new(const struct disk *disk);

#endif
