/* Keeps one session of a .NET process in line with an order, and passes its events on. */
#ifndef COLLECTOR_DOTNET_CHANNEL_H
#define COLLECTOR_DOTNET_CHANNEL_H

#include "collector/dotnet/eventpipe.h"
#include "collector/dotnet/scribe.h"
#include "common/formats/nettrace/translator.h"

/* What a process's channels share. */
struct channel_commons {
    pid_t pid;
    struct methods *methods;
    struct scribe *scribe;
    struct pool_rule categories;
    GPtrArray *unheard; /* The tracer's own providers, until each has written an event. */
    int64_t interval_ns;
    int64_t now_ns; /* On the steady clock. */
};

struct channel {
    struct channel_commons *commons;
    struct session_order order; /* Without providers while nothing is wanted. */
    struct eventpipe *session;  /* NULL while there is none. */
    struct translator *translator;
    int64_t asked_ns; /* When that was started. */
    bool has_begun;   /* Its trace has. */
    int64_t retry_ns; /* It starts none before then. */
    int64_t retry_every_ns;
    struct error error; /* Why the last could not start or go on; or ERROR_NONE. */
};

/* Ends the session at once. */
void channel_clear(struct channel *channel);

/* Takes the order's providers. A session that has others is stopped first and not alongside the
 * new one: an EventSource drops its listeners as soon as any of its sessions stops. */
void channel_set_order(struct channel *channel, struct session_order order);
/* Wants nothing from now on. */
void channel_cancel(struct channel *channel);

/* Starts a session, if one is wanted and it is time to. Returns whether it has. */
bool channel_start(struct channel *channel);
/* Returns false if more is waiting to be read. */
bool channel_read(struct channel *channel);
/* If its session has ended, frees it and returns its final state; else SESSION_STREAMING. */
enum session_state channel_reap(struct channel *channel);
/* Says that all events up to that time have been read. */
void channel_settle(struct channel *channel, int64_t time_ns);

static inline bool channel_is_wanted(const struct channel *channel)
{
    return channel->order.providers != NULL;
}

static inline bool channel_is_streaming(const struct channel *channel)
{
    return channel->session != NULL && eventpipe_state(channel->session) == SESSION_STREAMING;
}

#endif
