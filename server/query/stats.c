/* GET /api/v1/stats. */
#include "common/base/json.h"
#include "common/base/timestamp.h"
#include "common/base/units.h"
#include "server/query/groups.h"
#include "server/query/parameters.h"
#include "server/query/routes.h"

#include <inttypes.h>

enum {
    LIMIT_DEFAULT = 10000
};

struct stats {
    struct query query;
    GArray *by;
    GArray *of;
    bool has_own_of;
    struct grouping grouping;
    size_t limit;
};

static bool parse_of(struct stats *stats, const struct http_conn *conn, struct error *err)
{
    const char *text = http_parameter(conn, "of");
    bool measures = true;
    if (!parameter_flag(conn, "measure", &measures, err)) {
        return false;
    }
    if (!measures) {
        return text == NULL ||
               error_set(err, ERROR_INVALID, "measure=false only counts, so it takes no `of`");
    }
    stats->has_own_of = text != NULL;
    stats->of = field_parse_list(text != NULL ? text : "dur", 1, err);
    if (stats->of == NULL) {
        return error_prefix(err, "of");
    }
    const struct named_field *of = &g_array_index(stats->of, struct named_field, 0);
    stats->grouping.of = of;
    return of->field == FIELD_DUR || of->field == FIELD_VALUE || of->field == FIELD_ATTR ||
           of->field == FIELD_ATTR_OR_LABEL ||
           error_set(err, ERROR_INVALID, "of is '%.100s'; it must be dur, value or an attribute",
                     of->typed);
}

static bool parse_step(const char *text, int64_t *step_ns, struct error *err)
{
    if (text == NULL) {
        return true;
    }
    if (!units_parse_duration(text, step_ns, err)) {
        return error_prefix(err, "step");
    }
    return *step_ns > 0 || error_set(err, ERROR_INVALID, "step must be longer than 0");
}

static bool parse(struct query *query, const struct http_conn *conn, struct error *err)
{
    struct stats *stats = (struct stats *)query;
    stats->by = field_parse_list(http_parameter(conn, "by"), GROUPING_KEYS_MAX, err);
    if (stats->by == NULL) {
        return error_prefix(err, "by");
    }
    stats->grouping.by = (const struct named_field *)stats->by->data;
    stats->grouping.by_count = stats->by->len;
    stats->limit = LIMIT_DEFAULT;
    return parse_of(stats, conn, err) &&
           parse_step(http_parameter(conn, "step"), &stats->grouping.step_ns, err) &&
           parameter_limit(conn, QUERY_GROUPS_MAX, &stats->limit, err);
}

static void clear(struct query *query)
{
    struct stats *stats = (struct stats *)query;
    g_clear_pointer(&stats->by, g_array_unref);
    g_clear_pointer(&stats->of, g_array_unref);
}

static void append_number(GString *out, const char *member, struct value number)
{
    g_string_append(out, member);
    if (number.type == VALUE_INT) {
        json_append_int(out, number.integer);
    } else {
        json_append_double(out, number.real);
    }
}

static void append_sum(GString *out, const struct measure *measure)
{
    const int64_t split = INT64_C(1000000000000000000);
    g_string_append(out, ",\"sum\":");
    if (measure->reals > 0) {
        json_append_double(out, (double)(measure->real_sum + (long double)measure->sum));
    } else if (measure->sum >= INT64_MIN && measure->sum <= INT64_MAX) {
        json_append_int(out, (int64_t)measure->sum);
    } else {
        g_string_append_printf(out, "%" PRId64 "%018" PRId64, (int64_t)(measure->sum / split),
                               (int64_t)imaxabs((int64_t)(measure->sum % split)));
    }
}

static void append_figures(GString *out, struct group *group)
{
    struct measure *measure = &group->measure;
    g_string_append(out, ",\"count\":");
    json_append_int(out, (int64_t)group_count(group));
    g_string_append(out, ",\"measured\":");
    json_append_int(out, (int64_t)measure_count(measure));
    if (measure_count(measure) == 0) {
        return;
    }
    append_sum(out, measure);
    append_number(out, ",\"min\":", measure_least(measure));
    append_number(out, ",\"max\":", measure_greatest(measure));
    append_number(out, ",\"p50\":", measure_quantile(measure, 50));
    append_number(out, ",\"p90\":", measure_quantile(measure, 90));
    append_number(out, ",\"p99\":", measure_quantile(measure, 99));
    if (group->unit.size > 0 && !group->has_mixed_units &&
        !text_equal(group->unit, text_of("null"))) {
        g_string_append(out, ",\"unit\":");
        g_string_append_len(out, group->unit.data, (gssize)group->unit.size);
    }
}

