/* File operations whose details decide what survives a crash. */
#ifndef COMMON_BASE_FILE_H
#define COMMON_BASE_FILE_H

#include "common/base/error.h"

#include <stddef.h>
#include <sys/types.h>

/* Writes all of `data`. On failure errno is set and a part may have been written. */
bool file_write_at(int fd, const void *data, size_t size, off_t offset);
/* Reads until `size` bytes or the end of the file. Returns how many, or -1 with errno set. */
ssize_t file_read_at(int fd, void *data, size_t size, off_t offset);

/* Closes `*fd` unless it is -1, and makes it so. */
void file_close(int *fd);
/* Whether the open file, or directory, has lost its last name. */
bool file_is_deleted(int fd);
/* How many descriptors this process may have open. */
size_t file_descriptors_max(void);

enum {
    FILE_TEXT_BYTES_MAX = 1 << 20
};

/* All of a file that a person wrote, for g_free(). `kind` names it in messages: "config file". */
char *file_read_text(const char *path, const char *kind, struct error *err);

/* Whether reading it a second time would find nothing, or wait. Accepts NULL. */
bool file_is_pipe(const char *path);

enum file_durability {
    FILE_ATOMIC,  /* A killed process leaves the old or the new content. */
    FILE_DURABLE, /* So does a power cut, and the new content once the call has returned. */
};

/* Replaces `name` in the directory, by way of `name`.new, which a crash may leave behind. */
bool file_replace(int dir_fd, const char *name, const void *data, size_t size, mode_t mode,
                  enum file_durability durability, struct error *err);

/* Opens a directory, first making it and its parents durably, private to the user.
 * Returns the descriptor, or -1. */
int file_open_directory(const char *path, struct error *err);

/* Takes the lock on an open directory until it is closed. ERROR_BUSY names `holder` as the kind of
 * process that has it. Waits a moment, since a killed holder takes that long to let go. */
bool file_lock_directory(int dir_fd, const char *path, const char *holder, struct error *err);

/* For a directory of private files that every user may write to. Its mode is not ours to change,
 * and volumes often come this way. */
void file_warn_if_shared(int dir_fd, const char *path, const char *holder);

#endif
