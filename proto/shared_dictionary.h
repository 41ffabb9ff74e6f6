/* The dictionary of a run of sealed blocks (sealed.proto), as of one of its pieces. It never
 * changes, so any number of threads may read it; each holds a reference. */
#ifndef PROTO_SHARED_DICTIONARY_H
#define PROTO_SHARED_DICTIONARY_H

#include "proto/batch.h"

enum {
    SHARED_DICTIONARY_BYTES_MAX = 32 << 20 /* Of all its pieces, uncompressed. */
};

/* Stacks that name the same functions, at whatever addresses, have one path. */
struct stack_paths {
    struct intern functions; /* Each path's, as indexes of strings, leaf first. */
    struct arena *arena;
    uint32_t of_stack[];
};

struct shared_dictionary {
    Tailrace__Dictionary message;
    uint64_t id; /* No other in this process has it. */
    uint32_t pieces;
    size_t memory_bytes; /* Without its paths, which take at most about as much again. */
    /* Thread t of process p is threads[first_threads[p] + t]. There is an entry past the last
     * process too. */
    uint32_t *first_threads;
    uint32_t *threads;
    struct intern label_keys;
    struct arena *label_text;
    struct stack_paths *paths; /* Private. */
    struct arena **entries;    /* Counted, and shared with those that it grew from and into. */
};

/* `data` is the first `pieces` pieces, uncompressed. It is untrusted: NULL if it is malformed. */
struct shared_dictionary *shared_dictionary_new(const uint8_t *data, size_t size, uint32_t pieces);
/* Makes another with one more piece, which is trusted. One thread at a time may grow a line of
 * dictionaries. */
struct shared_dictionary *shared_dictionary_grow(const struct shared_dictionary *dictionary,
                                                 const uint8_t *data, size_t size);

/* The first call finds them, and other threads wait for that. */
const struct stack_paths *shared_dictionary_paths(const struct shared_dictionary *dictionary);

struct shared_dictionary *shared_dictionary_ref(const struct shared_dictionary *dictionary);
/* Accepts NULL. */
void shared_dictionary_unref(struct shared_dictionary *dictionary);

#endif
