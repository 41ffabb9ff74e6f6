/* `up`, `server` and `collector`: start, wait for a signal, stop. */
#include "clients/cli/cli.h"

#include "clients/cli/dashboard_files.h"
#include "collector/collector.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/http/http.h"
#include "server/server.h"

#include <signal.h>

#define PORT_FLAGS                                                                                 \
    FLAG_TOKENS, FLAG_NO_AUTH, FLAG_TLS_CERT, FLAG_TLS_KEY, FLAG_ALLOW_ORIGIN, FLAG_ALLOW_HOST

enum {
    LOG_FLUSH_SECONDS = 5
};

/* Either may be NULL. */
struct daemons {
    struct server *server;
    struct collector *collector;
    GMutex lock; /* For changing `collector`, which the server's scrapes read. */
};

static void set_collector(struct daemons *daemons, struct collector *collector)
{
    g_mutex_lock(&daemons->lock);
    daemons->collector = collector;
    g_mutex_unlock(&daemons->lock);
}

static void write_collector_metrics(void *context, GString *out)
{
    struct daemons *daemons = context;
    g_mutex_lock(&daemons->lock);
    if (daemons->collector != NULL) {
        collector_write_metrics(daemons->collector, out);
    }
    g_mutex_unlock(&daemons->lock);
}

static bool can_reload(const struct options *options)
{
    static const enum flag flags[] = {FLAG_TOKENS, FLAG_TLS_CERT, FLAG_TOKEN, FLAG_TOKEN_FILE,
                                      FLAG_CA};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        if (options_text(options, flags[i]) != NULL) {
            return true;
        }
    }
    return false;
}

static sigset_t awaited_signals(const struct options *options)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* Once blocked it is delivered even under nohup, where it must not stop the process. */
    struct sigaction hang_up;
    if (can_reload(options) ||
        (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)) {
        sigaddset(&signals, SIGHUP);
    }
    return signals;
}

/* Comes before any thread, since each inherits the signal mask. */
static void prepare_process(const struct options *options)
{
    sigset_t signals = awaited_signals(options);
    (void)pthread_sigmask(SIG_BLOCK, &signals, NULL);
    cli_raise_file_limit();
}

/* Until wait_for_stop() takes it, a signal only waits. */
static bool is_stop_asked(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1);
}

static void reload(const struct daemons *daemons)
{
    log_info("reloading on SIGHUP");
    if (daemons->server != NULL) {
        http_reload(server_port(daemons->server));
    }
    if (daemons->collector != NULL) {
        collector_reload(daemons->collector);
    }
}

static void wait_for_stop(const struct options *options, const struct daemons *daemons)
{
    sigset_t signals = awaited_signals(options);
    const struct timespec pause = {.tv_sec = LOG_FLUSH_SECONDS};
    for (;;) {
        int number = sigtimedwait(&signals, NULL, &pause);
        if (number < 0) {
            log_flush_repeats(clock_steady_ns());
        } else if (number == SIGHUP && can_reload(options)) {
            reload(daemons);
        } else {
            log_info("stopping on SIG%s", sigabbrev_np(number));
            return;
        }
    }
}

static struct http_options read_port(const struct options *options, enum flag listen,
                                     const char *listen_flag)
{
    return (struct http_options){
        .listen = options_text(options, listen),
        .listen_flag = listen_flag,
        .tokens_path = options_text(options, FLAG_TOKENS),
        .no_auth = options_number(options, FLAG_NO_AUTH) != 0,
        .certificate_path = options_text(options, FLAG_TLS_CERT),
        .key_path = options_text(options, FLAG_TLS_KEY),
        .allowed_origins = options_text(options, FLAG_ALLOW_ORIGIN),
        .allowed_hosts = options_text(options, FLAG_ALLOW_HOST),
    };
}

/* Or a server that was meant for a cluster would keep its events to itself. */
static bool check_cluster_flags(const struct options *options, struct error *err)
{
    const char *given = cli_find_given(options, (const enum flag[]){CLUSTER_FLAGS, FLAG_END});
    return given == NULL || options_text(options, FLAG_NATS) != NULL ||
           error_set(err, ERROR_INVALID, "--%s is for a cluster, which needs --nats and --s3",
                     given);
}

