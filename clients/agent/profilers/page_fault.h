/* Tells a signal that waited for a page fault to end from one that interrupted the program. */
#ifndef CLIENTS_AGENT_PROFILERS_PAGE_FAULT_H
#define CLIENTS_AGENT_PROFILERS_PAGE_FAULT_H

#include <stdbool.h>
#include <ucontext.h>

/* False where it cannot tell. Under the guard. */
bool page_fault_is_ending(const ucontext_t *context);

#endif
