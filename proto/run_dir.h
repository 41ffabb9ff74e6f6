/* The names in the run directory, where programs, the collector and its clients meet. */
#ifndef PROTO_RUN_DIR_H
#define PROTO_RUN_DIR_H

#define RUN_DIR_DEFAULT "/dev/shm/tailrace"

/* A pool is its id in 16 hex digits, and this. */
#define RUN_DIR_POOL_SUFFIX ".pool"

/* The collector's category rule, for programs to read as they start: `struct pool_rule`. */
#define RUN_DIR_RULE "categories"

/* The profilers that recordings want of programs as they start: `struct pool_start_wishes`. */
#define RUN_DIR_WISHES "profilers"

/* control.proto. A socket's path is limited to 107 bytes and a directory's is not, so both ends
 * open the directory and format this path with the descriptor. */
#define RUN_DIR_SOCKET "collector.sock"
#define RUN_DIR_SOCKET_PATH "/proc/self/fd/%d/" RUN_DIR_SOCKET

#endif
