/* Writes a pool on another process's behalf (proto/pool.h, proto/pool_profile.h). One thread at a
 * time. It keeps no descriptor. A sample for which there is no room is a counted loss. */
#ifndef COLLECTOR_WRITER_POOL_WRITER_H
#define COLLECTOR_WRITER_POOL_WRITER_H

#include "collector/proc/identity.h"
#include "collector/symbols/module.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "proto/pool_dotnet.h"

struct pool_plan {
    int dir_fd;
    uid_t owner; /* The collector's user, who has to read it; or -1 for ourselves. */
    uint64_t pool_bytes;
    uint32_t profilers; /* A bit for each that was asked for. */
    int64_t interval_ns;
    bool is_dotnet;
    enum pool_life life; /* Of such a process. */
};

struct pool_sample {
    int64_t time_ns; /* On the steady clock. */
    int64_t weight_ns;
    pid_t tid;
    const char *thread;
    const uint64_t *frames;
    size_t frame_count; /* At most POOL_FRAMES_MAX. */
    bool is_whole;
};

struct pool_writer;

/* No sample may be older than `start_ns`. Borrows the plan's directory. */
struct pool_writer *pool_writer_open(const struct pool_plan *plan, const struct identity *identity,
                                     int64_t start_ns, struct error *err);
/* Leaves the pool to the collector. Accepts NULL. */
void pool_writer_close(struct pool_writer *writer);

/* The module's number, or 0 if the table is full. */
uint32_t pool_writer_add_module(struct pool_writer *writer, const struct module *module);
/* Returns whether there was room. */
bool pool_writer_add_sample(struct pool_writer *writer, const struct pool_sample *sample);
/* The same for any event. */
bool pool_writer_add_record(struct pool_writer *writer, pid_t tid, const char *thread,
                            const struct pool_record *record);
void pool_writer_count_loss(struct pool_writer *writer, enum pool_loss cause, uint64_t events);
/* What recordings want of it now, or 0 until the collector has said. */
uint64_t pool_writer_wish(const struct pool_writer *writer, int64_t now_wall_ns);
/* Reports these profilers as on, or as unsupported, and the others as off. */
void pool_writer_report(struct pool_writer *writer, uint32_t profilers, int64_t interval_ns);
/* Reports `cpu` as degraded. */
void pool_writer_degrade(struct pool_writer *writer, const char *reason);

/* ---- Only for a .NET process ---- */

/* The collector's user may change all of these at any time. */
const struct pool_header *pool_writer_header(const struct pool_writer *writer);
struct pool_profile *pool_writer_profile(const struct pool_writer *writer);
struct pool_dotnet *pool_writer_dotnet(const struct pool_writer *writer);

/* The method's offset, or 0 if there is no room. */
uint32_t pool_writer_add_method(struct pool_writer *writer, struct text name);

#endif
