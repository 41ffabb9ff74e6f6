/* A file names its methods and its program at its end. So it is read twice: for those as it comes,
 * and for the events from a copy. */
#include "common/formats/nettrace/reader.h"

#include "common/formats/nettrace/command.h"
#include "common/formats/nettrace/methods.h"
#include "common/formats/nettrace/translator.h"
#include "common/formats/sorter.h"
#include "proto/dotnet.h"

#include <inttypes.h>

enum {
    COPY_MEMORY_BYTES = 8 << 20,
    PIECE_BYTES_MAX = 1 << 20,
    PROCESSES_MAX = 1024,
    EVENT_PROCESS_INFO = 1,
    ADDRESS_BYTES = sizeof "0x0123456789abcdef",
};

struct traced_process {
    int64_t pid;
    struct methods *methods;
    GString *command; /* `service` and `assembly` lie in it. */
    struct text service;
    struct event_label assembly;
};

struct file {
    const struct read_options *options;
    const struct event_sink *sink;
    struct record_sorter *copy;
    uint64_t bytes;
    GHashTable *processes;
    struct translator *translator; /* NULL in the first reading. */
    bool has_rundown;
    uint64_t frames_in_all;
    uint64_t unnamed_frames;

    struct method *methods[NETTRACE_DEPTH_MAX];
    struct event_frame frames[NETTRACE_DEPTH_MAX];
    char addresses[NETTRACE_DEPTH_MAX][ADDRESS_BYTES];
};

static void free_process(void *data)
{
    struct traced_process *process = data;
    methods_free(process->methods);
    g_string_free(process->command, true);
    g_free(process);
}

static struct traced_process *add_process(struct file *file, int64_t pid, struct error *err)
{
    struct traced_process *process = g_hash_table_lookup(file->processes, &pid);
    if (process != NULL) {
        return process;
    }
    if (g_hash_table_size(file->processes) == PROCESSES_MAX) {
        error_set(err, ERROR_LIMIT, "the trace is past the limit of %d .NET processes",
                  PROCESSES_MAX);
        return NULL;
    }
    process = g_new(struct traced_process, 1);
    *process = (struct traced_process){pid, methods_new(), .command = g_string_new(NULL)};
    g_hash_table_insert(file->processes, &process->pid, process);
    return process;
}

/* Windows quotes a word that has a space. On Linux the runtime only joins them. */
static struct text take_word(const char **rest)
{
    const char *start = *rest + strspn(*rest, " ");
    bool is_quoted = *start == '"';
    struct text word = {start + is_quoted, strcspn(start + is_quoted, is_quoted ? "\"" : " ")};
    *rest = word.data + word.size + (word.data[word.size] != '\0');
    return word;
}

static void name_process(struct traced_process *process, struct text payload)
{
    utf16_append(g_string_truncate(process->command, 0),
                 cursor_utf16(&(struct byte_cursor){.rest = payload}));
    const char *rest = process->command->str;
    process->service = command_program(take_word(&rest));
    process->assembly = (struct event_label){.key = text_of(COMMAND_ASSEMBLY_LABEL)};
    while (text_is(process->service, "dotnet") && *rest != '\0' &&
           process->assembly.value.size == 0) {
        process->assembly.value = command_assembly(take_word(&rest));
    }
}

static int64_t begin(void *context, const struct nettrace_header *header)
{
    const struct file *file = context;
    return file->options->has_at ? file->options->at_ns : header->wall_ns;
}

/* In the second reading too, so that an address which was used twice has the method of its time. */
static bool take_names(struct file *file, const struct nettrace_row *row, struct error *err)
{
    const struct schema *schema = row->schema;
    bool has_command = schema->kind == PROVIDER_EVENTPIPE && schema->id == EVENT_PROCESS_INFO;
    bool is_rundown = schema->kind == PROVIDER_RUNDOWN;
    file->has_rundown |= is_rundown;
    if ((!has_command && !methods_are_in(schema)) || (is_rundown && file->translator != NULL)) {
        return true;
    }
    struct traced_process *process = add_process(file, row->pid, err);
    if (process != NULL && has_command) {
        name_process(process, row->payload);
        return true;
    }
    return process != NULL && methods_take(process->methods, row, err);
}

static bool take_row(void *context, const struct nettrace_row *row, struct error *err)
{
    struct file *file = context;
    return take_names(file, row, err) &&
           (file->translator == NULL || translator_take(file->translator, row, err));
}

