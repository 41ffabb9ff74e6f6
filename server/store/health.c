#include "server/store/health.h"

#include "common/base/log.h"

#include <pthread.h>

/* A trial is as large as the write that failed, so that a little room does not pass for enough. */
enum {
    TRIAL_BYTES_MIN = 4 << 10,
    TRIAL_BYTES_MAX = 1 << 20,
};

struct health {
    struct disk *disk;
    size_t trial_bytes;
    pthread_mutex_t lock; /* For changing what follows, and for other threads to read it. */
    struct store_health books;
};

struct health *health_new(struct disk *disk, const struct store_limits *limits)
{
    struct health *health = g_new(struct health, 1);
    *health =
        (struct health){disk, TRIAL_BYTES_MIN, PTHREAD_MUTEX_INITIALIZER, {.limits = *limits}};
    return health;
}

void health_free(struct health *health)
{
    pthread_mutex_destroy(&health->lock);
    g_free(health);
}

struct store_health health_read(struct health *health)
{
    pthread_mutex_lock(&health->lock);
    struct store_health books = health->books;
    pthread_mutex_unlock(&health->lock);
    return books;
}

void health_note_frame(struct health *health, const struct segment_frame *frame)
{
    pthread_mutex_lock(&health->lock);
    health->books.frames++;
    health->books.events += frame->header.events;
    health->books.bytes += frame->bytes;
    health->books.lost = batch_add_lost(health->books.lost, frame->lost);
    pthread_mutex_unlock(&health->lock);
}

void health_note_import(struct health *health, const struct segment *segment)
{
    pthread_mutex_lock(&health->lock);
    health->books.events += segment->info.end - segment->info.first;
    health->books.bytes += segment->info.bytes;
    for (size_t i = 0; i < segment->chunks->len; i++) {
        health->books.lost = batch_add_lost(health->books.lost, segment_chunk(segment, i)->lost);
    }
    pthread_mutex_unlock(&health->lock);
}

void health_note_size(struct health *health)
{
    uint64_t bytes = disk_used_bytes(health->disk, 0);
    pthread_mutex_lock(&health->lock);
    health->books.used_bytes = bytes;
    pthread_mutex_unlock(&health->lock);
}

/* The system's words, which follow the quoted path unless that was too long. */
static const char *cause_of(const struct error *err)
{
    const char *after_path = g_strrstr(err->message, "': ");
    return after_path != NULL ? after_path + strlen("': ") : "a write failed";
}

static void set_trouble(struct health *health, const char *trouble)
{
    pthread_mutex_lock(&health->lock);
    g_strlcpy(health->books.trouble, trouble, sizeof health->books.trouble);
    pthread_mutex_unlock(&health->lock);
}

static bool has_trouble(const struct health *health)
{
    return health->books.trouble[0] != '\0';
}

void health_note_failure(struct health *health, uint64_t bytes, const struct error *err)
{
    log_warn("%s; frames are refused until writing works again", err->message);
    health->trial_bytes = CLAMP(bytes, health->trial_bytes, TRIAL_BYTES_MAX);
    set_trouble(health, cause_of(err));
    pthread_mutex_lock(&health->lock);
    health->books.write_failures++;
    pthread_mutex_unlock(&health->lock);
}

void health_note_success(struct health *health)
{
    if (has_trouble(health)) {
        log_info("writing to '%s' works again", health->disk->path);
        health->trial_bytes = TRIAL_BYTES_MIN;
        set_trouble(health, "");
    }
}

bool health_check(struct health *health)
{
    uint64_t free_bytes = disk_free_bytes(health->disk);
    pthread_mutex_lock(&health->lock);
    health->books.free_bytes = free_bytes;
    pthread_mutex_unlock(&health->lock);
    if (!has_trouble(health) && free_bytes >= TRIAL_BYTES_MIN) {
        return false;
    }
    struct error err;
    if (disk_try_writing(health->disk, health->trial_bytes, &err)) {
        return has_trouble(health);
    }
    if (!has_trouble(health)) {
        log_warn("%s; the server is not ready until writing works again", err.message);
    }
    set_trouble(health, cause_of(&err));
    return false;
}
