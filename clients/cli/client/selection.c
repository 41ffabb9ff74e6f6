#include "clients/cli/client/selection.h"

#include "clients/cli/client/api.h"
#include "clients/cli/output/output.h"
#include "common/base/clock.h"
#include "common/base/timestamp.h"
#include "common/filter/filter.h"

#include <stdio.h>

enum {
    /* Of a long filter, what is shown on each side of the caret. */
    CONTEXT_CHARACTERS = 70
};

static void append_characters(GString *out, const char *text, glong from, glong to)
{
    g_autofree char *part = g_utf8_substring(text, from, to);
    text_append_printable(out, text_of(part));
}

static void point_at(const char *filter, size_t column)
{
    g_autofree char *valid = g_utf8_make_valid(filter, -1);
    glong length = g_utf8_strlen(valid, -1);
    glong at = MIN((glong)column - 1, length);
    glong from = MAX(at - CONTEXT_CHARACTERS, 0);
    glong to = MIN(at + CONTEXT_CHARACTERS, length);
    g_autoptr(GString) line = g_string_new(from > 0 ? "  ..." : "  ");
    append_characters(line, valid, from, at);
    int indent = (int)output_columns((struct text){line->str, line->len});
    append_characters(line, valid, at, to);
    (void)fprintf(stderr, "%s%s\n%*s^\n", line->str, to < length ? "..." : "", indent, "");
}

/* A URL cannot carry a line break, and in a quoted value a space would not do for it. */
static char *escape_quoted_breaks(const char *source)
{
    GString *out = g_string_new(NULL);
    char quote = '\0';
    bool is_escaped = false;
    for (const char *at = source; *at != '\0'; at++) {
        bool is_in_value = quote == '"' || quote == '\'';
        if (is_in_value && (*at == '\n' || *at == '\r')) {
            g_string_append_printf(out, "%s\\%c", is_escaped ? "\\" : "", *at == '\n' ? 'n' : 'r');
        } else {
            g_string_append_c(out, *at);
        }
        if (quote == '\0' && strchr("\"'`", *at) != NULL) {
            quote = *at;
        } else if (*at == quote && !is_escaped) {
            quote = '\0';
        }
        is_escaped = is_in_value && *at == '\\' && !is_escaped;
    }
    return g_string_free(out, FALSE);
}

char *selection_filter(const struct options *options)
{
    g_autofree char *source = g_strjoinv(" ", options_arguments(options));
    return selection_check_filter(source);
}

char *selection_check_filter(const char *source)
{
    size_t column = 0;
    struct error err;
    struct filter *filter = filter_parse(source, clock_wall_ns(), &column, &err);
    if (filter != NULL) {
        filter_free(filter);
        return escape_quoted_breaks(source);
    }
    output_note("%s", err.message);
    if (column > 0) {
        point_at(source, column);
    }
    return NULL;
}

bool selection_check_order(const struct options *options, enum flag from, enum flag to,
                           struct error *err)
{
    return options_text(options, from) == NULL || options_text(options, to) == NULL ||
           options_number(options, from) <= options_number(options, to) ||
           error_set(err, ERROR_INVALID, "--%s %s is later than --%s %s", cli_flags[from].name,
                     options_text(options, from), cli_flags[to].name, options_text(options, to));
}

bool selection_check_range(const struct options *options, struct error *err)
{
    return selection_check_order(options, FLAG_FROM, FLAG_TO, err);
}

void selection_add_time(GString *target, const struct options *options, enum flag flag)
{
    if (options_text(options, flag) != NULL) {
        g_autofree char *name = g_strdelimit(g_strdup(cli_flags[flag].name), "-", '_');
        api_add_parameter(target, name, timestamp_format(options_number(options, flag)).text);
    }
}

void selection_add_range(GString *target, const struct options *options)
{
    selection_add_time(target, options, FLAG_FROM);
    selection_add_time(target, options, FLAG_TO);
}
