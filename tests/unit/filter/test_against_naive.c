/* Makes a random filter and, as it goes, works out row by row which events should match. */
#include "common/filter/filter.h"

#include "common/base/json.h"
#include "tests/unit/formats/samples.h"

#include <inttypes.h>

enum {
    ROWS_MAX = 300,
    VALUES_MAX = SAMPLE_LIST_MAX,
};

struct literal {
    long double number; /* NAN if it is none. */
    const char *text;
    const char *unit; /* Of a size or a duration. */
};

struct comparison {
    const char *field;
    const char *relation; /* Never a negation. */
    struct literal literal;
    bool is_quoted;
    GRegex *regex;
};

struct trial {
    struct sample samples[ROWS_MAX];
    size_t count;
    GString *source;
    bool has_met_all;
    int64_t from_ns;
    int64_t to_ns;
};

/* What an event has in a field. */
struct found {
    struct value values[VALUES_MAX];
    size_t count;
    char hex[33];
};

static const struct literal numbers[] = {
    {0, "0", NULL},
    {-1, "-1", NULL},
    {200, "200", NULL},
    {0.1, "0.1", NULL},
    {1.4, "1.4", NULL},
    {0x1p53, "9007199254740992.0", NULL},
    {9007199254740993, "9007199254740993", NULL},
    {INT64_MAX, "9223372036854775807", NULL},
    {0x1p63, "9223372036854775808", NULL},
    {INT64_MIN, "-9223372036854775808", NULL},
    {1e300, "1e300", NULL},
};

static void add_value(struct found *found, bool is_there, struct value value)
{
    if (is_there) {
        found->values[found->count++] = value;
    }
}

static void add_text(struct found *found, bool is_there, struct text text)
{
    add_value(found, is_there, (struct value){.type = VALUE_STRING, .string = text});
}

static void add_number(struct found *found, bool is_there, enum value_type type, int64_t number)
{
    add_value(found, is_there, (struct value){.type = type, .integer = number});
}

static void find_keyed(struct found *found, const struct event *event, const char *field)
{
    bool is_attr = g_str_has_prefix(field, "attrs.");
    bool is_label = g_str_has_prefix(field, "labels.");
    struct text key = text_of(is_attr || is_label ? strchr(field, '.') + 1 : field);
    for (size_t i = event->attr_count; !is_label && i > 0 && found->count == 0; i--) {
        add_value(found, text_equal(event->attrs[i - 1].key, key), event->attrs[i - 1].value);
    }
    size_t attrs = found->count;
    for (size_t i = event->process.label_count; !is_attr && i > 0 && found->count == attrs; i--) {
        const struct event_label *label = &event->process.labels[i - 1];
        add_text(found, text_equal(label->key, key), label->value);
    }
}

static void find(struct found *found, const struct event *event, const char *field)
{
#define IS(name) (strcmp(field, name) == 0)
    const struct event_process *process = &event->process;
    found->count = 0;
    find_keyed(found, event, field);
    add_number(found, IS("time"), VALUE_INT, event->time_ns);
    add_text(found, IS("kind"), text_of(event_kind_name(event->kind)));
    add_text(found, IS("name"), event->name);
    add_text(found, IS("category") && event->category.size > 0, event->category);
    add_number(found, IS("dur") && event->has_dur, VALUE_INT, event->dur_ns);
    add_value(found, IS("value") && event->value.type != VALUE_NONE, event->value);
    add_text(found, IS("unit") && event->unit.size > 0, event->unit);
    add_text(found, IS("host") && process->host.size > 0, process->host);
    add_text(found, IS("service") && process->service.size > 0, process->service);
    add_number(found, IS("pid") && process->has_pid, VALUE_INT, process->pid);
    add_number(found, IS("tid") && event->has_tid, VALUE_INT, event->tid);
    add_text(found, IS("thread") && event->thread.size > 0, event->thread);
    add_number(found, IS("unfinished"), VALUE_BOOL, event->unfinished);
    add_number(found, IS("flight"), VALUE_BOOL, event->flight);
    for (size_t i = 0; i < SAMPLE_LIST_MAX; i++) {
        add_text(found, IS("stack") && i < event->frame_count, event->frames[i].function);
        add_text(found, IS("spans") && i < event->span_count, event->spans[i]);
    }
    uint64_t high = IS("trace") ? event->trace_high : 0;
    uint64_t low = IS("trace") ? event->trace_low : IS("id") ? event->id : 0;
    low = IS("parent") ? event->parent : low;
    if ((high | low) != 0) {
        g_snprintf(found->hex, sizeof found->hex, "%016" PRIx64 "%016" PRIx64, high, low);
        add_text(found, true, text_of(found->hex + (IS("trace") ? 0 : 16)));
    }
#undef IS
}

static bool relates(long double a, const char *relation, long double b)
{
    return (strchr(relation, '<') != NULL && a < b) || (strchr(relation, '>') != NULL && a > b) ||
           (strchr(relation, '=') != NULL && a == b);
}

