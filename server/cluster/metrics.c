#include "common/base/metrics.h"
#include "server/cluster/state.h"

static double read_held(struct cluster *cluster, size_t number)
{
    return (double)cluster->partitions[number]->held_bytes;
}

static double read_limit(struct cluster *cluster, size_t number)
{
    return (double)lane_bytes_max(cluster->partitions[number]->bytes_max);
}

static double read_lease(struct cluster *cluster, size_t number)
{
    return leases_holds(cluster->leases, number);
}

static double read_touch(struct cluster *cluster, size_t number)
{
    struct error ignored;
    return partition_is_in_touch(cluster->partitions[number], &ignored);
}

static void write_partitions(struct cluster *cluster, GString *out)
{
    static const struct {
        const char *name;
        const char *help;
        double (*read)(struct cluster *cluster, size_t number);
    } families[] = {
        {"tailrace_cluster_stream_bytes", "What the partition has in NATS and not yet in S3.",
         read_held},
        {"tailrace_cluster_stream_limit_bytes", "At so much, the partition refuses writes.",
         read_limit},
        {"tailrace_cluster_lease_held", "Whether this server seals the partition.", read_lease},
        {"tailrace_cluster_partition_in_touch", "Whether this server follows the partition.",
         read_touch},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        metrics_declare(out, METRIC_GAUGE, families[i].name, families[i].help);
        for (size_t number = 0; number < cluster->store.partitions; number++) {
            g_autofree char *label = g_strdup_printf("%zu", number);
            metrics_sample(out, families[i].name, METRICS_LABELS("partition", label),
                           families[i].read(cluster, number));
        }
    }
}

void cluster_write_metrics(struct store *store, GString *out)
{
    struct cluster *cluster = (struct cluster *)store;
    struct lane_counts counts = publisher_counts(cluster->publisher);
    metrics_gauge(out, "tailrace_cluster_servers", "Servers that this one sees alive, with itself.",
                  (double)leases_count_servers(cluster->leases));
    metrics_counter(out, "tailrace_cluster_packets_total",
                    "Messages that this server has made for the streams.", (double)counts.packets);
    metrics_counter(out, "tailrace_cluster_resent_packets_total",
                    "Messages that it has sent again, in doubt.", (double)counts.resent_packets);
    metrics_counter(out, "tailrace_cluster_sealed_segments_total",
                    "Segments that this server has sealed into S3.",
                    (double)cluster->sealed_segments);
    metrics_counter(out, "tailrace_cluster_seal_failures_total",
                    "Its failures to seal or trim a partition.", (double)cluster->seal_failures);
    write_partitions(cluster, out);
    bucket_write_metrics(cluster->bucket, out);
    cache_write_metrics(cluster->cache, out);
}
