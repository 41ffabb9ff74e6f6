#include "server/timeline/route.h"

bool timeline_open(void *context G_GNUC_UNUSED, struct http_conn *conn G_GNUC_UNUSED,
                   struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED, "this server has no timeline");
}
