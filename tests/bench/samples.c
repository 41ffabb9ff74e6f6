/* `bench_samples SAMPLES HOSTS` writes CPU samples of one made-up program to standard output, as
 * the frames that collectors would send: each host's first second, then the next. The program has
 * 20,000 call paths through 4,000 functions, drawn by Zipf's law, and a sample lies at one of 8
 * addresses in its function. Every other host runs version 2. */
#include "proto/frame.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SEED = 20261225,
    FUNCTIONS = 4000,
    PATHS = 20000,
    TRUNK_DEPTH = 10,
    DEPTH_MAX = 64,
    ADDRESSES = 8,
    CALL_SITES = 4,
    THREADS = 4,
    SAMPLES_A_SECOND = 1000 * THREADS,
    INTERVAL_NS = 1000000,
    JITTER_NS = 20000,
    SECOND_NS = 1000000000,
    HOSTS_MAX = 256,
};

static const int64_t START_NS = INT64_C(1790000000) * SECOND_NS;

struct path {
    int parent;
    int function;
    int call_site; /* In the parent's function. */
    int depth;
};

struct program {
    GRand *random;
    struct path paths[PATHS];
    int ranks[PATHS]; /* The commonest path first. */
    char names[FUNCTIONS][48];
    /* The index in the batch at hand, plus one; or 0. */
    uint32_t frames[FUNCTIONS][CALL_SITES + ADDRESSES];
};

static void program_init(struct program *program)
{
    GRand *random = program->random = g_rand_new_with_seed(SEED);
    for (int i = 0; i < FUNCTIONS; i++) {
        g_snprintf(program->names[i], sizeof program->names[i], "shop::Part%03d::method_%04d(int)",
                   i / 20, i);
    }
    for (int i = 0; i < PATHS; i++) {
        int parent =
            i <= TRUNK_DEPTH ? i - 1 : g_rand_int_range(random, MAX(i / 4, TRUNK_DEPTH), i);
        int depth = parent < 0 ? 1 : program->paths[parent].depth + 1;
        g_assert(depth <= DEPTH_MAX);
        program->paths[i] = (struct path){parent, g_rand_int_range(random, 0, FUNCTIONS),
                                          g_rand_int_range(random, 0, CALL_SITES), depth};
        int other = g_rand_int_range(random, 0, i + 1);
        program->ranks[i] = program->ranks[other];
        program->ranks[other] = i;
    }
}

static uint32_t find_frame(struct program *program, int function, int place,
                           struct batch_builder *builder)
{
    uint32_t *known = &program->frames[function][place];
    if (*known == 0) {
        struct event_frame frame = {
            .function = text_of(program->names[function]),
            .file = text_of("shop.cc"),
            .module = text_of("/usr/bin/shop"),
            .build_id = text_of("5f1c0de5f1c0de5f1c0de5f1c0de5f1c0de5f1c0"),
            .line = 20 * function + place,
            .address = 0x1000 + 256 * function + 8 * place,
        };
        *known = batch_builder_frame(builder, &frame) + 1;
    }
    return *known - 1;
}

/* For the builder's last event. */
static void draw_stack(struct program *program, struct batch_builder *builder)
{
    int rank = (int)pow(PATHS, g_rand_double(program->random)) - 1;
    int place = CALL_SITES + g_rand_int_range(program->random, 0, ADDRESSES);
    uint32_t frames[DEPTH_MAX];
    size_t count = 0;
    for (int at = program->ranks[rank]; at >= 0; at = program->paths[at].parent) {
        frames[count++] = find_frame(program, program->paths[at].function, place, builder);
        place = program->paths[at].call_site;
    }
    batch_builder_stack_of(builder, frames, count);
}

static void write_frame(struct frame_name *name, struct batch_builder *builder)
{
    g_autoptr(GByteArray) frame = g_byte_array_new();
    name->tally += frame_encode(frame, name, builder).own_tally;
    name->sequence++;
    (void)fwrite(frame->data, 1, frame->len, stdout); /* main() checks the stream. */
}

static void add_report(struct batch_builder *builder, const struct event *sample)
{
    struct event_attr state = {text_of("cpu"), {.type = VALUE_STRING, .string = text_of("on")}};
    struct event mark = {.time_ns = sample->time_ns,
                         .kind = EVENT_MARK,
                         .name = text_of("profilers"),
                         .category = text_of(EVENT_OWN_CATEGORY),
                         .process = sample->process,
                         .attrs = &state,
                         .attr_count = 1};
    batch_builder_add(builder, &mark);
}

static void write_second(struct program *program, int64_t second, int host, long count,
                         struct frame_name *name, struct batch_builder *builder)
{
    g_autofree char *host_name = g_strdup_printf("host-%03d", host);
    struct event_label version = {text_of("version"), text_of(host % 2 == 0 ? "1" : "2")};
    struct event sample = {
        .time_ns = START_NS + second * SECOND_NS,
        .kind = EVENT_SAMPLE,
        .name = text_of("cpu"),
        .value = {.type = VALUE_INT},
        .unit = text_of("nanoseconds"),
        .has_tid = true,
        .process = {text_of(host_name), text_of("shop"), true, 812, host + 1, &version, 1, 0},
    };
    if (second % 60 == host % 60 || second == 0) {
        add_report(builder, &sample);
    }
    for (long i = 0; i < count; i++) {
        int jitter_ns = g_rand_int_range(program->random, 0, JITTER_NS);
        sample.tid = 812 + i / 1000;
        sample.time_ns = START_NS + second * SECOND_NS + i % 1000 * INTERVAL_NS + jitter_ns;
        sample.value.integer = INTERVAL_NS - JITTER_NS / 2 + jitter_ns;
        batch_builder_add(builder, &sample);
        draw_stack(program, builder);
        if (i + 1 == count || batch_builder_is_full(builder)) {
            write_frame(name, builder);
            memset(program->frames, 0, sizeof program->frames);
        }
    }
}

int main(int argc, char **argv)
{
    long host_count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (host_count < 1 || host_count > HOSTS_MAX) {
        (void)fprintf(stderr, "usage: %s SAMPLES HOSTS\n", argv[0]);
        return 2;
    }
    struct program *program = g_new0(struct program, 1);
    program_init(program);
    struct frame_name names[HOSTS_MAX];
    for (int host = 0; host < HOSTS_MAX; host++) {
        names[host] = (struct frame_name){.stream = {{host, 0, 1}}, .sequence = 1};
    }
    struct batch_builder *builder = batch_builder_new();
    long left = strtol(argv[1], NULL, 10);
    for (long turn = 0; left > 0; turn++, left -= SAMPLES_A_SECOND) {
        int host = (int)(turn % host_count);
        write_second(program, turn / host_count, host, MIN(left, SAMPLES_A_SECOND), &names[host],
                     builder);
    }
    batch_builder_free(builder);
    g_rand_free(program->random);
    g_free(program);
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : 1;
}
