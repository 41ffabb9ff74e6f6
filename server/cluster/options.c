#include "server/cluster/options.h"

#include "common/base/units.h"
#include "server/cluster/nats/connection_urls.h"
#include "server/cluster/s3/bucket_url.h"
#include "server/store/store.h"

#include <string.h>

enum {
    NAME_BYTES_MAX = 64,
    REPLICAS_MAX = 5, /* JetStream's limit. */
};

static bool check_name(const char *name, struct error *err)
{
    size_t size = strlen(name);
    if (size == 0 || size > NAME_BYTES_MAX ||
        strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_") != size) {
        return error_set(err, ERROR_INVALID,
                         "--cluster is '%.100s'; write 1 to %d letters, digits, - and _", name,
                         NAME_BYTES_MAX);
    }
    return true;
}

static bool check_count(const char *flag, uint64_t count, int most, struct error *err)
{
    return (count >= 1 && count <= (uint64_t)most) ||
           error_set(err, ERROR_INVALID, "%s is %ju; it must be from 1 to %d", flag,
                     (uintmax_t)count, most);
}

/* Whether it is enough for all partitions shows only once the cluster has said how many it has. */
static bool check_stream_size(uint64_t bytes, struct error *err)
{
    return bytes >= CLUSTER_STREAM_BYTES_MIN ||
           error_set(
               err, ERROR_INVALID, "--stream-size is %s; it must be at least %s for each partition",
               units_format_size(bytes).text, units_format_size(CLUSTER_STREAM_BYTES_MIN).text);
}

static bool check_nats(const struct nats_options *options, struct error *err)
{
    if ((options->certificate_path == NULL) != (options->key_path == NULL)) {
        return error_set(err, ERROR_INVALID, "give both --nats-cert and --nats-key, or neither");
    }
    struct connection_urls urls;
    bool is_valid = connection_urls_parse(options->urls, &urls, err);
    connection_urls_clear(&urls);
    return is_valid;
}

static bool check_s3(const char *text, struct error *err)
{
    struct bucket_url url;
    bool is_valid = bucket_url_parse(text, &url, err);
    bucket_url_clear(&url);
    return is_valid;
}

bool cluster_options_check(const struct cluster_options *options, struct error *err)
{
    if (options->nats.urls == NULL) {
        return options->s3_url == NULL ||
               error_set(err, ERROR_INVALID, "--s3 needs --nats: a cluster has both");
    }
    if (options->s3_url == NULL) {
        return error_set(err, ERROR_INVALID, "--nats needs --s3: a cluster has both");
    }
    return check_nats(&options->nats, err) && check_s3(options->s3_url, err) &&
           check_name(options->name, err) &&
           check_count("--replicas", options->replicas, REPLICAS_MAX, err) &&
           check_count("--partitions", options->partitions, STORE_PARTITIONS_MAX, err) &&
           check_stream_size(options->stream_bytes, err);
}
