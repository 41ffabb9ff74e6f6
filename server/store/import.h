/* Stores any number of events, all of them or none. Few become one frame. More are sealed into a
 * staged file, in constant memory, which one rename makes a segment. One thread at a time; every
 * call may wait for the disk. */
#ifndef SERVER_STORE_IMPORT_H
#define SERVER_STORE_IMPORT_H

#include "common/formats/reader.h"
#include "server/store/store.h"

struct store_import;

/* Free it before the store is closed. */
struct store_import *store_import_new(struct store *store);
/* Leaves nothing of an import that was not committed. Accepts NULL. */
void store_import_free(struct store_import *import);

/* Has it show each batch of its events to `see`, before they are durable, on any one thread at
 * a time. */
void store_import_show(struct store_import *import, void (*see)(void *context, struct batch *batch),
                       void *context);

/* Where the caller may make files without a name, and how large. */
struct scratch store_import_scratch(const struct store_import *import);
/* Once it is committed: whether any text has not been UTF-8. */
bool store_import_has_mended(const struct store_import *import);

/* The event is within BATCH_EVENT_BYTES_MAX. Fails with ERROR_LIMIT once the import is too large
 * for --keep-size, and otherwise only if the disk does. After a failure it can only be freed. */
bool store_import_add(struct store_import *import, const struct event *event, struct error *err);
/* Returns once the events are durable and readers see them. There may be none. */
bool store_import_commit(struct store_import *import, struct error *err);

#endif
