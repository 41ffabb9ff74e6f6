#include "server/query/parameters.h"

#include "common/base/json.h"
#include "common/base/timestamp.h"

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

bool parameter_limit(const struct http_conn *conn, size_t most, size_t *limit, struct error *err)
{
    const char *value = http_parameter(conn, "limit");
    guint64 number = *limit;
    if (value != NULL && !g_ascii_string_to_unsigned(value, 10, 1, most, &number, NULL)) {
        return error_set(err, ERROR_INVALID, "limit is '%.100s'; it must be from 1 to %zu", value,
                         most);
    }
    *limit = number;
    return true;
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
