#include "server/timeline/columns.h"

#include "common/base/json.h"

#include <inttypes.h>

enum column {
    COLUMN_AT,
    COLUMN_DUR,
    COLUMN_COUNT,
    COLUMN_NAME,
    COLUMN_DEPTH,
    COLUMN_MIN,
    COLUMN_MAX,
    COLUMN_LAST,
    COLUMN_LOST,
    COLUMNS,
};

static bool has_column(enum track_kind kind, enum column column)
{
    switch (column) {
    case COLUMN_AT:
    case COLUMN_COUNT:
        return true;
    case COLUMN_DUR:
        return track_kind_nests(kind) || kind == TRACK_WAIT || kind == TRACK_ACTIVITY ||
               kind == TRACK_UNFINISHED;
    case COLUMN_NAME:
        return track_kind_has_names(kind);
    case COLUMN_DEPTH:
        return track_kind_nests(kind);
    case COLUMN_LOST:
        return kind == TRACK_LOSS;
    default:
        return kind == TRACK_COUNTER;
    }
}

/* Two times may be further apart than 64 signed bits hold. */
static void append_difference(GString *out, int64_t time_ns, int64_t from_ns)
{
    int64_t at_ns = 0;
    if (!__builtin_sub_overflow(time_ns, from_ns, &at_ns)) {
        json_append_int(out, at_ns);
    } else if (time_ns > from_ns) {
        g_string_append_printf(out, "%" PRIu64, (uint64_t)time_ns - (uint64_t)from_ns);
    } else {
        g_string_append_printf(out, "-%" PRIu64, (uint64_t)from_ns - (uint64_t)time_ns);
    }
}

/* 2 and 2.0 are written alike, so that it does not matter which came first. */
static void append_figure(GString *out, const struct valued_item *pixel, enum column column)
{
    long double figure = column == COLUMN_MIN   ? pixel->least
                         : column == COLUMN_MAX ? pixel->greatest
                                                : pixel->last;
    if (!pixel->has_figures) {
        g_string_append(out, "null");
    } else if (figure >= INT64_MIN && figure <= INT64_MAX && figure == (int64_t)figure) {
        json_append_int(out, (int64_t)figure);
    } else {
        json_append_double(out, (double)figure);
    }
}

static uint32_t list_name(struct name_list *list, struct caption *caption)
{
    if (caption->index == CAPTION_UNLISTED) {
        caption->index = intern_get(&list->names, caption->name, list->arena);
    }
    return caption->index;
}

static void append_entry(GString *out, enum column column, struct placed_item placed,
                         int64_t from_ns, struct name_list *list)
{
    const struct item *item = placed.item;
    switch (column) {
    case COLUMN_AT:
        append_difference(out, item->time_ns, from_ns);
        break;
    case COLUMN_DUR:
        json_append_int(out, item->dur_ns);
        break;
    case COLUMN_COUNT:
        json_append_int(out, (int64_t)item->count);
        break;
    case COLUMN_NAME:
        json_append_int(out, list_name(list, item->caption));
        break;
    case COLUMN_DEPTH:
        json_append_int(out, placed.depth);
        break;
    case COLUMN_LOST:
        json_append_int(out, (int64_t)((const struct valued_item *)item)->lost);
        break;
    default:
        append_figure(out, (const struct valued_item *)item, column);
        break;
    }
}

static void append_unfinished(GString *out, const GArray *items)
{
    g_string_append(out, ",\"unfinished\":[");
    const char *comma = "";
    for (guint i = 0; i < items->len; i++) {
        if (g_array_index(items, struct placed_item, i).item->caption->is_unfinished) {
            g_string_append(out, comma);
            json_append_int(out, i);
            comma = ",";
        }
    }
    g_string_append_c(out, ']');
}

void columns_append(GString *out, const struct track *track, const GArray *items,
                    struct name_list *list)
{
    static const char *const names[COLUMNS] = {"at",  "dur", "count", "name", "depth",
                                               "min", "max", "last",  "lost"};
    int64_t from_ns = track->supplies->scale->from_ns;
    for (enum column column = COLUMN_AT; column < COLUMNS; column++) {
        if (!has_column(track->kind, column)) {
            continue;
        }
        g_string_append_printf(out, ",\"%s\":[", names[column]);
        for (guint i = 0; i < items->len; i++) {
            if (i > 0) {
                g_string_append_c(out, ',');
            }
            append_entry(out, column, g_array_index(items, struct placed_item, i), from_ns, list);
        }
        g_string_append_c(out, ']');
    }
    if (track_kind_nests(track->kind)) {
        append_unfinished(out, items);
    }
}
