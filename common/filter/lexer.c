#include "common/filter/lexer.h"

#include "common/filter/field.h"

#include <stdarg.h>

#define FIELD_ENDS "()=!<>~&|,\"'`"
#define VALUE_ENDS "()=<>,\"'`"

enum {
    BYTE_ORDER_MARK = 0xFEFF
};

struct operator_spelling {
    const char *text;
    enum comparison comparison;
    bool is_negated;
};

/* Longer spellings come first. */
static const struct operator_spelling operators[] = {
    {"=~", COMPARE_REGEX, false},   {"!~", COMPARE_REGEX, true},     {"!=", COMPARE_EQUAL, true},
    {"<=", COMPARE_AT_MOST, false}, {">=", COMPARE_AT_LEAST, false}, {"=", COMPARE_EQUAL, false},
    {"<", COMPARE_LESS, false},     {">", COMPARE_GREATER, false},
};

/* What other languages spell differently. The first that fits counts. */
static const struct {
    const char *typed;
    const char *meant;
} slips[] = {
    {"!==", "!="}, {"!=~", "!~"}, {"==", "="},   {"<>", "!="}, {"=>", ">="}, {"=<", "<="},
    {"~=", "=~"},  {"~", "=~"},   {"&&", "and"}, {"&", "and"}, {"||", "or"}, {"|", "or"},
};

void lexer_init(struct lexer *lexer, const char *source, struct error *err)
{
    *lexer = (struct lexer){
        .source = source,
        .at = source,
        .texts = g_string_chunk_new(256),
        .err = err,
    };
}

void lexer_clear(struct lexer *lexer)
{
    g_string_chunk_free(lexer->texts);
}

bool lexer_locate_error(struct lexer *lexer, const char *at)
{
    lexer->error_column = (size_t)g_utf8_pointer_to_offset(lexer->source, at) + 1;
    return error_prefix(lexer->err, "column %zu of the filter", lexer->error_column);
}

bool lexer_fail(struct lexer *lexer, const char *at, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *cause = g_strdup_vprintf(format, args);
    va_end(args);
    error_set(lexer->err, ERROR_INVALID, "%s", cause);
    return lexer_locate_error(lexer, at);
}

static bool is_space(const char *at)
{
    gunichar c = g_utf8_get_char(at);
    return g_unichar_isspace(c) || c == BYTE_ORDER_MARK;
}

static bool is_curly_quote(const char *at)
{
    gunichar c = g_utf8_get_char(at);
    return c >= 0x2018 && c <= 0x201F;
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static const char *skip_spaces(const char *at)
{
    while (is_space(at)) {
        at = g_utf8_next_char(at);
    }
    return at;
}

static bool is_logic_slip(const char *at)
{
    return (at[0] == '&' || at[0] == '|') && at[1] == at[0];
}

static const char *skip_word(const char *at, const char *ends)
{
    /* strchr() finds the final NUL too. */
    while (strchr(ends, *at) == NULL && !is_space(at) && !is_curly_quote(at) &&
           !is_logic_slip(at)) {
        at = g_utf8_next_char(at);
    }
    return at;
}

static struct text keep(struct lexer *lexer, const char *data, size_t size)
{
    return (struct text){g_string_chunk_insert_len(lexer->texts, data, (gssize)size), size};
}

static bool finish(struct lexer *lexer, struct token *token, enum token_type type, const char *end)
{
    token->type = type;
    token->source = (struct text){lexer->at, (size_t)(end - lexer->at)};
    lexer->at = end;
    return true;
}

/* Reads \uXXXX. */
static bool read_code_unit(const char *at, gunichar *unit)
{
    if (at[0] != '\\' || at[1] != 'u') {
        return false;
    }
    *unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!g_ascii_isxdigit(at[i])) {
            return false;
        }
        *unit = *unit << 4 | (gunichar)g_ascii_xdigit_value(at[i]);
    }
    return true;
}

/* Returns what follows the escape at `at`. One that we do not know stays, for a regex to read. */
static const char *append_escape(GString *out, const char *at)
{
    static const char letters[] = "\"'\\nrt";
    static const char meanings[] = "\"'\\\n\r\t";
    const char *letter = at[1] == '\0' ? NULL : strchr(letters, at[1]);
    gunichar unit = 0;
    gunichar low = 0;
    if (letter != NULL) {
        g_string_append_c(out, meanings[letter - letters]);
        return at + 2;
    }
    if (read_code_unit(at, &unit) && g_unichar_validate(unit)) {
        g_string_append_unichar(out, unit);
        return at + 6;
    }
    if (unit >> 10 == 0xD800 >> 10 && read_code_unit(at + 6, &low) && low >> 10 == 0xDC00 >> 10) {
        g_string_append_unichar(out, 0x10000 + ((unit & 0x3FF) << 10) + (low & 0x3FF));
        return at + 12;
    }
    g_string_append_c(out, '\\');
    return at + 1;
}

