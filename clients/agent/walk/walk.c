#include "clients/agent/walk/walk.h"

#include "clients/agent/agent.h"
#include "clients/agent/real.h"
#include "clients/agent/walk/frame.h"
#include "clients/agent/walk/modules.h"

#include <link.h>

enum {
    CACHE_BITS = 14,
    RECENT_MODULES = 4,
    STEPS_MAX = 2 * POOL_FRAMES_MAX,
    FRAME_BYTES_MAX = 1 << 20, /* A frame pointer that leads further is just a number. */
};

/* Packed rows by frame. An entry that two threads have torn matches no frame. Zeroed by fork, as
 * the modules' numbers are. */
static struct cached_row {
    _Atomic uint64_t frame_xor_row;
    _Atomic uint64_t row;
} * cache;

struct walk {
    struct own_pool *pool;
    struct frame frame;
    bool was_interrupted; /* Its pc is not a return address. */
    bool is_in_chain;     /* A frame pointer led here. */
    struct module recent[RECENT_MODULES];
    unsigned recent_count;
};

enum step {
    STEP_TAKEN,
    STEP_AT_ENTRY,
    STEP_FAILED,
};

bool walk_start(void)
{
    cache = agent_process_memory(sizeof *cache << CACHE_BITS);
    return cache != NULL;
}

/* NULL if the address is in none. */
static const struct module *module_of(struct walk *walk, uintptr_t address)
{
    for (unsigned i = 0; i < walk->recent_count && i < RECENT_MODULES; i++) {
        if (address >= walk->recent[i].start && address < walk->recent[i].end) {
            return &walk->recent[i];
        }
    }
    struct module *module = &walk->recent[walk->recent_count % RECENT_MODULES];
    if (!modules_find(walk->pool, address, module)) {
        return NULL;
    }
    walk->recent_count++;
    return module;
}

static uint64_t frame_of(const struct module *module, uintptr_t address)
{
    bool is_numbered = module != NULL && module->number != 0;
    return is_numbered ? pool_frame(module->number, address - module->bias)
                       : pool_frame(0, address);
}

static bool find_row(const struct module *module, uintptr_t address, struct row *row)
{
    if (module == NULL) {
        return false;
    }
    uint64_t frame = frame_of(module, address);
    struct cached_row *cached = &cache[frame * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS)];
    uint64_t packed = atomic_load_explicit(&cached->row, memory_order_relaxed);
    if ((atomic_load_explicit(&cached->frame_xor_row, memory_order_relaxed) ^ packed) == frame) {
        row_unpack(packed, row);
        return true;
    }
    struct eh_function function;
    if (!eh_frame_find(module->eh_index, address, &function) ||
        !row_find(&function, address, row)) {
        return false;
    }
    packed = row_pack(row);
    if (packed != 0 && module->number != 0) {
        atomic_store_explicit(&cached->row, packed, memory_order_relaxed);
        atomic_store_explicit(&cached->frame_xor_row, frame ^ packed, memory_order_relaxed);
    }
    return true;
}

/* For a function that has made no frame yet, as hand-written ones often never do. */
static bool step_from_bare_leaf(struct walk *walk)
{
    uintptr_t caller;
    struct frame *frame = &walk->frame;
    struct row row;
    if (MACHINE_CALL_PUSHES_BYTES == 0 ||
        !frame_read(frame, frame->registers.values[MACHINE_SP], &caller) ||
        !find_row(module_of(walk, caller - 1), caller - 1, &row)) {
        return false;
    }
    static const struct row bare = {
        .frame = {.kind = RULE_IS_REGISTER, .number = MACHINE_SP, .offset = 8},
        .columns[ROW_RETURN] = {.kind = RULE_AT_OFFSET, .offset = -8},
    };
    return frame_step(frame, &bare);
}

static enum step step_by_frame_pointer(struct walk *walk)
{
    static const struct row chained = {
        .frame = {.kind = RULE_IS_REGISTER, .number = MACHINE_FP, .offset = 16},
        .columns[ROW_RETURN] = {.kind = RULE_AT_OFFSET, .offset = -8},
        .columns[ROW_FP] = {.kind = RULE_AT_OFFSET, .offset = -16},
        .columns[ROW_SPARE] = {.kind = RULE_UNDEFINED},
    };
    uintptr_t fp;
    if (!frame_register(&walk->frame, MACHINE_FP, &fp)) {
        return STEP_FAILED;
    }
    if (fp == 0 && walk->is_in_chain) {
        return STEP_AT_ENTRY;
    }
    walk->is_in_chain = true;
    bool is_near = fp - walk->frame.registers.values[MACHINE_SP] < FRAME_BYTES_MAX;
    return is_near && frame_step(&walk->frame, &chained) ? STEP_TAKEN : STEP_FAILED;
}

static enum step step(struct walk *walk, const struct module *module, uintptr_t address)
{
    bool was_interrupted = walk->was_interrupted;
    walk->was_interrupted = false;
    struct row row;
    if (find_row(module, address, &row)) {
        if (row.columns[ROW_RETURN].kind == RULE_UNDEFINED) {
            return STEP_AT_ENTRY;
        }
        walk->was_interrupted = row.is_signal_frame;
        walk->is_in_chain = false;
        return frame_step(&walk->frame, &row) ? STEP_TAKEN : STEP_FAILED;
    }
    /* Constructors are called from the loader's entry, which has no row. */
    if (module != NULL && module->bias == _r_debug.r_ldbase) {
        return STEP_AT_ENTRY;
    }
    return was_interrupted && step_from_bare_leaf(walk) ? STEP_TAKEN : step_by_frame_pointer(walk);
}

static void append(void *out, struct walk_result *result, uint64_t frame)
{
    memcpy((char *)out + result->frames * sizeof frame, &frame, sizeof frame);
    result->frames++;
}

struct walk_result walk_stack(struct own_pool *pool, const ucontext_t *context, const void *leaf,
                              void *out)
{
    struct walk walk;
    walk.pool = pool;
    walk.was_interrupted = true;
    walk.is_in_chain = false;
    walk.recent_count = 0;
    if (context != NULL) {
        machine_read_context(context, &walk.frame.registers);
    } else {
        machine_read_own(&walk.frame.registers);
    }
    frame_begin(&walk.frame);

    struct walk_result result = {0};
    if (leaf != NULL) {
        append(out, &result, frame_of(module_of(&walk, (uintptr_t)leaf), (uintptr_t)leaf));
    }
    bool shows_ours = context != NULL;
    enum step last = STEP_TAKEN;
    for (int steps = 0; last == STEP_TAKEN && result.frames < POOL_FRAMES_MAX &&
                        steps < STEPS_MAX && walk.frame.registers.pc >= MACHINE_PAGE_BYTES;
         steps++) {
        uintptr_t address = walk.frame.registers.pc - !walk.was_interrupted;
        const struct module *module = module_of(&walk, address);
        bool is_ours = real_is_ours((const void *)address);
        shows_ours = shows_ours && is_ours;
        if (shows_ours || !is_ours) {
            append(out, &result, frame_of(module, address));
        }
        last = step(&walk, module, address);
    }
    result.is_whole = last == STEP_AT_ENTRY;
    return result;
}
