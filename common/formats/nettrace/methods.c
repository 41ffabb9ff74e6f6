#include "common/formats/nettrace/methods.h"

#include "common/base/units.h"

enum {
    EVENT_METHOD_LOAD = 143,
    EVENT_METHOD_AT_END = 144, /* The rundown's. The runtime's event of this number is an unload. */
    EVENT_ENTRY_POINT = 159,

    NAME_BYTES_MAX = 1024,
    ALL_BYTES_MAX = 256 << 20,
    NODE_BYTES = 64,
    /* How far a method may reach whose end is not known. */
    OPEN_BYTES = 32 << 10,
    CACHE_BITS = 12,
};

struct cached {
    uint64_t address;
    uint64_t generation;
    struct method *method;
};

struct methods {
    GTree *by_start;
    size_t bytes;
    uint64_t generation;  /* Changes with the tree. */
    struct cached *cache; /* NULL until the first search. */
};

static int compare_starts(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
    return (a > b) - (a < b);
}

struct methods *methods_new(void)
{
    struct methods *methods = g_new0(struct methods, 1);
    methods->by_start = g_tree_new_full(compare_starts, NULL, NULL, g_free);
    methods->generation = 1;
    return methods;
}

void methods_free(struct methods *methods)
{
    if (methods != NULL) {
        g_tree_unref(methods->by_start);
        g_free(methods->cache);
        g_free(methods);
    }
}

bool methods_are_in(const struct schema *schema)
{
    if (schema->kind == PROVIDER_RUNDOWN) {
        return schema->id == EVENT_METHOD_LOAD || schema->id == EVENT_METHOD_AT_END;
    }
    return schema->kind == PROVIDER_RUNTIME &&
           (schema->id == EVENT_METHOD_LOAD || schema->id == EVENT_ENTRY_POINT);
}

/* The last that starts at the address or before it, or NULL. */
static struct method *last_from(const struct methods *methods, uint64_t address)
{
    GTreeNode *next = g_tree_upper_bound(methods->by_start, GSIZE_TO_POINTER(address));
    GTreeNode *node =
        next != NULL ? g_tree_node_previous(next) : g_tree_node_last(methods->by_start);
    return node == NULL ? NULL : g_tree_node_value(node);
}

static size_t bytes_of(const struct method *method)
{
    return NODE_BYTES + sizeof *method + method->name_bytes;
}

static bool reaches(const struct method *method, uint64_t address)
{
    return method->start >= address || (method->has_end && address - method->start < method->bytes);
}

static void remove_overlapped(struct methods *methods, const struct method *method)
{
    uint64_t last = method->start + (method->has_end ? method->bytes - 1 : 0);
    struct method *other;
    while ((other = last_from(methods, last)) != NULL && reaches(other, method->start)) {
        methods->bytes -= bytes_of(other);
        g_tree_remove(methods->by_start, GSIZE_TO_POINTER(other->start));
    }
}

static bool is_helper(const char *name)
{
    static const char *const starts[] = {
        "System.Runtime.CompilerServices.TaskAwaiter.HandleNonSuccess",
        "System.Runtime.CompilerServices.TaskAwaiter.ThrowForNonSuccess",
        "System.Runtime.CompilerServices.TaskAwaiter.GetResult",
        "System.Runtime.CompilerServices.TaskAwaiter`1[",
        "System.Runtime.CompilerServices.ConfiguredTaskAwaitable",
        "System.Runtime.EH.",
        "System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw",
        "System.Threading.Lock.",
        "System.Threading.Monitor.Enter",
        "System.Threading.Monitor.ReliableEnter",
        "System.Threading.Monitor.TryEnter",
        "System.Threading.Thread.<PollGC>",
        "System.Threading.Thread.PollGC",
        "System.Diagnostics.Tracing.NativeRuntimeEventSource.",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        if (g_str_has_prefix(name, starts[i])) {
            return true;
        }
    }
    return false;
}

static struct method *new_method(const char *full_name)
{
    struct text name = text_cut(text_of(full_name), NAME_BYTES_MAX);
    struct method *method = g_malloc0(sizeof *method + name.size + 1);
    memcpy(method->name, name.data, name.size);
    method->name_bytes = name.size;
    method->is_helper = is_helper(method->name);
    return method;
}

