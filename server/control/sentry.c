#include "server/control/sentry.h"

#include "common/base/log.h"
#include "common/filter/filter.h"
#include "server/control/state.h"

enum {
    MATCHES_MAX = 1024
};

struct lookout {
    int64_t quiet_until_ns;
    struct filter *when; /* NULL until it is needed. */
    struct witness *match;
};

struct sentry {
    struct control *control;
    GPtrArray *triggers;
    struct lookout *lookouts; /* One for each. */
    size_t undecided;
    struct task *again; /* While it waits for those. */
};

struct match {
    struct control *control;
    struct sentry *sentry; /* NULL once that waits no more. */
    struct errand errand;
    uint64_t id;
    uint64_t trigger_id;
    struct witness *witness;
    int64_t found_ns;
};

struct sentry *sentry_new(struct control *control)
{
    GPtrArray *triggers = g_ptr_array_ref(control->plan.triggers);
    struct sentry *sentry = g_new(struct sentry, 1);
    *sentry = (struct sentry){control, triggers, .lookouts = g_new0(struct lookout, triggers->len)};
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
    return event.kind == EVENT_MARK && text_is(event.category, EVENT_OWN_CATEGORY) &&
           (text_is(event.name, MARK_TRIGGER) || text_is(event.name, MARK_SNAPSHOT) ||
            text_is(event.name, MARK_SPAN_OPEN));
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

static void release_sentry(struct match *match)
{
    struct sentry *sentry = g_steal_pointer(&match->sentry);
    if (sentry != NULL && --sentry->undecided == 0 && sentry->again != NULL) {
        mailbox_post(match->control->options.mailbox, sentry->again);
    }
}

static void end_match(struct match *match)
{
    release_sentry(match);
    match->control->matches--;
    witness_free(match->witness);
    g_free(match);
}

static bool run_match(void *context)
{
    struct match *match = context;
    bool is_decided =
        take_match(match->control, match->id, match->trigger_id, match->witness, match->found_ns);
    if (is_decided) {
        end_match(match);
    }
    return is_decided;
}

/* The events are stored, so their request is answered. The match waits for NATS to return. */
static bool fail_match(void *context, const struct error *failure G_GNUC_UNUSED)
{
    struct match *match = context;
    bool is_stopping = match->control->keeper.is_stopping;
    release_sentry(match);
    if (is_stopping) {
        end_match(match);
    }
    return is_stopping;
}

/* Takes the witness. */
static void submit_match(struct sentry *sentry, const struct trigger *trigger,
                         struct witness *witness)
{
    struct control *control = sentry->control;
    if (control->matches == MATCHES_MAX) {
        log_warn("dropped a match of the trigger '%s', since %d wait for NATS",
                 trigger->settings.name, MATCHES_MAX);
        witness_free(witness);
        return;
    }
    struct match *match = g_new(struct match, 1);
    *match = (struct match){
        .control = control,
        .sentry = sentry,
        .errand = {run_match, fail_match, .context = match},
        .id = take_new_id(control),
        .trigger_id = trigger->settings.id,
        .witness = witness,
        .found_ns = clock_wall_ns(),
    };
    control->matches++;
    sentry->undecided++;
    control_run(control, &match->errand);
}

bool sentry_fire(struct sentry *sentry, struct task *again)
{
    /* The port is gone by then, and perhaps the store. */
    if (sentry->control->keeper.is_stopping) {
        return true;
    }
    for (size_t i = 0; i < sentry->triggers->len; i++) {
        struct witness *match = g_steal_pointer(&sentry->lookouts[i].match);
        if (match != NULL) {
            submit_match(sentry, sentry->triggers->pdata[i], match);
        }
    }
    sentry->again = again;
    return sentry->undecided == 0;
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
