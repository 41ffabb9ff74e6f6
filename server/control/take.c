/* Decides whether a snapshot is taken, and of which hosts. */
#include "common/base/log.h"
#include "common/filter/where.h"
#include "common/http/url.h"
#include "proto/message.h"
#include "server/control/announce.h"
#include "server/control/shift.h"
#include "server/control/state.h"

#define SEEN_LATELY_NS NS_PER_HOUR
#define RECONNECTING_NS (5 * NS_PER_MINUTE)
#define FIRING_LATE_NS NS_PER_DAY
#define WINDOW_SLACK_NS (2 * NS_PER_SECOND) /* For a clock that is off, but not clearly. */

enum {
    TRIGGER_NAME_BYTES_MAX = 64
};

struct occasion {
    uint64_t id;
    Tailrace__KeptSnapshot__Cause cause;
    int64_t fired_ns;
    int64_t from_ns;
    int64_t to_ns;
    const char *where;
    enum firing_result verdict;
};

uint64_t take_new_id(const struct control *control)
{
    uint64_t id = 0;
    while (id == 0 || album_find(&control->album, id) != NULL) {
        id = (uint64_t)g_random_int() << 32 | g_random_int();
    }
    return id;
}

static bool is_taken(const struct control *control, uint64_t id)
{
    return album_find(&control->album, id) != NULL;
}

static bool must_wait(const struct control *control, uint64_t id, uint64_t trigger_id)
{
    return control->ledger != NULL && !ledger_may_propose(control->ledger, id, trigger_id);
}

static struct snapshot *begin(struct occasion occasion, int64_t now_ns)
{
    Tailrace__KeptSnapshot *kept = g_new(Tailrace__KeptSnapshot, 1);
    tailrace__kept_snapshot__init(kept);
    kept->id = occasion.id;
    kept->cause = occasion.cause;
    kept->taken_ns = now_ns;
    kept->fired_ns = occasion.fired_ns;
    /* With no time before or after it, a mark still has a window. */
    kept->from_ns = MIN(occasion.from_ns, occasion.to_ns);
    kept->to_ns = MAX(occasion.to_ns, kept->from_ns + 1);
    kept->where = g_strdup(occasion.where);
    struct snapshot *snapshot = snapshot_new(kept);
    snapshot->verdict = occasion.verdict;
    return snapshot;
}

void take_note(struct control *control, const struct snapshot *snapshot)
{
    const Tailrace__KeptSnapshot *kept = snapshot->kept;
    control->snapshots[kept->cause]++;
    if (kept->cause == KEPT(CAUSE__TRIGGER)) {
        control->firings[snapshot->verdict]++;
    }
    if (snapshot->unmarked != NULL) {
        log_info("the trigger '%s' fired; taking snapshot %s", kept->trigger,
                 snapshot_id_text(kept->id).text);
    }
}

/* Returns whether it is taken already. */
static bool finish(struct control *control, struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->kept->n_hosts; i++) {
        snapshot_host *host = snapshot->kept->hosts[i];
        if (peers_take_no_orders(control, host->name)) {
            host->answer = KEPT(ANSWER__UNSUPPORTED);
        }
    }
    if (control->ledger != NULL) {
        ledger_propose(control->ledger, snapshot);
        return false;
    }
    take_note(control, snapshot);
    album_add(&control->album, snapshot, &control->plan);
    keeper_save(&control->keeper);
    peers_wake(control);
    return true;
}

static void expect_fleet(const struct control *control, struct snapshot *snapshot, int64_t now_ns)
{
    int64_t lately_ns = snapshot->kept->fired_ns;
    if (now_ns - control->started_ns < RECONNECTING_NS) {
        /* A host could not be seen while the server was away. */
        lately_ns = MIN(lately_ns, control->stopped_ns);
    }
    g_autoptr(GPtrArray) hosts = store_list_hosts(control->options.store);
    g_autofree const char **names = g_new(const char *, hosts->len);
    size_t count = 0;
    for (size_t i = 0; i < hosts->len; i++) {
        const struct store_host *host = hosts->pdata[i];
        bool is_around = host->seen_ns >= lately_ns - SEEN_LATELY_NS ||
                         g_hash_table_contains(control->peers, host->name);
        if (is_around && snapshot_concerns(snapshot, host->name, host->labels)) {
            names[count++] = host->name;
        }
    }
    snapshot_expect(snapshot, names, count);
}

bool take_request(struct control *control, uint64_t id, const char *where, int64_t before_ns,
                  int64_t now_ns)
{
    if (is_taken(control, id) || must_wait(control, id, 0)) {
        return is_taken(control, id);
    }
    struct occasion request = {id,     KEPT(CAUSE__REQUEST), now_ns, now_ns - before_ns,
                               now_ns, .where = where};
    struct snapshot *snapshot = begin(request, now_ns);
    expect_fleet(control, snapshot, now_ns);
    return finish(control, snapshot);
}

/* Triggers. */

