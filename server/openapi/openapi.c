#include "server/openapi/openapi.h"

static const unsigned char description[] = {
#include "openapi_json.inc"
};

bool openapi_open(void *context G_GNUC_UNUSED, struct http_conn *conn,
                  struct error *err G_GNUC_UNUSED)
{
    http_reply(conn, HTTP_JSON, g_string_new_len((const char *)description, sizeof description));
    return true;
}
