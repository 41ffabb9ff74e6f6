/* The modules of all processes, and the threads that work on them. All calls are for the drain
 * thread, and none waits for a file.
 *
 * Processes of one user in one mount namespace share a module with the same path and build id, so
 * that a short one costs nothing, and one whose file is gone still has names. */
#ifndef COLLECTOR_SYMBOLS_SYMBOLS_H
#define COLLECTOR_SYMBOLS_SYMBOLS_H

#include "collector/symbols/source.h"
#include "collector/symbols/survey.h"

struct symbols;

struct symbols *symbols_new(struct error *err);
/* Accepts NULL. A worker that is stuck is left behind, with what it uses. */
void symbols_free(struct symbols *symbols);

/* Has the module's file opened, if it is not yet. Returns NULL if all room is in use. */
struct source *symbols_acquire(struct symbols *symbols, const struct module *module,
                               const struct process_claim *claim, int64_t now_ns);
/* Accepts NULL. */
void symbols_release(struct source *source, int64_t now_ns);

/* Whether that user's processes are near the end of their room, and should release what is idle. */
bool symbols_are_crowded(struct symbols *symbols, uid_t owner);

/* Has a worker run a survey that is not busy. It is busy until symbols_collect() finds it done. */
void symbols_survey(struct symbols *symbols, struct survey *survey);

/* Starts the job that is due after source_ask() or source_refresh(), if any. */
void symbols_start(struct symbols *symbols, struct source *source, int64_t now_ns);

/* Readable when jobs have ended. */
int symbols_fd(const struct symbols *symbols);
/* Takes their answers, and starts the next. */
void symbols_collect(struct symbols *symbols, int64_t now_ns);

/* Call between rounds, now and then: gives up what is unused or past the budget. */
void symbols_trim(struct symbols *symbols, int64_t now_ns);

#endif
