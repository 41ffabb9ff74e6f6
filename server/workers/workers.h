/* Threads that read the log, so that the HTTP thread never waits for it. */
#ifndef SERVER_WORKERS_WORKERS_H
#define SERVER_WORKERS_WORKERS_H

#include "common/formats/event_json.h"
#include "common/http/mailbox.h"
#include "proto/excerpt.h"
#include "server/store/store.h"

/* One thread's tools, which a job borrows while it runs. The reader rests after each. */
struct bench {
    struct workers *workers; /* That the thread is one of. */
    struct store *store;
    struct store_reader *reader;
    uint32_t *rows;                /* Room for BATCH_EVENTS_MAX. */
    struct event_json *writers[2]; /* Without and with frames. */
    struct batch_builder *builder;
    struct excerpter *excerpter;
    GString *text;
    GByteArray *bytes;
};

/* Part of the object that it works for, which the HTTP thread leaves alone until `done` has run. */
struct job {
    void (*work)(void *context, struct bench *bench);
    struct task done; /* Its context is the job's too. */
};

struct workers_options {
    const char *name;
    size_t count;   /* So many jobs run at once. */
    bool has_lanes; /* Adds threads for workers_share(), so that its lanes keep no job waiting. */
    bool gives_way;
};

struct workers;

struct workers *workers_start(struct workers_options options, struct store *store,
                              struct mailbox *mailbox, struct error *err);
/* Finishes the jobs that wait. Accepts NULL. */
void workers_stop(struct workers *workers);

/* Jobs start in order. Callers bound how many they submit. */
void workers_submit(struct workers *workers, struct job *job);

enum {
    WORKERS_LANES_MAX = 8
};

/* For a job that idle workers could speed up. Runs `work` as lane 0, and on up to `lanes` - 1 idle
 * workers as the other lanes, and returns when all have. Any lane but 0 may never start, so they
 * must take their tasks from a common list. */
void workers_share(struct bench *bench, size_t lanes,
                   void (*work)(void *context, size_t lane, struct bench *bench), void *context);

#endif
