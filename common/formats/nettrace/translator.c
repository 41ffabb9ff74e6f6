#include "common/formats/nettrace/translation.h"

#include "common/base/hash.h"
#include "common/formats/nettrace/methods.h"

#define OTHER_KINDS "the runtime's events of other kinds"

enum {
    THREADS_MAX = 1 << 14,
    TEXT_BYTES = 512,
};

/* The runtime's. */
enum {
    EVENT_GC_START = 1,
    EVENT_GC_END = 2,
    EVENT_RESTART_END = 3,
    EVENT_RESTART_BEGIN = 7,
    EVENT_SUSPEND_END = 8,
    EVENT_SUSPEND_BEGIN = 9,
    EVENT_ALLOCATION_TICK = 10,
    EVENT_EXCEPTION = 80,
    EVENT_CONTENTION_START = 81,
    EVENT_CONTENTION_STOP = 91,
};

static guint hash_thread(const void *key)
{
    const struct thread_state *thread = key;
    return hash_int64(&thread->tid) ^ (guint)thread->pid;
}

static gboolean is_same_thread(const void *a, const void *b)
{
    const struct thread_state *first = a;
    const struct thread_state *second = b;
    return first->pid == second->pid && first->tid == second->tid;
}

static void free_thread(void *data)
{
    struct thread_state *thread = data;
    g_free(thread->wait.addresses);
    g_free(thread);
}

struct translator *translator_new(struct translator_sink sink)
{
    struct translator *translator = g_new(struct translator, 1);
    *translator = (struct translator){
        .sink = sink,
        .round = 1,
        .threads = g_hash_table_new_full(hash_thread, is_same_thread, free_thread, NULL),
        .collections = collections_new(),
        .texts = g_string_chunk_new(TEXT_BYTES),
    };
    return translator;
}

void translator_free(struct translator *translator)
{
    if (translator != NULL) {
        g_hash_table_unref(translator->threads);
        collections_free(translator->collections);
        g_free(translator->attrs.items);
        g_string_chunk_free(translator->texts);
        g_free(translator);
    }
}

void translator_thin(struct translator *translator, int64_t interval_ns)
{
    translator->interval_ns = interval_ns;
}

struct thread_state *translation_thread(struct translator *translator,
                                        const struct nettrace_row *row)
{
    struct thread_state key = {.pid = row->pid, .tid = row->tid};
    struct thread_state *thread = g_hash_table_lookup(translator->threads, &key);
    if (thread == NULL) {
        /* Nothing says which have ended. Forgetting a live one costs at most one wait's stack. */
        if (g_hash_table_size(translator->threads) == THREADS_MAX) {
            g_hash_table_remove_all(translator->threads);
        }
        thread = g_memdup2(&key, sizeof key);
        g_hash_table_add(translator->threads, thread);
    }
    return thread;
}

struct event translation_event(struct translator *translator, const struct nettrace_row *row,
                               enum event_kind kind, struct text name)
{
    translator->attrs.count = 0;
    if (translator->has_texts) {
        g_string_chunk_clear(translator->texts);
        translator->has_texts = false;
    }
    for (size_t i = 0; i < row->labels.attr_count; i++) {
        attr_list_add(&translator->attrs, row->labels.attrs[i].key, row->labels.attrs[i].value);
    }
    return (struct event){
        .time_ns = row->time_ns,
        .kind = kind,
        .name = name,
        .has_tid = row->tid != 0,
        .tid = row->tid,
        .thread = row->thread,
        .process = {.has_pid = row->pid != 0, .pid = row->pid},
        .trace_high = row->labels.trace_high,
        .trace_low = row->labels.trace_low,
        .parent = row->labels.span,
    };
}

GStringChunk *translation_texts(struct translator *translator)
{
    translator->has_texts = true;
    return translator->texts;
}

struct text translation_text(struct translator *translator, struct byte_cursor *payload)
{
    return utf16_keep(translation_texts(translator), cursor_utf16(payload));
}

bool translation_add(struct translator *translator, struct event *event,
                     struct nettrace_stack stack, struct error *err)
{
    attr_list_lend(&translator->attrs, event);
    return translator->sink.add(translator->sink.context, event, stack, err);
}

static bool translation_skip(struct translator *translator, const struct nettrace_row *row,
                             const char *cause)
{
    translator->sink.skip(translator->sink.context, cause, row->number);
    return true;
}

bool translation_skip_malformed(struct translator *translator, const struct nettrace_row *row)
{
    return translation_skip(translator, row, "events whose payload is malformed");
}

static bool take_runtimes(struct translator *translator, const struct nettrace_row *row,
                          struct error *err)
{
    static row_taker *const takers[] = {
        [EVENT_GC_START] = collections_take_start,
        [EVENT_GC_END] = collections_take_end,
        [EVENT_SUSPEND_BEGIN] = collections_take_suspension,
        [EVENT_RESTART_END] = collections_take_restart,
        [EVENT_ALLOCATION_TICK] = samples_take_allocation,
        [EVENT_EXCEPTION] = samples_take_exception,
        [EVENT_CONTENTION_START] = samples_take_wait_start,
        [EVENT_CONTENTION_STOP] = samples_take_wait_stop,
    };
    uint32_t id = row->schema->id;
    if (id < G_N_ELEMENTS(takers) && takers[id] != NULL) {
        return takers[id](translator, row, err);
    }
    if (id == EVENT_SUSPEND_END || id == EVENT_RESTART_BEGIN || methods_are_in(row->schema)) {
        return true;
    }
    return translation_skip(translator, row, OTHER_KINDS);
}

bool translator_take(struct translator *translator, const struct nettrace_row *row,
                     struct error *err)
{
    if (row->is_sorted && !translator_settle(translator, row->time_ns - 1, err)) {
        return false;
    }
    const struct schema *schema = row->schema;
    switch (schema->kind) {
    case PROVIDER_RUNTIME:
        return take_runtimes(translator, row, err);
    case PROVIDER_SAMPLER:
        return samples_take_thread(translator, row, err);
    case PROVIDER_ACTIVITIES:
        if (strcmp(schema->name, "ActivityStop") == 0) {
            return activities_take_stop(translator, row, err);
        }
        return strcmp(schema->name, "ActivityStart") == 0 || sources_take(translator, row, err);
    case PROVIDER_PRIVATE:
        return translation_skip(translator, row, OTHER_KINDS);
    case PROVIDER_OTHER:
        return sources_take(translator, row, err);
    default:
        return true; /* They tell what the process is, and not what happened. */
    }
}
