#include "clients/cli/output/table.h"

#include "clients/cli/output/output.h"

#include <stdarg.h>

enum {
    GAP_COLUMNS = 2
};

struct cell {
    size_t offset; /* In table->text. */
    size_t size;
    size_t columns;
    enum style style;
    bool is_line;
};

struct table {
    const struct table_column *columns;
    size_t count;
    bool with_colour;
    size_t *widths;
    size_t next_column;
    GArray *cells;
    GString *text;
};

static const char *const style_codes[] = {
    [STYLE_FAINT] = "\033[2m",    [STYLE_BOLD] = "\033[1m",     [STYLE_GOOD] = "\033[32m",
    [STYLE_NOTABLE] = "\033[33m", [STYLE_ALARM] = "\033[1;31m", [STYLE_PLACE] = "\033[36m",
    [STYLE_NUMBER] = "\033[35m",
};

struct table *table_new(const struct table_column *columns, size_t count, bool with_colour)
{
    struct table *table = g_new0(struct table, 1);
    table->columns = columns;
    table->count = count;
    table->with_colour = with_colour;
    table->widths = g_new0(size_t, count);
    table->cells = g_array_new(false, false, sizeof(struct cell));
    table->text = g_string_new(NULL);
    return table;
}

void table_free(struct table *table)
{
    if (table == NULL) {
        return;
    }
    g_free(table->widths);
    g_array_unref(table->cells);
    g_string_free(table->text, true);
    g_free(table);
}

static bool is_plain_ascii(struct text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!g_ascii_isprint(text.data[i])) {
            return false;
        }
    }
    return true;
}

static struct cell store(struct table *table, enum style style, struct text text)
{
    struct cell cell = {table->text->len, text.size, text.size, style, false};
    if (is_plain_ascii(text)) {
        g_string_append_len(table->text, text.data, (gssize)text.size);
        return cell;
    }
    text_append_printable(table->text, text);
    cell.size = table->text->len - cell.offset;
    cell.columns = output_columns((struct text){table->text->str + cell.offset, cell.size});
    return cell;
}

void table_add(struct table *table, enum style style, struct text text)
{
    struct cell cell = store(table, style, text);
    g_array_append_val(table->cells, cell);
    size_t column = table->next_column;
    size_t limit = table->columns[column].columns_max;
    if (limit == 0 || cell.columns <= limit) {
        table->widths[column] = MAX(table->widths[column], cell.columns);
    }
    table->next_column = (column + 1) % table->count;
}

void table_addf(struct table *table, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    table_add(table, style, text_of(text));
}

void table_add_titles(struct table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        table_add(table, STYLE_BOLD, text_of(table->columns[i].title));
    }
}

void table_add_line(struct table *table, enum style style, struct text text)
{
    struct cell cell = store(table, style, text);
    cell.is_line = true;
    g_array_append_val(table->cells, cell);
}

static void append_cell(const struct table *table, const struct cell *cell, GString *out)
{
    bool styled = table->with_colour && cell->style != STYLE_PLAIN;
    if (styled) {
        g_string_append(out, style_codes[cell->style]);
    }
    g_string_append_len(out, table->text->str + cell->offset, (gssize)cell->size);
    if (styled) {
        g_string_append(out, "\033[0m");
    }
}

/* Pads in front of cells only, so no line ends in spaces and a pushed row finds its way back. */
static void append_row(const struct table *table, const struct cell *cells, GString *out)
{
    size_t at = 0;
    size_t column_start = 0;
    for (size_t i = 0; i < table->count; i++) {
        size_t width = table->widths[i];
        if (cells[i].size > 0) {
            bool to_right = table->columns[i].is_numeric && cells[i].columns < width;
            size_t start = column_start + (to_right ? width - cells[i].columns : 0);
            start = at > 0 ? MAX(start, at + GAP_COLUMNS) : start;
            for (; at < start; at++) {
                g_string_append_c(out, ' ');
            }
            append_cell(table, &cells[i], out);
            at += cells[i].columns;
        }
        column_start += width > 0 ? width + GAP_COLUMNS : 0;
    }
}

void table_render(struct table *table, GString *out)
{
    g_assert(table->next_column == 0);
    for (size_t i = 0; i < table->cells->len;) {
        const struct cell *cells = &g_array_index(table->cells, struct cell, i);
        if (cells->is_line) {
            append_cell(table, cells, out);
            i++;
        } else {
            append_row(table, cells, out);
            i += table->count;
        }
        g_string_append_c(out, '\n');
    }
    g_array_set_size(table->cells, 0);
    g_string_truncate(table->text, 0);
}
