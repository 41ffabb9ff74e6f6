/* The log, as ingest, live and query see it: append, read from a position, list what it holds.
 * import.h adds whole files. It lies in a directory (proto/store.proto, proto/sealed.proto) or in a
 * cluster (server/cluster). Any thread may call anything here. Only readers, store_catch_up(),
 * store_view_free(), and opening and closing wait for the disk or the network. */
#ifndef SERVER_STORE_STORE_H
#define SERVER_STORE_STORE_H

#include "proto/clock_offset.h"
#include "proto/frame.h"
#include "proto/summary.h"

struct store_limits {
    uint64_t roll_bytes;
    int64_t roll_every_ns;
    uint64_t keep_bytes;
    int64_t keep_for_ns;
};

struct store_options {
    const char *path;
    struct store_limits limits;
    /* Called on a thread of the store's when there are new positions to read. It must not block. */
    void (*grew)(void *context);
    void *context;
};

struct store;

/* Locks the directory, recovers it, and starts the threads that write and seal. */
struct store *store_open(const struct store_options *options, struct error *err);
/* Finishes every append first. Accepts NULL. */
void store_close(struct store *store);

/* Appending. */

/* One link, or one request. Once an append of a sender has failed, its later ones fail too, so that
 * none of them overtakes a frame that must be sent again. */
struct store_sender {
    char *host; /* NULL for a request's own frames, which have no name and are all taken. */
    /* The store's to write. ERROR_INVALID is a frame out of order, any other a disk's failure. */
    struct error failure;

    /* A cluster's own, and zero at first: where its last stream went. */
    bool has_partition;
    size_t partition;
    struct stream_id stream;
};

/* A frame or a Skip; link.proto has the rules. */
struct store_append {
    struct store_sender *sender;
    const uint8_t *frame;   /* Valid and decodable. NULL for a Skip. */
    uint64_t lost;          /* The frame's batch_summary.lost. */
    struct frame_name name; /* Of the frame, or of the one that follows the Skip. */
    const char *cause;      /* Of the Skip, or NULL. */

    /* Called once, on a thread of the store's, and in order for one stream. It must not block. */
    void (*done)(struct store_append *append);
    bool taken;        /* If not, sender->failure says why. */
    bool is_duplicate; /* Of a frame that was taken before. */
    uint64_t mark;     /* The sequence that may be acknowledged. */
};

/* Borrows `append` and all it points at until done(). The queue holds only what callers have lent
 * it, so their limits are its capacity. */
void store_append(struct store *store, struct store_append *append);

/* Hosts. */

struct store_host {
    char *name;
    char *version; /* May be NULL. */
    char **labels; /* Key, value, key, value, NULL. */
    int64_t seen_ns;
    uint64_t events;
    uint64_t lost;
    struct clock_offset clock; /* It is not saved. */
};

/* Copies name and seen_ns, a clock that is known, and version and labels unless `labels` is NULL.
 */
void store_note_host(struct store *store, const struct store_host *host);
/* Copies, by name. The array frees them. */
GPtrArray *store_list_hosts(struct store *store);

/* Health. */

struct store_health {
    struct store_limits limits;
    /* Made durable since it was opened. */
    uint64_t events;
    uint64_t frames;
    uint64_t bytes;
    uint64_t lost;
    uint64_t write_failures;

    uint64_t used_bytes; /* Against keep_bytes. */
    uint64_t free_bytes; /* Of the file system. */
    char trouble[256];   /* Why it cannot store now, without a path. Empty if it can. */
};

struct store_health store_health(struct store *store);

/* Listing. Ranges of positions include `first` and exclude `end`.
 *
 * A log has a fixed number of partitions; in a directory, one. Each is a series of positions of its
 * own, from partition_start() on, so a position alone says which event it is. A collector's events
 * are in one partition, in the order sent. */

enum {
    STORE_PARTITIONS_MAX = 64,
    PARTITION_POSITION_BITS = 56,
};

static inline uint64_t partition_start(size_t partition)
{
    return (uint64_t)partition << PARTITION_POSITION_BITS;
}

static inline size_t partition_of(uint64_t position, size_t partitions)
{
    return MIN(position >> PARTITION_POSITION_BITS, partitions - 1);
}

size_t store_partitions(const struct store *store);
/* Tells this store from any other. */
uint64_t store_id(const struct store *store);

/* Of one partition. */
struct store_bounds {
    uint64_t id; /* That of store_id(). */
    uint64_t first;
    uint64_t end; /* All below it is durable. */
};

struct store_bounds store_bounds(struct store *store, size_t partition);

/* One for each partition. */
struct store_positions {
    size_t count;
    uint64_t at[STORE_PARTITIONS_MAX];
};

struct store_positions store_firsts(struct store *store);
struct store_positions store_ends(struct store *store);

/* Whether other servers write to it too. This one then learns of their appends a moment later. */
bool store_is_shared(const struct store *store);
/* Returns once the ends cover all that any server had acknowledged at the call, or fails within
 * seconds with ERROR_BUSY and the cause. Whoever answers for all the data calls it first. If the
 * store is not shared it does nothing. */
bool store_catch_up(struct store *store, struct error *err);
/* Fails likewise if some partition's news has not reached this server for a while. It does not
 * wait. */
