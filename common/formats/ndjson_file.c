#include "common/formats/ndjson_file.h"

#include "common/formats/lines.h"
#include "common/formats/ndjson.h"

struct file {
    struct ndjson *reader;
    const struct event_sink *sink;
    const struct read_options *options;
};

static bool take_line(void *context, struct text line, uint64_t number, struct error *err)
{
    struct file *file = context;
    struct event event;
    enum ndjson_result result =
        ndjson_read_line(file->reader, line, file->options->at_ns, &event, err);
    if (number == 1 && !file->options->is_format_named && ndjson_met_unknown_field(file->reader)) {
        g_strlcat(err->message, ". It was read as NDJSON events; give the format if it is another",
                  sizeof err->message);
    }
    return result == NDJSON_BLANK || (result == NDJSON_EVENT && sink_add(file->sink, &event, err));
}

bool ndjson_read_file(struct source *source, const struct read_options *options,
                      const struct event_sink *sink, struct error *err)
{
    struct file file = {ndjson_new(), sink, options};
    bool is_read = lines_read(source, "event", take_line, &file, err);
    ndjson_free(file.reader);
    return is_read;
}
