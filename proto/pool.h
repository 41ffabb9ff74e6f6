/* The pool: the file in the run directory through which one process hands its events to the
 * collector. A statically linked SDK keeps its layout for ever, so version 1 may only gain fields
 * in spare room, new record types and new field tags. This header needs nothing but libc.
 *
 * LAYOUT, in the machine's byte order. The file is sparse. The program reserves each part before it
 * first touches it, and announces a part only after that, so nobody faults on a full file system.
 *
 *   0                  struct pool_header
 *   POOL_GATES_AT      a byte for each site: nonzero switches it off
 *   POOL_SITES_AT      a uint32 for each site: the offset of its name, or 0 until it is there
 *   POOL_NAMES_AT      struct pool_name, appended, never changed
 *   POOL_SLOTS_AT      a slot for each thread, with the spans that are open on it
 *   POOL_CELLS_AT      a cell for each open span that may end on another thread
 *   POOL_LEASES_AT     a uint64 for each page: its lease, or 0 while it is free
 *   pool_blocks_at()   block_count blocks of 64 KiB, each 16 pages of records
 *
 * LIFE. The program holds an open-file-description lock on the file, through its mapping, until it
 * exits or execs. It stores `magic` last. The collector removes the file once it is unlocked and
 * all in it has been spooled.
 *
 * PAGES. A thread takes the next number from `leases` and swaps it into the lowest free entry of
 * the lease table, so warm pages are used again before cold ones. It appends records and publishes
 * each with a release store of the page's `state`. The collector reads pages in lease order, partly
 * filled ones too, and frees one that is closed and spooled with a single store of 0. Nobody clears
 * a page: `state` and `cursor` carry the low half of the lease, and mean "empty" under any other.
 * Every step is one store, so either side may be killed at any instruction.
 *
 * A thread that leases a multiple of pool_wake_interval() touches the run directory's timestamps,
 * which the collector sees through inotify.
 *
 * TRUST. To the collector all of this is untrusted input, its own cursors included. */
#ifndef PROTO_POOL_H
#define PROTO_POOL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define POOL_MAGIC UINT64_C(0x0a4c4f4f50525489)      /* "\x89TRPOOL\n" */
#define POOL_RULE_MAGIC UINT64_C(0x0a454c5552525489) /* "\x89TRRULE\n" */

enum {
    POOL_VERSION = 1,

    POOL_BLOCK_BYTES = 64 << 10,
    POOL_PAGE_BYTES = 4 << 10,
    POOL_PAGES_PER_BLOCK = POOL_BLOCK_BYTES / POOL_PAGE_BYTES,
    POOL_BLOCKS_MAX = 1 << 20,

    POOL_SITES = 16384, /* Site 0 stands for names that travel inside the record. */
    POOL_SLOTS = 4096,
    POOL_SLOT_BYTES = 8 << 10,
    POOL_CELLS = 16384,
    POOL_CELL_BYTES = 1 << 10,

    /* Multiples of 64 KiB, the largest page that the kernel may use. */
    POOL_GATES_AT = 64 << 10,
    POOL_SITES_AT = 128 << 10,
    POOL_NAMES_AT = 192 << 10,
    POOL_SLOTS_AT = 1 << 20,
    POOL_NAMES_BYTES = POOL_SLOTS_AT - POOL_NAMES_AT,
    POOL_CELLS_AT = POOL_SLOTS_AT + POOL_SLOTS * POOL_SLOT_BYTES,
    POOL_LEASES_AT = POOL_CELLS_AT + POOL_CELLS * POOL_CELL_BYTES,

    POOL_CATEGORY_BYTES_MAX = 128,
    POOL_NAME_BYTES_MAX = 1024,
    POOL_THREAD_NAME_BYTES_MAX = 64,
    POOL_THREAD_RECORD_BYTES_MAX = 88,
    POOL_RECORD_BYTES_MAX = 3968, /* Fits a fresh page beside a thread record. */

    POOL_LOSS_SHARDS = 8,
};

static inline uint64_t pool_blocks_at(uint64_t block_count)
{
    uint64_t table_bytes = block_count * POOL_PAGES_PER_BLOCK * sizeof(uint64_t);
    uint64_t table_blocks = (table_bytes + POOL_BLOCK_BYTES - 1) / POOL_BLOCK_BYTES;
    return POOL_LEASES_AT + table_blocks * POOL_BLOCK_BYTES;
}

static inline uint64_t pool_file_bytes(uint64_t block_count)
{
    return pool_blocks_at(block_count) + block_count * POOL_BLOCK_BYTES;
}

/* An eighth of the pool, and at most 1 MiB, so that a busy program's pages stay in the cache. */
static inline uint64_t pool_wake_interval(uint64_t block_count)
{
    uint64_t pages = block_count * POOL_PAGES_PER_BLOCK / 8;
    return pages < 256 ? pages : 256;
}

/* ---- Time ---- */

enum pool_clock {
    POOL_CLOCK_MONOTONIC, /* Ticks are nanoseconds. */
    POOL_CLOCK_COUNTER,   /* The CPU's counter; only where the kernel uses it too. */
    POOL_CLOCKS,
};

