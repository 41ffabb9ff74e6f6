#include "collector/flight/triggers.h"

#include "collector/flight/rationed_filter.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#define COOLDOWN_MIN_NS (100 * NS_PER_MS)

enum {
    HANGS_MAX = 16
};

/* A span that fired while it was open, and must not fire again as it ends. */
struct hang {
    uint64_t process;
    int64_t time_ns;
};

/* Its times are on the steady clock. */
struct trigger {
    Tailrace__Trigger settings; /* It owns `name` and `where`, and has no `when`. */
    struct rationed_filter *when;
    int64_t quiet_until_ns;
    uint64_t last_snapshot;
    int64_t looked_ns; /* When it was last shown the open spans; or 0. */
    bool is_looking;
    struct hang hangs[HANGS_MAX]; /* The newest overwrites the oldest. */
    size_t hang_count;
};

struct triggers {
    GPtrArray *list;
    void (*fire)(void *context, Tailrace__Firing *firing);
    void *context;
    GArray *rows;
    GArray *earlier_rows;
    GArray *earlier_ages;
};

static void trigger_free(void *element)
{
    struct trigger *trigger = element;
    g_free(trigger->settings.name);
    g_free(trigger->settings.where);
    rationed_filter_free(trigger->when);
    g_free(trigger);
}

static struct trigger *trigger_new(const Tailrace__Trigger *settings, struct moment now)
{
    struct error err;
    struct rationed_filter *when = rationed_filter_new(settings->when, now.wall_ns, &err);
    if (when == NULL) {
        log_warn("passing by the trigger '%s': %s", settings->name, err.message);
        return NULL;
    }
    struct trigger *trigger = g_new0(struct trigger, 1);
    trigger->when = when;
    return trigger;
}

static void copy_settings(struct trigger *trigger, const Tailrace__Trigger *settings)
{
    g_free(trigger->settings.name);
    g_free(trigger->settings.where);
    trigger->settings = (Tailrace__Trigger){
        .name = g_strdup(settings->name),
        .id = settings->id,
        .where = g_strdup(settings->where),
        .before_ns = MAX(settings->before_ns, 0),
        .after_ns = MAX(settings->after_ns, 0),
        .cooldown_ns = MAX(settings->cooldown_ns, COOLDOWN_MIN_NS),
    };
}

struct triggers *triggers_new(void (*fire)(void *context, Tailrace__Firing *firing), void *context)
{
    struct triggers *triggers = g_new(struct triggers, 1);
    *triggers = (struct triggers){
        .list = g_ptr_array_new_with_free_func(trigger_free),
        .fire = fire,
        .context = context,
        .rows = g_array_new(false, false, sizeof(uint32_t)),
        .earlier_rows = g_array_new(false, false, sizeof(uint32_t)),
        .earlier_ages = g_array_new(false, false, sizeof(uint64_t)),
    };
    return triggers;
}

void triggers_free(struct triggers *triggers)
{
    g_ptr_array_unref(triggers->list);
    g_array_unref(triggers->rows);
    g_array_unref(triggers->earlier_rows);
    g_array_unref(triggers->earlier_ages);
    g_free(triggers);
}

static struct trigger *take_same(GPtrArray *list, const Tailrace__Trigger *settings)
{
    for (guint i = 0; i < list->len; i++) {
        const struct trigger *trigger = list->pdata[i];
        if (trigger->settings.id == settings->id &&
            strcmp(trigger->settings.name, settings->name) == 0) {
            return g_ptr_array_steal_index(list, i);
        }
    }
    return NULL;
}

void triggers_set_plan(struct triggers *triggers, const Tailrace__Plan *plan, struct moment now)
{
    g_autoptr(GPtrArray) last = triggers->list;
    triggers->list = g_ptr_array_new_with_free_func(trigger_free);
    for (size_t i = 0; i < MIN(plan->n_triggers, PLAN_TRIGGERS_MAX); i++) {
        const Tailrace__Trigger *settings = plan->triggers[i];
        if (settings->name == NULL ||
            (settings->where != NULL && strlen(settings->where) > PLAN_WHERE_BYTES_MAX)) {
            log_warn("passing by a trigger with no name, or too long a `where`");
            continue;
        }
        struct trigger *trigger = take_same(last, settings);
        trigger = trigger != NULL ? trigger : trigger_new(settings, now);
        if (trigger != NULL) {
            copy_settings(trigger, settings);
            g_ptr_array_add(triggers->list, trigger);
        }
    }
}

