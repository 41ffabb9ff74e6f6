#include "common/formats/chrome/places.h"

#include "common/base/intern.h"
#include "common/base/units.h"
#include "common/formats/decimal.h"
#include "common/formats/json_tree.h"

enum {
    BYTES_MAX = 128 << 20,
    LABELS_MAX = 4096,
};

struct chrome_places {
    struct arena *arena;
    struct intern process_keys;
    struct intern thread_keys;
    GPtrArray *processes;
    GPtrArray *threads;
    GString *key;
    uint32_t last_thread;
    struct json_tree *tree;
};

struct chrome_places *chrome_places_new(void)
{
    struct chrome_places *places = g_new0(struct chrome_places, 1);
    places->arena = arena_new(SIZE_MAX);
    places->processes = g_ptr_array_new();
    places->threads = g_ptr_array_new();
    places->key = g_string_new(NULL);
    places->tree = json_tree_new(LABELS_MAX);
    return places;
}

void chrome_places_free(struct chrome_places *places)
{
    arena_free(places->arena);
    intern_release(&places->process_keys);
    intern_release(&places->thread_keys);
    g_ptr_array_unref(places->processes);
    g_ptr_array_unref(places->threads);
    g_string_free(places->key, TRUE);
    json_tree_free(places->tree);
    g_free(places);
}

static struct text keep(struct chrome_places *places, struct text text)
{
    char *copy = arena_alloc(places->arena, text.size);
    return (struct text){memcpy(copy, text.data, text.size), text.size};
}

static bool check_size(const struct chrome_places *places, struct error *err)
{
    return arena_used_bytes(places->arena) <= BYTES_MAX ||
           error_set(err, ERROR_LIMIT, "the %u threads and their names are past the limit of %s",
                     places->threads->len, units_format_size(BYTES_MAX).text);
}

static struct chrome_process *find_process(struct chrome_places *places, struct text pid)
{
    uint32_t number = intern_get(&places->process_keys, pid, places->arena);
    if (number == places->processes->len) {
        struct chrome_process *added = arena_alloc(places->arena, sizeof *added);
        *added = (struct chrome_process){.process.serial = number + 1, .last_ns = INT64_MIN};
        added->process.has_pid = decimal_read_integer(pid, &added->process.pid);
        if (!added->process.has_pid) {
            added->process.service = places->process_keys.entries[number];
        }
        g_ptr_array_add(places->processes, added);
    }
    return places->processes->pdata[number];
}

/* A thread's key is the size of its pid's text, that text, and its tid's. */
static bool is_last_thread(const struct chrome_places *places, struct text pid, struct text tid)
{
    if (places->threads->len == 0) {
        return false;
    }
    struct text key = places->thread_keys.entries[places->last_thread];
    uint16_t pid_size = 0;
    memcpy(&pid_size, key.data, sizeof pid_size);
    return pid_size == pid.size && memcmp(key.data + sizeof pid_size, pid.data, pid.size) == 0 &&
           text_equal(text_after(key, sizeof pid_size + pid_size), tid);
}

bool chrome_places_find(struct chrome_places *places, struct text pid, struct text tid,
                        uint32_t *number, struct error *err)
{
    *number = places->last_thread;
    if (is_last_thread(places, pid, tid)) {
        return true;
    }
    uint16_t pid_size = pid.size;
    GString *key = g_string_set_size(places->key, sizeof pid_size + pid.size + tid.size);
    memcpy(mempcpy(mempcpy(key->str, &pid_size, sizeof pid_size), pid.data, pid.size), tid.data,
           tid.size);
    *number = intern_get(&places->thread_keys, (struct text){key->str, key->len}, places->arena);
    places->last_thread = *number;
    if (*number < places->threads->len) {
        return true;
    }
    struct chrome_thread *added = arena_alloc(places->arena, sizeof *added);
    *added = (struct chrome_thread){.process = find_process(places, pid)};
    added->has_tid = decimal_read_integer(tid, &added->tid);
    if (!added->has_tid) {
        added->name = keep(places, tid);
    }
    g_ptr_array_add(places->threads, added);
    return check_size(places, err);
}

uint32_t chrome_places_count(const struct chrome_places *places)
{
    return places->threads->len;
}

const struct chrome_thread *chrome_places_thread(const struct chrome_places *places,
                                                 uint32_t number)
{
    return places->threads->pdata[number];
}

/* Names. */

/* Of the type VALUE_NONE if the record has none of that type. */
static struct value find_arg(const struct chrome_record *record, const char *key,
                             enum value_type type)
{
    struct event_attr arg;
    for (struct text rest = chrome_text(record, record->args); chrome_take_arg(&rest, &arg);) {
        if (text_is(arg.key, key) && arg.value.type == type) {
            return arg.value;
        }
    }
    return (struct value){VALUE_NONE, .string = text_of(NULL)};
}

static struct text keep_arg(struct chrome_places *places, const struct chrome_record *record,
                            const char *key)
{
    struct text text = find_arg(record, key, VALUE_STRING).string;
    return text.size > 0 ? keep(places, text) : text;
}

static void keep_labels(struct chrome_places *places, struct text json,
                        struct event_process *process)
{
    struct error ignored;
    const struct json_node *object =
        json.size > 0 ? json_tree_read(places->tree, json, &ignored) : NULL;
    if (object == NULL) {
        return;
    }
    struct event_label *labels = arena_alloc(places->arena, object->size * sizeof *labels);
    process->labels = labels;
    process->label_count = 0;
    for (const struct json_node *node = NULL; (node = json_node_next(object, node)) != NULL;) {
        labels[process->label_count++] =
            (struct event_label){keep(places, node->key), keep(places, node->text)};
    }
}

static void name_own_process(struct chrome_places *places, const struct chrome_record *record,
                             struct event_process *process)
{
    struct value pid = find_arg(record, CHROME_OWN "pid", VALUE_INT);
    process->has_pid = pid.type == VALUE_INT;
    process->pid = pid.integer;
    process->host = keep_arg(places, record, CHROME_OWN "host");
    process->service = keep_arg(places, record, CHROME_OWN "service");
    keep_labels(places, find_arg(record, CHROME_OWN "labels", VALUE_STRING).string, process);
}

static void name_own_thread(struct chrome_places *places, const struct chrome_record *record,
                            struct chrome_thread *thread)
{
    struct value tid = find_arg(record, CHROME_OWN "tid", VALUE_INT);
    thread->has_tid = tid.type == VALUE_INT;
    thread->tid = tid.integer;
    thread->name = keep_arg(places, record, CHROME_OWN "thread");
}

bool chrome_places_name(struct chrome_places *places, const struct chrome_record *record,
                        bool is_own, struct error *err)
{
    struct chrome_thread *thread = places->threads->pdata[record->thread];
    struct text what = chrome_text(record, record->name);
    if (text_is(what, "process_name") && is_own) {
        name_own_process(places, record, &thread->process->process);
    } else if (text_is(what, "process_name")) {
        thread->process->process.service = keep_arg(places, record, "name");
    } else if (text_is(what, "thread_name") && is_own) {
        name_own_thread(places, record, thread);
    } else if (text_is(what, "thread_name")) {
        thread->name = keep_arg(places, record, "name");
    }
    return check_size(places, err);
}
