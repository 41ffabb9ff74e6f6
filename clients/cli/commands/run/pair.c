#include "clients/cli/commands/run/pair.h"

#include "clients/cli/cli.h"
#include "clients/cli/client/control.h"
#include "clients/cli/commands/flush.h"
#include "collector/collector.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/http/http.h"
#include "server/server.h"

#include <sys/random.h>

#define FLUSH_WAIT_NS (60 * NS_PER_SECOND)
#define GIB (UINT64_C(1) << 30)

enum {
    TOKEN_BYTES = 24
};

struct pair {
    const char *run_dir;
    char *data_dir;
    char *state_dir;
    char *tokens_path;
    char *token;
    struct server *server;
    struct api *api;
    struct collector *collector;
};

static bool make_token(struct pair *pair, struct error *err)
{
    uint8_t random[TOKEN_BYTES];
    if (getrandom(random, sizeof random, 0) != sizeof random) {
        return error_from_errno(err, "no random numbers");
    }
    pair->token = g_base64_encode(random, sizeof random);
    g_autofree char *line = g_strdup_printf("read %s\n", pair->token);
    g_autoptr(GError) cause = NULL;
    return g_file_set_contents_full(pair->tokens_path, line, -1, G_FILE_SET_CONTENTS_NONE, 0600,
                                    &cause) ||
           error_set(err, ERROR_IO, "%s", cause->message);
}

static bool start_server(struct pair *pair, struct error *err)
{
    /* The file is to have the whole run, so nothing expires. */
    struct server_options options = {
        .data_dir = pair->data_dir,
        .http = {.listen = "127.0.0.1:0",
                 .listen_flag = "its address",
                 .tokens_path = pair->tokens_path},
        .roll_bytes = GIB / 8,
        .roll_every_ns = NS_PER_DAY,
        .keep_bytes = 1024 * GIB,
        .keep_for_ns = 3650 * NS_PER_DAY,
        .query_timeout_ns = NS_PER_DAY,
        .query_memory_bytes = 4 * GIB,
    };
    pair->server = server_start(&options, err);
    return pair->server != NULL;
}

/* Better to find out now than after the command has run. */
static bool reach_server(struct pair *pair, struct error *err)
{
    const char *url = http_own_url(server_port(pair->server));
    pair->api = api_open(url, (struct credentials){.token = pair->token}, err);
    g_autoptr(GString) body = g_string_new(NULL);
    return pair->api != NULL &&
           (api_fetch(pair->api, "/healthz", body, err) ||
            error_set(err, ERROR_IO, "cannot connect to %s; is the loopback interface up?", url));
}

static bool start_collector(struct pair *pair, struct error *err)
{
    const struct http *port = server_port(pair->server);
    struct collector_options options = {
        .url = http_own_url(port),
        .credentials = {.token = http_own_token(port), .is_own_server = true},
        .state_dir = pair->state_dir,
        .run_dir = pair->run_dir,
        .host = g_get_host_name(),
        .categories = "all",
        .profile = "none",
        .mode = "stream",
        .sample_every_ns = NS_PER_MS,
        .flight_bytes = 1 << 20,
        .flush_every_ns = NS_PER_SECOND,
        .spool_bytes = GIB,
    };
    pair->collector = collector_start(&options, err);
    return pair->collector != NULL;
}

struct pair *pair_start(const struct scratch *scratch, struct error *err)
{
    log_silence();
    cli_raise_file_limit();
    struct pair *pair = g_new(struct pair, 1);
    *pair = (struct pair){
        .run_dir = scratch->run_dir,
        .data_dir = g_build_filename(scratch->disk, "data", NULL),
        .state_dir = g_build_filename(scratch->disk, "state", NULL),
        .tokens_path = g_build_filename(scratch->disk, "tokens", NULL),
    };
    if (!make_token(pair, err) || !start_server(pair, err) || !reach_server(pair, err) ||
        !start_collector(pair, err)) {
        error_prefix(err, "cannot start the private server and collector of -o");
        err->code = ERROR_IO; /* Whatever it was, it is no wrong usage. */
        pair_stop(pair);
        return NULL;
    }
    return pair;
}

/* Every pool gives at least one event, for its start. */
static bool has_met_no_pool(const struct pair *pair)
{
    struct error unused;
    Tailrace__Request request = TAILRACE__REQUEST__INIT;
    request.has_status = true;
    request.status = true;
    struct control *control = control_open(pair->run_dir, &unused);
    const Tailrace__Reply *reply =
        control == NULL ? NULL : control_call(control, &request, FLUSH_WAIT_NS, &unused);
    bool has_met_none = reply != NULL && reply->status != NULL && reply->status->events == 0;
    control_close(control);
    return has_met_none;
}

bool pair_finish(struct pair *pair, bool *had_no_pool, struct error *err)
{
    bool is_flushed = flush_quietly(pair->run_dir, FLUSH_WAIT_NS, err);
    *had_no_pool = is_flushed && has_met_no_pool(pair);
    collector_stop(g_steal_pointer(&pair->collector));
    return is_flushed;
}

struct api *pair_api(const struct pair *pair)
{
    return pair->api;
}

void pair_stop(struct pair *pair)
{
    if (pair == NULL) {
        return;
    }
    collector_stop(pair->collector);
    api_free(pair->api);
    server_stop(pair->server);
    g_free(pair->data_dir);
    g_free(pair->state_dir);
    g_free(pair->tokens_path);
    g_free(pair->token);
    g_free(pair);
}
