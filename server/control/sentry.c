#include "server/control/sentry.h"

#include "common/filter/filter.h"
#include "server/control/state.h"

struct lookout {
    int64_t quiet_until_ns;
    struct filter *when; /* NULL until it is needed. */
    struct witness *match;
};

struct sentry {
    struct control *control;
    GPtrArray *triggers;
    struct lookout *lookouts; /* One for each. */
};

struct sentry *sentry_new(struct control *control)
{
    GPtrArray *triggers = g_ptr_array_ref(control->plan.triggers);
    struct sentry *sentry = g_new(struct sentry, 1);
    *sentry = (struct sentry){control, triggers, g_new0(struct lookout, triggers->len)};
    int64_t now_ns = clock_wall_ns();
    for (size_t i = 0; i < triggers->len; i++) {
        const struct trigger *trigger = triggers->pdata[i];
        sentry->lookouts[i].quiet_until_ns =
            now_ns + album_quiet_ns(&control->album, &trigger->settings, now_ns);
    }
    return sentry;
}

bool sentry_has_triggers(const struct sentry *sentry)
{
    return sentry->triggers->len > 0;
}

static bool is_about_snapshots(const struct batch *batch, uint32_t row)
{
    struct event event = {0};
    batch_read_type(batch, batch->columns[BATCH_TYPE][row], &event);
    return event.kind == EVENT_MARK && text_equal(event.category, text_of(EVENT_OWN_CATEGORY)) &&
           (text_equal(event.name, text_of(MARK_TRIGGER)) ||
            text_equal(event.name, text_of(MARK_SNAPSHOT)) ||
            text_equal(event.name, text_of(MARK_SPAN_OPEN)));
}

/* A file may span hours, and the rings are likeliest to hold the time of its newest match. */
static void find_newest_match(struct lookout *lookout, struct batch *batch)
{
    g_autofree uint32_t *rows = g_new(uint32_t, batch->count);
    uint32_t count = filter_select(lookout->when, batch, INT64_MIN, INT64_MAX, rows);
    const int64_t *times = (const int64_t *)batch->columns[BATCH_TIME];
    const uint32_t *newest = NULL;
    for (uint32_t i = count; i-- > 0;) {
        const uint32_t *row = &rows[i];
        if ((newest == NULL || times[*row] > times[*newest]) && !is_about_snapshots(batch, *row)) {
            newest = row;
        }
    }
    if (newest != NULL && (lookout->match == NULL || times[*newest] > lookout->match->time_ns)) {
        witness_free(lookout->match);
        lookout->match = witness_new(batch, *newest);
    }
}

void sentry_inspect(struct sentry *sentry, struct batch *batch)
{
    int64_t now_ns = clock_wall_ns();
    for (size_t i = 0; i < sentry->triggers->len; i++) {
        const struct trigger *trigger = sentry->triggers->pdata[i];
        struct lookout *lookout = &sentry->lookouts[i];
        if (now_ns < lookout->quiet_until_ns) {
            continue;
        }
        if (lookout->when == NULL) {
            struct error none;
            lookout->when = filter_parse(trigger->settings.when, now_ns, NULL, &none);
        }
        if (lookout->when != NULL) {
            find_newest_match(lookout, batch);
        }
    }
}

void sentry_fire(struct sentry *sentry)
{
    /* The port is gone by then, and perhaps the store. */
    if (sentry->control->keeper.is_stopping) {
        return;
    }
    for (size_t i = 0; i < sentry->triggers->len; i++) {
        const struct trigger *trigger = sentry->triggers->pdata[i];
        struct witness *match = g_steal_pointer(&sentry->lookouts[i].match);
        if (match != NULL) {
            take_match(sentry->control, trigger->settings.id, match, clock_wall_ns());
        }
    }
}

void sentry_free(struct sentry *sentry)
{
    for (size_t i = 0; i < sentry->triggers->len; i++) {
        filter_free(sentry->lookouts[i].when);
        witness_free(sentry->lookouts[i].match);
    }
    g_free(sentry->lookouts);
    g_ptr_array_unref(sentry->triggers);
    g_free(sentry);
}
