#include "collector/symbols/demangle.h"

#include "collector/symbols/module.h"
#include "collector/symbols/time_limit.h"
#include "common/base/clock.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <xxhash.h>

#define PLT_SUFFIX "@plt"
/* A real symbol takes microseconds. */
#define UNFOLD_CPU_NS (20 * NS_PER_MS)

enum {
    /* The demangler's stack grows with the symbol. Its own limit is too low for real templates. */
    MANGLED_BYTES_MAX = 4096,
    ENDLESS_SLOTS = 4096,
    ENDLESS_PER_SECOND = 10,
};

/* Hashes of the symbols that ran out of time. A later one may take an earlier one's slot. */
static _Atomic uint64_t endless[ENDLESS_SLOTS];

/* So that a thread has time for its other work, however many of them there are. */
static _Thread_local struct {
    int64_t second;
    int count;
} lately;

struct output {
    char text[NAME_BYTES_MAX + 1 + sizeof PLT_SUFFIX];
    size_t size;
    jmp_buf when_full;
};

/* A short symbol can unfold into gigabytes, and the demanglers have no other way to be stopped. In
 * this form they keep their state on the stack. */
static void append(const char *text, size_t size, void *context)
{
    struct output *output = context;
    size = MIN(size, NAME_BYTES_MAX + 1 - output->size);
    memcpy(output->text + output->size, text, size);
    output->size += size;
    if (output->size > NAME_BYTES_MAX) {
        longjmp(output->when_full, 1);
    }
}

static bool run_demanglers(const char *symbol, int options, struct output *output)
{
    if (setjmp(output->when_full) != 0) {
        return true;
    }
    /* Rust first, since its older symbols are valid C++ too. */
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append, output)) {
        return true;
    }
    output->size = 0;
    return cplus_demangle_v3_callback(symbol, options | DMGL_NO_RECURSE_LIMIT, append, output);
}

struct attempt {
    const char *symbol;
    int options;
    struct output *output;
    bool has_unfolded;
};

static void make_attempt(void *context)
{
    struct attempt *attempt = context;
    attempt->has_unfolded = run_demanglers(attempt->symbol, attempt->options, attempt->output);
}

/* Some symbols keep the demanglers busy for years, with no output to stop them by. */
static bool unfold(const char *symbol, int options, struct output *output)
{
    int64_t second = clock_steady_ns() / NS_PER_SECOND;
    if (lately.second != second) {
        lately.second = second;
        lately.count = 0;
    }
    uint64_t hash = XXH3_64bits(symbol, strlen(symbol));
    _Atomic uint64_t *slot = &endless[hash % ENDLESS_SLOTS];
    if (atomic_load(slot) == hash || lately.count >= ENDLESS_PER_SECOND) {
        return false;
    }
    struct attempt attempt = {symbol, options, output, false};
    if (time_limit_call(make_attempt, &attempt, UNFOLD_CPU_NS) == TIME_LIMIT_PASSED) {
        atomic_store(slot, hash);
        lately.count++;
    }
    return attempt.has_unfolded;
}

bool demangle_applies(const char *symbol)
{
    return g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R");
}

static void cut_copy_suffix(char *symbol)
{
    static const char *const numbered[] = {".cold.", ".constprop.", ".isra.",  ".llvm.",
                                           ".part.", ".lto_priv.",  ".__uniq."};
    for (size_t i = 0; i < G_N_ELEMENTS(numbered); i++) {
        char *suffix = strstr(symbol, numbered[i]);
        if (suffix != NULL && suffix > symbol && g_ascii_isdigit(suffix[strlen(numbered[i])])) {
            *suffix = '\0';
        }
    }
    char *last = strrchr(symbol, '.');
    if (last != NULL && last > symbol &&
        (strcmp(last, ".cold") == 0 || strcmp(last, ".localalias") == 0)) {
        *last = '\0';
    }
}

char *demangle(const char *symbol)
{
    g_autofree char *bare = g_strndup(symbol, MIN(strcspn(symbol, "@"), MANGLED_BYTES_MAX + 1));
    cut_copy_suffix(bare);
    struct output output = {.size = 0};
    if (!demangle_applies(bare) || strlen(bare) > MANGLED_BYTES_MAX ||
        !unfold(bare, DMGL_NO_OPTS, &output)) {
        output.size = MIN(strlen(bare), NAME_BYTES_MAX + 1);
        memcpy(output.text, bare, output.size);
    }
    if (g_str_has_suffix(symbol, PLT_SUFFIX)) {
        output.size += g_strlcpy(output.text + output.size, PLT_SUFFIX, sizeof PLT_SUFFIX);
    }
    return name_copy_text(output.text, output.size);
}

char *demangle_type(const char *mangled, size_t size)
{
    /* GCC marks a type that is local to its file with a star. */
    size_t skipped = size > 0 && mangled[0] == '*';
    g_autofree char *bare = g_strndup(mangled + skipped, MIN(size - skipped, MANGLED_BYTES_MAX));
    struct output output = {.size = 0};
    return unfold(bare, DMGL_TYPES, &output) ? name_copy_text(output.text, output.size)
                                             : name_copy_text(bare, strlen(bare));
}
