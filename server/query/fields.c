/* GET /api/v1/fields. */
#include "common/base/json.h"
#include "server/query/groups.h"
#include "server/query/routes.h"
#include "server/query/walk.h"

enum {
    KEY_OVERHEAD_BYTES = 64,
    /* Beside a bit for each type that it has as an attribute. */
    IS_LABEL = 1 << VALUE_TYPES,
};

/* Built-in fields have two more types than attributes. */
enum {
    SHOWN_TIME = VALUE_TYPES,
    SHOWN_DURATION,
    SHOWN_TYPES,
};

/* The keys that have been met. */
struct found {
    struct intern keys;
    GByteArray *uses;
    struct arena *text;
    struct allowance allowance;
    /* Which threads' and processes' labels it has, of the dictionary with this id. */
    uint64_t dictionary_id;
    GArray *has_thread;
    GArray *has_process;
};

struct search {
    struct query *query;
    struct found lanes[WORKERS_LANES_MAX];
};

static void note(struct found *found, struct text key, uint8_t use)
{
    uint32_t index = intern_find(&found->keys, key);
    if (index == INTERN_NONE) {
        if (!allowance_take(&found->allowance, KEY_OVERHEAD_BYTES + key.size)) {
            return;
        }
        index = intern_add(&found->keys, key, found->text);
        g_byte_array_append(found->uses, &use, 1);
    }
    found->uses->data[index] |= use;
}

/* Both lists of rows ascend. */
static bool is_on_any(const struct batch_attr *attr, const struct selection *selection)
{
    for (uint32_t i = 0, at = 0; i < selection->count && at < attr->count;) {
        if (attr->rows[at] == selection->rows[i]) {
            return true;
        }
        bool is_behind = attr->rows[at] < selection->rows[i];
        at += is_behind;
        i += !is_behind;
    }
    return false;
}

static bool is_first_sight(GArray *seen, size_t index)
{
    bool is_first = !g_array_index(seen, bool, index);
    g_array_index(seen, bool, index) = true;
    return is_first;
}

static void note_labels(struct found *found, const struct selection *selection)
{
    const struct batch *batch = selection->batch;
    const Tailrace__Dictionary *dictionary = batch->dictionary;
    if (batch->dictionary_id == 0 || batch->dictionary_id != found->dictionary_id) {
        found->dictionary_id = batch->dictionary_id;
        g_array_set_size(g_array_set_size(found->has_thread, 0), dictionary->n_threads);
        g_array_set_size(g_array_set_size(found->has_process, 0), dictionary->n_processes);
    }
    for (uint32_t i = 0; i < selection->count; i++) {
        uint64_t thread = batch->columns[BATCH_THREAD][selection->rows[i]];
        if (is_first_sight(found->has_thread, thread) &&
            is_first_sight(found->has_process, dictionary->threads[thread]->process)) {
            const Tailrace__Dictionary__Process *process =
                dictionary->processes[dictionary->threads[thread]->process];
            for (size_t at = 0; at < process->n_labels; at += 2) {
                note(found, batch_string(batch, process->labels[at]), IS_LABEL);
            }
        }
    }
}

static bool check(const struct found *found, struct error *err)
{
    return groups_check_count(found->keys.count, err) && allowance_check(&found->allowance, err);
}

static bool visit(void *context, size_t lane, const struct selection *selection, struct error *err)
{
    struct search *search = context;
    struct found *found = &search->lanes[lane];
    const struct batch *batch = selection->batch;
    for (const struct batch_attr *attr = batch->attrs; attr < batch->attrs + batch->attr_count;
         attr++) {
        if (selection->count == batch->count || is_on_any(attr, selection)) {
            note(found, batch_string(batch, attr->key), 1 << attr->type);
        }
    }
    note_labels(found, selection);
    return check(found, err);
}

/* `types` has a bit for each. */
static void write_field(struct json *json, struct text name, struct text spelling,
                        const char *source, unsigned types)
{
    static const char *const names[SHOWN_TYPES] = {
        [VALUE_INT] = "int",       [VALUE_DOUBLE] = "double", [VALUE_BOOL] = "bool",
        [VALUE_STRING] = "string", [SHOWN_TIME] = "time",     [SHOWN_DURATION] = "duration"};
    json_open_object(json, NULL);
    json_text(json, "name", name);
    json_text(json, "field", spelling);
    json_string(json, "source", source);
    json_open_array(json, "types");
    for (int type = VALUE_INT; type < SHOWN_TYPES; type++) {
        if ((types >> type & 1) != 0) {
            json_string(json, NULL, names[type]);
        }
    }
    json_close_array(json);
    json_close_object(json);
}

