#include "common/filter/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    STEPS_MAX = 1000000, /* For one subject. */
    FAILURES_MAX = 16,   /* Between refills. */
    STACK_BYTES_MIN = 32 << 10,
    STACK_BYTES_MAX = 1 << 20,
};

struct regex {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    int failures;
    bool has_run_out;
};

struct regex *regex_new(struct text pattern, bool ignores_case, size_t *error_offset,
                        struct error *err)
{
    uint32_t options = PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | (ignores_case ? PCRE2_CASELESS : 0);
    int cause = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options, &cause, error_offset, NULL);
    if (code == NULL) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(cause, message, sizeof message);
        error_set(err, ERROR_INVALID, "bad regex: %s%s", (const char *)message,
                  pattern.data[0] == '*' ? "; a regex matches anywhere, so leave out the *" : "");
        return NULL;
    }
    /* Where the system forbids it, pcre2_match() interprets the pattern. */
    (void)pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);

    struct regex *regex = g_new0(struct regex, 1);
    regex->code = code;
    regex->match = pcre2_match_data_create(1, NULL);
    regex->context = pcre2_match_context_create(NULL);
    regex->stack = pcre2_jit_stack_create(STACK_BYTES_MIN, STACK_BYTES_MAX, NULL);
    pcre2_jit_stack_assign(regex->context, NULL, regex->stack);
    pcre2_set_match_limit(regex->context, STEPS_MAX);
    pcre2_set_heap_limit(regex->context, STACK_BYTES_MAX >> 10);
    return regex;
}

void regex_free(struct regex *regex)
{
    if (regex == NULL) {
        return;
    }
    pcre2_jit_stack_free(regex->stack);
    pcre2_match_context_free(regex->context);
    pcre2_match_data_free(regex->match);
    pcre2_code_free(regex->code);
    g_free(regex);
}

bool regex_matches(struct regex *regex, struct text subject)
{
    if (regex->failures == FAILURES_MAX) {
        return false;
    }
    const char *data = subject.size == 0 ? "" : subject.data;
    int result = pcre2_match(regex->code, (PCRE2_SPTR)data, subject.size, 0, PCRE2_NO_UTF_CHECK,
                             regex->match, regex->context);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
        regex->failures++;
        regex->has_run_out = true;
    }
    return result >= 0;
}

void regex_refill(struct regex *regex)
{
    regex->failures = 0;
}

bool regex_has_run_out(const struct regex *regex)
{
    return regex->has_run_out;
}
