#include "server/live/feed.h"

#include "common/base/clock.h"
#include "server/live/convoy.h"
#include "server/live/party.h"

#define STRETCH_NS (50 * NS_PER_MS)
/* A feed that one entry keeps busy for so long goes alone for a while, whatever comes between. */
#define STALL_NS (10 * NS_PER_MS)
#define SHUN_NS (60 * NS_PER_SECOND)

enum {
    EVENTS_PER_FRAME = 200, /* What a frame costs, besides its events. */
    /* A feed goes alone once its own work has been so many times that of reading and decoding, in
     * so many reads in a row. One read alone may just have lost its core for a while. */
    OWN_WORK_MAX = 3,
    COSTLY_READS_MAX = 3,
};

struct member {
    struct parcel parcel;
    int64_t own_ns;
    int64_t shared_ns; /* For the entries that it had a use for. */
    /* The first partition in which it had events to read, and room for them; or SIZE_MAX. */
    size_t first_visited;
};

struct walk {
    struct bench *bench;
    struct member *members;
    size_t count;
    size_t unfilled;
    struct store_place place;
    struct time_range range;
    size_t work;
    int64_t deadline_ns;
    int64_t clock_ns; /* When time was last accounted for. */
    bool is_over;
    bool breaks_up;
};

static int64_t lap_ns(struct walk *walk)
{
    int64_t before_ns = walk->clock_ns;
    walk->clock_ns = clock_steady_ns();
    return walk->clock_ns - before_ns;
}

static void join(struct walk *walk, struct feed *feed, const struct store_positions *firsts)
{
    struct member *member = &walk->members[walk->count++];
    struct parcel *parcel = &member->parcel;
    member->first_visited = SIZE_MAX;
    parcel_begin(parcel, feed, walk->bench, walk->count == 1);
    walk->unfilled++;
    for (size_t i = 0; i < firsts->count; i++) {
        if (feed->places[i].position < firsts->at[i]) {
            feed->places[i] = (struct store_place){.position = firsts->at[i]};
            parcel->has_gap = true;
        }
    }
    if (feed_has_rate(feed)) {
        throttle_refill(&feed->throttle, walk->clock_ns);
    }
    walk->range.from_ns = MIN(walk->range.from_ns, feed->from_ns);
}

static bool is_behind(const struct walk *walk, const struct parcel *parcel)
{
    return !parcel->is_full && parcel->place->position < walk->place.position;
}

/* A feed may be ahead of the entry's start, since a party's members are only near each other. */
static bool offer(struct walk *walk, const struct store_entry *entry, struct batch *decoded,
                  struct error *err)
{
    int64_t shared_ns = lap_ns(walk);
    int64_t cpu_ns = clock_thread_cpu_ns();
    for (struct member *member = walk->members; member < walk->members + walk->count; member++) {
        struct feed *feed = member->parcel.feed;
        if (!is_behind(walk, &member->parcel)) {
            continue;
        }
        struct store_entry own = *entry;
        struct store_place *place = member->parcel.place;
        if (place->position > entry->first + entry->row) {
            own.row = (uint32_t)(place->position - entry->first);
        }
        *place = walk->place;
        if (entry->header.last_ns >= feed->from_ns) {
            if (!parcel_add(&member->parcel, &own, decoded, err)) {
                return false;
            }
            member->shared_ns += shared_ns;
            walk->unfilled -= member->parcel.is_full;
        }
        int64_t own_ns = lap_ns(walk);
        member->own_ns += own_ns;
        if (own_ns >= STALL_NS && clock_thread_cpu_ns() - cpu_ns >= STALL_NS) {
            feed->shunned_until_ns = walk->clock_ns + SHUN_NS;
        }
    }
    return true;
}

/* What a hole, a gap or a failure says depends on the reader's own place and range. */
static bool share(struct walk *walk, enum store_read result, struct store_entry *entry)
{
    struct error ignored;
    struct batch *decoded = NULL;
    if (result == STORE_READ_ENTRY) {
        decoded = store_decode(walk->bench->reader, entry, BATCH_PARTS_ALL, &ignored);
    }
    walk->breaks_up = decoded == NULL || entry->is_hole;
    return !walk->breaks_up && offer(walk, entry, decoded, &ignored);
}

static bool take_alone(struct walk *walk, struct store_entry *entry, struct error *err)
{
    const struct parcel *parcel = &walk->members[0].parcel;
    if (!parcel_needs_whole(parcel, entry)) {
        return offer(walk, entry, NULL, err);
    }
    struct batch *decoded = store_decode(walk->bench->reader, entry, BATCH_PARTS_ALL, err);
    return decoded != NULL && offer(walk, entry, decoded, err);
}

