/* A segment's file, as readers reach it. It is opened by name, so that a store of any size needs
 * few descriptors. While the name is not yet or no longer its own, a descriptor is held for it, and
 * so a query outlives sealing and retention. Any thread; each holds a reference. */
#ifndef SERVER_STORE_SEGMENT_FILE_H
#define SERVER_STORE_SEGMENT_FILE_H

#include "common/base/error.h"

#include <glib.h>
#include <stdint.h>

/* Where a record is. It has no bytes if there is none. */
struct file_span {
    uint64_t offset;
    uint32_t bytes;
};

/* The files of one directory. It must outlive them. */
struct segment_files;

/* Borrows the directory. Removed files that are still read may take a quarter of `keep_bytes`, or
 * 256 MiB if that is more; past that the oldest are given up. */
struct segment_files *segment_files_new(int dir_fd, const char *path, uint64_t keep_bytes);
void segment_files_free(struct segment_files *files);

struct segment_file;

struct segment_file *segment_file_new(struct segment_files *files, const char *name);
/* Takes `fd`, which serves until segment_file_settle(). */
struct segment_file *segment_file_new_held(struct segment_files *files, const char *name, int fd);
/* A copy of what is kept elsewhere. It is removed with its last reference. Since nothing is lost
 * with it, a read that comes short is a failure, and not damage. */
struct segment_file *segment_file_new_copy(struct segment_files *files, const char *name);
/* Whether that has happened since the last call. */
bool segment_files_lost_a_copy(struct segment_files *files);

/* Where files lie that are not in the directory. They never change. */
struct segment_remote {
    /* Gives exactly that part, which is within the file. `is_once` if it will not be read again. */
    bool (*read)(void *context, const char *name, uint64_t file_bytes, struct file_span part,
                 bool is_once, GByteArray *data, struct error *err);
    void *context;
    const char *path; /* For messages. */
};

/* Borrows `remote`. */
struct segment_file *segment_file_new_remote(struct segment_files *files,
                                             const struct segment_remote *remote, const char *name,
                                             uint64_t bytes);
bool segment_file_is_remote(const struct segment_file *file);

struct segment_file *segment_file_ref(struct segment_file *file);
/* Accepts NULL. The last one may wait for the disk. */
void segment_file_unref(struct segment_file *file);

/* Says that a held file has its name now. */
void segment_file_settle(struct segment_file *file);
/* Call before its name is removed or given to another. */
void segment_file_retire(struct segment_file *file, uint64_t bytes);

/* For messages. */
const char *segment_file_path(const struct segment_file *file);
bool segment_file_is_given_up(struct segment_file *file);

/* Reads into `data`. `*fd` starts as -1, and is the caller's to close when it has read enough. A
 * file that is gone, short or unreadable gives fewer bytes, and so damage. Only what may pass, such
 * as a lack of descriptors, a file that was given up, and a remote one that is out of reach are
 * failures. */
bool segment_file_read(struct segment_file *file, int *fd, uint64_t offset, size_t bytes,
                       GByteArray *data, struct error *err);
/* The same for a part of a remote file that is not worth a place in any cache. */
bool segment_file_read_once(struct segment_file *file, struct file_span part, GByteArray *data,
                            struct error *err);

#endif
