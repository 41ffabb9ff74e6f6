/* The sizes of a Go program's frames, from the table that its runtime needs and `strip` leaves.
 * Frame pointers alone would pass over the caller of every function that has no frame. */
#ifndef COLLECTOR_ATTACH_GO_FRAMES_H
#define COLLECTOR_ATTACH_GO_FRAMES_H

#include "collector/attach/step.h"
#include "common/base/text.h"

struct go_frames {
    struct text table; /* Borrowed and untrusted. Empty if there is none. */
    uint64_t text_at;  /* The address from which its functions count. */
};

/* Takes the sections .gopclntab and .go.module, which may be empty, and the address of .text.
 * Knows the tables of Go 1.18 and later. */
struct go_frames go_frames_open(struct text table, struct text module, uint64_t text_at);

/* For g_free(). NULL if the address is not in a Go function. */
struct step *go_frames_step(const struct go_frames *frames, uint64_t address);

#endif
