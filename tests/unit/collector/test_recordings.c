#include "collector/recordings/recordings.h"
#include "proto/categories.h"
#include "proto/message.h"
#include "tests/unit/unit.h"

static const char *const names[] = {"a", "b", "ab", "db", "other"};

static struct pool_rule random_rule(GRand *random)
{
    bool is_all_but = g_rand_boolean(random);
    g_autoptr(GString) text = g_string_new(is_all_but ? "all" : "");
    for (size_t i = 0; i + 1 < G_N_ELEMENTS(names); i++) {
        if (g_rand_boolean(random)) {
            g_string_append_printf(text, is_all_but ? ",-%s" : ",%s", names[i]);
        }
    }
    struct pool_rule rule;
    struct error err;
    CHECK(categories_parse(text->len > 0 ? text->str : "none", "categories", &rule, &err));
    return rule;
}

static bool is_off(const struct pool_rule *rule, const char *name)
{
    return pool_rule_is_off(rule, name, strlen(name));
}

TEST(a_sum_of_rules_has_on_what_either_has_on)
{
    GRand *random = unit_random();
    for (int round = 0; round < 2000; round++) {
        struct pool_rule first = random_rule(random);
        struct pool_rule second = random_rule(random);
        struct pool_rule sum = first;
        categories_add(&sum, &second);
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
            CHECK_INT(is_off(&sum, names[i]),
                      is_off(&first, names[i]) && is_off(&second, names[i]));
        }
    }
}

TEST(spaces_are_no_part_of_a_category_that_is_left_out)
{
    struct pool_rule rule;
    struct error err;
    CHECK(categories_parse(" ALL , - cache ", "categories", &rule, &err));
    CHECK(is_off(&rule, "cache") && !is_off(&rule, "db"));
}

TEST(a_sum_that_does_not_fit_a_rule_has_all_on)
{
    struct pool_rule sum = categories_none();
    for (int letter = 'a'; letter <= 'z'; letter++) {
        g_autofree char *name = g_strnfill(100, (char)letter);
        struct pool_rule one;
        struct error err;
        CHECK(categories_parse(name, "categories", &one, &err));
        categories_add(&sum, &one);
        CHECK(!is_off(&sum, name));
    }
    CHECK(!is_off(&sum, "other"));
}

static struct recordings *new_recordings(const char *categories, const char *mode)
{
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct event_label));
    struct error err;
    struct recordings *recordings =
        recordings_new(&(struct standing){categories, "none", mode, 0, NULL},
                       &(struct host){"web1", labels}, &err);
    CHECK(recordings != NULL);
    return recordings;
}

static Tailrace__Recording recording(const char *where, const char *categories, bool is_flight)
{
    Tailrace__Recording message = TAILRACE__RECORDING__INIT;
    message.where = (char *)where;
    message.categories = (char *)categories;
    MESSAGE_SET(&message, flight, is_flight);
    return message;
}

static void set_plan(struct recordings *recordings, Tailrace__Recording **list, size_t count,
                     int64_t now_ns)
{
    Tailrace__Plan plan = TAILRACE__PLAN__INIT;
    plan.recordings = list;
    plan.n_recordings = count;
    recordings_set_plan(recordings, &plan, now_ns);
}

static struct audience audience_of(const struct recordings *recordings, const char *service)
{
    struct audience audience = {0};
    struct event_process process = {.host = text_of("web1"), .service = text_of(service)};
    recordings_match(recordings, &process, &audience);
    return audience;
}

static enum destination route(const struct recordings *recordings, const char *service,
                              const char *category)
{
    struct audience audience = audience_of(recordings, service);
    return recordings_route(recordings, &audience,
                            &(struct event){.kind = EVENT_MARK, .category = text_of(category)});
}

