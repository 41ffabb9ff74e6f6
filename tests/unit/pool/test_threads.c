/* Writers and a reader on one mapping of a tiny pool, so that wrapping, sharing and loss are
 * routine, and ThreadSanitizer sees both ends. */
#include "clients/sdk/process.h"
#include "collector/drain/decoder.h"
#include "collector/drain/gates.h"
#include "collector/drain/records.h"
#include "proto/categories.h"
#include "tests/unit/unit.h"

#include <pthread.h>

enum {
    WRITERS = 24, /* More than may keep a page, so some borrow. */
    WAVES = 4,
    ROUNDS = 3000,
    EVENTS_A_ROUND = 5,
    POOL_BYTES = 128 << 10,
};

struct reader {
    struct pool_file pool;
    GArray *leases;
    atomic_bool is_over;
    uint64_t events;
    uint64_t faults;
    bool seen[WAVES * WRITERS][ROUNDS];
};

static _Atomic tailrace_span handed_over;

static void *write_events(void *argument)
{
    int64_t writer = *(const int64_t *)argument;
    for (int64_t round = 0; round < ROUNDS; round++) {
        TAILRACE_SCOPE("test", "scope");
        TAILRACE_COUNTER("test", "numbered", writer * ROUNDS + round);
        tailrace_begin("test", "named");
        tailrace_attr_int("round", round);
        tailrace_traceparent_set(NULL);
        TAILRACE_MARK_ATTRS("test", "mark", tailrace_str("text", "some"));
        tailrace_span_end(atomic_exchange(&handed_over, tailrace_span_start("test", "job", NULL)));
        tailrace_end();
        if (round % 16 == 0) {
            sched_yield();
        }
    }
    return NULL;
}

static void check_record(struct reader *reader, const struct pool_record *record)
{
    struct pool_site_name name;
    reader->events++;
    reader->faults += record->site != 0 && !pool_file_site_name(&reader->pool, record->site, &name);
    if (record->type == POOL_COUNTER) {
        bool *seen = &reader->seen[record->value / ROUNDS][record->value % ROUNDS];
        reader->faults += *seen;
        *seen = true;
    }
}

static void drain_once(struct reader *reader)
{
    pages_list(&reader->pool, reader->leases);
    for (guint i = 0; i < reader->leases->len; i++) {
        struct page_lease lease = g_array_index(reader->leases, struct page_lease, i);
        struct page_copy page;
        pages_peek(&reader->pool, lease, &page);
        pages_copy(&reader->pool, lease, &page);
        reader->faults += page.is_garbled;
        const struct pool_record *record;
        size_t offset = page.cursor;
        for (; (record = record_at(page.bytes, offset, page.used)) != NULL;
             offset += pool_align(record->bytes)) {
            if (record->type != POOL_THREAD) {
                check_record(reader, record);
            }
        }
        reader->faults += offset != page.used;
        pages_advance(&reader->pool, lease, offset);
    }
    pages_announce_freed(&reader->pool);
}

static void *read_events(void *argument)
{
    struct reader *reader = argument;
    struct pool_rule rule;
    struct error err;
    categories_parse("all,-other", "--categories", &rule, &err);
    while (!atomic_load(&reader->is_over)) {
        gates_apply(&rule, &reader->pool);
        drain_once(reader);
        sched_yield();
    }
    drain_once(reader);
    return NULL;
}

static void run_writers(int wave)
{
    pthread_t threads[WRITERS];
    int64_t numbers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        numbers[i] = wave * WRITERS + i;
        CHECK_INT(pthread_create(&threads[i], NULL, write_events, &numbers[i]), 0);
    }
    for (int i = 0; i < WRITERS; i++) {
        pthread_join(threads[i], NULL);
    }
}

TEST(every_event_is_read_once_or_counted_as_lost)
{
    tailrace_options options = {
        .size = sizeof options, .run_dir = unit_directory(), .pool_bytes = POOL_BYTES};
    CHECK_INT(tailrace_init(&options), TAILRACE_OK);
    struct pool_header *header = process_attach()->header;
    static struct reader reader;
    reader.pool = (struct pool_file){.header = header, .identity = header->identity, .is_alive = 1};
    reader.leases = g_array_new(false, false, sizeof(struct page_lease));

    pthread_t thread;
    CHECK_INT(pthread_create(&thread, NULL, read_events, &reader), 0);
    for (int wave = 0; wave < WAVES; wave++) {
        run_writers(wave);
    }
    tailrace_span_end(handed_over);
    atomic_store(&reader.is_over, true);
    pthread_join(thread, NULL);

    uint64_t lost = 0;
    for (int cause = 0; cause < POOL_LOSSES; cause++) {
        lost += pool_file_lost(&reader.pool, cause);
    }
    CHECK_INT(reader.faults, 0);
    CHECK(reader.events > 10 * POOL_BYTES / 64);
    CHECK_INT(reader.events + lost, WAVES * WRITERS * ROUNDS * EVENTS_A_ROUND);
    g_array_unref(reader.leases);
}
