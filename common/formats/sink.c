#include "common/formats/sink.h"

bool sink_skip(const struct event_sink *sink, const char *cause, uint64_t number)
{
    struct skips *skips = sink->skips;
    size_t index = 0;
    while (index < skips->cause_count && strcmp(skips->causes[index].cause, cause) != 0) {
        index++;
    }
    if (index == skips->cause_count) {
        g_assert(index < SKIP_CAUSES_MAX);
        skips->causes[skips->cause_count++] = (struct skip){cause, 0, number};
    }
    skips->causes[index].count++;
    skips->causes[index].first = MIN(skips->causes[index].first, number);
    skips->total++;
    return true;
}
