/* What a .NET process is called. */
#ifndef COMMON_FORMATS_NETTRACE_COMMAND_H
#define COMMON_FORMATS_NETTRACE_COMMAND_H

#include "common/base/text.h"

/* Many services are the one program `dotnet`, and this label tells them apart. */
#define COMMAND_ASSEMBLY_LABEL "assembly"

/* The file's name, without a directory of Linux or Windows and without `.exe`. */
struct text command_program(struct text path);
/* `Shop` for an argument such as `/app/Shop.dll`; empty for any other. */
struct text command_assembly(struct text argument);

#endif
