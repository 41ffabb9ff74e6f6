/* Makes a record of the tokens of one trace event. */
#ifndef COMMON_FORMATS_CHROME_ENTRY_H
#define COMMON_FORMATS_CHROME_ENTRY_H

#include "common/formats/chrome/record.h"
#include "common/formats/json_stream.h"

enum chrome_member {
    MEMBER_OTHER,
    MEMBER_NAME,
    MEMBER_CATEGORY,
    MEMBER_PHASE,
    MEMBER_TS,
    MEMBER_DUR,
    MEMBER_PID,
    MEMBER_TID,
    MEMBER_ID,
    MEMBER_ID2,
    MEMBER_SCOPE,
    MEMBER_ARGS,
    MEMBER_OWN_ARGS,
};

struct chrome_entry {
    struct chrome_record *record; /* It lacks `number` and `thread`. */
    struct chrome_slice pid;      /* As written, as is `tid`. */
    struct chrome_slice tid;
    bool has_keys;
    bool has_ts;
    bool has_bad_time;
    bool has_dropped_args;

    enum chrome_member member; /* Being read. */
    uint32_t key_offset;       /* Of the arg being read. */
    bool drops_arg;
    GString *nested;
};

void chrome_entry_init(struct chrome_entry *entry);
void chrome_entry_clear(struct chrome_entry *entry);

/* Starts the next event. */
void chrome_entry_begin(struct chrome_entry *entry);
/* `depth` is 0 for the event's own keys and values. */
void chrome_entry_take(struct chrome_entry *entry, const struct json_token *token, unsigned depth);

#endif
