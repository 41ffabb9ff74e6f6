#include "collector/attach/walk.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    STACK_WORDS = 2048,
    ROUNDS = 300,
};

static uint64_t below(uint64_t limit)
{
    return (uint64_t)g_rand_double_range(unit_random(), 0, (double)limit);
}

/* A word that looks like code, like stack, or like nothing. */
static uint64_t plausible_word(uint64_t code_at, uint64_t code_bytes, uint64_t stack_at)
{
    uint64_t kind = below(3);
    return kind == 0   ? code_at + below(code_bytes)
           : kind == 1 ? stack_at + 8 * below(STACK_WORDS)
                       : (uint64_t)g_rand_int(unit_random()) << below(33);
}

static void scramble(struct machine *machine, uint64_t *stack, uint64_t code_at, uint64_t bytes)
{
    *machine = (struct machine){.stack_at = UINT64_C(0x7f0000000000),
                                .stack = (const unsigned char *)stack,
                                .stack_bytes = below(STACK_WORDS * sizeof *stack)};
    for (int i = 0; i < STACK_WORDS; i++) {
        stack[i] = plausible_word(code_at, bytes, machine->stack_at);
    }
    for (int i = 0; i < MACHINE_REGISTERS; i++) {
        machine->registers[i] = plausible_word(code_at, bytes, machine->stack_at);
    }
    machine->registers[MACHINE_STACK_POINTER] = machine->stack_at;
    machine->registers[MACHINE_PC] = code_at + below(bytes);
}

TEST(a_walk_of_any_stack_ends_and_stays_in_code)
{
    struct code_cache *cache = code_cache_new();
    struct space *space = space_new(getpid(), cache);
    space_read(space);
    struct mapping libc = *space_find(space, (uint64_t)getppid);
    CHECK(libc.code != NULL);
    size_t deepest = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t stack[STACK_WORDS];
        struct walk_start start = {.chain = stack, .chain_count = below(STACK_WORDS)};
        scramble(&start.machine, stack, libc.start, libc.end - libc.start);
        struct walk walk;
        walk_stack(&walk, &start, space, cache);
        CHECK(walk.count >= 1 && walk.count <= POOL_FRAMES_MAX);
        for (size_t i = 0; i < walk.count; i++) {
            CHECK(space_find(space, walk.addresses[i]) != NULL);
        }
        deepest = MAX(deepest, walk.count);
    }
    CHECK(deepest > 2);
    space_free(space);
    code_cache_free(cache);
}

TEST(a_new_mapping_replaces_just_what_it_covers)
{
    struct space *space = space_new(getpid(), NULL);
    space_add(space, &(struct mapping){.start = 0x1000, .end = 0x9000, .inode = 1, .path = "/a"});
    space_add(space, &(struct mapping){.start = 0x3000, .end = 0x4000, .path = "//anon"});
    CHECK(space_find(space, 0xfff) == NULL && space_find(space, 0x9000) == NULL);
    CHECK_STRING(space_find(space, 0x2fff)->path, "/a");
    CHECK(space_find(space, 0x3000)->path == NULL);
    CHECK_INT(space_find(space, 0x4000)->file_start, 0x3000);
    space_add(space, &(struct mapping){.end = 0x5000, .inode = 2, .path = "/b (deleted)"});
    CHECK_STRING(space_find(space, 0x3000)->path, "/b");
    CHECK_INT(space_find(space, 0x5000)->start, 0x5000);
    space_free(space);
}

/* Returns for how many addresses it has a rule. */
static int try_steps(int fd, uint64_t *stack)
{
    struct code_file *file = code_file_read(fd, 1 << 20);
    int known = 0;
    for (int i = 0; file != NULL && i < 20; i++) {
        struct step *step = code_file_step(file, below(0x5000));
        struct machine machine = {.stack = (const unsigned char *)stack, .stack_bytes = 512};
        (void)step_take(step, &machine);
        known += step->kind != STEP_UNKNOWN;
        g_free(step);
    }
    CHECK(file == NULL || file->table_bytes <= 1 << 20);
    code_file_free(file);
    return known;
}

TEST(a_damaged_file_gives_steps_or_none)
{
    g_autofree char *sound = NULL;
    gsize bytes = 0;
    CHECK(g_file_get_contents("/bin/true", &sound, &bytes, NULL));
    uint64_t stack[STACK_WORDS] = {0};
    int fd = memfd_create("damaged", MFD_CLOEXEC);
    int known = 0;
    for (int round = 0; round < ROUNDS; round++) {
        CHECK_INT(pwrite(fd, sound, bytes, 0), bytes);
        for (uint64_t blows = below(200); blows > 0; blows--) {
            /* The headers lie at both ends. */
            uint64_t at = blows % 8 == 0 ? (bytes - 2000 + below(2800)) % bytes : below(bytes);
            CHECK_INT(pwrite(fd, &(uint8_t){(uint8_t)below(256)}, 1, (off_t)at), 1);
        }
        CHECK_INT(ftruncate(fd, (off_t)(round % 10 == 0 ? below(bytes) : bytes)), 0);
        known += try_steps(fd, stack);
    }
    (void)close(fd);
    CHECK(known > ROUNDS);
}

/* One function of 100 bytes at 0x1000. After its first 4, it has a frame of 24. */
static const uint32_t go_table[] = {
    [0] = 0xfffffff1, [1] = 0x08010000, [2] = 1,           [6] = 0x1000,
    [14] = 72,        [16] = 84,        [19] = 0x60300402, /* Its sizes: +1 for 4 bytes, +24 for 96.
                                                            */
    [22] = 12,        [23] = 100,                          /* The index. */
    [28] = 4,         [34] = 0,                            /* The function. */
};

static void check_name_is_within(void *context, uint64_t start G_GNUC_UNUSED,
                                 uint64_t end G_GNUC_UNUSED, const char *name)
{
    const struct text *bytes = &((const struct go_table *)context)->bytes;
    CHECK(name >= bytes->data && name + strlen(name) < bytes->data + bytes->size);
}

static int64_t go_frame_bytes(const void *table, size_t bytes, uint64_t address)
{
    struct go_table opened = go_table_open((struct text){table, bytes}, (struct text){0}, 0);
    go_table_visit(&opened, check_name_is_within, &opened);
    g_autofree struct step *step = step_from_go(&opened, address);
    return step == NULL ? -1 : (int64_t)step->frame_bytes;
}

TEST(a_go_table_gives_frame_sizes_and_a_damaged_one_no_absurd_ones)
{
    CHECK_INT(go_frame_bytes(go_table, sizeof go_table, 0x1003), 0);
    CHECK_INT(go_frame_bytes(go_table, sizeof go_table, 0x1004), 24);
    CHECK_INT(go_frame_bytes(go_table, sizeof go_table, 0x1064), -1);
    for (int round = 0; round < 10 * ROUNDS; round++) {
        size_t bytes = sizeof go_table - below(2) * below(100);
        g_autofree uint8_t *damaged = g_memdup2(go_table, bytes);
        for (uint64_t blows = below(8); blows > 0; blows--) {
            damaged[below(bytes)] = (uint8_t)below(256);
        }
        CHECK(go_frame_bytes(damaged, bytes, 0x1000 + below(100)) <= INT32_MAX);
    }
}
