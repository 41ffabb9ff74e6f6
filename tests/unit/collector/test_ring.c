#include "collector/flight/excerpt.h"
#include "collector/flight/throttle.h"
#include "proto/pool.h"
#include "tests/unit/unit.h"

enum {
    START_NS = 1000,
    EXCERPTS = 4,
};

/* What we know of each event, whose number is its value. */
struct fact {
    int64_t time_ns;
    int64_t dur_ns;
    bool is_shop;
    bool is_shipped;
};

struct rig {
    struct ring *ring;
    struct cutter *cutter;
    struct batch_builder *builder;
    struct batch *batch;
    struct where *everywhere;
    struct where *shop;
    GArray *facts;
    int64_t now_ns;
};

static struct rig rig_new(uint64_t blocks, size_t batch_bytes)
{
    struct error err;
    struct ring *ring = ring_new(blocks * POOL_BLOCK_BYTES, START_NS, &err);
    CHECK(ring != NULL);
    return (struct rig){
        .ring = ring,
        .cutter = cutter_new(ring, batch_bytes),
        .builder = batch_builder_new(),
        .batch = batch_new(),
        .everywhere = where_parse(NULL, &err),
        .shop = where_parse("service=shop", &err),
        .facts = g_array_new(false, false, sizeof(struct fact)),
        .now_ns = START_NS,
    };
}

static void rig_free(struct rig *rig)
{
    cutter_free(rig->cutter);
    ring_free(rig->ring);
    batch_builder_free(rig->builder);
    batch_free(rig->batch);
    where_free(rig->everywhere);
    where_free(rig->shop);
    g_array_unref(rig->facts);
}

static int32_t below(int32_t limit)
{
    return g_rand_int_range(unit_random(), 0, limit);
}

static void add(struct rig *rig, struct fact fact, size_t noise_bytes)
{
    g_autofree char *noise = g_malloc0(noise_bytes + 1);
    for (size_t i = 0; i < noise_bytes; i++) {
        noise[i] = (char)('0' + below(64));
    }
    struct event_attr attr = {text_of("noise"), {.type = VALUE_STRING, .string = text_of(noise)}};
    struct event event = {
        .time_ns = fact.time_ns,
        .dur_ns = fact.dur_ns,
        .has_dur = true,
        .value = {.type = VALUE_INT, .integer = rig->facts->len},
        .process = {.service = text_of(fact.is_shop ? "shop" : "bank")},
        .attrs = &attr,
        .attr_count = 1,
    };
    batch_builder_add(rig->builder, &event);
    g_array_append_val(rig->facts, fact);
}

static void keep_random_batch(struct rig *rig)
{
    for (int left = 1 + below(below(4) == 0 ? 300 : 3); left > 0; left--) {
        rig->now_ns += below(10);
        int64_t dur_ns = below(2) * below(500);
        add(rig, (struct fact){rig->now_ns - dur_ns, dur_ns, below(3) > 0, false}, below(80));
    }
    ring_keep(rig->ring, rig->builder, rig->now_ns);
}

static bool wants(const struct rig *rig, const struct excerpt *excerpt, const struct fact *fact,
                  int64_t from_ns)
{
    bool reaches_it = fact->time_ns >= from_ns || fact->time_ns + fact->dur_ns > from_ns;
    return reaches_it && fact->time_ns < excerpt->window.to_ns &&
           (fact->is_shop || excerpt->where == rig->everywhere);
}

/* Returns false once the excerpt is done. */
static bool step(struct rig *rig, struct excerpt *excerpt)
{
    enum excerpt_state state = excerpt_seek(excerpt, rig->cutter);
    if (state == EXCERPT_FOUND && below(4) == 0) {
        (void)excerpt_sift(excerpt, rig->cutter);
        return true;
    }
    struct encoded_batch cut;
    if (state != EXCERPT_FOUND || !excerpt_cut(excerpt, rig->cutter, &cut)) {
        return state != EXCERPT_DONE;
    }
    struct error err;
    CHECK(batch_decode(rig->batch, cut.data, cut.size, &err));
    CHECK_INT(cut.summary.events, rig->batch->count);
    CHECK_INT(cut.summary.first_ns, rig->batch->summary.first_ns);
    CHECK_INT(cut.summary.last_ns, rig->batch->summary.last_ns);
    for (uint32_t row = 0; row < rig->batch->count; row++) {
        struct fact *fact =
            &g_array_index(rig->facts, struct fact, rig->batch->columns[BATCH_VALUE][row]);
        CHECK(!fact->is_shipped && wants(rig, excerpt, fact, excerpt->window.from_ns));
        fact->is_shipped = true;
    }
    excerpt_settle(excerpt, rig->cutter, true);
    return true;
}

