#include "common/filter/filter.h"

#include "common/filter/regex.h"
#include "tests/unit/formats/samples.h"

#define NOW_NS INT64_C(1798195424000000000) /* 2026-12-25T10:43:44Z */
#define INT(number) ((struct value){.type = VALUE_INT, .integer = (number)})
#define DOUBLE(number) ((struct value){.type = VALUE_DOUBLE, .real = (number)})
#define BOOL(truth) ((struct value){.type = VALUE_BOOL, .integer = (truth)})
#define STRING(literal) ((struct value){.type = VALUE_STRING, .string = text_of(literal)})

struct outcome {
    uint32_t count;
    bool has_met_all;
    char warnings[512];
};

static struct outcome run(const char *source, const struct event *events, size_t count,
                          int64_t to_ns)
{
    struct error err;
    struct filter *filter = filter_parse(source, NOW_NS, NULL, &err);
    if (filter == NULL) {
        CHECK_STRING(err.message, source);
    }
    struct batch_builder *builder = batch_builder_new();
    struct batch *batch = batch_new();
    for (size_t i = 0; i < count; i++) {
        batch_builder_add(builder, &events[i]);
    }
    sample_decode(builder, batch);
    g_autofree uint32_t *rows = g_new(uint32_t, count);
    struct outcome outcome = {.count = filter_select(filter, batch, INT64_MIN, to_ns, rows)};
    outcome.has_met_all = filter_has_met_all_fields(filter);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    filter_add_warnings(filter, warnings);
    for (guint i = 0; i < warnings->len; i++) {
        g_strlcat(outcome.warnings, warnings->pdata[i], sizeof outcome.warnings);
        g_strlcat(outcome.warnings, "\n", sizeof outcome.warnings);
    }
    batch_free(batch);
    batch_builder_free(builder);
    filter_free(filter);
    return outcome;
}

static bool matches(const char *source, const struct event *event)
{
    return run(source, event, 1, INT64_MAX).count == 1;
}

static bool attr_matches(const char *source, const char *key, struct value value)
{
    struct event_attr attr = {text_of(key), value};
    return matches(source, &(struct event){.attrs = &attr, .attr_count = 1});
}

static bool x_matches(const char *source, struct value value)
{
    return attr_matches(source, "x", value);
}

static bool value_matches(const char *source, struct value value, const char *unit)
{
    return matches(source, &(struct event){.value = value, .unit = text_of(unit)});
}

TEST(not_binds_before_and_which_binds_before_or)
{
    CHECK(x_matches("x=1 or x=2 x=3", INT(1)));
    CHECK(x_matches("x=2 AND x=3 Or x=1", INT(1)));
    CHECK(!x_matches("(x=1 or x=2) x=3", INT(1)));
    CHECK(!x_matches("not x=1 x=2", INT(1)));
    CHECK(x_matches("NOT(x=1 x=2)", INT(1)));
    CHECK(x_matches("not not x = 1", INT(1)));
}

TEST(values_need_quotes_only_for_spaces_and_punctuation)
{
    CHECK(x_matches("x=web-1.example", STRING("web-1.example")));
    CHECK(x_matches("(x=/cart?a&b)", STRING("/cart?a&b")));
    CHECK(x_matches("x=or", STRING("or")));
    CHECK(x_matches("x=\"\"", STRING("")));
    CHECK(x_matches("x='a \"b\" \\'c\\''", STRING("a \"b\" 'c'")));
    CHECK(x_matches("x=\"\\t\\\\\\u00e9\\ud83d\\ude00\"", STRING("\t\\\u00e9\U0001F600")));
    CHECK(x_matches("x=\"C:\\users\"", STRING("C:\\users")));
    CHECK(!x_matches("x=\"1\\u0000\"", INT(1)));
}

TEST(a_regex_keeps_its_backslashes_and_matches_anywhere)
{
    CHECK(x_matches("x=~\"\\d+\\b\" x=~\"\\\\d\" x=~\\d", STRING("item 42")));
    CHECK(!x_matches("x=~\"^\\d\"", STRING("item 42")));
    CHECK(x_matches("x=~\"(?i)^CAF\u00c9$\" x=~^....$", STRING("caf\u00e9")));
    CHECK(x_matches("x=~^5..$", INT(503)));
}

