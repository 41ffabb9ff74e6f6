#include "clients/cli/client/sse.h"

/* A message's lines stay in the input until it is whole, so a limit on that bounds all. */
struct sse {
    GString *input;
    size_t message_start;
    size_t line_start;
    size_t searched; /* No LF lies from `line_start` to here. */
    GString *data;
};

struct sse *sse_new(void)
{
    struct sse *sse = g_new0(struct sse, 1);
    sse->input = g_string_new(NULL);
    sse->data = g_string_new(NULL);
    return sse;
}

void sse_free(struct sse *sse)
{
    if (sse != NULL) {
        g_string_free(sse->input, true);
        g_string_free(sse->data, true);
        g_free(sse);
    }
}

GString *sse_input(struct sse *sse)
{
    return sse->input;
}

void sse_reset(struct sse *sse)
{
    *sse = (struct sse){.input = g_string_truncate(sse->input, 0), .data = sse->data};
}

static bool next_line(struct sse *sse, struct text *line)
{
    const char *input = sse->input->str;
    const char *feed = memchr(input + sse->searched, '\n', sse->input->len - sse->searched);
    if (feed == NULL) {
        sse->searched = sse->input->len;
        return false;
    }
    *line = (struct text){input + sse->line_start, (size_t)(feed - input) - sse->line_start};
    line->size -= line->size > 0 && feed[-1] == '\r';
    sse->line_start = (size_t)(feed - input) + 1;
    sse->searched = sse->line_start;
    return true;
}

static void drop_finished_messages(struct sse *sse)
{
    if (sse->message_start > 0) {
        g_string_erase(sse->input, 0, (gssize)sse->message_start);
        sse->line_start -= sse->message_start;
        sse->searched -= sse->message_start;
        sse->message_start = 0;
    }
}

bool sse_next(struct sse *sse, struct text *data)
{
    static const char prefix[] = "data:";
    const size_t prefix_size = sizeof prefix - 1;
    for (;;) {
        if (sse->line_start == sse->message_start) {
            g_string_truncate(sse->data, 0);
        }
        struct text line;
        if (!next_line(sse, &line)) {
            drop_finished_messages(sse);
            return false;
        }
        if (line.size == 0) {
            sse->message_start = sse->line_start;
            *data = (struct text){sse->data->str, sse->data->len};
            if (data->size > 0) {
                return true;
            }
        } else if (line.size >= prefix_size && memcmp(line.data, prefix, prefix_size) == 0) {
            /* The data is JSON, so the white space between its lines does not matter. */
            g_string_append_len(sse->data, line.data + prefix_size,
                                (gssize)(line.size - prefix_size));
        }
    }
}
