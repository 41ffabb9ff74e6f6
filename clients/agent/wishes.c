#include "clients/agent/wishes.h"

#include "clients/agent/agent.h"
#include "proto/run_dir.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    /* From the pool's start, since a page may be larger than POOL_PROFILE_AT. */
    VIEW_BYTES = POOL_PROFILE_AT + sizeof(struct pool_profile),
    START_WISHES_MAX = 4096, /* Later ones wait until the collector finds the pool. */
};

static struct pool_profile no_wish;

const struct pool_profile *wishes_view = &no_wish;

/* The longest, if it does not want `cpu`. */
static int64_t interval_of(uint64_t wish)
{
    int64_t interval_ns = pool_wish_interval_ns(wish);
    if ((wish & 1U << POOL_PROFILER_CPU) == 0 || interval_ns > POOL_INTERVAL_MAX_NS) {
        return POOL_INTERVAL_MAX_NS;
    }
    return interval_ns < POOL_INTERVAL_MIN_NS ? POOL_INTERVAL_MIN_NS : interval_ns;
}

static uint64_t join(uint64_t a, uint64_t b)
{
    return pool_wish(pool_wish_profilers(a | b),
                     interval_of(a) < interval_of(b) ? interval_of(a) : interval_of(b));
}

static bool has_ended(int64_t until_wall_ns)
{
    return until_wall_ns != 0 && until_wall_ns <= agent_clock_ns(CLOCK_REALTIME_COARSE);
}

static void take_start_wish(struct pool_profile *profile, const struct pool_start_wish *start)
{
    const char *service = settings_get()->identity.service;
    if (has_ended(start->until_wall_ns) ||
        (start->service[0] != '\0' &&
         strncmp(start->service, service, sizeof start->service) != 0)) {
        return;
    }
    int64_t until_wall_ns = profile->wish_until_wall_ns;
    if (profile->wish == 0 || start->until_wall_ns == 0 ||
        (until_wall_ns != 0 && start->until_wall_ns > until_wall_ns)) {
        profile->wish_until_wall_ns = start->until_wall_ns;
    }
    profile->wish = join(profile->wish, start->wish);
}

static void read_start_wishes(struct pool_profile *profile)
{
    int fd = own_open_trusted(settings_get()->run_dir, RUN_DIR_WISHES);
    if (fd < 0) {
        return;
    }
    struct pool_start_wishes head;
    bool is_known = read(fd, &head, sizeof head) == sizeof head &&
                    head.magic == POOL_WISHES_MAGIC && head.version == POOL_VERSION;
    struct pool_start_wish start;
    for (uint32_t i = 0; is_known && i < head.count && i < START_WISHES_MAX &&
                         read(fd, &start, sizeof start) == sizeof start;
         i++) {
        take_start_wish(profile, &start);
    }
    (void)close(fd);
}

bool wishes_start(void)
{
    char *view = mmap(NULL, VIEW_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (view == MAP_FAILED) {
        return false;
    }
    struct pool_profile *profile = (struct pool_profile *)(view + POOL_PROFILE_AT);
    read_start_wishes(profile);
    wishes_view = profile;
    return true;
}

void wishes_hand_over(struct pool_profile *profile)
{
    atomic_store(&profile->wish, atomic_load(&wishes_view->wish) & ~POOL_WISH_GIVEN);
    atomic_store(&profile->wish_until_wall_ns, atomic_load(&wishes_view->wish_until_wall_ns));
}

void wishes_watch(const struct own_pool *pool)
{
    if (wishes_view != &no_wish) {
        (void)own_pool_map_view(pool, (char *)wishes_view - POOL_PROFILE_AT, 0, VIEW_BYTES);
    }
}

uint64_t wishes_add_to(uint64_t own)
{
    /* Pairs with the collector's store, which follows that of the end. */
    uint64_t wish = atomic_load(&wishes_view->wish);
    return join(own, has_ended(atomic_load(&wishes_view->wish_until_wall_ns)) ? 0 : wish);
}
