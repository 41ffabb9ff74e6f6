#include "server/control/snapshot.h"

#include "proto/message.h"
#include "proto/orders.h"
#include "server/control/shift.h"
#include "server/control/webhook.h"

enum host_state {
    HOST_PENDING,
    HOST_COMPLETE,
    HOST_MISSING,
    HOST_LOST,
    HOST_UNSUPPORTED,
};

struct snapshot *snapshot_new(Tailrace__KeptSnapshot *kept)
{
    struct snapshot *snapshot = g_new(struct snapshot, 1);
    *snapshot = (struct snapshot){.kept = kept};
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    message_free(snapshot->kept);
    g_bytes_unref(snapshot->packed);
    where_free(snapshot->where);
    witness_free(snapshot->unmarked);
    webhook_call_free(snapshot->uncalled);
    g_free(snapshot);
}

static int compare_hosts(const void *a, const void *b)
{
    return strcmp((*(snapshot_host *const *)a)->name, (*(snapshot_host *const *)b)->name);
}

bool snapshot_concerns(struct snapshot *snapshot, const char *host, char **labels)
{
    if (snapshot->where == NULL) {
        struct error ignored;
        snapshot->where = where_parse(snapshot->kept->where, &ignored);
    }
    size_t count = g_strv_length(labels) / 2;
    struct event_label *pairs = g_new(struct event_label, count);
    for (size_t i = 0; i < count; i++) {
        pairs[i] = (struct event_label){text_of(labels[2 * i]), text_of(labels[2 * i + 1])};
    }
    struct event_process known = {.host = text_of(host), .labels = pairs, .label_count = count};
    bool may_match = snapshot->where != NULL && where_may_match(snapshot->where, &known);
    g_free(pairs);
    return may_match;
}

void snapshot_expect(struct snapshot *snapshot, const char *const *hosts, size_t count)
{
    Tailrace__KeptSnapshot *kept = snapshot->kept;
    kept->hosts = g_renew(snapshot_host *, kept->hosts, kept->n_hosts + count + 1);
    for (size_t i = 0; i < count; i++) {
        snapshot_host *host = g_new(snapshot_host, 1);
        tailrace__kept_snapshot__host__init(host);
        host->name = g_strdup(hosts[i]);
        kept->hosts[kept->n_hosts++] = host;
    }
    qsort(kept->hosts, kept->n_hosts, sizeof(snapshot_host *), compare_hosts);
}

snapshot_host *snapshot_find_host(const struct snapshot *snapshot, const char *host)
{
    const Tailrace__KeptSnapshot *kept = snapshot->kept;
    if (kept->n_hosts == 0) {
        return NULL;
    }
    const snapshot_host *key = &(snapshot_host){.name = (char *)host};
    snapshot_host **found =
        bsearch(&key, kept->hosts, kept->n_hosts, sizeof(snapshot_host *), compare_hosts);
    return found != NULL ? *found : NULL;
}

snapshot_host *snapshot_find_awaited(const struct snapshot *snapshot, const char *host)
{
    snapshot_host *found = snapshot_find_host(snapshot, host);
    return found != NULL && found->answer == KEPT(ANSWER__AWAITED) ? found : NULL;
}

void snapshot_answer(const struct snapshot *snapshot, snapshot_host *host, int64_t complete_from_ns,
                     uint64_t events)
{
    int64_t own_ns = shift_back(complete_from_ns, host->shift_ns);
    host->answer = KEPT(ANSWER__ANSWERED);
    MESSAGE_SET(host, complete_from_ns, MAX(own_ns, snapshot->kept->from_ns));
    MESSAGE_SET(host, events, MIN(events, SNAPSHOT_HOST_EVENTS_MAX));
}

static int64_t due_ns(const Tailrace__KeptSnapshot *kept)
{
    return MAX(kept->to_ns, kept->taken_ns);
}

bool snapshot_is_still_ordered(const struct snapshot *snapshot, int64_t now_ns)
{
    return now_ns < due_ns(snapshot->kept) + SNAPSHOT_ORDERED_FOR_NS;
}

GBytes *snapshot_pack(struct snapshot *snapshot)
{
    if (snapshot->packed == NULL) {
        snapshot->packed = message_to_bytes(&snapshot->kept->base);
    }
    return snapshot->packed;
}

/* States. */

static bool is_worth_awaiting(int64_t since_ns, const struct presence *link, int64_t now_ns)
{
    if (now_ns < since_ns + SNAPSHOT_ABSENCE_NS) {
        return true;
    }
    /* One that comes back later stays missing until it has answered. */
    return link != NULL && link->connected_ns < since_ns + SNAPSHOT_ABSENCE_NS &&
           now_ns < MAX(since_ns, link->shipped_ns) + SNAPSHOT_SILENCE_NS &&
           now_ns < since_ns + SNAPSHOT_SHIPPING_NS;
}

