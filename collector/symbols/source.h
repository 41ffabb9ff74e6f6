/* The drain thread's side of one module: the names known so far, the addresses that wait for one,
 * and which job is due next. It does no I/O, and takes the time as an argument. */
#ifndef COLLECTOR_SYMBOLS_SOURCE_H
#define COLLECTOR_SYMBOLS_SOURCE_H

#include "collector/symbols/job.h"
#include "common/base/clock.h"

/* How long a sample may wait for names. It leaves time for a stop to send them. */
#define SOURCE_PATIENCE_NS (4 * NS_PER_SECOND)

struct source {
    struct module module;
    struct process_claim claim; /* Of the latest process that uses it. */
    bool may_fetch;

    /* An address, to its name or, while that is being asked for, to NULL. */
    GHashTable *names;
    size_t name_bytes;
    GArray *asked; /* Addresses that no job has yet. */
    uint64_t loads_wanted;
    uint64_t loads_begun;
    uint64_t loads_done;
    bool wants_open;
    bool wants_fetch;
    bool wants_rest;
    int64_t fetched_ns;    /* 0 for never. */
    int64_t owed_since_ns; /* Since when an answer has been waited for; or 0. */
    int64_t asked_ns;      /* When an address was last asked for. */

    /* What the last job left. */
    struct symbol_table *table;
    bool has_file;
    bool is_complete;
    size_t file_bytes;
    size_t restable_bytes;

    struct job job;
    bool is_busy; /* A worker has `job`. */
    int64_t begun_ns;

    /* The cache's. */
    char *key; /* NULL unless processes can share it. */
    unsigned users;
    int64_t released_ns;
};

/* Copies the module. */
struct source *source_new(const struct module *module, bool may_fetch);
/* Only after JOB_CLOSE. */
void source_free(struct source *source);

/* Another process has the module, and may give access to a file that none did before. */
void source_meet(struct source *source, const struct process_claim *claim);

/* Has it look for new files, or new lines in a JIT's map, unless it has all. Returns a ticket. */
uint64_t source_refresh(struct source *source, const struct process_claim *claim, int64_t now_ns);

/* Asks for the address's name if it is new. Returns whether that, or the ticket's refresh, is still
 * to come and worth waiting for. */
bool source_ask(struct source *source, uint64_t ticket, uint64_t address, int64_t now_ns);

/* NULL if it has not come. It lasts until source_end_job() or source_forget_names(). */
const struct name *source_name(const struct source *source, uint64_t address);

/* Fills in `job` and returns true, unless it is busy or nothing is due. */
bool source_begin_job(struct source *source, int64_t now_ns);
void source_begin_closing(struct source *source, int64_t now_ns);
void source_end_job(struct source *source, int64_t now_ns);

size_t source_bytes(const struct source *source);
/* Has the debug information freed until a new address needs it. */
void source_rest(struct source *source);
/* They are asked for again as samples need them. */
void source_forget_names(struct source *source);

#endif
