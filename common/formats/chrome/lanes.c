#include "common/formats/chrome/lanes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    OWN_NUMBERS = 1 << 22, /* Linux's PID_MAX_LIMIT. */
    /* A lane takes up to three keys: its process, its thread, and its thread with the name. */
    GENERATION_KEYS = 3 * CHROME_LANES_REMEMBERED,
};

struct chrome_lanes {
    const struct batch *batch;
    /* The numbers of the batch's processes and threads, or 0 until they are asked for. */
    GArray *pids;
    GArray *tids;
    /* A 64-bit hash of an identity, to its number. When `young` is full it becomes `old`. */
    GHashTable *young;
    GHashTable *old;
    uint64_t next_number;
    uint8_t is_taken[OWN_NUMBERS / 8];
};

struct chrome_lanes *chrome_lanes_new(void)
{
    struct chrome_lanes *lanes = g_new0(struct chrome_lanes, 1);
    lanes->pids = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    lanes->tids = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    lanes->young = g_hash_table_new(NULL, NULL);
    lanes->old = g_hash_table_new(NULL, NULL);
    lanes->next_number = OWN_NUMBERS;
    return lanes;
}

void chrome_lanes_free(struct chrome_lanes *lanes)
{
    g_array_unref(lanes->pids);
    g_array_unref(lanes->tids);
    g_hash_table_unref(lanes->young);
    g_hash_table_unref(lanes->old);
    g_free(lanes);
}

void chrome_lanes_begin(struct chrome_lanes *lanes, const struct batch *batch)
{
    lanes->batch = batch;
    g_array_set_size(lanes->pids, 0);
    g_array_set_size(lanes->pids, (guint)batch->dictionary->n_processes);
    g_array_set_size(lanes->tids, 0);
    g_array_set_size(lanes->tids, (guint)batch->dictionary->n_threads);
}

static uint64_t remember(struct chrome_lanes *lanes, uint64_t key, uint64_t number)
{
    if (g_hash_table_size(lanes->young) >= GENERATION_KEYS) {
        g_hash_table_unref(lanes->old);
        lanes->old = lanes->young;
        lanes->young = g_hash_table_new(NULL, NULL);
    }
    g_hash_table_insert(lanes->young, GSIZE_TO_POINTER(key), GSIZE_TO_POINTER(number));
    return number;
}

/* 0 if it is not known. */
static uint64_t recall(struct chrome_lanes *lanes, uint64_t key)
{
    uint64_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(lanes->young, GSIZE_TO_POINTER(key)));
    if (number != 0) {
        return number;
    }
    number = GPOINTER_TO_SIZE(g_hash_table_lookup(lanes->old, GSIZE_TO_POINTER(key)));
    return number != 0 ? remember(lanes, key, number) : 0;
}

/* Perfetto keeps 0 for the kernel's idle task. */
static uint64_t take_number(struct chrome_lanes *lanes, int64_t own)
{
    if (own <= 0 || own >= OWN_NUMBERS || (lanes->is_taken[own / 8] & 1 << own % 8) != 0) {
        return lanes->next_number++;
    }
    lanes->is_taken[own / 8] |= 1 << own % 8;
    return (uint64_t)own;
}

static uint64_t hash_string(const struct batch *batch, uint32_t index, uint64_t seed)
{
    struct text text = batch_string(batch, index);
    return XXH3_64bits_withSeed(text.size > 0 ? text.data : "", text.size, seed);
}

/* An imported process has no id, and two pods on one host may differ only in their labels. */
static uint64_t process_key(const struct batch *batch, const Tailrace__Dictionary__Process *process)
{
    uint64_t labels = 0;
    for (size_t i = 0; i < process->n_labels; i += 2) {
        uint64_t key = hash_string(batch, process->labels[i], 0);
        labels += hash_string(batch, process->labels[i + 1], key); /* In any order. */
    }
    uint64_t parts[] = {
        hash_string(batch, process->host, 0),
        hash_string(batch, process->service, 0),
        process->has_pid != 0,
        (uint64_t)process->pid,
        process->id,
        labels,
    };
    return XXH3_64bits(parts, sizeof parts);
}

static void find_process(struct chrome_lanes *lanes, uint32_t index, struct chrome_lane *lane)
{
    uint64_t *pid = &g_array_index(lanes->pids, uint64_t, index);
    if (*pid == 0) {
        const Tailrace__Dictionary__Process *process = lanes->batch->dictionary->processes[index];
        uint64_t key = process_key(lanes->batch, process);
        *pid = recall(lanes, key);
        if (*pid == 0) {
            *pid = remember(lanes, key, take_number(lanes, process->pid));
            lane->is_new_process = true;
        }
    }
    lane->pid = *pid;
}

static void find_thread(struct chrome_lanes *lanes, const Tailrace__Dictionary__Thread *thread,
                        struct chrome_lane *lane)
{
    const Tailrace__Dictionary__Process *process =
        lanes->batch->dictionary->processes[thread->process];
    uint64_t parts[] = {lane->pid, thread->has_tid != 0, (uint64_t)thread->tid};
    uint64_t unnamed = XXH3_64bits(parts, sizeof parts);
    uint64_t named = hash_string(lanes->batch, thread->name, unnamed);
    /* A thread that is renamed stays in its lane. Without a tid, the name is all that it has. */
    uint64_t key = thread->has_tid ? unnamed : named;
    lane->tid = recall(lanes, key);
    if (lane->tid == 0) {
        bool is_main = thread->has_tid && process->has_pid && thread->tid == process->pid;
        lane->tid = remember(lanes, key, is_main ? lane->pid : take_number(lanes, thread->tid));
        lane->is_new_thread = true;
    }
    if (batch_string(lanes->batch, thread->name).size > 0 && recall(lanes, named) == 0) {
        (void)remember(lanes, named, lane->tid);
        lane->is_new_thread = true;
    }
}

struct chrome_lane chrome_lanes_find(struct chrome_lanes *lanes, uint64_t thread)
{
    const Tailrace__Dictionary__Thread *entry = lanes->batch->dictionary->threads[thread];
    uint64_t *tid = &g_array_index(lanes->tids, uint64_t, thread);
    struct chrome_lane lane = {.tid = *tid};
    find_process(lanes, entry->process, &lane);
    if (*tid == 0) {
        find_thread(lanes, entry, &lane);
        *tid = lane.tid;
    }
    return lane;
}

struct chrome_lane chrome_lanes_find_tier(struct chrome_lanes *lanes, struct chrome_lane first,
                                          unsigned tier)
{
    uint64_t parts[] = {first.tid, tier};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    struct chrome_lane lane = {.pid = first.pid, .tid = recall(lanes, key)};
    if (lane.tid == 0) {
        lane.tid = remember(lanes, key, lanes->next_number++);
        lane.is_new_thread = true;
    }
    return lane;
}
