#include "server/control/ledger.h"

#include "common/base/hash.h"
#include "common/base/log.h"
#include "server/cluster/cluster.h"
#include "server/control/hearsay.h"
#include "server/control/state.h"
#include "server/shared/shelf.h"

#define RETRY_NS (500 * NS_PER_MS)
#define WATCH_EVERY_NS NS_PER_SECOND

enum {
    PROPOSALS_MAX = 32,
    HALVINGS_MAX = 5,
};

struct ledger {
    struct control *control;
    struct shelf *shelf;
    struct workers *workers; /* NULL once it has stopped. */

    GMutex lock;
    struct shelf_list arrived; /* Under the lock. */
    struct task absorb;

    /* The list that the album follows. */
    uint64_t revision;
    GPtrArray *items;
    GHashTable *ids; /* Of the items: each to its snapshot's, or to 0 if it is damaged. */
    struct error trouble;

    GQueue errands;
    uint64_t round;
    bool is_in_round;
    struct task begin;
    /* They outlast a write that failed, which may yet be made, until the list has moved on. */
    GPtrArray *proposals;
    unsigned conflicts; /* In a row. */

    /* One of the jobs runs at a time, and has the rest meanwhile. */
    struct job catching_up;
    struct job writing;
    bool has_caught_up;
    GPtrArray *written;
    uint64_t written_over;
    enum board_write result;
    struct error err;

    /* For the webhooks that other servers are calling. */
    struct task watch;
    struct errand settle;
};

/* Following the list. */

static void on_shelved(void *context, const struct shelf_list *list)
{
    struct ledger *ledger = context;
    g_mutex_lock(&ledger->lock);
    shelf_list_assign(&ledger->arrived, list);
    g_mutex_unlock(&ledger->lock);
    mailbox_post(ledger->control->options.mailbox, &ledger->absorb);
}

static GHashTable *ids_new(void)
{
    return g_hash_table_new_full(shelf_hash_item, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                 g_free);
}

/* NULL if there is none. */
static struct snapshot *find_proposal(const struct ledger *ledger, uint64_t id)
{
    for (size_t i = 0; i < ledger->proposals->len; i++) {
        struct snapshot *proposal = ledger->proposals->pdata[i];
        if (proposal->kept->id == id) {
            return proposal;
        }
    }
    return NULL;
}

/* Takes the snapshot. */
static void admit(struct ledger *ledger, struct snapshot *snapshot)
{
    struct control *control = ledger->control;
    struct snapshot *proposal = find_proposal(ledger, snapshot->kept->id);
    if (proposal != NULL && proposal->server == snapshot->server) {
        snapshot->unmarked = g_steal_pointer(&proposal->unmarked);
        snapshot->uncalled = g_steal_pointer(&proposal->uncalled);
        snapshot->verdict = proposal->verdict;
        take_note(control, snapshot);
    }
    album_add(&control->album, snapshot, &control->plan);
    answers_recall(control->answers, snapshot);
    peers_enlist(control, snapshot);
}

static void drop_unlisted(struct ledger *ledger, GHashTable *ids)
{
    for (size_t i = 0; i < ledger->items->len; i++) {
        const uint64_t *id = g_hash_table_lookup(ledger->ids, ledger->items->pdata[i]);
        if (!g_hash_table_contains(ids, ledger->items->pdata[i])) {
            album_remove(&ledger->control->album, *id);
        }
    }
}

/* Returns its id, or 0. */
static uint64_t read_new_item(struct ledger *ledger, GBytes *item)
{
    struct snapshot *snapshot = hearsay_unpack(item);
    if (snapshot == NULL || album_find(&ledger->control->album, snapshot->kept->id) != NULL) {
        log_warn("one of the snapshots in NATS is damaged; going on without it");
        g_clear_pointer(&snapshot, snapshot_free);
        return 0;
    }
    uint64_t id = snapshot->kept->id;
    admit(ledger, snapshot);
    return id;
}

