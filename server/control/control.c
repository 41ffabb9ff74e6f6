#include "server/control/state.h"

static void adopt_definitions(void *context)
{
    struct control *control = context;
    g_autoptr(GPtrArray) recordings = definitions_list(control->recordings.definitions);
    g_autoptr(GPtrArray) triggers = definitions_list(control->triggers.definitions);
    plan_adopt(&control->plan, recordings, triggers);
    peers_wake(control);
}

/* On the worker, so the plan has changed before the request is answered. */
static void on_redefined(void *context)
{
    struct control *control = context;
    mailbox_post(control->options.mailbox, &control->adopt);
}

static void write_fired(void *context G_GNUC_UNUSED, struct json *json)
{
    json_open_object(json, "fired");
    json_close_object(json);
}

static bool open_definitions(struct control *control, const struct definition_kind *kind,
                             struct definition_routes *routes, struct error *err)
{
    routes->workers = control->options.workers;
    routes->definitions =
        definitions_open(kind, control->options.store, on_redefined, control, err);
    return routes->definitions != NULL;
}

struct control *control_start(const struct control_options *options, struct error *err)
{
    struct control *control = g_new0(struct control, 1);
    control->options = *options;
    control->adopt = (struct task){.run = adopt_definitions, .context = control};
    control->triggers =
        (struct definition_routes){.write_more = write_fired, .more_context = control};
    if (!open_definitions(control, &recording_kind, &control->recordings, err) ||
        !open_definitions(control, &trigger_kind, &control->triggers, err)) {
        control_free(control);
        return NULL;
    }
    adopt_definitions(control);
    return control;
}

void control_free(struct control *control)
{
    if (control != NULL) {
        plan_clear(&control->plan);
        definitions_free(control->recordings.definitions);
        definitions_free(control->triggers.definitions);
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
