/* Reads JSON of any size, token by token, through yajl. Strings are not checked to be UTF-8. */
#ifndef COMMON_FORMATS_JSON_STREAM_H
#define COMMON_FORMATS_JSON_STREAM_H

#include "common/formats/source.h"

enum {
    JSON_STREAM_DEPTH_MAX = 256,
    JSON_STREAM_TOKEN_BYTES_MAX = 64 << 20,
};

enum json_token_type {
    JSON_TOKEN_NULL,
    JSON_TOKEN_BOOL,
    JSON_TOKEN_NUMBER,
    JSON_TOKEN_STRING,
    JSON_TOKEN_KEY,
    JSON_TOKEN_OBJECT,
    JSON_TOKEN_ARRAY,
    JSON_TOKEN_END, /* Of an object or an array. */
};

struct json_token {
    enum json_token_type type;
    unsigned depth;   /* How many objects and arrays are around it. */
    struct text text; /* Borrowed. The content of a string or a key; any other token as written. */
};

struct json_listener {
    /* A failure stops the reading. Calls come one at a time, and may come on another thread. */
    bool (*take)(void *context, const struct json_token *token, struct error *err);
    void *context;
    bool takes_many; /* Of documents, one after another. */
    /* Unless it is NULL, a list may end in a comma, or with the file: the document itself, or its
     * member of this name. */
    const char *list_key;
    bool *lacks_end; /* Is set if the file has ended in such a member. */
};

/* A source without a document has no tokens. A failure names its line and byte. */
bool json_stream_read(struct source *source, const struct json_listener *listener,
                      struct error *err);

/* Appends a token to the JSON text that earlier ones have made. */
void json_token_append(const struct json_token *token, GString *out);

#endif
