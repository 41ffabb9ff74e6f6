/* One libFuzzer program holds all targets, and TAILRACE_FUZZ_TARGET picks one by name. A target
 * gives its input to a decoder, and aborts if a promise is broken. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "common/base/error.h"
#include "common/base/text.h"

#include <stdint.h>

#define FUZZ_TARGET(name)                                                                          \
    static void fuzz_##name(struct text input);                                                    \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        fuzz_add(#name, fuzz_##name);                                                              \
    }                                                                                              \
    static void fuzz_##name(struct text input)

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, "", __FILE__, __LINE__))
/* For a call that fills in `err` if it fails. */
#define REQUIRE_OK(call, err)                                                                      \
    ((call) ? (void)0 : fuzz_fail(#call, (err).message, __FILE__, __LINE__))

#define FUZZ_NOW_NS INT64_C(1800000000000000000)

/* Stands between the parts of an input, which a mutation can so resize. */
#define FUZZ_CUT "\n=cut=\n"

void fuzz_add(const char *name, void (*target)(struct text input));
_Noreturn void fuzz_fail(const char *what, const char *cause, const char *file, int line);

/* Each takes from the front of `rest`, and gives nothing or 0 once that is empty. */
struct text fuzz_take_part(struct text *rest);
uint8_t fuzz_take_byte(struct text *rest);
/* A copy of the next part, which the caller frees, or NULL if that is empty. */
char *fuzz_take_string(struct text *rest);

/* A directory of this process's own, in TMPDIR. It is removed at exit. */
const char *fuzz_directory(void);
/* Accepts a path that is not there. */
void fuzz_remove_tree(const char *path);

#endif
