#include "proto/dictionary_builder.h"

/* Entries are told apart by their bytes, so these keys have no padding. */
struct type_key {
    uint32_t name;
    uint32_t category;
    uint32_t unit;
    uint8_t kind;
    uint8_t value;
    uint8_t has_dur;
    uint8_t unfinished;
    uint32_t flight;
};

/* Followed by the labels' strings. */
struct process_key {
    int64_t pid;
    uint64_t id;
    uint64_t has_pid;
    uint32_t host;
    uint32_t service;
};

struct thread_key {
    int64_t tid;
    uint64_t has_tid;
    uint32_t process;
    uint32_t name;
};

struct frame_key {
    uint64_t address;
    uint64_t line;
    uint32_t function;
    uint32_t file;
    uint32_t module;
    uint32_t build_id;
};

void dictionary_init(struct dictionary_builder *dictionary, struct arena *arena)
{
    *dictionary = (struct dictionary_builder){
        .arena = arena,
        .items = g_array_new(false, false, sizeof(uint32_t)),
    };
    dictionary_clear(dictionary);
}

void dictionary_release(struct dictionary_builder *dictionary)
{
    for (int table = 0; table < DICTIONARY_TABLES; table++) {
        intern_release(&dictionary->tables[table]);
    }
    g_array_unref(dictionary->items);
}

void dictionary_clear(struct dictionary_builder *dictionary)
{
    for (int table = 0; table < DICTIONARY_TABLES; table++) {
        intern_clear(&dictionary->tables[table]);
    }
    struct text empty = {0};
    intern_add(&dictionary->tables[DICTIONARY_STRINGS], empty, dictionary->arena);
    intern_add(&dictionary->tables[DICTIONARY_STACKS], empty, dictionary->arena);
    intern_add(&dictionary->tables[DICTIONARY_SPAN_LISTS], empty, dictionary->arena);
    dictionary->bytes = DICTIONARY_ENTRY_BYTES;
}

static uint32_t entry(struct dictionary_builder *dictionary, enum dictionary_table table,
                      const void *key, size_t key_bytes, size_t encoded_bytes)
{
    struct text text = {key, key_bytes};
    uint32_t index = intern_find(&dictionary->tables[table], text);
    if (index == INTERN_NONE) {
        index = intern_add(&dictionary->tables[table], text, dictionary->arena);
        dictionary->bytes += encoded_bytes;
    }
    return index;
}

uint32_t dictionary_string(struct dictionary_builder *dictionary, struct text text)
{
    if (text.size == 0) {
        return 0;
    }
    uint32_t index = intern_find(&dictionary->tables[DICTIONARY_STRINGS], text);
    if (index != INTERN_NONE) {
        return index;
    }
    if (text_is_utf8(text)) {
        dictionary->bytes += DICTIONARY_STRING_BYTES + text.size;
        return intern_add(&dictionary->tables[DICTIONARY_STRINGS], text, dictionary->arena);
    }
    g_autoptr(GString) valid = g_string_new(NULL);
    text_append_utf8(valid, text);
    dictionary->mended++;
    return entry(dictionary, DICTIONARY_STRINGS, valid->str, valid->len,
                 DICTIONARY_STRING_BYTES + valid->len);
}

uint32_t dictionary_type(struct dictionary_builder *dictionary, const struct event *event)
{
    struct type_key key = {
        .kind = event->kind,
        .value = event->value.type,
        .has_dur = event->has_dur,
        .unfinished = event->unfinished,
        .flight = event->flight,
    };
    key.name = dictionary_string(dictionary, event->name);
    key.category = dictionary_string(dictionary, event->category);
    key.unit = dictionary_string(dictionary, event->unit);
    return entry(dictionary, DICTIONARY_TYPES, &key, sizeof key, DICTIONARY_ENTRY_BYTES);
}

static void push_item(struct dictionary_builder *dictionary, uint32_t item)
{
    g_array_append_val(dictionary->items, item);
}

/* Makes an entry of the items pushed so far. */
static uint32_t entry_of_items(struct dictionary_builder *dictionary, enum dictionary_table table)
{
    GArray *items = dictionary->items;
    uint32_t index = entry(dictionary, table, items->data, items->len * sizeof(uint32_t),
                           DICTIONARY_ENTRY_BYTES + items->len * DICTIONARY_ITEM_BYTES);
    g_array_set_size(items, 0);
    return index;
}

