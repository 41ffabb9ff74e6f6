#include "collector/drain/guarded_map.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* Global, since a signal handler has no other way to them. */
static struct guarded_map *maps;
static struct sigaction earlier_action;
static size_t page_bytes;

static void on_bus_error(int signal, siginfo_t *info, void *context)
{
    (void)context;
    for (struct guarded_map *map = maps; map != NULL; map = map->next) {
        size_t offset = (uintptr_t)info->si_addr - (uintptr_t)map->base;
        if (offset < map->size) {
            offset -= offset % page_bytes;
            map->has_faulted = true;
            if (mmap(map->base + offset, map->size - offset, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1,
                     0) != MAP_FAILED) {
                return;
            }
        }
    }
    /* Not ours. The access is tried again, and faults under the earlier action. */
    sigaction(signal, &earlier_action, NULL);
}

bool guarded_map_open(struct guarded_map *map, int fd, size_t size)
{
    if (page_bytes == 0) {
        page_bytes = (size_t)sysconf(_SC_PAGESIZE);
        struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
        sigaction(SIGBUS, &action, &earlier_action);
    }
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        return false;
    }
    *map = (struct guarded_map){.base = base, .size = size, .next = maps, .link = &maps};
    if (maps != NULL) {
        maps->link = &map->next;
    }
    maps = map;
    return true;
}

void guarded_map_close(struct guarded_map *map)
{
    if (map->base == NULL) {
        return;
    }
    *map->link = map->next;
    if (map->next != NULL) {
        map->next->link = map->link;
    }
    (void)munmap(map->base, map->size);
    map->base = NULL;
}
