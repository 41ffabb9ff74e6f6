#include "server/dashboard/dashboard.h"

#include <string.h>

#define PAGE_NAME "index.html"
#define PLAIN_TEXT "text/plain; charset=utf-8"

/* The page shows names that any traced program can choose, so nothing but its own files may run.
 * 'self' covers its WebSocket too. */
static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

static const char left_out[] =
    "Tailrace " TAILRACE_VERSION "\n\n"
    "The dashboard was left out of this build. To get it, install npm and Node 18 or later, and\n"
    "build again with `cmake -DTAILRACE_DASHBOARD=ON`.\n\n"
    "GET " HTTP_INDEX_PATH " lists the routes of the API.\n";

static const char *content_type_of(const char *name)
{
    static const struct {
        const char *suffix;
        const char *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
        {".txt", PLAIN_TEXT},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (g_str_has_suffix(name, types[i].suffix)) {
            return types[i].type;
        }
    }
    return "application/octet-stream";
}

static const struct dashboard_file *find_file(const struct dashboard *dashboard, const char *name)
{
    const struct dashboard_file *file = dashboard->files;
    for (; file != NULL && file->name != NULL; file++) {
        if (strcmp(file->name, name) == 0) {
            return file;
        }
    }
    return NULL;
}

static bool reply_file(struct http_conn *conn, const struct dashboard_file *file, struct error *err)
{
    /* Each reply holds a copy until it is taken, and anyone may ask. */
    if (!http_check_room(conn, 0, err)) {
        return false;
    }
    http_add_header(conn, "Content-Security-Policy", policy);
    /* With no-referrer, the page's own POSTs would have the Origin `null`. */
    http_add_header(conn, "Referrer-Policy", "same-origin");
    http_reply(conn, content_type_of(file->name),
               g_string_new_len((const char *)file->data, (gssize)file->size));
    return true;
}

bool dashboard_open_page(void *context, struct http_conn *conn, struct error *err)
{
    const struct dashboard_file *page = find_file(context, PAGE_NAME);
    if (page == NULL) {
        http_reply(conn, PLAIN_TEXT, g_string_new(left_out));
        return true;
    }
    return reply_file(conn, page, err);
}

bool dashboard_open_asset(void *context, struct http_conn *conn, struct error *err)
{
    const char *name = http_parameter(conn, "name");
    /* The page's URLs are relative, so it works only at the top. */
    const struct dashboard_file *file =
        strcmp(name, PAGE_NAME) == 0 ? NULL : find_file(context, name);
    if (file == NULL) {
        return error_set(err, ERROR_NOT_FOUND, "the dashboard has no asset '%.200s'", name);
    }
    return reply_file(conn, file, err);
}
