/* The dictionary half of a batch builder: gives each distinct string, type, thread and stack its
 * index, and turns them into a Dictionary message. */
#ifndef PROTO_DICTIONARY_BUILDER_H
#define PROTO_DICTIONARY_BUILDER_H

#include "common/base/intern.h"
#include "proto/batch.pb-c.h"
#include "proto/event.h"
#include "proto/message.h"

/* The most that an entry encodes to, besides its text or its items. */
enum {
    DICTIONARY_STRING_BYTES = 4,
    DICTIONARY_ENTRY_BYTES = 40,
    DICTIONARY_ITEM_BYTES = 3,
};

enum dictionary_table {
    DICTIONARY_STRINGS,
    DICTIONARY_TYPES,
    DICTIONARY_PROCESSES,
    DICTIONARY_THREADS,
    DICTIONARY_FRAMES,
    DICTIONARY_STACKS,
    DICTIONARY_SPAN_LISTS,
    DICTIONARY_TABLES,
};

struct dictionary_builder {
    struct intern tables[DICTIONARY_TABLES];
    struct arena *arena; /* Borrowed; has no limit. */
    GArray *items;       /* Scratch, of uint32_t. */
    uint64_t mended;     /* How often a string was not UTF-8. Clearing keeps it. */
    size_t bytes;        /* The most that it can encode to. */
};

void dictionary_init(struct dictionary_builder *dictionary, struct arena *arena);
void dictionary_release(struct dictionary_builder *dictionary);
/* Call after resetting the arena. */
void dictionary_clear(struct dictionary_builder *dictionary);

uint32_t dictionary_string(struct dictionary_builder *dictionary, struct text text);
uint32_t dictionary_type(struct dictionary_builder *dictionary, const struct event *event);
uint32_t dictionary_process(struct dictionary_builder *dictionary,
                            const struct event_process *process);
uint32_t dictionary_thread(struct dictionary_builder *dictionary, uint32_t process,
                           const struct event *event);
uint32_t dictionary_frame(struct dictionary_builder *dictionary, const struct event_frame *frame);
/* Of frames that dictionary_frame() has numbered. */
uint32_t dictionary_stack_of(struct dictionary_builder *dictionary, const uint32_t *frames,
                             size_t count);
uint32_t dictionary_stack(struct dictionary_builder *dictionary, const struct event_frame *frames,
                          size_t count);
uint32_t dictionary_span_list(struct dictionary_builder *dictionary, const struct text *names,
                              size_t count);

/* The message lives in the arena. */
Tailrace__Dictionary *dictionary_message(struct dictionary_builder *dictionary);
/* Leaves out the first so many entries of each table. The message lives in `arena`. */
Tailrace__Dictionary *dictionary_message_after(const struct dictionary_builder *dictionary,
                                               const uint32_t skipped[DICTIONARY_TABLES],
                                               struct arena *arena);
/* Sets the message's strings to those of a table, from `first` on. */
void dictionary_message_strings(Tailrace__Dictionary *message, const struct intern *strings,
                                uint32_t first, struct arena *arena);

#endif