static enum firing_result judge(const struct control *control, const struct trigger *trigger,
                                int64_t fired_ns, int64_t now_ns)
{
    if (trigger == NULL || fired_ns < now_ns - FIRING_LATE_NS) {
        return FIRING_STALE;
    }
    bool is_cooling = album_is_cooling(&control->album, &trigger->settings, fired_ns);
    return is_cooling ? FIRING_COOLDOWN : FIRING_ACCEPTED;
}

static void prepare_call(const struct control *control, struct snapshot *snapshot, const char *url)
{
    g_autofree char *server_url =
        control->public_url != NULL
            ? g_strdup(control->public_url)
            : url_guess_public(http_url(control->options.http), g_get_host_name());
    g_autofree char *body = announce_firing(snapshot->kept, snapshot->unmarked, server_url);
    snapshot->uncalled = webhook_call_new(snapshot->kept->id, url, body);
    snapshot->kept->webhook = KEPT(WEBHOOK__CALLING);
}

/* Takes the witness. */
static bool fire(struct control *control, const struct trigger *trigger, struct occasion occasion,
                 struct witness *witness, int64_t now_ns)
{
    occasion.where = trigger->settings.where;
    struct snapshot *snapshot = begin(occasion, now_ns);
    Tailrace__KeptSnapshot *kept = snapshot->kept;
    kept->trigger = g_strdup(trigger->settings.name);
    MESSAGE_SET(kept, trigger_id, trigger->settings.id);
    kept->event = g_strdup(witness->json);
    snapshot->unmarked = witness;
    if (trigger->webhook != NULL) {
        prepare_call(control, snapshot, trigger->webhook);
    }
    expect_fleet(control, snapshot, now_ns);
    return finish(control, snapshot);
}

bool take_match(struct control *control, uint64_t id, uint64_t trigger_id,
                const struct witness *witness, int64_t now_ns)
{
    if (is_taken(control, id) || must_wait(control, id, trigger_id)) {
        return is_taken(control, id);
    }
    const struct trigger *trigger = plan_find_trigger(&control->plan, trigger_id);
    enum firing_result result = judge(control, trigger, now_ns, now_ns);
    if (result != FIRING_ACCEPTED) {
        control->firings[result]++;
        return true;
    }
    int64_t start_ns = CLAMP(witness->time_ns, -SHIFT_MAX_NS, now_ns);
    int64_t end_ns = start_ns + MIN(witness->dur_ns, now_ns - start_ns);
    struct occasion match = {.id = id,
                             .cause = KEPT(CAUSE__TRIGGER),
                             .fired_ns = now_ns,
                             .from_ns = start_ns - trigger->settings.before_ns,
                             .to_ns = end_ns + trigger->settings.after_ns};
    return fire(control, trigger, match, witness_copy(witness), now_ns);
}

static bool is_valid_where(const char *source)
{
    struct error ignored;
    struct where *where =
        text_of(source).size <= PLAN_WHERE_BYTES_MAX ? where_parse(source, &ignored) : NULL;
    bool is_valid = where != NULL;
    where_free(where);
    return is_valid;
}

/* The host has not asked, so its events are stored in any case. This says why. */
static bool take_alone(struct control *control, const char *host, const Tailrace__Firing *firing,
                       struct occasion occasion, int64_t now_ns)
{
    occasion.where = is_valid_where(firing->where) ? firing->where : NULL;
    struct snapshot *snapshot = begin(occasion, now_ns);
    struct witness *witness = witness_decode(firing->event, host);
    snapshot->kept->event = g_steal_pointer(&witness->json);
    witness_free(witness);
    snapshot->kept->trigger = g_strndup(firing->trigger, TRIGGER_NAME_BYTES_MAX);
    snapshot->kept->is_alone = true;
    snapshot_expect(snapshot, &host, 1);
    return finish(control, snapshot);
}

bool take_firing(struct control *control, const char *host, const Tailrace__Firing *firing,
                 int64_t now_ns)
{
    if (firing->snapshot == 0 || is_taken(control, firing->snapshot)) {
        return true;
    }
    if (must_wait(control, firing->snapshot, firing->trigger_id)) {
        return false;
    }
    bool is_crash = firing->trigger == NULL;
    const struct trigger *trigger =
        is_crash ? NULL : plan_find_trigger(&control->plan, firing->trigger_id);
    int64_t after_ns = trigger != NULL ? trigger->settings.after_ns : AFTER_MAX_NS;
    struct occasion occasion = {
        .id = firing->snapshot,
        .cause = is_crash ? KEPT(CAUSE__CRASH) : KEPT(CAUSE__TRIGGER),
        .fired_ns = MIN(firing->fired_ns, now_ns),
        .from_ns = firing->from_ns,
        .to_ns = MIN(firing->to_ns, now_ns + after_ns + WINDOW_SLACK_NS),
    };
    if (!is_crash) {
        occasion.verdict = judge(control, trigger, occasion.fired_ns, now_ns);
    }
    if (!is_crash && occasion.verdict == FIRING_ACCEPTED) {
        return fire(control, trigger, occasion, witness_decode(firing->event, host), now_ns);
    }
    if (is_crash || firing->is_saved) {
        return take_alone(control, host, firing, occasion, now_ns);
    }
    control->firings[occasion.verdict]++;
    return true;
}
