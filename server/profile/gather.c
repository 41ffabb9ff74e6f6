#include "server/profile/gather.h"

#include "common/base/json.h"
#include "server/profile/readings.h"
#include "server/query/groups.h"
#include "server/query/walk.h"

#include <inttypes.h>
#include <pthread.h>

enum {
    TYPES_NAMED_MAX = 12
};

/* Samples. */

/* Lane 0 adds to the whole profile, and the others to one of their own. */
struct stacking {
    struct gathering *gathering;
    enum profile_side side;
    struct readings *readings; /* NULL unless the type's samples are such. */
    struct {
        struct profile *profile;
        struct stacker *stacker;
        size_t charged_bytes;
    } lanes[WORKERS_LANES_MAX];
};

static bool charge_profile(struct gathering *gathering, struct error *err)
{
    return query_charge(gathering->query, &gathering->charged_bytes,
                        profile_bytes(gathering->profile), err);
}

static bool charge_lane(struct stacking *stacking, size_t lane, struct error *err)
{
    __auto_type own = &stacking->lanes[lane];
    size_t bytes = stacker_bytes(own->stacker) + (lane > 0 ? profile_bytes(own->profile) : 0);
    return query_charge(stacking->gathering->query, &own->charged_bytes, bytes, err) &&
           (lane > 0 || charge_profile(stacking->gathering, err));
}

static bool visit_samples(void *context, size_t lane, const struct selection *selection,
                          struct error *err)
{
    struct stacking *stacking = context;
    struct gathering *gathering = stacking->gathering;
    __auto_type own = &stacking->lanes[lane];
    if (own->stacker == NULL) {
        own->profile = lane > 0 ? profile_new(gathering->profile->has_frames) : NULL;
        own->stacker = stacker_new(lane > 0 ? own->profile : gathering->profile, stacking->side,
                                   gathering->type);
    }
    struct selection counted = *selection;
    if (stacking->readings != NULL) {
        readings_keep_latest(stacking->readings, &counted);
    }
    stacker_add(own->stacker, &counted);
    return charge_lane(stacking, lane, err);
}

/* Task n is the stacker of lane n, whichever lane does it. */
static bool settle(void *context, size_t task, size_t lane G_GNUC_UNUSED,
                   struct bench *bench G_GNUC_UNUSED, struct error *err)
{
    struct stacking *stacking = context;
    if (stacking->lanes[task].stacker == NULL) {
        return true;
    }
    stacker_settle(stacking->lanes[task].stacker);
    return charge_lane(stacking, task, err);
}

static bool gather_samples(struct gathering *gathering, enum profile_side which, struct side *side,
                           struct error *err)
{
    struct stacking stacking = {.gathering = gathering, .side = which};
    struct visitor visitor = {&stacking, stacker_parts(gathering->profile), .visit = visit_samples,
                              .spreads_lanes = true, .follows_clip = true};
    if (profile_type_is_reading(text_of(gathering->type))) {
        visitor.parts.columns |= READINGS_COLUMNS;
        stacking.readings =
            readings_find(gathering->query, gathering->bench, gathering->type, side->filter, err);
        if (stacking.readings == NULL) {
            return false;
        }
    }
    bool done =
        walk_events(gathering->query, gathering->bench, &visitor, err) &&
        walk_tasks(gathering->query, gathering->bench, WORKERS_LANES_MAX, settle, &stacking, err);
    readings_free(stacking.readings);
    for (__auto_type lane = stacking.lanes; lane < stacking.lanes + WORKERS_LANES_MAX; lane++) {
        if (done && lane->stacker != NULL) {
            sample_facts_merge(&side->facts, stacker_facts(lane->stacker));
        }
        if (done && lane->profile != NULL) {
            profile_merge(gathering->profile, lane->profile);
        }
        stacker_free(lane->stacker);
        profile_free(lane->profile);
        query_refund(gathering->query, &lane->charged_bytes);
        done = done && charge_profile(gathering, err) && query_goes_on(gathering->query, err);
    }
    side->lost = gathering->query->lost;
    return done;
}

/* Reports. */

struct reporting {
    struct query *query;
    struct reports *reports;
    struct time_range window;
    size_t charged_bytes;
    pthread_mutex_t lock; /* They are too rare to be worth a copy for each lane. */
};

static bool visit_reports(void *context, size_t lane G_GNUC_UNUSED,
                          const struct selection *selection, struct error *err)
{
    struct reporting *reporting = context;
    pthread_mutex_lock(&reporting->lock);
    reports_add(reporting->reports, selection->batch, selection->rows, selection->count);
    bool fits = query_charge(reporting->query, &reporting->charged_bytes,
                             reports_bytes(reporting->reports), err);
    pthread_mutex_unlock(&reporting->lock);
    return fits;
}

static bool has_no_reports(void *context, const struct store_extent *extent)
{
    const struct reporting *reporting = context;
    return !extent->may_have_losses &&
           !time_range_meets(reporting->window, extent->first_ns, extent->last_ns);
}

