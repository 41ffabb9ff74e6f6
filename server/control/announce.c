#include "server/control/announce.h"

#include "common/base/units.h"
#include "proto/orders.h"

/* Chat services find mentions and links in angle brackets, and some in all that is not code. */
static void append_quoted(GString *out, const char *lead, const char *name)
{
    if (name[0] != '\0') {
        g_autofree char *plain = g_strdelimit(g_strdup(name), "<>`", '_');
        g_string_append_printf(out, " %s `", lead);
        text_append_printable(out, text_of(plain));
        g_string_append_c(out, '`');
    }
}

static void write_text(struct json *json, const char *trigger, const struct witness *witness,
                       const char *link)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_append_printf(text, "Tailrace: trigger `%s` fired", trigger);
    append_quoted(text, "for", witness->name);
    if (witness->dur_ns > 0) {
        g_string_append_printf(text, " (%s)", units_format_duration(witness->dur_ns).text);
    }
    append_quoted(text, "in", witness->service);
    append_quoted(text, "on", witness->host);
    g_string_append_printf(text, ": %s", link);
    json_string(json, "text", text->str);
}

char *announce_firing(const Tailrace__KeptSnapshot *snapshot, const struct witness *witness,
                      const char *server_url)
{
    struct snapshot_id_text id = snapshot_id_text(snapshot->id);
    g_autofree char *link = g_strconcat(server_url, "/api/v1/snapshots/", id.text, NULL);
    g_autofree char *dashboard = g_strconcat(server_url, "/#/timeline?snapshot=", id.text, NULL);
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_string(json, "trigger", snapshot->trigger);
    json_string(json, "snapshot", id.text);
    json_string(json, "link", link);
    json_string(json, "dashboard", dashboard);
    json_time(json, "from", snapshot->from_ns);
    json_time(json, "to", snapshot->to_ns);
    if (witness->json != NULL) {
        json_raw(json, "event", text_of(witness->json));
    }
    write_text(json, snapshot->trigger, witness, dashboard);
    json_close_object(json);
    json_free(json);
    return g_string_free(body, FALSE);
}
