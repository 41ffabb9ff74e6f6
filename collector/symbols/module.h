/* What the parts of collector/symbols pass to each other: a module, and an address's name. */
#ifndef COLLECTOR_SYMBOLS_MODULE_H
#define COLLECTOR_SYMBOLS_MODULE_H

#include "proto/pool_profile.h"

#include <glib.h>

enum {
    NAME_BYTES_MAX = 1024, /* Of a function's or a file's; a longer one is cut. */
    NAME_FRAMES_MAX = 32,
};

struct build_id {
    size_t size; /* 0 for none. */
    unsigned char bytes[POOL_BUILD_ID_BYTES_MAX];
};

struct build_id_text {
    char text[2 * POOL_BUILD_ID_BYTES_MAX + 1];
};

/* Takes as much as a pool has room for. */
struct build_id build_id_of(const void *bytes, size_t size);
bool build_id_equal(const struct build_id *a, const struct build_id *b);
struct build_id_text build_id_format(const struct build_id *id);

enum module_kind {
    MODULE_LIBRARY,
    MODULE_PROGRAM,
    MODULE_VDSO,
    MODULE_JIT, /* All code that has no file. */
};

/* As a pool describes it, so none of it need be true. */
struct module {
    enum module_kind kind;
    char *path;
    struct build_id build_id;
    uint64_t address; /* One at which the process had it mapped. */
};

struct name_frame {
    char *function; /* Each may be NULL. */
    char *file;
    uint32_t line;
};

/* The functions that an address lies in: those inlined, innermost first, then the one called. */
struct name {
    size_t count; /* At least 1. */
    struct name_frame frames[];
};

/* Takes over the frames' strings. */
struct name *name_new(const struct name_frame *frames, size_t count);
/* Accepts NULL. */
void name_free(struct name *name);
size_t name_bytes(const struct name *name);

/* A copy in valid UTF-8, of at most NAME_BYTES_MAX, for g_free(). A cut one ends in "...". */
char *name_copy_text(const char *text, size_t size);

#endif
