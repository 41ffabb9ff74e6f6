#include "common/formats/folded_reader.h"

#include "common/formats/decimal.h"
#include "common/formats/lines.h"
#include "common/formats/profile.h"

#include <inttypes.h>

enum {
    /* With so many bad lines, a file is judged before its end. */
    EARLY_BAD_LINES = 1000,
    QUOTED_BYTES = 40,
};

struct file {
    const struct event_sink *sink;
    const struct read_options *options;
    bool has_counts;
    struct event sample;
    GArray *frames;

    uint64_t stacks;
    uint64_t stacks_with_two_counts;
    bool has_numbered_callers; /* Then a number at the end of a leaf is part of its name too. */
    uint64_t bad_lines;
    uint64_t first_bad_line;
    GString *first_bad_end;
};

/* Cuts a last word that is a number off the text. */
static bool cut_number(struct text *text, struct value *number)
{
    size_t start = text->size;
    while (start > 0 && text->data[start - 1] != ' ' && text->data[start - 1] != '\t') {
        start--;
    }
    if (start == 0 || !decimal_read(text_after(*text, start), number)) {
        return false;
    }
    text->size = start;
    return true;
}

static bool ends_in_number(struct text text)
{
    struct value number;
    return text.size > 0 && g_ascii_isdigit(text.data[text.size - 1]) && cut_number(&text, &number);
}

static void split_stack(struct file *file, struct text stack)
{
    GArray *frames = g_array_set_size(file->frames, 0);
    for (;;) {
        const char *semicolon = memrchr(stack.data, ';', stack.size);
        size_t start = semicolon == NULL ? 0 : (size_t)(semicolon - stack.data) + 1;
        struct event_frame frame = {.function = text_trim(text_after(stack, start))};
        if (frame.function.size > 0) {
            file->has_numbered_callers |= frames->len > 0 && ends_in_number(frame.function);
            g_array_append_val(frames, frame);
        }
        if (semicolon == NULL) {
            return;
        }
        stack.size = start - 1;
    }
}

static bool check_bad_lines(const struct file *file, struct error *err)
{
    return file->bad_lines <= file->stacks ||
           error_set(err, ERROR_INVALID,
                     "most lines are not folded stacks such as `main;parse 12`: line %" PRIu64
                     " ends in '%s', not in a count%s",
                     file->first_bad_line, file->first_bad_end->str,
                     file->options->is_format_named ? ""
                                                    : ". Import also takes NDJSON events, Chrome "
                                                      "traces, pprof, OTLP JSON and nettrace");
}

static bool skip_line(struct file *file, struct text line, uint64_t number, struct error *err)
{
    if (file->bad_lines++ == 0) {
        file->first_bad_line = number;
        text_append_printable(file->first_bad_end,
                              text_after(line, line.size - MIN(line.size, QUOTED_BYTES)));
    }
    sink_skip(file->sink, "lines that do not end in a count", number);
    return file->bad_lines < EARLY_BAD_LINES || check_bad_lines(file, err);
}

static bool take_line(void *context, struct text line, uint64_t number, struct error *err)
{
    struct file *file = context;
    /* Files that were joined have a mark each. */
    line = text_without_bom(line);
    struct text words = text_trim(line);
    if (words.size == 0 || words.data[0] == '#' || text_starts_with(words, "// ")) {
        return true;
    }
    struct text stack = {line.data, (size_t)(words.data - line.data) + words.size};
    struct event sample = file->sample;
    if (file->has_counts && !cut_number(&stack, &sample.value)) {
        return skip_line(file, words, number, err);
    }
    split_stack(file, stack);
    file->stacks++;
    file->stacks_with_two_counts += file->has_counts && ends_in_number(text_trim(stack));
    sample.frames = (const struct event_frame *)file->frames->data;
    sample.frame_count = file->frames->len;
    return sink_add(file->sink, &sample, err);
}

static bool check_columns(const struct file *file, struct error *err)
{
    bool looks_differential =
        file->stacks_with_two_counts > file->stacks / 2 && !file->has_numbered_callers;
    if (!looks_differential) {
        return true;
    }
    if (file->options->is_format_named || file->stacks_with_two_counts < MAX(file->stacks, 2)) {
        g_strlcpy(
            file->sink->skips->remark,
            "most lines end in two numbers, as in a differential profile; the first was taken "
            "as part of a function's name",
            sizeof file->sink->skips->remark);
        return true;
    }
    return error_set(err, ERROR_INVALID,
                     "from line 1 on, every stack has two counts, as in a differential profile; "
                     "import each column as a file of its own, or give the format as folded if the "
                     "first is part of a function's name");
}

/* Without one, an earlier reading would pass for the latest. */
static bool give_empty_reading(const struct file *file, struct error *err)
{
    struct event sample = file->sample;
    sample.value.integer = 0;
    return file->stacks > 0 || !profile_type_is_reading(sample.name) ||
           sink_add(file->sink, &sample, err);
}

static bool read_file(struct source *source, const struct read_options *options,
                      const struct event_sink *sink, bool has_counts, struct error *err)
{
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct event_frame));
    g_autoptr(GString) first_bad_end = g_string_new(NULL);
    struct file file = {sink, options, has_counts, .frames = frames,
                        .first_bad_end = first_bad_end};
    file.sample = (struct event){
        .time_ns = options->at_ns,
        .kind = EVENT_SAMPLE,
        .name = options->type.size > 0 ? options->type : text_of("samples"),
        .unit = options->unit.size > 0 ? options->unit : text_of("count"),
        .value = {.type = VALUE_INT, .integer = 1},
    };
    sink->skips->record = "line";
    return source_begin_text(source, err) && lines_read(source, "stack", take_line, &file, err) &&
           check_bad_lines(&file, err) && check_columns(&file, err) &&
           give_empty_reading(&file, err);
}

bool folded_read(struct source *source, const struct read_options *options,
                 const struct event_sink *sink, struct error *err)
{
    return read_file(source, options, sink, true, err);
}

bool folded_read_uncounted(struct source *source, const struct read_options *options,
                           const struct event_sink *sink, struct error *err)
{
    return read_file(source, options, sink, false, err);
}
