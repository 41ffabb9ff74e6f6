/* The drain thread: waits for whatever needs doing, and does it in short steps. */
#ifndef COLLECTOR_LOOP_H
#define COLLECTOR_LOOP_H

#include "collector/control/control_socket.h"
#include "collector/control/requests.h"
#include "collector/dotnet/scout.h"
#include "collector/monitor/monitor.h"

/* All is borrowed, and is the thread's until it has ended. */
struct loop {
    int64_t flush_every_ns;
    int stop_fd; /* Readable when it is time to stop. */
    struct recordings *recordings;
    struct plan *plan;
    struct run_dir *run_dir;
    struct symbols *symbols;
    struct spool *spool;
    struct drain *drain;
    struct flight *flight;
    struct uplink *uplink;
    struct monitor *monitor;
    struct scout *scout;
    struct control_socket *control; /* Replaced if the run directory is, maybe by NULL. */
    struct requests requests;

    /* Its own. */
    int64_t recheck_ns; /* When waiting pages are next looked at. */
    int64_t greet_ns;   /* When new pools are; or INT64_MAX. */
};

/* A thread's function, which takes a struct loop. It ends with the last flush. */
void *loop_run(void *argument);

#endif
