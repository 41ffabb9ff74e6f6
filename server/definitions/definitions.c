#include "server/definitions/definitions.h"

#include "proto/message.h"
#include "server/definitions/json_body.h"

#include <pthread.h>

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-."

enum {
    NAME_BYTES_MAX = 64
};

struct definitions {
    const struct definition_kind *kind;
    struct store *store;
    void (*changed)(void *context);
    void *context;
    bool were_damaged;
    struct json_tree *tree;
    pthread_mutex_t lock; /* For replacing the list, and for other threads to take it. */
    GPtrArray *list;
};

/* A name goes into URLs, labels and commands as it is. */
static bool check_name(const struct json_node *node, struct error *err)
{
    if (!json_body_check_string(node, "name", err)) {
        return false;
    }
    const char *name = node->text.data;
    size_t size = strspn(name, NAME_CHARACTERS);
    return (size > 0 && size <= NAME_BYTES_MAX && name[size] == '\0' && name[0] != '-' &&
            name[0] != '.') ||
           error_set(err, ERROR_INVALID,
                     "name is '%.100s'; it must be 1 to %d letters, digits, '_', '-' and '.', and "
                     "not start with '-' or '.'",
                     name, NAME_BYTES_MAX);
}

static const char *read_name(const struct json_node *settings, struct error *err)
{
    for (const struct json_node *node = NULL; (node = json_node_next(settings, node)) != NULL;) {
        if (text_equal(node->key, text_of("name"))) {
            return check_name(node, err) ? node->text.data : NULL;
        }
    }
    error_set(err, ERROR_INVALID, "the member 'name' is missing");
    return NULL;
}

/* The caller frees it. `*name`, unless NULL, gets one to free too. */
static char *read_meaning(struct definitions *definitions, const char *settings, int64_t now_ns,
                          char **name, struct error *err)
{
    const struct json_node *root = json_tree_read(definitions->tree, text_of(settings), err);
    g_autofree char *meaning =
        root == NULL ? NULL : definitions->kind->read_meaning(root, now_ns, err);
    const char *found = meaning == NULL ? NULL : read_name(root, err);
    if (name != NULL) {
        *name = g_strdup(found);
    }
    return found == NULL ? NULL : g_steal_pointer(&meaning);
}

/* What was valid once and is not now uses something that a later release added. */
static bool check_loaded(struct definitions *definitions, struct error *err)
{
    for (size_t i = 0; i < definitions->list->len; i++) {
        const Tailrace__Definition *item = definitions->list->pdata[i];
        g_autofree char *meaning =
            read_meaning(definitions, item->settings, item->created_ns, NULL, err);
        if (meaning == NULL) {
            err->code = ERROR_UNSUPPORTED;
            return error_prefix(err, "the %s '%s' in the file '%s' needs a newer Tailrace",
                                definitions->kind->singular, item->name,
                                kept_name(definitions->kind->file));
        }
    }
    return true;
}

struct definitions *definitions_open(const struct definition_kind *kind, struct store *store,
                                     void (*changed)(void *context), void *context,
                                     struct error *err)
{
    struct kept kept;
    bool is_loaded = kept_load(store, kind->file, &kept, err);
    struct definitions *definitions = g_new(struct definitions, 1);
    *definitions = (struct definitions){
        .kind = kind,
        .store = store,
        .changed = changed,
        .context = context,
        .were_damaged = kept.is_damaged,
        .tree = json_body_tree_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .list = kept.items,
    };
    if (!is_loaded || !check_loaded(definitions, err)) {
        definitions_free(definitions);
        return NULL;
    }
    return definitions;
}

void definitions_free(struct definitions *definitions)
{
    if (definitions != NULL) {
        json_tree_free(definitions->tree);
        pthread_mutex_destroy(&definitions->lock);
        g_ptr_array_unref(definitions->list);
        g_free(definitions);
    }
}

const struct definition_kind *definitions_kind(const struct definitions *definitions)
{
    return definitions->kind;
}

bool definitions_were_damaged(const struct definitions *definitions)
{
    return definitions->were_damaged;
}

GPtrArray *definitions_list(struct definitions *definitions)
{
    pthread_mutex_lock(&definitions->lock);
    GPtrArray *list = g_ptr_array_ref(definitions->list);
    pthread_mutex_unlock(&definitions->lock);
    return list;
}

/* Changes. */

static const Tailrace__Definition *find(const GPtrArray *list, const char *name, int64_t now_ns)
{
    for (size_t i = 0; i < list->len; i++) {
        const Tailrace__Definition *item = list->pdata[i];
        if (strcmp(item->name, name) == 0 && !definition_has_ended(item, now_ns)) {
            return item;
        }
    }
    return NULL;
}

