#include "server/ingest/rosters.h"

#include "common/base/hash.h"
#include "proto/message.h"

#include <inttypes.h>

enum {
    KEPT_BYTES_MAX = 32 << 20,
    UNPACKED_BYTES_MAX = 16 << 20,
};

struct roster {
    const void *link;
    GString *objects; /* In JSON, each followed by a comma. */
    uint64_t unlisted;
    /* If they are shared: */
    GByteArray *packed; /* The same processes, as a Roster. */
    size_t count;
    guint outline;
};

struct rosters {
    GHashTable *by_host; /* Arrays of struct roster. */
    size_t kept_bytes;
    bool are_shared;
};

struct rosters *rosters_new(bool are_shared)
{
    struct rosters *rosters = g_new0(struct rosters, 1);
    rosters->are_shared = are_shared;
    rosters->by_host =
        g_hash_table_new_full(hash_str, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    return rosters;
}

void rosters_free(struct rosters *rosters)
{
    g_hash_table_unref(rosters->by_host);
    g_free(rosters);
}

static void clear_roster(void *item)
{
    struct roster *roster = item;
    g_string_free(roster->objects, true);
    g_clear_pointer(&roster->packed, g_byte_array_unref);
}

static void write_process(struct json *json, const Tailrace__ProfiledProcess *process)
{
    g_autofree char *id = g_strdup_printf("%016" PRIx64, process->id);
    json_open_object(json, NULL);
    json_string(json, "id", id);
    json_int(json, "pid", process->pid);
    json_string(json, "service", process->service != NULL ? process->service : "");
    profilers_write_json(json, process->profilers, process->n_profilers);
    json_close_object(json);
}

static void append_process(GString *out, const Tailrace__ProfiledProcess *process)
{
    struct json *json = json_new(out);
    write_process(json, process);
    json_free(json);
    g_string_append_c(out, ',');
}

/* A hash of all but the counts. */
static guint find_outline(const Tailrace__Roster *list)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%u", list->unlisted);
    for (size_t i = 0; i < list->n_processes; i++) {
        const Tailrace__ProfiledProcess *process = list->processes[i];
        g_string_append_printf(text, " %" PRIx64 " %" PRId64 " %s", process->id, process->pid,
                               process->service != NULL ? process->service : "");
        for (size_t k = 0; k < process->n_profilers; k++) {
            const Tailrace__Profiler *profiler = process->profilers[k];
            g_string_append_printf(
                text, " %s %s %" PRId64, profiler->name != NULL ? profiler->name : "",
                profiler->state != NULL ? profiler->state : "", profiler->interval_ns);
        }
    }
    return hash_bytes(text->str, text->len);
}

static size_t roster_bytes(const struct roster *roster)
{
    return MAX(roster->objects->len, roster->packed != NULL ? roster->packed->len : 0);
}

/* Returns its outline. */
static guint add(struct rosters *rosters, GArray *of_host, const void *link,
                 const Tailrace__Roster *list)
{
    struct roster roster = {link, g_string_new(NULL), .unlisted = list->unlisted};
    for (size_t i = 0; i < list->n_processes; i++) {
        append_process(roster.objects, list->processes[i]);
    }
    if (rosters->are_shared) {
        Tailrace__Roster listed = TAILRACE__ROSTER__INIT;
        listed.n_processes = roster.count = list->n_processes;
        listed.processes = list->processes;
        roster.packed = g_byte_array_new();
        message_append(roster.packed, &listed.base);
    }
    if (rosters->kept_bytes + roster_bytes(&roster) > KEPT_BYTES_MAX) {
        clear_roster(&roster);
        roster = (struct roster){link, g_string_new(NULL),
                                 .unlisted = roster.unlisted + list->n_processes};
    }
    roster.outline = rosters->are_shared ? find_outline(list) : 0;
    rosters->kept_bytes += roster_bytes(&roster);
    g_array_append_val(of_host, roster);
    return roster.outline;
}

bool rosters_set(struct rosters *rosters, const char *host, const void *link,
                 const Tailrace__Roster *list)
{
    GArray *of_host = g_hash_table_lookup(rosters->by_host, host);
    if (of_host == NULL) {
        of_host = g_array_new(false, false, sizeof(struct roster));
        g_array_set_clear_func(of_host, clear_roster);
        g_hash_table_insert(rosters->by_host, g_strdup(host), of_host);
    }
    guint old_outline = 0;
    for (guint i = 0; i < of_host->len; i++) {
        const struct roster *roster = &g_array_index(of_host, struct roster, i);
        if (roster->link == link) {
            old_outline = roster->outline;
            rosters->kept_bytes -= roster_bytes(roster);
            g_array_remove_index(of_host, i);
            break;
        }
    }
    guint outline = list != NULL ? add(rosters, of_host, link, list) : 0;
    if (of_host->len == 0) {
        g_hash_table_remove(rosters->by_host, host);
    }
    return outline != old_outline;
}

/* Joined, rosters read as one. */
void rosters_pack(const struct rosters *rosters, const char *host, size_t bytes_max,
                  GByteArray *out)
{
    const GArray *of_host = g_hash_table_lookup(rosters->by_host, host);
    uint64_t unlisted = 0;
    for (guint i = 0; of_host != NULL && i < of_host->len; i++) {
        const struct roster *roster = &g_array_index(of_host, struct roster, i);
        bool fits = roster->packed != NULL && out->len + roster->packed->len <= bytes_max;
        if (fits) {
            g_byte_array_append(out, roster->packed->data, roster->packed->len);
        }
        unlisted += roster->unlisted + (fits ? 0 : roster->count);
    }
    Tailrace__Roster rest = TAILRACE__ROSTER__INIT;
    MESSAGE_SET(&rest, unlisted, (uint32_t)MIN(unlisted, UINT32_MAX));
    if (rest.has_unlisted) {
        message_append(out, &rest.base);
    }
}

uint64_t rosters_write_json(const struct rosters *rosters, const char *host, struct json *json)
{
    const GArray *of_host = g_hash_table_lookup(rosters->by_host, host);
    uint64_t unlisted = 0;
    for (guint i = 0; of_host != NULL && i < of_host->len; i++) {
        const struct roster *roster = &g_array_index(of_host, struct roster, i);
        if (roster->objects->len > 0) {
            json_raw(json, NULL, (struct text){roster->objects->str, roster->objects->len - 1});
        }
        unlisted += roster->unlisted;
    }
    return unlisted;
}

uint64_t rosters_write_packed(ProtobufCBinaryData packed, struct json *json)
{
    if (packed.len == 0) {
        return 0;
    }
    struct arena *arena = arena_new(UNPACKED_BYTES_MAX);
    const Tailrace__Roster *list =
        message_unpack(arena, &tailrace__roster__descriptor, packed.data, packed.len);
    uint64_t unlisted = list != NULL ? list->unlisted : 0;
    for (size_t i = 0; list != NULL && i < list->n_processes; i++) {
        write_process(json, list->processes[i]);
    }
    arena_free(arena);
    return unlisted;
}
