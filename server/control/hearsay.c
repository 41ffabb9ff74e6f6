#include "server/control/hearsay.h"

#include "common/base/hash.h"
#include "server/control/shift.h"
#include "server/control/webhook.h"
#include "server/shared/shared.h"

/* No server makes a time beyond it, and no sum with one overflows. */
#define TIME_MAX_NS (2 * SHIFT_MAX_NS + SHIFT_MAX_NS / 2)

GBytes *hearsay_pack(const struct snapshot *snapshot)
{
    Tailrace__SharedSnapshot shared = TAILRACE__SHARED_SNAPSHOT__INIT;
    shared.snapshot = snapshot->kept;
    MESSAGE_SET(&shared, server, snapshot->server);
    return message_to_bytes(&shared.base);
}

static bool is_within(int64_t ns, int64_t max_ns)
{
    return ns >= -max_ns && ns <= max_ns;
}

static bool is_sound_host(const snapshot_host *host)
{
    return (unsigned)host->answer <= KEPT(ANSWER__UNSUPPORTED) &&
           is_within(host->shift_ns, SHIFT_MAX_NS) && host->events <= SNAPSHOT_HOST_EVENTS_MAX;
}

/* It goes into answers as it is. */
static bool is_sound_event(const char *event)
{
    struct text text = text_of(event);
    if (text.size > WITNESS_JSON_BYTES_MAX) {
        return false;
    }
    struct json_tree *tree = json_tree_new(WITNESS_JSON_BYTES_MAX);
    struct error ignored;
    bool is_json = json_tree_read(tree, text, &ignored) != NULL;
    json_tree_free(tree);
    return is_json;
}

static bool is_sound(const Tailrace__KeptSnapshot *kept)
{
    for (size_t i = 0; i < kept->n_hosts; i++) {
        if (!is_sound_host(kept->hosts[i]) ||
            (i > 0 && strcmp(kept->hosts[i - 1]->name, kept->hosts[i]->name) >= 0)) {
            return false;
        }
    }
    return kept->id != 0 && kept->n_hosts / 2 <= ALBUM_HOSTS_MAX &&
           is_within(kept->taken_ns, TIME_MAX_NS) && is_within(kept->fired_ns, TIME_MAX_NS) &&
           is_within(kept->from_ns, TIME_MAX_NS) && is_within(kept->to_ns, TIME_MAX_NS) &&
           text_of(kept->where).size <= PLAN_WHERE_BYTES_MAX &&
           (kept->event == NULL || is_sound_event(kept->event));
}

struct snapshot *hearsay_unpack(GBytes *item)
{
    Tailrace__SharedSnapshot *shared =
        message_from_bytes(&tailrace__shared_snapshot__descriptor, item);
    struct snapshot *snapshot = NULL;
    if (shared != NULL && is_sound(shared->snapshot)) {
        snapshot = snapshot_new(g_steal_pointer(&shared->snapshot));
        snapshot->server = shared->server;
    }
    message_free(shared);
    return snapshot;
}

/* Merging. Each order is total, so that all servers come to the same. */

static bool has_come_further(const snapshot_host *one, const snapshot_host *other)
{
    static const int64_t stages[] = {
        [KEPT(ANSWER__AWAITED)] = 0, [KEPT(ANSWER__UNSUPPORTED)] = 1, [KEPT(ANSWER__ANSWERED)] = 2};
    const int64_t pairs[][2] = {
        {stages[one->answer], stages[other->answer]},
        {one->shift_ns != 0, other->shift_ns != 0},
        {(int64_t)one->events, (int64_t)other->events},
        {other->complete_from_ns, one->complete_from_ns},
        {one->shift_ns, other->shift_ns},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        if (pairs[i][0] != pairs[i][1]) {
            return pairs[i][0] > pairs[i][1];
        }
    }
    return false;
}

static void merge_host(snapshot_host *own, const snapshot_host *heard)
{
    if (own != NULL && has_come_further(heard, own)) {
        own->answer = heard->answer;
        MESSAGE_SET(own, shift_ns, heard->shift_ns);
        MESSAGE_SET(own, complete_from_ns, heard->complete_from_ns);
        MESSAGE_SET(own, events, heard->events);
    }
}

static int webhook_stage(Tailrace__KeptSnapshot__Webhook state, const char *failure)
{
    if (state == KEPT(WEBHOOK__FAILED)) {
        return g_strcmp0(failure, WEBHOOK_STOPPED) == 0 ? 1 : 2;
    }
    return state == KEPT(WEBHOOK__DELIVERED) ? 3 : 0;
}

static void merge_webhook(Tailrace__KeptSnapshot *kept, const Tailrace__SharedAnswers *answers)
{
    if (webhook_stage(answers->webhook, answers->webhook_error) >
        webhook_stage(kept->webhook, kept->webhook_error)) {
        kept->webhook = answers->webhook;
        g_free(kept->webhook_error);
        /* A key's last outcome stands beside the error of any earlier one. */
        bool has_failed = kept->webhook == KEPT(WEBHOOK__FAILED);
        kept->webhook_error = has_failed ? g_strdup(answers->webhook_error) : NULL;
    }
}

static void merge_hosts(struct album *album, struct snapshot *snapshot,
                        const Tailrace__SharedAnswers *answers,
                        void (*joined)(void *context, const char *host), void *context)
{
    g_autoptr(GHashTable) strangers = g_hash_table_new(hash_str, g_str_equal);
    for (size_t i = 0; i < answers->n_hosts; i++) {
        if (snapshot_find_host(snapshot, answers->hosts[i]->name) == NULL) {
            g_hash_table_add(strangers, answers->hosts[i]->name);
        }
    }
    guint count = 0;
    g_autofree const char **names =
        (const char **)g_hash_table_get_keys_as_array(strangers, &count);
    if (count > 0 && !album_add_hosts(album, snapshot, names, count)) {
        count = 0;
    }
    for (size_t i = 0; i < answers->n_hosts; i++) {
        merge_host(snapshot_find_host(snapshot, answers->hosts[i]->name), answers->hosts[i]);
    }
    for (size_t i = 0; i < count; i++) {
        joined(context, names[i]);
    }
}

bool hearsay_merge(struct album *album, struct snapshot *snapshot, GBytes *value,
                   void (*joined)(void *context, const char *host), void *context)
{
    Tailrace__SharedAnswers *answers =
        message_from_bytes(&tailrace__shared_answers__descriptor, value);
    bool is_readable = answers != NULL && answers->version <= SHARED_VERSION;
    for (size_t i = 0; is_readable && i < answers->n_hosts; i++) {
        is_readable = is_sound_host(answers->hosts[i]);
    }
    if (is_readable) {
        merge_hosts(album, snapshot, answers, joined, context);
        merge_webhook(snapshot->kept, answers);
    }
    message_free(answers);
    return is_readable;
}
