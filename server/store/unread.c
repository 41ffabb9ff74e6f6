#include "server/store/unread.h"

#include "server/store/segment_ends.h"

static bool fetch(struct catalog *catalog, const struct chunk *unread, struct error *err)
{
    const struct run *run = unread->run;
    g_autoptr(GByteArray) data = g_byte_array_new();
    if (!segment_file_read_once(run->file, run->unread_index, data, err)) {
        return false;
    }
    struct segment *indexed = segment_from_index(data, segment_file_path(run->file),
                                                 &unread->extent, run->unread_index.offset, err);
    if (indexed != NULL) {
        catalog_fill(catalog, run, indexed);
    }
    return indexed != NULL;
}

bool unread_fetch(struct catalog *catalog, const struct chunk *unread, struct error *err)
{
    /* Readers do not wait for each other, since in an outage each would fail in turn. */
    return !catalog_has_unread(catalog, unread) || fetch(catalog, unread, err);
}
