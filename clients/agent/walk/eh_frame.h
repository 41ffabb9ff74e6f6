/* Finds a function's call frame information in a loaded module's .eh_frame. The format is in the
 * Linux Standard Base, under "Exception Frames". */
#ifndef CLIENTS_AGENT_WALK_EH_FRAME_H
#define CLIENTS_AGENT_WALK_EH_FRAME_H

#include "clients/agent/walk/bytes.h"

struct eh_function {
    uintptr_t start;
    uint64_t code_factor;
    int64_t data_factor;
    bool is_signal_frame;
    struct bytes common; /* Instructions that it shares with other functions, */
    struct bytes own;    /* and then its own. */
};

/* `index` is the module's .eh_frame_hdr, or NULL. */
bool eh_frame_find(const unsigned char *index, uintptr_t pc, struct eh_function *function);

#endif
