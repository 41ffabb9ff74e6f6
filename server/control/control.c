#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/http/url.h"
#include "server/control/state.h"

static void adopt_definitions(void *context)
{
    struct control *control = context;
    g_autoptr(GPtrArray) recordings = definitions_list(control->recordings.definitions);
    g_autoptr(GPtrArray) triggers = definitions_list(control->triggers.definitions);
    plan_adopt(&control->plan, recordings, triggers);
    peers_wake(control);
}

/* On another thread, in time for the plan to change before the request is answered. */
static void on_redefined(void *context)
{
    struct control *control = context;
    mailbox_post(control->options.mailbox, &control->adopt);
}

static void write_fired(void *context, struct json *json)
{
    const struct control *control = context;
    json_open_object(json, "fired");
    for (size_t i = 0; i < control->plan.triggers->len; i++) {
        const struct trigger *trigger = control->plan.triggers->pdata[i];
        const struct snapshot *last = album_last_firing(&control->album, trigger->settings.id);
        if (last != NULL) {
            json_time(json, trigger->settings.name, last->kept->fired_ns);
        }
    }
    json_close_object(json);
}

void control_revise(struct control *control, struct snapshot *snapshot, snapshot_host *host)
{
    album_revise(&control->album, snapshot);
    if (control->answers != NULL) {
        answers_note(control->answers, snapshot, host);
    }
    keeper_save(&control->keeper);
}

void control_run(struct control *control, struct errand *errand)
{
    if (control->ledger != NULL) {
        ledger_queue(control->ledger, errand);
    } else {
        errand->run(errand->context);
    }
}

void control_cancel(struct control *control, struct errand *errand)
{
    if (control->ledger != NULL) {
        ledger_cancel(control->ledger, errand);
    }
}

/* Webhooks. */

void control_settle_webhook(struct control *control, struct snapshot *snapshot, const char *failure)
{
    snapshot->kept->webhook = failure == NULL ? KEPT(WEBHOOK__DELIVERED) : KEPT(WEBHOOK__FAILED);
    g_free(snapshot->kept->webhook_error);
    snapshot->kept->webhook_error = g_strdup(failure);
    control_revise(control, snapshot, NULL);
}

static void on_called(void *context, uint64_t id, const char *receiver, const char *failure)
{
    struct control *control = context;
    if (failure == NULL) {
        control->delivered_webhooks++;
        log_info("told the webhook %s of snapshot %s", receiver, snapshot_id_text(id).text);
    } else {
        control->failed_webhooks++;
        log_warn("cannot tell the webhook %s of snapshot %s: %s", receiver,
                 snapshot_id_text(id).text, failure);
    }
    struct snapshot *snapshot = album_find(&control->album, id);
    if (snapshot != NULL) {
        control_settle_webhook(control, snapshot, failure);
    }
}

/* A webhook waits for the save, so that a firing which is sent again after a crash is known. A
 * failing disk does not keep it from being called. */
static void call_webhooks(struct control *control, uint64_t up_to_revision)
{
    for (size_t i = 0; i < control->album.list->len; i++) {
        struct snapshot *snapshot = control->album.list->pdata[i];
        if (snapshot->uncalled != NULL && snapshot->kept->first_revision <= up_to_revision) {
            webhooks_send(control->webhooks, g_steal_pointer(&snapshot->uncalled));
        }
    }
}

static void on_save_tried(void *context)
{
    struct control *control = context;
    call_webhooks(control, control->keeper.tried_revision);
    snapshots_answer_requests(control);
    peers_wake(control);
}

/* Starting and stopping. */

static bool read_public_url(struct control *control, struct error *err)
{
    const char *typed = control->options.public_url;
    if (text_of(typed).size == 0) {
        return true;
    }
    control->public_url = url_read_public(typed, err);
    if (control->public_url == NULL) {
        return false;
    }
    /* Or it would refuse those who follow its links. */
    g_autoptr(GUri) uri = g_uri_parse(control->public_url, G_URI_FLAGS_ENCODED, NULL);
    http_add_own_host(control->options.http, g_uri_get_host(uri));
    return true;
}

