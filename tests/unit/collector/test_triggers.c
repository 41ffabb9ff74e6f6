#include "collector/flight/crashes.h"
#include "common/base/clock.h"
#include "tests/unit/unit.h"

#define SECOND NS_PER_SECOND
/* The steady clock is the wall clock, here. */
#define T0 (1000 * SECOND)

struct rig {
    struct triggers *triggers;
    struct batch_builder *builder;
    GPtrArray *firings;
};

static struct moment at(int64_t time_ns)
{
    return (struct moment){time_ns, time_ns};
}

static void note_firing(void *firings, Tailrace__Firing *firing)
{
    g_ptr_array_add(firings, firing);
}

static void set_trigger(struct rig *rig, uint64_t id, const char *when)
{
    Tailrace__Trigger trigger = {
        .name = (char *)"slow",
        .id = id,
        .when = (char *)when,
        .before_ns = 30 * SECOND,
        .after_ns = 5 * SECOND,
        .cooldown_ns = 10 * SECOND,
    };
    Tailrace__Plan plan = {.n_triggers = 1, .triggers = (Tailrace__Trigger *[]){&trigger}};
    triggers_set_plan(rig->triggers, &plan, at(T0));
}

static struct rig rig_new(const char *when)
{
    GPtrArray *firings = g_ptr_array_new_with_free_func((GDestroyNotify)firing_free);
    struct rig rig = {triggers_new(note_firing, firings), batch_builder_new(), firings};
    set_trigger(&rig, 1, when);
    return rig;
}

static void rig_free(struct rig *rig)
{
    triggers_free(rig->triggers);
    batch_builder_free(rig->builder);
    g_ptr_array_unref(rig->firings);
}

static struct event span(int64_t time_ns, int64_t dur_ns)
{
    return (struct event){
        .time_ns = time_ns, .name = text_of("query"), .has_dur = true, .dur_ns = dur_ns};
}

static struct batch *batch_of(struct rig *rig, struct event event)
{
    batch_builder_clear(rig->builder);
    batch_builder_add(rig->builder, &event);
    return batch_builder_view(rig->builder);
}

/* Both return whether it fired. */
static bool show(struct rig *rig, struct event event, int64_t now_ns)
{
    guint before = rig->firings->len;
    triggers_match(rig->triggers, batch_of(rig, event), at(now_ns));
    return rig->firings->len > before;
}

static bool show_open(struct rig *rig, int64_t start_ns, int64_t now_ns)
{
    guint before = rig->firings->len;
    triggers_match_open(rig->triggers, batch_of(rig, span(start_ns, now_ns - start_ns)),
                        at(now_ns));
    triggers_end_look(rig->triggers, at(now_ns));
    return rig->firings->len > before;
}

static const Tailrace__Firing *last_firing(const struct rig *rig)
{
    return rig->firings->pdata[rig->firings->len - 1];
}

TEST(the_window_runs_from_before_the_start_to_after_the_end_which_is_no_later_than_now)
{
    struct rig rig = rig_new("dur>1s");
    CHECK(!show(&rig, span(T0, SECOND), T0 + 3 * SECOND));
    CHECK(show(&rig, span(T0, 2 * SECOND), T0 + 3 * SECOND));
    CHECK_INT(last_firing(&rig)->from_ns, T0 - 30 * SECOND);
    CHECK_INT(last_firing(&rig)->to_ns, T0 + 7 * SECOND);
    CHECK_STRING(last_firing(&rig)->trigger, "slow");

    CHECK(show(&rig, span(INT64_MAX, INT64_MAX), 2 * T0));
    CHECK_INT(last_firing(&rig)->from_ns, 2 * T0 - 30 * SECOND);
    CHECK_INT(last_firing(&rig)->to_ns, 2 * T0 + 5 * SECOND);
    CHECK(show(&rig, span(INT64_MIN, 2 * SECOND), 3 * T0));
    CHECK_INT(last_firing(&rig)->from_ns, INT64_MIN);
    rig_free(&rig);
}

