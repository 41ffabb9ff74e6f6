#include "common/filter/parser.h"

#include "common/filter/filter.h"

struct parser {
    struct lexer lexer;
    struct token token; /* The next one. */
    struct syntax *syntax;
    int64_t now_ns;
    int depth;
};

/* Each parse_ function returns NULL after a failure. */
typedef struct node *parse_function(struct parser *parser);

static parse_function parse_any;
static parse_function parse_unary;

static bool advance(struct parser *parser)
{
    return lexer_next(&parser->lexer, &parser->token);
}

static struct node *add_node(struct parser *parser, enum node_type type, struct node *first_child)
{
    struct node *node = g_new(struct node, 1);
    *node = (struct node){.type = type, .first_child = first_child};
    g_ptr_array_add(parser->syntax->nodes, node);
    return node;
}

static bool refuse_limit(struct parser *parser, const char *at, int limit, const char *what)
{
    error_set(parser->lexer.err, ERROR_LIMIT, "a filter may have at most %d %s", limit, what);
    return lexer_locate_error(&parser->lexer, at);
}

static void refuse_lone_word(struct parser *parser, const struct token *word)
{
    const char *at = word->source.data;
    const char *colon = word->is_backquoted ? NULL : strchr(word->text.data, ':');
    if (colon != NULL && colon[1] != ':' && g_ascii_isalpha(*at)) {
        lexer_fail(&parser->lexer, at + (colon - word->text.data), "write '=' in place of ':'");
        return;
    }
    lexer_fail(&parser->lexer, at,
               "expected an operator (= != < <= > >= =~ !~) after '%.*s'; to search names write "
               "name=~\"%.*s\"%s",
               TOKEN_EXCERPT(word), TOKEN_EXCERPT(word),
               parser->syntax->terms->len > 0 ? ", and put a value with spaces in quotes" : "");
}

static struct node *parse_term(struct parser *parser)
{
    struct token field = parser->token;
    struct token relation;
    struct token value;
    if (parser->syntax->terms->len == FILTER_TERMS_MAX) {
        refuse_limit(parser, field.source.data, FILTER_TERMS_MAX, "comparisons");
        return NULL;
    }
    if (!lexer_next(&parser->lexer, &relation)) {
        return NULL;
    }
    if (relation.type != TOKEN_OPERATOR) {
        refuse_lone_word(parser, &field);
        return NULL;
    }
    if (!lexer_next_value(&parser->lexer, &relation, &value)) {
        return NULL;
    }
    struct node *node = add_node(parser, NODE_TERM, NULL);
    node->term = term_new(&parser->lexer, &field, &relation, &value, parser->now_ns);
    if (node->term == NULL) {
        return NULL;
    }
    g_ptr_array_add(parser->syntax->terms, node->term);
    if (!advance(parser)) {
        return NULL;
    }
    return relation.is_negated ? add_node(parser, NODE_NONE, node) : node;
}

/* Parses what follows a `not` or an opening parenthesis. */
static struct node *parse_nested(struct parser *parser, parse_function *parse)
{
    if (parser->depth == FILTER_DEPTH_MAX) {
        refuse_limit(parser, parser->token.source.data, FILTER_DEPTH_MAX,
                     "levels of parentheses and 'not'");
        return NULL;
    }
    parser->depth++;
    struct node *node = advance(parser) ? parse(parser) : NULL;
    parser->depth--;
    return node;
}

static struct node *parse_group(struct parser *parser)
{
    const char *open = parser->token.source.data;
    struct node *node = parse_nested(parser, parse_any);
    if (node == NULL) {
        return NULL;
    }
    if (parser->token.type != TOKEN_CLOSE) {
        lexer_fail(&parser->lexer, open, "this '(' has no closing ')'");
        return NULL;
    }
    return advance(parser) ? node : NULL;
}

