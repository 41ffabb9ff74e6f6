#include "server/cluster/nats/jetstream.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/timestamp.h"
#include "common/formats/json_tree.h"

#include <inttypes.h>

#define API "$JS.API."
/* Replicas hold an election after 4 s without their leader, at the soonest. */
#define LEAD_NS (7 * NS_PER_SECOND / 2)
#define HEARTBEAT_NS NS_PER_SECOND
#define UNUSED_NS (5 * NS_PER_SECOND)
#define NEXT_TRY_NS (200 * NS_PER_MS)

enum {
    ANSWER_NODES_MAX = 4096,
    PAYLOAD_BYTES_MIN = 1 << 20,
    /* So many deletions are under way at once. More would hold up other servers' requests. */
    DELETIONS_MAX = 256,
    CONSUMER_TRIES_MAX = 24,
    RETIRED_MAX = 1024, /* It is reached only while no messages come. */
};

bool jetstream_open(struct jetstream *jetstream, const struct nats_options *options,
                    struct error *err)
{
    g_mutex_init(&jetstream->lock);
    jetstream->connection = connection_open(options, err);
    if (jetstream->connection == NULL) {
        return false;
    }
    int64_t payload_bytes = natsConnection_GetMaxPayload(jetstream->connection);
    if (payload_bytes < PAYLOAD_BYTES_MIN) {
        return error_set(err, ERROR_INVALID,
                         "NATS has a max_payload of %" PRId64 " bytes; it must be at least 1MB",
                         payload_bytes);
    }
    jsOptions settings;
    jsOptions_Init(&settings);
    settings.Wait = JETSTREAM_WAIT_MS;
    natsStatus status = natsConnection_JetStream(&jetstream->js, jetstream->connection, &settings);
    return status == NATS_OK ||
           error_set(err, ERROR_IO, "cannot use JetStream: %s", natsStatus_GetText(status));
}

void jetstream_cancel(struct jetstream *jetstream)
{
    connection_cancel(jetstream->connection);
}

struct retired {
    natsSubscription *subscription;
    uint64_t received; /* What the connection had, when this ended. */
};

static void free_retired(void *item)
{
    natsSubscription_Destroy(((struct retired *)item)->subscription);
    g_free(item);
}

static uint64_t count_received(const struct jetstream *jetstream)
{
    natsStatistics *statistics = NULL;
    uint64_t received = 0;
    if (natsStatistics_Create(&statistics) == NATS_OK &&
        natsConnection_GetStats(jetstream->connection, statistics) == NATS_OK) {
        (void)natsStatistics_GetCounts(statistics, &received, NULL, NULL, NULL, NULL);
    }
    natsStatistics_Destroy(statistics);
    return received;
}

/* The reading thread of libnats 3.4 uses a message's subscription without holding it. It has let
 * go once it counts another message. */
void jetstream_unsubscribe(struct jetstream *jetstream, natsSubscription *subscription)
{
    if (subscription == NULL) {
        return;
    }
    (void)natsSubscription_Unsubscribe(subscription);
    struct retired own = {subscription, count_received(jetstream)};
    GQueue due = G_QUEUE_INIT;
    g_mutex_lock(&jetstream->lock);
    for (const struct retired *oldest;
         (oldest = g_queue_peek_head(&jetstream->retired)) != NULL &&
         (oldest->received < own.received || jetstream->retired.length >= RETIRED_MAX);) {
        g_queue_push_tail(&due, g_queue_pop_head(&jetstream->retired));
    }
    g_queue_push_tail(&jetstream->retired, g_memdup2(&own, sizeof own));
    g_mutex_unlock(&jetstream->lock);
    g_queue_clear_full(&due, free_retired);
}

void jetstream_close(struct jetstream *jetstream)
{
    jetstream_cancel(jetstream);
    g_queue_clear_full(&jetstream->retired, free_retired);
    g_mutex_clear(&jetstream->lock);
    jsCtx_Destroy(jetstream->js);
    connection_close(jetstream->connection);
    *jetstream = (struct jetstream){0};
}

bool jetstream_fail(const struct jetstream *jetstream, natsStatus status, const char *stream,
                    struct error *err)
{
    if (natsConnection_Status(jetstream->connection) != NATS_CONN_STATUS_CONNECTED) {
        return error_set(err, ERROR_BUSY, "no NATS node is within reach");
    }
    if (status == NATS_TIMEOUT || status == NATS_NO_RESPONDERS) {
        return error_set(err, ERROR_BUSY,
                         "NATS does not answer for the stream '%s'; it may have no quorum%s",
                         stream, status == NATS_NO_RESPONDERS ? ", or JetStream may be off" : "");
    }
    /* The library puts its own file and line in front. */
    const char *cause = nats_GetLastError(NULL);
    const char *place_end = cause == NULL ? NULL : strstr(cause, "): ");
    cause = place_end != NULL ? place_end + strlen("): ") : natsStatus_GetText(status);
    return error_set(err, ERROR_BUSY, "NATS says of the stream '%s': %s", stream, cause);
}

