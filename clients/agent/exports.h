/* Looks a function up in one library's own table. Unlike dlsym(), this takes no lock, allocates
 * nothing, and leaves dlerror() alone. */
#ifndef CLIENTS_AGENT_EXPORTS_H
#define CLIENTS_AGENT_EXPORTS_H

#include <link.h>

/* NULL if the library does not define it, or is NULL. */
void *exports_find(const struct link_map *library, const char *name);

#endif
