#include "common/formats/chrome/stacks.h"

#include "common/base/clock.h"
#include "common/base/json.h"

#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    CHUNK_SAMPLES = 256, /* speedscope copies all earlier samples for each chunk. */
    PENDING_BYTES_MAX = 1 << 20,
    THREADS_MAX = 8192,
    NODES_MAX = 200000,
    LENGTH_DEFAULT_US = 1000,
    ROOT_NODE = 1,
    IDLE_NODE = 2,
};

struct thread {
    struct chrome_lane lane;
    uint64_t id;
    uint64_t last_node;
    int64_t last_us;   /* Of the last sample that was listed. */
    int64_t latest_us; /* The greatest so far. Viewers put chunks in order of time. */
    int64_t length_us; /* What the last one weighs. */

    /* The next chunk's lists, with a comma in front of each item. NULL until it has a sample. */
    GString *nodes;
    GString *samples;
    GString *deltas;
    unsigned count;
};

struct chrome_stacks {
    GTree *threads;    /* By their lanes. */
    GHashTable *nodes; /* A hash of a thread's id and a path from its root, to a node. */
    uint64_t last_id;
    size_t pending_bytes;
};

static size_t count_pending(const struct thread *thread)
{
    return thread->count == 0 ? 0 : thread->nodes->len + thread->samples->len + thread->deltas->len;
}

static void drop_chunk(struct thread *thread)
{
    if (thread->nodes != NULL) {
        g_string_free(g_steal_pointer(&thread->nodes), TRUE);
        g_string_free(g_steal_pointer(&thread->samples), TRUE);
        g_string_free(g_steal_pointer(&thread->deltas), TRUE);
    }
    thread->count = 0;
}

static void free_thread(void *thread)
{
    drop_chunk(thread);
    g_free(thread);
}

static int compare_lanes(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
    return (a > b) - (a < b);
}

struct chrome_stacks *chrome_stacks_new(void)
{
    struct chrome_stacks *stacks = g_new0(struct chrome_stacks, 1);
    stacks->threads = g_tree_new_full(compare_lanes, NULL, NULL, free_thread);
    stacks->nodes = g_hash_table_new(NULL, NULL);
    return stacks;
}

void chrome_stacks_free(struct chrome_stacks *stacks)
{
    g_tree_unref(stacks->threads);
    g_hash_table_unref(stacks->nodes);
    g_free(stacks);
}

bool chrome_stacks_takes(const struct batch *batch, uint64_t type)
{
    const Tailrace__Dictionary__Type *entry = batch->dictionary->types[type];
    return (enum event_kind)entry->kind == EVENT_SAMPLE &&
           text_equal(batch_string(batch, entry->name), text_of("cpu"));
}

/* Chunks. */

static void open_event(const struct thread *thread, const char *name, GString *out)
{
    g_string_append_printf(out,
                           ",{\"name\":\"%s\",\"cat\":\"disabled-by-default-v8.cpu_profiler\","
                           "\"ph\":\"P\",\"id\":\"0x%" PRIx64 "\",\"pid\":%" PRIu64
                           ",\"tid\":%" PRIu64 ",\"ts\":%" PRId64 ",\"args\":{\"data\":{",
                           name, thread->id, thread->lane.pid, thread->lane.tid, thread->latest_us);
}

static const char *items_of(const GString *list)
{
    return list->str + (list->len > 0);
}

static void write_chunk(struct thread *thread, GString *out)
{
    if (thread->count > 0) {
        open_event(thread, "ProfileChunk", out);
        g_string_append_printf(
            out, "\"cpuProfile\":{\"nodes\":[%s],\"samples\":[%s]},\"timeDeltas\":[%s]}}}",
            items_of(thread->nodes), items_of(thread->samples), items_of(thread->deltas));
    }
    drop_chunk(thread);
}

static void begin_chunk(struct thread *thread)
{
    if (thread->nodes == NULL) {
        thread->nodes = g_string_new(NULL);
        thread->samples = g_string_new(NULL);
        thread->deltas = g_string_new(NULL);
    }
}

/* A `parent` of 0 is none. */
static uint64_t list_node(struct thread *thread, uint64_t parent, struct text name)
{
    GString *out = thread->nodes;
    json_append_int(g_string_append(out, ",{\"id\":"), (int64_t)++thread->last_node);
    if (parent != 0) {
        json_append_int(g_string_append(out, ",\"parent\":"), (int64_t)parent);
    }
    json_append_string(g_string_append(out, ",\"callFrame\":{\"functionName\":"), name);
    g_string_append(out, ",\"scriptId\":0,\"url\":\"\"}}");
    return thread->last_node;
}

static void list_sample(struct thread *thread, uint64_t node, int64_t time_us)
{
    json_append_int(g_string_append_c(thread->samples, ','), (int64_t)node);
    json_append_int(g_string_append_c(thread->deltas, ','), time_us - thread->last_us);
    thread->last_us = time_us;
    thread->latest_us = MAX(thread->latest_us, time_us);
    thread->count++;
}

