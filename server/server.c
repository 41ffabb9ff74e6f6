/* Puts the parts together, and takes them apart. */
#include "server/server.h"

#include "common/base/log.h"
#include "server/cluster/cluster.h"
#include "server/parts.h"

#include <malloc.h>

enum {
    LIVE_WORKERS_MIN = 2,
    LIVE_WORKERS_MAX = 8,
    /* More than there may be cores, so that a quick query need not wait for slow ones. */
    QUERY_WORKERS = 8,
    HEAPS_MAX = 1024,
};

static void on_growth(void *context)
{
    struct server *server = context;
    live_note_growth(&server->live);
    rules_wake(server->rules);
}

static struct store *open_alone(const struct store_options *options, struct error *err)
{
    g_autofree char *caches = g_build_filename(options->path, CLUSTER_DIRECTORY, NULL);
    if (g_file_test(caches, G_FILE_TEST_IS_DIR)) {
        log_warn("'%s' has been a cluster server's; without --nats this one is on its own",
                 options->path);
    }
    return store_open(options, err);
}

static bool open_store(struct server *server, const struct server_options *options,
                       struct error *err)
{
    live_init(&server->live, server->mailbox);
    struct store_options store = {
        .path = options->data_dir,
        .limits = {options->roll_bytes, options->roll_every_ns, options->keep_bytes,
                   options->keep_for_ns},
        .grew = on_growth,
        .context = server,
    };
    server->store = options->cluster.nats.urls == NULL
                        ? open_alone(&store, err)
                        : cluster_open(&store, &options->cluster, options->query_timeout_ns, err);
    return server->store != NULL;
}

/* Subscribers have workers of their own, so that no query delays them. */
static bool start_workers(struct server *server, struct error *err)
{
    struct workers_options live = {
        "live", CLAMP(g_get_num_processors(), LIVE_WORKERS_MIN, LIVE_WORKERS_MAX),
        .has_lanes = true};
    struct workers_options query = {"query", QUERY_WORKERS, .has_lanes = true, .gives_way = true};
    live.count += store_is_shared(server->store); /* One is kept from those that may wait for S3. */
    server->live.store = server->queries.store = server->store;
    server->live.barrier = &server->barrier;
    server->live.idle_workers = live.count;
    server->live.workers = workers_start(live, server->store, server->mailbox, err);
    if (server->live.workers == NULL) {
        return false;
    }
    server->queries.workers = workers_start(query, server->store, server->mailbox, err);
    server->exports.workers = server->queries.workers;
    return server->queries.workers != NULL &&
           barrier_start(&server->barrier, server->store, server->http, server->mailbox, err);
}

/* Before anything can be stored. */
static bool start_rules(struct server *server, struct error *err)
{
    server->rules = rules_start(server->store, err);
    if (server->rules == NULL) {
        return false;
    }
    struct workers_options worker = {.name = "define", .count = 1};
    server->rule_routes.definitions = rules_definitions(server->rules);
    server->rule_routes.barrier = &server->barrier;
    server->rule_routes.changes.workers =
        workers_start(worker, server->store, server->mailbox, err);
    return server->rule_routes.changes.workers != NULL;
}

static bool start_control(struct server *server, const struct server_options *options,
                          struct error *err)
{
    if (store_is_shared(server->store)) {
        server->census = census_start(server->store, server->mailbox, err);
        if (server->census == NULL) {
            return false;
        }
    }
    struct control_options control = {
        .store = server->store,
        .mailbox = server->mailbox,
        .workers = server->rule_routes.changes.workers,
        .http = server->http,
        .barrier = &server->barrier,
        .census = server->census,
        .public_url = options->public_url,
    };
    server->control = control_start(&control, err);
    return server->control != NULL;
}

static bool start_metrics(struct server *server, const struct server_options *options,
                          struct error *err)
{
    struct workers_options worker = {"metrics", 1, .gives_way = true};
    server->metrics = (struct metrics){
        .http = server->http,
        .store = server->store,
        .rules = server->rules,
        .ingest = server->ingest,
        .control = server->control,
        .live = &server->live,
        .queries = &server->queries,
        .exports = &server->exports,
        .imports = &server->imports,
        .pushes = &server->pushes,
        .write_more = options->write_metrics,
        .more_context = options->metrics_context,
        .scrapes.workers = workers_start(worker, server->store, server->mailbox, err),
    };
    return server->metrics.scrapes.workers != NULL;
}

static bool start(struct server *server, const struct server_options *options, struct error *err)
{
    server->http = http_new(&options->http, err);
    if (server->http == NULL) {
        return false;
    }
    if (options->query_timeout_ns <= 0 || options->query_memory_bytes == 0) {
        return error_set(err, ERROR_INVALID,
                         "--query-timeout and --query-memory must be more than 0");
    }
    server->queries.timeout_ns = options->query_timeout_ns;
    server->queries.memory_bytes_max = options->query_memory_bytes;
    server->mailbox = mailbox_new(err);
    if (server->mailbox == NULL || !open_store(server, options, err) ||
        !start_workers(server, err) || !start_rules(server, err) ||
        !start_control(server, options, err)) {
        return false;
    }
    if (store_is_shared(server->store)) {
        cluster_announce_growth(server->store);
    }
    server->ingest = ingest_new(server->store, server->mailbox, &server->barrier, server->control,
                                server->census, options->host_rate);
    server->imports = (struct imports){
        .store = server->store, .mailbox = server->mailbox, .control = server->control};
    server->dashboard.files = options->dashboard_files;
    server->routes = routes_new(server);
    server->pushes = (struct pushes){
        .store = server->store, .mailbox = server->mailbox, .control = server->control};
    return pushes_start(&server->pushes, err) && start_metrics(server, options, err) &&
           http_start(server->http, server->mailbox, server->routes, err);
}

struct server *server_start(const struct server_options *options, struct error *err)
{
    /* A heap for each thread. On few cores glibc has them share, and a query that gave way while it
     * held its heap's lock would hold up the acknowledgements. */
    (void)mallopt(M_ARENA_MAX, HEAPS_MAX);
    struct server *server = g_new0(struct server, 1);
    if (!start(server, options, err)) {
        server_stop(server);
        return NULL;
    }
    log_info("listening on %s", http_url(server->http));
    return server;
}

struct http *server_port(const struct server *server)
{
    return server->http;
}

void server_stop(struct server *server)
{
    if (server == NULL) {
        return;
    }
    /* With the connections closed, the tasks that are left only free what they belong to. */
    http_stop(server->http);
    barrier_stop(&server->barrier);
    imports_stop(&server->imports);
    workers_stop(server->pushes.workers);
    workers_stop(server->metrics.scrapes.workers);
    workers_stop(server->rule_routes.changes.workers);
    census_stop(server->census);
    control_stop(server->control);
    rules_stop(server->rules);
    workers_stop(server->queries.workers);
    workers_stop(server->live.workers);
    store_close(server->store);
    rules_free(server->rules);
    if (server->mailbox != NULL) {
        mailbox_run(server->mailbox);
    }
    mailbox_free(server->mailbox);
    ingest_free(server->ingest);
    control_free(server->control);
    census_free(server->census);
    g_free(server->routes);
    g_free(server);
}
