/* The tokens of one piece of JSON, kept so that another thread can take them while yajl reads on.
 */
#ifndef COMMON_FORMATS_JSON_TAPE_H
#define COMMON_FORMATS_JSON_TAPE_H

#include "common/formats/json_stream.h"

enum {
    JSON_TAPE_TOKENS_MAX = 1 << 17
};

struct json_tape_token {
    uint16_t type;
    uint16_t depth;
    uint32_t offset; /* Of its text: in the piece, and from the piece's size on in `others`. */
    uint32_t size;
    uint32_t end; /* In the piece. */
};

struct json_tape {
    struct text piece;
    uint64_t bytes; /* Before the piece, as are the lines. */
    uint64_t lines;
    struct json_tape_token *tokens;
    size_t count;
    GString *others; /* Text that is not in the piece as it is, such as a string with escapes. */
    GString *copy;   /* For the piece, if it must outlast its source's. */
};

void json_tape_init(struct json_tape *tape);
void json_tape_clear(struct json_tape *tape);

/* Gives the tokens to the listener, and forgets them. A failure names its place. */
bool json_tape_play(struct json_tape *tape, const struct json_listener *listener,
                    struct error *err);

/* Puts the place after so many bytes of the piece in front of the message. Returns false. */
bool json_tape_place(const struct json_tape *tape, size_t bytes, struct error *err);
uint64_t json_tape_count_lines(struct text text);

#endif
