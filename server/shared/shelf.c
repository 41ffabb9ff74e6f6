#include "server/shared/shelf.h"

#include "common/base/hash.h"
#include "common/base/log.h"
#include "server/shared/litter.h"
#include "server/shared/shared.h"

#include <inttypes.h>

enum {
    PIECE_BYTES = 512 << 10,
    HASHED_BYTES = 128, /* An item has its name or its id near its start. */
    CONFLICTS_MAX = 100,
    PAUSE_STEP_US = 5000,
    PAUSE_MAX_US = 100000,
};

typedef Tailrace__SharedList__Item list_item;

struct piece {
    GBytes *value; /* NULL only in litter. */
    uint64_t revision;
};

struct shelf {
    struct board *board;
    char *key;
    void (*changed)(void *context, const struct shelf_list *list);
    void *context;

    GMutex lock; /* For the rest. */
    uint64_t revision;
    GHashTable *listed; /* The list's items, each to its list_item. */
    GHashTable *pieces; /* By key: those of the list, and those that are newer than it. */
    GHashTable *litter; /* Only while it opens: pieces that no list will have. */
};

GPtrArray *shelf_items_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
}

void shelf_list_assign(struct shelf_list *list, const struct shelf_list *other)
{
    g_clear_pointer(&list->items, g_ptr_array_unref);
    *list = *other;
    if (list->items != NULL) {
        g_ptr_array_ref(list->items);
    }
}

guint shelf_hash_item(const void *item)
{
    size_t size = 0;
    const void *data = g_bytes_get_data((GBytes *)item, &size);
    return hash_bytes(data, MIN(size, HASHED_BYTES));
}

static void piece_free(void *item)
{
    struct piece *piece = item;
    g_bytes_unref(piece->value);
    g_free(piece);
}

static GHashTable *pieces_new(void)
{
    return g_hash_table_new_full(hash_str, g_str_equal, g_free, piece_free);
}

static void pieces_add(GHashTable *pieces, const char *key, GBytes *value, uint64_t revision)
{
    struct piece *piece = g_new(struct piece, 1);
    *piece = (struct piece){value != NULL ? g_bytes_ref(value) : NULL, revision};
    g_hash_table_replace(pieces, g_strdup(key), piece);
}

static void pieces_add_all(GHashTable *pieces, GHashTable *more)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, more);
    for (void *key = NULL, *value = NULL; g_hash_table_iter_next(&iterator, &key, &value);) {
        const struct piece *piece = value;
        pieces_add(pieces, key, piece->value, piece->revision);
    }
}

static void pieces_forget(struct board *board, GHashTable *pieces)
{
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct board_entry));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, pieces);
    for (void *key = NULL, *value = NULL; g_hash_table_iter_next(&iterator, &key, &value);) {
        const struct piece *piece = value;
        g_array_append_vals(entries, &(struct board_entry){key, piece->value, piece->revision}, 1);
    }
    litter_clear(board, (struct board_entry *)(void *)entries->data, entries->len);
}

static char *piece_key(const struct shelf *shelf, const list_item *item, uint32_t number)
{
    return g_strdup_printf("%s.%016" PRIx64 ".%u", shelf->key, item->id, number);
}

/* Following. */

/* Moves the item's pieces to `kept`. NULL if one is missing. */
static GBytes *join_pieces(struct shelf *shelf, const list_item *item, GHashTable *kept)
{
    g_autoptr(GByteArray) joined = g_byte_array_new();
    for (uint32_t i = 0; i < item->pieces; i++) {
        g_autofree char *key = piece_key(shelf, item, i);
        void *own_key = NULL;
        struct piece *piece = NULL;
        if (!g_hash_table_steal_extended(shelf->pieces, key, &own_key, (void **)&piece)) {
            return NULL;
        }
        g_hash_table_insert(kept, own_key, piece);
        if (item->pieces == 1) {
            return g_bytes_ref(piece->value);
        }
        g_byte_array_append(joined, g_bytes_get_data(piece->value, NULL),
                            (guint)g_bytes_get_size(piece->value));
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&joined));
}