static void write_built_in(struct json *json)
{
    static const unsigned types[FIELD_ATTR] = {
        [FIELD_TIME] = 1 << SHOWN_TIME,
        [FIELD_DUR] = 1 << SHOWN_DURATION,
        [FIELD_VALUE] = 1 << VALUE_INT | 1 << VALUE_DOUBLE,
        [FIELD_PID] = 1 << VALUE_INT,
        [FIELD_TID] = 1 << VALUE_INT,
        [FIELD_UNFINISHED] = 1 << VALUE_BOOL,
        [FIELD_FLIGHT] = 1 << VALUE_BOOL,
    };
    for (enum field field = 0; field < FIELD_ATTR; field++) {
        struct text name = text_of(field_name(field));
        write_field(json, name, name, "event",
                    types[field] != 0 ? types[field] : 1 << VALUE_STRING);
    }
}

static void write_key(struct json *json, enum field field, struct text key, unsigned uses)
{
    g_autoptr(GString) spelling = g_string_new(NULL);
    field_append_spelling(spelling, field, key, uses > IS_LABEL);
    write_field(json, key, (struct text){spelling->str, spelling->len},
                field == FIELD_LABEL ? "labels" : "attrs",
                field == FIELD_LABEL ? 1 << VALUE_STRING : uses & (IS_LABEL - 1));
}

static int compare_keys(const void *a, const void *b, void *context)
{
    const struct text *keys = context;
    struct text left = keys[*(const uint32_t *)a];
    struct text right = keys[*(const uint32_t *)b];
    int order = memcmp(left.data, right.data, MIN(left.size, right.size));
    return order != 0 ? order : (left.size > right.size) - (left.size < right.size);
}

static void write_fields(const struct found *found, GString *out)
{
    g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t i = 0; i < found->keys.count; i++) {
        g_array_append_val(order, i);
    }
    g_array_sort_with_data(order, compare_keys, found->keys.entries);
    struct json *json = json_new(g_string_append(out, "\"fields\":"));
    json_open_array(json, NULL);
    write_built_in(json);
    for (enum field field = FIELD_ATTR; field <= FIELD_LABEL; field++) {
        for (size_t i = 0; i < order->len; i++) {
            uint32_t key = g_array_index(order, uint32_t, i);
            unsigned uses = found->uses->data[key];
            if ((uses & (field == FIELD_LABEL ? IS_LABEL : IS_LABEL - 1)) != 0) {
                write_key(json, field, found->keys.entries[key], uses);
            }
        }
    }
    json_close_array(json);
    json_free(json);
}

static bool find(struct search *search, struct bench *bench, struct error *err)
{
    struct visitor visitor = {
        .context = search,
        .parts = {.columns = BATCH_PART(BATCH_THREAD), .has_all_keys = true},
        .visit = visit,
    };
    if (!walk_events(search->query, bench, &visitor, err)) {
        return false;
    }
    for (size_t lane = 1; lane < WORKERS_LANES_MAX; lane++) {
        const struct found *other = &search->lanes[lane];
        for (uint32_t i = 0; i < other->keys.count; i++) {
            note(&search->lanes[0], other->keys.entries[i], other->uses->data[i]);
        }
    }
    return check(&search->lanes[0], err);
}

static bool answer(struct query *query, struct bench *bench, GString *out, struct error *err)
{
    struct search search = {.query = query};
    for (struct found *found = search.lanes; found < search.lanes + WORKERS_LANES_MAX; found++) {
        found->allowance.query = query;
        found->uses = g_byte_array_new();
        found->text = arena_new(SIZE_MAX);
        found->has_thread = g_array_new(FALSE, TRUE, sizeof(bool));
        found->has_process = g_array_new(FALSE, TRUE, sizeof(bool));
    }
    bool done = find(&search, bench, err);
    if (done) {
        write_fields(&search.lanes[0], out);
    }
    for (struct found *found = search.lanes; found < search.lanes + WORKERS_LANES_MAX; found++) {
        intern_release(&found->keys);
        g_byte_array_unref(found->uses);
        arena_free(found->text);
        g_array_unref(found->has_thread);
        g_array_unref(found->has_process);
    }
    return done && groups_check_answer(out, err);
}

bool fields_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct query_kind kind = {sizeof(struct query), NULL, answer, NULL, NULL};
    return query_open(context, &kind, conn, err);
}
