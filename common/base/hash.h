/* For GHashTables whose keys come from outside. GLib's own functions give whole families of keys
 * one hash, such as ids that differ only in their high half, and a table of those takes quadratic
 * time. */
#ifndef COMMON_BASE_HASH_H
#define COMMON_BASE_HASH_H

#include <glib.h>

guint hash_bytes(const void *data, size_t size);

/* In place of g_direct_hash(), g_int64_hash(), g_str_hash() and g_string_hash(). */
guint hash_direct(const void *key);
guint hash_int64(const void *key);
guint hash_str(const void *key);
guint hash_gstring(const void *key);

#endif
