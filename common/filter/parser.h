/* The grammar of filters, from the loosest binding:
 *
 *   filter = [any]
 *   any    = all {"or" all}
 *   all    = unary {["and"] unary}
 *   unary  = "not" unary | "(" any ")" | field operator value
 */
#ifndef COMMON_FILTER_PARSER_H
#define COMMON_FILTER_PARSER_H

#include "common/filter/term.h"

enum node_type {
    NODE_TERM,
    NODE_ALL, /* With no children it matches everything. */
    NODE_ANY,
    NODE_NONE, /* The negation of its one child. */
};

struct node {
    enum node_type type;
    struct term *term;
    struct node *first_child;
    struct node *next_sibling;
};

struct syntax {
    struct node *root;
    GPtrArray *nodes; /* These two own what the tree points at. */
    GPtrArray *terms;
};

/* Call syntax_clear() afterwards, even after a failure. */
bool syntax_parse(struct syntax *syntax, const char *source, int64_t now_ns, size_t *error_column,
                  struct error *err);
void syntax_clear(struct syntax *syntax);

#endif
