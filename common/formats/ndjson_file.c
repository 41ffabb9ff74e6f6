#include "common/formats/ndjson_file.h"

#include "common/formats/lines.h"
#include "common/formats/ndjson.h"

struct file {
    struct ndjson *reader;
    const struct event_sink *sink;
    int64_t at_ns;
};

static bool take_line(void *context, struct text line, uint64_t number G_GNUC_UNUSED,
                      struct error *err)
{
    struct file *file = context;
    struct event event;
    enum ndjson_result result = ndjson_read_line(file->reader, line, file->at_ns, &event, err);
    return result == NDJSON_BLANK || (result == NDJSON_EVENT && sink_add(file->sink, &event, err));
}

bool ndjson_read_file(struct source *source, const struct read_options *options,
                      const struct event_sink *sink, struct error *err)
{
    struct file file = {ndjson_new(), sink, options->at_ns};
    bool is_read = lines_read(source, "event", take_line, &file, err);
    ndjson_free(file.reader);
    return is_read;
}