static bool regex_holds(const GRegex *regex, const struct value *value)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (value->type == VALUE_DOUBLE) {
        json_append_double(text, value->real);
        g_string_replace(text, "\"", "", 0);
    } else if (value->type == VALUE_INT) {
        g_string_printf(text, "%" PRId64, value->integer);
    } else if (value->type == VALUE_BOOL) {
        g_string_assign(text, value->integer ? "true" : "false");
    } else {
        g_string_assign(text, value->string.data);
    }
    return g_regex_match(regex, text->str, 0, NULL);
}

static bool value_holds(const struct comparison *comparison, const struct value *value)
{
    const struct literal *literal = &comparison->literal;
    bool is_equality = strcmp(comparison->relation, "=") == 0;
    if (comparison->regex != NULL) {
        return regex_holds(comparison->regex, value);
    }
    if (value->type == VALUE_BOOL) {
        return is_equality && strcmp(literal->text, value->integer ? "true" : "false") == 0;
    }
    if (value->type != VALUE_STRING) {
        long double number = value->type == VALUE_INT ? (long double)value->integer : value->real;
        return relates(number, comparison->relation, literal->number);
    }
    if (is_equality || comparison->is_quoted || isnan(literal->number)) {
        int order = strcmp(value->string.data, literal->text);
        return relates(order, comparison->relation, 0);
    }
    char *end = NULL;
    double number = strtod(value->string.data, &end);
    return value->string.size > 0 && *end == '\0' &&
           relates(number, comparison->relation, literal->number);
}

static bool event_holds(const struct comparison *comparison, const struct event *event,
                        const struct found *found)
{
    if (strcmp(comparison->field, "value") == 0 && comparison->literal.unit != NULL &&
        event->unit.size > 0 && strcmp(event->unit.data, comparison->literal.unit) != 0) {
        return false;
    }
    bool holds = false;
    for (size_t i = 0; i < found->count; i++) {
        holds |= value_holds(comparison, &found->values[i]);
    }
    return holds;
}

static struct literal random_quantity(void)
{
    static const struct literal sized[] = {{1024, "1KiB", "bytes"}, {5e6, "5ms", "nanoseconds"}};
    return sample_below(4) == 0 ? PICK(sized) : PICK(numbers);
}

static struct literal random_literal(void)
{
    static const char *const words[] = {"a", "shop", "true", "false", "caf\u00e9", "bytes"};
    return sample_below(2) == 0 ? (struct literal){NAN, PICK(words), NULL} : random_quantity();
}

static struct comparison random_equality(void)
{
    static const char *const pairs[][2] = {
        {"kind", "span"},
        {"kind", "loss"},
        {"flight", "true"},
        {"unfinished", "false"},
        {"id", "00000000000000ab"},
        {"parent", "0000000000000000"},
        {"parent", "ffffffffffffffff"},
        {"trace", "000000000000000000000000000000ab"},
        {"trace", "ffffffffffffffff0000000000000000"},
    };
    const char *const *pair = PICK(pairs);
    return (struct comparison){.field = pair[0], .relation = "=", .literal = {NAN, pair[1], NULL}};
}

static struct comparison random_comparison(void)
{
    static const char *const relations[] = {"=", "=", "<", "<=", ">", ">="};
    static const char *const patterns[] = {"a", "^2", "\\d$", "^$", "t|f", "\\.\\d"};
    static const char *const others[] = {"value", "pid", "tid", "kind", "trace", "id", "parent"};
    static const char *const fields[] = {
        "name",   "category", "unit",       "host",           "service", "thread",       "stack",
        "status", "spans",    "http.route", "labels.version", "absent",  "attrs.status", "version",
    };
    static const struct literal durs[] = {{0, "0", NULL}, {5e6, "5ms", NULL}};
    static const struct literal times[] = {{0, "0", NULL}, {1024, "0.000001024", NULL}};
    struct comparison comparison = {.field = PICK(fields)};
    comparison.relation = PICK(relations);
    comparison.literal = random_literal();
    comparison.is_quoted = sample_below(4) == 0;
    size_t choice = sample_below(12);
    if (choice == 0) {
        comparison = random_equality();
    } else if (choice == 1) {
        comparison.field = "dur";
        comparison.literal = PICK(durs);
    } else if (choice == 2) {
        comparison.field = "time";
        comparison.literal = PICK(times);
    } else if (choice <= 4) {
        comparison.field = others[sample_below(3)];
        comparison.literal = comparison.field[0] == 'v' ? random_quantity() : PICK(numbers);
    } else if (choice <= 6) {
        comparison.field = choice == 5 ? PICK(others) : comparison.field;
        comparison.relation = "=~";
        comparison.literal = (struct literal){NAN, PICK(patterns), NULL};
        comparison.regex = g_regex_new(comparison.literal.text, 0, 0, NULL);
    }
    return comparison;
}

static bool is_in_range(const struct trial *trial, size_t row)
{
    int64_t time_ns = trial->samples[row].event.time_ns;
    return time_ns >= trial->from_ns && (time_ns < trial->to_ns || trial->to_ns == INT64_MAX);
}