/* Viewers draw a sample up to the next one. */
static void list_rest(struct thread *thread)
{
    list_sample(thread, IDLE_NODE, thread->last_us + thread->length_us);
}

/* Threads. */

static gboolean flush_thread(void *key G_GNUC_UNUSED, void *thread, void *out)
{
    write_chunk(thread, out);
    return FALSE;
}

static gboolean end_thread(void *key, void *thread, void *out)
{
    begin_chunk(thread);
    list_rest(thread);
    return flush_thread(key, thread, out);
}

void chrome_stacks_finish(struct chrome_stacks *stacks, GString *out)
{
    g_tree_foreach(stacks->threads, end_thread, out);
    g_tree_remove_all(stacks->threads);
    stacks->pending_bytes = 0;
}

static struct thread *add_thread(struct chrome_stacks *stacks, struct chrome_lane lane,
                                 GString *out)
{
    if (g_tree_nnodes(stacks->threads) >= THREADS_MAX) {
        chrome_stacks_finish(stacks, out);
    }
    struct thread *thread = g_new(struct thread, 1);
    *thread = (struct thread){.lane = lane, .id = ++stacks->last_id};
    g_tree_insert(stacks->threads, GSIZE_TO_POINTER(lane.tid), thread);
    open_event(thread, "Profile", out);
    g_string_append(out, "\"startTime\":0}}}");
    begin_chunk(thread);
    (void)list_node(thread, 0, text_of("(root)"));
    (void)list_node(thread, ROOT_NODE, text_of("(idle)"));
    return thread;
}

/* Samples. */

static uint64_t find_leaf(struct chrome_stacks *stacks, struct thread *thread,
                          const struct batch *batch, uint32_t row)
{
    const Tailrace__Dictionary *dictionary = batch->dictionary;
    const Tailrace__Dictionary__List *stack = dictionary->stacks[batch->columns[BATCH_STACK][row]];
    uint64_t node = ROOT_NODE;
    uint64_t path = thread->id;
    for (size_t i = MAX(stack->n_items, 1); i-- > 0;) {
        struct text name = stack->n_items == 0
                               ? text_of("[no stack]")
                               : batch_string(batch, dictionary->frames[stack->items[i]]->function);
        name = name.size > 0 ? name : text_of("[unknown]");
        path = XXH3_64bits_withSeed(name.data, name.size, path);
        uint64_t parent = node;
        node = GPOINTER_TO_SIZE(g_hash_table_lookup(stacks->nodes, GSIZE_TO_POINTER(path)));
        if (node == 0) {
            node = list_node(thread, parent, name);
            g_hash_table_insert(stacks->nodes, GSIZE_TO_POINTER(path), GSIZE_TO_POINTER(node));
        }
    }
    return node;
}

static int64_t find_length_us(const struct batch *batch, uint32_t row)
{
    struct event sample;
    batch_read_type(batch, batch->columns[BATCH_TYPE][row], &sample);
    bool is_time =
        sample.value.type == VALUE_INT && text_equal(sample.unit, text_of("nanoseconds"));
    int64_t value = (int64_t)batch->columns[BATCH_VALUE][row];
    return is_time ? MAX(value / NS_PER_US, 1) : LENGTH_DEFAULT_US;
}

void chrome_stacks_add(struct chrome_stacks *stacks, const struct batch *batch, uint32_t row,
                       struct chrome_lane lane, int64_t origin_ns, GString *out)
{
    int64_t time_us = ((__int128)(int64_t)batch->columns[BATCH_TIME][row] - origin_ns) / NS_PER_US;
    struct thread *thread = g_tree_lookup(stacks->threads, GSIZE_TO_POINTER(lane.tid));
    thread = thread != NULL ? thread : add_thread(stacks, lane, out);
    if (g_hash_table_size(stacks->nodes) >= NODES_MAX) {
        g_hash_table_remove_all(stacks->nodes);
    }
    stacks->pending_bytes -= count_pending(thread);
    begin_chunk(thread);
    int64_t length_us = find_length_us(batch, row);
    /* A weight is of the time before its sample, so a gap that it fills was no rest. */
    if (thread->length_us > 0 && time_us - thread->last_us > thread->length_us + length_us) {
        list_rest(thread);
    }
    list_sample(thread, find_leaf(stacks, thread, batch, row), time_us);
    thread->length_us = length_us;
    if (thread->count >= CHUNK_SAMPLES) {
        write_chunk(thread, out);
    }
    stacks->pending_bytes += count_pending(thread);
    if (stacks->pending_bytes > PENDING_BYTES_MAX) {
        g_tree_foreach(stacks->threads, flush_thread, out);
        stacks->pending_bytes = 0;
    }
}