#if defined(__x86_64__)
#define POOL_COUNTER_CLOCKSOURCE "tsc\n"
#elif defined(__aarch64__)
#define POOL_COUNTER_CLOCKSOURCE "arch_sys_counter\n"
#else
#error "Tailrace runs on x86-64 and aarch64"
#endif

static inline uint64_t pool_counter_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

static inline uint64_t pool_ticks(enum pool_clock clock)
{
    if (clock == POOL_CLOCK_COUNTER) {
        return pool_counter_ticks();
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

/* ---- Categories ---- */

/* Which categories are on. */
struct pool_rule {
    uint64_t magic;
    uint32_t version;
    uint32_t others_off;   /* Nonzero: only the listed ones are on. Zero: only they are off. */
    char exceptions[2032]; /* Each is followed by a comma; then NULs. */
};

static inline bool pool_rule_is_off(const struct pool_rule *rule, const char *category, size_t size)
{
    const char *at = rule->exceptions;
    const char *end = at + sizeof rule->exceptions;
    while (at < end && *at != '\0') {
        const char *comma = memchr(at, ',', (size_t)(end - at));
        if (comma == NULL) {
            break;
        }
        if ((size_t)(comma - at) == size && memcmp(at, category, size) == 0) {
            return rule->others_off == 0;
        }
        at = comma + 1;
    }
    return rule->others_off != 0;
}

/* ---- The header ---- */

enum pool_loss {
    POOL_LOSS_POOL_FULL,
    POOL_LOSS_SPOOL_FULL,   /* The pool filled while the collector's spool was full. */
    POOL_LOSS_RUN_DIR_FULL, /* The file system would not back another block. */
    POOL_LOSS_NO_POOL,      /* Written while the pool could not be created. */
    POOL_LOSS_TOO_DEEP,     /* No room in the slot for another open span. */
    POOL_LOSS_TOO_MANY_SPANS,
    POOL_LOSS_TOO_MANY_THREADS,
    POOL_LOSS_REENTRY,         /* Signal handlers nested deeper than a thread has lanes. */
    POOL_LOSS_HEAP_TABLE_FULL, /* The agent cannot follow another allocation to its free. */
    POOL_LOSS_RING_FULL,      /* The kernel's ring of samples overflowed before `attach` read it. */
    POOL_LOSS_EVENTPIPE_FULL, /* A .NET runtime dropped them before its tracer read them. */
    POOL_LOSS_EVENTPIPE_CUT,  /* Not events but sessions, which that tracer left unfinished. */
    POOL_LOSSES = 15,
};

/* Written once, by the program. Strings end in a NUL. */
struct pool_identity {
    uint32_t version;
    uint32_t clock;
    uint64_t id;
    uint64_t block_count;
    int64_t pid;
    uint64_t pid_namespace; /* The inode of /proc/self/ns/pid, in which `pid` holds; or 0. */
    uint64_t anchor_ticks;  /* One moment, at the pool's creation, on both clocks. */
    int64_t anchor_wall_ns;
    char boot_id[40];
    char service[256];
    char warning[160]; /* About a setting that it ignored; the SDK cannot print. */
    char labels[3072]; /* K=V,K=V */
};

/* The counts only grow. Threads spread over the shards. */
struct pool_loss_shard {
    _Atomic uint64_t counts[POOL_LOSSES];
    _Atomic uint64_t last_ticks;
};

/* What the collector has spooled, beside the pages' cursors. It only grows, so that applying a
 * note twice, or an old one, changes nothing. */
struct pool_ledger {
    uint64_t started;     /* 1 once process.start is spooled. */
    uint64_t open_spans;  /* How many of a dead program's open spans are. */
    uint64_t ended;       /* POOL_MAGIC once process.exit is, and so everything. */
    uint64_t alive_ticks; /* The last sign of life. */
    uint64_t reported[POOL_LOSSES];
};

struct pool_header {
    _Atomic uint64_t magic;
    struct pool_identity identity;

    /* Written by the program. */
    _Alignas(4096) _Atomic uint64_t leases;
    _Alignas(128) _Atomic uint64_t page_count; /* Reserved so far; so for the next three. */
    _Atomic uint64_t site_count;
    _Atomic uint64_t slot_count;
    _Atomic uint64_t cell_count;
    _Atomic uint64_t exit_ticks;  /* Not 0 once it has begun a clean exit. */
    _Atomic uint64_t has_profile; /* Set before `magic` if it has the parts of pool_profile.h. */
    _Alignas(128) struct pool_loss_shard losses[POOL_LOSS_SHARDS];

    /* Written by the collector. */
    _Alignas(2048) _Atomic uint64_t free_epoch; /* Grows after pages were freed. */
    _Atomic uint32_t spool_full;
    _Atomic uint32_t rule_index; /* The other rule is filled in first, then this is flipped. */
    _Alignas(128) struct pool_ledger ledger;
    _Alignas(4096) struct pool_rule rules[2];
    /* The rest, up to POOL_GATES_AT, is the profilers': see pool_profile.h. */
};

struct pool_name {
    uint16_t category_bytes;
    uint16_t name_bytes;
    char text[]; /* The category, then the name. */
};

/* ---- Pages and records ---- */

#define POOL_PAGE_CLOSED (UINT64_C(1) << 31)

struct pool_page {
    /* lease << 32 | closed | the offset after the last record. Written by the program. */
    _Atomic uint64_t state;
    /* lease << 32 | the offset up to which records are spooled. Written by the collector. */
    uint64_t cursor;
};

enum pool_type {
    POOL_MARK = 1,
    POOL_SPAN,    /* `value` is the ticks at its end. */
    POOL_COUNTER, /* `value` is its reading. */
    POOL_SAMPLE,  /* `value` is its weight. */
    /* From here on, records are not events. An unknown event is a loss; these are skipped. */
    POOL_THREAD = 128, /* `site` is the tid of the records that follow; a page starts with one. */
};

enum pool_flag {
    POOL_FLAG_DOUBLE = 1,     /* The value is a double. */
    POOL_FLAG_UNFINISHED = 2, /* Its thread or its enclosing scope ended first. */
    POOL_FLAG_TRUNCATED = 4,  /* Text was cut or an attribute left out. */
    POOL_FLAG_ASYNC = 8,      /* It may have begun on another thread. */
    POOL_FLAG_TRACED = 16,    /* It has POOL_FIELD_IDS. */
    /* On an open span: its record is about to be published. If the program dies now, the span is
     * unfinished unless that record is the last of some page. */
    POOL_FLAG_ENDING = 32,
    POOL_FLAG_PARTIAL_STACK = 64, /* The walk ended before the thread's entry. */
};

/* Records start at multiples of 8. Fields follow the fixed part, unaligned, up to `bytes`. */
struct pool_record {
    uint16_t bytes;
    uint8_t type;
    uint8_t flags;
    uint32_t site;
    uint64_t ticks;
    /* Marks and thread records end here. */
    union {
        uint64_t value;
        struct {             /* While a span is open. */
            uint32_t outer;  /* The offset in the slot of the span around it, or 0. */
            uint32_t hidden; /* The SDK's own business. */
        };
    };
};

static inline size_t pool_fixed_bytes(unsigned type)
{
    bool is_short = type == POOL_MARK || type == POOL_THREAD;
    return is_short ? offsetof(struct pool_record, value) : sizeof(struct pool_record);
}

static inline size_t pool_align(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

enum pool_tag {
    POOL_FIELD_NAME = 1, /* The key is the category and the value the name. */
    POOL_FIELD_INT,      /* Attributes. Of two with one key, the later counts. */
    POOL_FIELD_DOUBLE,
    POOL_FIELD_BOOL,
    POOL_FIELD_STRING,
    POOL_FIELD_IDS,      /* struct pool_ids */
    POOL_FIELD_UNIT,     /* Text. */
    POOL_FIELD_DURATION, /* A sample's wait: uint64 ticks. */
    POOL_FIELD_STACK,    /* uint64 frames, leaf first; see pool_profile.h. */
    POOL_FIELD_SPAN,     /* The name of a span open around a sample; repeated, innermost first. */
    POOL_FIELD_CXX_TYPE, /* A string attribute, mangled as std::type_info::name() gives it. */
};

/* Followed by the key, then the value. An unknown tag is skipped. */
struct pool_field {
    uint8_t tag;
    uint8_t key_bytes;
    uint16_t value_bytes;
};

struct pool_ids {
    uint64_t trace_high;
    uint64_t trace_low;
    uint64_t id;
    uint64_t parent;
    uint8_t trace_flags;
} __attribute__((packed));

/* ---- Open spans ---- */

/* Span records follow it, outermost first. */
struct pool_slot {
    _Atomic uint32_t top; /* The offset in the slot of the innermost, or 0. */
    uint32_t spare;
    _Alignas(8) unsigned char thread[POOL_THREAD_RECORD_BYTES_MAX]; /* A thread record. */
};

/* One span record follows it. */
struct pool_cell {
    _Atomic uint32_t is_open;
    uint32_t tid;
};

_Static_assert(sizeof(struct pool_identity) == 3584, "the pool's layout is fixed");
_Static_assert(offsetof(struct pool_header, leases) == 4096, "the pool's layout is fixed");
_Static_assert(offsetof(struct pool_header, losses) == 4352, "the pool's layout is fixed");
_Static_assert(offsetof(struct pool_header, free_epoch) == 6144, "the pool's layout is fixed");
_Static_assert(offsetof(struct pool_header, ledger) == 6272, "the pool's layout is fixed");
_Static_assert(offsetof(struct pool_header, rules) == 8192, "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_header) == 12288, "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_record) == 24, "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_slot) == 96, "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_page) + POOL_THREAD_RECORD_BYTES_MAX + POOL_RECORD_BYTES_MAX <=
                   POOL_PAGE_BYTES,
               "the largest record fits a fresh page");

#endif