static void add_comparison(struct trial *trial, bool *matches)
{
    struct comparison comparison = random_comparison();
    bool is_negated = comparison.relation[0] == '=' && sample_below(3) == 0;
    const char *negation = comparison.regex != NULL ? "!~" : "!=";
    const char *quote = comparison.is_quoted ? "\"" : "";
    g_string_append_printf(trial->source, "%s%s%s%s%s", comparison.field,
                           is_negated ? negation : comparison.relation, quote,
                           comparison.literal.text, quote);
    bool is_met = strstr("time kind name flight unfinished", comparison.field) != NULL;
    for (size_t row = 0; row < trial->count; row++) {
        struct found found;
        find(&found, &trial->samples[row].event, comparison.field);
        matches[row] = event_holds(&comparison, &trial->samples[row].event, &found) != is_negated;
        is_met |= found.count > 0 && is_in_range(trial, row);
    }
    trial->has_met_all &= is_met;
    g_clear_pointer(&comparison.regex, g_regex_unref);
}

static void add_filter(struct trial *trial, int depth, bool *matches)
{
    static const char *const joints[] = {" or ", " and ", " "};
    if (depth == 0 || sample_below(3) == 0) {
        add_comparison(trial, matches);
        return;
    }
    bool is_negated = sample_below(4) == 0;
    size_t joint = sample_below(4) % G_N_ELEMENTS(joints);
    g_string_append(trial->source, is_negated ? "not (" : "(");
    add_filter(trial, depth - 1, matches);
    for (size_t more = sample_below(3); more > 0; more--) {
        bool other[ROWS_MAX] = {false};
        g_string_append(trial->source, joints[joint]);
        add_filter(trial, depth - 1, other);
        for (size_t row = 0; row < trial->count; row++) {
            matches[row] = joint == 0 ? matches[row] || other[row] : matches[row] && other[row];
        }
    }
    g_string_append_c(trial->source, ')');
    for (size_t row = 0; row < trial->count; row++) {
        matches[row] = matches[row] != is_negated;
    }
}

/* Returns whether the filter told events apart. */
static bool check_filter(struct trial *trial, const struct batch *batch)
{
    bool matches[ROWS_MAX] = {false};
    g_string_truncate(trial->source, 0);
    trial->has_met_all = true;
    trial->from_ns = sample_below(4) == 0 ? sample_integer() : INT64_MIN;
    trial->to_ns = sample_below(4) == 0 ? sample_integer() : INT64_MAX;
    add_filter(trial, 3, matches);

    struct error err;
    struct filter *filter = filter_parse(trial->source->str, 0, NULL, &err);
    if (filter == NULL) {
        CHECK_STRING(err.message, trial->source->str);
    }
    g_autofree uint32_t *rows = g_new(uint32_t, trial->count);
    uint32_t count = filter_select(filter, batch, trial->from_ns, trial->to_ns, rows);
    uint32_t next = 0;
    bool agrees = filter_has_met_all_fields(filter) == trial->has_met_all;
    for (size_t row = 0; row < trial->count; row++) {
        if (matches[row] && is_in_range(trial, row)) {
            agrees &= next < count && rows[next++] == row;
        }
    }
    filter_free(filter);
    unit_check(agrees && next == count, trial->source->str, __FILE__, __LINE__);
    return count > 0 && count < trial->count;
}

/* Like real ones, some batches have few types and threads, and an attribute on every event. */
static void fill_batch(struct trial *trial, struct batch *batch)
{
    struct batch_builder *builder = batch_builder_new();
    size_t variety = sample_below(2) == 0 ? ROWS_MAX : 1 + sample_below(6);
    enum value_type dense_type = (enum value_type)sample_below(VALUE_TYPES);
    trial->count = 1 + sample_below(ROWS_MAX);
    for (size_t row = 0; row < trial->count; row++) {
        struct sample *sample = &trial->samples[row];
        sample_fill(sample);
        if (row >= variety) {
            sample->event = trial->samples[sample_below(variety)].event;
            sample->event.time_ns = sample_integer();
            sample->event.attrs = sample->attrs;
        }
        if (dense_type != VALUE_NONE) {
            sample->event.attr_count = SAMPLE_LIST_MAX;
            sample->attrs[SAMPLE_LIST_MAX - 1] =
                (struct event_attr){text_of("status"), sample_value(dense_type)};
        }
        batch_builder_add(builder, &sample->event);
    }
    sample_decode(builder, batch);
    batch_builder_free(builder);
}

TEST(columns_select_what_a_naive_evaluator_does)
{
    g_autofree struct trial *trial = g_new0(struct trial, 1);
    g_autoptr(GString) source = g_string_new(NULL);
    struct batch *batch = batch_new();
    int telling = 0;
    trial->source = source;
    for (int round = 0; round < 60; round++) {
        fill_batch(trial, batch);
        for (int i = 0; i < 40; i++) {
            telling += check_filter(trial, batch);
        }
    }
    batch_free(batch);
    CHECK(telling > 800);
}
