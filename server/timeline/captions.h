/* The names of the events that one worker has drawn. They are counted, so that a name goes when
 * its last event gives way to a longer one, and any number of names takes no memory. */
#ifndef SERVER_TIMELINE_CAPTIONS_H
#define SERVER_TIMELINE_CAPTIONS_H

#include "server/query/query.h"

#define CAPTION_UNLISTED UINT32_MAX

enum {
    CAPTION_BYTES_MAX = 1024,
    CAPTIONS_RECENT = 512,
};

struct caption {
    struct text name;
    bool is_unfinished;
    uint32_t index; /* In the answer's `names`, or CAPTION_UNLISTED. */
    size_t references;
    struct captions *owner;
};

struct captions {
    GHashTable *table;
    struct allowance *allowance;
    /* Of types of the dictionary at hand, each in the place that its index gives. */
    struct recent_caption {
        uint64_t type;
        struct caption *caption;
    } recent[CAPTIONS_RECENT];
};

void captions_init(struct captions *captions, struct allowance *allowance);
/* Frees them all, whatever still refers to them. */
void captions_release(struct captions *captions);

/* Returns a reference. The type's name is cut to CAPTION_BYTES_MAX. */
struct caption *captions_get(struct captions *captions, const struct batch *batch, uint64_t type,
                             bool is_unfinished);
/* Before a batch with another dictionary. */
void captions_forget_types(struct captions *captions);
void caption_free(struct caption *caption);

/* Accepts NULL. */
static inline void caption_unref(struct caption *caption)
{
    if (caption != NULL && --caption->references == 0) {
        caption_free(caption);
    }
}

/* By name, then the unfinished first. Both may be NULL, but not one alone. */
int caption_compare(const struct caption *a, const struct caption *b);

/* By bytes. */
int caption_compare_text(struct text a, struct text b);

/* -1, 0 or 1. */
#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

#endif
