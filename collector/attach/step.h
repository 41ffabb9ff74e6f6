/* How to get from a frame at one address to its caller's. */
#ifndef COLLECTOR_ATTACH_STEP_H
#define COLLECTOR_ATTACH_STEP_H

#include "collector/attach/machine.h"
#include "collector/symbols/go_table.h"

#include <elfutils/libdw.h>

enum step_kind {
    STEP_UNKNOWN,   /* Nothing describes the address. */
    STEP_OUTERMOST, /* The thread's entry. */
    STEP_RECIPES,
    STEP_GO,
    STEP_GO_SWITCH, /* Go's runtime changes stacks here; only frame pointers lead on. */
};

struct step_operation {
    uint8_t code;   /* DW_OP_* */
    uint8_t source; /* The register of DW_OP_bregx. */
    uint8_t result; /* For DW_OP_stack_value and DW_OP_piece, which end a recipe: whose it is. */
    int64_t operand;
};

struct step {
    enum step_kind kind;
    bool is_signal;       /* The caller was interrupted, so its address is not a return address. */
    uint32_t frame_bytes; /* Of STEP_GO. */
    uint32_t count;
    /* The recipe of the canonical frame address, then one for each saved register. */
    struct step_operation operations[];
};

/* For g_free(). NULL if `cfi` says nothing that can be followed about the address. */
struct step *step_from_cfi(Dwarf_CFI *cfi, uint64_t address);
/* The same by Go's table. Frame pointers alone would pass over the caller of every function that
 * has no frame. */
struct step *step_from_go(const struct go_table *table, uint64_t address);
struct step *step_new(enum step_kind kind, uint32_t frame_bytes);

/* Gives `machine` the caller's registers. Fails, and changes nothing, if the way to the return
 * address leaves the copy of the stack. */
bool step_take(const struct step *step, struct machine *machine);
/* The same for a frame that has no step: by its frame pointer; or as if it had just been called. */
bool step_by_frame_pointer(struct machine *machine);
bool step_as_leaf(struct machine *machine);

#endif