TEST(it_fires_exactly_when_a_match_comes_after_the_cooldown_or_the_servers_word)
{
    struct rig rig = rig_new("dur>1s");
    GRand *random = unit_random();
    int64_t now_ns = T0;
    int64_t quiet_until_ns = 0;
    uint64_t id = 1;
    for (int turn = 0; turn < 5000; turn++) {
        now_ns += g_rand_int_range(random, 0, 3) * SECOND;
        int choice = g_rand_int_range(random, 0, 20);
        if (choice < 2) {
            id += choice;
            set_trigger(&rig, id, "dur>1s");
            quiet_until_ns = choice == 0 ? quiet_until_ns : 0;
        } else if (choice < 4 && quiet_until_ns != 0) {
            Tailrace__Receipt receipt = {.snapshot = choice == 2 ? last_firing(&rig)->snapshot : 2,
                                         .quiet_ns = g_rand_int_range(random, 0, 20) * SECOND};
            triggers_take_receipt(rig.triggers, &receipt, at(now_ns));
            if (choice == 2 && receipt.quiet_ns > 0) {
                quiet_until_ns = now_ns + receipt.quiet_ns;
            }
        } else {
            bool is_armed = now_ns >= quiet_until_ns;
            bool fires = is_armed && choice >= 10;
            CHECK_INT(triggers_want_events(rig.triggers, at(now_ns)), is_armed);
            CHECK_INT(show(&rig, span(T0, choice >= 10 ? 2 * SECOND : 0), now_ns), fires);
            quiet_until_ns = fires ? now_ns + 10 * SECOND : quiet_until_ns;
        }
    }
    CHECK(rig.firings->len > 100);
    rig_free(&rig);
}

TEST(a_hang_fires_once_and_not_again_as_it_ends)
{
    struct rig rig = rig_new("name=query dur>2500ms");
    for (int64_t second = 1; second < 100; second++) {
        CHECK_INT(show_open(&rig, T0, T0 + second * SECOND), second == 3);
    }
    CHECK(!show(&rig, span(T0, 100 * SECOND), T0 + 100 * SECOND));
    CHECK(show(&rig, span(T0 + 1, 100 * SECOND), T0 + 100 * SECOND));
    rig_free(&rig);
}

TEST(a_hang_from_before_the_trigger_or_from_its_cooldown_fires_when_it_can)
{
    struct rig rig = rig_new("dur>1s");
    CHECK(show_open(&rig, T0 - 100 * SECOND, T0));
    for (int64_t second = 2; second < 30; second++) {
        CHECK_INT(show_open(&rig, T0 + SECOND, T0 + second * SECOND), second == 10);
    }
    /* This one was as old as it had to be when the last one fired. */
    CHECK(!show_open(&rig, T0, T0 + 30 * SECOND));
    rig_free(&rig);
}

TEST(only_growing_old_makes_an_open_span_match)
{
    struct rig rig = rig_new("name=query");
    CHECK(!triggers_want_open_spans(rig.triggers, at(T0)));
    set_trigger(&rig, 2, "name=query or dur>1s");
    CHECK(!show_open(&rig, T0, T0 + 5 * SECOND));
    set_trigger(&rig, 3, "dur<1h");
    CHECK(!show_open(&rig, T0, T0 + 5 * SECOND));
    rig_free(&rig);
}

TEST(the_marks_of_snapshots_fire_nothing)
{
    struct rig rig = rig_new("kind=mark");
    const char *const names[] = {MARK_TRIGGER, MARK_SNAPSHOT, MARK_SPAN_OPEN, "process.start"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        struct event mark = {
            .kind = EVENT_MARK, .name = text_of(names[i]), .category = text_of(EVENT_OWN_CATEGORY)};
        CHECK_INT(show(&rig, mark, T0), i == 3);
    }
    rig_free(&rig);
}

