#include "server/shared/litter.h"

void litter_clear(struct board *board, struct board_entry *entries, size_t count)
{
    struct error ignored;
    for (size_t i = 0; i < count; i++) {
        struct board_entry removal = {entries[i].key, NULL, entries[i].revision};
        enum board_write result =
            entries[i].value != NULL ? board_put(board, &removal, &ignored) : BOARD_WRITTEN;
        if (result == BOARD_FAILED) {
            return;
        }
        entries[i].revision = result == BOARD_WRITTEN ? removal.revision : 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (entries[i].revision != 0 && !board_forget(board, entries[i].revision, &ignored)) {
            return;
        }
    }
}
