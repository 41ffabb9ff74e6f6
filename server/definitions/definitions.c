#include "server/definitions/definitions.h"

#include "common/base/log.h"
#include "proto/message.h"
#include "server/cluster/cluster.h"
#include "server/definitions/json_body.h"
#include "server/shared/shelf.h"

#include <pthread.h>

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-."

enum {
    NAME_BYTES_MAX = 64
};

struct definitions {
    const struct definition_kind *kind;
    struct store *store;
    struct shelf *shelf; /* NULL unless the store is shared. */
    bool were_damaged;
    struct json_tree *tree; /* For changes. */

    pthread_mutex_t lock; /* For the rest. */
    GPtrArray *list;
    uint64_t revision;    /* The shelf's. */
    struct error trouble; /* Why the list is not the shelf's, if it has a code. */

    pthread_mutex_t calling; /* For these. */
    void (*changed)(void *context);
    void *context;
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
        if (text_is(node->key, "name")) {
            return check_name(node, err) ? node->text.data : NULL;
        }
    }
    error_set(err, ERROR_INVALID, "the member 'name' is missing");
    return NULL;
}

/* The caller frees it. `*name`, unless NULL, gets one to free too. */
static char *read_meaning(const struct definition_kind *kind, struct json_tree *tree,
                          const char *settings, int64_t now_ns, char **name, struct error *err)
{
    const struct json_node *root = json_tree_read(tree, text_of(settings), err);
    g_autofree char *meaning = root == NULL ? NULL : kind->read_meaning(root, now_ns, err);
    const char *found = meaning == NULL ? NULL : read_name(root, err);
    if (name != NULL) {
        *name = g_strdup(found);
    }
    return found == NULL ? NULL : g_steal_pointer(&meaning);
}

/* Also one that has ended. */
static const Tailrace__Definition *find_any(const GPtrArray *list, const char *name)
{
    for (size_t i = 0; i < list->len; i++) {
        const Tailrace__Definition *item = list->pdata[i];
        if (strcmp(item->name, name) == 0) {
            return item;
        }
    }
    return NULL;
}

/* What was valid once and is not now uses something that a later release added. `checked` may be
 * NULL, or has those that have passed. */
static bool check_loaded(const struct definition_kind *kind, const GPtrArray *list,
                         const GPtrArray *checked, const char *place, struct error *err)
{
    struct json_tree *tree = json_body_tree_new();
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < list->len; i++) {
        const Tailrace__Definition *item = list->pdata[i];
        const Tailrace__Definition *known = checked != NULL ? find_any(checked, item->name) : NULL;
        if (known != NULL && known->created_ns == item->created_ns &&
            strcmp(known->settings, item->settings) == 0) {
            continue;
        }
        g_autofree char *meaning =
            read_meaning(kind, tree, item->settings, item->created_ns, NULL, err);
        if (meaning == NULL) {
            err->code = ERROR_UNSUPPORTED;
            is_valid = error_prefix(err, "the %s '%s' in %s needs a newer Tailrace", kind->singular,
                                    item->name, place);
        }
    }
    json_tree_free(tree);
    return is_valid;
}

/* Takes the list. */
static void adopt(struct definitions *definitions, GPtrArray *list, uint64_t revision)
{
    pthread_mutex_lock(&definitions->lock);
    g_autoptr(GPtrArray) replaced G_GNUC_UNUSED = definitions->list;
    definitions->list = list;
    definitions->revision = revision;
    definitions->trouble.code = ERROR_NONE;
    pthread_mutex_unlock(&definitions->lock);
    pthread_mutex_lock(&definitions->calling);
    if (definitions->changed != NULL) {
        definitions->changed(definitions->context);
    }
    pthread_mutex_unlock(&definitions->calling);
}

static bool load_file(struct definitions *definitions, struct error *err)
{
    const struct definition_kind *kind = definitions->kind;
    struct kept kept;
    bool is_loaded = kept_load(definitions->store, kind->file, &kept, err);
    definitions->were_damaged = kept.is_damaged;
    adopt(definitions, kept.items, 0);
    g_autofree char *place = g_strdup_printf("the file '%s'", kept_name(kind->file));
    return is_loaded && check_loaded(kind, kept.items, NULL, place, err);
}

