/* The dashboard's bundle. The build writes its source, in clients/dashboard/embed.cmake. */
#ifndef CLIENTS_CLI_DASHBOARD_FILES_H
#define CLIENTS_CLI_DASHBOARD_FILES_H

#include "server/dashboard/file.h"

/* The last has no name. It is the only one if the build left the dashboard out. */
extern const struct dashboard_file dashboard_files[];

#endif