TEST(equality_crosses_types_but_strings_compare_as_text)
{
    CHECK(x_matches("x=200 x=\"200\" x=200.0 x=2e2", INT(200)));
    CHECK(x_matches("x=200", DOUBLE(200)));
    CHECK(x_matches("x=200", STRING("200")));
    CHECK(x_matches("x=0.1", DOUBLE(0.1)));
    CHECK(!x_matches("x=1.1", STRING("1.10")));
    CHECK(x_matches("x=TRUE x!=false x!=1", BOOL(true)));
    CHECK(!x_matches("x=true", INT(1)));
}

TEST(strings_are_ordered_as_numbers_only_against_a_bare_number)
{
    CHECK(x_matches("x>99 x<\"99\"", STRING("200")));
    CHECK(!x_matches("x>=500 or x<500", STRING("unknown")));
    CHECK(x_matches("x>web1 x<web2", STRING("web10")));
}

TEST(integers_and_doubles_compare_without_rounding)
{
    CHECK(x_matches("x>9007199254740992 x>9007199254740992.0", INT(9007199254740993)));
    CHECK(x_matches("x<9007199254740993 x!=9007199254740993", DOUBLE(0x1p53)));
    CHECK(x_matches("x>9223372036854775807", DOUBLE(0x1p63)));
    CHECK(x_matches("x<9223372036854775808 x<1e300", INT(INT64_MAX)));
    CHECK(x_matches("x>-9223372036854775809", INT(INT64_MIN)));
    CHECK(x_matches("x>1.5 x<2.5 x!=2.5", INT(2)));
    CHECK(x_matches("x!=0 not x<0 not x>0 x=~^NaN$", DOUBLE(NAN)));
}

TEST(sizes_and_durations_respect_the_unit_of_a_value)
{
    CHECK(x_matches("x=1MiB", INT(1 << 20)));
    CHECK(x_matches("x=5ms", INT(5000000)));
    CHECK(value_matches("value>1MiB", INT(2000000), "bytes"));
    CHECK(value_matches("value>1MiB", INT(2000000), ""));
    CHECK(value_matches("value<-1KiB", INT(-2000), "bytes"));
    CHECK(!value_matches("value>1MiB", INT(2000000), "nanoseconds"));
    CHECK(value_matches("value=1.5s value=1500", INT(1500), "ms"));
    CHECK(value_matches("value=100ms", DOUBLE(0.1), "seconds"));
}

TEST(built_in_fields_take_their_own_kinds_of_value)
{
    struct event event = {
        .time_ns = NOW_NS - 1,
        .has_dur = true,
        .trace_high = 0xAB,
        .id = 0x1E5,
        .unfinished = true,
    };
    CHECK(matches("time<now time>5m time=2026-12-25T11:43:43.999999999+01:00", &event));
    CHECK(matches("kind=SPAN kind=~^Sp dur=0 dur<1ns unfinished=true flight=false", &event));
    CHECK(matches("trace=00000000000000Ab0000000000000000 trace=~AB id=00000000000001e5", &event));
    CHECK(!matches("parent=0000000000000000 or parent=~0", &event));
}

TEST(a_missing_field_fails_every_comparison_and_so_passes_the_negations)
{
    struct event bare = {.kind = EVENT_MARK};
    CHECK(!matches("dur>=0 or value=0 or pid=0 or host=\"\" or x=~\"\" or stack=~\"\"", &bare));
    CHECK(matches("dur!=0 value!=0 pid!=0 host!=a x!~\"\" stack!~\"\"", &bare));
}

TEST(a_plain_name_is_the_attribute_or_the_label)
{
    struct event_label label = {text_of("version"), text_of("1.4")};
    struct event_attr attr = {text_of("version"), INT(2)};
    struct event event = {
        .process = {.labels = &label, .label_count = 1}, .attrs = &attr, .attr_count = 1};
    CHECK(matches("version=1.4 version=2 labels.version=1.4 attrs.version=2", &event));
    CHECK(!matches("labels.version=2 or attrs.version=1.4", &event));
}