static struct excerpt begin(struct rig *rig, struct window window, const struct where *where)
{
    struct excerpt excerpt = excerpt_begin(rig->ring, window, where);
    excerpt.end = ring_end(rig->ring);
    return excerpt;
}

static struct excerpt take(struct rig *rig, struct window window)
{
    struct excerpt excerpt = begin(rig, window, rig->everywhere);
    while (step(rig, &excerpt)) {
    }
    return excerpt;
}

static void check_complete(const struct rig *rig, const struct excerpt *excerpt, guint kept)
{
    CHECK(excerpt->complete_from_ns >= excerpt->window.from_ns);
    for (guint i = 0; i < kept && excerpt->complete_from_ns < excerpt->window.to_ns; i++) {
        const struct fact *fact = &g_array_index(rig->facts, struct fact, i);
        if (!fact->is_shipped && wants(rig, excerpt, fact, excerpt->complete_from_ns)) {
            unit_fail("an event is missing", __FILE__, __LINE__);
        }
    }
}

static void race_excerpts_with_the_ring(uint64_t blocks, size_t batch_bytes)
{
    struct rig rig = rig_new(blocks, batch_bytes);
    struct excerpt excerpts[EXCERPTS];
    guint kept[EXCERPTS] = {0};
    int whole = 0;
    int overtaken = 0;
    for (int turn = 0; turn < 12000; turn++) {
        int i = below(EXCERPTS);
        if (below(5) == 0 || rig.facts->len == 0) {
            keep_random_batch(&rig);
        } else if (kept[i] == 0) {
            int64_t to_ns = rig.now_ns - below(3000);
            struct window window = {to_ns - 1 - below(8000 * (int32_t)blocks), to_ns};
            excerpts[i] = begin(&rig, window, below(2) == 0 ? rig.shop : rig.everywhere);
            kept[i] = rig.facts->len;
        } else if (!step(&rig, &excerpts[i])) {
            check_complete(&rig, &excerpts[i], kept[i]);
            whole += excerpts[i].complete_from_ns == excerpts[i].window.from_ns;
            overtaken += excerpts[i].complete_from_ns > excerpts[i].window.from_ns;
            kept[i] = 0;
        }
        CHECK(ring_reach(rig.ring).used_bytes <= blocks * POOL_BLOCK_BYTES);
    }
    CHECK(whole > 10 && overtaken > 10 && ring_end(rig.ring) > 4 * blocks * POOL_BLOCK_BYTES);
    rig_free(&rig);
}

TEST(racing_excerpts_ship_each_event_once_and_are_complete_from_when_they_say)
{
    race_excerpts_with_the_ring(1, BATCH_FULL_BYTES);
    race_excerpts_with_the_ring(5, BATCH_FULL_BYTES);
    race_excerpts_with_the_ring(2, 4000);
}

TEST(it_holds_exactly_its_newest_events_and_is_nearly_full_of_them)
{
    struct rig rig = rig_new(3, BATCH_FULL_BYTES);
    CHECK_INT(ring_reach(rig.ring).since_ns, START_NS);
    for (int64_t n = 0; n < 5000; n++) {
        add(&rig, (struct fact){.time_ns = START_NS + n}, 10);
        ring_keep(rig.ring, rig.builder, START_NS + n);
    }
    Tailrace__Reach reach = ring_reach(rig.ring);
    CHECK(reach.used_bytes > 3 * POOL_BLOCK_BYTES - 500);
    CHECK_INT(reach.since_ns, START_NS + 5000 - reach.events);
    CHECK(ring_may_have(rig.ring, (struct window){START_NS + 4999, INT64_MAX}));
    CHECK(!ring_may_have(rig.ring, (struct window){START_NS + 5000, INT64_MAX}));

    struct excerpt all = take(&rig, (struct window){INT64_MIN, INT64_MAX});
    CHECK_INT(all.events, reach.events);
    CHECK_INT(all.complete_from_ns, reach.since_ns);
    CHECK_INT(take(&rig, all.window).events, 0);
    rig_free(&rig);
}

