/* RFC 4180 for spreadsheets. Text is always quoted and numbers never are, so that a reader which
 * splits at semicolons and tabs too still finds the same cells. */
#include "common/formats/file_format.h"

#include "common/base/json.h"
#include "common/formats/event_json.h"
#include "common/formats/render.h"

#include <math.h>

/* Without the byte order mark, Excel reads the file in the system's old code page. */
#define HEADER                                                                                     \
    TEXT_BOM "time,kind,name,category,dur,value,unit,host,service,pid,tid,thread,labels,"          \
             "attrs,stack,spans,trace,id,parent,unfinished,flight\r\n"

enum piece {
    PIECE_TYPE,
    PIECE_UNIT,
    PIECE_THREAD,
    PIECE_STACK,
    PIECE_SPANS,
};

struct csv_writer {
    struct batch *batch;
    uint32_t row; /* Being written. */
    struct render_cache *cache;
    struct event_json *json;
    GString *cell;
};

/* The signs count in their full-width forms too, and behind whatever a spreadsheet may trim. They
 * count behind apostrophes so that a reader can tell ours from the text's own. */
static bool could_be_formula(struct text text)
{
    for (size_t at = 0; at < text.size; at += (size_t)g_utf8_skip[(guchar)text.data[at]]) {
        gunichar c = g_utf8_get_char(text.data + at);
        if (c == '\t' || c == '\r' || c == '\n' || g_utf8_strchr("=+-@＝＋－＠", -1, MAX(c, 1))) {
            return true;
        }
        if (c != '\'' && g_unichar_isgraph(c)) {
            return false;
        }
    }
    return false;
}

static void append_quoted(GString *out, struct text text, bool with_apostrophe)
{
    size_t start = out->len;
    g_string_set_size(out, start + 2 * text.size + 3);
    char *to = out->str + start;
    *to++ = '"';
    if (with_apostrophe) {
        *to++ = '\'';
    }
    for (size_t i = 0; i < text.size; i++) {
        to[0] = text.data[i];
        to[1] = '"';
        to += text.data[i] == '"' ? 2 : 1;
    }
    *to++ = '"';
    g_string_truncate(out, (size_t)(to - out->str));
}

/* Each cell but the first brings the comma in front of it. */
static void append_text(GString *out, struct text text)
{
    g_string_append_c(out, ',');
    if (text.size > 0) {
        append_quoted(out, text, could_be_formula(text));
    }
}

static void append_integer(GString *out, bool is_there, int64_t integer)
{
    g_string_append_c(out, ',');
    if (is_there) {
        json_append_int(out, integer);
    }
}

static void append_value(GString *out, enum value_type type, uint64_t bits)
{
    struct value value = {.bits = bits};
    if (type == VALUE_DOUBLE && !isfinite(value.real)) {
        const char *infinity = value.real < 0 ? "-Infinity" : "Infinity";
        append_text(out, text_of(isnan(value.real) ? "NaN" : infinity));
        return;
    }
    g_string_append_c(out, ',');
    if (type != VALUE_NONE) {
        render_scalar(out, type, bits);
    }
}

static void append_flag(GString *out, bool is_set)
{
    g_string_append_c(out, ',');
    if (is_set) {
        RENDER_LITERAL(out, "true");
    }
}

/* JSON starts with a bracket, so it is never a formula. */
static void append_json(struct csv_writer *writer, enum event_part part, GString *out)
{
    GString *cell = g_string_truncate(writer->cell, 0);
    event_json_append_part(writer->json, writer->row, part, "", cell);
    g_string_append_c(out, ',');
    if (cell->len > 0) {
        append_quoted(out, (struct text){cell->str, cell->len}, false);
    }
}

/* About one id in a thousand is all digits, or has one `e` among them. */
static bool could_be_number(const char *hex)
{
    const char *rest = hex + strspn(hex, G_CSET_DIGITS);
    if (rest > hex && rest[0] == 'e' && rest[1] != '\0') {
        rest += 1 + strspn(rest + 1, G_CSET_DIGITS);
    }
    return *rest == '\0';
}

/* `high` is NULL for a span id. */
static void append_id(struct csv_writer *writer, const uint64_t *high, uint64_t low, GString *out)
{
    g_string_append_c(out, ',');
    if (low == 0 && (high == NULL || *high == 0)) {
        return;
    }
    GString *hex = g_string_truncate(writer->cell, 0);
    if (high != NULL) {
        render_hex(hex, *high);
    }
    render_hex(hex, low);
    append_quoted(out, (struct text){hex->str, hex->len}, could_be_number(hex->str));
}