static bool is_for_good(jsErrCode code)
{
    return code == JSStreamReplicasNotSupportedErr || code == JSStorageResourcesExceededErr ||
           code == JSNotEnabledForAccountErr || code == JSStreamSubjectOverlapErr;
}

bool jetstream_add_stream(struct jetstream *jetstream, const struct stream_settings *settings,
                          struct error *err)
{
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = settings->name;
    config.Subjects = (const char *[]){settings->subject};
    config.SubjectsLen = 1;
    config.Replicas = (int64_t)settings->replicas;
    config.MaxBytes = settings->bytes_max;
    config.MaxMsgsPerSubject = settings->keeps_last_only ? 1 : -1;
    config.Storage = js_FileStorage;
    config.Discard = js_DiscardNew;
    config.DenyPurge = true; /* See jetstream_delete(). */
    jsErrCode code = 0;
    natsStatus status = js_AddStream(NULL, jetstream->js, &config, NULL, &code);
    if (status == NATS_OK) {
        return true;
    }
    if (code == JSStreamNameExistErr) {
        return error_set(err, ERROR_BUSY,
                         "the stream '%s' is there already, with other settings; give the same "
                         "--replicas, --partitions and --stream-size, or delete it",
                         settings->name);
    }
    jetstream_fail(jetstream, status, settings->name, err);
    err->code = is_for_good(code) ? ERROR_INVALID : ERROR_BUSY;
    return error_prefix(err, "cannot make a stream with these --replicas and --stream-size");
}

/* Answers. */

static int64_t integer_of(const struct json_node *node)
{
    struct error ignored;
    int64_t integer = 0;
    return node != NULL && json_node_integer(node, &integer, &ignored) ? integer : 0;
}

static const char *string_of(const struct json_node *node)
{
    return node != NULL && node->type == JSON_STRING ? node->text.data : "";
}

/* Sets `*code` if JetStream has refused. */
static const struct json_node *read_answer(struct json_tree *tree, natsMsg *answer, int64_t *code,
                                           struct error *err)
{
    *code = 0;
    if (natsMsg_IsNoResponders(answer)) {
        error_set(err, ERROR_BUSY, "JetStream has no leader for it");
        return NULL;
    }
    struct text source = {natsMsg_GetData(answer), natsMsg_GetDataLength(answer)};
    const struct json_node *root = json_tree_read(tree, source, err);
    const struct json_node *refusal = json_node_member(root, "error");
    if (root == NULL) {
        error_set(err, ERROR_BUSY, "JetStream's answer is not JSON");
    } else if (refusal != NULL) {
        *code = integer_of(json_node_member(refusal, "err_code"));
        error_set(err, *code == JSStreamNotFoundErr ? ERROR_NOT_FOUND : ERROR_BUSY, "%s",
                  string_of(json_node_member(refusal, "description")));
    }
    return refusal == NULL ? root : NULL;
}

bool jetstream_read_ack(natsMsg *ack, uint64_t *sequence, struct error *err)
{
    struct json_tree *tree = json_tree_new(ANSWER_NODES_MAX);
    int64_t code = 0;
    const struct json_node *root = read_answer(tree, ack, &code, err);
    *sequence = (uint64_t)integer_of(json_node_member(root, "seq"));
    json_tree_free(tree);
    return root != NULL;
}

/* Many requests at once, whose answers come to INBOX.NUMBER. */
struct round {
    struct jetstream *jetstream;
    natsInbox *inbox;
    natsSubscription *answers;
    struct json_tree *tree;
    natsStatus status;
    int64_t begun_ns;
};

static struct round round_begin(struct jetstream *jetstream)
{
    struct round round = {jetstream, .tree = json_tree_new(ANSWER_NODES_MAX),
                          .begun_ns = clock_steady_ns()};
    round.status = natsInbox_Create(&round.inbox);
    if (round.status == NATS_OK) {
        g_autofree char *subject = g_strconcat(round.inbox, ".*", NULL);
        round.status = natsConnection_SubscribeSync(&round.answers, jetstream->connection, subject);
    }
    return round;
}

static void round_ask(struct round *round, size_t number, const char *subject, const char *request)
{
    if (round->status == NATS_OK) {
        g_autofree char *reply = g_strdup_printf("%s.%zu", round->inbox, number);
        round->status = natsConnection_PublishRequestString(round->jetstream->connection, subject,
                                                            reply, request);
    }
}

