/* Carries a request's body from the HTTP thread to the thread that reads it. */
#ifndef SERVER_IMPORT_UPLOAD_H
#define SERVER_IMPORT_UPLOAD_H

#include "common/formats/source.h"
#include "common/http/mailbox.h"

struct upload;

/* `emptied` is posted when an upload that was full has room again. */
struct upload *upload_new(struct mailbox *mailbox, struct task *emptied);
void upload_free(struct upload *upload);

/* Copies the bytes, and does not wait. Returns false once 1 MiB is unread: the caller then
 * pauses. */
bool upload_put(struct upload *upload, const uint8_t *data, size_t size, bool is_last);
/* Makes the source fail from now on, also at its end. */
void upload_abandon(struct upload *upload);

struct source upload_source(struct upload *upload);

#endif
