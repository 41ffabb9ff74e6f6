#include "server/query/clip.h"

struct clipper {
    struct batch batch;
    uint64_t times[BATCH_EVENTS_MAX];
    uint64_t durs[BATCH_EVENTS_MAX];
    uint64_t values[BATCH_EVENTS_MAX];
};

struct clipper *clipper_new(void)
{
    return g_new(struct clipper, 1);
}

static void copy_column(struct batch *batch, enum batch_column column, uint64_t *copy)
{
    memcpy(copy, batch->columns[column], batch->count * sizeof *copy);
    batch->columns[column] = copy;
}

static uint64_t scale_value(enum value_type type, uint64_t bits, int64_t part_ns, int64_t whole_ns)
{
    struct value value = {.bits = bits};
    if (type == VALUE_INT) {
        value.integer = (int64_t)((__int128)value.integer * part_ns / whole_ns);
    } else if (type == VALUE_DOUBLE) {
        value.real *= (double)part_ns / (double)whole_ns;
    }
    return value.bits;
}

static void cut_row(struct clipper *clipper, uint32_t row, struct time_range range)
{
    const struct batch *batch = &clipper->batch;
    const Tailrace__Dictionary__Type *type =
        batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
    int64_t dur_ns = type->has_dur ? (int64_t)clipper->durs[row] : 0;
    int64_t start_ns = MAX((int64_t)clipper->times[row], range.from_ns);
    __int128 end_ns = (__int128)(int64_t)clipper->times[row] + dur_ns;
    if (range.to_ns != INT64_MAX) {
        end_ns = MIN(end_ns, range.to_ns);
    }
    int64_t part_ns = (int64_t)(end_ns - start_ns);
    if (dur_ns == 0 || part_ns == dur_ns) {
        return;
    }
    clipper->times[row] = (uint64_t)start_ns;
    clipper->durs[row] = (uint64_t)part_ns;
    if ((enum event_kind)type->kind == EVENT_SAMPLE) {
        clipper->values[row] =
            scale_value((enum value_type)type->value, clipper->values[row], part_ns, dur_ns);
    }
}

void clipper_cut(struct clipper *clipper, struct selection *selection, struct time_range range)
{
    clipper->batch = *selection->batch;
    selection->batch = &clipper->batch;
    copy_column(&clipper->batch, BATCH_TIME, clipper->times);
    copy_column(&clipper->batch, BATCH_DUR, clipper->durs);
    copy_column(&clipper->batch, BATCH_VALUE, clipper->values);
    for (uint32_t i = 0; i < selection->count; i++) {
        cut_row(clipper, selection->rows[i], range);
    }
}