static void follow(struct ledger *ledger, GPtrArray *items, uint64_t revision)
{
    GHashTable *ids = ids_new();
    for (size_t i = 0; i < items->len; i++) {
        g_hash_table_insert(ids, g_bytes_ref(items->pdata[i]), g_new0(uint64_t, 1));
    }
    drop_unlisted(ledger, ids);
    g_autoptr(GHashTable) listed = g_hash_table_new(hash_int64, g_int64_equal);
    for (size_t i = 0; i < items->len; i++) {
        const uint64_t *known = g_hash_table_lookup(ledger->ids, items->pdata[i]);
        uint64_t *id = g_hash_table_lookup(ids, items->pdata[i]);
        if (*id == 0) {
            *id = known != NULL ? *known : read_new_item(ledger, items->pdata[i]);
            g_hash_table_add(listed, id);
        }
    }
    answers_tidy(ledger->control->answers, listed, revision);
    g_hash_table_unref(ledger->ids);
    g_ptr_array_unref(ledger->items);
    ledger->ids = ids;
    ledger->items = g_ptr_array_ref(items);
}

static void absorb(void *context)
{
    struct ledger *ledger = context;
    g_mutex_lock(&ledger->lock);
    struct shelf_list list = ledger->arrived;
    ledger->arrived.items = NULL;
    g_mutex_unlock(&ledger->lock);
    g_autoptr(GPtrArray) items = list.items;
    if (list.revision <= ledger->revision) {
        return;
    }
    ledger->revision = list.revision;
    if (items == NULL) {
        log_warn("the snapshots stay as they were: %s", list.trouble.message);
        ledger->trouble = list.trouble;
    } else {
        ledger->trouble.code = ERROR_NONE;
        follow(ledger, items, list.revision);
    }
    g_ptr_array_set_size(ledger->proposals, 0);
    keeper_save(&ledger->control->keeper);
    peers_wake(ledger->control);
    if (ledger->workers != NULL) {
        mailbox_post(ledger->control->options.mailbox, &ledger->watch);
    }
}

bool ledger_is_current(const struct ledger *ledger, struct error *err)
{
    return ledger->trouble.code == ERROR_NONE ||
           error_set(err, ERROR_BUSY, "%s", ledger->trouble.message);
}

/* Rounds. */

static void push(struct ledger *ledger, struct errand *errand)
{
    g_queue_push_tail(&ledger->errands, errand);
    errand->link = ledger->errands.tail;
}

static struct errand *pop(struct ledger *ledger)
{
    struct errand *errand = g_queue_pop_head(&ledger->errands);
    errand->link = NULL;
    return errand;
}

/* A long write would lose every race against other servers' short ones. */
static bool has_room(const struct ledger *ledger)
{
    return ledger->proposals->len < (guint)PROPOSALS_MAX >> MIN(ledger->conflicts, HALVINGS_MAX);
}

static void run_errands(struct ledger *ledger)
{
    for (size_t left = ledger->errands.length; left > 0 && has_room(ledger); left--) {
        struct errand *errand = pop(ledger);
        if (errand->round > ledger->round || !errand->run(errand->context)) {
            push(ledger, errand);
        }
    }
    keeper_save(&ledger->control->keeper);
}

static void fail_errands(struct ledger *ledger, const struct error *failure)
{
    for (size_t left = ledger->errands.length; left > 0; left--) {
        struct errand *errand = pop(ledger);
        if (errand->round > ledger->round || errand->fail == NULL ||
            !errand->fail(errand->context, failure)) {
            push(ledger, errand);
        }
    }
}

static void end_round(struct ledger *ledger, const struct error *failure)
{
    struct mailbox *mailbox = ledger->control->options.mailbox;
    ledger->is_in_round = false;
    if (failure != NULL) {
        fail_errands(ledger, failure);
        mailbox_post_at(mailbox, &ledger->begin, clock_steady_ns() + RETRY_NS);
    } else {
        mailbox_post(mailbox, &ledger->begin);
    }
}