bool triggers_are_set(const struct triggers *triggers)
{
    return triggers->list->len > 0;
}

static bool is_armed(const struct trigger *trigger, struct moment now)
{
    return now.steady_ns >= trigger->quiet_until_ns;
}

static bool wants_open_spans(const struct trigger *trigger, struct moment now)
{
    return is_armed(trigger, now) && rationed_filter_reads(trigger->when, BATCH_DUR);
}

static bool any(const struct triggers *triggers,
                bool (*holds)(const struct trigger *, struct moment), struct moment now)
{
    for (guint i = 0; i < triggers->list->len; i++) {
        if (holds(triggers->list->pdata[i], now)) {
            return true;
        }
    }
    return false;
}

bool triggers_want_events(const struct triggers *triggers, struct moment now)
{
    return any(triggers, is_armed, now);
}

bool triggers_want_open_spans(const struct triggers *triggers, struct moment now)
{
    return any(triggers, wants_open_spans, now);
}

static bool select_rows(const struct triggers *triggers, struct trigger *trigger,
                        const struct batch *batch, GArray *rows, struct moment now)
{
    if (rationed_filter_select(trigger->when, batch, triggers->list->len, now.steady_ns, rows)) {
        return true;
    }
    log_warn("the trigger '%s' takes too long, and is not shown all events; simplify its regexes",
             trigger->settings.name);
    return false;
}

static struct hang hang_at(const struct batch *batch, uint32_t row)
{
    const Tailrace__Dictionary *dictionary = batch->dictionary;
    uint32_t process = dictionary->threads[batch->columns[BATCH_THREAD][row]]->process;
    return (struct hang){dictionary->processes[process]->id,
                         (int64_t)batch->columns[BATCH_TIME][row]};
}

static bool may_fire(const struct trigger *trigger, const struct batch *batch, uint32_t row)
{
    struct event what;
    batch_read_type(batch, batch->columns[BATCH_TYPE][row], &what);
    if (text_is(what.category, EVENT_OWN_CATEGORY) &&
        (text_is(what.name, MARK_TRIGGER) || text_is(what.name, MARK_SNAPSHOT) ||
         text_is(what.name, MARK_SPAN_OPEN))) {
        return false;
    }
    struct hang own = hang_at(batch, row);
    for (size_t i = 0; what.kind == EVENT_SPAN && i < MIN(trigger->hang_count, HANGS_MAX); i++) {
        if (trigger->hangs[i].process == own.process && trigger->hangs[i].time_ns == own.time_ns) {
            return false;
        }
    }
    return true;
}

static void fire(struct triggers *triggers, struct trigger *trigger, struct batch *batch,
                 uint32_t row, struct moment now)
{
    const Tailrace__Trigger *settings = &trigger->settings;
    struct event event;
    batch_read_event(batch, row, &event);
    int64_t start_ns = MIN(event.time_ns, now.wall_ns);
    int64_t end_ns = MIN(window_shift_ns(event.time_ns, event.dur_ns), now.wall_ns);
    struct window window = {
        window_shift_ns(start_ns, -settings->before_ns),
        MAX(window_shift_ns(end_ns, settings->after_ns), start_ns + 1),
    };
    Tailrace__Firing *firing = firing_new(settings, &event, window, now.wall_ns);
    trigger->quiet_until_ns = window_shift_ns(now.steady_ns, settings->cooldown_ns);
    trigger->last_snapshot = firing->snapshot;
    triggers->fire(triggers->context, firing);
}

void triggers_match(struct triggers *triggers, struct batch *events, struct moment now)
{
    for (guint i = 0; i < triggers->list->len; i++) {
        struct trigger *trigger = triggers->list->pdata[i];
        if (!is_armed(trigger, now) ||
            !select_rows(triggers, trigger, events, triggers->rows, now)) {
            continue;
        }
        for (guint j = 0; j < triggers->rows->len && is_armed(trigger, now); j++) {
            uint32_t row = g_array_index(triggers->rows, uint32_t, j);
            if (may_fire(trigger, events, row)) {
                fire(triggers, trigger, events, row, now);
            }
        }
    }
}

