#include "common/http/url.h"
#include "proto/message.h"
#include "server/control/album.h"
#include "server/control/shift.h"
#include "tests/unit/unit.h"

#define T0_NS (1800000000 * NS_PER_SECOND)

static struct snapshot *make(uint64_t id, size_t host_count)
{
    Tailrace__KeptSnapshot *kept = g_new(Tailrace__KeptSnapshot, 1);
    tailrace__kept_snapshot__init(kept);
    kept->id = id;
    kept->from_ns = T0_NS - NS_PER_MINUTE;
    kept->taken_ns = kept->to_ns = T0_NS;
    struct snapshot *snapshot = snapshot_new(kept);
    g_auto(GStrv) names = g_new0(char *, host_count + 1);
    for (size_t i = 0; i < host_count; i++) {
        names[i] = g_strdup_printf("web%zu", host_count - i);
    }
    snapshot_expect(snapshot, (const char *const *)names, host_count);
    return snapshot;
}

static bool find_same(const void *link, const char *host G_GNUC_UNUSED, struct presence *found)
{
    if (link != NULL) {
        *found = *(const struct presence *)link;
    }
    return link != NULL;
}

static enum snapshot_state state_at(const struct snapshot *snapshot, const struct presence *link,
                                    int64_t after_ns)
{
    return snapshot_state(snapshot, (struct snapshot_moment){T0_NS + after_ns, find_same, link});
}

TEST(a_host_is_awaited_while_it_ships_but_not_for_ever)
{
    struct snapshot *snapshot = make(1, 1);
    CHECK_INT(state_at(snapshot, NULL, SNAPSHOT_ABSENCE_NS - 1), SNAPSHOT_PENDING);
    CHECK_INT(state_at(snapshot, NULL, SNAPSHOT_ABSENCE_NS), SNAPSHOT_PARTIAL);

    struct presence link = {.connected_ns = T0_NS - NS_PER_HOUR};
    CHECK_INT(state_at(snapshot, &link, SNAPSHOT_SILENCE_NS - 1), SNAPSHOT_PENDING);
    CHECK_INT(state_at(snapshot, &link, SNAPSHOT_SILENCE_NS), SNAPSHOT_PARTIAL);
    link.shipped_ns = T0_NS + SNAPSHOT_SHIPPING_NS - 1;
    CHECK_INT(state_at(snapshot, &link, SNAPSHOT_SHIPPING_NS - 1), SNAPSHOT_PENDING);
    CHECK_INT(state_at(snapshot, &link, SNAPSHOT_SHIPPING_NS), SNAPSHOT_PARTIAL);

    CHECK(snapshot_is_still_ordered(snapshot, T0_NS + NS_PER_DAY - 1));
    CHECK(!snapshot_is_still_ordered(snapshot, T0_NS + NS_PER_DAY));
    snapshot_answer(snapshot, snapshot_find_awaited(snapshot, "web1"), T0_NS - 1, 0);
    CHECK_INT(state_at(snapshot, NULL, NS_PER_DAY), SNAPSHOT_COMPLETE);
    CHECK(snapshot_find_awaited(snapshot, "web1") == NULL);
    snapshot_free(snapshot);
}

static const Tailrace__Trigger *start(struct album *album, struct plan *plan)
{
    Tailrace__Definition slow = {
        .name = "slow", .id = 7, .settings = "{\"name\":\"slow\",\"when\":\"dur>1s\"}"};
    g_autoptr(GPtrArray) recordings = g_ptr_array_new();
    g_autoptr(GPtrArray) triggers = g_ptr_array_new();
    g_ptr_array_add(triggers, &slow);
    *plan = (struct plan){0};
    plan_adopt(plan, recordings, triggers);
    album_init(album);
    return &plan_find_trigger(plan, slow.id)->settings;
}

static void add_firing(struct album *album, const struct plan *plan, uint64_t id, int64_t fired_ns)
{
    struct snapshot *snapshot = make(id, 1);
    MESSAGE_SET(snapshot->kept, trigger_id, 7);
    snapshot->kept->fired_ns = fired_ns;
    album_add(album, snapshot, plan);
}

