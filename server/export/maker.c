#include "server/export/maker.h"

#include "common/base/clock.h"
#include "common/formats/chrome/stacks.h"
#include "server/query/query.h"

/* Queries wait for the same workers. */
#define TURN_NS (20 * NS_PER_MS)

/* The survey starts second, so it sees all that will be written. */
static void start_sweeps(struct maker *maker, struct bench *bench)
{
    enum sweep_reach reach = maker->format->is_timeline ? SWEEP_OVERLAPPING : SWEEP_STARTING;
    if (!store_catch_up(bench->store, &maker->err)) {
        maker->stage = MAKER_FAILED;
        return;
    }
    maker->earliest_ns = INT64_MAX;
    if (maker->format->is_timeline) {
        filter_study_samples(maker->filter, NULL);
    }
    maker->sweep =
        sweep_new(bench, maker->filter, maker->range, reach, &maker->outline, &maker->err);
    if (maker->sweep == NULL) {
        maker->stage = MAKER_FAILED;
        return;
    }
    maker->survey = sweep_new(bench, maker->filter, maker->range, reach, NULL, &maker->err);
}

static void open_file(struct maker *maker, GString *out)
{
    g_clear_pointer(&maker->survey, sweep_free);
    maker->warnings = g_ptr_array_new_with_free_func(g_free);
    warn_if_reversed(maker->range, maker->warnings);
    filter_add_warnings(maker->filter, maker->warnings);
    g_autoptr(GString) profilers = g_string_new(NULL);
    if (maker->reports != NULL && !reports_are_empty(maker->reports)) {
        reports_describe(maker->reports, NULL, REPORTS_TROUBLED, maker->warnings);
        reports_append_json(maker->reports, profilers);
    }
    g_clear_pointer(&maker->reports, reports_free);
    struct file_preface preface = {
        .with_frames = maker->with_frames,
        .origin_ns = maker->surveyed > 0 ? maker->earliest_ns : 0,
        .lost = maker->outline.lost,
        .warnings = maker->warnings,
        .has_spans = maker->has_spans,
        .has_samples = maker->has_samples,
        .profilers = profilers->len > 0 ? profilers->str : NULL,
    };
    maker->writer = maker->format->open(&preface, out);
    maker->stage = MAKER_WRITING;
}

static void end_file(struct maker *maker, GString *out)
{
    if (maker->format->finish != NULL) {
        maker->format->finish(maker->writer, out);
    }
    g_string_append(out, maker->format->ending);
    maker->stage = MAKER_ENDED;
}

/* A timeline needs its earliest time, and a regex may draw a warning at any event. Otherwise the
 * first batch usually settles that there is nothing to warn of. */
static bool has_seen_enough(const struct maker *maker)
{
    return !maker->format->is_timeline && !maker->may_have_regex && maker->surveyed > 0 &&
           filter_has_met_all_fields(maker->filter);
}

static void note_rows(struct maker *maker, const struct sweep_rows *rows)
{
    for (uint32_t i = 0; i < rows->count; i++) {
        const struct batch *batch = rows->batch;
        uint64_t type = batch->columns[BATCH_TYPE][rows->rows[i]];
        int64_t time_ns = (int64_t)batch->columns[BATCH_TIME][rows->rows[i]];
        maker->earliest_ns = MIN(maker->earliest_ns, time_ns);
        maker->has_spans |= (enum event_kind)batch->dictionary->types[type]->kind == EVENT_SPAN;
        maker->has_samples = maker->has_samples || chrome_stacks_takes(batch, type);
    }
    maker->surveyed += rows->count;
}

static void survey_reports(struct maker *maker, struct bench *bench)
{
    maker->sources = reports_sources();
    maker->reports = reports_new(maker->filter, maker->range);
    sweep_free(maker->survey);
    maker->survey = sweep_new(bench, maker->sources, reports_window(maker->range), SWEEP_STARTING,
                              NULL, &maker->err);
}

static void survey_batch(struct maker *maker, struct bench *bench, GString *out)
{
    struct sweep_rows rows;
    enum sweep_step step = sweep_next(maker->survey, bench, &rows, &maker->err);
    if (step == SWEEP_FAILED) {
        maker->stage = MAKER_FAILED;
    } else if (step == SWEEP_END && maker->format->is_timeline && maker->reports == NULL) {
        survey_reports(maker, bench);
    } else if (step == SWEEP_END) {
        maker->outline.events_most = MIN(maker->outline.events_most, maker->surveyed);
        open_file(maker, out);
        if (maker->surveyed == 0) {
            end_file(maker, out);
        }
    } else if (maker->reports != NULL) {
        reports_add(maker->reports, rows.batch, rows.rows, rows.count);
    } else {
        note_rows(maker, &rows);
        if (has_seen_enough(maker)) {
            open_file(maker, out);
        }
    }
}

static void write_batch(struct maker *maker, struct bench *bench, GString *out)
{
    struct sweep_rows rows;
    enum sweep_step step = sweep_next(maker->sweep, bench, &rows, &maker->err);
    if (step == SWEEP_FAILED) {
        maker->stage = MAKER_FAILED;
    } else if (step == SWEEP_END) {
        end_file(maker, out);
    } else if (rows.count > 0) {
        maker->format->begin(maker->writer, rows.batch);
        uint32_t done = 0;
        for (; done < rows.count && out->len < MAKER_CHUNK_BYTES; done++) {
            maker->format->append(maker->writer, rows.rows[done], out);
        }
        if (done < rows.count) {
            sweep_put_back(maker->sweep, rows.rows[done]);
        }
    }
}

void maker_work(struct maker *maker, struct bench *bench, GString *out)
{
    int64_t deadline_ns = clock_steady_ns() + TURN_NS;
    if (maker->sweep == NULL) {
        start_sweeps(maker, bench);
    }
    while (maker->stage == MAKER_SURVEYING && clock_steady_ns() < deadline_ns) {
        survey_batch(maker, bench, out);
    }
    while (maker->stage == MAKER_WRITING && out->len < MAKER_CHUNK_BYTES &&
           clock_steady_ns() < deadline_ns) {
        write_batch(maker, bench, out);
    }
}

void maker_clear(struct maker *maker)
{
    sweep_free(maker->survey);
    sweep_free(maker->sweep);
    reports_free(maker->reports);
    filter_free(maker->sources);
    filter_free(maker->filter);
    g_clear_pointer(&maker->writer, maker->format->release);
    g_clear_pointer(&maker->warnings, g_ptr_array_unref);
}
