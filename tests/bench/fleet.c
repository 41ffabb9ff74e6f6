/* `bench_fleet csv|ndjson|frames EVENTS HOSTS [GAP_NS]` writes the fleet workload of
 * docs/performance.md to standard output, with a mean of GAP_NS between events. Only `host` depends
 * on HOSTS, and a longer run starts with a shorter one's events. Text is in the order of time.
 * Frames are each host's batch of the first second, then of the next; a host's number is the start
 * of its stream id. */
#include "common/base/timestamp.h"
#include "proto/frame.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SEED = 20261225,
    NAMES = 200,
    HOSTS_MAX = 1000,
    THREADS = 64,
    FIRST_TID = 4100,
    REGIONS = 8,
    MEAN_GAP_NS = 10000,
    SECOND_NS = 1000000000,
};

static const int64_t START_NS = INT64_C(1790000000) * SECOND_NS;
static const char *const regions[REGIONS] = {"us-east",  "us-west",  "eu-west", "eu-north",
                                             "ap-south", "ap-north", "sa-east", "af-south"};

struct span {
    int64_t time_ns;
    int64_t dur_ns;
    int64_t bytes;
    int name;
    int host;
    int tid;
    int region;
};

struct fleet {
    GRand *random;
    int64_t now_ns;
    double mean_gap_ns;
    int host_count;
    double shares[NAMES]; /* Cumulative. */
    double medians_ns[NAMES];
    char names[NAMES][16];
    char hosts[HOSTS_MAX][16];
};

static void fleet_init(struct fleet *fleet, int host_count)
{
    fleet->random = g_rand_new_with_seed(SEED);
    fleet->now_ns = START_NS;
    fleet->host_count = host_count;
    double total = 0;
    for (int i = 0; i < NAMES; i++) {
        total += 1.0 / (i + 1);
        fleet->shares[i] = total;
        fleet->medians_ns[i] = exp(g_rand_double_range(fleet->random, log(2e3), log(500e3)));
        g_snprintf(fleet->names[i], sizeof fleet->names[i], "operation.%03d", i);
    }
    for (int i = 0; i < HOSTS_MAX; i++) {
        g_snprintf(fleet->hosts[i], sizeof fleet->hosts[i], "host-%03d", i);
    }
}

static double draw_exponential(GRand *random)
{
    return -log(1 - g_rand_double(random));
}

static int draw_name(struct fleet *fleet)
{
    double share = g_rand_double(fleet->random) * fleet->shares[NAMES - 1];
    int name = 0;
    while (name < NAMES - 1 && fleet->shares[name] <= share) {
        name++;
    }
    return name;
}

static struct span draw_span(struct fleet *fleet)
{
    GRand *random = fleet->random;
    fleet->now_ns += llround(fleet->mean_gap_ns * draw_exponential(random));
    struct span span = {.time_ns = fleet->now_ns, .name = draw_name(fleet)};
    /* Box and Muller's method gives two independent normal values. */
    double radius = sqrt(2 * draw_exponential(random));
    double angle = 2 * M_PI * g_rand_double(random);
    span.dur_ns = llround(fleet->medians_ns[span.name] * exp(radius * cos(angle)));
    span.bytes = llround(1000 * exp(radius * sin(angle)));
    span.host = g_rand_int_range(random, 0, HOSTS_MAX) % fleet->host_count;
    span.tid = FIRST_TID + g_rand_int_range(random, 0, THREADS);
    span.region = g_rand_double(random) < 0.7 ? 0 : g_rand_int_range(random, 1, REGIONS);
    return span;
}

static void write_csv(struct fleet *fleet, long count)
{
    for (long i = 0; i < count; i++) {
        struct span span = draw_span(fleet);
        printf("%" PRId64 ",%s,%" PRId64 ",%s,%d,%" PRId64 ",%s\n", span.time_ns,
               fleet->names[span.name], span.dur_ns, fleet->hosts[span.host], span.tid, span.bytes,
               regions[span.region]);
    }
}

