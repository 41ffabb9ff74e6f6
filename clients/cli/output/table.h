/* Text in aligned columns. A column only ever widens, so a stream of rows settles down. */
#ifndef CLIENTS_CLI_OUTPUT_TABLE_H
#define CLIENTS_CLI_OUTPUT_TABLE_H

#include "common/base/text.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_BOLD,
    STYLE_GOOD,
    STYLE_NOTABLE,
    STYLE_ALARM,
    STYLE_PLACE,
    STYLE_NUMBER,
};

struct table_column {
    const char *title;
    bool is_numeric;    /* Aligned to the right. */
    size_t columns_max; /* A wider cell pushes its own row aside instead of all; 0 is no limit. */
};

struct table;

/* `columns` must outlive it. A column that has only had empty cells takes no room. */
struct table *table_new(const struct table_column *columns, size_t count, bool with_colour);
/* Accepts NULL. */
void table_free(struct table *table);

/* Each adds the next cell, row by row. The text is copied and escaped. */
void table_add(struct table *table, enum style style, struct text text);
void table_addf(struct table *table, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void table_add_titles(struct table *table);
/* Between rows: a line that is outside the columns. */
void table_add_line(struct table *table, enum style style, struct text text);

/* Appends the rows added since the last call. */
void table_render(struct table *table, GString *out);

#endif
