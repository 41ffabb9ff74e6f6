/* A small JSON document, read whole. Numbers stay text, so that no digit is lost. */
#ifndef COMMON_FORMATS_JSON_TREE_H
#define COMMON_FORMATS_JSON_TREE_H

#include "common/base/error.h"
#include "common/base/text.h"

#include <stdint.h>

enum {
    JSON_TREE_DEPTH_MAX = 64
};

enum json_type {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

/* Nodes lie in one array, each followed by all that it holds. Both texts end in a NUL. */
struct json_node {
    enum json_type type;
    uint32_t size;    /* In nodes, with this one. */
    struct text key;  /* Of an object's member. */
    struct text text; /* A string's content; a number, a boolean or null as written. */
};

/* One thread at a time. It can be read into again and again, which reuses its memory. */
struct json_tree;

/* It refuses a document with more than `nodes_max` values. */
struct json_tree *json_tree_new(uint32_t nodes_max);
/* Accepts NULL. */
void json_tree_free(struct json_tree *tree);

/* Returns the root, which lasts until the next call. The caller bounds the size of `source`.
 * Strings are UTF-8; a source that is not is refused with the cause. */
const struct json_node *json_tree_read(struct json_tree *tree, struct text source,
                                       struct error *err);

/* The faults whose remedy only the caller knows. */
enum json_fault {
    JSON_FAULT_OTHER,
    JSON_FAULT_SYNTAX,
    JSON_FAULT_CUT_SHORT,
    JSON_FAULT_SECOND_VALUE,
};

/* Why json_tree_read() has just failed. */
enum json_fault json_tree_fault(const struct json_tree *tree);

/* The child of `parent` after `child`, or its first if that is NULL. NULL after the last. */
static inline const struct json_node *json_node_next(const struct json_node *parent,
                                                     const struct json_node *child)
{
    const struct json_node *next = child == NULL ? parent + 1 : child + child->size;
    return next < parent + parent->size ? next : NULL;
}

/* The first member with that key. NULL unless `object` is an object that has one. Accepts NULL. */
const struct json_node *json_node_find(const struct json_node *object, struct text key);

static inline const struct json_node *json_node_member(const struct json_node *object,
                                                       const char *key)
{
    return json_node_find(object, text_of(key));
}

/* Appends the node as JSON without spaces. */
void json_node_append(const struct json_node *node, GString *out);

/* These fail on another type of node. A message says what the value must be, as "must be ...", for
 * the caller to put the value's name in front. */

/* Takes a whole number in any spelling (1000, 1000.0, 1e3) while a double holds it exactly. */
bool json_node_integer(const struct json_node *node, int64_t *integer, struct error *err);
bool json_node_double(const struct json_node *node, double *real, struct error *err);
/* Whether a number has neither a point nor an exponent. */
bool json_node_is_integer(const struct json_node *node);

#endif
