/* The table of functions that Go's runtime needs, and that stripping therefore leaves. It has their
 * names and the sizes of their frames. Knows the tables of Go 1.18 and later. */
#ifndef COLLECTOR_SYMBOLS_GO_TABLE_H
#define COLLECTOR_SYMBOLS_GO_TABLE_H

#include "collector/symbols/elf_file.h"
#include "common/base/text.h"

struct go_table {
    struct text bytes; /* Borrowed and untrusted. Empty if there is none. */
    uint64_t text_at;  /* The address from which its functions count. */
};

/* Takes the sections .gopclntab and .go.module, which may be empty. `text_at` serves if neither
 * states one. */
struct go_table go_table_open(struct text bytes, struct text module, uint64_t text_at);
/* Finds those sections in a file, which it borrows. */
struct go_table go_table_of(Elf *elf);

typedef void go_table_visitor(void *context, uint64_t start, uint64_t end, const char *name);

/* Each function in turn. */
void go_table_visit(const struct go_table *table, go_table_visitor *visit, void *context);

enum go_frame_kind {
    GO_FRAME_UNKNOWN, /* The address is in no Go function. */
    GO_FRAME_SIZED,
    GO_FRAME_OUTERMOST,
    GO_FRAME_SWITCHING, /* The function changes stacks. */
};

/* Sets `*bytes` for GO_FRAME_SIZED. */
enum go_frame_kind go_table_frame(const struct go_table *table, uint64_t address, uint32_t *bytes);

#endif
