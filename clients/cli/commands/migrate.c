#include "clients/cli/cli.h"

#include "clients/cli/output/output.h"
#include "common/base/json.h"
#include "common/base/units.h"
#include "server/cluster/migration.h"
#include "server/control/transfer.h"

static void append_json(GString *out, const struct migration_counts *counts,
                        const struct transfer_counts *kept)
{
    struct json *json = json_new(out);
    json_open_object(json, NULL);
    json_int(json, "events", (int64_t)counts->events);
    json_int(json, "lost", (int64_t)counts->lost);
    json_int(json, "segments", (int64_t)counts->segments);
    json_int(json, "bytes", (int64_t)counts->bytes);
    json_int(json, "known_segments", (int64_t)counts->known_segments);
    json_int(json, "hosts", (int64_t)counts->hosts);
    json_int(json, "recordings", (int64_t)kept->recordings);
    json_int(json, "triggers", (int64_t)kept->triggers);
    json_int(json, "rules", (int64_t)kept->rules);
    json_int(json, "snapshots", (int64_t)kept->snapshots);
    json_close_object(json);
    json_free(json);
    g_string_append_c(out, '\n');
}

static void append_text(GString *out, const struct migration_counts *counts,
                        const struct transfer_counts *kept)
{
    g_string_append_printf(out, "Copied %s event%s in %s segment%s (%s).\n",
                           output_format_count(counts->events).text, output_plural(counts->events),
                           output_format_count(counts->segments).text,
                           output_plural(counts->segments), units_format_size(counts->bytes).text);
    g_string_append_printf(out,
                           "Added %zu recording%s, %zu trigger%s, %zu rule%s and %zu snapshot%s.\n",
                           kept->recordings, output_plural(kept->recordings), kept->triggers,
                           output_plural(kept->triggers), kept->rules, output_plural(kept->rules),
                           kept->snapshots, output_plural(kept->snapshots));
    if (counts->known_segments > 0) {
        g_string_append_printf(out, "The cluster already had %s segment%s.\n",
                               output_format_count(counts->known_segments).text,
                               output_plural(counts->known_segments));
    }
    if (counts->lost > 0) {
        g_string_append_printf(out,
                               "Damage had cost %s event%s, which the cluster has as losses.\n",
                               output_format_count(counts->lost).text, output_plural(counts->lost));
    }
}

static int run_migrate(const struct options *options)
{
    struct cluster_options cluster = cli_cluster(options);
    if (cluster.nats.urls == NULL && cluster.s3_url == NULL) {
        output_note("migrate needs the cluster's --nats and --s3");
        return CLI_WRONG_USAGE;
    }
    const char *path = options_arguments(options)[0];
    struct error err;
    struct migration_counts counts = {0};
    struct migration *migration =
        cluster_options_check(&cluster, &err) ? migration_open(path, &cluster, &err) : NULL;
    bool is_usage = migration == NULL && err.code == ERROR_INVALID;
    /* The recordings come first, or a collector that moves would end them. */
    struct transfer_counts kept = {0};
    bool done = migration != NULL &&
                transfer_kept(migration_target(migration), path, &kept, &err) &&
                migration_copy_log(migration, &counts, &err);
    migration_close(migration);
    if (!done) {
        output_note("%s", err.message);
        return is_usage ? CLI_WRONG_USAGE : CLI_FAILED;
    }
    g_autoptr(GString) out = g_string_new(NULL);
    (options_number(options, FLAG_JSON) ? append_json : append_text)(out, &counts, &kept);
    return cli_print(out);
}

const struct option_command migrate_command = {
    .name = "migrate",
    .summary = "Copy a single server's data into a cluster",
    .arguments = "DIR",
    .arguments_min = 1,
    .arguments_max = 1,
    .details = "Stop that server first. Its events, hosts, recordings, triggers, rules and\n"
               "snapshots are copied, and stay in DIR too. If it is cut short, run it again: it\n"
               "copies nothing twice. Of a config file it reads [migrate] and [server].\n",
    .examples = "tailrace migrate ./data --nats nats://nats:4222 --s3 https://s3/traces\n",
    .options = (const int[]){CLUSTER_FLAGS, FLAG_JSON, FLAG_CONFIG, FLAG_END},
    .sections = (const char *const[]){"server", NULL},
    .run = run_migrate,
};