static void render_type(void *context, uint64_t index, GString *out)
{
    const struct batch *batch = ((struct csv_writer *)context)->batch;
    const Tailrace__Dictionary__Type *type = batch->dictionary->types[index];
    append_text(out, text_of(event_kind_name((enum event_kind)type->kind)));
    append_text(out, batch_string(batch, type->name));
    append_text(out, batch_string(batch, type->category));
}

static void render_unit(void *context, uint64_t index, GString *out)
{
    append_text(out, batch_string(((struct csv_writer *)context)->batch, index));
}

static void render_thread(void *context, uint64_t index, GString *out)
{
    struct csv_writer *writer = context;
    const struct batch *batch = writer->batch;
    const Tailrace__Dictionary__Thread *thread = batch->dictionary->threads[index];
    const Tailrace__Dictionary__Process *process = batch->dictionary->processes[thread->process];
    append_text(out, batch_string(batch, process->host));
    append_text(out, batch_string(batch, process->service));
    append_integer(out, process->has_pid, process->pid);
    append_integer(out, thread->has_tid, thread->tid);
    append_text(out, batch_string(batch, thread->name));
    append_json(writer, EVENT_LABELS, out);
}

static void render_stack(void *context, uint64_t index G_GNUC_UNUSED, GString *out)
{
    append_json(context, EVENT_STACK, out);
}

static void render_spans(void *context, uint64_t index G_GNUC_UNUSED, GString *out)
{
    append_json(context, EVENT_SPANS, out);
}

static void append_row(void *context, uint32_t row, GString *out)
{
    struct csv_writer *writer = context;
    const uint64_t *const *columns = writer->batch->columns;
    uint64_t type_index = columns[BATCH_TYPE][row];
    const Tailrace__Dictionary__Type *type = writer->batch->dictionary->types[type_index];
    writer->row = row;

    g_string_append_c(out, '"');
    render_time(writer->cache, (int64_t)columns[BATCH_TIME][row], out);
    g_string_append_c(out, '"');
    render_cached(writer->cache, PIECE_TYPE, type_index, render_type, out);
    append_integer(out, type->has_dur, (int64_t)columns[BATCH_DUR][row]);
    append_value(out, (enum value_type)type->value, columns[BATCH_VALUE][row]);
    render_cached(writer->cache, PIECE_UNIT, type->unit, render_unit, out);
    render_cached(writer->cache, PIECE_THREAD, columns[BATCH_THREAD][row], render_thread, out);
    append_json(writer, EVENT_ATTRS, out);
    render_cached(writer->cache, PIECE_STACK, columns[BATCH_STACK][row], render_stack, out);
    render_cached(writer->cache, PIECE_SPANS, columns[BATCH_SPANS][row], render_spans, out);
    append_id(writer, &columns[BATCH_TRACE_HIGH][row], columns[BATCH_TRACE_LOW][row], out);
    append_id(writer, NULL, columns[BATCH_ID][row], out);
    append_id(writer, NULL, columns[BATCH_PARENT][row], out);
    append_flag(out, type->unfinished);
    append_flag(out, type->flight);
    RENDER_LITERAL(out, "\r\n");
}

static void *open_file(const struct file_preface *preface G_GNUC_UNUSED, GString *out)
{
    struct csv_writer *writer = g_new0(struct csv_writer, 1);
    writer->cache = render_cache_new(writer);
    writer->json = event_json_new(false);
    writer->cell = g_string_new(NULL);
    RENDER_LITERAL(out, HEADER);
    return writer;
}

static void begin_batch(void *context, struct batch *batch)
{
    struct csv_writer *writer = context;
    writer->batch = batch;
    render_cache_forget(writer->cache);
    event_json_begin(writer->json, batch);
}

static void release(void *context)
{
    struct csv_writer *writer = context;
    render_cache_free(writer->cache);
    event_json_free(writer->json);
    g_string_free(writer->cell, TRUE);
    g_free(writer);
}

const struct file_format csv_format = {
    .name = "csv",
    .extension = "csv",
    .content_type = "text/csv; charset=utf-8",
    .other_lines = 1,
    .quotes_newlines = true,
    .open = open_file,
    .begin = begin_batch,
    .append = append_row,
    .release = release,
    .ending = "",
};
