/* Garbage collections, and the pauses that they cause. Either may end on another thread than it
 * began on, so their steps are put in order of time before they are paired. */
#include "common/formats/nettrace/translation.h"

enum {
    STEPS_MAX = 1 << 16,
    OPEN_MAX = 64, /* A few at most, but a trace may have lost their ends. */
    SUSPEND_FOR_GC = 1,
    SUSPEND_FOR_GC_PREPARATION = 6,
    TYPE_BACKGROUND = 1,
};

enum step_kind {
    STEP_SUSPENSION,
    STEP_START,
    STEP_END,
    STEP_RESTART,
};

struct step {
    int64_t time_ns;
    int64_t pid;
    int64_t tid;
    enum step_kind kind;
    uint32_t number; /* Of a collection; 0 for a pause. */
    uint32_t generation;
    uint32_t reason;
    uint32_t type;
};

struct collections {
    GSequence *steps; /* In order of time. */
    GArray *open;     /* Starts and suspensions. */
};

struct collections *collections_new(void)
{
    struct collections *collections = g_new(struct collections, 1);
    collections->steps = g_sequence_new(g_free);
    collections->open = g_array_new(false, false, sizeof(struct step));
    return collections;
}

void collections_free(struct collections *collections)
{
    g_sequence_free(collections->steps);
    g_array_unref(collections->open);
    g_free(collections);
}

static int compare_times(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
    const struct step *first = a;
    const struct step *second = b;
    return (first->time_ns > second->time_ns) - (first->time_ns < second->time_ns);
}

static bool add_step(struct translator *translator, const struct nettrace_row *row,
                     struct step step, struct error *err)
{
    GSequence *steps = translator->collections->steps;
    step.time_ns = row->time_ns;
    step.pid = row->pid;
    step.tid = row->tid;
    g_sequence_insert_sorted(steps, g_memdup2(&step, sizeof step), compare_times, NULL);
    return g_sequence_get_length(steps) < STEPS_MAX ||
           translator_settle(translator, INT64_MAX, err);
}

bool collections_take_start(struct translator *translator, const struct nettrace_row *row,
                            struct error *err)
{
    struct byte_cursor payload = {.rest = row->payload};
    struct step step = {.kind = STEP_START};
    step.number = cursor_number(&payload, 4);
    step.generation = cursor_number(&payload, 4);
    step.reason = cursor_number(&payload, 4);
    step.type = cursor_number(&payload, 4);
    return step.number == 0 ? translation_skip_malformed(translator, row)
                            : add_step(translator, row, step, err);
}

bool collections_take_end(struct translator *translator, const struct nettrace_row *row,
                          struct error *err)
{
    struct byte_cursor payload = {.rest = row->payload};
    struct step step = {.kind = STEP_END, .number = cursor_number(&payload, 4)};
    return step.number == 0 ? translation_skip_malformed(translator, row)
                            : add_step(translator, row, step, err);
}

/* The thread sampler suspends the runtime too, a thousand times a second. */
bool collections_take_suspension(struct translator *translator, const struct nettrace_row *row,
                                 struct error *err)
{
    struct byte_cursor payload = {.rest = row->payload};
    uint64_t reason = cursor_number(&payload, 4);
    bool is_for_gc = reason == SUSPEND_FOR_GC || reason == SUSPEND_FOR_GC_PREPARATION;
    translation_thread(translator, row)->suspends_for_other = !is_for_gc;
    return !is_for_gc || add_step(translator, row, (struct step){.kind = STEP_SUSPENSION}, err);
}

bool collections_take_restart(struct translator *translator, const struct nettrace_row *row,
                              struct error *err)
{
    struct thread_state *thread = translation_thread(translator, row);
    bool is_for_other = thread->suspends_for_other;
    thread->suspends_for_other = false;
    return is_for_other || add_step(translator, row, (struct step){.kind = STEP_RESTART}, err);
}

static void describe(struct attr_list *attrs, const struct step *start)
{
    static const char *const reasons[] = {
        "AllocSmall",        "Induced",
        "LowMemory",         "Empty",
        "AllocLarge",        "OutOfSpaceSOH",
        "OutOfSpaceLOH",     "InducedNotForced",
        "Internal",          "InducedLowMemory",
        "InducedCompacting", "LowMemoryHost",
        "PMFullGC",          "LowMemoryHostBlocking",
    };
    static const char *const types[] = {"blocking", "background", "foreground"};
    attr_list_add_int(attrs, "number", start->number);
    attr_list_add(attrs, text_of("generation"),
                  (struct value){VALUE_INT, .integer = start->generation});
    if (start->reason < G_N_ELEMENTS(reasons)) {
        attr_list_add_text(attrs, "reason", text_of(reasons[start->reason]));
    }
    if (start->type < G_N_ELEMENTS(types)) {
        attr_list_add_text(attrs, "type", text_of(types[start->type]));
    }
}

static bool add_span(struct translator *translator, const struct step *start,
                     const struct step *end, struct error *err)
{
    struct nettrace_row where = {.time_ns = start->time_ns, .pid = start->pid, .tid = start->tid};
    bool is_pause = start->kind == STEP_SUSPENSION;
    struct event span =
        translation_event(translator, &where, EVENT_SPAN, text_of(is_pause ? "GC pause" : "GC"));
    span.category = text_of(NETTRACE_GC_CATEGORY);
    span.has_dur = true;
    span.dur_ns = MAX(end->time_ns - start->time_ns, 0);
    if (!is_pause) {
        describe(&translator->attrs, start);
    }
    if (start->type == TYPE_BACKGROUND) {
        attr_list_add(&translator->attrs, text_of("async"),
                      (struct value){VALUE_BOOL, .integer = 1});
    }
    return translation_add(translator, &span, (struct nettrace_stack){0}, err);
}

/* Removes the start that has the step's process and number, if there is one. */
static bool take_open(GArray *open, const struct step *step, struct step *start)
{
    for (guint i = 0; i < open->len; i++) {
        *start = g_array_index(open, struct step, i);
        if (start->pid == step->pid && start->number == step->number) {
            g_array_remove_index(open, i);
            return true;
        }
    }
    return false;
}

static bool pair(struct translator *translator, const struct step *step, struct error *err)
{
    GArray *open = translator->collections->open;
    struct step start;
    bool has_start = take_open(open, step, &start);
    if (step->kind == STEP_END || step->kind == STEP_RESTART) {
        return !has_start || add_span(translator, &start, step, err);
    }
    if (open->len == OPEN_MAX) {
        g_array_remove_index(open, 0);
    }
    g_array_append_val(open, *step);
    return true;
}

bool translator_settle(struct translator *translator, int64_t time_ns, struct error *err)
{
    GSequence *steps = translator->collections->steps;
    bool is_fine = true;
    while (is_fine && !g_sequence_is_empty(steps)) {
        GSequenceIter *first = g_sequence_get_begin_iter(steps);
        const struct step *step = g_sequence_get(first);
        if (step->time_ns > time_ns) {
            break;
        }
        is_fine = pair(translator, step, err);
        g_sequence_remove(first);
    }
    return is_fine;
}
