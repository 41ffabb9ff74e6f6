/* Cuts a filter into tokens. What a word may hold depends on whether a field or a value is due,
 * so the parser says which it wants. */
#ifndef COMMON_FILTER_LEXER_H
#define COMMON_FILTER_LEXER_H

#include "common/base/error.h"
#include "common/base/text.h"

enum comparison {
    COMPARE_EQUAL,
    COMPARE_LESS,
    COMPARE_AT_MOST,
    COMPARE_GREATER,
    COMPARE_AT_LEAST,
    COMPARE_REGEX,
    COMPARE_PRESENT, /* Not in the language: it finds the events that have a field at all. */
};

enum token_type {
    TOKEN_END,
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_NOT,
    TOKEN_OPERATOR,
    TOKEN_WORD,
    TOKEN_STRING,
};

struct token {
    enum token_type type;
    struct text source; /* As typed. */

    /* Of a word or a string, with escapes undone and a NUL after it. It lasts as long as the
     * lexer. A word with backquotes has none; field.h reads its source. */
    struct text text;
    bool is_backquoted;

    /* Of an operator. */
    enum comparison comparison;
    bool is_negated;
};

struct lexer {
    const char *source; /* UTF-8. */
    const char *at;
    GStringChunk *texts;
    size_t wide_ranges; /* In the regexes so far. */
    size_t error_column;
    struct error *err;
};

/* Borrows `source` and `err` until lexer_clear(). */
void lexer_init(struct lexer *lexer, const char *source, struct error *err);
void lexer_clear(struct lexer *lexer);

/* Any token. A word is the name of a field. */
bool lexer_next(struct lexer *lexer, struct token *token);
/* The word or string that follows the operator `after`. */
bool lexer_next_value(struct lexer *lexer, const struct token *after, struct token *token);

/* Both blame the character of the source at `at`, and return false. The second is for when the
 * lexer's `err` already has the cause. */
bool lexer_fail(struct lexer *lexer, const char *at, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool lexer_locate_error(struct lexer *lexer, const char *at);

/* For "%.*s": enough of a token to recognise it by. */
#define TOKEN_EXCERPT(token) (int)MIN((token)->source.size, 60), (token)->source.data

#endif
