/* An input is four values of proto/shared.proto: a snapshot, two of answers, and one of hosts. */
#include "common/formats/json_tree.h"
#include "server/control/hearsay.h"
#include "server/ingest/rosters.h"
#include "server/shared/entry.h"
#include "tests/fuzz/fuzz.h"

enum {
    NODES_MAX = 1 << 20
};

static GBytes *take_value(struct text *input)
{
    struct text part = fuzz_take_part(input);
    return g_bytes_new(part.data, part.size);
}

static void require_json(const GString *text)
{
    struct json_tree *tree = json_tree_new(NODES_MAX);
    struct error err;
    bool is_read = json_tree_read(tree, (struct text){text->str, text->len}, &err) != NULL;
    /* An event may itself be nested as deeply as the reader goes. */
    REQUIRE_OK(is_read || err.code == ERROR_LIMIT, err);
    json_tree_free(tree);
}

static void require_expected(void *snapshot, const char *host)
{
    REQUIRE(snapshot_find_host(snapshot, host) != NULL);
}

static bool find_link(const void *context G_GNUC_UNUSED, const char *host, struct presence *link)
{
    *link = (struct presence){FUZZ_NOW_NS, FUZZ_NOW_NS};
    return host[0] < 'n';
}

/* Its hosts' entries, as they would be written. NULL if it is refused. */
static GBytes *merge(GBytes *item, GBytes *first, GBytes *second)
{
    struct snapshot *snapshot = hearsay_unpack(item);
    if (snapshot == NULL) {
        return NULL;
    }
    struct album album;
    album_init(&album);
    album_add(&album, snapshot, NULL);
    hearsay_merge(&album, snapshot, first, require_expected, snapshot);
    hearsay_merge(&album, snapshot, second, require_expected, snapshot);
    REQUIRE(album.hosts == snapshot->kept->n_hosts);
    snapshot_is_still_ordered(snapshot, FUZZ_NOW_NS);

    g_autoptr(GString) text = g_string_new(NULL);
    struct json *json = json_new(text);
    snapshot_write(snapshot, (struct snapshot_moment){FUZZ_NOW_NS, find_link, NULL}, json);
    json_free(json);
    require_json(text);

    Tailrace__SharedAnswers merged = TAILRACE__SHARED_ANSWERS__INIT;
    merged.n_hosts = snapshot->kept->n_hosts;
    merged.hosts = snapshot->kept->hosts;
    GBytes *hosts = message_to_bytes(&merged.base);
    album_clear(&album);
    return hosts;
}

static void read_hosts(GBytes *value)
{
    Tailrace__SharedHosts *page = entries_unpack(value);
    for (size_t i = 0; page != NULL && i < page->n_hosts; i++) {
        const host_entry *entry = page->hosts[i];
        REQUIRE(entry_compare(entry, page->hosts[0]) == -entry_compare(page->hosts[0], entry));
        g_autoptr(GString) text = g_string_new(NULL);
        struct json *json = json_new(text);
        json_open_object(json, NULL);
        if (entry->reach != NULL) {
            orders_write_reach(json, entry->reach, FUZZ_NOW_NS);
        }
        json_open_array(json, "processes");
        rosters_write_packed(entry->roster, json);
        json_close_array(json);
        json_close_object(json);
        json_free(json);
        require_json(text);
    }
    message_free(page);
}

FUZZ_TARGET(shared)
{
    g_autoptr(GBytes) item = take_value(&input);
    g_autoptr(GBytes) one = take_value(&input);
    g_autoptr(GBytes) other = take_value(&input);
    g_autoptr(GBytes) hosts = take_value(&input);
    g_autoptr(GBytes) merged = merge(item, one, other);
    g_autoptr(GBytes) reversed = merge(item, other, one);
    REQUIRE(merged == NULL || g_bytes_equal(merged, reversed));
    read_hosts(hosts);
}