static bool gather_reports(struct gathering *gathering, struct side *side, struct error *err)
{
    side->reports = reports_new(side->filter, side->range);
    struct time_range window = reports_window(side->range);
    struct reporting reporting = {gathering->query, side->reports, window, 0,
                                  PTHREAD_MUTEX_INITIALIZER};
    struct visitor visitor = {&reporting, *BATCH_PARTS_ALL, .visit = visit_reports,
                              .can_pass_by = has_no_reports};
    /* A loss that began in the range may be dated any time after it. */
    if (window.from_ns < window.to_ns) {
        window.to_ns = INT64_MAX;
    }
    struct filter *sources = reports_sources();
    query_aim(gathering->query, gathering->bench, sources, window);
    bool done = walk_events(gathering->query, gathering->bench, &visitor, err);
    query_aim(gathering->query, gathering->bench, side->filter, side->range);
    side->own_lost = reports_own_lost(side->reports, side->lost);
    filter_free(sources);
    pthread_mutex_destroy(&reporting.lock);
    return done;
}

/* Warnings. */

static bool has_type(const GArray *types, const char *type)
{
    g_autoptr(GString) json = g_string_new(NULL);
    json_append_string(json, text_of(type));
    for (guint i = 0; i < types->len; i++) {
        const char *listed = g_array_index(types, struct listed_group, i).key.data;
        if (g_ascii_strncasecmp(listed, json->str, json->len) == 0) {
            return true;
        }
    }
    return false;
}

static char *describe_emptiness(const char *type, const GArray *types)
{
    if (has_type(types, type)) {
        return g_strdup_printf("no %.100s samples match; the range has some, but the filter leaves "
                               "them all out",
                               type);
    }
    GString *sentence = g_string_new(NULL);
    g_string_printf(sentence, "no %.100s samples match; the range has %s", type,
                    types->len > 0 ? "samples of " : "no samples");
    for (guint i = 0; i < MIN(types->len, TYPES_NAMED_MAX); i++) {
        const char *json = g_array_index(types, struct listed_group, i).key.data;
        g_autofree char *name = g_utf8_make_valid(json, (gssize)strnlen(json, 100));
        g_string_append_printf(sentence, "%s%s", i > 0 ? ", " : "", name);
    }
    g_string_append(sentence, types->len > TYPES_NAMED_MAX ? " and more" : "");
    return g_string_free(sentence, FALSE);
}

static bool warn_of_emptiness(struct gathering *gathering, const struct side *side,
                              struct error *err)
{
    static const struct named_field name = {.field = FIELD_NAME};
    static const struct grouping by_name = {.by = &name, .by_count = 1};
    struct filter *samples = filter_parse("kind=sample", 0, NULL, err);
    struct groups groups = {0};
    query_aim(gathering->query, gathering->bench, samples, side->range);
    bool done = groups_find(&groups, gathering->query, gathering->bench, &by_name, err);
    if (done) {
        g_ptr_array_add(gathering->query->warnings,
                        describe_emptiness(gathering->type, groups.list));
    }
    query_aim(gathering->query, gathering->bench, side->filter, side->range);
    groups_clear(&groups);
    filter_free(samples);
    return done;
}

static bool warn(struct gathering *gathering, const struct side *side, struct error *err)
{
    GPtrArray *warnings = gathering->query->warnings;
    warn_if_reversed(side->range, warnings);
    if (side->facts.not_finite > 0) {
        g_ptr_array_add(warnings,
                        g_strdup_printf("samples whose value is NaN or infinite are left out: "
                                        "%" PRIu64,
                                        side->facts.not_finite));
    }
    g_autoptr(GPtrArray) unmet = g_ptr_array_new_with_free_func(g_free);
    filter_add_warnings(side->filter, unmet);
    g_ptr_array_extend_and_steal(warnings, g_steal_pointer(&unmet));
    reports_describe(side->reports, gathering->type, REPORTS_TROUBLED, warnings);
    return side->facts.type != NULL || warn_of_emptiness(gathering, side, err);
}

bool gather_side(struct gathering *gathering, enum profile_side which, struct side *side,
                 struct error *err)
{
    GPtrArray *warnings = gathering->query->warnings;
    guint first_warning = warnings->len;
    side->facts = SAMPLE_FACTS_NONE;
    filter_study_samples(side->filter, gathering->type);
    query_aim(gathering->query, gathering->bench, side->filter, side->range);
    bool done = gather_samples(gathering, which, side, err) &&
                gather_reports(gathering, side, err) && warn(gathering, side, err);
    for (guint i = first_warning; which == PROFILE_BASE && i < warnings->len; i++) {
        g_autofree char *warning = warnings->pdata[i];
        warnings->pdata[i] = g_strconcat("in the base, ", warning, NULL);
    }
    return done;
}

void side_clear(struct side *side)
{
    sample_facts_clear(&side->facts);
    g_clear_pointer(&side->reports, reports_free);
}
