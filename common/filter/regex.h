/* A regular expression with a limit on its work. One thread at a time. */
#ifndef COMMON_FILTER_REGEX_H
#define COMMON_FILTER_REGEX_H

#include "common/base/error.h"
#include "common/base/text.h"

struct regex;

/* To ignore case, PCRE2 looks at every character in a range as it compiles, which takes up to 2 ms.
 * This counts what may be such a range, wider than 2,048 characters. It errs on the high side. */
size_t regex_count_wide_ranges(struct text pattern, bool ignores_case);

/* `pattern` is UTF-8. On failure `*error_offset` is the byte of it that is to blame. */
struct regex *regex_new(struct text pattern, bool ignores_case, size_t *error_offset,
                        struct error *err);
/* Accepts NULL. */
void regex_free(struct regex *regex);

/* `subject` must be UTF-8. One that runs out of the limit does not match. A second limit is shared
 * by all subjects until regex_refill(), so that a whole batch cannot hold a thread for long. */
bool regex_matches(struct regex *regex, struct text subject);
void regex_refill(struct regex *regex);
bool regex_has_run_out(const struct regex *regex);

#endif