TEST(streaming_wins_and_what_was_meant_for_others_goes_nowhere)
{
    struct recordings *recordings = new_recordings("http", "flight");
    Tailrace__Recording kept = recording(NULL, "db,cache", true);
    Tailrace__Recording streamed = recording("service=shop", "db,http,queue", false);
    set_plan(recordings, (Tailrace__Recording *[]){&kept, &streamed}, 2, 0);
    CHECK_INT(route(recordings, "shop", "db"), TO_STREAM);
    CHECK_INT(route(recordings, "shop", "http"), TO_STREAM);
    CHECK_INT(route(recordings, "shop", "cache"), TO_FLIGHT);
    CHECK_INT(route(recordings, "mail", "db"), TO_FLIGHT);
    CHECK_INT(route(recordings, "mail", "queue"), TO_NOWHERE);
    CHECK_INT(route(recordings, "mail", "unnamed"), TO_FLIGHT);
    recordings_free(recordings);
}

TEST(what_is_left_of_an_ended_recording_goes_its_way_however_many_plans_follow)
{
    struct recordings *recordings = new_recordings("none", "stream");
    Tailrace__Recording kept = recording(NULL, "db", true);
    Tailrace__Recording other = recording(NULL, "http", false);
    MESSAGE_SET(&kept, ends_ns, 100);
    set_plan(recordings, (Tailrace__Recording *[]){&kept}, 1, 99);
    CHECK_INT(recordings_next_end_ns(recordings), 100);
    set_plan(recordings, (Tailrace__Recording *[]){&kept}, 1, 100);
    CHECK_INT(recordings_next_end_ns(recordings), INT64_MAX);
    for (int round = 0; round < 500; round++) {
        set_plan(recordings, (Tailrace__Recording *[]){&other}, round % 2, 200);
    }
    struct pool_rule rule = recordings_start_rule(recordings);
    CHECK(is_off(&rule, "db") && !is_off(&rule, "http"));
    CHECK_INT(route(recordings, "shop", "db"), TO_FLIGHT);
    recordings_free(recordings);
}

TEST(only_recordings_of_the_cpu_set_its_interval)
{
    struct recordings *recordings = new_recordings("all", "stream");
    Tailrace__Recording cpu = recording(NULL, NULL, false);
    cpu.profilers = (char *[]){"cpu", "of_a_later_release"};
    cpu.n_profilers = 2;
    MESSAGE_SET(&cpu, sample_every_ns, 10000000);
    MESSAGE_SET(&cpu, ends_ns, 500);
    Tailrace__Recording heap = recording("service=shop", NULL, false);
    heap.profilers = (char *[]){"heap"};
    heap.n_profilers = 1;
    MESSAGE_SET(&heap, sample_every_ns, 1000000);
    set_plan(recordings, (Tailrace__Recording *[]){&cpu, &heap}, 2, 0);

    struct wants wants;
    struct audience shop = audience_of(recordings, "shop");
    recordings_wants(recordings, &shop, &wants);
    CHECK_INT(wants.wish, pool_wish(1U << POOL_PROFILER_CPU | 1U << POOL_PROFILER_HEAP, 10000000));
    CHECK_INT(wants.wish_until_ns, 0);
    struct audience mail = audience_of(recordings, "mail");
    recordings_wants(recordings, &mail, &wants);
    CHECK_INT(wants.wish, pool_wish(1U << POOL_PROFILER_CPU, 10000000));
    CHECK_INT(wants.wish_until_ns, 500);

    g_autoptr(GArray) wishes = recordings_start_wishes(recordings);
    CHECK_INT(wishes->len, 2);
    CHECK_STRING(g_array_index(wishes, struct pool_start_wish, 1).service, "shop");
    recordings_free(recordings);
}

TEST(what_the_labels_of_the_host_rule_out_is_not_for_starting_programs)
{
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct event_label));
    struct event_label label = {text_of("env"), text_of("live")};
    g_array_append_val(labels, label);
    struct error err;
    struct recordings *recordings =
        recordings_new(&(struct standing){"none", "none", "stream", 0, NULL},
                       &(struct host){"web1", labels}, &err);
    Tailrace__Recording trial = recording("env=trial", "db", false);
    trial.profilers = (char *[]){(char *)"heap"};
    trial.n_profilers = 1;
    set_plan(recordings, (Tailrace__Recording *[]){&trial}, 1, 0);
    struct pool_rule rule = recordings_start_rule(recordings);
    g_autoptr(GArray) wishes = recordings_start_wishes(recordings);
    CHECK(is_off(&rule, "db") && wishes->len == 0);
    recordings_free(recordings);
}