static size_t count_in_force(const GPtrArray *list, int64_t now_ns)
{
    size_t count = 0;
    for (size_t i = 0; i < list->len; i++) {
        count += !definition_has_ended(list->pdata[i], now_ns);
    }
    return count;
}

static void add_copy(GPtrArray *list, const Tailrace__Definition *item)
{
    Tailrace__Definition *copy = g_memdup2(item, sizeof *item);
    copy->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&tailrace__definition__descriptor);
    copy->name = g_strdup(item->name);
    copy->settings = g_strdup(item->settings);
    copy->later_positions =
        g_memdup2(item->later_positions, item->n_later_positions * sizeof *item->later_positions);
    g_ptr_array_add(list, copy);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(Tailrace__Definition *const *)a)->name,
                  (*(Tailrace__Definition *const *)b)->name);
}

/* Either may be NULL. */
static bool exchange(struct definitions *definitions, const Tailrace__Definition *removed,
                     const Tailrace__Definition *added, int64_t now_ns, struct error *err)
{
    g_autoptr(GPtrArray) list = kept_list_new();
    for (size_t i = 0; i < definitions->list->len; i++) {
        const Tailrace__Definition *item = definitions->list->pdata[i];
        if (item != removed && !definition_has_ended(item, now_ns)) {
            add_copy(list, item);
        }
    }
    if (added != NULL) {
        add_copy(list, added);
    }
    g_ptr_array_sort(list, compare_names);
    if (!kept_save(definitions->store, definitions->kind->file, list, err)) {
        return error_prefix(err, "the %s are unchanged", definitions->kind->plural);
    }
    pthread_mutex_lock(&definitions->lock);
    g_autoptr(GPtrArray) replaced G_GNUC_UNUSED = definitions->list;
    definitions->list = g_steal_pointer(&list);
    pthread_mutex_unlock(&definitions->lock);
    definitions->changed(definitions->context);
    return true;
}

static bool has_meaning(struct definitions *definitions, const Tailrace__Definition *item,
                        const char *meaning)
{
    struct error ignored;
    g_autofree char *own =
        read_meaning(definitions, item->settings, item->created_ns, NULL, &ignored);
    return g_strcmp0(own, meaning) == 0;
}

/* 0 for never. */
static int64_t read_end_ns(struct definitions *definitions, const char *settings, int64_t now_ns)
{
    if (definitions->kind->read_lifetime_ns == NULL) {
        return 0;
    }
    struct error none;
    int64_t lifetime_ns = definitions->kind->read_lifetime_ns(
        json_tree_read(definitions->tree, text_of(settings), &none));
    return lifetime_ns > 0 ? now_ns + lifetime_ns : 0;
}

bool definitions_put(struct definitions *definitions, const char *settings, int64_t now_ns,
                     struct error *err)
{
    const struct definition_kind *kind = definitions->kind;
    g_autofree char *name = NULL;
    g_autofree char *meaning = read_meaning(definitions, settings, now_ns, &name, err);
    if (meaning == NULL ||
        (kind->check_new != NULL &&
         !kind->check_new(json_tree_read(definitions->tree, text_of(settings), err), err))) {
        return false;
    }
    const Tailrace__Definition *old = find(definitions->list, name, now_ns);
    if (old == NULL && count_in_force(definitions->list, now_ns) >= kind->count_max) {
        return error_set(err, ERROR_LIMIT, "there are %zu %s, which is the limit; delete one",
                         kind->count_max, kind->plural);
    }
    if (!store_catch_up(definitions->store, err)) {
        return false;
    }
    struct store_positions ends = store_ends(definitions->store);
    Tailrace__Definition item = {
        .name = name,
        .id = (uint64_t)g_random_int() << 32 | g_random_int(),
        .created_ns = now_ns,
        .store = store_id(definitions->store),
        .position = ends.at[0],
        .n_later_positions = ends.count - 1,
        .later_positions = ends.at + 1,
    };
    MESSAGE_SET(&item, ends_ns, read_end_ns(definitions, settings, now_ns));
    if (old != NULL && !item.has_ends_ns && has_meaning(definitions, old, meaning)) {
        if (strcmp(old->settings, settings) == 0) {
            return true;
        }
        item = *old;
    }
    item.settings = (char *)settings;
    return exchange(definitions, old, &item, now_ns, err);
}

bool definitions_remove(struct definitions *definitions, const char *name, int64_t now_ns,
                        struct error *err)
{
    const Tailrace__Definition *item = find(definitions->list, name, now_ns);
    if (item == NULL) {
        return error_set(err, ERROR_NOT_FOUND, "there is no %s '%.100s'",
                         definitions->kind->singular, name);
    }
    return exchange(definitions, item, NULL, now_ns, err);
}
