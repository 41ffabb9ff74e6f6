/* Every flag of every command. */
#include "clients/cli/cli.h"

#include "proto/run_dir.h"

static char *default_data(void)
{
    return g_build_filename(g_get_user_data_dir(), "tailrace", NULL);
}

static char *default_state(void)
{
    return g_build_filename(g_get_user_state_dir(), "tailrace", NULL);
}

static char *default_host(void)
{
    return g_strdup(g_get_host_name());
}

/* clang-format off */
const struct option_spec cli_flags[FLAG_COUNT] = {
    [FLAG_CONFIG] = {"config", OPTION_CONFIG, OPTION_CONFIGURES, "FILE",
        .help = "An INI file of settings, with keys named like the flags"},

    [FLAG_DATA] = {"data", OPTION_PATH, OPTION_CONFIGURES, "DIR",
        .help = "Where the server stores events", .make_fallback = default_data},
    [FLAG_LISTEN] = {"listen", OPTION_TEXT, OPTION_CONFIGURES, "HOST:PORT",
        .help = "An address and a port; port 0 picks a free one", .fallback = "127.0.0.1:7717"},
    [FLAG_ROLL_SIZE] = {"roll-size", OPTION_SIZE, OPTION_CONFIGURES, "SIZE",
        .help = "Start a new segment at this size", .fallback = "128MiB"},
    [FLAG_ROLL_EVERY] = {"roll-every", OPTION_DURATION, OPTION_CONFIGURES, "DURATION",
        .help = "Start a new segment at this age", .fallback = "10m"},
    [FLAG_KEEP_SIZE] = {"keep-size", OPTION_SIZE, OPTION_CONFIGURES, "SIZE",
        .help = "Delete the oldest segments past this total", .fallback = "10GiB"},
    [FLAG_KEEP_FOR] = {"keep-for", OPTION_DURATION, OPTION_CONFIGURES, "DURATION",
        .help = "Delete segments that are older than this", .fallback = "7d"},
    [FLAG_QUERY_TIMEOUT] = {"query-timeout", OPTION_DURATION, OPTION_CONFIGURES, "DURATION",
        .help = "Refuse a query that takes longer than this", .fallback = "30s"},
    [FLAG_QUERY_MEMORY] = {"query-memory", OPTION_SIZE, OPTION_CONFIGURES, "SIZE",
        .help = "Memory that all queries share for their groups", .fallback = "256MiB"},

    [FLAG_TOKENS] = {"tokens", OPTION_PATH, OPTION_CONFIGURES, "FILE",
        .help = "Who may use the port: a line 'ROLE TOKEN' for each"},
    [FLAG_NO_AUTH] = {"no-auth", OPTION_SWITCH, OPTION_CONFIGURES,
        .help = "Let anyone use the port, also beyond loopback"},
    [FLAG_TLS_CERT] = {"tls-cert", OPTION_PATH, OPTION_CONFIGURES, "FILE",
        .help = "Serve TLS with this PEM certificate and its chain"},
    [FLAG_TLS_KEY] = {"tls-key", OPTION_PATH, OPTION_CONFIGURES, "FILE",
        .help = "The certificate's PEM key"},
    [FLAG_ALLOW_ORIGIN] = {"allow-origin", OPTION_LIST, OPTION_CONFIGURES, "URL,URL",
        .help = "Other sites whose pages may use the port: https://grafana.example.com"},
    [FLAG_ALLOW_HOST] = {"allow-host", OPTION_LIST, OPTION_CONFIGURES, "NAME,NAME",
        .help = "Further names by which the port is reached, such as a proxy's"},

    [FLAG_URL] = {"url", OPTION_TEXT, OPTION_CONFIGURES, "URL",
        .help = "The server", .fallback = "http://127.0.0.1:7717"},
    /* The URL that is configured for a host's clients must not lead `up` away from itself. */
    [FLAG_UP_URL] = {"url", OPTION_TEXT, OPTION_ASKS, "URL",
        .help = "Where the collector sends, if not to this server"},
    [FLAG_TOKEN] = {"token", OPTION_SECRET, OPTION_CONFIGURES, "TOKEN",
        .help = "A token for the server; other users can see a flag, but not a variable"},
    [FLAG_TOKEN_FILE] = {"token-file", OPTION_PATH, OPTION_CONFIGURES, "FILE",
        .help = "A file that holds the token"},
    [FLAG_CA] = {"ca", OPTION_PATH, OPTION_CONFIGURES, "FILE",
        .help = "PEM certificates to trust for https, in place of the system's"},
    [FLAG_STATE] = {"state", OPTION_PATH, OPTION_CONFIGURES, "DIR",
        .help = "Where the collector keeps its spool", .make_fallback = default_state},
    [FLAG_RUN_DIR] = {"run-dir", OPTION_PATH, OPTION_CONFIGURES, "DIR",
        .help = "Where programs and the collector meet", .fallback = RUN_DIR_DEFAULT},
    [FLAG_HOST] = {"host", OPTION_TEXT, OPTION_CONFIGURES, "NAME",
        .help = "This host's name in its events", .make_fallback = default_host},
    [FLAG_HOST_LABELS] = {"labels", OPTION_LIST, OPTION_CONFIGURES, "K=V,K=V",
        .help = "Labels for all of this host's events"},
    [FLAG_FLUSH_EVERY] = {"flush-every", OPTION_DURATION, OPTION_CONFIGURES, "DURATION",
        .help = "The longest that an event waits in its program", .fallback = "1s"},
    [FLAG_SPOOL_SIZE] = {"spool-size", OPTION_SIZE, OPTION_CONFIGURES, "SIZE",
        .help = "Disk for events that the server does not have yet", .fallback = "1GiB"},
    [FLAG_CATEGORIES] = {"categories", OPTION_TEXT, OPTION_CONFIGURES, "A,B",
        .help = "What programs record: all, none, A,B or all,-A", .fallback = "all"},
    [FLAG_METRICS_LISTEN] = {"metrics-listen", OPTION_TEXT, OPTION_CONFIGURES, "HOST:PORT",
        .help = "Serve the collector's /metrics, /healthz and /readyz here"},

    [FLAG_SERVICE] = {"service", OPTION_TEXT, OPTION_CONFIGURES, "NAME",
        .help = "The service of events that name none"},
    [FLAG_LABELS] = {"labels", OPTION_LIST, OPTION_CONFIGURES, "K=V,K=V",
        .help = "Labels for events that lack them"},

    [FLAG_FROM] = {"from", OPTION_TIME, OPTION_ASKS, "TIME",
        .help = "Start at this time: 5m (ago), 2026-12-25T10:00:00Z, or Unix seconds"},
    [FLAG_TO] = {"to", OPTION_TIME, OPTION_ASKS, "TIME",
        .help = "End before this time"},
    [FLAG_CURSOR] = {"cursor", OPTION_TEXT, OPTION_ASKS, "CURSOR",
        .help = "Go on from where an earlier tail stopped"},
    [FLAG_FOR] = {"for", OPTION_DURATION, OPTION_ASKS, "DURATION",
        .help = "Stop after this long"},
    [FLAG_SORT] = {"sort", OPTION_TEXT, OPTION_ASKS, "FIELD",
        .help = "time, dur or value; a - in front means descending", .fallback = "-time"},
    [FLAG_LIMIT] = {"limit", OPTION_COUNT, OPTION_ASKS, "N",
        .help = "The most events to print; 0 prints all", .fallback = "100"},
    [FLAG_BY] = {"by", OPTION_LIST, OPTION_ASKS, "FIELDS",
        .help = "Group by these fields, attributes or labels: name,status"},
    [FLAG_OF] = {"of", OPTION_TEXT, OPTION_ASKS, "FIELD",
        .help = "What to measure: dur, value or an attribute", .fallback = "dur"},
    [FLAG_STEP] = {"step", OPTION_DURATION, OPTION_ASKS, "DURATION",
        .help = "Split each group into buckets of time this long"},
    [FLAG_GROUP_LIMIT] = {"limit", OPTION_COUNT, OPTION_ASKS, "N",
        .help = "The largest so many groups; 0 prints all (default: 10000, or all with --step)"},
    [FLAG_EXPORT_FORMAT] = {"format", OPTION_TEXT, OPTION_ASKS, "FORMAT",
        .help = "chrome, ndjson or csv; by default, from the file's extension"},
    [FLAG_OUTPUT] = {"output", OPTION_PATH, OPTION_ASKS, "FILE", .letter = 'o',
        .help = "The file to write, in place of standard output"},
    [FLAG_IMPORT_FORMAT] = {"format", OPTION_TEXT, OPTION_ASKS, "FORMAT",
        .help = "The files' format: ndjson"},
    /* TAILRACE_SERVICE names a program, and must not replace the services in a file. */
    [FLAG_IMPORT_SERVICE] = {"service", OPTION_TEXT, OPTION_ASKS, "NAME",
        .help = "The service of all the events, in place of their own"},
    [FLAG_AT] = {"at", OPTION_TIME, OPTION_ASKS, "TIME",
        .help = "The time of events that have none"},
    [FLAG_RULE_FILTER] = {"q", OPTION_TEXT, OPTION_ASKS, "FILTER",
        .help = "The events to count, in place of the words after NAME"},
    [FLAG_RULE_BY] = {"by", OPTION_LIST, OPTION_ASKS, "FIELDS",
        .help = "Fields, attributes or labels that become Prometheus labels: name,status"},
    [FLAG_RULE_OF] = {"of", OPTION_TEXT, OPTION_ASKS, "FIELD",
        .help = "What to measure: dur (the default), value or an attribute"},
    [FLAG_BUCKETS] = {"buckets", OPTION_LIST, OPTION_ASKS, "A,B",
        .help = "The buckets' upper bounds: 5ms,1s for dur, else numbers"},
    [FLAG_MAX_SERIES] = {"max-series", OPTION_COUNT, OPTION_ASKS, "N",
        .help = "How many combinations of --by get a series of their own"},
    [FLAG_TIMEOUT] = {"timeout", OPTION_DURATION, OPTION_ASKS, "DURATION",
        .help = "Give up after this long; 0 waits for ever", .fallback = "60s"},
    [FLAG_JSON] = {"json", OPTION_SWITCH, OPTION_ASKS,
        .help = "Print JSON, one object to a line"},
};
/* clang-format on */
