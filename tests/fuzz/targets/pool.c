/* A collector's drain meets one pool: while its program lives, and again once that has ended.
 *
 * An input's first byte holds `enum story`. The rest is writes to the sparse file, one to a part: a
 * byte for the region, two for an offset in it, and the bytes to put there. */
#include "collector/drain/drain.h"
#include "collector/drain/open_spans.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "proto/run_dir.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/use.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define POOL_NAME "0000000000000001" RUN_DIR_POOL_SUFFIX

enum story {
    STORY_IS_SEEN_ALIVE = 1,
    STORY_IS_CUT_SHORT = 2,
    STORY_IS_GIVEN_UP = 4, /* As when the spool is full. */
};

enum {
    BLOCKS = 1,
    PLACES_MAX = 40, /* Slots or cells. Reading thousands of empty ones would only take time. */
};

/* The paths of modules come from the input, so no file may be opened for them. The linker sends the
 * call here, and the answer is that of a collector with no room for another. */
struct source *__wrap_symbols_acquire(struct symbols *symbols G_GNUC_UNUSED,
                                      const struct module *module G_GNUC_UNUSED,
                                      const struct process_claim *claim G_GNUC_UNUSED,
                                      int64_t now_ns G_GNUC_UNUSED)
{
    return NULL;
}

static struct drain *start_drain(void)
{
    static struct host host = {.name = "web1"};
    host.labels = g_array_new(false, false, sizeof(struct event_label));
    struct error err;
    struct standing standing = {"all,-off", "all", "stream", 10 * NS_PER_MS, NULL};
    struct recordings *recordings = recordings_new(&standing, &host, &err);
    REQUIRE_OK(recordings != NULL, err);
    struct run_dir *run_dir =
        run_dir_open(g_build_filename(fuzz_directory(), "run", NULL), recordings, &err);
    REQUIRE_OK(run_dir != NULL, err);
    g_autofree char *spool_path = g_build_filename(fuzz_directory(), "spool", NULL);
    struct spool *spool = spool_open(spool_path, 64 << 20, &err);
    REQUIRE_OK(spool != NULL, err);
    int state_fd = open(fuzz_directory(), O_RDONLY | O_DIRECTORY);
    struct memo *memo = memo_open(state_fd, &err);
    REQUIRE_OK(memo != NULL, err);
    struct symbols *symbols = symbols_new(&err);
    REQUIRE_OK(symbols != NULL, err);
    return drain_new(run_dir, outbox_new(spool, memo, timebase_open(state_fd)), symbols, &host);
}

static void write_part(int fd, struct text part)
{
    const uint64_t regions[] = {0,
                                POOL_SITES_AT,
                                POOL_NAMES_AT,
                                POOL_SLOTS_AT,
                                POOL_CELLS_AT,
                                POOL_LEASES_AT,
                                pool_blocks_at(BLOCKS),
                                pool_modules_at(BLOCKS),
                                pool_methods_at(BLOCKS)};
    uint64_t offset = regions[fuzz_take_byte(&part) % G_N_ELEMENTS(regions)];
    offset += fuzz_take_byte(&part);
    offset += (uint64_t)fuzz_take_byte(&part) << 8;
    REQUIRE(file_write_at(fd, part.data, part.size, (off_t)offset));
}

/* Keeps the drain from looking at any process but this one, and the pool small. */
static void confine(int fd)
{
    struct pool_header header = {0};
    REQUIRE(file_read_at(fd, &header, sizeof header, 0) == sizeof header);
    struct stat namespace;
    REQUIRE(stat("/proc/self/ns/pid", &namespace) == 0);
    header.identity.pid_namespace = namespace.st_ino;
    header.identity.pid = header.identity.pid == 0 ? 0 : getpid();
    if (header.identity.block_count <= POOL_BLOCKS_MAX) {
        header.identity.block_count = MIN(header.identity.block_count, BLOCKS + 1);
    }
    header.slot_count = MIN(header.slot_count, PLACES_MAX);
    header.cell_count = MIN(header.cell_count, PLACES_MAX);
    REQUIRE(file_write_at(fd, &header, sizeof header, 0));
}

