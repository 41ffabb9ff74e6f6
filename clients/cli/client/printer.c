#include "clients/cli/client/printer.h"

#include "clients/cli/client/event_view.h"
#include "clients/cli/output/table.h"
#include "common/base/units.h"

/* Places in 2026-12-25T10:43:44.123456789Z. */
enum {
    TIME_DATE_BYTES = 10,
    TIME_MICROSECOND_BYTES = 26,
    TIME_BYTES = 30,
};

enum {
    WARNINGS_REMEMBERED = 1000
};

struct printer {
    struct table *table; /* NULL for JSON. */
    bool is_terminal;
    struct event_view view;
    char date[TIME_DATE_BYTES]; /* Of the last row. */
    GString *cell;
    GString *out;
    GHashTable *warnings;
};

static const struct table_column columns[] = {
    {"time", false, 0}, {"host", false, 32}, {"service", false, 32}, {"thread", false, 20},
    {"kind", false, 0}, {"name", false, 44}, {"amount", true, 24},   {"details", false, 0},
};

struct printer *printer_new(bool as_json)
{
    struct printer *printer = g_new0(struct printer, 1);
    if (!as_json) {
        printer->table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    }
    printer->is_terminal = output_is_terminal();
    event_view_init(&printer->view);
    printer->cell = g_string_new(NULL);
    printer->out = g_string_new(NULL);
    printer->warnings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return printer;
}

void printer_free(struct printer *printer)
{
    if (printer == NULL) {
        return;
    }
    table_free(printer->table);
    event_view_clear(&printer->view);
    g_string_free(printer->cell, true);
    g_string_free(printer->out, true);
    g_hash_table_unref(printer->warnings);
    g_free(printer);
}

static struct text field(const struct printer *printer, enum view_field which)
{
    return (struct text){printer->view.fields[which]->str, printer->view.fields[which]->len};
}

static bool field_is(const struct printer *printer, enum view_field which, const char *word)
{
    return text_equal(field(printer, which), text_of(word));
}

/* Adds a part to the cell, if it is there. `separator` is left out in front of the first. */
static void put(struct printer *printer, const char *separator, struct text part)
{
    if (part.size > 0) {
        g_string_append(printer->cell, printer->cell->len > 0 ? separator : "");
        g_string_append_len(printer->cell, part.data, (gssize)part.size);
    }
}

static void put_titled(struct printer *printer, const char *title, enum view_field which)
{
    if (field(printer, which).size > 0) {
        put(printer, " ", text_of(title));
        put(printer, "", field(printer, which));
    }
}

static void end_cell(struct printer *printer, enum style style)
{
    table_add(printer->table, style, (struct text){printer->cell->str, printer->cell->len});
    g_string_truncate(printer->cell, 0);
}

/* Room is short on a terminal, so there the date is a heading. Elsewhere each line is whole. */
static void put_time(struct printer *printer)
{
    struct text time = field(printer, VIEW_TIME);
    if (!printer->is_terminal || time.size != TIME_BYTES) {
        put(printer, "", time);
        return;
    }
    if (memcmp(printer->date, time.data, TIME_DATE_BYTES) != 0) {
        memcpy(printer->date, time.data, TIME_DATE_BYTES);
        g_autofree char *heading = g_strdup_printf("%.*s UTC", TIME_DATE_BYTES, time.data);
        table_add_line(printer->table, STYLE_FAINT, text_of(heading));
    }
    size_t start = TIME_DATE_BYTES + 1;
    put(printer, "", (struct text){time.data + start, TIME_MICROSECOND_BYTES - start});
}

static bool field_count(const struct printer *printer, enum view_field which, int64_t *count)
{
    struct text digits = field(printer, which);
    return digits.size > 0 && g_ascii_string_to_signed(digits.data, 10, 0, INT64_MAX, count, NULL);
}

