/* A .NET runtime's diagnostics socket. Each connection takes one command. The protocol is in
 * ipc-protocol.md of Microsoft's dotnet/diagnostics. */
#ifndef COLLECTOR_DOTNET_DIAGNOSTICS_H
#define COLLECTOR_DOTNET_DIAGNOSTICS_H

#include "common/base/error.h"
#include "common/base/text.h"

#include <stdint.h>
#include <sys/types.h>

/* Whether it has loaded the runtime. A program that was compiled with Native AOT has none. */
bool diagnostics_has_runtime(pid_t pid);
/* Whether it also has a socket that we may use; if not, says why. ERROR_NOT_FOUND for no socket. */
bool diagnostics_is_open(pid_t pid, struct error *err);

/* Commands of EventPipe. Each COLLECT can say more than the one before. */
enum diagnostics_command {
    DIAGNOSTICS_STOP = 1,
    DIAGNOSTICS_COLLECT_2 = 3, /* From .NET Core 3.1 on */
    DIAGNOSTICS_COLLECT_3,     /* .NET 8 */
    DIAGNOSTICS_COLLECT_4,     /* .NET 9 */
};

/* Never waits. Returns the connection, which does not block, or -1. */
int diagnostics_send(pid_t pid, enum diagnostics_command command, const GByteArray *payload,
                     struct error *err);

enum diagnostics_reply {
    DIAGNOSTICS_PENDING,
    DIAGNOSTICS_DONE,
    DIAGNOSTICS_UNKNOWN_COMMAND,
    DIAGNOSTICS_FAILED,
};

/* Takes the reply off the front of what has been received. `*session` is set if it is DONE. */
enum diagnostics_reply diagnostics_read_reply(GString *received, uint64_t *session,
                                              struct error *err);

#endif