static struct server *start_server(const struct options *options, struct daemons *daemons,
                                   struct error *err)
{
    struct server_options settings = {
        .data_dir = options_text(options, FLAG_DATA),
        .http = read_port(options, FLAG_LISTEN, "--listen"),
        .roll_bytes = (uint64_t)options_number(options, FLAG_ROLL_SIZE),
        .roll_every_ns = options_number(options, FLAG_ROLL_EVERY),
        .keep_bytes = (uint64_t)options_number(options, FLAG_KEEP_SIZE),
        .keep_for_ns = options_number(options, FLAG_KEEP_FOR),
        .query_timeout_ns = options_number(options, FLAG_QUERY_TIMEOUT),
        .query_memory_bytes = (uint64_t)options_number(options, FLAG_QUERY_MEMORY),
        .host_rate = (uint64_t)options_number(options, FLAG_HOST_RATE),
        .public_url = options_text(options, FLAG_PUBLIC_URL),
        .cluster = cli_cluster(options),
        .dashboard_files = dashboard_files,
        .write_metrics = write_collector_metrics,
        .metrics_context = daemons,
    };
    settings.cluster.is_stop_asked = is_stop_asked;
    bool is_valid =
        cluster_options_check(&settings.cluster, err) && check_cluster_flags(options, err);
    return is_valid ? server_start(&settings, err) : NULL;
}

static struct collector *start_collector(const struct options *options, const char *url,
                                         struct credentials credentials, struct error *err)
{
    struct collector_options settings = {
        .url = url,
        .credentials = credentials,
        .state_dir = options_text(options, FLAG_STATE),
        .run_dir = options_text(options, FLAG_RUN_DIR),
        .host = options_text(options, FLAG_HOST),
        .labels = options_text(options, FLAG_HOST_LABELS),
        .categories = options_text(options, FLAG_CATEGORIES),
        .profile = options_text(options, FLAG_HOST_PROFILE),
        .providers = options_text(options, FLAG_PROCESS_PROVIDERS),
        .mode = options_text(options, FLAG_HOST_MODE),
        .flight_bytes = (uint64_t)options_number(options, FLAG_FLIGHT_SIZE),
        .crash_snapshot_ns = options_number(options, FLAG_CRASH_SNAPSHOT),
        .attach = options_text(options, FLAG_ATTACH),
        .sample_every_ns = options_number(options, FLAG_HOST_SAMPLE_EVERY),
        .flush_every_ns = options_number(options, FLAG_FLUSH_EVERY),
        .spool_bytes = (uint64_t)options_number(options, FLAG_SPOOL_SIZE),
        .metrics = read_port(options, FLAG_METRICS_LISTEN, "--metrics-listen"),
    };
    return collector_start(&settings, err);
}

/* `err` is NULL if all has started. */
static int serve(const struct options *options, struct daemons *daemons, struct error *err)
{
    if (err == NULL) {
        wait_for_stop(options, daemons);
    }
    /* The collector first, so that the server is there for its last events. */
    struct collector *collector = daemons->collector;
    set_collector(daemons, NULL);
    collector_stop(collector);
    server_stop(daemons->server);
    log_flush_repeats(INT64_MAX);
    return err == NULL ? CLI_DONE : cli_fail(options, err);
}

static int run_server(const struct options *options)
{
    struct error err;
    prepare_process(options);
    struct daemons daemons = {0};
    daemons.server = start_server(options, &daemons, &err);
    return serve(options, &daemons, daemons.server == NULL ? &err : NULL);
}

/* A variable or a key may be meant for the server, but a flag is a slip. */
static bool check_port_flags(const struct options *options, struct error *err)
{
    const char *given = cli_find_given(options, (const enum flag[]){PORT_FLAGS, FLAG_END});
    return given == NULL || options_text(options, FLAG_METRICS_LISTEN) != NULL ||
           error_set(err, ERROR_INVALID,
                     "--%s is for the port of --metrics-listen; to reach the server, give "
                     "--token-file and --ca",
                     given);
}

static int run_collector(const struct options *options)
{
    struct error err;
    if (!check_port_flags(options, &err)) {
        return cli_fail(options, &err);
    }
    prepare_process(options);
    const char *url = options_text(options, FLAG_URL);
    struct daemons daemons = {.collector =
                                  start_collector(options, url, cli_credentials(options), &err)};
    return serve(options, &daemons, daemons.collector == NULL ? &err : NULL);
}

