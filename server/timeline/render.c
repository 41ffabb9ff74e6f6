#include "server/timeline/render.h"

#include "common/base/json.h"
#include "server/query/groups.h"
#include "server/timeline/columns.h"

struct rendering {
    struct query *query;
    const struct legend *legend;
    GString *out;
    uint32_t *lane_of_slot;
    GArray *items;
    struct name_list list;
};

static int compare_tracks(const void *left, const void *right, void *context)
{
    const struct rendering *rendering = context;
    const struct track *a = *(struct track *const *)left;
    const struct track *b = *(struct track *const *)right;
    if (a->slot != b->slot) {
        return legend_compare_lanes(rendering->legend, rendering->lane_of_slot[a->slot],
                                    rendering->lane_of_slot[b->slot]);
    }
    return a->kind != b->kind ? ORDER_OF(a->kind, b->kind)
                              : legend_compare_texts(rendering->legend, a->title, b->title);
}

/* These two put their comma after the member, and append nothing if it does not apply. */
static void append_text(GString *out, const char *member, struct text text)
{
    if (text.size > 0) {
        g_string_append_printf(out, "\"%s\":", member);
        json_append_string(out, text);
        g_string_append_c(out, ',');
    }
}

static void append_number(GString *out, const char *member, bool applies, int64_t number)
{
    if (applies) {
        g_string_append_printf(out, "\"%s\":", member);
        json_append_int(out, number);
        g_string_append_c(out, ',');
    }
}

static void append_place(GString *out, const struct legend *legend, const struct lane *lane)
{
    const struct lane_place *place = &lane->place;
    append_text(out, "host", legend_text(legend, place->host));
    append_text(out, "service", legend_text(legend, place->service));
    append_number(out, "pid", place->has_pid, place->pid);
    append_number(out, "tid", place->has_tid, place->tid);
    append_text(out, "thread", legend_text(legend, place->thread));
    append_number(out, "threads", legend->level > LANE_THREAD, lane->parts[LANE_THREAD]);
    append_number(out, "processes", legend->level > LANE_PROCESS, lane->parts[LANE_PROCESS]);
}

/* Returns how many events it has. */
static uint64_t append_track(struct rendering *rendering, struct track *track)
{
    static const char *const kinds[TRACK_KINDS] = {"span",       "wait",    "mark",  "sample",
                                                   "async",      "counter", "other", "activity",
                                                   "unfinished", "loss"};
    GString *out = rendering->out;
    g_string_append_printf(out, "{\"kind\":\"%s\"", kinds[track->kind]);
    if (track_kind_has_title(track->kind)) {
        g_string_append(out, ",\"title\":");
        json_append_string(
            out, text_cut(legend_text(rendering->legend, track->title), CAPTION_BYTES_MAX));
    }
    if (track->unit != 0) {
        g_string_append(out, ",\"unit\":");
        json_append_string(
            out, text_cut(legend_text(rendering->legend, track->unit), CAPTION_BYTES_MAX));
    }
    layout_track(track, rendering->items);
    columns_append(out, track, rendering->items, &rendering->list);
    g_string_append_c(out, '}');
    uint64_t events = 0;
    for (guint i = 0; i < rendering->items->len; i++) {
        events += g_array_index(rendering->items, struct placed_item, i).item->count;
    }
    return events;
}

static bool append_lane(struct rendering *rendering, struct track **tracks, size_t count,
                        struct error *err)
{
    const struct legend *legend = rendering->legend;
    GString *out = rendering->out;
    g_string_append_c(out, '{');
    append_place(out, legend, legend_lane(legend, rendering->lane_of_slot[tracks[0]->slot]));
    g_string_append(out, "\"tracks\":[");
    uint64_t events = 0;
    for (size_t i = 0; i < count; i++) {
        g_string_append(out, i > 0 ? "," : "");
        uint64_t drawn = append_track(rendering, tracks[i]);
        events += legend->level == LANE_THREAD || tracks[i]->kind == TRACK_ACTIVITY ? drawn : 0;
        if (!groups_check_answer(out, err) || !query_goes_on(rendering->query, err) ||
            !allowance_check(tracks[i]->supplies->allowance, err)) {
            return false;
        }
    }
    g_string_append(out, "],\"events\":");
    json_append_int(out, (int64_t)events);
    g_string_append_c(out, '}');
    return true;
}

static bool append_lanes(struct rendering *rendering, GPtrArray *sorted, struct error *err)
{
    struct track **tracks = (struct track **)sorted->pdata;
    size_t lanes = 0;
    g_string_append(rendering->out, ",\"lanes\":[");
    for (size_t first = 0, end = 0; first < sorted->len; first = end) {
        while (end < sorted->len && tracks[end]->slot == tracks[first]->slot) {
            end++;
        }
        g_string_append(rendering->out, lanes++ > 0 ? "," : "");
        if (!append_lane(rendering, tracks + first, end - first, err)) {
            return false;
        }
    }
    groups_end_list(rendering->out, rendering->legend->lanes->len, lanes);
    return true;
}

static bool append_names(GString *out, const struct intern *names, struct error *err)
{
    g_string_append(out, ",\"names\":[");
    for (uint32_t i = 0; i < names->count; i++) {
        g_string_append(out, i > 0 ? "," : "");
        json_append_string(out, names->entries[i]);
        if (!groups_check_answer(out, err)) {
            return false;
        }
    }
    g_string_append_c(out, ']');
    return true;
}

bool render_lanes(struct query *query, const struct legend *legend, GPtrArray *tracks, GString *out,
                  struct error *err)
{
    g_autofree uint32_t *lane_of_slot = g_new(uint32_t, legend->limit);
    for (uint32_t lane = 0; lane < legend->lanes->len; lane++) {
        uint32_t slot = legend_lane(legend, lane)->slot;
        if (slot < legend->limit) {
            lane_of_slot[slot] = lane;
        }
    }
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct placed_item));
    struct rendering rendering = {
        query, legend, out, lane_of_slot, items, {.arena = arena_new(SIZE_MAX)},
    };
    g_ptr_array_sort_with_data(tracks, compare_tracks, &rendering);
    bool done =
        append_lanes(&rendering, tracks, err) && append_names(out, &rendering.list.names, err);
    intern_release(&rendering.list.names);
    arena_free(rendering.list.arena);
    return done;
}