static void write_ndjson(struct fleet *fleet, long count)
{
    for (long i = 0; i < count; i++) {
        struct span span = draw_span(fleet);
        struct timestamp_text time = timestamp_format(span.time_ns);
        printf("{\"time\":\"%s\",\"name\":\"%s\",\"dur\":%" PRId64 ",\"host\":\"%s\",\"tid\":%d,"
               "\"attrs\":{\"bytes\":%" PRId64 ",\"region\":\"%s\"}}\n",
               time.text, fleet->names[span.name], span.dur_ns, fleet->hosts[span.host], span.tid,
               span.bytes, regions[span.region]);
    }
}

struct collector {
    struct frame_name name; /* Of its next frame. */
    GArray *spans;          /* Of this second. */
};

static void add_span(struct batch_builder *builder, const struct fleet *fleet,
                     const struct span *span)
{
    struct event_attr attrs[] = {
        {text_of("bytes"), {.type = VALUE_INT, .integer = span->bytes}},
        {text_of("region"), {.type = VALUE_STRING, .string = text_of(regions[span->region])}},
    };
    struct event event = {
        .time_ns = span->time_ns,
        .kind = EVENT_SPAN,
        .name = text_of(fleet->names[span->name]),
        .has_dur = true,
        .dur_ns = span->dur_ns,
        .has_tid = true,
        .tid = span->tid,
        .process = {.host = text_of(fleet->hosts[span->host])},
        .attrs = attrs,
        .attr_count = G_N_ELEMENTS(attrs),
    };
    batch_builder_add(builder, &event);
}

static void write_frame(struct collector *collector, struct batch_builder *builder)
{
    g_autoptr(GByteArray) frame = g_byte_array_new();
    collector->name.tally += frame_encode(frame, &collector->name, builder).own_tally;
    collector->name.sequence++;
    (void)fwrite(frame->data, 1, frame->len, stdout); /* main() checks the stream. */
}

static void write_second(const struct fleet *fleet, struct collector *collectors,
                         struct batch_builder *builder)
{
    for (int host = 0; host < fleet->host_count; host++) {
        GArray *spans = collectors[host].spans;
        for (guint i = 0; i < spans->len; i++) {
            add_span(builder, fleet, &g_array_index(spans, struct span, i));
            if (i + 1 == spans->len || batch_builder_is_full(builder)) {
                write_frame(&collectors[host], builder);
            }
        }
        g_array_set_size(spans, 0);
    }
}

static void write_frames(struct fleet *fleet, long count)
{
    struct collector collectors[HOSTS_MAX];
    for (int host = 0; host < HOSTS_MAX; host++) {
        collectors[host] = (struct collector){
            .name = {.stream = {{host & 0xff, host >> 8, 1}}, .sequence = 1},
            .spans = g_array_new(false, false, sizeof(struct span)),
        };
    }
    struct batch_builder *builder = batch_builder_new();
    int64_t second = START_NS / SECOND_NS;
    for (long i = 0; i < count; i++) {
        struct span span = draw_span(fleet);
        if (span.time_ns / SECOND_NS != second) {
            write_second(fleet, collectors, builder);
            second = span.time_ns / SECOND_NS;
        }
        g_array_append_val(collectors[span.host].spans, span);
    }
    write_second(fleet, collectors, builder);
    batch_builder_free(builder);
    for (int host = 0; host < HOSTS_MAX; host++) {
        g_array_unref(collectors[host].spans);
    }
}

static const struct format {
    const char *name;
    void (*write)(struct fleet *fleet, long count);
} formats[] = {{"csv", write_csv}, {"ndjson", write_ndjson}, {"frames", write_frames}, {0}};

int main(int argc, char **argv)
{
    const struct format *format = formats;
    bool has_arguments = argc == 4 || argc == 5;
    while (has_arguments && format->name != NULL && strcmp(format->name, argv[1]) != 0) {
        format++;
    }
    long host_count = has_arguments ? strtol(argv[3], NULL, 10) : 0;
    if (format->name == NULL || host_count < 1 || host_count > HOSTS_MAX) {
        (void)fprintf(stderr, "usage: %s csv|ndjson|frames EVENTS HOSTS [GAP_NS]\n", argv[0]);
        return 2;
    }
    struct fleet fleet;
    fleet_init(&fleet, (int)host_count);
    fleet.mean_gap_ns = argc == 5 ? strtod(argv[4], NULL) : MEAN_GAP_NS;
    format->write(&fleet, strtol(argv[2], NULL, 10));
    g_rand_free(fleet.random);
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : 1;
}
