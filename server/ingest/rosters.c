#include "server/ingest/rosters.h"

#include <inttypes.h>

enum {
    KEPT_BYTES_MAX = 32 << 20
};

struct roster {
    const void *link;
    GString *objects; /* In JSON, each followed by a comma. */
    uint64_t unlisted;
};

struct rosters {
    GHashTable *by_host; /* Arrays of struct roster. */
    size_t kept_bytes;
};

struct rosters *rosters_new(void)
{
    struct rosters *rosters = g_new0(struct rosters, 1);
    rosters->by_host =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    return rosters;
}

void rosters_free(struct rosters *rosters)
{
    g_hash_table_unref(rosters->by_host);
    g_free(rosters);
}

static void clear_roster(void *roster)
{
    g_string_free(((struct roster *)roster)->objects, true);
}

static void append_process(GString *out, const Tailrace__ProfiledProcess *process)
{
    g_autofree char *id = g_strdup_printf("%016" PRIx64, process->id);
    struct json *json = json_new(out);
    json_open_object(json, NULL);
    json_string(json, "id", id);
    json_int(json, "pid", process->pid);
    json_string(json, "service", process->service != NULL ? process->service : "");
    profilers_write_json(json, process->profilers, process->n_profilers);
    json_close_object(json);
    json_free(json);
    g_string_append_c(out, ',');
}

static void add(struct rosters *rosters, GArray *of_host, const void *link,
                const Tailrace__Roster *list)
{
    struct roster roster = {link, g_string_new(NULL), list->unlisted};
    for (size_t i = 0; i < list->n_processes; i++) {
        append_process(roster.objects, list->processes[i]);
    }
    if (rosters->kept_bytes + roster.objects->len > KEPT_BYTES_MAX) {
        clear_roster(&roster);
        roster = (struct roster){link, g_string_new(NULL), roster.unlisted + list->n_processes};
    }
    rosters->kept_bytes += roster.objects->len;
    g_array_append_val(of_host, roster);
}

void rosters_set(struct rosters *rosters, const char *host, const void *link,
                 const Tailrace__Roster *list)
{
    GArray *of_host = g_hash_table_lookup(rosters->by_host, host);
    if (of_host == NULL) {
        of_host = g_array_new(false, false, sizeof(struct roster));
        g_array_set_clear_func(of_host, clear_roster);
        g_hash_table_insert(rosters->by_host, g_strdup(host), of_host);
    }
    for (guint i = 0; i < of_host->len; i++) {
        const struct roster *roster = &g_array_index(of_host, struct roster, i);
        if (roster->link == link) {
            rosters->kept_bytes -= roster->objects->len;
            g_array_remove_index(of_host, i);
            break;
        }
    }
    if (list != NULL) {
        add(rosters, of_host, link, list);
    }
    if (of_host->len == 0) {
        g_hash_table_remove(rosters->by_host, host);
    }
}

void rosters_write_json(const struct rosters *rosters, const char *host, struct json *json)
{
    const GArray *of_host = g_hash_table_lookup(rosters->by_host, host);
    uint64_t unlisted = 0;
    json_open_array(json, "processes");
    for (guint i = 0; of_host != NULL && i < of_host->len; i++) {
        const struct roster *roster = &g_array_index(of_host, struct roster, i);
        if (roster->objects->len > 0) {
            json_raw(json, NULL, (struct text){roster->objects->str, roster->objects->len - 1});
        }
        unlisted += roster->unlisted;
    }
    json_close_array(json);
    if (unlisted > 0) {
        json_int(json, "unlisted_processes", (int64_t)unlisted);
    }
}
