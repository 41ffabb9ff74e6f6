#include "server/import/upload.h"

#include <pthread.h>

enum {
    FULL_BYTES = 1 << 20
};

struct upload {
    struct mailbox *mailbox;
    struct task *emptied;
    GByteArray *taken; /* The reader's piece. It changes places with `unread`. */

    pthread_mutex_t lock; /* For the rest. */
    pthread_cond_t changed;
    GByteArray *unread;
    size_t least_bytes; /* In the next piece. */
    bool is_whole;
    bool is_abandoned;
};

struct upload *upload_new(struct mailbox *mailbox, struct task *emptied)
{
    struct upload *upload = g_new(struct upload, 1);
    *upload = (struct upload){
        .mailbox = mailbox,
        .emptied = emptied,
        .taken = g_byte_array_new(),
        .unread = g_byte_array_new(),
        .least_bytes = SOURCE_HEAD_BYTES,
    };
    pthread_mutex_init(&upload->lock, NULL);
    pthread_cond_init(&upload->changed, NULL);
    return upload;
}

void upload_free(struct upload *upload)
{
    pthread_mutex_destroy(&upload->lock);
    pthread_cond_destroy(&upload->changed);
    g_byte_array_unref(upload->taken);
    g_byte_array_unref(upload->unread);
    g_free(upload);
}

bool upload_put(struct upload *upload, const uint8_t *data, size_t size, bool is_last)
{
    pthread_mutex_lock(&upload->lock);
    g_byte_array_append(upload->unread, data, (guint)size);
    upload->is_whole = is_last;
    bool has_room = upload->unread->len < FULL_BYTES;
    pthread_cond_signal(&upload->changed);
    pthread_mutex_unlock(&upload->lock);
    return has_room;
}

void upload_abandon(struct upload *upload)
{
    pthread_mutex_lock(&upload->lock);
    upload->is_abandoned = true;
    pthread_cond_signal(&upload->changed);
    pthread_mutex_unlock(&upload->lock);
}

static bool next(void *context, struct text *piece, struct error *err)
{
    struct upload *upload = context;
    GByteArray *spare = g_byte_array_set_size(upload->taken, 0);
    pthread_mutex_lock(&upload->lock);
    while (upload->unread->len < upload->least_bytes && !upload->is_whole &&
           !upload->is_abandoned) {
        pthread_cond_wait(&upload->changed, &upload->lock);
    }
    upload->least_bytes = 1;
    upload->taken = upload->unread;
    upload->unread = spare;
    bool is_abandoned = upload->is_abandoned;
    pthread_mutex_unlock(&upload->lock);

    if (upload->taken->len >= FULL_BYTES) {
        mailbox_post(upload->mailbox, upload->emptied);
    }
    *piece = (struct text){(const char *)upload->taken->data, upload->taken->len};
    return !is_abandoned || error_set(err, ERROR_INVALID, "the upload was broken off");
}

struct source upload_source(struct upload *upload)
{
    return (struct source){.next = next, .context = upload};
}
