#include "collector/symbols/source.h"

#define FETCH_AGAIN_NS (60 * NS_PER_SECOND)

enum {
    NAMES_MAX = 1 << 18,
};

struct source *source_new(const struct module *module, bool may_fetch)
{
    struct source *source = g_new0(struct source, 1);
    source->module = *module;
    source->module.path = g_strdup(module->path);
    source->may_fetch = may_fetch;
    source->names = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)name_free);
    source->asked = g_array_new(false, false, sizeof(uint64_t));
    source->job = (struct job){
        .module = &source->module,
        .addresses = g_array_new(false, false, sizeof(uint64_t)),
        .names = g_ptr_array_new(),
        .binary = module->kind == MODULE_JIT ? NULL : binary_new(),
        .perf_map = module->kind == MODULE_JIT ? perf_map_new() : NULL,
    };
    return source;
}

void source_free(struct source *source)
{
    g_hash_table_unref(source->names);
    g_array_unref(source->asked);
    g_array_unref(source->job.addresses);
    g_ptr_array_unref(source->job.names);
    symbol_table_unref(source->table);
    g_free(source->module.path);
    g_free(source->key);
    g_free(source);
}

/* A process that has ended opens fewer doors than one that runs and still waits for its turn. */
static void take_claim(struct source *source, const struct process_claim *claim)
{
    bool is_pending = source->wants_open || source->loads_wanted > source->loads_begun;
    if (claim->was_alive || !is_pending) {
        source->claim = *claim;
    }
}

void source_meet(struct source *source, const struct process_claim *claim)
{
    take_claim(source, claim);
    source->wants_open = !source->has_file && source->module.kind != MODULE_JIT;
}

static void owe(struct source *source, int64_t now_ns)
{
    if (source->owed_since_ns == 0) {
        source->owed_since_ns = now_ns;
    }
}

uint64_t source_refresh(struct source *source, const struct process_claim *claim, int64_t now_ns)
{
    if (source->is_complete) {
        return 0;
    }
    take_claim(source, claim);
    source->loads_wanted = source->loads_begun + 1;
    owe(source, now_ns);
    return source->loads_wanted;
}

static gboolean is_answered(void *address, void *name, void *unused)
{
    (void)address;
    (void)unused;
    return name != NULL;
}

void source_forget_names(struct source *source)
{
    g_hash_table_foreach_remove(source->names, is_answered, NULL);
    source->name_bytes = 0;
}

bool source_ask(struct source *source, uint64_t ticket, uint64_t address, int64_t now_ns)
{
    void *name = NULL;
    if (!g_hash_table_lookup_extended(source->names, GSIZE_TO_POINTER(address), NULL, &name)) {
        if (g_hash_table_size(source->names) >= NAMES_MAX) {
            return false;
        }
        g_hash_table_insert(source->names, GSIZE_TO_POINTER(address), NULL);
        g_array_append_val(source->asked, address);
        source->asked_ns = now_ns;
        owe(source, now_ns);
    }
    bool is_to_come = name == NULL || source->loads_done < ticket;
    return is_to_come && now_ns - source->owed_since_ns < SOURCE_PATIENCE_NS;
}

const struct name *source_name(const struct source *source, uint64_t address)
{
    return g_hash_table_lookup(source->names, GSIZE_TO_POINTER(address));
}

static enum job_step next_step(const struct source *source)
{
    bool has_questions = source->asked->len > 0;
    /* A stream of new processes must not keep the names from ever being looked up. */
    bool has_just_loaded = source->job.step == JOB_LOAD;
    if (source->wants_fetch) {
        return JOB_FETCH;
    }
    if (source->loads_wanted > source->loads_begun && !(has_just_loaded && has_questions)) {
        return JOB_LOAD;
    }
    if (has_questions) {
        return JOB_NAME;
    }
    if (source->wants_open) {
        return JOB_OPEN;
    }
    return source->wants_rest ? JOB_REST : JOB_NONE;
}

static void begin(struct source *source, enum job_step step, int64_t now_ns)
{
    source->job.step = step;
    source->job.claim = source->claim;
    source->is_busy = true;
    source->begun_ns = now_ns;
}

bool source_begin_job(struct source *source, int64_t now_ns)
{
    enum job_step step = source->is_busy ? JOB_NONE : next_step(source);
    if (step == JOB_NONE) {
        return false;
    }
    source->loads_begun += step == JOB_LOAD;
    source->wants_open = source->wants_open && step != JOB_OPEN && step != JOB_LOAD;
    source->wants_fetch = false;
    source->wants_rest = false;
    if (step == JOB_NAME) {
        GArray *spare = source->job.addresses;
        source->job.addresses = source->asked;
        source->asked = spare;
    }
    begin(source, step, now_ns);
    return true;
}

void source_begin_closing(struct source *source, int64_t now_ns)
{
    begin(source, JOB_CLOSE, now_ns);
}

static void take_names(struct source *source)
{
    struct job *job = &source->job;
    if (g_hash_table_size(source->names) >= NAMES_MAX) {
        source_forget_names(source);
    }
    for (guint i = 0; i < job->addresses->len; i++) {
        uint64_t address = g_array_index(job->addresses, uint64_t, i);
        g_hash_table_insert(source->names, GSIZE_TO_POINTER(address), job->names->pdata[i]);
        source->name_bytes += name_bytes(job->names->pdata[i]);
    }
    g_array_set_size(job->addresses, 0);
    g_ptr_array_set_size(job->names, 0);
}

static void take_state(struct source *source, const struct binary *binary)
{
    symbol_table_unref(source->table);
    source->table = symbol_table_ref(binary->table);
    source->has_file = binary->fd >= 0;
    source->wants_open = source->wants_open && !source->has_file;
    source->is_complete = binary_is_complete(binary) && !binary->has_new_files;
    source->file_bytes = symbol_table_bytes(binary->table);
    source->restable_bytes = debug_info_bytes(binary->info);
}

static void consider_fetching(struct source *source, int64_t now_ns)
{
    const struct binary *binary = source->job.binary;
    source->wants_fetch = source->may_fetch && binary != NULL && binary->build_id.size > 0 &&
                          source->module.kind != MODULE_VDSO && binary_lacks_debug_files(binary) &&
                          (source->fetched_ns == 0 || now_ns - source->fetched_ns > FETCH_AGAIN_NS);
}

void source_end_job(struct source *source, int64_t now_ns)
{
    struct job *job = &source->job;
    source->is_busy = false;
    if (job->has_changed) {
        source_forget_names(source);
    }
    if (job->step == JOB_LOAD) {
        source->loads_done = source->loads_begun;
        consider_fetching(source, now_ns);
    } else if (job->step == JOB_FETCH) {
        source->fetched_ns = now_ns;
        source->loads_wanted = source->loads_begun + 1;
    } else if (job->step == JOB_NAME) {
        take_names(source);
    }
    if (job->binary != NULL) {
        take_state(source, job->binary);
    } else if (job->perf_map != NULL) {
        source->file_bytes = perf_map_bytes(job->perf_map);
    }
    bool has_answered = job->step == JOB_NAME || (job->step == JOB_LOAD && source->asked->len == 0);
    if (has_answered) {
        bool owes_more = source->asked->len > 0 || source->loads_wanted > source->loads_done;
        source->owed_since_ns = owes_more ? now_ns : 0;
    }
}

size_t source_bytes(const struct source *source)
{
    return source->name_bytes + source->file_bytes + source->restable_bytes;
}

void source_rest(struct source *source)
{
    source->wants_rest = source->restable_bytes > 0;
}
