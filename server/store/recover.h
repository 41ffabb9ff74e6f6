/* Start-up: brings a data directory to a state in which all that it holds is durable and listed.
 * proto/store.proto has the rules. */
#ifndef SERVER_STORE_RECOVER_H
#define SERVER_STORE_RECOVER_H

#include "server/store/disk.h"

/* Fills the catalog and the marks, and logs any damage. Damage is never a failure; files that
 * cannot be opened or synced, or are from a newer Tailrace, are. */
bool recover_disk(struct disk *disk, struct error *err);
/* A part of that. */
void recover_remove_drafts(const struct disk *disk);

#endif
