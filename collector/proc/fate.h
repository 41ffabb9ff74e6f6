/* Learns from outside how a program ended that could not say so itself, as after an exec or an
 * _exit. One thread. */
#ifndef COLLECTOR_PROC_FATE_H
#define COLLECTOR_PROC_FATE_H

#include "collector/proc/process_finder.h"

enum fate_verdict {
    FATE_UNKNOWN,
    FATE_CLEAN, /* It lived on as another program, or exited with any status. */
    FATE_SIGNALLED,
};

struct fate;

/* Returns NULL unless the process is still there, if only as a zombie. While `*spare_fds` is not 0,
 * it takes one, with which it can judge the process after its parent has reaped it. It borrows that
 * count. */
struct fate *fate_follow(struct process_finder *finder, const struct process_claim *claim,
                         unsigned *spare_fds);
/* Accepts NULL. */
void fate_free(struct fate *fate);

/* Only once the program has let go of its pool, and best soon after: the program that an exec has
 * started may be killed in its turn. The first verdict that is known stays. Accepts NULL. */
enum fate_verdict fate_judge(struct fate *fate);

#endif
