/* The hosts that have been heard from. Any thread. When full, it forgets the host that has been
 * silent longest. */
#ifndef SERVER_STORE_HOSTS_H
#define SERVER_STORE_HOSTS_H

#include "server/store/store.h"

enum {
    HOSTS_MAX = 16384
};

struct hosts;

struct hosts *hosts_new(size_t limit, uint64_t limit_bytes);
/* Accepts NULL. */
void hosts_free(struct hosts *hosts);

/* As store_note_host(), and adds `events` and `lost` to the host's. */
void hosts_note(struct hosts *hosts, const struct store_host *host);
/* Notes each host of `from`. */
void hosts_add_all(struct hosts *hosts, struct hosts *from);
/* Copies, the longest silent first. The array frees them. */
GPtrArray *hosts_list(struct hosts *hosts);
/* The most that they add to the marks file. */
uint64_t hosts_bytes(struct hosts *hosts);

#endif
