/* What several parts have to know of .NET. It needs nothing but libc. */
#ifndef PROTO_DOTNET_H
#define PROTO_DOTNET_H

#include <stdint.h>

/* The cause of loss for events that a runtime has dropped. */
#define DOTNET_LOSS "eventpipe_full"

/* How `run` has the agent hand a .NET program to a tracer. This holds the path of `tailrace`. */
#define DOTNET_TRACER_VARIABLE "TAILRACE_DOTNET_TRACER"
/* The runtime reads this as a number. The zeros tell our value from one that the user has set. */
#define DOTNET_SUSPEND_VARIABLE "DOTNET_DefaultDiagnosticPortSuspend"
#define DOTNET_SUSPEND_OFF "0000"
#define DOTNET_SUSPEND_ON "0001"
/* A runtime listens in its TMPDIR, on a socket whose name starts so. */
#define DOTNET_SOCKET_PREFIX "dotnet-diagnostic-"

/* Each message on it starts with this. */
struct dotnet_message {
    char magic[14];
    uint16_t bytes; /* With these. */
    uint8_t commands;
    uint8_t command;
    uint16_t spare;
};

#define DOTNET_MESSAGE_MAGIC "DOTNET_IPC_V1"

enum {
    DOTNET_COMMANDS_OF_EVENTPIPE = 2,
    DOTNET_COMMANDS_OF_PROCESS = 4,
    DOTNET_COMMAND_RESUME = 1,
    DOTNET_COMMAND_SET_VARIABLE = 3, /* From .NET 6. */
    DOTNET_REPLY_OK = 0,
};

_Static_assert(sizeof(struct dotnet_message) == 20, "it is .NET's");

#endif