static void append_group(GString *out, const struct grouping *grouping,
                         const struct listed_group *listed)
{
    g_string_append(out, "{\"key\":{");
    const char *value = listed->key.data;
    for (size_t i = 0; i < grouping->by_count; i++, value += strlen(value) + 1) {
        g_string_append(out, i > 0 ? "," : "");
        json_append_string(out, text_of(grouping->by[i].typed));
        g_string_append(g_string_append_c(out, ':'), value);
    }
    g_string_append_c(out, '}');
    if (grouping->step_ns > 0) {
        /* The first step may start before the first time there is. */
        int64_t start_ns = (int64_t)MAX((__int128)listed->step * grouping->step_ns, INT64_MIN);
        g_string_append(out, ",\"time\":");
        json_append_string(out, text_of(timestamp_format(start_ns).text));
    }
    append_figures(out, listed->group);
    g_string_append_c(out, '}');
}

static void add_warnings(struct stats *stats, const GArray *list)
{
    const struct grouping *grouping = &stats->grouping;
    bool is_met[GROUPING_KEYS_MAX] = {false};
    bool has_measured = false;
    bool has_mixed_units = false;
    for (size_t at = 0; at < list->len; at++) {
        const struct listed_group *listed = &g_array_index(list, struct listed_group, at);
        const char *value = listed->key.data;
        for (size_t i = 0; i < grouping->by_count; i++, value += strlen(value) + 1) {
            is_met[i] |= strcmp(value, "null") != 0;
        }
        has_measured |= measure_count(&listed->group->measure) > 0;
        has_mixed_units |= listed->group->has_mixed_units;
    }
    for (size_t i = 0; list->len > 0 && i < grouping->by_count; i++) {
        if (!is_met[i]) {
            groups_warn_unmet(&stats->query, &grouping->by[i]);
        }
    }
    if (list->len > 0 && stats->has_own_of && !has_measured) {
        const char *likely = field_likely_meant(grouping->of->field, grouping->of->key->str);
        g_ptr_array_add(stats->query.warnings,
                        g_strdup_printf("no matching event has a number in the field '%s'%s%s%s",
                                        grouping->of->typed, likely ? "; did you mean '" : "",
                                        likely ? likely : "", likely ? "'?" : ""));
    }
    if (has_mixed_units) {
        g_ptr_array_add(stats->query.warnings,
                        g_strdup("some groups mix values of different units; add unit to `by`"));
    }
}

static bool append_groups(struct stats *stats, const GArray *list, GString *out, struct error *err)
{
    const struct grouping *grouping = &stats->grouping;
    g_string_append(out, "\"groups\":[");
    if (list->len == 0 && grouping->by_count == 0 && grouping->step_ns == 0) {
        append_group(out, grouping,
                     &(struct listed_group){&(struct group){.measure = MEASURE_EMPTY}, 0, {"", 0}});
    }
    for (size_t i = 0; i < MIN(list->len, stats->limit); i++) {
        g_string_append(out, i > 0 ? "," : "");
        append_group(out, grouping, &g_array_index(list, struct listed_group, i));
        if (!groups_check_answer(out, err)) {
            return false;
        }
    }
    groups_end_list(out, list->len, stats->limit);
    add_warnings(stats, list);
    return true;
}

static bool answer(struct query *query, struct bench *bench, GString *out, struct error *err)
{
    struct stats *stats = (struct stats *)query;
    struct groups groups = {0};
    bool done = groups_find(&groups, query, bench, &stats->grouping, err) &&
                append_groups(stats, groups.list, out, err);
    groups_clear(&groups);
    return done;
}

bool stats_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct query_kind kind = {sizeof(struct stats), parse, answer, clear, NULL};
    return query_open(context, &kind, conn, err);
}
