/* Events that take no time: marks and counters. */
#include "clients/sdk/naming.h"

struct instant {
    enum pool_type type;
    uint8_t flags;
    uint64_t value;
    const tailrace_attr *attrs;
    size_t attr_count;
};

__attribute__((always_inline)) static inline void write_instant(struct naming *naming,
                                                                const struct instant *instant)
{
    struct lane *lane = naming_enter(naming);
    if (lane == NULL) {
        return;
    }
    struct pool_ids ids;
    const struct pool_record *around = lane_top_span(lane);
    bool is_traced =
        instant->type == POOL_MARK && fields_is_traced(around) && fields_get_ids(around, &ids);
    size_t room = pool_fixed_bytes(instant->type) + naming_bytes(naming);
    room += is_traced ? FIELDS_IDS_BYTES : 0;
    for (size_t i = 0; i < instant->attr_count; i++) {
        room += fields_attr_bytes(&instant->attrs[i]);
    }
    room = fields_least(room, POOL_RECORD_BYTES_MAX);

    struct pen *pen = lane_take_pen(lane, room);
    if (pen != NULL) {
        struct pool_record *record = pen_record(pen);
        naming_start_record(naming, record, instant->type, room);
        record->flags |= instant->flags;
        record->ticks = pool_ticks(lane->pool->clock);
        if (instant->type == POOL_COUNTER) {
            record->value = instant->value;
        }
        if (is_traced) {
            ids.parent = ids.id;
            ids.id = 0;
            fields_set_ids(record, &ids);
        }
        fields_add_attrs(record, room, instant->attrs, instant->attr_count);
        pen_publish(pen, record->bytes);
    }
    lane_leave(lane);
}

/* Apart, so that the fast path sets up no stack frame for it. */
__attribute__((noinline)) static void write_at_site(tailrace_site *site, enum pool_type type,
                                                    uint8_t flags, uint64_t value)
{
    write_instant(&(struct naming){.site = site},
                  &(struct instant){.type = type, .flags = flags, .value = value});
}

__attribute__((always_inline)) static inline void
write_fast(tailrace_site *site, enum pool_type type, uint8_t flags, uint64_t value)
{
    uint32_t id = site_id(site);
    size_t bytes = pool_fixed_bytes(type);
    struct lane *lane;
    if (__builtin_expect(id != 0 && lane_try_enter(&lane), 1)) {
        if (__builtin_expect(pen_used(&lane->pen) + bytes <= lane->fast_page_limit, 1)) {
            struct pool_record *record = pen_record(&lane->pen);
            fields_start(record, type, id);
            record->flags = flags;
            record->ticks = pool_counter_ticks();
            if (type == POOL_COUNTER) {
                record->value = value;
            }
            pen_publish(&lane->pen, bytes);
            lane_set_idle(lane);
            return;
        }
        lane_set_idle(lane);
    }
    write_at_site(site, type, flags, value);
}

void tailrace_site_mark(tailrace_site *site)
{
    write_fast(site, POOL_MARK, 0, 0);
}

void tailrace_site_counter_int(tailrace_site *site, int64_t value)
{
    write_fast(site, POOL_COUNTER, 0, (uint64_t)value);
}

void tailrace_site_counter_double(tailrace_site *site, double value)
{
    write_fast(site, POOL_COUNTER, POOL_FLAG_DOUBLE, tailrace_double(NULL, value).bits);
}

static struct instant mark_with(const tailrace_attr *attrs, size_t count)
{
    return (struct instant){.type = POOL_MARK, .attrs = attrs, .attr_count = attrs ? count : 0};
}

void tailrace_site_mark_attrs(tailrace_site *site, const tailrace_attr *attrs, size_t count)
{
    struct instant mark = mark_with(attrs, count);
    write_instant(&(struct naming){.site = site}, &mark);
}

static void write_named(const char *category, const char *name, const struct instant *instant)
{
    struct naming naming = naming_of(category, name);
    write_instant(&naming, instant);
}

void tailrace_mark_attrs(const char *category, const char *name, const tailrace_attr *attrs,
                         size_t count)
{
    struct instant mark = mark_with(attrs, count);
    write_named(category, name, &mark);
}

void tailrace_mark(const char *category, const char *name)
{
    write_named(category, name, &(struct instant){.type = POOL_MARK});
}

void tailrace_counter_int(const char *category, const char *name, int64_t value)
{
    write_named(category, name, &(struct instant){.type = POOL_COUNTER, .value = (uint64_t)value});
}

void tailrace_counter_double(const char *category, const char *name, double value)
{
    write_named(category, name,
                &(struct instant){.type = POOL_COUNTER,
                                  .flags = POOL_FLAG_DOUBLE,
                                  .value = tailrace_double(NULL, value).bits});
}
