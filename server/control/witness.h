/* What is kept of the event that fired a trigger. Any thread. */
#ifndef SERVER_CONTROL_WITNESS_H
#define SERVER_CONTROL_WITNESS_H

#include "proto/batch.h"

enum {
    WITNESS_JSON_BYTES_MAX = 16 << 10
};

struct witness {
    /* If it is too long, without attributes, labels, stack and spans; or else NULL. */
    char *json;
    /* These are cut to 255 characters. */
    char *name;
    char *host;
    char *service;
    bool has_pid;
    int64_t pid;
    int64_t time_ns;
    int64_t dur_ns;
};

struct witness *witness_new(struct batch *batch, uint32_t row);
/* Takes an untrusted Batch of one event. For anything else, only the host is known. */
struct witness *witness_decode(ProtobufCBinaryData encoded, const char *host);
struct witness *witness_copy(const struct witness *witness);
/* Accepts NULL. */
void witness_free(struct witness *witness);

#endif