/* NULL once the round has failed. The caller destroys it. */
static natsMsg *round_next(struct round *round, int64_t deadline_ns, size_t *number)
{
    natsMsg *answer = NULL;
    if (round->status == NATS_OK) {
        int64_t wait_ms = MAX((deadline_ns - clock_steady_ns()) / NS_PER_MS, 1);
        round->status = natsSubscription_NextMsg(&answer, round->answers, wait_ms);
    }
    if (round->status != NATS_OK) {
        return NULL;
    }
    *number = g_ascii_strtoull(strrchr(natsMsg_GetSubject(answer), '.') + 1, NULL, 10);
    return answer;
}

static void round_end(struct round *round)
{
    jetstream_unsubscribe(round->jetstream, round->answers);
    natsInbox_Destroy(round->inbox);
    json_tree_free(round->tree);
}

static int compare_times(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* How long ago the node that answers last heard from a majority, as their leader; or INT64_MAX.
 * Others answer too, with what may be stale: a leader that is cut off, and any replica while there
 * is none or it has just started. Each lists the replicas but itself. */
static int64_t read_quorum_age_ns(const struct json_node *cluster)
{
    const struct json_node *others = json_node_member(cluster, "replicas");
    const char *leader = string_of(json_node_member(cluster, "leader"));
    g_autoptr(GArray) ages = g_array_new(FALSE, FALSE, sizeof(int64_t));
    for (const struct json_node *other = NULL;
         others != NULL && (other = json_node_next(others, other)) != NULL;) {
        if (strcmp(string_of(json_node_member(other, "name")), leader) == 0) {
            return INT64_MAX;
        }
        int64_t age_ns = integer_of(json_node_member(other, "active"));
        age_ns = age_ns > 0 ? age_ns : INT64_MAX; /* It has never been heard from. */
        g_array_append_val(ages, age_ns);
    }
    g_array_sort(ages, compare_times);
    return leader[0] == '\0' || ages->len == 0 ? INT64_MAX
                                               : g_array_index(ages, int64_t, (ages->len - 1) / 2);
}

/* Returns whether no better answer can come. */
static bool read_state(struct round *round, natsMsg *answer, const char *stream,
                       struct stream_state *state)
{
    int64_t code = 0;
    const struct json_node *info = read_answer(round->tree, answer, &code, &state->err);
    if (info == NULL) {
        error_prefix(&state->err, "NATS says of the stream '%s'", stream);
        return state->err.code == ERROR_NOT_FOUND;
    }
    const struct json_node *config = json_node_member(info, "config");
    const struct json_node *cluster = json_node_member(info, "cluster");
    bool is_alone = integer_of(json_node_member(config, "num_replicas")) <= 1;
    int64_t age_ns = is_alone ? 0 : read_quorum_age_ns(cluster);
    if (age_ns >= LEAD_NS) {
        return error_set(&state->err, ERROR_BUSY,
                         "the stream '%s' has no leader; NATS may have no quorum", stream);
    }
    *state = (struct stream_state){
        .first_sequence =
            (uint64_t)integer_of(json_node_member(json_node_member(info, "state"), "first_seq")),
        .last_sequence =
            (uint64_t)integer_of(json_node_member(json_node_member(info, "state"), "last_seq")),
        .bytes_max = integer_of(json_node_member(config, "max_bytes")),
        .leads_until_ns = is_alone ? INT64_MAX : round->begun_ns - age_ns + LEAD_NS,
    };
    struct error no_message;
    (void)timestamp_parse_rfc3339(
        string_of(json_node_member(json_node_member(info, "state"), "first_ts")), &state->first_ns,
        &no_message);
    g_strlcpy(state->leader, is_alone ? "" : string_of(json_node_member(cluster, "leader")),
              sizeof state->leader);
    return true;
}

void jetstream_ask_states(struct jetstream *jetstream, const char *const *streams, size_t count,
                          int64_t wait_ms, struct stream_state *states)
{
    int64_t deadline_ns = clock_steady_ns() + wait_ms * NS_PER_MS;
    struct round round = round_begin(jetstream);
    for (size_t i = 0; i < count; i++) {
        states[i] = (struct stream_state){0};
        g_autofree char *subject = g_strconcat(API "STREAM.INFO.", streams[i], NULL);
        round_ask(&round, i, subject, "");
    }
    bool is_final[JETSTREAM_ASKED_MAX] = {0};
    size_t number = 0;
    natsMsg *answer = NULL;
    for (size_t left = count; left > 0 && (answer = round_next(&round, deadline_ns, &number));) {
        if (number < count && !is_final[number]) {
            is_final[number] = read_state(&round, answer, streams[number], &states[number]);
            left -= is_final[number];
        }
        natsMsg_Destroy(answer);
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_final[i] && states[i].err.code == ERROR_NONE) {
            jetstream_fail(jetstream, round.status, streams[i], &states[i].err);
        }
    }
    round_end(&round);
}

