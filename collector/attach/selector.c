#include "collector/attach/selector.h"

#include "common/base/clock.h"
#include "common/filter/filter.h"
#include "common/filter/parser.h"
#include "proto/batch_builder.h"
#include "proto/labels.h"

#define PROCESS_FIELDS "a process has only host, service, pid and labels"

struct selector {
    const struct host *host;
    struct filter *filter;
    struct batch_builder *builder;
    struct batch *batch;
};

static bool check_term(const struct term *term, struct error *err)
{
    if (term->field == FIELD_ATTR_OR_LABEL) {
        const char *meant = field_likely_meant(term->field, term->key->str);
        return meant == NULL || error_set(err, ERROR_INVALID,
                                          "'%s' looks like a slip for '%s'; " PROCESS_FIELDS
                                          ", and a label of that name is 'labels.%s'",
                                          term->typed_field, meant, term->typed_field);
    }
    return term->field == FIELD_HOST || term->field == FIELD_SERVICE || term->field == FIELD_PID ||
           term->field == FIELD_LABEL ||
           error_set(err, ERROR_INVALID, "'%s' is a field of events; " PROCESS_FIELDS,
                     term->typed_field);
}

static bool check_fields(const char *source, struct error *err)
{
    struct syntax syntax = {0};
    size_t column = 0;
    bool is_valid = syntax_parse(&syntax, source, clock_wall_ns(), &column, err);
    for (guint i = 0; is_valid && i < syntax.terms->len; i++) {
        is_valid = check_term(syntax.terms->pdata[i], err);
    }
    syntax_clear(&syntax);
    return is_valid;
}

struct selector *selector_new(const char *source, const struct host *host, struct error *err)
{
    g_autofree char *word = g_strstrip(g_strdup(source));
    if (g_ascii_strcasecmp(word, "all") == 0) {
        source = "";
    }
    struct filter *filter =
        check_fields(source, err) ? filter_parse(source, clock_wall_ns(), NULL, err) : NULL;
    if (filter == NULL) {
        return NULL;
    }
    struct selector *selector = g_new(struct selector, 1);
    *selector = (struct selector){host, filter, batch_builder_new(), batch_new()};
    return selector;
}

void selector_free(struct selector *selector)
{
    if (selector != NULL) {
        filter_free(selector->filter);
        batch_builder_free(selector->builder);
        batch_free(selector->batch);
        g_free(selector);
    }
}

/* Filters read batches, so it is asked about an event that the process could have written. */
bool selector_matches(struct selector *selector, const struct identity *identity)
{
    struct error ignored;
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct event_label));
    g_array_append_vals(labels, selector->host->labels->data, selector->host->labels->len);
    (void)labels_parse(identity->labels, labels, &ignored);
    struct event event = {
        .kind = EVENT_MARK,
        .name = text_of("process"),
        .process = {.host = text_of(selector->host->name),
                    .service = text_of(identity->service),
                    .has_pid = true,
                    .pid = identity->pid,
                    .labels = (const struct event_label *)labels->data,
                    .label_count = labels->len},
    };
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    batch_builder_add(selector->builder, &event);
    (void)batch_builder_finish(selector->builder, bytes);
    uint32_t row = 0;
    return batch_decode(selector->batch, bytes->data, bytes->len, &ignored) &&
           filter_select(selector->filter, selector->batch, INT64_MIN, INT64_MAX, &row) == 1;
}
