/* Readers take buffers of several MiB, of which a small file touches little. AddressSanitizer needs
 * far longer to set one up than they need to read the file. The linker sends their calls here,
 * where such buffers are kept for the next input. Their bounds are still watched. */
#include <glib.h>
#include <stdbool.h>
#include <string.h>

enum {
    LARGE_BYTES_MIN = 2 << 20,
    LARGE_BYTES_MAX = 5 << 20,
    KEPT_MAX = 12,
};

struct kept {
    void *memory;
    size_t size;
    bool is_taken;
};

static struct kept kept[KEPT_MAX];

void *__real_g_malloc(size_t size);
void *__real_g_malloc0(size_t size);
void __real_g_free(void *memory);

/* NULL if it is not one to keep. */
static void *take(size_t size)
{
    for (size_t i = 0; size >= LARGE_BYTES_MIN && size <= LARGE_BYTES_MAX && i < KEPT_MAX; i++) {
        if (kept[i].memory == NULL) {
            kept[i] = (struct kept){__real_g_malloc(size), size, false};
        }
        if (kept[i].size == size && !kept[i].is_taken) {
            kept[i].is_taken = true;
            return kept[i].memory;
        }
    }
    return NULL;
}

void *__wrap_g_malloc(size_t size)
{
    void *memory = take(size);
    return memory != NULL ? memory : __real_g_malloc(size);
}

void *__wrap_g_malloc0(size_t size)
{
    void *memory = take(size);
    return memory != NULL ? memset(memory, 0, size) : __real_g_malloc0(size);
}

void __wrap_g_free(void *memory)
{
    for (size_t i = 0; i < KEPT_MAX && kept[i].memory != NULL; i++) {
        if (kept[i].memory == memory) {
            g_assert(kept[i].is_taken);
            kept[i].is_taken = false;
            return;
        }
    }
    __real_g_free(memory);
}
