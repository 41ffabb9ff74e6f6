/* What a rule does as hours pass, which the system tests cannot wait for; and its buckets. */
#include "proto/batch_builder.h"
#include "server/rules/buckets.h"
#include "server/rules/rule.h"
#include "tests/unit/unit.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

static struct rule_workshop *workshop_new(size_t page_bytes)
{
    struct rule_workshop *workshop = g_new0(struct rule_workshop, 1);
    workshop->page.bytes_max = page_bytes;
    return workshop;
}

static struct rule *rule_of(struct rule_workshop *workshop, const char *settings,
                            const Tailrace__RuleCounts *saved)
{
    Tailrace__Definition definition = {.name = "r", .settings = (char *)settings};
    return rule_new(&definition, saved, &(struct rule_log){.ends = {1, {UINT64_MAX}}}, workshop);
}

/* A span for each letter, named after it. */
static void feed_at(struct rule *rule, uint64_t first, const char *names, int64_t minute)
{
    struct batch_builder *builder = batch_builder_new();
    for (const char *name = names; *name != '\0'; name++) {
        batch_builder_add(builder, &(struct event){.name = {name, 1}, .has_dur = true});
    }
    g_autoptr(GByteArray) data = g_byte_array_new();
    (void)batch_builder_finish(builder, data);
    struct batch *batch = batch_new();
    struct error err;
    CHECK(batch_decode(batch, data->data, data->len, &err));
    rule_count(rule, batch, first, minute * MINUTE_NS);
    batch_free(batch);
    batch_builder_free(builder);
}

static void feed(struct rule *rule, const char *names, int64_t minute)
{
    feed_at(rule, rule_position(rule, 0), names, minute);
}

static void check_counts(const struct rule *rule, const char *expected)
{
    Tailrace__RuleCounts *counts = rule_save(rule);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < counts->n_series; i++) {
        g_string_append_printf(text, "%c=%d ", counts->series[i]->labels[strlen(",name=\"")],
                               (int)series_saved_events(counts->series[i]));
    }
    g_string_append_printf(text, "overflow=%d retired=%d",
                           counts->overflow ? (int)series_saved_events(counts->overflow) : 0,
                           (int)counts->retired);
    tailrace__rule_counts__free_unpacked(counts, NULL);
    CHECK_STRING(text->str, expected);
}

TEST(idle_series_are_retired_only_when_their_room_is_needed)
{
    g_autofree struct rule_workshop *workshop = workshop_new(SIZE_MAX);
    struct rule *rule = rule_of(workshop, "{\"by\":[\"name\"],\"max_series\":3}", NULL);
    feed(rule, "aab", 0);
    feed(rule, "c", 1000);
    check_counts(rule, "a=2 b=1 c=1 overflow=0 retired=0");
    feed(rule, "db", 1001);
    check_counts(rule, "b=2 c=1 d=1 overflow=0 retired=2");
    feed(rule, "a", 1059);
    check_counts(rule, "b=2 c=1 d=1 overflow=1 retired=2");
    feed(rule, "a", 1060);
    check_counts(rule, "b=2 d=1 a=1 overflow=1 retired=3");
    rule_free(rule);
    CHECK_INT(workshop->page.bytes, 0);
}

TEST(how_long_a_series_has_been_idle_is_saved)
{
    const char *settings = "{\"by\":[\"name\"],\"max_series\":2}";
    g_autofree struct rule_workshop *workshop = workshop_new(SIZE_MAX);
    struct rule *rule = rule_of(workshop, settings, NULL);
    feed(rule, "a", 100);
    feed(rule, "bx", 150);
    Tailrace__RuleCounts *saved = rule_save(rule);
    rule_free(rule);
    rule = rule_of(workshop, settings, saved);
    tailrace__rule_counts__free_unpacked(saved, NULL);
    feed(rule, "c", 170);
    check_counts(rule, "b=1 c=1 overflow=1 retired=1");
    rule_free(rule);
}

TEST(one_rules_idle_series_make_room_on_the_page_for_another)
{
    g_autofree struct rule_workshop *workshop = workshop_new(SIZE_MAX);
    struct rule *idle = rule_of(workshop, "{\"by\":[\"name\"]}", NULL);
    struct rule *busy = rule_of(workshop, "{\"by\":[\"name\"]}", NULL);
    feed(idle, "a", 0);
    workshop->page.bytes_max = workshop->page.bytes;
    feed(busy, "b", 60);
    CHECK(workshop->page.was_short);
    rule_retire_idle(idle, 60 * MINUTE_NS);
    feed(busy, "b", 60);
    check_counts(busy, "b=1 overflow=1 retired=0");
    feed(idle, "a", 61);
    check_counts(idle, "overflow=1 retired=1");
    rule_free(idle);
    rule_free(busy);
}

