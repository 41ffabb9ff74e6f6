/* One file of the spool; state.proto has the format. */
#ifndef COLLECTOR_SPOOL_SPOOL_FILE_H
#define COLLECTOR_SPOOL_SPOOL_FILE_H

#include "proto/frame.h"
#include "proto/record.h"
#include "proto/state.pb-c.h"

struct spool_file {
    uint64_t number;
    uint64_t bytes;
    bool has_start;          /* False if damage hides where it started. */
    struct frame_name start; /* Without has_start, that of its first intact frame. */
    struct frame_name end;   /* The name that a further frame would have. */

    /* When its first and last frames were written. */
    int64_t first_wall_ns;
    int64_t last_wall_ns;

    /* Kept by the spool. */
    uint64_t acknowledged; /* The greatest sequence that the server has. */
    int64_t unsynced_since_ns;
    bool needs_rewrite;
    GArray *refused; /* Of uint64_t sequences; may be NULL. */
};

struct spool_file_name {
    char text[32];
};

struct spool_file_name spool_file_name(uint64_t number);
bool spool_file_number(const char *name, uint64_t *number);
void spool_file_free(struct spool_file *file);

/* Appends a head for that place. All heads have one size. */
void spool_file_append_head(GByteArray *out, const struct frame_name *place);

/* Reads the file from `offset` to `end`, or as much of that as can ever be read, into `bytes`.
 * Fails only for a reason that says nothing about the file, such as a lack of descriptors. */
bool spool_file_read(int dir_fd, uint64_t number, uint64_t offset, uint64_t end, GByteArray *bytes,
                     struct error *err);

/* Makes the file say, also after a restart, that frames before it may be missing. */
void spool_file_erase_start(int dir_fd, struct spool_file *file);

/* Writes the file's bytes again where they are. After a failed sync the kernel takes them for
 * written: it may drop them, and the next sync would succeed without them. */
bool spool_file_rewrite(int dir_fd, const struct spool_file *file);

/* The header of the frame in a record, if it is a SPOOL_FRAME. */
bool spool_file_frame(const struct record *record, struct frame_header *header);

/* What reading a whole file found. */
struct spool_survey {
    struct spool_file *file; /* NULL if nothing in it is intact. */
    uint64_t bytes;
    uint64_t damaged_bytes;
    bool hides_loss;           /* Its end is damaged, and no head says how far it reached. */
    Tailrace__Note *last_note; /* May be NULL. The caller frees it. */
};

/* Fails for a newer format, and as spool_file_read() does. */
bool spool_file_survey(int dir_fd, uint64_t number, struct spool_survey *survey, struct error *err);

#endif
