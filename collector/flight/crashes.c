#include "collector/flight/crashes.h"

#include "common/base/clock.h"
#include "common/filter/filter.h"

#define UNCLEAN_EXIT "category=" EVENT_OWN_CATEGORY " name=process.exit attrs.clean=false"
#define QUIET_NS (60 * NS_PER_SECOND)

enum {
    /* Of services that are noted or in their quiet minute. */
    CRASHES_MAX = 64
};

struct crash {
    char *service;
    Tailrace__Firing *firing; /* NULL once it is taken. */
    bool is_committed;
    int64_t quiet_until_ns; /* On the steady clock. */
};

struct crashes {
    int64_t before_ns;
    struct filter *filter;
    GArray *rows;
    GArray *list;
};

static void clear_crash(void *element)
{
    struct crash *crash = element;
    g_free(crash->service);
    firing_free(crash->firing);
}

struct crashes *crashes_new(int64_t before_ns)
{
    struct error err;
    struct crashes *crashes = g_new(struct crashes, 1);
    *crashes = (struct crashes){
        .before_ns = before_ns,
        .filter = filter_parse(UNCLEAN_EXIT, 0, NULL, &err),
        .rows = g_array_new(false, false, sizeof(uint32_t)),
        .list = g_array_new(false, false, sizeof(struct crash)),
    };
    g_assert(crashes->filter != NULL);
    g_array_set_clear_func(crashes->list, clear_crash);
    return crashes;
}

void crashes_free(struct crashes *crashes)
{
    filter_free(crashes->filter);
    g_array_unref(crashes->rows);
    g_array_unref(crashes->list);
    g_free(crashes);
}

static struct crash *crash_at(const struct crashes *crashes, guint index)
{
    return &g_array_index(crashes->list, struct crash, index);
}

static bool admits(struct crashes *crashes, struct text service, struct moment now)
{
    for (guint i = crashes->list->len; i-- > 0;) {
        const struct crash *crash = crash_at(crashes, i);
        if (crash->firing == NULL && now.steady_ns >= crash->quiet_until_ns) {
            g_array_remove_index(crashes->list, i);
        } else if (text_equal(text_of(crash->service), service)) {
            return false;
        }
    }
    return crashes->list->len < CRASHES_MAX;
}

void crashes_find(struct crashes *crashes, struct batch *events, struct moment now)
{
    uint32_t *rows = (uint32_t *)g_array_set_size(crashes->rows, events->count)->data;
    uint32_t count = filter_select(crashes->filter, events, INT64_MIN, INT64_MAX, rows);
    for (uint32_t i = 0; i < count; i++) {
        struct event exit;
        batch_read_event(events, rows[i], &exit);
        struct text service = exit.process.service;
        if (admits(crashes, service, now)) {
            int64_t to_ns = MIN(exit.time_ns, now.wall_ns) + 1;
            struct window window = {window_shift_ns(to_ns, -crashes->before_ns), to_ns};
            struct crash crash = {
                .service = g_strndup(service.size > 0 ? service.data : "", service.size),
                .firing = firing_new(NULL, &exit, window, now.wall_ns),
            };
            g_array_append_val(crashes->list, crash);
        }
    }
}

void crashes_settle(struct crashes *crashes, bool is_committed)
{
    for (guint i = crashes->list->len; i-- > 0;) {
        struct crash *crash = crash_at(crashes, i);
        crash->is_committed |= is_committed;
        if (!crash->is_committed) {
            g_array_remove_index(crashes->list, i);
        }
    }
}

Tailrace__Firing *crashes_take(struct crashes *crashes, const struct ring *ring, struct moment now)
{
    for (guint i = 0; i < crashes->list->len; i++) {
        struct crash *crash = crash_at(crashes, i);
        Tailrace__Firing *firing = g_steal_pointer(&crash->firing);
        if (firing != NULL &&
            ring_may_have(ring, (struct window){firing->from_ns, firing->to_ns})) {
            crash->quiet_until_ns = now.steady_ns + QUIET_NS;
            return firing;
        }
        firing_free(firing);
    }
    return NULL;
}
