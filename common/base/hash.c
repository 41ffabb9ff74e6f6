#include "common/base/hash.h"

#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

guint hash_bytes(const void *data, size_t size)
{
    return size == 0 ? 0 : (guint)XXH3_64bits(data, size);
}

guint hash_direct(const void *key)
{
    return hash_bytes(&key, sizeof key);
}

guint hash_int64(const void *key)
{
    return hash_bytes(key, sizeof(int64_t));
}

guint hash_str(const void *key)
{
    return hash_bytes(key, strlen(key));
}

guint hash_gstring(const void *key)
{
    const GString *string = key;
    return hash_bytes(string->str, string->len);
}