static GPtrArray *gather(struct shelf *shelf, const Tailrace__SharedList *list)
{
    GPtrArray *items = shelf_items_new();
    GHashTable *kept = pieces_new();
    g_hash_table_remove_all(shelf->listed);
    for (size_t i = 0; i < list->n_items; i++) {
        GBytes *item = join_pieces(shelf, list->items[i], kept);
        if (item != NULL) {
            g_ptr_array_add(items, item);
            g_hash_table_replace(shelf->listed, g_bytes_ref(item),
                                 message_copy(&list->items[i]->base));
        }
    }
    if (items->len < list->n_items) {
        log_warn("the key '%s' in NATS has lost %zu of its items; going on with the rest",
                 shelf->key, list->n_items - items->len);
    }
    if (shelf->litter != NULL) {
        pieces_add_all(shelf->litter, shelf->pieces);
    }
    g_hash_table_unref(shelf->pieces);
    shelf->pieces = kept;
    return items;
}

static GPtrArray *read_list(struct shelf *shelf, GBytes *value, struct error *err)
{
    if (value == NULL) {
        return gather(shelf, &(Tailrace__SharedList)TAILRACE__SHARED_LIST__INIT);
    }
    Tailrace__SharedList *list = message_from_bytes(&tailrace__shared_list__descriptor, value);
    GPtrArray *items = NULL;
    if (list == NULL) {
        error_set(err, ERROR_IO, "it is damaged; remove it to begin with an empty list");
    } else if (shared_check_version(list->version, err)) {
        items = gather(shelf, list);
    }
    if (items == NULL) {
        error_prefix(err, "cannot read the key '%s' in NATS", shelf->key);
    }
    message_free(list);
    return items;
}

static void see(void *context, const struct board_entry *entry)
{
    struct shelf *shelf = context;
    struct shelf_list list = {.revision = entry->revision};
    bool is_list = strcmp(entry->key, shelf->key) == 0;
    g_mutex_lock(&shelf->lock);
    bool is_news = entry->revision > shelf->revision;
    if (is_news && is_list) {
        shelf->revision = entry->revision;
        list.items = read_list(shelf, entry->value, &list.trouble);
    } else if (is_news && entry->value != NULL) {
        pieces_add(shelf->pieces, entry->key, entry->value, entry->revision);
    } else if (is_news) {
        g_hash_table_remove(shelf->pieces, entry->key);
    }
    if (!is_list && entry->value == NULL && shelf->litter != NULL) {
        pieces_add(shelf->litter, entry->key, NULL, entry->revision);
    }
    g_mutex_unlock(&shelf->lock);
    if (is_news && is_list) {
        shelf->changed(shelf->context, &list);
        g_clear_pointer(&list.items, g_ptr_array_unref);
    }
}

struct shelf *shelf_open(struct board *board, const char *name,
                         void (*changed)(void *context, const struct shelf_list *list),
                         void *context, struct error *err)
{
    g_autoptr(GHashTable) litter = pieces_new();
    struct shelf *shelf = g_new(struct shelf, 1);
    *shelf = (struct shelf){
        .board = board,
        .key = g_strconcat("list.", name, NULL),
        .changed = changed,
        .context = context,
        .listed = g_hash_table_new_full(shelf_hash_item, g_bytes_equal,
                                        (GDestroyNotify)g_bytes_unref, message_free),
        .pieces = pieces_new(),
        .litter = litter,
    };
    g_mutex_init(&shelf->lock);
    g_autoptr(GPtrArray) none = shelf_items_new();
    changed(context, &(struct shelf_list){.items = none});
    board_watch(board, shelf->key, see, shelf);
    if (!board_catch_up(board, err)) {
        shelf_close(shelf);
        return NULL;
    }
    g_mutex_lock(&shelf->lock);
    shelf->litter = NULL;
    g_mutex_unlock(&shelf->lock);
    pieces_forget(board, litter);
    return shelf;
}

void shelf_close(struct shelf *shelf)
{
    if (shelf != NULL) {
        board_unwatch(shelf->board, shelf);
        g_hash_table_unref(shelf->listed);
        g_hash_table_unref(shelf->pieces);
        g_mutex_clear(&shelf->lock);
        g_free(shelf->key);
        g_free(shelf);
    }
}