static void write_list(void *context, struct bench *bench G_GNUC_UNUSED)
{
    struct ledger *ledger = context;
    ledger->result =
        shelf_replace(ledger->shelf, ledger->written_over, ledger->written, &ledger->err);
    ledger->conflicts = ledger->result == BOARD_CONFLICT ? ledger->conflicts + 1 : 0;
    if (ledger->result == BOARD_CONFLICT && !shelf_back_off(ledger->conflicts, &ledger->err)) {
        ledger->result = BOARD_FAILED;
        ledger->conflicts = 0;
    }
}

static void on_written(void *context)
{
    struct ledger *ledger = context;
    g_clear_pointer(&ledger->written, g_ptr_array_unref);
    if (ledger->workers == NULL) {
        return;
    }
    if (ledger->result == BOARD_FAILED) {
        ledger->control->keeper.failures++;
        log_warn("new snapshots are not saved for now: %s", ledger->err.message);
    }
    end_round(ledger, ledger->result == BOARD_FAILED ? &ledger->err : NULL);
}

/* What this server's album has had to forget, all others then forget too. */
static void submit(struct ledger *ledger)
{
    ledger->written = shelf_items_new();
    ledger->written_over = ledger->revision;
    for (size_t i = 0; i < ledger->items->len; i++) {
        const uint64_t *id = g_hash_table_lookup(ledger->ids, ledger->items->pdata[i]);
        if (album_find(&ledger->control->album, *id) != NULL) {
            g_ptr_array_add(ledger->written, g_bytes_ref(ledger->items->pdata[i]));
        }
    }
    for (size_t i = 0; i < ledger->proposals->len; i++) {
        g_ptr_array_add(ledger->written, hearsay_pack(ledger->proposals->pdata[i]));
    }
    workers_submit(ledger->workers, &ledger->writing);
}

static void catch_up(void *context, struct bench *bench G_GNUC_UNUSED)
{
    struct ledger *ledger = context;
    ledger->has_caught_up = shelf_catch_up(ledger->shelf, &ledger->err);
}

/* What the board's watchers have posted has run by now. */
static void on_caught_up(void *context)
{
    struct ledger *ledger = context;
    if (ledger->workers == NULL) {
        return;
    }
    if (!ledger->has_caught_up || !ledger_is_current(ledger, &ledger->err)) {
        end_round(ledger, &ledger->err);
        return;
    }
    run_errands(ledger);
    if (ledger->proposals->len > 0) {
        submit(ledger);
    } else {
        end_round(ledger, NULL);
    }
}

static void begin_round(void *context)
{
    struct ledger *ledger = context;
    if (ledger->workers != NULL && !ledger->is_in_round && ledger->errands.length > 0) {
        ledger->is_in_round = true;
        ledger->round++;
        workers_submit(ledger->workers, &ledger->catching_up);
    }
}

void ledger_queue(struct ledger *ledger, struct errand *errand)
{
    if (errand->link == NULL) {
        errand->round = ledger->round + 1;
        push(ledger, errand);
        begin_round(ledger);
    }
}

void ledger_cancel(struct ledger *ledger, struct errand *errand)
{
    if (errand->link != NULL) {
        g_queue_delete_link(&ledger->errands, g_steal_pointer(&errand->link));
    }
}

bool ledger_may_propose(const struct ledger *ledger, uint64_t id, uint64_t trigger_id)
{
    for (size_t i = 0; i < ledger->proposals->len; i++) {
        const Tailrace__KeptSnapshot *kept = ((struct snapshot *)ledger->proposals->pdata[i])->kept;
        if (kept->id == id || (trigger_id != 0 && kept->trigger_id == trigger_id)) {
            return false;
        }
    }
    return has_room(ledger);
}

void ledger_propose(struct ledger *ledger, struct snapshot *snapshot)
{
    snapshot->server = cluster_own_id(ledger->control->options.store);
    g_ptr_array_add(ledger->proposals, snapshot);
}