/* A label replaces an earlier one with its key. */
static void push_label(struct dictionary_builder *dictionary, guint first, struct event_label label)
{
    uint32_t key = dictionary_string(dictionary, label.key);
    uint32_t value = dictionary_string(dictionary, label.value);
    for (guint at = first; at < dictionary->items->len; at += 2) {
        if (g_array_index(dictionary->items, uint32_t, at) == key) {
            g_array_index(dictionary->items, uint32_t, at + 1) = value;
            return;
        }
    }
    push_item(dictionary, key);
    push_item(dictionary, value);
}

uint32_t dictionary_process(struct dictionary_builder *dictionary,
                            const struct event_process *process)
{
    struct process_key key = {
        .pid = process->has_pid ? process->pid : 0,
        .id = process->id,
        .has_pid = process->has_pid,
    };
    key.host = dictionary_string(dictionary, process->host);
    key.service = dictionary_string(dictionary, process->service);
    guint key_items = sizeof key / sizeof(uint32_t);
    g_array_append_vals(dictionary->items, &key, key_items);
    for (size_t i = 0; i < process->label_count; i++) {
        push_label(dictionary, key_items, process->labels[i]);
    }
    return entry_of_items(dictionary, DICTIONARY_PROCESSES);
}

uint32_t dictionary_thread(struct dictionary_builder *dictionary, uint32_t process,
                           const struct event *event)
{
    struct thread_key key = {
        .tid = event->has_tid ? event->tid : 0,
        .has_tid = event->has_tid,
        .process = process,
        .name = dictionary_string(dictionary, event->thread),
    };
    return entry(dictionary, DICTIONARY_THREADS, &key, sizeof key, DICTIONARY_ENTRY_BYTES);
}

uint32_t dictionary_frame(struct dictionary_builder *dictionary, const struct event_frame *frame)
{
    struct frame_key key = {.address = frame->address, .line = frame->line};
    key.function = dictionary_string(dictionary, frame->function);
    key.file = dictionary_string(dictionary, frame->file);
    key.module = dictionary_string(dictionary, frame->module);
    key.build_id = dictionary_string(dictionary, frame->build_id);
    return entry(dictionary, DICTIONARY_FRAMES, &key, sizeof key, DICTIONARY_ENTRY_BYTES);
}

uint32_t dictionary_stack_of(struct dictionary_builder *dictionary, const uint32_t *frames,
                             size_t count)
{
    g_array_append_vals(dictionary->items, frames, count);
    return entry_of_items(dictionary, DICTIONARY_STACKS);
}

uint32_t dictionary_stack(struct dictionary_builder *dictionary, const struct event_frame *frames,
                          size_t count)
{
    for (size_t i = 0; i < count; i++) {
        push_item(dictionary, dictionary_frame(dictionary, &frames[i]));
    }
    return entry_of_items(dictionary, DICTIONARY_STACKS);
}

uint32_t dictionary_span_list(struct dictionary_builder *dictionary, const struct text *names,
                              size_t count)
{
    for (size_t i = 0; i < count; i++) {
        push_item(dictionary, dictionary_string(dictionary, names[i]));
    }
    return entry_of_items(dictionary, DICTIONARY_SPAN_LISTS);
}

static void fill_type(void *message, struct text entry_key)
{
    Tailrace__Dictionary__Type *type = message;
    const struct type_key *key = (const void *)entry_key.data;
    MESSAGE_SET(type, kind, key->kind);
    MESSAGE_SET(type, name, key->name);
    MESSAGE_SET(type, category, key->category);
    MESSAGE_SET(type, unit, key->unit);
    MESSAGE_SET(type, value, key->value);
    MESSAGE_SET(type, has_dur, key->has_dur);
    MESSAGE_SET(type, unfinished, key->unfinished);
    MESSAGE_SET(type, flight, key->flight);
}

static void fill_process(void *message, struct text entry_key)
{
    Tailrace__Dictionary__Process *process = message;
    struct process_key *key = (void *)entry_key.data;
    MESSAGE_SET(process, host, key->host);
    MESSAGE_SET(process, service, key->service);
    MESSAGE_SET(process, id, key->id);
    process->has_pid = key->has_pid != 0;
    process->pid = key->pid;
    process->n_labels = (entry_key.size - sizeof *key) / sizeof(uint32_t);
    process->labels = (uint32_t *)(key + 1);
}

