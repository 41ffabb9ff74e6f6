/* A file of the state directory that holds one message and is replaced whole (state.proto). */
#ifndef COLLECTOR_STATE_FILE_H
#define COLLECTOR_STATE_FILE_H

#include "common/base/file.h"
#include "proto/record.h"

struct state_file {
    const char *name;
    enum record_type type;
    const ProtobufCMessageDescriptor *descriptor;
    enum file_durability durability;
};

/* Fails, with its path, if a file at the top of the state directory has a newer format. It changes
 * nothing, and comes before all that would take such a file for damage or replace it. */
bool state_file_check_versions(int state_fd, const char *state_dir, struct error *err);

/* `*message` is for protobuf_c_message_free_unpacked(). It is NULL if the file is absent, or is
 * damaged, which is logged. Fails for a newer format. */
bool state_file_load(int state_fd, const struct state_file *file, void **message,
                     struct error *err);
bool state_file_save(int state_fd, const struct state_file *file, const ProtobufCMessage *message,
                     struct error *err);

#endif