static void put_amount(struct printer *printer)
{
    int64_t count = 0;
    if (field_count(printer, VIEW_DUR, &count)) {
        put(printer, "", text_of(field_is(printer, VIEW_UNFINISHED, "true") ? ">=" : ""));
        put(printer, "", text_of(units_format_duration(count).text));
    }
    bool is_count = field_count(printer, VIEW_VALUE, &count);
    if (is_count && field_is(printer, VIEW_UNIT, "nanoseconds")) {
        put(printer, " ", text_of(units_format_duration(count).text));
    } else if (is_count && field_is(printer, VIEW_UNIT, "bytes")) {
        put(printer, " ", text_of(units_format_size((uint64_t)count).text));
    } else {
        put(printer, " ", field(printer, VIEW_VALUE));
        put(printer, " ", field(printer, VIEW_UNIT));
    }
}

static void add_place(struct printer *printer)
{
    table_add(printer->table, STYLE_PLAIN, field(printer, VIEW_HOST));
    put(printer, "", field(printer, VIEW_SERVICE));
    if (field(printer, VIEW_PID).size > 0) {
        put(printer, "", text_of("["));
        put(printer, "", field(printer, VIEW_PID));
        put(printer, "", text_of("]"));
    }
    end_cell(printer, STYLE_PLACE);
    bool is_named = field(printer, VIEW_THREAD).size > 0;
    table_add(printer->table, STYLE_FAINT, field(printer, is_named ? VIEW_THREAD : VIEW_TID));
}

static void add_row(struct printer *printer, struct text json)
{
    event_view_read(&printer->view, json);
    bool is_loss = field_is(printer, VIEW_KIND, "loss");
    bool is_unfinished = field_is(printer, VIEW_UNFINISHED, "true");
    bool is_usual = !is_loss && !is_unfinished;
    enum style unusual = is_loss ? STYLE_ALARM : STYLE_NOTABLE;

    put_time(printer);
    end_cell(printer, STYLE_FAINT);
    add_place(printer);
    put(printer, "", is_loss ? text_of("LOSS") : field(printer, VIEW_KIND));
    end_cell(printer, is_usual ? STYLE_PLAIN : unusual);
    put(printer, "", field(printer, VIEW_CATEGORY));
    put(printer, "/", field(printer, VIEW_NAME));
    end_cell(printer, is_usual ? STYLE_BOLD : unusual);
    put_amount(printer);
    end_cell(printer, is_usual ? STYLE_NUMBER : unusual);
    put(printer, "", text_of(is_unfinished ? "UNFINISHED" : ""));
    put(printer, " ", field(printer, VIEW_ATTRS));
    put_titled(printer, "trace=", VIEW_TRACE);
    put_titled(printer, "in ", VIEW_STACK);
    end_cell(printer, is_usual ? STYLE_PLAIN : unusual);
}

static void print_warnings(struct printer *printer, const GPtrArray *warnings)
{
    for (guint i = 0; i < warnings->len; i++) {
        if (g_hash_table_size(printer->warnings) >= WARNINGS_REMEMBERED) {
            g_hash_table_remove_all(printer->warnings);
        }
        if (g_hash_table_add(printer->warnings, g_strdup(warnings->pdata[i]))) {
            output_note("warning: %s", (const char *)warnings->pdata[i]);
        }
    }
}

enum output_result printer_print(struct printer *printer, const struct answer *answer,
                                 struct error *err)
{
    print_warnings(printer, answer->warnings);
    g_string_truncate(printer->out, 0);
    for (guint i = 0; i < answer->events->len; i++) {
        struct text event = g_array_index(answer->events, struct text, i);
        if (printer->table == NULL) {
            g_string_append_len(printer->out, event.data, (gssize)event.size);
            g_string_append_c(printer->out, '\n');
        } else {
            add_row(printer, event);
        }
    }
    if (printer->table != NULL) {
        table_render(printer->table, printer->out);
    }
    return output_write(printer->out, err);
}
