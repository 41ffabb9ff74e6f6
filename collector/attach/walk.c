#include "collector/attach/walk.h"

struct walker {
    struct walk *walk;
    struct space *space;
    struct code_cache *cache;
    const struct walk_start *start;
    size_t chain_next; /* The entries before it are frames that the walk has too. */
    bool is_on_chain;  /* So is its last frame, and the chain may go on from there. */
};

/* NULL if there is no code at the address. */
static const struct step *find_step(const struct walker *walker, uint64_t address)
{
    static const struct step unknown = {.kind = STEP_UNKNOWN};
    const struct mapping *mapping = space_find(walker->space, address);
    if (mapping == NULL || mapping->code == NULL) {
        return mapping == NULL ? NULL : &unknown;
    }
    return code_cache_step(walker->cache, mapping->code,
                           address - mapping->start + mapping->file_start);
}

static bool is_in_code(const struct walker *walker, const struct machine *machine)
{
    return space_find(walker->space, machine->registers[MACHINE_PC] - 1) != NULL;
}

/* What a file leaves without rules is mostly a stub that has no frame, whereas a JIT's code has
 * one. */
static bool guess_caller(const struct walker *walker, struct machine *machine, uint64_t address)
{
    if (walker->walk->count == 1 && space_find(walker->space, address)->code != NULL) {
        struct machine caller = *machine;
        if (step_as_leaf(&caller) && is_in_code(walker, &caller)) {
            *machine = caller;
            return true;
        }
    }
    return step_by_frame_pointer(machine);
}

static bool go_to_caller(const struct walker *walker, const struct step *step,
                         struct machine *machine, uint64_t address)
{
    uint64_t callee_at = machine->registers[MACHINE_STACK_POINTER];
    bool has_moved = false;
    if (step->kind == STEP_UNKNOWN) {
        has_moved = guess_caller(walker, machine, address);
    } else {
        has_moved = step->kind == STEP_GO_SWITCH ? step_by_frame_pointer(machine)
                                                 : step_take(step, machine);
    }
    uint64_t caller_at = machine->registers[MACHINE_STACK_POINTER];
    bool may_stay = walker->walk->count == 1;
    return has_moved && is_in_code(walker, machine) &&
           (step->is_signal || caller_at > callee_at || (may_stay && caller_at == callee_at));
}

static void follow_in_chain(struct walker *walker, uint64_t return_address)
{
    const struct walk_start *start = walker->start;
    walker->is_on_chain = walker->chain_next < start->chain_count &&
                          machine_code_address(start->chain[walker->chain_next]) == return_address;
    walker->chain_next += walker->is_on_chain;
}

/* `last` is the kind of the frame at which the walk stopped. */
static void finish_by_chain(const struct walker *walker, enum step_kind last)
{
    struct walk *walk = walker->walk;
    for (size_t i = walker->chain_next;
         walker->is_on_chain && i < walker->start->chain_count && last != STEP_OUTERMOST; i++) {
        uint64_t address = machine_code_address(walker->start->chain[i]) - 1;
        const struct step *step = find_step(walker, address);
        if (step == NULL || walk->count == POOL_FRAMES_MAX) {
            break;
        }
        walk->addresses[walk->count++] = address;
        last = step->kind;
    }
    /* Go's scheduler runs for no goroutine, so nothing lies beyond the switch to it. */
    walk->is_whole = last == STEP_OUTERMOST || last == STEP_GO_SWITCH;
}

void walk_stack(struct walk *walk, const struct walk_start *start, struct space *space,
                struct code_cache *cache)
{
    struct walker walker = {walk, space, cache, start, .is_on_chain = false};
    struct machine machine = start->machine;
    uint64_t address = machine.registers[MACHINE_PC];
    walk->count = 0;
    walk->is_whole = false;
    while (walk->count < POOL_FRAMES_MAX) {
        walk->addresses[walk->count++] = address;
        const struct step *step = find_step(&walker, address);
        if (step == NULL) {
            return;
        }
        if (walk->count == 1) {
            walker.is_on_chain = step->kind != STEP_RECIPES;
        }
        if (step->kind == STEP_OUTERMOST || !go_to_caller(&walker, step, &machine, address)) {
            finish_by_chain(&walker, step->kind);
            return;
        }
        follow_in_chain(&walker, machine.registers[MACHINE_PC]);
        address = machine.registers[MACHINE_PC] - !step->is_signal;
    }
}
