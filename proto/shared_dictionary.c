#include "proto/shared_dictionary.h"

#include "proto/batch_message.h"

#include <stdatomic.h>

enum {
    ENTRIES_BYTES_MAX = 256 << 20
};

/* Each table's array is the dictionary's own. The entries in it stay in the arena. */
#define JOIN(to, before, added, table)                                                             \
    do {                                                                                           \
        (to)->n_##table = (before)->n_##table + (added)->n_##table;                                \
        (to)->table = join((before)->table, (before)->n_##table * sizeof *(to)->table,             \
                           (added)->table, (added)->n_##table * sizeof *(to)->table);              \
    } while (0)

static void *join(const void *before, size_t before_bytes, const void *added, size_t added_bytes)
{
    GByteArray *joined = g_byte_array_sized_new(before_bytes + added_bytes);
    g_byte_array_append(joined, before, before_bytes);
    g_byte_array_append(joined, added, added_bytes);
    return g_byte_array_free(joined, FALSE);
}

/* A counting sort of the threads by process. */
static void index_threads(struct shared_dictionary *dictionary)
{
    const Tailrace__Dictionary *message = &dictionary->message;
    uint32_t *first = g_new0(uint32_t, message->n_processes + 2);
    for (size_t i = 0; i < message->n_threads; i++) {
        first[message->threads[i]->process + 2]++;
    }
    for (size_t i = 0; i < message->n_processes; i++) {
        first[i + 2] += first[i + 1];
    }
    dictionary->threads = g_new(uint32_t, message->n_threads + 1);
    for (uint32_t i = 0; i < message->n_threads; i++) {
        dictionary->threads[first[message->threads[i]->process + 1]++] = i;
    }
    dictionary->first_threads = first;
}

static void index_labels(struct shared_dictionary *dictionary)
{
    const Tailrace__Dictionary *message = &dictionary->message;
    bool *is_listed = g_new0(bool, message->n_strings);
    dictionary->label_text = arena_new(SIZE_MAX);
    for (size_t i = 0; i < message->n_processes; i++) {
        const Tailrace__Dictionary__Process *process = message->processes[i];
        for (size_t at = 0; at < process->n_labels; at += 2) {
            const ProtobufCBinaryData *string = &message->strings[process->labels[at]];
            struct text key = {(const char *)string->data, string->len};
            if (!is_listed[process->labels[at]] &&
                intern_find(&dictionary->label_keys, key) == INTERN_NONE) {
                intern_add(&dictionary->label_keys, key, dictionary->label_text);
            }
            is_listed[process->labels[at]] = true;
        }
    }
    g_free(is_listed);
}

static struct shared_dictionary *make(const Tailrace__Dictionary *before,
                                      const Tailrace__Dictionary *added, struct arena **entries,
                                      uint32_t pieces)
{
    static atomic_uint_fast64_t last_id;
    struct shared_dictionary *dictionary = g_atomic_rc_box_new0(struct shared_dictionary);
    Tailrace__Dictionary *message = &dictionary->message;
    tailrace__dictionary__init(message);
    JOIN(message, before, added, strings);
    JOIN(message, before, added, types);
    JOIN(message, before, added, processes);
    JOIN(message, before, added, threads);
    JOIN(message, before, added, frames);
    JOIN(message, before, added, stacks);
    JOIN(message, before, added, span_lists);
    index_threads(dictionary);
    index_labels(dictionary);
    dictionary->id = atomic_fetch_add(&last_id, 1) + 1;
    dictionary->pieces = pieces;
    dictionary->entries = g_atomic_rc_box_acquire(entries);
    /* The arrays come to less than a quarter of the entries. */
    dictionary->memory_bytes = arena_used_bytes(*entries) * 5 / 4;
    return dictionary;
}

static void free_entries(void *entries)
{
    arena_free(*(struct arena **)entries);
}

struct shared_dictionary *shared_dictionary_new(const uint8_t *data, size_t size, uint32_t pieces)
{
    static const Tailrace__Dictionary empty = TAILRACE__DICTIONARY__INIT;
    struct arena **entries = g_atomic_rc_box_new(struct arena *);
    *entries = arena_new(ENTRIES_BYTES_MAX);
    const Tailrace__Dictionary *added =
        message_unpack(*entries, &tailrace__dictionary__descriptor, data, size);
    struct error ignored;
    bool is_sound = added != NULL && batch_validate_dictionary(added, &ignored);
    struct shared_dictionary *dictionary = is_sound ? make(&empty, added, entries, pieces) : NULL;
    g_atomic_rc_box_release_full(entries, free_entries);
    return dictionary;
}

struct shared_dictionary *shared_dictionary_grow(const struct shared_dictionary *dictionary,
                                                 const uint8_t *data, size_t size)
{
    const Tailrace__Dictionary *added =
        message_unpack(*dictionary->entries, &tailrace__dictionary__descriptor, data, size);
    g_assert(added != NULL);
    return make(&dictionary->message, added, dictionary->entries, dictionary->pieces + 1);
}

static struct stack_paths *find_paths(const Tailrace__Dictionary *message)
{
    struct stack_paths *paths = g_malloc0(sizeof *paths + message->n_stacks * sizeof(uint32_t));
    uint32_t *functions = g_new(uint32_t, message->n_frames + 1);
    for (size_t i = 0; i < message->n_frames; i++) {
        functions[i] = message->frames[i]->function;
    }
    paths->arena = arena_new(SIZE_MAX);
    g_autoptr(GArray) scratch = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (size_t i = 0; i < message->n_stacks; i++) {
        const Tailrace__Dictionary__List *stack = message->stacks[i];
        uint32_t *path = (uint32_t *)g_array_set_size(scratch, stack->n_items)->data;
        for (size_t at = 0; at < stack->n_items; at++) {
            path[at] = functions[stack->items[at]];
        }
        struct text key = {(const char *)path, stack->n_items * sizeof *path};
        paths->of_stack[i] = intern_get(&paths->functions, key, paths->arena);
    }
    g_free(functions);
    return paths;
}

static void free_paths(struct stack_paths *paths)
{
    intern_release(&paths->functions);
    arena_free(paths->arena);
    g_free(paths);
}

const struct stack_paths *shared_dictionary_paths(const struct shared_dictionary *dictionary)
{
    struct stack_paths **paths = (struct stack_paths **)&dictionary->paths;
    if (g_once_init_enter(paths)) {
        g_once_init_leave(paths, find_paths(&dictionary->message));
    }
    return *paths;
}

struct shared_dictionary *shared_dictionary_ref(const struct shared_dictionary *dictionary)
{
    return g_atomic_rc_box_acquire((struct shared_dictionary *)dictionary);
}

static void release(void *box)
{
    struct shared_dictionary *dictionary = box;
    Tailrace__Dictionary *message = &dictionary->message;
    g_free(message->strings);
    g_free(message->types);
    g_free(message->processes);
    g_free(message->threads);
    g_free(message->frames);
    g_free(message->stacks);
    g_free(message->span_lists);
    g_free(dictionary->first_threads);
    g_free(dictionary->threads);
    g_clear_pointer(&dictionary->paths, free_paths);
    intern_release(&dictionary->label_keys);
    arena_free(dictionary->label_text);
    g_atomic_rc_box_release_full(dictionary->entries, free_entries);
}

void shared_dictionary_unref(struct shared_dictionary *dictionary)
{
    if (dictionary != NULL) {
        g_atomic_rc_box_release_full(dictionary, release);
    }
}