static enum host_state host_state(const Tailrace__KeptSnapshot *kept, const snapshot_host *host,
                                  struct snapshot_moment moment)
{
    if (host->answer == KEPT(ANSWER__UNSUPPORTED)) {
        return HOST_UNSUPPORTED;
    }
    if (host->answer == KEPT(ANSWER__ANSWERED)) {
        return host->complete_from_ns < kept->to_ns ? HOST_COMPLETE : HOST_LOST;
    }
    struct presence found;
    const struct presence *link = moment.find(moment.context, host->name, &found) ? &found : NULL;
    return is_worth_awaiting(due_ns(kept), link, moment.now_ns) ? HOST_PENDING : HOST_MISSING;
}

enum snapshot_state snapshot_state(const struct snapshot *snapshot, struct snapshot_moment moment)
{
    bool is_whole = true;
    for (size_t i = 0; i < snapshot->kept->n_hosts; i++) {
        enum host_state state = host_state(snapshot->kept, snapshot->kept->hosts[i], moment);
        if (state == HOST_PENDING) {
            return SNAPSHOT_PENDING;
        }
        is_whole = is_whole && state == HOST_COMPLETE;
    }
    return is_whole ? SNAPSHOT_COMPLETE : SNAPSHOT_PARTIAL;
}

const char *snapshot_state_name(enum snapshot_state state)
{
    static const char *const names[SNAPSHOT_STATES] = {"pending", "complete", "partial"};
    return names[state];
}

const char *snapshot_cause_name(Tailrace__KeptSnapshot__Cause cause)
{
    static const char *const names[SNAPSHOT_CAUSES] = {"request", "trigger", "crash"};
    return (unsigned)cause < SNAPSHOT_CAUSES ? names[cause] : names[KEPT(CAUSE__TRIGGER)];
}

/* JSON. */

static void write_host(struct json *json, const snapshot_host *host, enum host_state state)
{
    static const char *const names[] = {"pending", "complete", "missing", "lost", "unsupported"};
    json_open_object(json, NULL);
    json_string(json, "host", host->name);
    json_string(json, "state", names[state]);
    if (state == HOST_COMPLETE) {
        json_time(json, "complete_from", host->complete_from_ns);
    }
    if (host->answer == KEPT(ANSWER__ANSWERED)) {
        json_int(json, "events", (int64_t)host->events);
    }
    if (host->shift_ns != 0) {
        json_int(json, "clock_offset", host->shift_ns);
    }
    json_close_object(json);
}

static void write_hosts(struct json *json, const Tailrace__KeptSnapshot *kept,
                        struct snapshot_moment moment)
{
    uint64_t events = 0;
    for (size_t i = 0; i < kept->n_hosts; i++) {
        events += kept->hosts[i]->events;
    }
    json_int(json, "events", (int64_t)events);
    json_open_array(json, "hosts");
    for (size_t i = 0; i < kept->n_hosts; i++) {
        write_host(json, kept->hosts[i], host_state(kept, kept->hosts[i], moment));
    }
    json_close_array(json);
    json_open_array(json, "missing");
    for (size_t i = 0; i < kept->n_hosts; i++) {
        if (host_state(kept, kept->hosts[i], moment) == HOST_MISSING) {
            json_string(json, NULL, kept->hosts[i]->name);
        }
    }
    json_close_array(json);
}

static void write_webhook(struct json *json, const Tailrace__KeptSnapshot *kept)
{
    const char *outcome = kept->webhook == KEPT(WEBHOOK__DELIVERED) ? "delivered" : "failed";
    json_open_object(json, "webhook");
    json_string(json, "state", kept->webhook == KEPT(WEBHOOK__CALLING) ? "pending" : outcome);
    if (kept->webhook_error != NULL) {
        json_string(json, "error", kept->webhook_error);
    }
    json_close_object(json);
}

void snapshot_write(const struct snapshot *snapshot, struct snapshot_moment moment,
                    struct json *json)
{
    const Tailrace__KeptSnapshot *kept = snapshot->kept;
    json_open_object(json, NULL);
    json_string(json, "id", snapshot_id_text(kept->id).text);
    json_time(json, "from", kept->from_ns);
    json_time(json, "to", kept->to_ns);
    json_string(json, "state", snapshot_state_name(snapshot_state(snapshot, moment)));
    if (kept->where != NULL) {
        json_string(json, "where", kept->where);
    }
    json_string(json, "cause", snapshot_cause_name(kept->cause));
    if (kept->trigger != NULL) {
        json_string(json, "trigger", kept->trigger);
    }
    if (kept->is_alone) {
        json_bool(json, "alone", true);
    }
    if (kept->event != NULL) {
        json_raw(json, "event", text_of(kept->event));
    }
    if (kept->webhook != KEPT(WEBHOOK__NONE)) {
        write_webhook(json, kept);
    }
    write_hosts(json, kept, moment);
    json_close_object(json);
}
