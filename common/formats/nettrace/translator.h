/* Makes Tailrace's events of one trace's rows. docs/dotnet.md says what becomes what. */
#ifndef COMMON_FORMATS_NETTRACE_TRANSLATOR_H
#define COMMON_FORMATS_NETTRACE_TRANSLATOR_H

#include "common/formats/nettrace/stream.h"

#define NETTRACE_GC_CATEGORY "gc"
/* Of an ActivitySource that has no name. */
#define NETTRACE_ACTIVITY_CATEGORY "activity"

struct translator_sink {
    /* Borrows the event, and may change it. Of its process it has only the pid, and its stack is
     * still addresses. */
    bool (*add)(void *context, struct event *event, struct nettrace_stack stack, struct error *err);
    /* As sink_skip(). */
    void (*skip)(void *context, const char *cause, uint64_t number);
    void *context;
};

struct translator;

struct translator *translator_new(struct translator_sink sink);
/* Accepts NULL. */
void translator_free(struct translator *translator);

/* From now on a thread has a sample about this often, which weighs for those that are left out. */
void translator_thin(struct translator *translator, int64_t interval_ns);

bool translator_take(struct translator *translator, const struct nettrace_row *row,
                     struct error *err);
/* Rows come in no order across threads, so some wait for their partners. This says that all up to
 * that time have come. */
bool translator_settle(struct translator *translator, int64_t time_ns, struct error *err);

#endif
