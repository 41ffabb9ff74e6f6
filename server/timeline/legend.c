#include "server/timeline/legend.h"

enum {
    ENTRY_OVERHEAD_BYTES = 64 /* In a struct intern. */
};

_Static_assert(sizeof(struct lane_place) == 32, "padding would be hashed");

void legend_init(struct legend *legend, struct query *query, enum lane_level level, size_t limit)
{
    *legend = (struct legend){
        .level = level,
        .limit = limit,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, /* It is held too briefly to sleep on. */
        .lanes = g_array_new(FALSE, FALSE, sizeof(struct lane)),
        .arena = arena_new(SIZE_MAX),
        .allowance = {.query = query},
    };
    intern_add(&legend->texts, text_of(""), legend->arena);
}

void legend_release(struct legend *legend)
{
    pthread_mutex_destroy(&legend->lock);
    g_array_unref(legend->lanes);
    intern_release(&legend->titled);
    intern_release(&legend->texts);
    for (int level = 0; level < LANE_LEVELS; level++) {
        intern_release(&legend->places[level]);
    }
    arena_free(legend->arena);
}

/* Texts. */

static uint32_t number_entry(struct legend *legend, struct intern *table, struct text key)
{
    uint32_t number = intern_find(table, key);
    if (number != INTERN_NONE) {
        return number;
    }
    (void)allowance_take(&legend->allowance, ENTRY_OVERHEAD_BYTES + key.size);
    return intern_add(table, key, legend->arena);
}

static uint32_t number_string(struct legend *legend, const struct batch *batch, uint32_t string)
{
    return number_entry(legend, &legend->texts, batch_string(batch, string));
}

uint32_t legend_find_text(struct legend *legend, struct text text)
{
    pthread_mutex_lock(&legend->lock);
    uint32_t number = number_entry(legend, &legend->texts, text);
    pthread_mutex_unlock(&legend->lock);
    return number;
}

int legend_compare_texts(const struct legend *legend, uint32_t a, uint32_t b)
{
    return a == b ? 0 : caption_compare_text(legend_text(legend, a), legend_text(legend, b));
}

static uint32_t choose_text(const struct legend *legend, uint32_t a, uint32_t b)
{
    return b == 0 || (a != 0 && legend_compare_texts(legend, a, b) < 0) ? a : b;
}

uint32_t legend_choose_text(struct legend *legend, uint32_t a, uint32_t b)
{
    pthread_mutex_lock(&legend->lock);
    uint32_t chosen = choose_text(legend, a, b);
    pthread_mutex_unlock(&legend->lock);
    return chosen;
}

/* Lanes. */

static struct lane_place read_process(struct legend *legend, const struct batch *batch,
                                      uint32_t index)
{
    const Tailrace__Dictionary__Process *process = batch->dictionary->processes[index];
    struct lane_place place = {
        .pid = process->has_pid ? process->pid : 0,
        .has_pid = process->has_pid != 0,
    };
    place.host = number_string(legend, batch, process->host);
    place.service = number_string(legend, batch, process->service);
    return place;
}

static void add_thread(struct legend *legend, const struct batch *batch,
                       const Tailrace__Dictionary__Thread *thread, struct lane_place *place)
{
    place->has_tid = thread->has_tid != 0;
    place->tid = thread->has_tid ? thread->tid : 0;
    if (!thread->has_tid || legend->level == LANE_THREAD) {
        place->thread = number_string(legend, batch, thread->name);
    }
}

/* Leaves what tells the lanes of that level apart. */
static struct lane_place place_at(struct lane_place place, enum lane_level level)
{
    if (level == LANE_HOST) {
        return (struct lane_place){.host = place.host};
    }
    if (level == LANE_PROCESS || place.has_tid) {
        place.thread = 0;
    }
    if (level == LANE_PROCESS) {
        place.tid = 0;
        place.has_tid = false;
    }
    return place;
}

static uint32_t number_place(struct legend *legend, struct lane_place place, enum lane_level level)
{
    struct lane_place key = place_at(place, level);
    return number_entry(legend, &legend->places[level], (struct text){(char *)&key, sizeof key});
}

static uint32_t find_lane(struct legend *legend, struct lane_place place)
{
    uint32_t index = number_place(legend, place, legend->level);
    if (index == legend->lanes->len) {
        (void)allowance_take(&legend->allowance, sizeof(struct lane));
        struct lane lane = {
            .place = place_at(place, legend->level),
            .slot = legend->is_settled ? LEGEND_LEFT_OUT : index,
        };
        g_array_append_val(legend->lanes, lane);
        legend->is_crowded |= index >= legend->limit;
    }
    return index;
}

