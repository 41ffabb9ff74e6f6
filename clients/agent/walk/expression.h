/* The DWARF expressions that occur in call frame information: in PLTs, signal frames, realigned
 * stacks and hand-written assembly. */
#ifndef CLIENTS_AGENT_WALK_EXPRESSION_H
#define CLIENTS_AGENT_WALK_EXPRESSION_H

#include "clients/agent/walk/frame.h"

/* Starts with `first` on its stack. Fails on an operation that it does not know. */
bool expression_evaluate(struct frame *frame, const struct rule *rule, uintptr_t first,
                         uintptr_t *result);

#endif
