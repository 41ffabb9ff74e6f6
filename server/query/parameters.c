#include "server/query/parameters.h"

#include "common/base/json.h"
#include "common/base/timestamp.h"

#include <inttypes.h>

enum {
    WARNINGS_BYTES_MAX = 2048 /* Proxies refuse an answer whose headers pass 4 KiB. */
};

bool parameter_time(const struct http_conn *conn, const char *name, int64_t now_ns, int64_t *ns,
                    struct error *err)
{
    const char *value = http_parameter(conn, name);
    if (value == NULL || timestamp_parse(value, now_ns, ns, err)) {
        return true;
    }
    /* A zone such as +02:00 that was pasted into a URL arrives with a space for its plus. */
    g_autofree char *mended = g_strdup(value);
    char *space = strrchr(mended, ' ');
    struct error ignored;
    if (space != NULL && memchr(mended, ':', (size_t)(space - mended)) != NULL) {
        *space = '+';
        if (timestamp_parse_rfc3339(mended, ns, &ignored)) {
            return true;
        }
    }
    return error_prefix(err, "%s", name);
}

bool parameter_flag(const struct http_conn *conn, const char *name, bool *flag, struct error *err)
{
    const char *value = http_parameter(conn, name);
    if (value == NULL) {
        return true;
    }
    *flag = g_ascii_strcasecmp(value, "true") == 0 || strcmp(value, "1") == 0;
    return *flag || g_ascii_strcasecmp(value, "false") == 0 || strcmp(value, "0") == 0 ||
           error_set(err, ERROR_INVALID, "%s is '%.100s'; it must be true or false", name, value);
}

bool parameter_count(const struct http_conn *conn, const char *name, size_t most, size_t *count,
                     struct error *err)
{
    const char *value = http_parameter(conn, name);
    guint64 number = *count;
    if (value != NULL && !g_ascii_string_to_unsigned(value, 10, 1, most, &number, NULL)) {
        return error_set(err, ERROR_INVALID, "%s is '%.100s'; it must be from 1 to %zu", name,
                         value, most);
    }
    *count = number;
    return true;
}

bool parameter_limit(const struct http_conn *conn, size_t most, size_t *limit, struct error *err)
{
    return parameter_count(conn, "limit", most, limit, err);
}

struct filter *parameter_filter(const struct http_conn *conn, int64_t now_ns, struct error *err)
{
    return filter_parse(http_parameter(conn, "q"), now_ns, NULL, err);
}

void append_warnings(GString *out, const GPtrArray *warnings)
{
    for (size_t i = 0; i < warnings->len; i++) {
        g_string_append(out, i == 0 ? ",\"warnings\":[" : ",");
        json_append_string(out, text_of(warnings->pdata[i]));
    }
    if (warnings->len > 0) {
        g_string_append_c(out, ']');
    }
}

void add_count_header(struct http_conn *conn, const char *name, uint64_t count)
{
    g_autofree char *digits = g_strdup_printf("%" PRIu64, count);
    http_add_header(conn, name, digits);
}

static void add_warnings_header(struct http_conn *conn, const GPtrArray *warnings)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < warnings->len; i++) {
        g_string_append(list, i > 0 ? "," : "");
        size_t start = list->len;
        g_string_append_uri_escaped(list, warnings->pdata[i], " '`:;()", false);
        if (list->len > WARNINGS_BYTES_MAX) {
            g_string_truncate(list, start);
            g_string_append_printf(list, "%u more did not fit; a query with this filter lists them",
                                   warnings->len - i);
            break;
        }
    }
    if (list->len > 0) {
        http_add_header(conn, "Tailrace-Warnings", list->str);
    }
}

void add_file_headers(struct http_conn *conn, const char *extension, uint64_t lost,
                      const GPtrArray *warnings)
{
    g_autofree char *disposition =
        g_strdup_printf("attachment; filename=\"tailrace.%s\"", extension);
    http_add_header(conn, "Content-Disposition", disposition);
    add_count_header(conn, "Tailrace-Lost", lost);
    add_warnings_header(conn, warnings);
}