bool shelf_catch_up(struct shelf *shelf, struct error *err)
{
    /* Or each of those that wait behind it would take its seconds to fail. */
    return board_is_in_touch(shelf->board, err) && board_catch_up(shelf->board, err);
}

/* Replacing. */

struct exchange {
    Tailrace__SharedList *list; /* An item that is not written yet has no pieces. */
    GHashTable *dropped;        /* The pieces to forget if it succeeds, */
    GHashTable *written;        /* and if it does not. */
};

static bool begin(struct shelf *shelf, uint64_t revision, const GPtrArray *items,
                  struct exchange *exchange)
{
    Tailrace__SharedList *list = g_new(Tailrace__SharedList, 1);
    tailrace__shared_list__init(list);
    list->version = SHARED_VERSION;
    list->items = g_new(list_item *, items->len);
    *exchange = (struct exchange){list, pieces_new(), pieces_new()};
    g_mutex_lock(&shelf->lock);
    bool is_current = shelf->revision == revision;
    pieces_add_all(exchange->dropped, shelf->pieces);
    for (size_t i = 0; i < items->len; i++) {
        static const list_item unwritten = TAILRACE__SHARED_LIST__ITEM__INIT;
        const list_item *known = g_hash_table_lookup(shelf->listed, items->pdata[i]);
        list_item *item = message_copy(known != NULL ? &known->base : &unwritten.base);
        list->items[list->n_items++] = item;
        for (uint32_t number = 0; number < item->pieces; number++) {
            g_autofree char *key = piece_key(shelf, item, number);
            g_hash_table_remove(exchange->dropped, key);
        }
    }
    g_mutex_unlock(&shelf->lock);
    return is_current;
}

static bool write_item(struct shelf *shelf, list_item *item, GBytes *bytes, GHashTable *written,
                       struct error *err)
{
    item->id = (uint64_t)g_random_int() << 32 | g_random_int();
    size_t size = g_bytes_get_size(bytes);
    for (size_t offset = 0; offset < size; offset += PIECE_BYTES) {
        g_autofree char *key = piece_key(shelf, item, item->pieces++);
        g_autoptr(GBytes) value =
            g_bytes_new_from_bytes(bytes, offset, MIN(size - offset, PIECE_BYTES));
        struct board_entry entry = {key, value, 0};
        if (board_put(shelf->board, &entry, err) != BOARD_WRITTEN) {
            return false;
        }
        pieces_add(written, key, value, entry.revision);
    }
    return true;
}

static enum board_write commit(struct shelf *shelf, uint64_t revision, const GPtrArray *items,
                               struct exchange *exchange, struct error *err)
{
    for (size_t i = 0; i < items->len; i++) {
        list_item *item = exchange->list->items[i];
        if (item->pieces == 0 &&
            !write_item(shelf, item, items->pdata[i], exchange->written, err)) {
            return BOARD_FAILED;
        }
    }
    g_autoptr(GBytes) value = message_to_bytes(&exchange->list->base);
    return board_put(shelf->board, &(struct board_entry){shelf->key, value, revision}, err);
}

enum board_write shelf_replace(struct shelf *shelf, uint64_t revision, const GPtrArray *items,
                               struct error *err)
{
    struct exchange exchange;
    enum board_write result = begin(shelf, revision, items, &exchange)
                                  ? commit(shelf, revision, items, &exchange, err)
                                  : BOARD_CONFLICT;
    if (result != BOARD_FAILED) {
        struct error ignored;
        (void)board_catch_up(shelf->board, &ignored);
        pieces_forget(shelf->board, result == BOARD_WRITTEN ? exchange.dropped : exchange.written);
    }
    message_free(exchange.list);
    g_hash_table_unref(exchange.dropped);
    g_hash_table_unref(exchange.written);
    return result;
}

bool shelf_back_off(unsigned count, struct error *err)
{
    if (count >= CONFLICTS_MAX) {
        return error_set(err, ERROR_BUSY, "other servers keep changing them; try again shortly");
    }
    int32_t longest_us = (int32_t)MIN(count * PAUSE_STEP_US, PAUSE_MAX_US);
    g_usleep((gulong)g_random_int_range(0, longest_us + 1));
    return true;
}
