/* An input is a filter. It is tried on the events of the second part, which is NDJSON. */
#include "common/filter/filter.h"
#include "common/filter/where.h"
#include "common/formats/ndjson.h"
#include "proto/batch_builder.h"
#include "tests/fuzz/fuzz.h"

enum {
    EVENTS_MAX = 8
};

/* NULL if no line is an event. It lasts until the next call. */
static struct batch *read_events(struct text lines)
{
    static struct ndjson *reader;
    static struct batch_builder *builder;
    if (reader == NULL) {
        reader = ndjson_new();
        builder = batch_builder_new();
    }
    batch_builder_clear(builder);
    while (lines.size > 0 && batch_builder_count(builder) < EVENTS_MAX) {
        const char *end = memchr(lines.data, '\n', lines.size);
        struct text line = {lines.data, end == NULL ? lines.size : (size_t)(end - lines.data) + 1};
        struct event event;
        struct error err;
        if (ndjson_read_line(reader, line, FUZZ_NOW_NS, &event, &err) == NDJSON_EVENT) {
            batch_builder_add(builder, &event);
        }
        lines = text_after(lines, line.size);
    }
    return batch_builder_count(builder) > 0 ? batch_builder_view(builder) : NULL;
}

/* A bit for each row that matches. */
static unsigned select_rows(struct filter *filter, const struct batch *batch)
{
    uint32_t rows[EVENTS_MAX];
    uint32_t count = filter_select(filter, batch, INT64_MIN, INT64_MAX, rows);
    unsigned matches = 0;
    for (uint32_t i = 0; i < count; i++) {
        REQUIRE(rows[i] < batch->count && (i == 0 || rows[i] > rows[i - 1]));
        matches |= 1U << rows[i];
    }
    return matches;
}

/* No shortcut may rule out an event that matches. */
static void check_shortcuts(const struct filter *filter, struct batch *batch, uint32_t row)
{
    struct event event;
    batch_read_event(batch, row, &event);
    struct filter_bounds bounds = {event.time_ns, event.time_ns, event.dur_ns, event.dur_ns};
    REQUIRE(filter_may_match(filter, bounds));
    uint64_t trace = filter_required_trace(filter);
    REQUIRE(trace == 0 || trace == event.trace_low);
    REQUIRE(event.attr_count > 0 || filter_concerns(filter, &event.process, false));
}

static void check_negation(const char *source, const struct batch *batch, unsigned matches)
{
    g_autofree char *negated = g_strdup_printf("not (%s )", source);
    struct error err;
    struct filter *filter = filter_parse(negated, FUZZ_NOW_NS, NULL, &err);
    /* It may be too deep now. */
    if (filter != NULL) {
        REQUIRE((select_rows(filter, batch) ^ matches) == (1U << batch->count) - 1);
        filter_free(filter);
    }
}

static void evaluate(struct filter *filter, const char *source, struct batch *batch)
{
    filter_study_samples(filter, NULL);
    unsigned matches = select_rows(filter, batch);
    struct filter *copy = filter_copy(filter);
    REQUIRE(select_rows(copy, batch) == matches);
    filter_learn(filter, copy);
    filter_free(copy);
    for (uint32_t row = 0; row < batch->count; row++) {
        if ((matches >> row & 1) != 0) {
            check_shortcuts(filter, batch, row);
        }
    }
    check_negation(source, batch, matches);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    filter_add_warnings(filter, warnings);
}

static void try_as_where(const char *source, struct batch *batch)
{
    struct error err;
    struct where *where = where_parse(source, &err);
    if (where != NULL) {
        struct event event;
        batch_read_event(batch, 0, &event);
        REQUIRE(!where_matches(where, &event.process) || where_may_match(where, &event.process));
        (void)where_service(where);
        where_free(where);
    }
}

FUZZ_TARGET(filter)
{
    struct text typed = fuzz_take_part(&input);
    g_autofree char *source = g_strndup(typed.data, typed.size);
    struct error err;
    GArray *fields = field_parse_list(source, 8, &err);
    g_clear_pointer(&fields, g_array_unref);
    size_t column = 0;
    struct filter *filter = filter_parse(source, FUZZ_NOW_NS, &column, &err);
    if (filter == NULL) {
        REQUIRE(column <= typed.size + 1);
        return;
    }
    (void)filter_check_slips(filter, &err);
    struct batch *batch = read_events(input);
    if (batch != NULL) {
        evaluate(filter, source, batch);
        try_as_where(source, batch);
    }
    filter_free(filter);
}
