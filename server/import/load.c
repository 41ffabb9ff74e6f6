#include "server/import/load.h"

#include "common/base/units.h"
#include "common/formats/gunzip.h"
#include "proto/batch_builder.h"
#include "server/store/import.h"

enum {
    WORK_PER_BYTE_MAX = 50000
};

struct load {
    const struct load_options *options;
    struct load_result *result;
    struct store_import *import;
    struct source *file;
    uint64_t file_bytes; /* So far, as it was sent. */
};

static bool next_counted(void *context, struct text *piece, struct error *err)
{
    struct load *load = context;
    if (!source_next(load->file, piece, err)) {
        return false;
    }
    load->file_bytes += piece->size;
    return true;
}

static void keep_name(struct load_name *name, struct text text)
{
    name->size = text.size <= sizeof name->data && text_is_utf8(text) ? text.size : 0;
    if (name->size > 0) {
        memcpy(name->data, text.data, name->size);
    }
}

static void note_type(struct load_result *result, struct text type)
{
    for (size_t i = 0; i < result->type_count; i++) {
        if (text_equal(load_name_text(&result->types[i]), type)) {
            return;
        }
    }
    if (result->type_count < LOAD_TYPES_MAX) {
        keep_name(&result->types[result->type_count], type);
        result->type_count += result->types[result->type_count].size > 0;
    }
}

static void note_event(const struct load *load, const struct event *event)
{
    struct load_result *result = load->result;
    int64_t dur_ns = event->has_dur ? event->dur_ns : 0;
    result->first_ns = MIN(result->first_ns, event->time_ns);
    result->last_ns = MAX(result->last_ns, event->time_ns);
    result->end_ns = MAX(result->end_ns, MIN(event->time_ns, INT64_MAX - dur_ns) + dur_ns);
    result->uses_at |= event->time_ns == load->options->read.at_ns;
    result->has_only_samples &= event->kind == EVENT_SAMPLE;
    if (event->kind == EVENT_SAMPLE) {
        note_type(result, event->name);
    }
    if (result->intake.events == 1) {
        keep_name(&result->service, event->process.service);
    } else if (!text_equal(load_name_text(&result->service), event->process.service)) {
        result->service.size = 0;
    }
}

/* Our own events are stored as they are, or not at all. */
static bool take_whole(struct load *load, const struct event *event, struct error *err)
{
    load->result->intake.events++;
    return load->options->service.size == 0 || batch_event_bytes(event) <= BATCH_EVENT_BYTES_MAX ||
           error_set(err, ERROR_LIMIT, "with that service, the event is past the limit of %s",
                     units_format_size(BATCH_EVENT_BYTES_MAX).text);
}

static bool take_foreign(struct load *load, struct event *event, struct error *err)
{
    struct intake *intake = &load->result->intake;
    if (!intake_take(intake, event, err)) {
        return false;
    }
    return intake->work_bytes <= MAX(INTAKE_WORK_BYTES_MAX, WORK_PER_BYTE_MAX * load->file_bytes) ||
           error_set(err, ERROR_LIMIT,
                     "with the labels and frames that each repeats, the events are past the limit "
                     "of %d times the file's size; if it is gzipped, send it unpacked",
                     WORK_PER_BYTE_MAX);
}

static bool add_event(void *context, struct event *event, struct error *err)
{
    struct load *load = context;
    if (load->options->service.size > 0) {
        event->process.service = load->options->service;
    }
    bool is_own = load->result->format->is_own;
    if (!(is_own ? take_whole(load, event, err) : take_foreign(load, event, err))) {
        return false;
    }
    note_event(load, event);
    return store_import_add(load->import, event, err);
}

static bool read_events(struct load *load, struct source *source, struct error *err)
{
    struct load_result *result = load->result;
    g_autoptr(GString) buffer = g_string_new(NULL);
    struct text head;
    if (!source_peek_content(source, buffer, &head, err)) {
        return false;
    }
    result->format = load->options->format;
    if (result->format == NULL) {
        result->format = input_format_of(head, err);
    }
    if (result->format == NULL) {
        return false;
    }
    struct read_options options = load->options->read;
    options.scratch = store_import_scratch(load->import);
    struct event_sink sink = {add_event, load, &result->intake.skips};
    options.is_format_named = load->options->format != NULL;
    return result->format->read(source, &options, &sink, err);
}

static void show_batch(void *sentry, struct batch *batch)
{
    sentry_inspect(sentry, batch);
}

bool load_file(struct store *store, struct source *file, const struct load_options *options,
               struct load_result *result, struct error *err)
{
    *result = (struct load_result){
        .intake.is_abandoned = options->is_abandoned,
        .first_ns = INT64_MAX,
        .last_ns = INT64_MIN,
        .end_ns = INT64_MIN,
        .has_only_samples = true,
    };
    struct load load = {options, result, store_import_new(store), .file = file};
    store_import_show(load.import, show_batch, options->sentry);
    struct source counted = {.next = next_counted, .context = &load};
    struct gunzip *gunzip = gunzip_new(&counted);
    struct source source = gunzip_source(gunzip);
    bool is_stored = read_events(&load, &source, err) && store_import_commit(load.import, err);
    result->intake.has_mended = is_stored && store_import_has_mended(load.import);
    gunzip_free(gunzip);
    store_import_free(load.import);
    return is_stored;
}