static void refuse_start(struct parser *parser)
{
    const struct token *token = &parser->token;
    const char *at = token->source.data;
    if (token->type == TOKEN_END) {
        lexer_fail(&parser->lexer, at, "expected a comparison like host=web1, but it ends here");
    } else if (token->type == TOKEN_STRING) {
        lexer_fail(&parser->lexer, at,
                   "expected a field, not a string; to search names write name=~%.*s, and put an "
                   "unusual field in backquotes",
                   TOKEN_EXCERPT(token));
    } else {
        lexer_fail(&parser->lexer, at, "expected a comparison like host=web1, not '%.*s'",
                   TOKEN_EXCERPT(token));
    }
}

static struct node *parse_unary(struct parser *parser)
{
    if (parser->token.type == TOKEN_WORD) {
        return parse_term(parser);
    }
    if (parser->token.type == TOKEN_OPEN) {
        return parse_group(parser);
    }
    if (parser->token.type == TOKEN_NOT) {
        struct node *negated = parse_nested(parser, parse_unary);
        return negated == NULL ? NULL : add_node(parser, NODE_NONE, negated);
    }
    refuse_start(parser);
    return NULL;
}

static bool list_goes_on(enum node_type type, enum token_type next)
{
    if (type == NODE_ANY) {
        return next == TOKEN_OR;
    }
    return next != TOKEN_OR && next != TOKEN_CLOSE && next != TOKEN_END;
}

static struct node *parse_list(struct parser *parser, enum node_type type, parse_function *parse)
{
    struct node *first = parse(parser);
    struct node *last = first;
    while (last != NULL && list_goes_on(type, parser->token.type)) {
        bool has_keyword = parser->token.type == TOKEN_AND || parser->token.type == TOKEN_OR;
        last->next_sibling = !has_keyword || advance(parser) ? parse(parser) : NULL;
        last = last->next_sibling;
    }
    return last == NULL || last == first ? last : add_node(parser, type, first);
}

static struct node *parse_all(struct parser *parser)
{
    return parse_list(parser, NODE_ALL, parse_unary);
}

static struct node *parse_any(struct parser *parser)
{
    return parse_list(parser, NODE_ANY, parse_all);
}

static bool check_source(struct parser *parser)
{
    const char *source = parser->lexer.source;
    const char *end = NULL;
    if (strnlen(source, FILTER_BYTES_MAX + 1) > FILTER_BYTES_MAX) {
        g_utf8_validate_len(source, FILTER_BYTES_MAX, &end);
        return refuse_limit(parser, end, FILTER_BYTES_MAX, "bytes");
    }
    return g_utf8_validate(source, -1, &end) ||
           lexer_fail(&parser->lexer, end, "this byte is not UTF-8");
}

static struct node *parse_filter(struct parser *parser)
{
    if (!check_source(parser) || !advance(parser)) {
        return NULL;
    }
    if (parser->token.type == TOKEN_END) {
        return add_node(parser, NODE_ALL, NULL);
    }
    struct node *root = parse_any(parser);
    if (root != NULL && parser->token.type == TOKEN_CLOSE) {
        lexer_fail(&parser->lexer, parser->token.source.data, "this ')' has no opening '('");
        return NULL;
    }
    return root;
}

static void free_term(void *term)
{
    term_free(term);
}

bool syntax_parse(struct syntax *syntax, const char *source, int64_t now_ns, size_t *error_column,
                  struct error *err)
{
    syntax->nodes = g_ptr_array_new_with_free_func(g_free);
    syntax->terms = g_ptr_array_new_with_free_func(free_term);
    struct parser parser = {.syntax = syntax, .now_ns = now_ns};
    lexer_init(&parser.lexer, source, err);
    syntax->root = parse_filter(&parser);
    *error_column = parser.lexer.error_column;
    lexer_clear(&parser.lexer);
    return syntax->root != NULL;
}

void syntax_clear(struct syntax *syntax)
{
    g_ptr_array_unref(syntax->nodes);
    g_ptr_array_unref(syntax->terms);
}