static void name_frames(struct file *file, const struct traced_process *process,
                        struct nettrace_stack stack, struct event *event)
{
    size_t first = process == NULL ? 0 : methods_find(process->methods, stack, file->methods);
    for (size_t i = first; i < stack.depth; i++) {
        const struct method *method = process == NULL ? NULL : file->methods[i];
        if (method != NULL) {
            file->frames[i] = (struct event_frame){.function = {method->name, method->name_bytes}};
            continue;
        }
        g_snprintf(file->addresses[i], ADDRESS_BYTES, "0x%" PRIx64, stack.addresses[i]);
        file->frames[i] = (struct event_frame){.function = text_of(file->addresses[i]),
                                               .address = stack.addresses[i]};
        file->unnamed_frames++;
    }
    event->frames = file->frames + first;
    event->frame_count = stack.depth - first;
    file->frames_in_all += event->frame_count;
}

static bool add_event(void *context, struct event *event, struct nettrace_stack stack,
                      struct error *err)
{
    struct file *file = context;
    const struct traced_process *process =
        g_hash_table_lookup(file->processes, &event->process.pid);
    if (process != NULL) {
        event->process.service = process->service;
        event->process.labels = &process->assembly;
        event->process.label_count = process->assembly.value.size > 0;
    }
    name_frames(file, process, stack, event);
    return sink_add(file->sink, event, err);
}

static void skip(void *context, const char *cause, uint64_t number)
{
    const struct file *file = context;
    sink_skip(file->sink, cause, number);
}

static bool lose(void *context, const struct nettrace_row *where, uint32_t count, struct error *err)
{
    struct file *file = context;
    struct event loss = event_loss(DOTNET_LOSS, count, where->time_ns);
    loss.process = (struct event_process){.has_pid = where->pid != 0, .pid = where->pid};
    return file->translator == NULL || add_event(file, &loss, (struct nettrace_stack){0}, err);
}

static struct nettrace_stream *new_stream(struct file *file)
{
    return nettrace_stream_new((struct nettrace_listener){begin, take_row, lose, file});
}

static bool read_for_names(struct file *file, struct source *source, struct nettrace_stream *stream,
                           struct error *err)
{
    struct text rest = {0};
    while (rest.size > 0 || source_next(source, &rest, err)) {
        if (rest.size == 0) {
            return nettrace_stream_has_begun(stream)
                       ? nettrace_stream_cut(stream, err)
                       : error_set(err, ERROR_INVALID,
                                   "byte %" PRIu64 ": the file ends before nettrace's header does",
                                   file->bytes + 1);
        }
        struct text piece = {rest.data, MIN(rest.size, PIECE_BYTES_MAX)};
        rest = text_after(rest, piece.size);
        file->bytes += piece.size;
        if (!nettrace_stream_feed(stream, piece, err) ||
            !record_sorter_add(file->copy, 0, piece, err)) {
            return false;
        }
    }
    return false;
}

static bool read_for_events(struct file *file, struct nettrace_stream *stream, struct error *err)
{
    struct text piece;
    while (record_sorter_next(file->copy, &piece, err)) {
        if (piece.data == NULL) {
            return nettrace_stream_cut(stream, err) &&
                   translator_settle(file->translator, INT64_MAX, err);
        }
        if (!nettrace_stream_feed(stream, piece, err)) {
            return false;
        }
    }
    return false;
}

static void remark(const struct file *file, bool is_whole)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (!is_whole) {
        g_string_printf(text,
                        "the file is cut short after byte %" PRIu64 ", and its events up to there "
                        "were imported",
                        file->bytes);
    }
    if (file->unnamed_frames > file->frames_in_all / 100 && (!is_whole || !file->has_rundown)) {
        g_string_append_printf(text,
                               "%s%" PRIu64 " of %" PRIu64 " frames have no name, for lack of the "
                               "rundown at a trace's end",
                               is_whole ? "" : "; ", file->unnamed_frames, file->frames_in_all);
    }
    g_strlcpy(file->sink->skips->remark, text->str, sizeof file->sink->skips->remark);
}

bool nettrace_read(struct source *source, const struct read_options *options,
                   const struct event_sink *sink, struct error *err)
{
    struct text head;
    if (!source_peek(source, &head, err)) {
        return false;
    }
    if (head.size == 0) {
        return true;
    }
    g_autofree struct file *file = g_new0(struct file, 1);
    file->options = options;
    file->sink = sink;
    /* Records that have one time keep their order. */
    file->copy = record_sorter_new(options->scratch, COPY_MEMORY_BYTES);
    file->processes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_process);
    sink->skips->record = "event";

    struct nettrace_stream *stream = new_stream(file);
    bool is_read = read_for_names(file, source, stream, err);
    nettrace_stream_free(stream);
    if (is_read) {
        file->translator = translator_new((struct translator_sink){add_event, skip, file});
        stream = new_stream(file);
        is_read = read_for_events(file, stream, err);
        remark(file, nettrace_stream_has_ended(stream));
        nettrace_stream_free(stream);
    }
    translator_free(file->translator);
    g_hash_table_unref(file->processes);
    record_sorter_free(file->copy);
    return is_read;
}
