/* POST /ingest: one profile, which the parameters describe. */
#include "common/formats/pyroscope/reader.h"

#include "common/base/clock.h"
#include "common/base/timestamp.h"
#include "common/formats/decimal.h"
#include "common/formats/folded_reader.h"
#include "common/formats/json_tree.h"
#include "common/formats/pprof/reader.h"
#include "common/formats/pyroscope/form.h"
#include "common/formats/pyroscope/series.h"

enum {
    CONFIG_BYTES_MAX = 64 << 10,
    DEFAULT_SAMPLE_RATE = 100,
};

struct ingest {
    const struct pyroscope_request *request;
    struct pyroscope_series series;
    struct event_sink sink;
    size_t unpacked_bytes;
    struct text type; /* From the end of the name. */
    int64_t from_ns;  /* Either is 0 if it is not given. */
    int64_t until_ns;
    int64_t sample_ns;              /* What one sample of folded stacks stands for; or 0. */
    const struct json_node *config; /* By sample type; or NULL. */
    bool is_previous;               /* The profile being read. */
};

/* Parameters. */

/* An application may have dots in its own name. */
static struct text cut_type(struct text *application)
{
    static const char *const types[] = {
        "cpu",         "itimer",      "wall",           "goroutines",    "alloc_objects",
        "alloc_space", "inuse_space", "inuse_objects",  "mutex_count",   "mutex_duration",
        "block_count", "lock_count",  "block_duration", "lock_duration", "exceptions",
    };
    const char *dot = memrchr(application->data, '.', application->size);
    size_t size = dot == NULL ? 0 : (size_t)(dot - application->data);
    for (size_t i = 0; size > 0 && i < G_N_ELEMENTS(types); i++) {
        if (text_is(text_after(*application, size + 1), types[i])) {
            application->size = size;
            return text_of(types[i]);
        }
    }
    return text_of("cpu");
}

/* `app.cpu{key=value,key=value}` */
static bool read_name(struct ingest *ingest, const char *name, struct error *err)
{
    if (name == NULL) {
        return error_set(err, ERROR_INVALID, "name is required, as in name=shop{region=eu}");
    }
    const char *at = name + strcspn(name, "{");
    struct text application = text_trim((struct text){name, (size_t)(at - name)});
    ingest->type = cut_type(&application);
    bool is_read =
        pyroscope_series_label(&ingest->series, text_of("service_name"), application, err);
    while (is_read && (*at == '{' || *at == ',')) {
        const char *key = at + 1;
        at = key + strcspn(key, ",}");
        const char *equals = memchr(key, '=', (size_t)(at - key));
        if (equals != NULL) {
            is_read = pyroscope_series_label(
                &ingest->series, text_trim((struct text){key, (size_t)(equals - key)}),
                text_trim((struct text){equals + 1, (size_t)(at - equals - 1)}), err);
        }
        if (*at == '\0' || (equals == NULL && at > key)) {
            return error_set(err, ERROR_INVALID, "name is '%.200s'; write it as shop{key=value}",
                             name);
        }
    }
    return is_read;
}

/* Clients send seconds, milliseconds, microseconds or nanoseconds, told apart by their size. */
static bool read_time(const char *name, const char *text, int64_t now_ns, int64_t *ns,
                      struct error *err)
{
    if (text == NULL) {
        return true;
    }
    if (!decimal_read_integer(text_of(text), ns)) {
        return timestamp_parse(text, now_ns, ns, err) || error_prefix(err, "%s", name);
    }
    *ns = MAX(*ns, 0);
    for (int64_t scale = 1; scale < NS_PER_SECOND && *ns <= INT64_MAX / 1000; scale *= 1000) {
        *ns *= 1000;
    }
    return true;
}

/* Samples. */

static bool is_cumulative(const struct ingest *ingest, struct text type)
{
    if (ingest->config == NULL) {
        /* Pyroscope's defaults. */
        return text_is(type, "alloc_objects") || text_is(type, "alloc_space") ||
               text_is(type, "contentions") || text_is(type, "delay");
    }
    const struct json_node *cumulative =
        json_node_member(json_node_find(ingest->config, type), "cumulative");
    return cumulative != NULL && text_is(cumulative->text, "true");
}

/* The parameters are often whole seconds, so a profile's own time is better if it agrees. */
static int64_t choose_time(const struct ingest *ingest, int64_t own_ns)
{
    bool agrees = own_ns >= ingest->from_ns &&
                  own_ns - NS_PER_SECOND <= MAX(ingest->until_ns, ingest->from_ns);
    return ingest->from_ns <= 0 || agrees ? own_ns : ingest->from_ns;
}

static bool add_cpu_time(struct ingest *ingest, struct event event, struct error *err)
{
    event.name = ingest->type;
    event.unit = text_of("nanoseconds");
    if (event.value.type == VALUE_DOUBLE) {
        event.value.real *= (double)ingest->sample_ns;
    } else if (__builtin_mul_overflow(event.value.integer, ingest->sample_ns,
                                      &event.value.integer)) {
        return error_set(err, ERROR_LIMIT, "in nanoseconds, the count is past 64 bits");
    }
    return pyroscope_series_add(&ingest->series, &event, err);
}

