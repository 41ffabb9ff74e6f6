/* A shared mapping of a file that its owner may shrink at any moment. Touching the part that is
 * gone would raise SIGBUS; here that part turns into zeros, and the map says so. All maps belong to
 * one thread at a time. */
#ifndef COLLECTOR_DRAIN_GUARDED_MAP_H
#define COLLECTOR_DRAIN_GUARDED_MAP_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

struct guarded_map {
    char *base; /* NULL while it is not mapped. */
    size_t size;
    volatile sig_atomic_t has_faulted;
    struct guarded_map *next;
    struct guarded_map **link; /* What points at this one. */
};

/* `map` must not move while it is mapped. On failure errno is set. */
bool guarded_map_open(struct guarded_map *map, int fd, size_t size);
void guarded_map_close(struct guarded_map *map);

#endif