TEST(any_key_can_be_named)
{
    CHECK(attr_matches("http.route=1", "http.route", INT(1)));
    CHECK(attr_matches("attrs.name=1 `name`=1 name!=1", "name", INT(1)));
    CHECK(attr_matches("`a ``b`=1 attrs.`a ``b`=1", "a `b", INT(1)));
    CHECK(attr_matches("`attrs.x`=1 attrs.attrs.x=1", "attrs.x", INT(1)));
    CHECK(attr_matches("not`or`=2", "or", INT(1)));
}

TEST(a_field_that_no_event_in_the_range_has_draws_one_warning)
{
    struct event_attr attr = {text_of("late"), INT(1)};
    const struct event *events = (struct event[]){
        {.time_ns = 1, .has_dur = true},
        {.time_ns = 2, .attrs = &attr, .attr_count = 1},
    };
    const char *source = "name=none dur>1s (late=1 or late=2) flight=true";
    CHECK(run(source, events, 2, 3).has_met_all);
    CHECK_STRING(run(source, events, 2, 3).warnings, "");
    CHECK(!run(source, events, 2, 2).has_met_all);
    CHECK_STRING(run(source, events, 2, 2).warnings,
                 "no event in the range has the field 'late'\n");
    CHECK_CONTAINS(run("Host=a", events, 2, 3).warnings, "did you mean 'host'?");
    CHECK_CONTAINS(run("duration>1s", events, 2, 3).warnings, "did you mean 'dur'?");
}

TEST(a_regex_gives_the_same_answers_once_it_remembers_them)
{
    struct error err;
    size_t offset = 0;
    struct regex *regex = regex_new(text_of("^x*\\d*7$"), false, &offset, &err);
    for (int i = 0; i < 50000; i++) {
        int number = g_rand_int_range(unit_random(), 0, 3000);
        g_autofree char *padding = g_strnfill(number % 70, 'x');
        g_autofree char *subject = g_strdup_printf("%s%d", padding, number);
        CHECK_INT(regex_matches(regex, text_of(subject)), number % 10 == 7);
        CHECK(!regex_matches(regex, text_of("")));
    }
    regex_free(regex);
}

TEST(a_regex_that_runs_away_is_stopped_with_a_warning)
{
    const struct event *events = (struct event[]){
        {.name = text_of("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!")},
        {.name = text_of("aaa")},
    };
    struct outcome outcome = run("name=~\"^(a|aa)+$\"", events, 2, INT64_MAX);
    CHECK_INT(outcome.count, 1);
    CHECK_CONTAINS(outcome.warnings, "ran out of its work limit");
}

TEST(a_long_value_is_searched_whole_but_not_over_and_over)
{
    g_autofree char *name = g_strnfill(200000, 'a');
    name[199999] = 'z';
    struct event event = {.name = text_of(name)};
    CHECK(matches("name=~az name=~^.*a.*z$ name=~\"^.*?z\" name!~\".*\\d\"", &event));
    CHECK_STRING(run("name=~.*[0-9]", &event, 1, INT64_MAX).warnings, "");
    CHECK_CONTAINS(run("name=~[ab]+[ac]+[0-9]", &event, 1, INT64_MAX).warnings, "work limit");
}

TEST(a_batch_of_costly_values_shares_one_limit)
{
    enum {
        COUNT = 200
    };
    static char name[360];
    g_autofree struct event *events = g_new0(struct event, COUNT);
    memset(name, 'a', sizeof name);
    for (size_t i = 0; i < COUNT; i++) {
        events[i].name = (struct text){name, sizeof name - i};
    }
    CHECK_STRING(run("name=~[ab]+[ac]+[0-9]", events, 1, INT64_MAX).warnings, "");
    CHECK_CONTAINS(run("name=~[ab]+[ac]+[0-9]", events, COUNT, INT64_MAX).warnings, "work limit");
}
