#include "collector/dotnet/channel.h"

#include "common/base/clock.h"
#include "common/formats/nettrace/providers.h"

#define RETRY_FIRST_NS (250 * NS_PER_MS)
#define RETRY_MAX_NS (60 * NS_PER_SECOND)
/* An exiting runtime ends its sessions one by one, and refuses new ones meanwhile. */
#define SHUT_DOWN_NS (5 * NS_PER_SECOND)

static void end_session(struct channel *channel)
{
    channel_settle(channel, INT64_MAX);
    g_clear_pointer(&channel->session, eventpipe_free);
    g_clear_pointer(&channel->translator, translator_free);
}

static void count_cut(struct channel *channel)
{
    if (channel->has_begun && channel->order.has_events) {
        scribe_cut(channel->commons->scribe);
    }
}

void channel_clear(struct channel *channel)
{
    if (channel->session != NULL) {
        count_cut(channel);
    }
    end_session(channel);
    g_clear_pointer(&channel->order.providers, g_ptr_array_unref);
}

void channel_cancel(struct channel *channel)
{
    g_clear_pointer(&channel->order.providers, g_ptr_array_unref);
    if (channel->session != NULL) {
        eventpipe_stop(channel->session);
    }
}

static bool is_same_order(const struct session_order *a, const struct session_order *b)
{
    g_autofree char *first = providers_format(a->providers);
    g_autofree char *second = providers_format(b->providers);
    return strcmp(first, second) == 0;
}

void channel_set_order(struct channel *channel, struct session_order order)
{
    if (!channel_is_wanted(channel) || !is_same_order(&channel->order, &order)) {
        channel_cancel(channel);
        channel->error.code = ERROR_NONE;
        channel->retry_ns = 0;
    }
    g_clear_pointer(&channel->order.providers, g_ptr_array_unref);
    channel->order = order;
    if (order.providers->len == 0) {
        g_clear_pointer(&channel->order.providers, g_ptr_array_unref);
    }
}

/* The runtime's clock is ours, unless it is in another time namespace. */
static int64_t begin(void *context, const struct nettrace_header *header)
{
    struct channel *channel = context;
    channel->has_begun = true;
    return CLAMP(header->steady_ns, channel->asked_ns, clock_steady_ns());
}

static bool take_row(void *context, const struct nettrace_row *row, struct error *err)
{
    struct channel *channel = context;
    struct provider *heard = providers_find(channel->commons->unheard, row->schema->provider);
    if (heard != NULL) {
        g_ptr_array_remove(channel->commons->unheard, heard);
    }
    if (methods_are_in(row->schema)) {
        /* Past the limit, frames are addresses. */
        struct error ignored;
        (void)methods_take(channel->commons->methods, row, &ignored);
        return true;
    }
    return translator_take(channel->translator, row, err);
}

static bool lose(void *context, const struct nettrace_row *where G_GNUC_UNUSED, uint32_t count,
                 struct error *err G_GNUC_UNUSED)
{
    const struct channel *channel = context;
    scribe_lose(channel->commons->scribe, count);
    return true;
}

/* Collections come with `alloc` too, and a listener for all sources cannot leave some out. */
static bool is_unwanted(const struct channel *channel, const struct event *span)
{
    return channel->order.has_stacks || pool_rule_is_off(&channel->commons->categories,
                                                         span->category.data, span->category.size);
}

static bool add_event(void *context, struct event *event, struct nettrace_stack stack,
                      struct error *err G_GNUC_UNUSED)
{
    const struct channel *channel = context;
    if (event->kind != EVENT_SPAN || !is_unwanted(channel, event)) {
        scribe_add(channel->commons->scribe, event, stack, channel->commons->now_ns);
    }
    return true;
}

/* A keyword brings other events beside those that it is there for. */
static void skip(void *context G_GNUC_UNUSED, const char *cause G_GNUC_UNUSED,
                 uint64_t number G_GNUC_UNUSED)
{
}

static void put_off(struct channel *channel, int64_t least_ns)
{
    channel->retry_every_ns = CLAMP(2 * channel->retry_every_ns, least_ns, RETRY_MAX_NS);
    channel->retry_ns = channel->commons->now_ns + channel->retry_every_ns;
}

bool channel_start(struct channel *channel)
{
    struct channel_commons *commons = channel->commons;
    if (channel->session != NULL || !channel_is_wanted(channel) ||
        commons->now_ns < channel->retry_ns) {
        return false;
    }
    channel->asked_ns = clock_steady_ns();
    channel->has_begun = false;
    struct nettrace_listener listener = {begin, take_row, lose, channel};
    channel->session = eventpipe_start(commons->pid, channel->order, listener, &channel->error);
    if (channel->session == NULL) {
        put_off(channel, RETRY_FIRST_NS);
        return false;
    }
    channel->translator = translator_new((struct translator_sink){add_event, skip, channel});
    return true;
}

bool channel_read(struct channel *channel)
{
    if (channel->session == NULL) {
        return true;
    }
    translator_thin(channel->translator, channel->commons->interval_ns);
    bool is_drained = eventpipe_read(channel->session);
    if (channel_is_streaming(channel)) {
        channel->error.code = ERROR_NONE;
    }
    return is_drained;
}

enum session_state channel_reap(struct channel *channel)
{
    if (channel->session == NULL || eventpipe_state(channel->session) < SESSION_STOPPED) {
        return SESSION_STREAMING;
    }
    enum session_state state = eventpipe_state(channel->session);
    if (state == SESSION_FAILED) {
        channel->error = *eventpipe_error(channel->session);
        count_cut(channel);
    }
    if (channel->commons->now_ns - channel->asked_ns > RETRY_MAX_NS) {
        channel->retry_every_ns = 0;
    }
    if (state != SESSION_STOPPED) {
        put_off(channel, state == SESSION_SHUT_DOWN ? SHUT_DOWN_NS : RETRY_FIRST_NS);
    }
    end_session(channel);
    return state;
}

void channel_settle(struct channel *channel, int64_t time_ns)
{
    struct error never;
    if (channel->translator != NULL) {
        (void)translator_settle(channel->translator, time_ns, &never);
    }
}