static void fill_thread(void *message, struct text entry_key)
{
    Tailrace__Dictionary__Thread *thread = message;
    const struct thread_key *key = (const void *)entry_key.data;
    MESSAGE_SET(thread, process, key->process);
    MESSAGE_SET(thread, name, key->name);
    thread->has_tid = key->has_tid != 0;
    thread->tid = key->tid;
}

static void fill_frame(void *message, struct text entry_key)
{
    Tailrace__Dictionary__Frame *frame = message;
    const struct frame_key *key = (const void *)entry_key.data;
    MESSAGE_SET(frame, function, key->function);
    MESSAGE_SET(frame, file, key->file);
    MESSAGE_SET(frame, line, key->line);
    MESSAGE_SET(frame, module, key->module);
    MESSAGE_SET(frame, build_id, key->build_id);
    MESSAGE_SET(frame, address, key->address);
}

static void fill_list(void *message, struct text entry_key)
{
    Tailrace__Dictionary__List *list = message;
    list->n_items = entry_key.size / sizeof(uint32_t);
    list->items = (void *)entry_key.data;
}

/* The entries that go into a message. */
struct source {
    const struct intern *tables;
    const uint32_t *skipped;
    struct arena *arena;
};

/* Returns an array of pointers to one message for each entry of the table. */
static void *messages(struct source source, enum dictionary_table table,
                      const ProtobufCMessageDescriptor *descriptor,
                      void (*fill)(void *message, struct text key), size_t *count)
{
    uint32_t first = source.skipped[table];
    *count = source.tables[table].count - first;
    void **pointers = arena_alloc(source.arena, *count * sizeof *pointers);
    for (uint32_t i = 0; i < *count; i++) {
        pointers[i] = arena_alloc(source.arena, descriptor->sizeof_message);
        protobuf_c_message_init(descriptor, pointers[i]);
        fill(pointers[i], source.tables[table].entries[first + i]);
    }
    return pointers;
}

void dictionary_message_strings(Tailrace__Dictionary *message, const struct intern *strings,
                                uint32_t first, struct arena *arena)
{
    message->n_strings = strings->count - first;
    message->strings = arena_alloc(arena, message->n_strings * sizeof *message->strings);
    for (uint32_t i = 0; i < message->n_strings; i++) {
        struct text string = strings->entries[first + i];
        message->strings[i] = (ProtobufCBinaryData){string.size, (uint8_t *)string.data};
    }
}

Tailrace__Dictionary *dictionary_message_after(const struct dictionary_builder *dictionary,
                                               const uint32_t skipped[DICTIONARY_TABLES],
                                               struct arena *arena)
{
    struct source source = {dictionary->tables, skipped, arena};
    Tailrace__Dictionary *out = arena_alloc(arena, sizeof *out);
    tailrace__dictionary__init(out);
    dictionary_message_strings(out, &dictionary->tables[DICTIONARY_STRINGS],
                               skipped[DICTIONARY_STRINGS], arena);
    out->types = messages(source, DICTIONARY_TYPES, &tailrace__dictionary__type__descriptor,
                          fill_type, &out->n_types);
    out->processes =
        messages(source, DICTIONARY_PROCESSES, &tailrace__dictionary__process__descriptor,
                 fill_process, &out->n_processes);
    out->threads = messages(source, DICTIONARY_THREADS, &tailrace__dictionary__thread__descriptor,
                            fill_thread, &out->n_threads);
    out->frames = messages(source, DICTIONARY_FRAMES, &tailrace__dictionary__frame__descriptor,
                           fill_frame, &out->n_frames);
    out->stacks = messages(source, DICTIONARY_STACKS, &tailrace__dictionary__list__descriptor,
                           fill_list, &out->n_stacks);
    out->span_lists =
        messages(source, DICTIONARY_SPAN_LISTS, &tailrace__dictionary__list__descriptor, fill_list,
                 &out->n_span_lists);
    return out;
}

Tailrace__Dictionary *dictionary_message(struct dictionary_builder *dictionary)
{
    static const uint32_t none[DICTIONARY_TABLES];
    return dictionary_message_after(dictionary, none, dictionary->arena);
}
