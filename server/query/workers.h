/* Threads that read the log, so that the HTTP thread never waits for it. */
#ifndef SERVER_QUERY_WORKERS_H
#define SERVER_QUERY_WORKERS_H

#include "common/formats/event_json.h"
#include "server/http/mailbox.h"
#include "server/store/store.h"

/* One thread's tools, which a job borrows while it runs. */
struct bench {
    struct store *store;
    struct store_reader *reader;
    uint32_t *rows;                /* Room for BATCH_EVENTS_MAX. */
    struct event_json *writers[2]; /* Without and with frames. */
    struct batch_builder *builder;
    GString *text;
    GByteArray *bytes;
};

/* Part of the object that it works for, which the HTTP thread leaves alone until `done` has run. */
struct job {
    void (*work)(void *context, struct bench *bench);
    struct task done; /* Its context is the job's too. */
};

struct workers;

struct workers *workers_start(const char *name, size_t count, struct store *store,
                              struct mailbox *mailbox, struct error *err);
/* Finishes the jobs that wait. Accepts NULL. */
void workers_stop(struct workers *workers);

/* Jobs start in order. Callers bound how many they submit. */
void workers_submit(struct workers *workers, struct job *job);

#endif
