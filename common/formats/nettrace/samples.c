/* The runtime's events that have a stack. They have no metadata, so their layouts are here. */
#include "common/formats/nettrace/translation.h"
#include "proto/pool_profile.h"

#include <inttypes.h>

/* A longer gap is a process that was stopped, or a thread that had no managed frames. */
#define SAMPLE_GAP_MAX_NS INT64_C(1000000000)

enum {
    SAMPLE_IN_MANAGED_CODE = 2,
    INSTANCE_BYTES = 2,
};

static struct event sample_of(struct translator *translator, const struct nettrace_row *row,
                              enum pool_profiler profiler, int64_t weight)
{
    struct event sample =
        translation_event(translator, row, EVENT_SAMPLE, text_of(pool_profiler_name(profiler)));
    sample.unit = text_of(pool_profiler_unit(profiler));
    sample.value = (struct value){VALUE_INT, .integer = weight};
    return sample;
}

/* The sampler sleeps between rounds, and so is always later than it means to be. */
static int64_t time_stood_for(struct translator *translator, struct thread_state *thread,
                              const struct nettrace_row *row)
{
    translator->round += thread->sampled_round == translator->round;
    int64_t gap_ns = row->time_ns - thread->sampled_ns;
    bool was_there = thread->sampled_round != 0 && thread->sampled_round + 1 == translator->round &&
                     gap_ns > 0 && gap_ns <= SAMPLE_GAP_MAX_NS;
    thread->sampled_round = translator->round;
    thread->sampled_ns = row->time_ns;
    return was_there ? gap_ns : row->header->sample_every_ns;
}

bool samples_take_thread(struct translator *translator, const struct nettrace_row *row,
                         struct error *err)
{
    struct byte_cursor payload = {.rest = row->payload};
    bool is_managed = cursor_number(&payload, 4) == SAMPLE_IN_MANAGED_CODE;
    struct thread_state *thread = translation_thread(translator, row);
    bool is_first = thread->sampled_round == 0;
    thread->unreported_ns += time_stood_for(translator, thread, row);
    int64_t weight_ns = thread->unreported_ns;
    int64_t every_ns = row->header->sample_every_ns;
    if (!is_first && translator->interval_ns > every_ns &&
        weight_ns < translator->interval_ns - every_ns / 2) {
        return true;
    }
    thread->unreported_ns = 0;
    struct event wall = sample_of(translator, row, POOL_PROFILER_WALL, weight_ns);
    if (!translation_add(translator, &wall, row->stack, err)) {
        return false;
    }
    if (!is_managed) {
        return true;
    }
    struct event cpu = sample_of(translator, row, POOL_PROFILER_CPU, weight_ns);
    return translation_add(translator, &cpu, row->stack, err);
}

bool samples_take_wait_start(struct translator *translator, const struct nettrace_row *row,
                             struct error *err G_GNUC_UNUSED)
{
    struct lock_wait *wait = &translation_thread(translator, row)->wait;
    g_free(wait->addresses);
    *wait = (struct lock_wait){
        .addresses = g_memdup2(row->stack.addresses, row->stack.depth * sizeof(uint64_t)),
        .depth = row->stack.depth,
        .start_ns = row->time_ns,
        .is_open = true,
    };
    /* Flags. Before .NET 8 that is all, and the rest reads as 0. */
    struct byte_cursor payload = {.rest = row->payload};
    (void)cursor_bytes(&payload, 1 + INSTANCE_BYTES);
    wait->lock = cursor_number(&payload, row->header->pointer_bytes);
    (void)cursor_bytes(&payload, row->header->pointer_bytes); /* The object, which may move. */
    wait->holder = cursor_number(&payload, 8);
    return true;
}

/* It has no stack of its own. */
bool samples_take_wait_stop(struct translator *translator, const struct nettrace_row *row,
                            struct error *err)
{
    struct thread_state *thread = translation_thread(translator, row);
    struct lock_wait wait = thread->wait.is_open ? thread->wait : (struct lock_wait){0};
    thread->wait.is_open = false;
    struct byte_cursor payload = {.rest = row->payload};
    (void)cursor_bytes(&payload, 1 + INSTANCE_BYTES);
    double waited_ns = cursor_double(&payload);
    if (payload.has_failed && wait.is_open) {
        waited_ns = (double)(row->time_ns - wait.start_ns);
    }
    if ((payload.has_failed && !wait.is_open) ||
        !(waited_ns >= 0 && waited_ns < (double)NETTRACE_DURATION_MAX_NS)) {
        return translation_skip_malformed(translator, row);
    }
    struct event sample = sample_of(translator, row, POOL_PROFILER_CONTENTION, (int64_t)waited_ns);
    sample.has_dur = true;
    sample.dur_ns = sample.value.integer;
    sample.time_ns -= sample.dur_ns;
    char lock[sizeof "0x0123456789abcdef"] = "";
    if (wait.lock != 0) {
        g_snprintf(lock, sizeof lock, "0x%" PRIx64, wait.lock);
    }
    attr_list_add_text(&translator->attrs, "lock", text_of(lock));
    attr_list_add_int(&translator->attrs, "holder", (int64_t)wait.holder);
    return translation_add(translator, &sample, (struct nettrace_stack){wait.addresses, wait.depth},
                           err);
}

/* One for about every 100 KB, with the type of the object that crossed that line. */
bool samples_take_allocation(struct translator *translator, const struct nettrace_row *row,
                             struct error *err)
{
    struct byte_cursor payload = {.rest = row->payload};
    (void)cursor_bytes(&payload, 4 + 4 + INSTANCE_BYTES); /* The amount's low half, and the heap. */
    int64_t bytes = (int64_t)cursor_number(&payload, 8);
    (void)cursor_bytes(&payload, row->header->pointer_bytes);
    struct event sample = sample_of(translator, row, POOL_PROFILER_ALLOC, bytes);
    attr_list_add_text(&translator->attrs, "type", translation_text(translator, &payload));
    return payload.has_failed || bytes < 0 ? translation_skip_malformed(translator, row)
                                           : translation_add(translator, &sample, row->stack, err);
}

bool samples_take_exception(struct translator *translator, const struct nettrace_row *row,
                            struct error *err)
{
    struct byte_cursor payload = {.rest = row->payload};
    struct event sample = sample_of(translator, row, POOL_PROFILER_EXCEPTION, 1);
    attr_list_add_text(&translator->attrs, "type", translation_text(translator, &payload));
    attr_list_add_text(&translator->attrs, "message", translation_text(translator, &payload));
    return translation_add(translator, &sample, row->stack, err);
}
