/* A client of the server's HTTP API. One request at a time, on one thread. */
#ifndef CLIENTS_CLI_API_H
#define CLIENTS_CLI_API_H

#include "common/base/error.h"
#include "common/base/text.h"

enum {
    API_MESSAGE_BYTES_MAX = 1 << 30
};

struct api;

/* A wrong URL is ERROR_INVALID. */
struct api *api_new(const char *url, struct error *err);
/* Accepts NULL. */
void api_free(struct api *api);

/* Without any password that it had. */
const char *api_url(const struct api *api);

/* Appends a parameter to a path. A NULL or empty value is left out. */
void api_add_parameter(GString *target, const char *name, const char *value);

/* Starts a GET, in place of any that is under way. A successful answer's body is appended to
 * `body`, which the caller may empty between steps. */
void api_start(struct api *api, const char *target, GString *body);

enum api_state {
    API_RUNNING,
    API_FINISHED,
    API_FAILED,
};

/* Returns once more of the body has come, or after `wait_ms`. A failure that may pass (no
 * connection, a 5xx) is ERROR_BUSY, and a request that the server finds wrong is ERROR_INVALID. */
enum api_state api_step(struct api *api, int wait_ms, struct error *err);

#endif