static GPtrArray *unpack_shelved(const struct definition_kind *kind, const GPtrArray *items)
{
    GPtrArray *list = kept_list_new();
    for (size_t i = 0; i < items->len; i++) {
        Tailrace__Definition *item =
            message_from_bytes(&tailrace__definition__descriptor, items->pdata[i]);
        if (item != NULL && list->len < kind->count_max && find_any(list, item->name) == NULL) {
            g_ptr_array_add(list, item);
        } else {
            log_warn("one of the %s in NATS is damaged; going on without it", kind->plural);
            message_free(item);
        }
    }
    return list;
}

static void on_shelved(void *context, const struct shelf_list *shelved)
{
    struct definitions *definitions = context;
    struct error trouble = shelved->trouble;
    if (shelved->items != NULL) {
        g_autoptr(GPtrArray) list = unpack_shelved(definitions->kind, shelved->items);
        g_autoptr(GPtrArray) checked = definitions_list(definitions);
        if (check_loaded(definitions->kind, list, checked, "the cluster", &trouble)) {
            adopt(definitions, g_steal_pointer(&list), shelved->revision);
            return;
        }
    }
    log_warn("the %s stay as they were: %s", definitions->kind->plural, trouble.message);
    pthread_mutex_lock(&definitions->lock);
    definitions->trouble = trouble;
    pthread_mutex_unlock(&definitions->lock);
}

static bool read_trouble(struct definitions *definitions, struct error *err)
{
    pthread_mutex_lock(&definitions->lock);
    *err = definitions->trouble;
    pthread_mutex_unlock(&definitions->lock);
    return err->code != ERROR_NONE;
}

static bool load_shelf(struct definitions *definitions, struct error *err)
{
    definitions->shelf = shelf_open(cluster_board(definitions->store), definitions->kind->plural,
                                    on_shelved, definitions, err);
    return definitions->shelf != NULL && !read_trouble(definitions, err);
}

struct definitions *definitions_open(const struct definition_kind *kind, struct store *store,
                                     struct error *err)
{
    struct definitions *definitions = g_new(struct definitions, 1);
    *definitions = (struct definitions){
        .kind = kind,
        .store = store,
        .tree = json_body_tree_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .list = kept_list_new(),
        .calling = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!(store_is_shared(store) ? load_shelf(definitions, err) : load_file(definitions, err))) {
        definitions_free(definitions);
        return NULL;
    }
    return definitions;
}

void definitions_follow(struct definitions *definitions, void (*changed)(void *context),
                        void *context)
{
    pthread_mutex_lock(&definitions->calling);
    definitions->changed = changed;
    definitions->context = context;
    if (definitions->shelf != NULL) {
        changed(context);
    }
    pthread_mutex_unlock(&definitions->calling);
}

void definitions_stop(struct definitions *definitions)
{
    if (definitions != NULL) {
        g_clear_pointer(&definitions->shelf, shelf_close);
    }
}

void definitions_free(struct definitions *definitions)
{
    if (definitions != NULL) {
        definitions_stop(definitions);
        json_tree_free(definitions->tree);
        pthread_mutex_destroy(&definitions->lock);
        pthread_mutex_destroy(&definitions->calling);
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

bool definitions_are_current(struct definitions *definitions, struct error *err)
{
    if (read_trouble(definitions, err)) {
        err->code = ERROR_BUSY;
        return false;
    }
    return true;
}

/* Changes. */

static const Tailrace__Definition *find(const GPtrArray *list, const char *name, int64_t now_ns)
{
    const Tailrace__Definition *item = find_any(list, name);
    return item != NULL && !definition_has_ended(item, now_ns) ? item : NULL;
}

static size_t count_in_force(const GPtrArray *list, int64_t now_ns)
{
    size_t count = 0;
    for (size_t i = 0; i < list->len; i++) {
        count += !definition_has_ended(list->pdata[i], now_ns);
    }
    return count;
}

static bool check_room(const struct definition_kind *kind, const GPtrArray *list, int64_t now_ns,
                       struct error *err)
{
    return count_in_force(list, now_ns) < kind->count_max ||
           error_set(err, ERROR_LIMIT, "there are %zu %s, which is the limit; delete one",
                     kind->count_max, kind->plural);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(Tailrace__Definition *const *)a)->name,
                  (*(Tailrace__Definition *const *)b)->name);
}

