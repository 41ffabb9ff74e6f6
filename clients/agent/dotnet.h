/* Under `tailrace run`, a .NET program is not profiled from inside. The agent starts a tracer for
 * it, and has the runtime wait for that before any managed code runs.
 *
 * The program is never left waiting, since it is a thread of its own that lets it go on: once the
 * tracer is ready, has died or has taken 3 s. No child inherits the wait. */
#ifndef CLIENTS_AGENT_DOTNET_H
#define CLIENTS_AGENT_DOTNET_H

#include <stdbool.h>

/* As the agent starts. Returns true if it has handed the program over, and is to stay off. */
bool dotnet_hand_over(void);

#endif