static int write_pool(int dir_fd, struct text input)
{
    int fd = openat(dir_fd, POOL_NAME, O_RDWR | O_CREAT | O_EXCL, 0600);
    REQUIRE(fd >= 0 && ftruncate(fd, (off_t)pool_methods_at(BLOCKS)) == 0);
    while (input.size > 0) {
        write_part(fd, fuzz_take_part(&input));
    }
    confine(fd);
    return fd;
}

static void drain_all(struct drain *drain)
{
    REQUIRE_OK(drain_round(drain, DRAIN_ALL, DRAIN_GIVE_UP_LATER, clock_steady_ns()), drain->stall);
}

/* As triggers and snapshots do. */
static void copy_open_spans(struct drain *drain, struct pool_file *pool)
{
    static struct batch_builder *builder;
    if (builder == NULL) {
        builder = batch_builder_new();
    }
    uint64_t now_ticks = UINT32_MAX;
    g_autoptr(GArray) spans = open_spans_find_live(pool, now_ticks);
    decoder_begin(drain->harvest.decoder, pool);
    for (guint i = 0; i < spans->len; i++) {
        const struct open_span *open = &g_array_index(spans, struct open_span, i);
        decoder_copy_open_span(drain->harvest.decoder, builder, open->thread, open->span,
                               now_ticks);
    }
    if (batch_builder_count(builder) > 0) {
        g_autoptr(GByteArray) frame = g_byte_array_new();
        frame_encode(frame, &(struct frame_name){0}, builder);
        (void)use_frame(frame->data, frame->len);
    }
}

static void meet_alive(struct drain *drain, int fd)
{
    REQUIRE(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0);
    drain_all(drain);
    GPtrArray *pools = drain->run_dir->pools;
    struct pool_file *pool = pools->len > 0 ? pools->pdata[0] : NULL;
    if (pool != NULL && pool->state == POOL_READY) {
        copy_open_spans(drain, pool);
    }
}

static void give_up(struct drain *drain)
{
    run_dir_scan(drain->run_dir);
    for (guint i = 0; i < drain->run_dir->pools->len; i++) {
        struct pool_file *pool = drain->run_dir->pools->pdata[i];
        struct error err;
        pool_file_inspect(pool);
        (void)harvest_count(&drain->harvest, pool);
        harvest_give_up(&drain->harvest, pool);
        REQUIRE_OK(outbox_commit(drain->harvest.outbox, SPOOL_LOSSES, &err), err);
    }
}

/* A server must take every frame, whatever the pool held. */
static void take_frames(struct spool *spool)
{
    struct spool_item item;
    while (spool_next(spool, &item)) {
        REQUIRE(item.cause == NULL);
        if (item.frame != NULL) {
            struct frame_header header;
            memcpy(&header, item.frame, sizeof header);
            (void)use_frame(item.frame, item.frame_bytes);
            (void)spool_acknowledge(spool, &header.name.stream, header.name.sequence);
        }
    }
}

/* Only a pool of a newer format may outlast its program. */
static void require_gone(struct run_dir *run_dir)
{
    if (run_dir->pools->len > 0) {
        const struct pool_file *pool = run_dir->pools->pdata[0];
        REQUIRE(pool->state == POOL_NEWER && unlinkat(run_dir->fd, POOL_NAME, 0) == 0);
        run_dir_sweep(run_dir);
    }
    REQUIRE(run_dir->pools->len == 0);
}

FUZZ_TARGET(pool)
{
    static struct drain *drain;
    if (drain == NULL) {
        drain = start_drain();
    }
    unsigned story = fuzz_take_byte(&input);
    int fd = write_pool(drain->run_dir->fd, input);
    if ((story & STORY_IS_SEEN_ALIVE) != 0) {
        meet_alive(drain, fd);
    }
    if ((story & STORY_IS_CUT_SHORT) != 0) {
        REQUIRE(ftruncate(fd, (off_t)pool_blocks_at(BLOCKS) + POOL_PAGE_BYTES) == 0);
    }
    REQUIRE(close(fd) == 0);
    if ((story & STORY_IS_GIVEN_UP) != 0) {
        give_up(drain);
    }
    drain_all(drain);
    take_frames(drain->harvest.outbox->spool);
    require_gone(drain->run_dir);
}