TEST(a_search_passes_by_many_tiny_batches_in_one_step)
{
    struct rig rig = rig_new(64, BATCH_FULL_BYTES);
    for (int64_t n = 0; n < 20000; n++) {
        add(&rig, (struct fact){.time_ns = START_NS + n}, 0);
        ring_keep(rig.ring, rig.builder, START_NS + n);
    }
    CHECK_INT(ring_reach(rig.ring).events, 20000);
    struct excerpt last = begin(&rig, (struct window){START_NS + 19999, INT64_MAX}, rig.everywhere);
    CHECK_INT(excerpt_seek(&last, rig.cutter), EXCERPT_FOUND);
    rig_free(&rig);
}

TEST(events_from_either_end_of_time_do_not_spoil_its_reach)
{
    struct rig rig = rig_new(1, BATCH_FULL_BYTES);
    add(&rig, (struct fact){.time_ns = INT64_MIN}, 0);
    add(&rig, (struct fact){.time_ns = INT64_MAX - 1, .dur_ns = INT64_MAX}, 0);
    ring_keep(rig.ring, rig.builder, START_NS + 5);
    while (ring_start(rig.ring) == 0) {
        add(&rig, (struct fact){.time_ns = 7}, 1000);
        ring_keep(rig.ring, rig.builder, START_NS + 100);
    }
    CHECK_INT(ring_reach(rig.ring).since_ns, START_NS + 6);
    rig_free(&rig);
}

TEST(of_a_batch_larger_than_the_ring_it_keeps_the_end_and_of_such_an_event_nothing)
{
    struct rig rig = rig_new(1, BATCH_FULL_BYTES);
    for (int64_t n = 0; n < 200; n++) {
        add(&rig, (struct fact){.time_ns = START_NS + n}, 1000);
    }
    ring_keep(rig.ring, rig.builder, START_NS + 200);
    Tailrace__Reach reach = ring_reach(rig.ring);
    CHECK(reach.events > 60);
    CHECK_INT(reach.since_ns, START_NS + 200 - reach.events);

    add(&rig, (struct fact){.time_ns = START_NS + 300}, 100000);
    ring_keep(rig.ring, rig.builder, START_NS + 300);
    CHECK_INT(ring_reach(rig.ring).events, reach.events);
    CHECK_INT(ring_reach(rig.ring).since_ns, START_NS + 301);
    rig_free(&rig);
}

TEST(its_size_is_whole_blocks_that_the_host_can_give)
{
    struct error err;
    struct ring *ring = ring_new(3 * POOL_BLOCK_BYTES - 1, 0, &err);
    CHECK_INT(ring_reach(ring).blocks, 2);
    ring_free(ring);
    CHECK(ring_new(POOL_BLOCK_BYTES - 1, 0, &err) == NULL);
    CHECK_CONTAINS(err.message, "at least 64KiB");
    CHECK(ring_new(UINT64_C(1) << 60, 0, &err) == NULL);
    CHECK_CONTAINS(err.message, "cannot give");
}

static int frames_admitted(struct throttle *throttle, struct spool_status *spool, bool is_paced)
{
    int frames = 0;
    for (; throttle_admits(throttle, spool, is_paced); frames++) {
        spool->spooled_frames++;
        spool->waiting_frames++;
        spool->bytes += 512 << 10;
        throttle_add(throttle, spool, 512 << 10);
    }
    return frames;
}

TEST(snapshots_keep_little_waiting_for_a_link_and_half_of_the_spool_without_one)
{
    struct throttle throttle = {0};
    struct spool_status spool = {.limit_bytes = 64 << 20};
    CHECK_INT(frames_admitted(&throttle, &spool, true), 4);
    spool.waiting_frames--;
    CHECK_INT(frames_admitted(&throttle, &spool, true), 1);
    frames_admitted(&throttle, &spool, false);
    CHECK(spool.bytes > 30 << 20 && spool.bytes <= 32 << 20);
    throttle_clear(&throttle);
}
