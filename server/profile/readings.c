#include "server/profile/readings.h"

#include "common/formats/profile.h"
#include "server/profile/reports.h"
#include "server/query/walk.h"

enum {
    SOURCE_BYTES = 64 /* About what one takes. */
};

struct readings {
    struct query *query;
    const char *type;
    GMutex lock;        /* While they are being found. */
    GHashTable *latest; /* Of an int64_t, by the source's key. */
    size_t charged_bytes;
};

/* Remembers the last thread's, since a reading's samples lie together. */
struct source_finder {
    struct batch *batch;
    uint64_t thread;
    void *key;
};

static void *find_source(struct source_finder *finder, uint32_t row)
{
    uint64_t thread = finder->batch->columns[BATCH_THREAD][row];
    if (thread != finder->thread) {
        struct event_process process = {0};
        batch_read_process(finder->batch, finder->batch->dictionary->threads[thread]->process,
                           &process);
        finder->thread = thread;
        finder->key = GSIZE_TO_POINTER(reports_process_key(&process));
    }
    return finder->key;
}

static bool has_type(const struct batch *batch, uint32_t row, const char *type)
{
    struct text name =
        batch_string(batch, batch->dictionary->types[batch->columns[BATCH_TYPE][row]]->name);
    return profile_type_is(name, type);
}

static bool visit(void *context, size_t lane G_GNUC_UNUSED, const struct selection *selection,
                  struct error *err)
{
    struct readings *readings = context;
    struct source_finder finder = {selection->batch, UINT64_MAX, NULL};
    g_mutex_lock(&readings->lock);
    for (const uint32_t *row = selection->rows; row < selection->rows + selection->count; row++) {
        if (!has_type(selection->batch, *row, readings->type)) {
            continue;
        }
        int64_t time_ns = (int64_t)selection->batch->columns[BATCH_TIME][*row];
        void *key = find_source(&finder, *row);
        int64_t *latest_ns = g_hash_table_lookup(readings->latest, key);
        if (latest_ns == NULL) {
            g_hash_table_insert(readings->latest, key, g_memdup2(&time_ns, sizeof time_ns));
        } else {
            *latest_ns = MAX(*latest_ns, time_ns);
        }
    }
    bool fits = query_charge(readings->query, &readings->charged_bytes,
                             g_hash_table_size(readings->latest) * SOURCE_BYTES, err);
    g_mutex_unlock(&readings->lock);
    return fits;
}

struct readings *readings_find(struct query *query, struct bench *bench, const char *type,
                               struct filter *filter, struct error *err)
{
    struct readings *readings = g_new(struct readings, 1);
    *readings =
        (struct readings){query, type, .latest = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    g_mutex_init(&readings->lock);
    struct visitor visitor = {
        readings, {.columns = READINGS_COLUMNS | BATCH_PART(BATCH_TYPE)}, .visit = visit};
    struct filter *samples = filter_parse("kind=sample name=~\"(?i)^inuse_\"", 0, NULL, err);
    query_aim(query, bench, samples, query->range);
    bool done = walk_events(query, bench, &visitor, err);
    query_aim(query, bench, filter, query->range);
    filter_free(samples);
    if (!done) {
        g_clear_pointer(&readings, readings_free);
    }
    return readings;
}

void readings_free(struct readings *readings)
{
    if (readings != NULL) {
        query_refund(readings->query, &readings->charged_bytes);
        g_hash_table_unref(readings->latest);
        g_mutex_clear(&readings->lock);
        g_free(readings);
    }
}

void readings_keep_latest(const struct readings *readings, struct selection *selection)
{
    struct source_finder finder = {selection->batch, UINT64_MAX, NULL};
    uint32_t kept = 0;
    for (uint32_t i = 0; i < selection->count; i++) {
        uint32_t row = selection->rows[i];
        const int64_t *latest_ns = g_hash_table_lookup(readings->latest, find_source(&finder, row));
        if (latest_ns != NULL &&
            *latest_ns == (int64_t)selection->batch->columns[BATCH_TIME][row]) {
            selection->rows[kept++] = row;
        }
    }
    selection->count = kept;
}
