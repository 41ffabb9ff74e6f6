/* It draws at once, in the hope that all lanes and titles fit. If they do not, that soon shows as a
 * rule; then a census chooses among them, and it draws again. */
#include "server/timeline/route.h"

#include "common/base/timestamp.h"
#include "server/query/parameters.h"
#include "server/query/walk.h"
#include "server/timeline/canvas.h"
#include "server/timeline/census.h"
#include "server/timeline/render.h"

#include <inttypes.h>

enum {
    WIDTH_DEFAULT = 1000,
    WIDTH_MAX = 8192,
    LIMIT_DEFAULT = 200,
    LIMIT_MAX = 2000,
};

struct timeline {
    struct query query;
    struct scale scale;
    enum lane_level level;
    size_t limit;

    /* For the worker. */
    struct legend legend;
    struct canvas *canvases[WORKERS_LANES_MAX];
};

static bool parse_level(const char *text, enum lane_level *level, struct error *err)
{
    static const char *const names[LANE_LEVELS] = {"thread", "process", "host"};
    for (*level = LANE_THREAD; *level < LANE_LEVELS; (*level)++) {
        if (text == NULL || g_ascii_strcasecmp(text, names[*level]) == 0) {
            return true;
        }
    }
    return error_set(err, ERROR_INVALID, "by is '%.100s'; it must be thread, process or host",
                     text);
}

static bool parse(struct query *query, const struct http_conn *conn, struct error *err)
{
    struct timeline *timeline = (struct timeline *)query;
    timeline->scale.has_from = http_parameter(conn, "from") != NULL;
    timeline->scale.has_to = http_parameter(conn, "to") != NULL;
    timeline->scale.width = WIDTH_DEFAULT;
    timeline->limit = LIMIT_DEFAULT;
    query->memory_advice = "or lower `width` or `limit`";
    return parameter_count(conn, "width", WIDTH_MAX, &timeline->scale.width, err) &&
           parse_level(http_parameter(conn, "by"), &timeline->level, err) &&
           parameter_limit(conn, LIMIT_MAX, &timeline->limit, err);
}

static struct canvas *canvas_of(struct timeline *timeline, size_t worker)
{
    if (timeline->canvases[worker] == NULL) {
        timeline->canvases[worker] =
            canvas_new(&timeline->query, &timeline->legend, &timeline->scale);
    }
    return timeline->canvases[worker];
}

static void free_canvases(struct timeline *timeline, void (*free_one)(struct canvas *canvas))
{
    for (size_t worker = 0; worker < WORKERS_LANES_MAX; worker++) {
        g_clear_pointer(&timeline->canvases[worker], free_one);
    }
}

static bool visit(void *context, size_t worker, const struct selection *selection,
                  struct error *err)
{
    struct timeline *timeline = context;
    return canvas_draw(canvas_of(timeline, worker), selection, err) &&
           (!legend_needs_census(&timeline->legend) ||
            error_set(err, ERROR_LIMIT, "there are more lanes or titles than can be drawn"));
}

/* Leaves the whole on the first canvas. */
static bool draw_once(struct timeline *timeline, struct bench *bench, struct error *err)
{
    struct visitor visitor = {timeline, canvas_parts(timeline->level), visit, .overlaps = true};
    timeline->query.lost = 0;
    bool done = walk_events(&timeline->query, bench, &visitor, err);
    for (size_t worker = 1; done && worker < WORKERS_LANES_MAX; worker++) {
        struct canvas *part = timeline->canvases[worker];
        done = part == NULL || canvas_merge(canvas_of(timeline, 0), part, err);
    }
    return done;
}

/* Each worker has a copy of the lanes, so what several have no room for may fit with one. */
static bool draw(struct timeline *timeline, struct bench *bench, struct error *err)
{
    if (draw_once(timeline, bench, err)) {
        return true;
    }
    if (err->code != ERROR_LIMIT || timeline->query.works_alone ||
        legend_needs_census(&timeline->legend)) {
        return false;
    }
    timeline->query.works_alone = true;
    free_canvases(timeline, canvas_discard);
    return draw_once(timeline, bench, err);
}

static bool draw_what_fits(struct timeline *timeline, struct bench *bench, struct error *err)
{
    bool done = draw(timeline, bench, err);
    if (!legend_needs_census(&timeline->legend)) {
        return done;
    }
    free_canvases(timeline, canvas_discard);
    return census_take(&timeline->legend, &timeline->query, bench, err) &&
           draw(timeline, bench, err);
}

static bool append_answer(struct timeline *timeline, bool has_range, GString *out,
                          struct error *err)
{
    const struct scale *scale = &timeline->scale;
    struct canvas *canvas = canvas_of(timeline, 0);
    if (has_range) {
        g_string_append_printf(out, "\"from\":\"%s\",\"to\":\"%s\",",
                               timestamp_format(scale->from_ns).text,
                               timestamp_format(scale->to_ns).text);
    }
    g_string_append_printf(out, "\"pixel\":%" PRIu64 ",\"events\":%" PRIu64, scale->pixel_ns,
                           canvas_events(canvas));
    return render_lanes(&timeline->query, &timeline->legend, canvas_tracks(canvas), out, err);
}

static bool answer(struct query *query, struct bench *bench, GString *out, struct error *err)
{
    struct timeline *timeline = (struct timeline *)query;
    walk_look_back(query, bench);
    if (!scale_fit(&timeline->scale, query, bench, err)) {
        return false;
    }
    bool has_range = timeline->scale.has_from && timeline->scale.has_to;
    legend_init(&timeline->legend, query, timeline->level, timeline->limit);
    bool done = (!has_range || draw_what_fits(timeline, bench, err)) &&
                append_answer(timeline, has_range, out, err);
    free_canvases(timeline, canvas_free);
    legend_release(&timeline->legend);
    return done;
}

bool timeline_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct query_kind kind = {sizeof(struct timeline), parse, answer, NULL, NULL};
    return query_open(context, &kind, conn, err);
}