/* The webhooks of dead servers. */

static bool is_called_elsewhere(const struct ledger *ledger, const struct snapshot *snapshot)
{
    return snapshot->kept->webhook == KEPT(WEBHOOK__CALLING) &&
           snapshot->server != cluster_own_id(ledger->control->options.store);
}

static bool is_abandoned(const struct ledger *ledger, const struct snapshot *snapshot)
{
    struct store *store = ledger->control->options.store;
    return is_called_elsewhere(ledger, snapshot) && cluster_is_steward(store) &&
           !cluster_is_alive(store, snapshot->server);
}

static bool settle_abandoned(void *context)
{
    const struct ledger *ledger = context;
    const GPtrArray *list = ledger->control->album.list;
    for (size_t i = 0; i < list->len; i++) {
        if (is_abandoned(ledger, list->pdata[i])) {
            control_settle_webhook(ledger->control, list->pdata[i], WEBHOOK_STOPPED);
        }
    }
    return true;
}

static void watch_webhooks(void *context)
{
    struct ledger *ledger = context;
    const GPtrArray *list = ledger->control->album.list;
    for (size_t i = 0; ledger->workers != NULL && i < list->len; i++) {
        if (is_called_elsewhere(ledger, list->pdata[i])) {
            mailbox_post_at(ledger->control->options.mailbox, &ledger->watch,
                            clock_steady_ns() + WATCH_EVERY_NS);
        }
        if (is_abandoned(ledger, list->pdata[i])) {
            ledger_queue(ledger, &ledger->settle);
        }
    }
}

/* Starting and stopping. */

struct ledger *ledger_start(struct control *control, struct error *err)
{
    const struct control_options *options = &control->options;
    struct workers_options worker = {.name = "ledger", .count = 1};
    struct workers *workers = workers_start(worker, options->store, options->mailbox, err);
    if (workers == NULL) {
        return NULL;
    }
    struct ledger *ledger = g_new(struct ledger, 1);
    *ledger = (struct ledger){
        .control = control,
        .workers = workers,
        .absorb = {.run = absorb, .context = ledger},
        .items = shelf_items_new(),
        .ids = ids_new(),
        .begin = {.run = begin_round, .context = ledger},
        .proposals = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_free),
        .catching_up = {catch_up, {.run = on_caught_up, .context = ledger}},
        .writing = {write_list, {.run = on_written, .context = ledger}},
        .watch = {.run = watch_webhooks, .context = ledger},
        .settle = {.run = settle_abandoned, .context = ledger},
    };
    g_mutex_init(&ledger->lock);
    return ledger;
}

bool ledger_load(struct ledger *ledger, struct error *err)
{
    ledger->shelf = shelf_open(cluster_board(ledger->control->options.store), "snapshots",
                               on_shelved, ledger, err);
    if (ledger->shelf == NULL) {
        return false;
    }
    absorb(ledger);
    *err = ledger->trouble;
    return err->code == ERROR_NONE;
}

void ledger_stop(struct ledger *ledger)
{
    if (ledger == NULL) {
        return;
    }
    workers_stop(g_steal_pointer(&ledger->workers));
    g_clear_pointer(&ledger->shelf, shelf_close);
    mailbox_cancel(ledger->control->options.mailbox, &ledger->begin);
    mailbox_cancel(ledger->control->options.mailbox, &ledger->watch);
    struct error stopping;
    error_set(&stopping, ERROR_BUSY, "the server is stopping");
    ledger->round = UINT64_MAX;
    fail_errands(ledger, &stopping);
}

void ledger_free(struct ledger *ledger)
{
    if (ledger != NULL) {
        g_queue_clear(&ledger->errands);
        g_ptr_array_unref(ledger->proposals);
        g_hash_table_unref(ledger->ids);
        g_ptr_array_unref(ledger->items);
        g_clear_pointer(&ledger->arrived.items, g_ptr_array_unref);
        g_mutex_clear(&ledger->lock);
        g_free(ledger);
    }
}
