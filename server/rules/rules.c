#include "server/rules/rules.h"

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/thread.h"
#include "server/cluster/cluster.h"
#include "server/rules/counter.h"
#include "server/rules/deposit.h"
#include "server/rules/exposition.h"
#include "server/rules/settings.h"

/* A scrape may wait for two turns and a save. */
#define TURN_NS (500 * NS_PER_MS)
#define SAVE_EVERY_NS (10 * NS_PER_SECOND)
#define GATHER_NS (10 * NS_PER_MS) /* Frames gather for so long between turns. */
#define RETRY_NS NS_PER_SECOND

enum {
    RULES_MAX = 100
};

struct rules {
    struct store *store;
    struct definitions *definitions;
    struct deposit *deposit; /* NULL unless the store is shared. */
    unsigned damaged_files;
    pthread_t thread;
    bool is_running;

    /* The thread's. */
    struct counter *counter;
    size_t partition;   /* The next to be read. */
    bool has_caught_up; /* Once, since the start, with all rules. */
    bool is_unsaved;
    int64_t saved_ns;

    GMutex lock; /* For what follows. */
    GCond woken;
    GCond answered;
    bool has_rules;
    bool has_grown;
    bool is_redefined;
    bool is_stopping;
    uint64_t asks; /* For fresh counts. */
    uint64_t answered_asks;
    GPtrArray *shown; /* Of Tailrace__RuleCounts. It never changes. */
    uint64_t save_failures;
    GPtrArray *inherited; /* From the bucket, until the thread takes it. */
    size_t waiting;
};

/* What a turn of the thread is for. */
struct turn {
    bool is_redefined;
    bool is_last;
    bool is_asked;
    uint64_t asks;
};

/* The thread. Its times are by the steady clock, as GLib's are. */

static bool wait_until(struct rules *rules, GCond *condition, int64_t deadline_ns)
{
    return g_cond_wait_until(condition, &rules->lock, deadline_ns / NS_PER_US);
}

static bool is_urgent(const struct rules *rules)
{
    return rules->is_stopping || rules->is_redefined || rules->asks > rules->answered_asks;
}

/* Unless something is urgent, waits until `earliest_ns`, and then for growth until `latest_ns`. */
static struct turn await_turn(struct rules *rules, int64_t earliest_ns, int64_t latest_ns)
{
    g_mutex_lock(&rules->lock);
    while (!is_urgent(rules) && wait_until(rules, &rules->woken, earliest_ns)) {
    }
    while (!is_urgent(rules) && !rules->has_grown && wait_until(rules, &rules->woken, latest_ns)) {
    }
    struct turn turn = {rules->is_redefined, rules->is_stopping, rules->asks > rules->answered_asks,
                        rules->asks};
    rules->has_grown = rules->is_redefined = false;
    counter_resume(rules->counter);
    g_mutex_unlock(&rules->lock);
    return turn;
}

static void adopt_definitions(struct rules *rules)
{
    g_mutex_lock(&rules->lock);
    g_autoptr(GPtrArray) inherited = g_steal_pointer(&rules->inherited);
    g_mutex_unlock(&rules->lock);
    g_autoptr(GPtrArray) list = definitions_list(rules->definitions);
    rules->is_unsaved |= counter_adopt(rules->counter, list, inherited);
    g_mutex_lock(&rules->lock);
    rules->waiting = counter_waiting(rules->counter);
    rules->has_rules = list->len > 0;
    g_mutex_unlock(&rules->lock);
}

enum progress {
    PROGRESS_DONE,
    PROGRESS_BEHIND,
    PROGRESS_STOPPED, /* It was interrupted, or could not read. */
};

static enum progress count_partition(struct rules *rules, size_t partition, int64_t deadline_ns)
{
    uint64_t end = store_bounds(rules->store, partition).end;
    while (counter_position(rules->counter, partition) < end) {
        rules->is_unsaved = true;
        if (clock_steady_ns() > deadline_ns) {
            return PROGRESS_BEHIND;
        }
        if (!counter_step(rules->counter, partition, clock_wall_ns())) {
            return PROGRESS_STOPPED;
        }
    }
    return PROGRESS_DONE;
}

/* One that is long, or cannot be read, does not hold the others back. */
static enum progress count_partitions(struct rules *rules, int64_t deadline_ns)
{
    size_t partitions = store_partitions(rules->store);
    enum progress progress = PROGRESS_DONE;
    for (size_t i = 0; i < partitions && progress != PROGRESS_BEHIND; i++) {
        enum progress own = count_partition(rules, rules->partition, deadline_ns);
        progress = own == PROGRESS_DONE ? progress : own;
        /* If the others have used up its time, it is the first in the next turn. */
        if (own != PROGRESS_BEHIND || i == 0) {
            rules->partition = (rules->partition + 1) % partitions;
        }
    }
    counter_rest(rules->counter);
    return progress;
}

