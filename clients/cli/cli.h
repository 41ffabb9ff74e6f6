/* The commands of `tailrace` and their flags. To add a flag, give it an id here and a row in
 * flags.c, and list it in its commands. To add a command, write commands/NAME.c, declare it here
 * and list it in commands.c. (`up`, `server` and `collector` share daemons.c.) Commands ask the
 * server or the collector through client/, and print through output/. */
#ifndef CLIENTS_CLI_CLI_H
#define CLIENTS_CLI_CLI_H

#include "common/base/options.h"
#include "common/http/credentials.h"
#include "server/cluster/options.h"

enum cli_status {
    CLI_DONE,
    CLI_FAILED,
    CLI_WRONG_USAGE,
    CLI_REGRESSION,
};

enum flag {
    FLAG_END,
    FLAG_CONFIG,
    FLAG_DATA,
    FLAG_LISTEN,
    FLAG_ROLL_SIZE,
    FLAG_ROLL_EVERY,
    FLAG_KEEP_SIZE,
    FLAG_KEEP_FOR,
    FLAG_QUERY_TIMEOUT,
    FLAG_QUERY_MEMORY,
    FLAG_HOST_RATE,
    FLAG_PUBLIC_URL,
    FLAG_NATS,
    FLAG_NATS_CREDS,
    FLAG_NATS_CA,
    FLAG_NATS_CERT,
    FLAG_NATS_KEY,
    FLAG_S3,
    FLAG_CLUSTER,
    FLAG_REPLICAS,
    FLAG_PARTITIONS,
    FLAG_STREAM_SIZE,
    FLAG_CACHE_SIZE,
    FLAG_TOKENS,
    FLAG_NO_AUTH,
    FLAG_TLS_CERT,
    FLAG_TLS_KEY,
    FLAG_ALLOW_ORIGIN,
    FLAG_ALLOW_HOST,
    FLAG_URL,
    FLAG_UP_URL,
    FLAG_TOKEN,
    FLAG_TOKEN_FILE,
    FLAG_CA,
    FLAG_STATE,
    FLAG_RUN_DIR,
    FLAG_HOST,
    FLAG_HOST_LABELS,
    FLAG_FLUSH_EVERY,
    FLAG_SPOOL_SIZE,
    FLAG_CATEGORIES,
    FLAG_HOST_PROFILE,
    FLAG_HOST_MODE,
    FLAG_FLIGHT_SIZE,
    FLAG_CRASH_SNAPSHOT,
    FLAG_ATTACH,
    FLAG_HOST_SAMPLE_EVERY,
    FLAG_METRICS_LISTEN,
    FLAG_SERVICE,
    FLAG_LABELS,
    FLAG_PROCESS_SERVICE,
    FLAG_PROCESS_LABELS,
    FLAG_PROFILE,
    FLAG_ATTACH_PROFILE,
    FLAG_PROCESS_PROVIDERS,
    FLAG_STARTING,
    FLAG_SAMPLE_EVERY,
    FLAG_RUN_OUTPUT,
    FLAG_RUN_FORMAT,
    FLAG_FROM,
    FLAG_TO,
    FLAG_CURSOR,
    FLAG_FOR,
    FLAG_SORT,
    FLAG_LIMIT,
    FLAG_BY,
    FLAG_OF,
    FLAG_STEP,
    FLAG_GROUP_LIMIT,
    FLAG_TYPE,
    FLAG_FUNCTION_SORT,
    FLAG_FUNCTION_LIMIT,
    FLAG_BASE,
    FLAG_BASE_FROM,
    FLAG_BASE_TO,
    FLAG_NORMALIZE,
    FLAG_FAIL_OVER,
    FLAG_EXPORT_FORMAT,
    FLAG_OUTPUT,
    FLAG_IMPORT_FORMAT,
    FLAG_IMPORT_TYPE,
    FLAG_IMPORT_UNIT,
    FLAG_IMPORT_SERVICE,
    FLAG_AT,
    FLAG_RULE_FILTER,
    FLAG_RULE_BY,
    FLAG_RULE_OF,
    FLAG_BUCKETS,
    FLAG_MAX_SERIES,
    FLAG_WHERE,
    FLAG_RECORDING_CATEGORIES,
    FLAG_RECORDING_PROFILE,
    FLAG_PROVIDERS,
    FLAG_RECORDING_SAMPLE_EVERY,
    FLAG_RECORDING_MODE,
    FLAG_WHEN,
    FLAG_BEFORE,
    FLAG_AFTER,
    FLAG_COOLDOWN,
    FLAG_WEBHOOK,
    FLAG_TIMEOUT,
    FLAG_JSON,
    FLAG_COUNT,
};

/* Those of every command that talks to the server. */
#define CLIENT_FLAGS FLAG_URL, FLAG_TOKEN, FLAG_TOKEN_FILE, FLAG_CA
/* Those of every command that joins a cluster. */
#define CLUSTER_FLAGS                                                                              \
    FLAG_NATS, FLAG_NATS_CREDS, FLAG_NATS_CA, FLAG_NATS_CERT, FLAG_NATS_KEY, FLAG_S3,              \
        FLAG_CLUSTER, FLAG_REPLICAS, FLAG_PARTITIONS, FLAG_STREAM_SIZE, FLAG_CACHE_SIZE

extern const struct option_spec cli_flags[FLAG_COUNT];

extern const struct option_command up_command;
extern const struct option_command server_command;
extern const struct option_command collector_command;
extern const struct option_command run_command;
extern const struct option_command attach_command;
extern const struct option_command tail_command;
extern const struct option_command query_command;
extern const struct option_command stats_command;
extern const struct option_command top_command;
extern const struct option_command diff_command;
extern const struct option_command export_command;
extern const struct option_command import_command;
extern const struct option_command recording_command;
extern const struct option_command trigger_command;
extern const struct option_command snapshot_command;
extern const struct option_command rule_command;
extern const struct option_command emit_command;
extern const struct option_command flush_command;
extern const struct option_command status_command;
extern const struct option_command verify_command;
extern const struct option_command migrate_command;

/* Borrows the options. Of --token and --token-file it takes the one from the earlier source. */
struct credentials cli_credentials(const struct options *options);

/* Reads CLUSTER_FLAGS, and borrows the options. cluster_options_check() comes next. */
struct cluster_options cli_cluster(const struct options *options);

/* The name of the first of these that is on the command line, or NULL. They end with FLAG_END. */
const char *cli_find_given(const struct options *options, const enum flag *flags);

/* Prints the failure, with where the options that it mentions were set, and returns the exit
 * status: ERROR_INVALID is wrong usage. */
int cli_fail(const struct options *options, struct error *err);

/* Prints a command's result and returns its exit status. A closed pipe is no failure. */
int cli_print(const GString *result);

/* For a process that holds a server, a collector or a sampler. */
void cli_raise_file_limit(void);

#endif
