#include "server/shared/shared.h"

#include <string.h>

enum {
    ID_DIGITS = 16
};

bool shared_check_version(uint32_t version, struct error *err)
{
    return version <= SHARED_VERSION ||
           error_set(err, ERROR_UNSUPPORTED, "it has version %u, and needs a newer Tailrace",
                     version);
}

bool shared_read_key_id(const char *key, uint64_t *id)
{
    const char *dot = strchr(key, '.');
    if (dot == NULL || strspn(dot + 1, "0123456789abcdef") != ID_DIGITS) {
        return false;
    }
    *id = g_ascii_strtoull(dot + 1, NULL, 16);
    return true;
}