/* A new list. Either item may be NULL. */
static GPtrArray *exchange(const GPtrArray *old, const Tailrace__Definition *removed,
                           const Tailrace__Definition *added, int64_t now_ns)
{
    GPtrArray *list = kept_list_new();
    for (size_t i = 0; i < old->len; i++) {
        const Tailrace__Definition *item = old->pdata[i];
        if (item != removed && !definition_has_ended(item, now_ns)) {
            g_ptr_array_add(list, message_copy(&item->base));
        }
    }
    if (added != NULL) {
        g_ptr_array_add(list, message_copy(&added->base));
    }
    g_ptr_array_sort(list, compare_names);
    return list;
}

struct change {
    /* Returns a new list, or another reference to the same, or fails. It may be asked again. */
    GPtrArray *(*decide)(struct definitions *definitions, const struct change *change,
                         GPtrArray *list, struct error *err);
    int64_t now_ns;
    const char *name;
    const char *settings;
    const char *meaning;
    const Tailrace__Definition *item;
    bool *is_added;
};

static enum board_write save(struct definitions *definitions, GPtrArray *list, uint64_t revision,
                             struct error *err)
{
    const struct definition_kind *kind = definitions->kind;
    if (definitions->shelf == NULL) {
        if (!kept_save(definitions->store, kind->file, list, err)) {
            error_prefix(err, "the %s are unchanged", kind->plural);
            return BOARD_FAILED;
        }
        adopt(definitions, g_ptr_array_ref(list), 0);
        return BOARD_WRITTEN;
    }
    g_autoptr(GPtrArray) items = shelf_items_new();
    for (size_t i = 0; i < list->len; i++) {
        g_ptr_array_add(items, message_to_bytes(list->pdata[i]));
    }
    enum board_write result = shelf_replace(definitions->shelf, revision, items, err);
    if (result == BOARD_FAILED) {
        error_prefix(err, "the change to the %s is not confirmed, but may have been made",
                     kind->plural);
    }
    return result;
}

static enum board_write attempt(struct definitions *definitions, const struct change *change,
                                struct error *err)
{
    if (definitions->shelf != NULL &&
        !(shelf_catch_up(definitions->shelf, err) && definitions_are_current(definitions, err))) {
        error_prefix(err, "the %s are unchanged", definitions->kind->plural);
        return BOARD_FAILED;
    }
    pthread_mutex_lock(&definitions->lock);
    g_autoptr(GPtrArray) old = g_ptr_array_ref(definitions->list);
    uint64_t revision = definitions->revision;
    pthread_mutex_unlock(&definitions->lock);
    g_autoptr(GPtrArray) list = change->decide(definitions, change, old, err);
    if (list == NULL) {
        return BOARD_FAILED;
    }
    return list == old ? BOARD_WRITTEN : save(definitions, list, revision, err);
}

static bool make(struct definitions *definitions, const struct change *change, struct error *err)
{
    for (unsigned count = 1;; count++) {
        enum board_write result = attempt(definitions, change, err);
        if (result != BOARD_CONFLICT) {
            return result == BOARD_WRITTEN;
        }
        if (!shelf_back_off(count, err)) {
            return error_prefix(err, "the %s are unchanged", definitions->kind->plural);
        }
    }
}

