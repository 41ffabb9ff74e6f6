/* A client of the server's HTTP API. One request at a time, on one thread. */
#ifndef CLIENTS_CLI_CLIENT_API_H
#define CLIENTS_CLI_CLIENT_API_H

#include "common/base/options.h"
#include "common/base/text.h"
#include "common/http/credentials.h"

#include <stdint.h>

enum {
    API_MESSAGE_BYTES_MAX = 1 << 30
};

struct api;

/* Reads CLIENT_FLAGS, and borrows the options. A wrong setting is ERROR_INVALID. */
struct api *api_new(const struct options *options, struct error *err);
/* The same for any server. It borrows the credentials' strings. */
struct api *api_open(const char *url, struct credentials credentials, struct error *err);
/* Accepts NULL. */
void api_free(struct api *api);

/* Without any password that it had. */
const char *api_url(const struct api *api);

/* Appends a parameter to a path. A NULL or empty value is left out, and a line break becomes a
 * space. */
void api_add_parameter(GString *target, const char *name, const char *value);

/* Starts a GET, in place of any that is under way. A successful answer's body is appended to
 * `body`, which the caller may empty between steps. */
void api_start(struct api *api, const char *target, GString *body);

/* A request's body, which is read as it is sent. */
struct api_upload {
    int fd;
    uint64_t bytes; /* 0 if that is not known: up to the end of the file. */

    uint64_t read_bytes;
    bool has_ended;
    const char *trouble; /* Why it could not be read, or NULL. */
};

/* The same for a POST. `upload` is borrowed until the request ends. */
void api_start_upload(struct api *api, const char *target, struct api_upload *upload,
                      GString *body);
/* Drops the request that is under way. */
void api_stop(struct api *api);

enum api_state {
    API_RUNNING,
    API_FINISHED,
    API_FAILED,
};

/* Returns once more of the body has come, or after `wait_ms`. A failure that may pass (no
 * connection, a 5xx) is ERROR_BUSY, a request that the server finds wrong is ERROR_INVALID, and one
 * past its limits ERROR_LIMIT. */
enum api_state api_step(struct api *api, int wait_ms, struct error *err);

/* A header of the answer, or NULL. It lasts until the next call. */
const char *api_header(const struct api *api, const char *name);
/* Whether an answer has come, and is an error. */
bool api_was_refused(const struct api *api);
/* Whether that error is about the token. */
bool api_lacks_access(const struct api *api);

/* A whole GET, in place of what `body` held. It says so if the wait is long. */
bool api_fetch(struct api *api, const char *target, GString *body, struct error *err);
/* The same for a POST or a DELETE, with a short body. */
bool api_send(struct api *api, const char *method, const char *target, const char *request,
              GString *body, struct error *err);

#endif