/* All of its time is the feed's own, so that the feed stays out of parties, which have one core. */
static void take_convoy(struct walk *walk, const struct store_entry *first, uint64_t end)
{
    struct member *member = &walk->members[0];
    convoy_add(&member->parcel, first, end, walk->deadline_ns);
    walk->place = *member->parcel.place;
    walk->work += walk->place.position - first->first;
    walk->unfilled -= member->parcel.is_full;
    member->own_ns += lap_ns(walk);
}

/* A gap comes before its message's events, so after some it waits for the next. */
static bool pass_gap(struct walk *walk)
{
    struct parcel *parcel = &walk->members[0].parcel;
    if (parcel_bytes(parcel) > 0) {
        return false;
    }
    parcel->has_gap = true;
    *parcel->place = walk->place;
    return true;
}

/* The reader has passed by what lay outside everybody's range. */
static void reach_end(struct walk *walk)
{
    for (size_t i = 0; i < walk->count; i++) {
        if (is_behind(walk, &walk->members[i].parcel)) {
            *walk->members[i].parcel.place = walk->place;
        }
    }
}

/* Goes to the place of the hindmost that has room. */
static void enter(struct walk *walk, size_t partition, uint64_t end)
{
    walk->place = (struct store_place){.position = UINT64_MAX};
    for (struct member *member = walk->members; member < walk->members + walk->count; member++) {
        struct store_place *place = &member->parcel.feed->places[partition];
        member->parcel.place = place;
        if (member->parcel.is_full || place->position >= end) {
            continue;
        }
        if (member->first_visited == SIZE_MAX) {
            member->first_visited = partition;
        }
        if (place->position < walk->place.position) {
            walk->place = *place;
        }
    }
}

static bool goes_on(const struct walk *walk)
{
    return !walk->is_over && walk->work < FEED_STRETCH_EVENTS && walk->unfilled > 0 &&
           walk->clock_ns < walk->deadline_ns;
}

static bool go_through(struct walk *walk, uint64_t end, struct error *err)
{
    while (walk->place.position < end && goes_on(walk)) {
        struct store_entry entry = {0};
        enum store_read result =
            store_read(walk->bench->reader, &walk->place, end, walk->range, &entry, err);
        walk->work += EVENTS_PER_FRAME + entry.header.events;
        if (result == STORE_READ_END) {
            reach_end(walk);
            break;
        }
        if (walk->count > 1) {
            walk->is_over = !share(walk, result, &entry);
        } else if (result == STORE_READ_GAP) {
            walk->is_over = !pass_gap(walk);
        } else if (result == STORE_READ_ENTRY && convoy_suits(&walk->members[0].parcel, &entry)) {
            take_convoy(walk, &entry, end);
        } else if (result == STORE_READ_FAILED || !take_alone(walk, &entry, err)) {
            return false;
        }
    }
    return true;
}

static bool go_round(struct walk *walk, size_t start, const struct store_positions *ends,
                     struct error *err)
{
    for (size_t i = 0; i < ends->count && goes_on(walk); i++) {
        size_t partition = (start + i) % ends->count;
        enter(walk, partition, ends->at[partition]);
        if (!go_through(walk, ends->at[partition], err)) {
            return false;
        }
    }
    return true;
}

bool feeds_read(struct feed *const *feeds, size_t count, struct bench *bench,
                const struct store_positions *ends, struct error *err)
{
    int64_t now_ns = clock_steady_ns();
    g_autofree struct member *members = g_new0(struct member, count);
    struct walk walk = {.bench = bench,
                        .members = members,
                        .range = {INT64_MAX, INT64_MAX},
                        .deadline_ns = now_ns + STRETCH_NS,
                        .clock_ns = now_ns};
    struct store_positions firsts = store_firsts(bench->store);
    for (size_t i = 0; i < count; i++) {
        join(&walk, feeds[i], &firsts);
    }
    bool done = go_round(&walk, party_choose_start(feeds, count, ends), ends, err);
    for (size_t i = 0; i < count; i++) {
        party_note_waits(feeds[i], members[i].first_visited, ends);
        feeds[i]->message =
            parcel_finish(&members[i].parcel, feed_lag(feeds[i], ends) == 0, now_ns);
        bool is_costly = members[i].own_ns > OWN_WORK_MAX * members[i].shared_ns;
        feeds[i]->costly_reads = is_costly ? MIN(feeds[i]->costly_reads + 1, COSTLY_READS_MAX) : 0;
        feeds[i]->goes_alone = walk.breaks_up || feeds[i]->costly_reads == COSTLY_READS_MAX ||
                               now_ns < feeds[i]->shunned_until_ns;
    }
    return done;
}

void feed_clear(struct feed *feed)
{
    if (feed->message != NULL) {
        g_string_free(feed->message, TRUE);
    }
    g_clear_pointer(&feed->places, g_free);
    g_clear_pointer(&feed->filter, filter_free);
    g_clear_pointer(&feed->warned, g_hash_table_unref);
}