/* Counts a thread or a process of a larger lane, once. */
static void count_part(struct legend *legend, uint32_t lane, struct lane_place place,
                       enum lane_level level)
{
    uint32_t known = legend->places[level].count;
    legend_lane(legend, lane)->parts[level] += number_place(legend, place, level) == known;
}

static void learn_process(struct legend *legend, const struct batch *batch, uint32_t index,
                          struct process_note *note)
{
    note->is_known = true;
    note->place = read_process(legend, batch, index);
    if (legend->level != LANE_THREAD) {
        note->lane = find_lane(legend, note->place);
    }
    if (legend->level == LANE_HOST) {
        count_part(legend, note->lane, note->place, LANE_PROCESS);
    }
}

uint32_t legend_find_lane(struct legend *legend, const struct batch *batch, uint64_t thread,
                          bool is_counter, struct process_note *notes)
{
    const Tailrace__Dictionary__Thread *entry = batch->dictionary->threads[thread];
    struct process_note *note = &notes[entry->process];
    pthread_mutex_lock(&legend->lock);
    if (!note->is_known) {
        learn_process(legend, batch, entry->process, note);
    }
    struct lane_place place = note->place;
    if (!is_counter) {
        add_thread(legend, batch, entry, &place);
    }
    uint32_t index = legend->level == LANE_THREAD ? find_lane(legend, place) : note->lane;
    struct lane *lane = legend_lane(legend, index);
    if (legend->level == LANE_THREAD) {
        lane->place.thread = choose_text(legend, lane->place.thread, place.thread);
    } else {
        count_part(legend, index, place, LANE_THREAD);
    }
    uint32_t slot = lane->slot;
    pthread_mutex_unlock(&legend->lock);
    return slot;
}

int legend_compare_lanes(const struct legend *legend, uint32_t a, uint32_t b)
{
    const struct lane_place *left = &legend_lane(legend, a)->place;
    const struct lane_place *right = &legend_lane(legend, b)->place;
    int order = legend_compare_texts(legend, left->host, right->host);
    order = order != 0 ? order : legend_compare_texts(legend, left->service, right->service);
    order = order != 0 ? order : ORDER_OF(left->has_pid, right->has_pid);
    order = order != 0 ? order : ORDER_OF(left->pid, right->pid);
    order = order != 0 ? order : ORDER_OF(left->has_tid, right->has_tid);
    order = order != 0 ? order : ORDER_OF(left->tid, right->tid);
    return order != 0 ? order : legend_compare_texts(legend, left->thread, right->thread);
}

/* What is drawn. */

bool legend_admit_title(struct legend *legend, uint64_t key)
{
    pthread_mutex_lock(&legend->lock);
    bool is_admitted =
        intern_find(&legend->titled, (struct text){(char *)&key, sizeof key}) != INTERN_NONE;
    if (!is_admitted && !legend->is_settled) {
        uint8_t *titles = &legend_lane(legend, legend_key_slot(key))->titles[legend_key_kind(key)];
        is_admitted = *titles < LEGEND_TITLES_MAX;
        legend->is_crowded |= !is_admitted;
        if (is_admitted) {
            (*titles)++;
            legend_keep_title(legend, key);
        }
    }
    pthread_mutex_unlock(&legend->lock);
    return is_admitted;
}

void legend_keep_title(struct legend *legend, uint64_t key)
{
    (void)number_entry(legend, &legend->titled, (struct text){(char *)&key, sizeof key});
}

void legend_settle(struct legend *legend)
{
    legend->is_settled = true;
    intern_clear(&legend->titled);
    for (uint32_t i = 0; i < legend->lanes->len; i++) {
        legend_lane(legend, i)->slot = LEGEND_LEFT_OUT;
    }
}

bool legend_check(struct legend *legend, struct error *err)
{
    pthread_mutex_lock(&legend->lock);
    bool fits = allowance_check(&legend->allowance, err);
    pthread_mutex_unlock(&legend->lock);
    return fits;
}

bool legend_needs_census(struct legend *legend)
{
    pthread_mutex_lock(&legend->lock);
    bool is_crowded = legend->is_crowded;
    pthread_mutex_unlock(&legend->lock);
    return is_crowded && !legend->is_settled;
}