TEST(a_firing_has_as_much_of_a_large_event_as_fits)
{
    static char noise[20000];
    for (size_t i = 0; i < sizeof noise; i++) {
        noise[i] = (char)g_rand_int_range(unit_random(), '0', 'z');
    }
    struct rig rig = rig_new("");
    struct event event = span(T0, 7);
    event.attrs = &(struct event_attr){text_of("noise"),
                                       {.type = VALUE_STRING, .string = {noise, sizeof noise}}};
    event.attr_count = 1;
    CHECK(show(&rig, event, T0));
    ProtobufCBinaryData bytes = last_firing(&rig)->event;
    struct batch *batch = batch_new();
    struct error err;
    CHECK(bytes.len <= FIRING_EVENT_BYTES_MAX && batch_decode(batch, bytes.data, bytes.len, &err));
    CHECK_INT(batch->columns[BATCH_DUR][0], 7);
    batch_free(batch);
    rig_free(&rig);
}

TEST(a_regex_that_takes_too_long_rests_and_then_goes_on)
{
    static char name[20000];
    memset(name, 'a', sizeof name);
    struct rig rig = rig_new("name=~\"[ab]+[ac]+\\\\d\"");
    struct event costly = {.name = {name, sizeof name}};
    struct event wanted = {.name = text_of("aa1")};
    /* With the clock standing still, it earns no time. */
    int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < 10000 && clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns < SECOND; i++) {
        CHECK(!show(&rig, costly, T0));
    }
    CHECK(!show(&rig, wanted, T0));
    CHECK(show(&rig, wanted, T0 + 60 * SECOND));
    rig_free(&rig);
}

static bool crash(struct rig *rig, struct crashes *crashes, const struct ring *ring,
                  const char *service, int64_t now_ns)
{
    struct event_attr clean = {text_of("clean"), {.type = VALUE_BOOL}};
    struct event exit = {
        .time_ns = now_ns,
        .kind = EVENT_MARK,
        .name = text_of("process.exit"),
        .category = text_of(EVENT_OWN_CATEGORY),
        .process = {.service = text_of(service)},
        .attrs = &clean,
        .attr_count = 1,
    };
    crashes_find(crashes, batch_of(rig, exit), at(now_ns));
    crashes_settle(crashes, false);
    CHECK(crashes_take(crashes, ring, at(now_ns)) == NULL);
    crashes_find(crashes, batch_of(rig, exit), at(now_ns));
    crashes_settle(crashes, true);
    Tailrace__Firing *firing = crashes_take(crashes, ring, at(now_ns));
    if (firing != NULL) {
        g_ptr_array_add(rig->firings, firing);
    }
    return firing != NULL;
}

TEST(a_service_gets_one_crash_snapshot_a_minute_and_only_if_the_ring_has_something)
{
    struct error err;
    struct rig rig = rig_new("");
    struct crashes *crashes = crashes_new(100 * SECOND);
    struct ring *ring = ring_new(1 << 16, T0, &err);
    CHECK(!crash(&rig, crashes, ring, "shop", T0));
    batch_of(&rig, span(T0, 0));
    ring_keep(ring, rig.builder, T0);
    CHECK(crash(&rig, crashes, ring, "shop", T0));
    CHECK(last_firing(&rig)->trigger == NULL);
    CHECK_INT(last_firing(&rig)->to_ns - last_firing(&rig)->from_ns, 100 * SECOND);
    CHECK(!crash(&rig, crashes, ring, "shop", T0 + 59 * SECOND));
    CHECK(crash(&rig, crashes, ring, "bank", T0 + 59 * SECOND));
    CHECK(crash(&rig, crashes, ring, "shop", T0 + 60 * SECOND));
    CHECK(!crash(&rig, crashes, ring, "shop", T0 + 200 * SECOND));
    ring_free(ring);
    crashes_free(crashes);
    rig_free(&rig);
}