/* Reads a type's name, a method's and its signature. */
static struct method *read_named(struct byte_cursor *payload)
{
    g_autoptr(GString) full = g_string_new(NULL);
    utf16_append(full, cursor_utf16(payload));
    g_string_append(full, full->len > 0 ? "." : "");
    utf16_append(full, cursor_utf16(payload));
    (void)cursor_utf16(payload);
    return new_method(full->str);
}

static struct method *read_load(struct byte_cursor *payload)
{
    (void)cursor_bytes(payload, 8 + 8); /* The ids of the method and its module. */
    uint64_t start = cursor_number(payload, 8);
    uint32_t bytes = cursor_number(payload, 4);
    (void)cursor_bytes(payload, 4 + 4); /* Its token and flags. */
    struct method *method = read_named(payload);
    method->start = start;
    method->bytes = bytes;
    method->has_end = true;
    return method;
}

/* Code that was compiled ahead of time has no load, only this as it is first called. Since all that
 * runs has had one, an address belongs to the nearest entry point before it. */
static struct method *read_entry_point(struct byte_cursor *payload)
{
    (void)cursor_bytes(payload, 8);
    struct method *method = read_named(payload);
    method->start = cursor_number(payload, 8);
    method->bytes = OPEN_BYTES;
    return method;
}

static bool is_sound(const struct method *method)
{
    return method->start != 0 && method->bytes != 0 &&
           method->start <= UINT64_MAX - method->bytes && method->name_bytes != 0;
}

static bool is_known(const struct methods *methods, const struct method *method)
{
    const struct method *known = g_tree_lookup(methods->by_start, GSIZE_TO_POINTER(method->start));
    return known != NULL && strcmp(known->name, method->name) == 0 &&
           (!method->has_end || (known->has_end && known->bytes == method->bytes));
}

/* Takes the method. */
static bool insert(struct methods *methods, struct method *method, struct error *err)
{
    methods->generation++;
    remove_overlapped(methods, method);
    if (methods->bytes + bytes_of(method) > ALL_BYTES_MAX) {
        g_free(method);
        return error_set(err, ERROR_LIMIT, "the names of its methods are past the limit of %s",
                         units_format_size(ALL_BYTES_MAX).text);
    }
    methods->bytes += bytes_of(method);
    g_tree_insert(methods->by_start, GSIZE_TO_POINTER(method->start), method);
    return true;
}

bool methods_take(struct methods *methods, const struct nettrace_row *row, struct error *err)
{
    struct byte_cursor payload = {.rest = row->payload};
    struct method *method =
        row->schema->id == EVENT_ENTRY_POINT ? read_entry_point(&payload) : read_load(&payload);
    if (payload.has_failed || !is_sound(method) || is_known(methods, method)) {
        g_free(method);
        return true;
    }
    return insert(methods, method, err);
}

void methods_name_address(struct methods *methods, uint64_t address, const char *name)
{
    struct method *method = new_method(name);
    method->start = address;
    method->bytes = 1;
    method->has_end = true;
    struct error ignored;
    (void)insert(methods, method, &ignored);
}

static gboolean clear_mark(void *start G_GNUC_UNUSED, void *method, void *context G_GNUC_UNUSED)
{
    ((struct method *)method)->mark = 0;
    return false;
}

void methods_clear_marks(struct methods *methods)
{
    g_tree_foreach(methods->by_start, clear_mark, NULL);
}

static struct method *find(struct methods *methods, uint64_t address)
{
    struct cached *cached =
        &methods->cache[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS)];
    if (cached->address != address || cached->generation != methods->generation) {
        struct method *method = last_from(methods, address);
        bool is_inside = method != NULL && address - method->start < method->bytes;
        *cached = (struct cached){address, methods->generation, is_inside ? method : NULL};
    }
    return cached->method;
}

size_t methods_find(struct methods *methods, struct nettrace_stack stack, struct method **found)
{
    if (methods->cache == NULL) {
        methods->cache = g_new0(struct cached, 1 << CACHE_BITS);
    }
    /* A call may be a method's last instruction, so that it returns to an address past it. */
    for (size_t i = 0; i < stack.depth; i++) {
        found[i] = i == 0 ? find(methods, stack.addresses[0]) : NULL;
        if (found[i] == NULL) {
            found[i] = find(methods, stack.addresses[i] - 1);
        }
    }
    size_t helpers = 0;
    while (helpers + 1 < stack.depth && found[helpers] != NULL && found[helpers]->is_helper) {
        helpers++;
    }
    return helpers;
}