/* The spans that matched at the age they had at the trigger's last look. */
static bool select_earlier(struct triggers *triggers, struct trigger *trigger,
                           const struct batch *spans, struct moment now)
{
    int64_t passed_ns = trigger->looked_ns == 0 ? INT64_MAX : now.steady_ns - trigger->looked_ns;
    uint64_t *ages = (uint64_t *)g_array_set_size(triggers->earlier_ages, spans->count)->data;
    for (uint32_t row = 0; row < spans->count; row++) {
        ages[row] = (uint64_t)MAX((int64_t)spans->columns[BATCH_DUR][row] - passed_ns, 0);
    }
    struct batch earlier = *spans;
    earlier.columns[BATCH_DUR] = ages;
    return select_rows(triggers, trigger, &earlier, triggers->earlier_rows, now);
}

static void match_open(struct triggers *triggers, struct trigger *trigger, struct batch *spans,
                       struct moment now)
{
    const GArray *rows = triggers->rows;
    const GArray *earlier = triggers->earlier_rows;
    if (!select_rows(triggers, trigger, spans, triggers->rows, now) || rows->len == 0 ||
        !select_earlier(triggers, trigger, spans, now)) {
        return;
    }
    guint next = 0;
    for (guint i = 0; i < rows->len && is_armed(trigger, now); i++) {
        uint32_t row = g_array_index(rows, uint32_t, i);
        while (next < earlier->len && g_array_index(earlier, uint32_t, next) < row) {
            next++;
        }
        bool had_matched = next < earlier->len && g_array_index(earlier, uint32_t, next) == row;
        if (!had_matched && may_fire(trigger, spans, row)) {
            trigger->hangs[trigger->hang_count++ % HANGS_MAX] = hang_at(spans, row);
            fire(triggers, trigger, spans, row, now);
        }
    }
}

void triggers_match_open(struct triggers *triggers, struct batch *spans, struct moment now)
{
    for (guint i = 0; i < triggers->list->len; i++) {
        struct trigger *trigger = triggers->list->pdata[i];
        if (wants_open_spans(trigger, now)) {
            trigger->is_looking = true;
            match_open(triggers, trigger, spans, now);
        }
    }
}

void triggers_end_look(struct triggers *triggers, struct moment now)
{
    for (guint i = 0; i < triggers->list->len; i++) {
        struct trigger *trigger = triggers->list->pdata[i];
        if (trigger->is_looking) {
            trigger->is_looking = false;
            trigger->looked_ns = now.steady_ns;
        }
    }
}

void triggers_recall(struct triggers *triggers, const Tailrace__Firing *firing, struct moment now)
{
    int64_t since_ns = MIN(window_shift_ns(firing->fired_ns, -now.wall_ns), 0);
    for (guint i = 0; i < triggers->list->len; i++) {
        struct trigger *trigger = triggers->list->pdata[i];
        const Tailrace__Trigger *settings = &trigger->settings;
        int64_t until_ns = window_shift_ns(now.steady_ns, settings->cooldown_ns + since_ns);
        if (settings->id == firing->trigger_id && g_strcmp0(settings->name, firing->trigger) == 0 &&
            until_ns > trigger->quiet_until_ns) {
            trigger->quiet_until_ns = until_ns;
            trigger->last_snapshot = firing->snapshot;
        }
    }
}

void triggers_take_receipt(struct triggers *triggers, const Tailrace__Receipt *receipt,
                           struct moment now)
{
    /* With no time in it the server has no opinion, and firing again at once would be a loop. */
    for (guint i = 0; receipt->quiet_ns > 0 && i < triggers->list->len; i++) {
        struct trigger *trigger = triggers->list->pdata[i];
        if (trigger->last_snapshot == receipt->snapshot) {
            trigger->quiet_until_ns = window_shift_ns(now.steady_ns, receipt->quiet_ns);
        }
    }
}
