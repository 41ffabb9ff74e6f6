#include "clients/cli/cli.h"

#include "clients/cli/output/output.h"

#include <sys/resource.h>

struct cluster_options cli_cluster(const struct options *options)
{
    return (struct cluster_options){
        .nats.urls = options_text(options, FLAG_NATS),
        .nats.creds_path = options_text(options, FLAG_NATS_CREDS),
        .nats.ca_path = options_text(options, FLAG_NATS_CA),
        .nats.certificate_path = options_text(options, FLAG_NATS_CERT),
        .nats.key_path = options_text(options, FLAG_NATS_KEY),
        .s3_url = options_text(options, FLAG_S3),
        .name = options_text(options, FLAG_CLUSTER),
        .replicas = (uint64_t)options_number(options, FLAG_REPLICAS),
        .partitions = (uint64_t)options_number(options, FLAG_PARTITIONS),
        .stream_bytes = (uint64_t)options_number(options, FLAG_STREAM_SIZE),
        .cache_bytes = (uint64_t)options_number(options, FLAG_CACHE_SIZE),
    };
}

const char *cli_find_given(const struct options *options, const enum flag *flags)
{
    while (*flags != FLAG_END && !options_is_flag(options, *flags)) {
        flags++;
    }
    return *flags != FLAG_END ? cli_flags[*flags].name : NULL;
}

int cli_fail(const struct options *options, struct error *err)
{
    options_explain(options, err);
    output_note("%s", err->message);
    return err->code == ERROR_INVALID ? CLI_WRONG_USAGE : CLI_FAILED;
}

int cli_print(const GString *result)
{
    struct error err;
    if (output_write(result, &err) == OUTPUT_FAILED) {
        output_note("%s", err.message);
        return CLI_FAILED;
    }
    return CLI_DONE;
}

struct credentials cli_credentials(const struct options *options)
{
    bool is_in_file = options_outranks(options, FLAG_TOKEN_FILE, FLAG_TOKEN);
    return (struct credentials){
        .token = is_in_file ? NULL : options_text(options, FLAG_TOKEN),
        .token_path = is_in_file ? options_text(options, FLAG_TOKEN_FILE) : NULL,
        .ca_path = options_text(options, FLAG_CA),
    };
}

void cli_raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}