TEST(a_greedy_rule_leaves_room_on_the_page_for_a_later_one)
{
    g_autofree struct rule_workshop *workshop = workshop_new(SIZE_MAX);
    struct rule *greedy = rule_of(workshop, "{\"by\":[\"name\"]}", NULL);
    struct rule *later = rule_of(workshop, "{\"by\":[\"name\"]}", NULL);
    feed(greedy, "a", 0);
    workshop->page.bytes_max = 4 * workshop->page.bytes;
    feed(greedy, "bcdef", 0);
    feed(later, "x", 0);
    check_counts(greedy, "a=1 b=1 overflow=4 retired=0");
    check_counts(later, "x=1 overflow=0 retired=0");
    rule_free(greedy);
    rule_free(later);
}

static struct rule_log log_of_three(uint64_t events, bool is_shared)
{
    return (struct rule_log){
        7, {3, {events, partition_start(1) + events, partition_start(2) + events}}, is_shared};
}

TEST(a_rule_counts_each_partition_from_its_own_position_also_after_saving)
{
    g_autofree struct rule_workshop *workshop = workshop_new(SIZE_MAX);
    struct rule_log log = log_of_three(10, true);
    uint64_t later[] = {partition_start(1) + 2, partition_start(2)};
    Tailrace__Definition definition = {.name = "r",
                                       .settings = "{\"by\":[\"name\"]}",
                                       .store = log.id,
                                       .position = 1,
                                       .n_later_positions = 2,
                                       .later_positions = later};
    struct rule *rule = rule_new(&definition, NULL, &log, workshop);
    feed_at(rule, partition_start(2), "ccc", 0);
    feed_at(rule, 0, "xa", 0);
    feed_at(rule, partition_start(1), "xxbb", 0);
    rule_miss(rule, partition_start(1) + 9);
    Tailrace__RuleCounts *saved = rule_save(rule);
    rule_free(rule);
    CHECK_INT(saved->missed, 5);
    CHECK_INT(rule_saved_lag(saved, &log.ends), 8 + 1 + 7);

    rule = rule_new(&definition, saved, &log, workshop);
    tailrace__rule_counts__free_unpacked(saved, NULL);
    feed_at(rule, partition_start(2), "cccc", 0);
    feed_at(rule, 0, "xa", 0);
    check_counts(rule, "c=4 a=1 b=2 overflow=0 retired=0");
    rule_free(rule);
}

static void check_start(const Tailrace__Definition *definition, struct rule_log log,
                        const char *expected)
{
    g_autofree struct rule_workshop *workshop = workshop_new(SIZE_MAX);
    struct rule *rule = rule_new(definition, NULL, &log, workshop);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < log.ends.count; i++) {
        g_string_append_printf(text, "%" G_GUINT64_FORMAT " ",
                               rule_position(rule, i) - partition_start(i));
    }
    rule_free(rule);
    CHECK_STRING(text->str, expected);
}

TEST(a_position_past_the_end_stays_only_where_the_server_may_be_behind)
{
    uint64_t later[] = {partition_start(1) + 20, partition_start(2) + 5};
    Tailrace__Definition definition = {.name = "r",
                                       .settings = "{}",
                                       .store = 7,
                                       .position = 30,
                                       .n_later_positions = 2,
                                       .later_positions = later};
    check_start(&definition, log_of_three(10, true), "30 20 5 ");
    check_start(&definition, log_of_three(10, false), "10 10 5 ");
    later[1] = 5; /* Not of its partition. */
    check_start(&definition, log_of_three(10, true), "30 20 10 ");
    definition.n_later_positions = 0;
    check_start(&definition, log_of_three(10, true), "30 0 0 ");
    definition.store++;
    check_start(&definition, log_of_three(10, true), "10 10 10 ");
}

static int64_t random_integer(void)
{
    uint64_t bits = (uint64_t)g_rand_int(unit_random()) << 32 | g_rand_int(unit_random());
    return (int64_t)bits >> g_rand_int_range(unit_random(), 0, 64);
}

static void check_bucket(const struct rule_buckets *buckets, int64_t value)
{
    size_t expected = 0;
    while (expected < buckets->bound_count && (long double)value > buckets->bounds[expected]) {
        expected++;
    }
    CHECK_INT(buckets_find_integer(buckets, value), expected);
}

TEST(an_integer_is_in_the_first_bucket_whose_bound_it_does_not_pass)
{
    struct json_tree *tree = json_tree_new(1000);
    for (int round = 0; round < 100; round++) {
        g_autoptr(GString) list = g_string_new("[-7.5");
        double growth = g_rand_double_range(unit_random(), 1.001, 1.5);
        double bound = g_rand_double_range(unit_random(), 0.1, 1000);
        for (int i = 1; i < BUCKETS_BOUNDS_MAX && bound < 1e18; i++) {
            g_string_append_printf(list, ",%.17g", bound);
            bound *= growth;
        }
        struct error err;
        struct rule_buckets buckets;
        const struct json_node *node =
            json_tree_read(tree, text_of(g_string_append_c(list, ']')->str), &err);
        CHECK(buckets_parse(&buckets, node, false, &err));
        for (size_t i = 0; i < buckets.bound_count; i++) {
            check_bucket(&buckets, buckets.greatest[i]);
            check_bucket(&buckets, buckets.greatest[i] + 1);
            check_bucket(&buckets, random_integer());
        }
    }
    json_tree_free(tree);
}
