#include "common/formats/chrome/reader.h"

#include "common/formats/chrome/events.h"

/* September 2001. No machine has been up for so long, so a later `ts` counts from 1970. */
#define WALL_TIME_NS_MIN INT64_C(1000000000000000000)

enum {
    RUN_BYTES = 16 << 20
};

static __int128 choose_shift(const struct chrome_trace *trace, const struct read_options *options)
{
    if (options->has_at) {
        return (__int128)options->at_ns - trace->first_ns;
    }
    if (trace->has_origin && (trace->is_own || trace->last_ns < WALL_TIME_NS_MIN)) {
        return trace->origin_ns;
    }
    return trace->last_ns < WALL_TIME_NS_MIN ? (__int128)options->at_ns - trace->last_ns : 0;
}

static bool fits(__int128 ns)
{
    return ns >= INT64_MIN && ns <= INT64_MAX;
}

static bool place_in_time(const struct chrome_trace *trace, const struct read_options *options,
                          struct error *err)
{
    if (trace->first_ns > trace->last_ns) {
        return true;
    }
    __int128 shift_ns = choose_shift(trace, options);
    if (!fits(shift_ns) || !fits(shift_ns + trace->first_ns) || !fits(shift_ns + trace->last_ns) ||
        !fits((__int128)trace->last_ns - trace->first_ns)) {
        return error_set(err, ERROR_LIMIT,
                         "the times reach past the years 1677 to 2262; `ts` must be microseconds");
    }
    return chrome_make_events(trace, (int64_t)shift_ns, err);
}

bool chrome_read(struct source *source, const struct read_options *options,
                 const struct event_sink *sink, struct error *err)
{
    struct chrome_trace trace = {
        .sink = sink,
        .places = chrome_places_new(),
        .records = record_sorter_new(options->scratch, RUN_BYTES),
    };
    sink->skips->record = "entry";
    bool is_read = chrome_scan(source, &trace, err) && place_in_time(&trace, options, err);
    record_sorter_free(trace.records);
    chrome_places_free(trace.places);
    return is_read;
}