static bool has_meaning(struct definitions *definitions, const Tailrace__Definition *item,
                        const char *meaning)
{
    struct error ignored;
    g_autofree char *own = read_meaning(definitions->kind, definitions->tree, item->settings,
                                        item->created_ns, NULL, &ignored);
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

/* It begins at the end of the log, and borrows `ends`. Only a rule counts from there, so only that
 * waits for other servers' events. */
static bool place(struct definitions *definitions, Tailrace__Definition *item,
                  struct store_positions *ends, struct error *err)
{
    if (definitions->kind->file == KEPT_RULES && !store_catch_up(definitions->store, err)) {
        return error_prefix(err, "the %s are unchanged", definitions->kind->plural);
    }
    *ends = store_ends(definitions->store);
    item->store = store_id(definitions->store);
    item->position = ends->at[0];
    item->n_later_positions = ends->count - 1;
    item->later_positions = ends->at + 1;
    return true;
}

static GPtrArray *decide_put(struct definitions *definitions, const struct change *change,
                             GPtrArray *list, struct error *err)
{
    const Tailrace__Definition *old = find(list, change->name, change->now_ns);
    Tailrace__Definition item = TAILRACE__DEFINITION__INIT;
    struct store_positions ends;
    if ((old == NULL && !check_room(definitions->kind, list, change->now_ns, err)) ||
        !place(definitions, &item, &ends, err)) {
        return NULL;
    }
    item.name = (char *)change->name;
    item.id = (uint64_t)g_random_int() << 32 | g_random_int();
    item.created_ns = change->now_ns;
    MESSAGE_SET(&item, ends_ns, read_end_ns(definitions, change->settings, change->now_ns));
    if (old != NULL && !item.has_ends_ns && has_meaning(definitions, old, change->meaning)) {
        if (strcmp(old->settings, change->settings) == 0) {
            return g_ptr_array_ref(list);
        }
        item = *old;
    }
    item.settings = (char *)change->settings;
    return exchange(list, old, &item, change->now_ns);
}

bool definitions_put(struct definitions *definitions, const char *settings, int64_t now_ns,
                     struct error *err)
{
    const struct definition_kind *kind = definitions->kind;
    g_autofree char *name = NULL;
    g_autofree char *meaning = read_meaning(kind, definitions->tree, settings, now_ns, &name, err);
    if (meaning == NULL ||
        (kind->check_new != NULL &&
         !kind->check_new(json_tree_read(definitions->tree, text_of(settings), err), err))) {
        return false;
    }
    struct change change = {decide_put, now_ns, name, settings, .meaning = meaning};
    return make(definitions, &change, err);
}

static GPtrArray *decide_removal(struct definitions *definitions, const struct change *change,
                                 GPtrArray *list, struct error *err)
{
    const Tailrace__Definition *item = find(list, change->name, change->now_ns);
    if (item == NULL) {
        error_set(err, ERROR_NOT_FOUND, "there is no %s '%.100s'", definitions->kind->singular,
                  change->name);
        return NULL;
    }
    return exchange(list, item, NULL, change->now_ns);
}

bool definitions_remove(struct definitions *definitions, const char *name, int64_t now_ns,
                        struct error *err)
{
    return make(definitions, &(struct change){decide_removal, now_ns, .name = name}, err);
}

static GPtrArray *decide_addition(struct definitions *definitions, const struct change *change,
                                  GPtrArray *list, struct error *err)
{
    Tailrace__Definition item = *change->item;
    *change->is_added = find(list, item.name, change->now_ns) == NULL &&
                        !definition_has_ended(&item, change->now_ns);
    if (!*change->is_added) {
        return g_ptr_array_ref(list);
    }
    struct store_positions ends;
    if (!check_room(definitions->kind, list, change->now_ns, err) ||
        !place(definitions, &item, &ends, err)) {
        return NULL;
    }
    return exchange(list, NULL, &item, change->now_ns);
}

bool definitions_add(struct definitions *definitions, const GPtrArray *items, int64_t now_ns,
                     size_t *added, struct error *err)
{
    *added = 0;
    if (!check_loaded(definitions->kind, items, NULL, "the directory", err)) {
        return false;
    }
    for (size_t i = 0; i < items->len; i++) {
        bool is_added = false;
        struct change change = {decide_addition, now_ns, .item = items->pdata[i],
                                .is_added = &is_added};
        if (!make(definitions, &change, err)) {
            return false;
        }
        *added += is_added;
    }
    return true;
}
