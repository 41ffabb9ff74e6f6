/* What all keys and values of proto/shared.proto have in common. No I/O. */
#ifndef SERVER_SHARED_SHARED_H
#define SERVER_SHARED_SHARED_H

#include "common/base/error.h"
#include "proto/message.h"
#include "proto/shared.pb-c.h"

enum {
    SHARED_VERSION = 1
};

/* Fails with ERROR_UNSUPPORTED for a later one. */
bool shared_check_version(uint32_t version, struct error *err);
/* Reads the id that follows a key's first word. */
bool shared_read_key_id(const char *key, uint64_t *id);

#endif
