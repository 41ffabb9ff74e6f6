#include "tests/fuzz/digest.h"

#include <xxhash.h>

uint64_t digest_add(uint64_t digest, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, digest);
}

static uint64_t of_texts(const struct text *texts, size_t count)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < count; i++) {
        /* The library is not instrumented, but memchr() is. */
        const char *data = texts[i].size > 0 ? texts[i].data : "";
        digest += memchr(data, 0xff, texts[i].size) != NULL;
        digest = XXH3_64bits_withSeed(data, texts[i].size, digest);
    }
    return digest;
}

static uint64_t of_value(struct value value)
{
    if (value.type == VALUE_STRING) {
        return of_texts(&value.string, 1);
    }
    return value.type == VALUE_NONE ? 0 : digest_add(value.type, value.bits);
}

static void add_member(GHashTable *members, struct text key, uint64_t value)
{
    g_hash_table_insert(members, GSIZE_TO_POINTER(of_texts(&key, 1)), GSIZE_TO_POINTER(value));
}

/* Empties the table. */
static uint64_t of_members(GHashTable *members)
{
    uint64_t digest = 0;
    GHashTableIter all;
    void *key;
    void *value;
    g_hash_table_iter_init(&all, members);
    while (g_hash_table_iter_next(&all, &key, &value)) {
        digest += digest_add(GPOINTER_TO_SIZE(key), GPOINTER_TO_SIZE(value));
    }
    g_hash_table_remove_all(members);
    return digest;
}

static uint64_t of_lists(const struct event *event)
{
    static GHashTable *members;
    if (members == NULL) {
        members = g_hash_table_new(NULL, NULL);
    }
    for (size_t i = 0; i < event->attr_count; i++) {
        add_member(members, event->attrs[i].key, of_value(event->attrs[i].value));
    }
    uint64_t digest = of_members(members);
    for (size_t i = 0; i < event->process.label_count; i++) {
        const struct event_label *label = &event->process.labels[i];
        add_member(members, label->key, of_texts(&label->value, 1));
    }
    digest = digest_add(digest, of_members(members));
    for (size_t i = 0; i < event->frame_count; i++) {
        const struct event_frame *frame = &event->frames[i];
        const struct text texts[] = {frame->function, frame->file, frame->module, frame->build_id};
        digest = digest_add(digest, of_texts(texts, G_N_ELEMENTS(texts)));
        digest = digest_add(digest + frame->line, frame->address);
    }
    return digest_add(digest, of_texts(event->spans, event->span_count));
}

uint64_t digest_event(const struct event *event)
{
    const struct event_process *process = &event->process;
    const struct text texts[] = {event->name,   event->category, event->unit,
                                 event->thread, process->host,   process->service};
    const uint64_t numbers[] = {
        event->time_ns,
        event->kind,
        event->has_dur ? event->dur_ns : -1,
        of_value(event->value),
        event->unfinished,
        event->flight,
        event->has_tid ? digest_add(1, event->tid) : 0,
        process->has_pid ? digest_add(1, process->pid) : 0,
        event->trace_high,
        event->trace_low,
        event->id,
        event->parent,
        of_texts(texts, G_N_ELEMENTS(texts)),
        of_lists(event),
    };
    return XXH3_64bits(numbers, sizeof numbers);
}
