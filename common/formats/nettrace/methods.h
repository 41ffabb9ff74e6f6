/* The managed methods of one process, by the addresses of their code. */
#ifndef COMMON_FORMATS_NETTRACE_METHODS_H
#define COMMON_FORMATS_NETTRACE_METHODS_H

#include "common/formats/nettrace/stream.h"

struct method {
    uint64_t start;
    uint32_t bytes;
    uint32_t mark; /* The caller's to use. It starts as 0. */
    bool has_end;  /* If not, it is taken to reach to the next method. */
    bool is_helper;
    uint16_t name_bytes;
    char name[]; /* `Namespace.Type.Method`, and a NUL. */
};

struct methods;

struct methods *methods_new(void);
/* Accepts NULL. */
void methods_free(struct methods *methods);

/* Whether it is one of the events that tell where a method is. */
bool methods_are_in(const struct schema *schema);
/* Takes such an event. A method replaces those that it overlaps. Fails once the names take
 * 256 MiB. */
bool methods_take(struct methods *methods, const struct nettrace_row *row, struct error *err);

/* For one that no method has. */
void methods_name_address(struct methods *methods, uint64_t address, const char *name);

void methods_clear_marks(struct methods *methods);

/* Finds the method of each frame, or NULL, and they last until methods_take(). Returns how many
 * frames at the leaf are the runtime's way of throwing, locking or being sampled: users look for
 * the method that called those. */
size_t methods_find(struct methods *methods, struct nettrace_stack stack, struct method **found);

#endif
