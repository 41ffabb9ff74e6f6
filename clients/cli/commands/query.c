#include "clients/cli/cli.h"

#include "clients/cli/client/api.h"
#include "clients/cli/client/printer.h"
#include "clients/cli/client/selection.h"

#include <inttypes.h>

enum {
    PAGE_EVENTS = 50000
};

struct query {
    const struct options *options;
    const char *filter;
    struct api *api;
    struct printer *printer;
    struct answer *answer; /* The last page. */
    GString *body;
};

static bool check_flags(const struct options *options, struct error *err)
{
    static const char *const orders[] = {"time", "dur", "value", NULL};
    const char *sort = options_text(options, FLAG_SORT);
    g_autofree char *order = g_ascii_strdown(sort + (*sort == '-'), -1);
    if (!g_strv_contains(orders, order)) {
        return error_set(err, ERROR_INVALID,
                         "--sort: '%.100s' is not time, dur or value, with or without a - in front",
                         sort);
    }
    return selection_check_range(options, err);
}

static bool fetch_page(struct query *query, uint64_t events, struct error *err)
{
    g_autofree char *limit = g_strdup_printf("%" PRIu64, events);
    g_autofree char *sort = g_ascii_strdown(options_text(query->options, FLAG_SORT), -1);
    g_autoptr(GString) target = g_string_new("/api/v1/events");
    api_add_parameter(target, "q", query->filter);
    selection_add_range(target, query->options);
    api_add_parameter(target, "sort", sort);
    api_add_parameter(target, "limit", limit);
    api_add_parameter(target, "page", query->answer->next->str);
    if (!api_fetch(query->api, target->str, query->body, err)) {
        return false;
    }
    return answer_parse(query->answer, (struct text){query->body->str, query->body->len}) ||
           error_set(err, ERROR_IO, "%s sent no list of events; does --url name a Tailrace server?",
                     api_url(query->api));
}

static bool print_pages(struct query *query, struct error *err)
{
    uint64_t limit = (uint64_t)options_number(query->options, FLAG_LIMIT);
    limit = limit > 0 ? limit : UINT64_MAX;
    uint64_t printed = 0;
    uint64_t lost = 0;
    do {
        if (!fetch_page(query, MIN(limit - printed, PAGE_EVENTS), err)) {
            return false;
        }
        enum output_result result = printer_print(query->printer, query->answer, err);
        if (result != OUTPUT_WRITTEN) {
            return result == OUTPUT_CLOSED;
        }
        lost = MAX(lost, query->answer->lost); /* Each page counts the whole range. */
        printed += query->answer->events->len;
    } while (query->answer->next->len > 0 && printed < limit);

    if (printed == 0) {
        output_note("no events match");
    } else if (query->answer->next->len > 0) {
        output_note("more events match than these %s; raise --limit, or give 0 for all",
                    output_format_count(printed).text);
    }
    output_note_losses(lost);
    return true;
}

static int run_query(const struct options *options)
{
    g_autofree char *filter = selection_filter(options);
    if (filter == NULL) {
        return CLI_WRONG_USAGE;
    }
    struct error err;
    g_autoptr(GString) body = g_string_new(NULL);
    struct query query = {
        .options = options,
        .filter = filter,
        .api = api_new(options, &err),
        .printer = printer_new(options_number(options, FLAG_JSON)),
        .answer = answer_new(),
        .body = body,
    };
    bool done = query.api != NULL && check_flags(options, &err) && print_pages(&query, &err);
    api_free(query.api);
    printer_free(query.printer);
    answer_free(query.answer);
    return done ? CLI_DONE : cli_fail(options, &err);
}

const struct option_command query_command = {
    .name = "query",
    .summary = "Print stored events",
    .arguments = "[FILTER...]",
    .arguments_max = SIZE_MAX,
    .details = "Terms side by side must all hold. The operators are = != < <= > >= and, for\n"
               "regexes, =~ !~; there are also and, or, not and parentheses. Quote the filter,\n"
               "since the shell takes < and > for its own.\n",
    .examples = "tailrace query 'service=shop status>=500' --from 15m\n"
                "tailrace query kind=span --sort -dur --limit 10\n"
                "tailrace query --sort time --limit 0 --json > all.ndjson\n",
    .options = (const int[]){FLAG_FROM, FLAG_TO, FLAG_SORT, FLAG_LIMIT, FLAG_JSON, CLIENT_FLAGS,
                             FLAG_CONFIG, FLAG_END},
    .run = run_query,
};