/* For a scrape: their rules and their events. Failing that, it shows what this server has. */
static void hear_from_others(struct rules *rules)
{
    struct store *store = rules->store;
    struct error err;
    if (store_is_shared(store) &&
        !(store_is_in_touch(store, &err) && board_catch_up(cluster_board(store), &err) &&
          (!rules->has_rules || store_catch_up(store, &err)))) {
        log_warn("the rules' counts may be behind: %s", err.message);
    }
}

/* Counts that cannot be saved are shown all the same: the log has their events. */
static void save(struct rules *rules, int64_t now_ns)
{
    GPtrArray *counts = counter_save(rules->counter);
    struct error err;
    rules->saved_ns = now_ns;
    rules->is_unsaved = !kept_save(rules->store, KEPT_RULE_COUNTS, counts, &err);
    if (rules->is_unsaved) {
        log_warn("the rules' counts are not saved for now: %s", err.message);
    }
    /* A server that has been away would put older counts in place of the cluster's. */
    if (rules->deposit != NULL && rules->has_caught_up) {
        deposit_offer(rules->deposit, counts);
    }
    g_mutex_lock(&rules->lock);
    GPtrArray *former = rules->shown;
    rules->shown = counts;
    rules->save_failures += rules->is_unsaved;
    g_mutex_unlock(&rules->lock);
    g_ptr_array_unref(former);
}

static void answer(struct rules *rules, uint64_t asks)
{
    g_mutex_lock(&rules->lock);
    /* A turn that was cut short for new definitions leaves the answer to the next. */
    if (!rules->is_redefined) {
        rules->answered_asks = asks;
        g_cond_broadcast(&rules->answered);
    }
    g_mutex_unlock(&rules->lock);
}

static enum progress take_turn(struct rules *rules, struct turn turn)
{
    if (turn.is_redefined) {
        adopt_definitions(rules);
        /* So that scrapes show the change, and its lag, even if the next batch takes minutes. */
        if (rules->is_unsaved) {
            save(rules, clock_steady_ns());
        }
    }
    if (turn.is_asked && !turn.is_last) {
        hear_from_others(rules);
    }
    enum progress progress =
        turn.is_last ? PROGRESS_DONE : count_partitions(rules, clock_steady_ns() + TURN_NS);
    rules->has_caught_up |=
        !turn.is_last && progress == PROGRESS_DONE && counter_waiting(rules->counter) == 0;
    int64_t now_ns = clock_steady_ns();
    if (rules->is_unsaved &&
        (turn.is_asked || turn.is_last || now_ns - rules->saved_ns >= SAVE_EVERY_NS)) {
        save(rules, now_ns);
    }
    if (turn.is_asked) {
        answer(rules, turn.asks);
    }
    return progress;
}

static void *run(void *context)
{
    static const int64_t pauses_ns[] = {
        [PROGRESS_DONE] = GATHER_NS, [PROGRESS_BEHIND] = 0, [PROGRESS_STOPPED] = RETRY_NS};
    struct rules *rules = context;
    thread_give_way();
    enum progress progress = PROGRESS_BEHIND;
    for (struct turn turn = {0}; !turn.is_last;) {
        int64_t earliest_ns = clock_steady_ns() + pauses_ns[progress];
        int64_t save_ns = rules->is_unsaved ? rules->saved_ns + SAVE_EVERY_NS : INT64_MAX;
        turn = await_turn(rules, earliest_ns, progress == PROGRESS_DONE ? save_ns : earliest_ns);
        progress = take_turn(rules, turn);
    }
    return NULL;
}

/* Other threads. */

static void interrupt(struct rules *rules, bool *reason)
{
    g_mutex_lock(&rules->lock);
    *reason = true;
    counter_interrupt(rules->counter);
    g_cond_signal(&rules->woken);
    g_mutex_unlock(&rules->lock);
}

static void on_redefined(void *context)
{
    struct rules *rules = context;
    interrupt(rules, &rules->is_redefined);
}

static void on_fetched(void *context, GPtrArray *counts)
{
    struct rules *rules = context;
    g_mutex_lock(&rules->lock);
    rules->inherited = counts;
    g_mutex_unlock(&rules->lock);
    on_redefined(rules);
}

void rules_wake(struct rules *rules)
{
    g_mutex_lock(&rules->lock);
    if (rules->has_rules && !rules->has_grown) {
        rules->has_grown = true;
        g_cond_signal(&rules->woken);
    }
    g_mutex_unlock(&rules->lock);
}