bool store_is_in_touch(struct store *store, struct error *err);

enum segment_state {
    SEGMENT_ACTIVE,
    SEGMENT_CLOSED,
    SEGMENT_MISSING, /* Positions that no file holds, between or after those that one does. */
};

struct store_segment {
    char name[32];
    enum segment_state state;
    bool is_sealed;
    uint64_t first;
    uint64_t end;
    uint64_t bytes;
    uint64_t frames;
    uint64_t missing; /* Positions known to be unreadable. */
    uint64_t damaged_bytes;
    int64_t first_ns; /* The least and greatest `time`. */
    int64_t last_ns;
    int64_t arrived_ns; /* Of its last frame. */
};

/* Of struct store_segment, by position. The caller frees it. */
GArray *store_list_segments(struct store *store);

/* Events from from_ns up to, but not including, to_ns. INT64_MIN and INT64_MAX are no bound. */
struct time_range {
    int64_t from_ns;
    int64_t to_ns;
};

#define TIME_RANGE_ALL ((struct time_range){INT64_MIN, INT64_MAX})

static inline bool time_range_covers(struct time_range range, int64_t first_ns, int64_t last_ns)
{
    return first_ns >= range.from_ns && (last_ns < range.to_ns || range.to_ns == INT64_MAX);
}

static inline bool time_range_meets(struct time_range range, int64_t first_ns, int64_t last_ns)
{
    return last_ns >= range.from_ns && (first_ns < range.to_ns || range.to_ns == INT64_MAX);
}

/* A series of positions that is cheap to read on its own, and the bounds of its events. */
struct store_extent {
    uint64_t first;
    uint64_t end;
    int64_t first_ns;
    int64_t last_ns;
    int64_t shortest_ns; /* Of `dur`. */
    int64_t longest_ns;
    bool may_have_losses;
};

/* The extents below `ends` that meet `range`, by position, as they are at one moment. They stay
 * readable through sealing and retention, within the limits of segment_file.h. */
struct store_view;

struct store_view *store_view_new(struct store *store, struct time_range range,
                                  const struct store_positions *ends);
/* Accepts NULL. */
void store_view_free(struct store_view *view);

size_t store_view_count(const struct store_view *view);
struct store_extent store_view_extent(const struct store_view *view, size_t index);
/* How many extents from `index` on are exactly what one summary counts; 0 if there is none. */
size_t store_view_summarised(const struct store_view *view, size_t index);

/* Reading. */

/* Where a reader is. Set `position` and zero the rest, which only saves searching. */
struct store_place {
    uint64_t position;
    uint64_t frame_position; /* The record of the frame at this position, if there is one yet, */
    uint64_t frame_offset;   /* starts here in its file, */
    uint64_t frame_run;      /* which this tells from any that takes its place. */
};

/* A frame or a sealed block, borrowed until the next read. Its event `row` has the position
 * first + row. Positions that cannot be read come as a hole: a frame with one loss event,
 * segment_corrupt, that counts them. Its time is inside the range that was asked for, if theirs may
 * have been. */
struct store_entry {
    uint64_t first;
    uint64_t end;
    uint32_t row; /* The first one at or past the place that was asked for. */
    bool is_hole;
    uint64_t lost;              /* The sum of its loss events' values. */
    struct frame_header header; /* A block has only `events` and the times. */
    const uint8_t *frame;       /* NULL for a block, as is `host`. */
    const char *host;
    int64_t arrived_ns;
};

enum store_read {
    STORE_READ_ENTRY,
    STORE_READ_END,
    STORE_READ_GAP, /* Retention removed the place, which is now the oldest one left. */
    STORE_READ_FAILED,
};

/* Buffers for one thread, which may use them for any number of places. */
struct store_reader;

struct store_reader *store_reader_new(struct store *store);
void store_reader_free(struct store_reader *reader);

/* Makes it read what a view has, until it rests. It otherwise reads the store as it is. */
void store_reader_use(struct store_reader *reader, const struct store_view *view);
/* Lets go of the view and of any file, and ends the life of all that it has lent. */
void store_reader_rest(struct store_reader *reader);

/* Finds the first entry from `place` on that starts below `end` and meets `range`, and moves
 * `place` past it. It never leaves the place's partition. To read part of the entry again, set
 * place->position back. */
enum store_read store_read(struct store_reader *reader, struct store_place *place, uint64_t end,
                           struct time_range range, struct store_entry *entry, struct error *err);

/* False only if the entry that was just read has no trace id with that low half. */
bool store_may_hold_trace(struct store_reader *reader, const struct store_entry *entry,
                          uint64_t low);

/* The events of the entry that was just read, borrowed until the next read. It has at least the
 * `parts`, and those of earlier calls that had no `rows`. An entry that does not decode
 * becomes a hole. NULL if the disk fails. */
struct batch *store_decode(struct store_reader *reader, struct store_entry *entry,
                           const struct batch_parts *parts, struct error *err);

/* That of store_view_summarised(), for the extent with `position` of the view in use. Borrowed
 * until the next read. If it is NULL, read the extents instead. */
const struct summary *store_read_summary(struct store_reader *reader, uint64_t position);

#endif
