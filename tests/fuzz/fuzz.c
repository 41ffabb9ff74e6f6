#include "tests/fuzz/fuzz.h"

#include "common/base/log.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static GHashTable *targets;
static void (*chosen)(struct text input);
static char *directory;

void fuzz_add(const char *name, void (*target)(struct text input))
{
    if (targets == NULL) {
        targets = g_hash_table_new(g_str_hash, g_str_equal);
    }
    g_hash_table_insert(targets, (char *)name, target);
}

void fuzz_fail(const char *what, const char *cause, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: ERROR: failed: %s %s\n", file, line, what, cause);
    abort();
}

struct text fuzz_take_part(struct text *rest)
{
    struct text part = *rest;
    const char *cut = memmem(part.data, part.size, FUZZ_CUT, strlen(FUZZ_CUT));
    if (cut != NULL) {
        part.size = (size_t)(cut - part.data);
    }
    *rest = text_after(*rest, part.size + (cut != NULL ? strlen(FUZZ_CUT) : 0));
    return part;
}

char *fuzz_take_string(struct text *rest)
{
    struct text part = fuzz_take_part(rest);
    return part.size == 0 ? NULL : g_strndup(part.data, part.size);
}

uint8_t fuzz_take_byte(struct text *rest)
{
    if (rest->size == 0) {
        return 0;
    }
    uint8_t byte = (uint8_t)rest->data[0];
    *rest = text_after(*rest, 1);
    return byte;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int kind G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path);
}

void fuzz_remove_tree(const char *path)
{
    (void)nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_directory(void)
{
    fuzz_remove_tree(directory);
}

const char *fuzz_directory(void)
{
    if (directory == NULL) {
        directory = g_dir_make_tmp("tailrace-fuzz-XXXXXX", NULL);
        REQUIRE(directory != NULL);
        REQUIRE(atexit(remove_directory) == 0);
    }
    return directory;
}

static void print_name(void *name, void *target G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    (void)puts(name);
}

int LLVMFuzzerInitialize(int *count G_GNUC_UNUSED, char ***arguments G_GNUC_UNUSED)
{
    const char *name = getenv("TAILRACE_FUZZ_TARGET");
    if (name == NULL) {
        g_hash_table_foreach(targets, print_name, NULL);
        exit(0);
    }
    chosen = g_hash_table_lookup(targets, name);
    REQUIRE(chosen != NULL);
    log_silence();
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen((struct text){(const char *)data, size});
    return 0;
}
