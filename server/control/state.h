/* What the files of this folder share. */
#ifndef SERVER_CONTROL_STATE_H
#define SERVER_CONTROL_STATE_H

#include "server/control/control.h"
#include "server/control/plan.h"

struct control {
    struct control_options options;
    struct definition_routes recordings;
    struct definition_routes triggers;
    struct task adopt;
    struct plan plan;
    GQueue peers;
};

/* Has each link ask for its orders. */
void peers_wake(struct control *control);

#endif