TEST(a_cooldown_lies_on_both_sides_of_each_firing)
{
    struct album album;
    struct plan plan;
    const Tailrace__Trigger *slow = start(&album, &plan);
    CHECK_INT(album_quiet_ns(&album, slow, T0_NS), 0);
    add_firing(&album, &plan, 1, T0_NS);
    add_firing(&album, &plan, 2, T0_NS - 2 * NS_PER_MINUTE);
    for (int64_t minutes = -3; minutes <= 1; minutes += 2) {
        int64_t free_ns = T0_NS + minutes * NS_PER_MINUTE;
        CHECK(!album_is_cooling(&album, slow, free_ns));
        CHECK(album_is_cooling(&album, slow, free_ns - 1) == (minutes > -3));
        CHECK(album_is_cooling(&album, slow, free_ns + 1) == (minutes < 1));
    }
    CHECK_INT(album_quiet_ns(&album, slow, T0_NS + NS_PER_SECOND), 59 * NS_PER_SECOND);
    CHECK_INT(album_quiet_ns(&album, slow, T0_NS - NS_PER_DAY), NS_PER_MINUTE);
    album_clear(&album);
    plan_clear(&plan);
}

TEST(a_full_album_forgets_the_oldest_but_no_cooldown)
{
    struct album album;
    struct plan plan;
    const Tailrace__Trigger *slow = start(&album, &plan);
    add_firing(&album, &plan, 1, T0_NS);
    add_firing(&album, &plan, 2, T0_NS - NS_PER_HOUR);
    for (uint64_t id = 3; id <= ALBUM_SNAPSHOTS_MAX + 2; id++) {
        album_add(&album, make(id, 1), &plan);
    }
    CHECK_INT(album.list->len, ALBUM_SNAPSHOTS_MAX);
    CHECK(album_find(&album, 3) == NULL && album_find(&album, 4) != NULL);
    for (uint64_t id = 5000; id < 5020; id++) {
        album_add(&album, make(id, ALBUM_HOSTS_MAX / 10), &plan);
    }
    CHECK_INT(album.list->len, 1 + 9);
    CHECK(album_is_cooling(&album, slow, T0_NS));
    album_clear(&album);
    plan_clear(&plan);
}

TEST(a_program_that_keeps_crashing_pushes_out_no_other_snapshot)
{
    struct album album;
    struct plan plan;
    (void)start(&album, &plan);
    for (uint64_t id = 1; id <= UINT64_C(2) * ALBUM_SNAPSHOTS_MAX; id++) {
        struct snapshot *snapshot = make(id, 1);
        snapshot->kept->is_alone = id > 10;
        album_add(&album, snapshot, &plan);
    }
    CHECK_INT(album.list->len, ALBUM_SNAPSHOTS_MAX);
    CHECK(album_find(&album, 1) != NULL && album_find(&album, 11) == NULL);
    album_clear(&album);
    plan_clear(&plan);
}

static int64_t shift_ms(int64_t former_ms, int64_t offset_ms, int64_t error_ms)
{
    struct clock_offset offset = {true, offset_ms * NS_PER_MS, error_ms * NS_PER_MS};
    return shift_update(former_ms * NS_PER_MS, offset) / NS_PER_MS;
}

TEST(only_a_clear_offset_shifts_times_and_noise_does_not_move_the_shift)
{
    CHECK_INT(shift_ms(0, 150, 50), 0);
    CHECK_INT(shift_ms(0, -151, 50), -151);
    CHECK_INT(shift_ms(5000, 5090, 1), 5000);
    CHECK_INT(shift_ms(5000, 3000, 4000), 5000);
    CHECK_INT(shift_ms(5000, 20, 1), 0);
}

static void check_text(char *got, const char *want)
{
    CHECK_STRING(got, want);
    g_free(got);
}

TEST(only_the_host_of_a_webhook_is_shown)
{
    check_text(url_hide_secrets("HTTPS://hooks.example.com/"), "https://hooks.example.com");
    check_text(url_hide_secrets("https://a:b@example.com"), "https://example.com/...");
    check_text(url_hide_secrets("http://[::1]:80?key=x"), "http://[::1]:80/...");
}

TEST(a_link_names_the_machine_where_the_server_listens_on_all_addresses)
{
    check_text(url_guess_public("http://0.0.0.0:7717", "box"), "http://box:7717");
    check_text(url_guess_public("https://[::]:7717", "box"), "https://box:7717");
    check_text(url_guess_public("http://127.0.0.1:7717", "box"), "http://127.0.0.1:7717");
}