static bool add_sample(void *context, struct event *event, struct error *err)
{
    struct ingest *ingest = context;
    const struct json_node *config = json_node_find(ingest->config, event->name);
    const struct json_node *title = json_node_member(config, "display-name");
    event->time_ns = choose_time(ingest, event->time_ns);
    event->category = title != NULL ? title->text : event->category;
    if (ingest->is_previous) {
        if (!is_cumulative(ingest, event->name)) {
            return true;
        }
        event->value.bits = -event->value.bits;
    }
    return (ingest->sample_ns == 0 || add_cpu_time(ingest, *event, err)) &&
           pyroscope_series_add(&ingest->series, event, err);
}

/* Bodies. */

static bool read_upload(struct ingest *ingest, file_reader *read, struct text file,
                        const struct read_options *options, struct error *err)
{
    return pyroscope_read_upload(read, file, options, &ingest->sink, &ingest->unpacked_bytes, err);
}

static bool read_folded(struct ingest *ingest, file_reader *read, struct text body,
                        struct read_options options, struct error *err)
{
    const struct pyroscope_request *request = ingest->request;
    const char *units = request->units != NULL ? request->units : "samples";
    guint64 rate = DEFAULT_SAMPLE_RATE;
    if (request->sample_rate != NULL &&
        !g_ascii_string_to_unsigned(request->sample_rate, 10, 0, NS_PER_SECOND, &rate, NULL)) {
        return error_set(err, ERROR_INVALID, "sampleRate is '%.100s'; it must be a number of Hz",
                         request->sample_rate);
    }
    bool is_time = text_is(ingest->type, "cpu") || text_is(ingest->type, "itimer") ||
                   text_is(ingest->type, "wall");
    if (is_time && strcmp(units, "samples") == 0) {
        ingest->sample_ns = NS_PER_SECOND / (int64_t)(rate > 0 ? rate : DEFAULT_SAMPLE_RATE);
    } else {
        bool is_bytes = strcmp(units, "bytes") == 0 ||
                        (request->units == NULL && g_str_has_suffix(ingest->type.data, "_space"));
        options.type = ingest->type;
        options.unit = text_of(is_bytes                                 ? "bytes"
                               : g_str_has_suffix(units, "nanoseconds") ? "nanoseconds"
                                                                        : "count");
    }
    return read_upload(ingest, read, body, &options, err);
}

/* A client that sends totals since its start adds the ones before, which are taken off. */
static bool read_form(struct ingest *ingest, struct text body, struct read_options options,
                      struct json_tree *tree, struct error *err)
{
    const char *type = ingest->request->content_type;
    struct text profile;
    struct text previous;
    struct text config;
    if (!form_find(type, body, "profile", &profile, err) ||
        !form_find(type, body, "prev_profile", &previous, err) ||
        !form_find(type, body, "sample_type_config", &config, err)) {
        return false;
    }
    if (profile.data == NULL) {
        return error_set(err, ERROR_INVALID, "the form has no part named `profile`");
    }
    if (config.size > 0) {
        ingest->config = json_tree_read(tree, text_cut(config, CONFIG_BYTES_MAX), err);
        if (ingest->config == NULL) {
            return error_prefix(err, "sample_type_config");
        }
    }
    if (!read_upload(ingest, pprof_read, profile, &options, err)) {
        return false;
    }
    ingest->is_previous = true;
    return read_upload(ingest, pprof_read, previous, &options, err) ||
           error_prefix(err, "prev_profile");
}

static bool read_body(struct ingest *ingest, struct text body, int64_t now_ns, struct error *err)
{
    const char *format = ingest->request->format;
    struct read_options options = {.at_ns = ingest->from_ns > 0 ? ingest->from_ns : now_ns,
                                   .is_format_named = true};
    bool is_pprof = g_strcmp0(format, "pprof") == 0;
    if (form_is_multipart(ingest->request->content_type) && (format == NULL || is_pprof)) {
        struct json_tree *tree = json_tree_new(CONFIG_BYTES_MAX);
        bool is_read = read_form(ingest, body, options, tree, err);
        json_tree_free(tree);
        return is_read;
    }
    if (is_pprof) {
        return read_upload(ingest, pprof_read, body, &options, err);
    }
    if (format == NULL) {
        return read_folded(ingest, folded_read, body, options, err) ||
               error_prefix(err, "without a `format` such as pprof, the body is folded stacks");
    }
    if (strcmp(format, "folded") == 0 || strcmp(format, "collapsed") == 0 ||
        strcmp(format, "groups") == 0) {
        return read_folded(ingest, folded_read, body, options, err);
    }
    return strcmp(format, "lines") == 0
               ? read_folded(ingest, folded_read_uncounted, body, options, err)
               : error_set(err, ERROR_UNSUPPORTED,
                           "format is '%.100s'; it must be pprof, folded or lines", format);
}

bool pyroscope_read_ingest(const struct pyroscope_request *request, struct text body,
                           int64_t now_ns, const struct event_sink *sink, struct error *err)
{
    struct ingest ingest = {request, .sink = {add_sample, &ingest, sink->skips}};
    pyroscope_series_init(&ingest.series, 1, sink);
    bool is_read = read_name(&ingest, request->name, err) &&
                   read_time("from", request->from, now_ns, &ingest.from_ns, err) &&
                   read_time("until", request->until, now_ns, &ingest.until_ns, err) &&
                   read_body(&ingest, body, now_ns, err);
    pyroscope_series_clear(&ingest.series);
    return is_read;
}
