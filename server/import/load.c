#include "server/import/load.h"

#include "common/base/units.h"
#include "proto/batch_builder.h"
#include "server/import/format.h"
#include "server/import/gunzip.h"
#include "server/store/import.h"

struct load {
    const struct load_options *options;
    struct load_result *result;
    struct store_import *import;
};

static bool add_event(void *context, struct event *event, struct error *err)
{
    struct load *load = context;
    if (load->options->service.size > 0) {
        event->process.service = load->options->service;
        if (batch_event_bytes(event) > BATCH_EVENT_BYTES_MAX) {
            return error_set(err, ERROR_LIMIT,
                             "with that service, the event is past the limit of %s",
                             units_format_size(BATCH_EVENT_BYTES_MAX).text);
        }
    }
    struct load_result *result = load->result;
    result->events++;
    result->first_ns = MIN(result->first_ns, event->time_ns);
    result->last_ns = MAX(result->last_ns, event->time_ns);
    result->uses_at |= event->time_ns == load->options->at_ns;
    return store_import_add(load->import, event, err);
}

static bool read_events(struct load *load, struct source *source, struct error *err)
{
    struct text head;
    if (!source_peek(source, &head, err)) {
        return false;
    }
    source_reader *read = load->options->read;
    if (read == NULL) {
        read = format_by_content(head, err);
    }
    struct event_sink sink = {.add = add_event, .context = load};
    if (read == NULL || !read(source, load->options->at_ns, &sink, err)) {
        return false;
    }
    load->result->skipped = sink.skipped;
    return true;
}

static void show_batch(void *sentry, struct batch *batch)
{
    sentry_inspect(sentry, batch);
}

bool load_file(struct store *store, struct source *file, const struct load_options *options,
               struct load_result *result, struct error *err)
{
    *result = (struct load_result){.first_ns = INT64_MAX, .last_ns = INT64_MIN};
    struct load load = {options, result, store_import_new(store)};
    store_import_show(load.import, show_batch, options->sentry);
    struct gunzip *gunzip = gunzip_new(file);
    struct source source = gunzip_source(gunzip);
    bool is_stored = read_events(&load, &source, err) && store_import_commit(load.import, err);
    gunzip_free(gunzip);
    store_import_free(load.import);
    return is_stored;
}
