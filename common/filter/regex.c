#include "common/filter/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <xxhash.h>

/* PCRE2's own match limit misses whatever a repeat scans, so `[ab]+[ac]+\d` can take many seconds
 * on one long string within it. We count work at each item of the pattern, in bytes passed. */
enum {
    ITEM_WORK = 16,
    SUBJECT_WORK_MAX = 1 << 25,
    REFILL_WORK = 1 << 29,
    STACK_BYTES_MIN = 32 << 10,
    STACK_BYTES_MAX = 1 << 20,
    MEMOS = 1024,
};

/* A short subject's result. Each frame has its own dictionary, mostly of the same names. */
struct memo {
    uint8_t size; /* 0 if it is unused. */
    bool matches;
    char subject[62];
};

struct regex {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    int64_t work_left;  /* Until the next refill. */
    int64_t work_floor; /* What work_left may fall to on this subject. */
    size_t position;
    bool has_run_out;
    size_t subjects;
    struct memo *memos; /* NULL until it has had as many subjects. */
};

static int count_work(pcre2_callout_block *step, void *context)
{
    struct regex *regex = context;
    size_t position = step->current_position;
    size_t moved = MAX(position, regex->position) - MIN(position, regex->position);
    regex->position = position;
    regex->work_left -= ITEM_WORK + (int64_t)moved;
    return regex->work_left < regex->work_floor ? PCRE2_ERROR_CALLOUT : 0;
}

static bool has_prefix_at(struct text pattern, size_t at, const char *prefix)
{
    return text_starts_with((struct text){pattern.data + at, pattern.size - at}, prefix);
}

/* As `(?i)` and `(?^si:` do. */
static bool may_ignore_case(struct text pattern)
{
    bool is_in_options = false;
    for (size_t at = 0; at < pattern.size; at++) {
        char next = pattern.data[at];
        if (is_in_options && next == 'i') {
            return true;
        }
        is_in_options = (at > 0 && has_prefix_at(pattern, at - 1, "(?")) ||
                        (is_in_options && (g_ascii_isalpha(next) || next == '^'));
    }
    return false;
}

/* Whether what follows a `-` may be a character of three bytes or more. */
static bool may_be_high(struct text pattern, size_t at)
{
    /* These write one by its number, or may stand before it and mean nothing. */
    static const char *const prefixes[] = {"\\x{", "\\o{", "\\N{", "\\Q", "\\E", " ", "\t"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        if (has_prefix_at(pattern, at, prefixes[i])) {
            return true;
        }
    }
    at += has_prefix_at(pattern, at, "\\");
    return at < pattern.size && (uint8_t)pattern.data[at] >= 0xe0;
}

size_t regex_count_wide_ranges(struct text pattern, bool ignores_case)
{
    if (!ignores_case && !may_ignore_case(pattern)) {
        return 0;
    }
    size_t count = 0;
    bool has_class = false;
    for (size_t at = 0; at < pattern.size; at++) {
        has_class |= pattern.data[at] == '[';
        count += has_class && pattern.data[at] == '-' && may_be_high(pattern, at + 1);
    }
    return count;
}

static const char *advise(struct text pattern, int cause)
{
    if (cause == PCRE2_ERROR_PATTERN_TOO_LARGE) {
        return "; the limit is about 8000 characters, with each repeat of a group written out";
    }
    return pattern.data[0] == '*' ? "; a regex matches anywhere, so leave out the *" : "";
}

struct regex *regex_new(struct text pattern, bool ignores_case, size_t *error_offset,
                        struct error *err)
{
    uint32_t options = PCRE2_UTF | PCRE2_AUTO_CALLOUT | PCRE2_NEVER_BACKSLASH_C |
                       (ignores_case ? PCRE2_CASELESS : 0);
    int cause = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options, &cause, error_offset, NULL);
    if (code == NULL) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(cause, message, sizeof message);
        error_set(err, ERROR_INVALID, "bad regex: %s%s", (const char *)message,
                  advise(pattern, cause));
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
    pcre2_set_callout(regex->context, count_work, regex);
    pcre2_set_heap_limit(regex->context, STACK_BYTES_MAX >> 10);
    regex_refill(regex);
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
    g_free(regex->memos);
    g_free(regex);
}

static int run(struct regex *regex, struct text subject)
{
    regex->work_floor = MAX(0, regex->work_left - SUBJECT_WORK_MAX);
    regex->position = 0;
    const char *data = subject.size == 0 ? "" : subject.data;
    return pcre2_match(regex->code, (PCRE2_SPTR)data, subject.size, 0, PCRE2_NO_UTF_CHECK,
                       regex->match, regex->context);
}

/* Where its result is, or would be kept; or NULL. */
static struct memo *find_memo(struct regex *regex, struct text subject)
{
    if (++regex->subjects == MEMOS) {
        regex->memos = g_new0(struct memo, MEMOS);
    }
    if (regex->memos == NULL || subject.size == 0 || subject.size > sizeof regex->memos->subject) {
        return NULL;
    }
    return &regex->memos[XXH3_64bits(subject.data, subject.size) % MEMOS];
}

bool regex_matches(struct regex *regex, struct text subject)
{
    struct memo *memo = find_memo(regex, subject);
    if (memo != NULL && text_equal(subject, (struct text){memo->subject, memo->size})) {
        return memo->matches;
    }
    int result = run(regex, subject);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
        regex->has_run_out = true;
    } else if (memo != NULL) {
        memo->size = (uint8_t)subject.size;
        memo->matches = result >= 0;
        memcpy(memo->subject, subject.data, subject.size);
    }
    return result >= 0;
}

void regex_refill(struct regex *regex)
{
    regex->work_left = REFILL_WORK;
}

bool regex_has_run_out(const struct regex *regex)
{
    return regex->has_run_out;
}
