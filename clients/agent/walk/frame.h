/* One frame of the calling thread, and the step to its caller. Unwinding information may be wrong
 * or missing, so no address is read unless it is known to be mapped. */
#ifndef CLIENTS_AGENT_WALK_FRAME_H
#define CLIENTS_AGENT_WALK_FRAME_H

#include "clients/agent/thread.h"
#include "clients/agent/walk/machine.h"
#include "clients/agent/walk/row.h"

struct frame {
    struct registers registers;
    struct stack_range stack; /* All of this can be read, */
    uintptr_t probed_page;    /* and this. */
};

/* Call it once the registers are filled in. */
void frame_begin(struct frame *frame);

/* Whether the 8 bytes there can be read. It sets errno. */
bool frame_can_read(uintptr_t address);

bool frame_read(struct frame *frame, uintptr_t address, uintptr_t *word);

static inline bool frame_register(const struct frame *frame, uint64_t number, uintptr_t *value)
{
    if (number >= MACHINE_REGISTERS || (frame->registers.known >> number & 1) == 0) {
        return false;
    }
    *value = frame->registers.values[number];
    return true;
}

/* Makes it its caller's frame. On failure it is unchanged. */
bool frame_step(struct frame *frame, const struct row *row);

#endif
