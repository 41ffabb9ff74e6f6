#include "common/base/clock.h"
#include "server/shared/bulletin.h"
#include "tests/unit/unit.h"

#define TURN_NS (250 * NS_PER_MS)

/* One server, and the keys that it has written. */
struct scene {
    struct bulletin *bulletin;
    GHashTable *connected;
    GHashTable *keys; /* By number, to struct key. */
    uint64_t writes;
    uint64_t bytes;
    int64_t now_ns;
};

struct key {
    GBytes *value;
    uint64_t revision;
};

static void key_free(void *item)
{
    struct key *key = item;
    g_bytes_unref(key->value);
    g_free(key);
}

static struct scene begin(void)
{
    return (struct scene){bulletin_new(),
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          .keys = g_hash_table_new_full(g_int_hash, g_int_equal, g_free, key_free)};
}

static void end(struct scene *scene)
{
    bulletin_free(scene->bulletin);
    g_hash_table_unref(scene->connected);
    g_hash_table_unref(scene->keys);
}

static void describe(void *context, host_entry *entry, GByteArray *room G_GNUC_UNUSED)
{
    const struct scene *scene = context;
    MESSAGE_SET(entry, is_connected, g_hash_table_contains(scene->connected, entry->name));
}

static void put(void *context, unsigned number, GBytes *value)
{
    struct scene *scene = context;
    scene->writes++;
    if (value == NULL) {
        CHECK(g_hash_table_remove(scene->keys, &number));
        return;
    }
    scene->bytes += g_bytes_get_size(value);
    struct key *key = g_new(struct key, 1);
    *key = (struct key){g_bytes_ref(value), scene->writes};
    CHECK(g_hash_table_insert(scene->keys, g_memdup2(&number, sizeof number), key));
}

static void pass(struct scene *scene, int64_t ns)
{
    for (int64_t end_ns = scene->now_ns + ns; scene->now_ns < end_ns; scene->now_ns += TURN_NS) {
        bulletin_write(scene->bulletin, &(struct bulletin_output){describe, scene, put, scene},
                       scene->now_ns);
    }
}

static void come(struct scene *scene, int number)
{
    host_entry entry = TAILRACE__SHARED_HOST__INIT;
    entry.name = g_strdup_printf("web%d", number);
    entry.labels = (char *[]){"zone", "europe-west", "role", "a-name-of-some-length"};
    entry.n_labels = 4;
    g_hash_table_replace(scene->connected, entry.name, entry.name);
    bulletin_set(scene->bulletin, &entry);
}

static void leave(struct scene *scene, int number)
{
    g_autofree char *name = g_strdup_printf("web%d", number);
    g_hash_table_remove(scene->connected, name);
    bulletin_touch(scene->bulletin, name);
}

static int compare_keys(const void *a, const void *b)
{
    return ((const struct key *)a)->revision < ((const struct key *)b)->revision ? -1 : 1;
}

/* Reads the keys as a server that starts does. Returns how many hosts they have. */
static size_t check_keys(const struct scene *scene, int64_t seen_since_ns)
{
    g_autoptr(GPtrArray) pages = g_ptr_array_new_with_free_func(message_free);
    g_autoptr(GHashTable) latest = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_values(scene->keys), compare_keys);
    for (const GList *link = keys; link != NULL; link = link->next) {
        Tailrace__SharedHosts *page = entries_unpack(((struct key *)link->data)->value);
        g_ptr_array_add(pages, page);
        for (size_t i = 0; i < page->n_hosts; i++) {
            g_hash_table_replace(latest, page->hosts[i]->name, page->hosts[i]);
        }
    }
    size_t connected = 0;
    g_autoptr(GList) entries = g_hash_table_get_values(latest);
    for (const GList *link = entries; link != NULL; link = link->next) {
        const host_entry *entry = link->data;
        CHECK_INT(entry->is_connected, g_hash_table_contains(scene->connected, entry->name));
        CHECK(entry->seen_ns >= seen_since_ns);
        connected += entry->is_connected;
    }
    CHECK_INT(connected, g_hash_table_size(scene->connected));
    return g_hash_table_size(latest);
}

TEST(the_keys_always_tell_who_is_connected_and_stay_few)
{
    struct scene scene = begin();
    for (int turn = 0; turn < 1000; turn++) {
        for (int changes = g_rand_int_range(unit_random(), 0, 4); changes > 0; changes--) {
            int number = g_rand_int_range(unit_random(), 0, 40);
            (g_rand_boolean(unit_random()) ? come : leave)(&scene, number);
        }
        g_autofree char *name = g_strdup_printf("web%d", g_rand_int_range(unit_random(), 0, 40));
        bulletin_drop(scene.bulletin, name);
        pass(&scene, TURN_NS);
        check_keys(&scene, 0);
        CHECK(g_hash_table_size(scene.keys) <= 14);
    }
    end(&scene);
}

TEST(a_hundred_thousand_hosts_cost_a_few_writes_a_second_and_none_once_they_have_left)
{
    struct scene scene = begin();
    for (int number = 0; number < 100000; number++) {
        come(&scene, number);
    }
    pass(&scene, NS_PER_SECOND);
    CHECK_INT(check_keys(&scene, 0), 100000);

    g_autoptr(GList) names = g_hash_table_get_keys(scene.connected);
    for (const GList *link = names; link != NULL; link = link->next) {
        bulletin_find(scene.bulletin, link->data)->seen_ns = 1;
    }
    uint64_t writes = scene.writes;
    uint64_t bytes = scene.bytes;
    pass(&scene, NS_PER_MINUTE);
    check_keys(&scene, 1);
    CHECK(scene.writes - writes < UINT64_C(60) * 10 && scene.bytes - bytes < (60 * 600) << 10);

    for (int number = 0; number < 100000; number++) {
        leave(&scene, number);
    }
    pass(&scene, 2 * NS_PER_MINUTE);
    writes = scene.writes;
    pass(&scene, NS_PER_MINUTE);
    CHECK_INT(scene.writes, writes);
    CHECK_INT(check_keys(&scene, 0), 100000);
    end(&scene);
}

TEST(too_many_hosts_that_have_left_are_forgotten_from_the_first)
{
    struct scene scene = begin();
    for (int number = 0; number < 140000; number++) {
        come(&scene, number);
        leave(&scene, number);
    }
    pass(&scene, NS_PER_MINUTE);
    CHECK(bulletin_find(scene.bulletin, "web8927") == NULL);
    CHECK(bulletin_find(scene.bulletin, "web8928") != NULL);
    CHECK(check_keys(&scene, 0) < 133000);
    end(&scene);
}