/* With the lock. */
static void await_fresh_counts(struct rules *rules, int64_t deadline_ns)
{
    uint64_t ask = ++rules->asks;
    g_cond_signal(&rules->woken);
    while (rules->answered_asks < ask && wait_until(rules, &rules->answered, deadline_ns)) {
    }
}

void rules_write_metrics(struct rules *rules, int64_t deadline_ns, GString *out)
{
    struct store_positions ends = store_ends(rules->store);
    if (rules->deposit != NULL) {
        deposit_await_first_try(rules->deposit, deadline_ns);
    }
    g_mutex_lock(&rules->lock);
    await_fresh_counts(rules, deadline_ns);
    g_autoptr(GPtrArray) shown = g_ptr_array_ref(rules->shown);
    uint64_t save_failures = rules->save_failures;
    size_t waiting = rules->waiting;
    g_mutex_unlock(&rules->lock);
    g_autoptr(GPtrArray) definitions = definitions_list(rules->definitions);
    metrics_gauge(out, "tailrace_rules", "Rules that are defined.", definitions->len);
    metrics_counter(out, "tailrace_rules_save_failures_total",
                    "Failures to save the rules' counts.", (double)save_failures);
    metrics_gauge(out, "tailrace_rules_damaged_files",
                  "Files of the rules that were set aside at this start.", rules->damaged_files);
    if (rules->deposit != NULL) {
        metrics_gauge(out, "tailrace_rules_waiting",
                      "Rules that are not shown until S3 gives their counts.", (double)waiting);
    }
    exposition_write(out, shown, &ends);
}

const struct definition_kind rule_kind = {"rule", "rules", KEPT_RULES, RULES_MAX,
                                          .read_meaning = rule_settings_read_meaning};

struct definitions *rules_definitions(const struct rules *rules)
{
    return rules->definitions;
}

static bool load(struct rules *rules, struct error *err)
{
    rules->definitions = definitions_open(&rule_kind, rules->store, err);
    if (rules->definitions == NULL) {
        return false;
    }
    struct kept saved;
    bool is_loaded = kept_load(rules->store, KEPT_RULE_COUNTS, &saved, err);
    if (is_loaded) {
        g_autoptr(GPtrArray) list = definitions_list(rules->definitions);
        rules->damaged_files = saved.is_damaged + definitions_were_damaged(rules->definitions);
        rules->counter = counter_new(rules->store, list, &saved, clock_wall_ns());
        rules->has_rules = list->len > 0;
        rules->waiting = counter_waiting(rules->counter);
    }
    g_ptr_array_unref(saved.items);
    return is_loaded;
}

static bool start_deposit(struct rules *rules, struct error *err)
{
    if (!store_is_shared(rules->store)) {
        return true;
    }
    bool fetches = counter_waiting(rules->counter) > 0;
    rules->deposit = deposit_start(rules->store, fetches ? on_fetched : NULL, rules, err);
    return rules->deposit != NULL;
}

struct rules *rules_start(struct store *store, struct error *err)
{
    struct rules *rules = g_new0(struct rules, 1);
    rules->store = store;
    rules->shown = kept_list_new();
    g_mutex_init(&rules->lock);
    g_cond_init(&rules->woken);
    g_cond_init(&rules->answered);
    bool is_loaded = load(rules, err);
    /* Where a rule had to find a new position, that must be saved before the log grows. */
    if (is_loaded && rules->has_rules) {
        save(rules, clock_steady_ns());
    }
    rules->is_running = is_loaded && start_deposit(rules, err) &&
                        thread_start(&rules->thread, "rules", run, rules, err);
    if (!rules->is_running) {
        rules_stop(rules);
        rules_free(rules);
        return NULL;
    }
    definitions_follow(rules->definitions, on_redefined, rules);
    return rules;
}

void rules_stop(struct rules *rules)
{
    if (rules == NULL) {
        return;
    }
    definitions_stop(rules->definitions);
    if (rules->is_running) {
        /* What is not counted now may have expired by the next start. */
        g_mutex_lock(&rules->lock);
        await_fresh_counts(rules, clock_steady_ns() + RULES_PATIENCE_NS);
        g_mutex_unlock(&rules->lock);
        interrupt(rules, &rules->is_stopping);
        pthread_join(rules->thread, NULL);
    }
    g_clear_pointer(&rules->deposit, deposit_stop);
    g_clear_pointer(&rules->counter, counter_free);
}

void rules_free(struct rules *rules)
{
    if (rules != NULL) {
        definitions_free(rules->definitions);
        g_ptr_array_unref(rules->shown);
        g_clear_pointer(&rules->inherited, g_ptr_array_unref);
        g_mutex_clear(&rules->lock);
        g_cond_clear(&rules->woken);
        g_cond_clear(&rules->answered);
        g_free(rules);
    }
}