static struct collector *start_own_collector(const struct options *options, const struct http *port,
                                             struct error *err)
{
    const char *url = options_text(options, FLAG_UP_URL);
    if (url != NULL) {
        return start_collector(options, url, cli_credentials(options), err);
    }
    struct credentials own = {.token = http_own_token(port), .is_own_server = true};
    return start_collector(options, http_own_url(port), own, err);
}

static int run_up(const struct options *options)
{
    struct error err;
    prepare_process(options);
    struct daemons daemons = {0};
    daemons.server = start_server(options, &daemons, &err);
    if (daemons.server != NULL) {
        set_collector(&daemons, start_own_collector(options, server_port(daemons.server), &err));
    }
    return serve(options, &daemons, daemons.collector == NULL ? &err : NULL);
}

#define SERVER_FLAGS                                                                               \
    FLAG_DATA, FLAG_LISTEN, FLAG_ROLL_SIZE, FLAG_ROLL_EVERY, FLAG_KEEP_SIZE, FLAG_KEEP_FOR,        \
        FLAG_QUERY_TIMEOUT, FLAG_QUERY_MEMORY, FLAG_HOST_RATE, FLAG_PUBLIC_URL
#define COLLECTOR_FLAGS                                                                            \
    FLAG_STATE, FLAG_RUN_DIR, FLAG_HOST, FLAG_HOST_LABELS, FLAG_FLUSH_EVERY, FLAG_SPOOL_SIZE,      \
        FLAG_CATEGORIES, FLAG_HOST_PROFILE, FLAG_PROCESS_PROVIDERS, FLAG_HOST_SAMPLE_EVERY,        \
        FLAG_HOST_MODE, FLAG_FLIGHT_SIZE, FLAG_CRASH_SNAPSHOT, FLAG_ATTACH, FLAG_METRICS_LISTEN

const struct option_command up_command = {
    .name = "up",
    .summary = "Run a server and this host's collector in one process",
    .details = "All that one machine needs. It runs until Ctrl-C or SIGTERM. Of a config file it\n"
               "reads the sections [up], [server] and [collector].\n",
    .examples = "tailrace up\n"
                "tailrace up --data ./traces --keep-size 1GiB\n",
    .options = (const int[]){SERVER_FLAGS, PORT_FLAGS, CLUSTER_FLAGS, COLLECTOR_FLAGS, FLAG_UP_URL,
                             FLAG_TOKEN, FLAG_TOKEN_FILE, FLAG_CA, FLAG_CONFIG, FLAG_END},
    .sections = (const char *const[]){"server", "collector", NULL},
    .run = run_up,
};

const struct option_command server_command = {
    .name = "server",
    .summary = "Store the collectors' events, and serve subscriptions and queries",
    .details = "It runs until Ctrl-C or SIGTERM. One server holds a data directory at a time.\n"
               "Beyond loopback it needs --tokens or --no-auth. SIGHUP reloads the tokens and\n"
               "the certificate. With --nats and --s3 it is one of several servers that share\n"
               "all their data.\n",
    .examples = "tailrace server --data /var/lib/tailrace --keep-for 30d\n"
                "tailrace server --listen :7717 --tokens tokens --tls-cert crt --tls-key key\n"
                "tailrace server --nats nats://n1,nats://n2 --s3 https://s3.example.com/traces\n"
                "tailrace server --config /etc/tailrace.ini\n",
    .options = (const int[]){SERVER_FLAGS, PORT_FLAGS, CLUSTER_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_server,
};

const struct option_command collector_command = {
    .name = "collector",
    .summary = "Drain this host's programs and send their events to a server",
    .details = "It runs until Ctrl-C or SIGTERM. While the server is away, events wait in the\n"
               "spool on disk.\n",
    .examples = "tailrace collector --host web1 --labels zone=eu,tier=front\n"
                "tailrace collector --url https://traces:7717 --ca ca.pem --token-file token\n"
                "tailrace collector --categories http,db --flush-every 250ms\n",
    .options = (const int[]){CLIENT_FLAGS, COLLECTOR_FLAGS, PORT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_collector,
};