bool jetstream_ask_state(struct jetstream *jetstream, const char *stream,
                         struct stream_state *state, struct error *err)
{
    jetstream_ask_states(jetstream, &stream, 1, JETSTREAM_WAIT_MS, state);
    return state->err.code == ERROR_NONE || error_set(err, ERROR_BUSY, "%s", state->err.message);
}

static char *push_subject(const struct round *round, size_t number)
{
    return g_strdup_printf("%s.push.%zu", round->inbox, number);
}

static void ask_for_consumer(struct round *round, size_t number, const char *stream, uint64_t first)
{
    g_autofree char *subject = g_strconcat(API "CONSUMER.CREATE.", stream, NULL);
    g_autofree char *pushed = push_subject(round, number);
    g_autoptr(GString) request = g_string_new(NULL);
    struct json *json = json_new(request);
    json_open_object(json, NULL);
    json_string(json, "stream_name", stream);
    json_open_object(json, "config");
    json_string(json, "deliver_subject", pushed);
    json_string(json, "deliver_policy", "by_start_sequence");
    json_int(json, "opt_start_seq", (int64_t)first);
    json_string(json, "ack_policy", "none");
    json_bool(json, "flow_control", true);
    json_int(json, "idle_heartbeat", HEARTBEAT_NS);
    json_int(json, "inactive_threshold", UNUSED_NS);
    json_int(json, "num_replicas", 1);
    json_bool(json, "mem_storage", true);
    json_close_object(json);
    json_close_object(json);
    json_free(json);
    round_ask(round, number, subject, request->str);
}

/* JetStream picks a replica at random, also a dead one. So this asks again until it is the leader,
 * and leaves the other consumers to expire. */
char *jetstream_add_consumer(struct jetstream *jetstream, const char *stream, const char *leader,
                             uint64_t first, struct error *err)
{
    struct round round = round_begin(jetstream);
    int64_t deadline_ns = round.begun_ns + JETSTREAM_WAIT_MS * NS_PER_MS;
    int64_t patience_ns = NEXT_TRY_NS;
    char *subject = NULL;
    bool is_refused = false;
    for (size_t tries = 0; subject == NULL && !is_refused && tries < CONSUMER_TRIES_MAX &&
                           round.status == NATS_OK && clock_steady_ns() < deadline_ns;
         tries++) {
        ask_for_consumer(&round, tries, stream, first);
        size_t number = 0;
        natsMsg *answer = round_next(&round, clock_steady_ns() + patience_ns, &number);
        if (round.status == NATS_TIMEOUT) {
            round.status = NATS_OK;
            patience_ns += NEXT_TRY_NS; /* JetStream may just be busy. */
        }
        int64_t code = 0;
        const struct json_node *info =
            answer == NULL ? NULL : read_answer(round.tree, answer, &code, err);
        is_refused = answer != NULL && info == NULL;
        const char *node = string_of(json_node_member(json_node_member(info, "cluster"), "leader"));
        if (info != NULL && (leader[0] == '\0' || strcmp(node, leader) == 0)) {
            subject = push_subject(&round, number);
        }
        natsMsg_Destroy(answer);
    }
    if (is_refused) {
        error_prefix(err, "NATS says of the stream '%s'", stream);
    } else if (subject == NULL) {
        jetstream_fail(jetstream, round.status == NATS_OK ? NATS_TIMEOUT : round.status, stream,
                       err);
    }
    round_end(&round);
    return subject;
}

static bool await_deletion(struct round *round, const char *stream, struct error *err)
{
    size_t number = 0;
    natsMsg *answer = round_next(round, clock_steady_ns() + JETSTREAM_WAIT_MS * NS_PER_MS, &number);
    if (answer == NULL) {
        return jetstream_fail(round->jetstream, round->status, stream, err);
    }
    int64_t code = 0;
    bool is_gone = read_answer(round->tree, answer, &code, err) != NULL ||
                   code == JSSequenceNotFoundErr ||
                   (code == JSStreamMsgDeleteFailed && strstr(err->message, "no message found"));
    natsMsg_Destroy(answer);
    return is_gone || error_prefix(err, "NATS says of the stream '%s'", stream);
}

bool jetstream_delete(struct jetstream *jetstream, const char *stream, uint64_t first,
                      uint64_t last, struct error *err)
{
    struct round round = round_begin(jetstream);
    g_autofree char *subject = g_strconcat(API "STREAM.MSG.DELETE.", stream, NULL);
    bool done = true;
    uint64_t next = first;
    for (uint64_t answered = first; done && answered <= last; answered++) {
        for (; next <= last && next - answered < DELETIONS_MAX; next++) {
            g_autofree char *request =
                g_strdup_printf("{\"seq\":%" PRIu64 ",\"no_erase\":true}", next);
            round_ask(&round, 0, subject, request);
        }
        done = await_deletion(&round, stream, err);
    }
    round_end(&round);
    return done;
}
