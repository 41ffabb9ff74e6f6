/* Files, lines and inlined functions, from DWARF. One thread at a time. */
#ifndef COLLECTOR_SYMBOLS_DEBUG_INFO_H
#define COLLECTOR_SYMBOLS_DEBUG_INFO_H

#include "collector/symbols/module.h"

struct debug_info;

/* Borrows the descriptors for its life. `shared_fd` is the file that dwz has moved common parts to,
 * or -1. Returns NULL if the information is absent, incomplete or too large. */
struct debug_info *debug_info_read(int fd, int shared_fd);
/* Accepts NULL. */
void debug_info_free(struct debug_info *info);

/* Fills in from 1 to NAME_FRAMES_MAX frames, as in a struct name, and returns how many. */
size_t debug_info_find(struct debug_info *info, uint64_t address, struct name_frame *frames);

/* An estimate of its memory. Accepts NULL. */
size_t debug_info_bytes(const struct debug_info *info);

#endif
