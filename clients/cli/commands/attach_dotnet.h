/* `attach` for a .NET process. */
#ifndef CLIENTS_CLI_COMMANDS_ATTACH_DOTNET_H
#define CLIENTS_CLI_COMMANDS_ATTACH_DOTNET_H

#include "collector/dotnet/tracer.h"

/* Whether it is to be traced as one. If it has a runtime and is not, `*why` says why. */
bool attach_is_dotnet(pid_t pid, struct error *why);

/* Traces it until it ends, `for_ns` have passed or the user interrupts, and says what it got. */
bool attach_dotnet(const struct tracer_options *options, const struct identity *identity,
                   int64_t for_ns, struct error *err);

/* For the agent, which starts it in a program that `run` has started: see agent/dotnet.h. It
 * returns at once, and leaves a process that is nobody's child to trace the program to its end. */
bool attach_dotnet_starting(const struct tracer_options *options, const struct identity *identity,
                            struct error *err);

#endif
