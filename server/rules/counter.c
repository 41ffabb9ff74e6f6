#include "server/rules/counter.h"

#include "common/base/log.h"
#include "server/rules/rule.h"

enum {
    PAGE_BYTES_MAX = 32 << 20
};

struct counter {
    struct store *store;
    struct store_reader *reader;
    struct store_place places[STORE_PARTITIONS_MAX];
    GPtrArray *rules;
    GArray *waiting; /* The ids of rules. */
    GArray *keys;
    struct batch_parts parts; /* What any rule needs. */
    struct rule_workshop workshop;
};

static GPtrArray *new_rule_list(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
}

static void gather_parts(struct counter *counter)
{
    uint32_t columns = 0;
    g_array_set_size(counter->keys, 0);
    for (size_t i = 0; i < counter->rules->len; i++) {
        rule_add_parts(counter->rules->pdata[i], &columns, counter->keys);
    }
    counter->parts = (struct batch_parts){.columns = columns,
                                          .keys = (const struct text *)counter->keys->data,
                                          .key_count = counter->keys->len};
}

/* A cluster's servers agree only on what they have counted in its own log. */
static const Tailrace__RuleCounts *find_saved(const GPtrArray *saved, uint64_t id,
                                              const struct rule_log *log)
{
    for (size_t i = 0; i < saved->len; i++) {
        const Tailrace__RuleCounts *counts = saved->pdata[i];
        if (counts->id == id && (counts->store == log->id || !log->is_shared)) {
            return counts;
        }
    }
    return NULL;
}

static bool has_id(const GArray *ids, uint64_t id)
{
    for (size_t i = 0; i < ids->len; i++) {
        if (g_array_index(ids, uint64_t, i) == id) {
            return true;
        }
    }
    return false;
}

static struct rule_log read_log(struct store *store)
{
    return (struct rule_log){store_id(store), store_ends(store), store_is_shared(store)};
}

struct counter *counter_new(struct store *store, const GPtrArray *definitions,
                            const struct kept *saved, int64_t now_ns)
{
    struct counter *counter = g_new0(struct counter, 1);
    counter->store = store;
    counter->reader = store_reader_new(store);
    counter->rules = new_rule_list();
    counter->waiting = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    counter->keys = g_array_new(FALSE, FALSE, sizeof(struct text));
    counter->workshop.page.bytes_max = PAGE_BYTES_MAX;
    struct rule_log log = read_log(store);
    /* For counts that were lost. Counting the log again would show as a drop and then a burst. */
    Tailrace__RuleCounts afresh = {.store = log.id, .position = log.ends.at[0], .since_ns = now_ns};
    for (size_t i = 0; i < definitions->len; i++) {
        const Tailrace__Definition *definition = definitions->pdata[i];
        const Tailrace__RuleCounts *counts = find_saved(saved->items, definition->id, &log);
        if (counts == NULL && log.is_shared) {
            g_array_append_val(counter->waiting, definition->id);
            continue;
        }
        if (counts == NULL && saved->is_damaged) {
            counts = &afresh;
        }
        g_ptr_array_add(counter->rules, rule_new(definition, counts, &log, &counter->workshop));
    }
    gather_parts(counter);
    return counter;
}

void counter_free(struct counter *counter)
{
    if (counter != NULL) {
        store_reader_free(counter->reader);
        g_ptr_array_unref(counter->rules);
        g_array_unref(counter->waiting);
        g_array_unref(counter->keys);
        cells_release(&counter->workshop.cells);
        g_free(counter);
    }
}

void counter_interrupt(struct counter *counter)
{
    counter->workshop.is_interrupted = true;
}

void counter_resume(struct counter *counter)
{
    counter->workshop.is_interrupted = false;
}

/* NULL if there is none. */
static struct rule *take_rule(GPtrArray *rules, uint64_t id)
{
    for (size_t i = 0; i < rules->len; i++) {
        if (rule_id(rules->pdata[i]) == id) {
            return g_ptr_array_steal_index(rules, i);
        }
    }
    return NULL;
}

bool counter_adopt(struct counter *counter, const GPtrArray *definitions,
                   const GPtrArray *inherited)
{
    g_autoptr(GArray) waited = counter->waiting;
    counter->waiting = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GPtrArray) former = counter->rules;
    counter->rules = new_rule_list();
    struct rule_log log = read_log(counter->store);
    bool has_new = false;
    for (size_t i = 0; i < definitions->len; i++) {
        const Tailrace__Definition *definition = definitions->pdata[i];
        if (inherited == NULL && has_id(waited, definition->id)) {
            g_array_append_val(counter->waiting, definition->id);
            continue;
        }
        struct rule *rule = take_rule(former, definition->id);
        if (rule == NULL) {
            const Tailrace__RuleCounts *counts =
                inherited == NULL ? NULL : find_saved(inherited, definition->id, &log);
            rule = rule_new(definition, counts, &log, &counter->workshop);
            has_new = true;
        }
        g_ptr_array_add(counter->rules, rule);
    }
    gather_parts(counter);
    return has_new || former->len > 0;
}

size_t counter_waiting(const struct counter *counter)
{
    return counter->waiting->len;
}

uint64_t counter_position(const struct counter *counter, size_t partition)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < counter->rules->len; i++) {
        least = MIN(least, rule_position(counter->rules->pdata[i], partition));
    }
    return least;
}

static void miss(struct counter *counter, uint64_t end)
{
    for (size_t i = 0; i < counter->rules->len; i++) {
        rule_miss(counter->rules->pdata[i], end);
    }
}

static void share_page(struct counter *counter, int64_t now_ns)
{
    for (size_t i = 0; counter->workshop.page.was_short && i < counter->rules->len; i++) {
        rule_retire_idle(counter->rules->pdata[i], now_ns);
    }
    counter->workshop.page.was_short = false;
}

static bool count_entry(struct counter *counter, struct store_entry *entry, int64_t now_ns,
                        struct error *err)
{
    struct batch *batch = store_decode(counter->reader, entry, &counter->parts, err);
    if (batch == NULL) {
        return false;
    }
    /* The loss event that stands for a hole was never stored. */
    if (entry->is_hole) {
        miss(counter, entry->end);
        return true;
    }
    for (size_t i = 0; i < counter->rules->len; i++) {
        rule_count(counter->rules->pdata[i], batch, entry->first, now_ns);
    }
    share_page(counter, now_ns);
    return true;
}

bool counter_step(struct counter *counter, size_t partition, int64_t now_ns)
{
    uint64_t position = counter_position(counter, partition);
    struct store_place *place = &counter->places[partition];
    if (place->position != position) {
        *place = (struct store_place){.position = position};
    }
    struct store_entry entry;
    struct error err;
    enum store_read result =
        store_read(counter->reader, place, UINT64_MAX, TIME_RANGE_ALL, &entry, &err);
    if (result == STORE_READ_FAILED ||
        (result == STORE_READ_ENTRY && !count_entry(counter, &entry, now_ns, &err))) {
        log_warn("the rules cannot read the log for now: %s", err.message);
        return false;
    }
    if (result != STORE_READ_ENTRY) {
        miss(counter, place->position);
    }
    return !counter->workshop.is_interrupted;
}

void counter_rest(struct counter *counter)
{
    store_reader_rest(counter->reader);
}

GPtrArray *counter_save(const struct counter *counter)
{
    GPtrArray *list = kept_list_new();
    for (size_t i = 0; i < counter->rules->len; i++) {
        g_ptr_array_add(list, rule_save(counter->rules->pdata[i]));
    }
    return list;
}