static bool open_definitions(struct control *control, const struct definition_kind *kind,
                             struct definition_routes *routes, struct error *err)
{
    routes->changes.workers = control->options.workers;
    routes->barrier = control->options.barrier;
    routes->definitions = definitions_open(kind, control->options.store, err);
    return routes->definitions != NULL;
}

static int64_t find_last_seen_ns(struct store *store)
{
    g_autoptr(GPtrArray) hosts = store_list_hosts(store);
    int64_t last_ns = 0;
    for (size_t i = 0; i < hosts->len; i++) {
        last_ns = MAX(last_ns, ((const struct store_host *)hosts->pdata[i])->seen_ns);
    }
    return last_ns;
}

static bool load_files(struct control *control, struct error *err)
{
    if (!keeper_load(&control->keeper, &control->plan, err)) {
        return false;
    }
    for (size_t i = 0; i < control->album.list->len; i++) {
        struct snapshot *snapshot = control->album.list->pdata[i];
        if (snapshot->kept->webhook == KEPT(WEBHOOK__CALLING)) {
            control_settle_webhook(control, snapshot, WEBHOOK_STOPPED);
        }
    }
    return true;
}

static bool load_shared(struct control *control, struct error *err)
{
    control->answers = control->keeper.answers = answers_start(control, err);
    if (control->answers != NULL) {
        control->ledger = ledger_start(control, err);
    }
    return control->ledger != NULL && ledger_load(control->ledger, err);
}

static bool load(struct control *control, struct error *err)
{
    if (!open_definitions(control, &recording_kind, &control->recordings, err) ||
        !open_definitions(control, &trigger_kind, &control->triggers, err)) {
        return false;
    }
    adopt_definitions(control);
    return store_is_shared(control->options.store) ? load_shared(control, err)
                                                   : load_files(control, err);
}

static void stop_sharing(struct control *control)
{
    ledger_stop(control->ledger);
    answers_stop(control->answers);
    definitions_stop(control->recordings.definitions);
    definitions_stop(control->triggers.definitions);
}

struct control *control_start(const struct control_options *options, struct error *err)
{
    struct control *control = g_new(struct control, 1);
    *control = (struct control){
        .options = *options,
        .started_ns = clock_wall_ns(),
        .stopped_ns = find_last_seen_ns(options->store),
        .triggers = {.write_more = write_fired, .more_context = control},
        .adopt = {.run = adopt_definitions, .context = control},
        .keeper = {options->store, options->workers, &control->album, on_save_tried,
                   .context = control, .is_stopping = true},
        .peers =
            g_hash_table_new_full(hash_str, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref),
    };
    album_init(&control->album);
    if (read_public_url(control, err) && load(control, err)) {
        control->webhooks = webhooks_start(options->mailbox, on_called, control, err);
    }
    if (control->webhooks == NULL) {
        stop_sharing(control);
        mailbox_run(options->mailbox);
        control_free(control);
        return NULL;
    }
    /* Not before, since a save would outlive a start that fails. */
    control->keeper.is_stopping = false;
    definitions_follow(control->recordings.definitions, on_redefined, control);
    definitions_follow(control->triggers.definitions, on_redefined, control);
    return control;
}

void control_stop(struct control *control)
{
    if (control == NULL) {
        return;
    }
    control->keeper.is_stopping = true;
    stop_sharing(control);
    webhooks_stop(control->webhooks);
    mailbox_run(control->options.mailbox);
    call_webhooks(control, UINT64_MAX);
    keeper_finish(&control->keeper);
}

void control_free(struct control *control)
{
    if (control != NULL) {
        webhooks_free(control->webhooks);
        ledger_free(control->ledger);
        answers_free(control->answers);
        album_clear(&control->album);
        plan_clear(&control->plan);
        definitions_free(control->recordings.definitions);
        definitions_free(control->triggers.definitions);
        g_hash_table_unref(control->peers);
        g_free(control->public_url);
        g_free(control);
    }
}

struct definition_routes *control_recordings(struct control *control)
{
    return &control->recordings;
}

struct definition_routes *control_triggers(struct control *control)
{
    return &control->triggers;
}