static bool read_string(struct lexer *lexer, struct token *token)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char quote = *lexer->at;
    const char *at = lexer->at + 1;
    while (*at != quote) {
        if (*at == '\0') {
            return lexer_fail(lexer, lexer->at, "this string has no closing %c", quote);
        }
        if (*at == '\\') {
            at = append_escape(text, at);
        } else {
            g_string_append_c(text, *at++);
        }
    }
    token->text = keep(lexer, text->str, text->len);
    return finish(lexer, token, TOKEN_STRING, at + 1);
}

static bool read_backquoted(struct lexer *lexer, const char *open, struct token *token)
{
    const char *end = field_skip_backquoted(open, lexer->err);
    if (end == NULL) {
        return lexer_locate_error(lexer, open);
    }
    token->text = (struct text){0};
    token->is_backquoted = true;
    return finish(lexer, token, TOKEN_WORD, end);
}

static enum token_type word_type(struct text word)
{
    if (g_ascii_strcasecmp(word.data, "and") == 0) {
        return TOKEN_AND;
    }
    if (g_ascii_strcasecmp(word.data, "or") == 0) {
        return TOKEN_OR;
    }
    return g_ascii_strcasecmp(word.data, "not") == 0 ? TOKEN_NOT : TOKEN_WORD;
}

static bool read_field(struct lexer *lexer, const char *end, struct token *token)
{
    token->text = keep(lexer, lexer->at, (size_t)(end - lexer->at));
    enum token_type type = word_type(token->text);
    if (*end == '`' && type == TOKEN_WORD) {
        return read_backquoted(lexer, end, token);
    }
    return finish(lexer, token, type, end);
}

static bool refuse_curly_quote(struct lexer *lexer, const char *at)
{
    return lexer_fail(lexer, at, "%.3s is a curly quote; write a straight one, \"", at);
}

static bool read_symbol(struct lexer *lexer, struct token *token)
{
    const char *at = lexer->at;
    for (size_t i = 0; i < G_N_ELEMENTS(slips); i++) {
        if (g_str_has_prefix(at, slips[i].typed)) {
            return lexer_fail(lexer, at, "write '%s' in place of '%s'", slips[i].meant,
                              slips[i].typed);
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
        if (g_str_has_prefix(at, operators[i].text)) {
            token->comparison = operators[i].comparison;
            token->is_negated = operators[i].is_negated;
            return finish(lexer, token, TOKEN_OPERATOR, at + strlen(operators[i].text));
        }
    }
    if (*at == '!') {
        return lexer_fail(lexer, at, "write 'not' in place of '!'");
    }
    if (*at == ',') {
        return lexer_fail(lexer, at, "join terms with a space, 'and' or 'or', not with a comma");
    }
    return refuse_curly_quote(lexer, at);
}

bool lexer_next(struct lexer *lexer, struct token *token)
{
    *token = (struct token){0};
    const char *at = lexer->at = skip_spaces(lexer->at);
    if (*at == '\0') {
        return finish(lexer, token, TOKEN_END, at);
    }
    if (*at == '(' || *at == ')') {
        return finish(lexer, token, *at == '(' ? TOKEN_OPEN : TOKEN_CLOSE, at + 1);
    }
    if (is_quote(*at)) {
        return read_string(lexer, token);
    }
    const char *end = skip_word(at, FIELD_ENDS);
    return end > at || *at == '`' ? read_field(lexer, end, token) : read_symbol(lexer, token);
}

/* A bare value must end cleanly: in a=1,b=2 or name=f(x) any guess could be silently wrong. */
static bool check_value_end(struct lexer *lexer, const char *end)
{
    if (*end == '\0' || *end == ')' || is_space(end) || is_logic_slip(end)) {
        return true;
    }
    if (is_curly_quote(end)) {
        return refuse_curly_quote(lexer, end);
    }
    if (*end == ',') {
        return lexer_fail(lexer, end,
                          "join terms with a space, 'and' or 'or', not with a comma; a value "
                          "that holds one goes in double quotes");
    }
    return lexer_fail(lexer, end, "a value that holds '%c' goes in double quotes", *end);
}

bool lexer_next_value(struct lexer *lexer, const struct token *after, struct token *token)
{
    *token = (struct token){0};
    bool is_apart = is_space(lexer->at);
    const char *at = lexer->at = skip_spaces(lexer->at);
    if (is_quote(*at)) {
        return read_string(lexer, token);
    }
    if (*at == '`') {
        return lexer_fail(lexer, at, "backquotes are for fields; a value goes in double quotes");
    }
    const char *end = skip_word(at, VALUE_ENDS);
    token->text = keep(lexer, at, (size_t)(end - at));
    /* In `host= or pid=1` and `host= pid=1`, a shell variable was empty. */
    bool is_next_term = is_apart && (word_type(token->text) != TOKEN_WORD || *end == '=');
    if (!is_next_term && !check_value_end(lexer, end)) {
        return false;
    }
    if (is_next_term || end == at) {
        return lexer_fail(lexer, at, "expected a value after '%.*s'", TOKEN_EXCERPT(after));
    }
    return finish(lexer, token, TOKEN_WORD, end);
}
