#include "common/formats/json_tree.h"

#include "common/base/json.h"
#include "common/formats/encoding.h"
#include "common/formats/json_syntax.h"

#include <errno.h>
#include <float.h>
#include <math.h>

struct json_tree {
    yajl_handle parser; /* Kept until a document fails, since a new one costs as much as a line. */
    struct error *err;  /* For the callbacks. */
    enum json_fault fault;
    struct json_node *nodes;
    uint32_t count;
    uint32_t capacity;
    uint32_t nodes_max;
    GString *strings; /* Sized before reading, so that it never moves under the nodes. */
    char *strings_end;
    struct text key; /* For the next node. */
    uint32_t open[JSON_TREE_DEPTH_MAX];
    size_t depth;
};

struct json_tree *json_tree_new(uint32_t nodes_max)
{
    struct json_tree *tree = g_new0(struct json_tree, 1);
    tree->nodes_max = nodes_max;
    tree->strings = g_string_new(NULL);
    return tree;
}

void json_tree_free(struct json_tree *tree)
{
    if (tree != NULL) {
        g_clear_pointer(&tree->parser, yajl_free);
        g_free(tree->nodes);
        g_string_free(tree->strings, TRUE);
        g_free(tree);
    }
}

static struct text keep(struct json_tree *tree, const void *data, size_t size)
{
    char *copy = memcpy(tree->strings_end, data, size);
    copy[size] = '\0';
    tree->strings_end += size + 1;
    return (struct text){copy, size};
}

static bool grow(struct json_tree *tree)
{
    if (tree->capacity == tree->nodes_max) {
        return error_set(tree->err, ERROR_LIMIT, "the JSON has more than %u values",
                         tree->nodes_max);
    }
    tree->capacity = MIN(2 * (uint64_t)tree->capacity + 64, tree->nodes_max);
    tree->nodes = g_renew(struct json_node, tree->nodes, tree->capacity);
    return true;
}

/* yajl's callbacks return nonzero to go on. */
static inline int add_node(struct json_tree *tree, enum json_type type, struct text text)
{
    if (tree->depth == 0 && tree->count > 0) {
        tree->fault = JSON_FAULT_SECOND_VALUE;
        return error_set(tree->err, ERROR_INVALID,
                         "not valid JSON: a second value follows the first");
    }
    if (tree->count == tree->capacity && !grow(tree)) {
        return 0;
    }
    tree->nodes[tree->count++] = (struct json_node){type, 1, tree->key, text};
    tree->key = text_of("");
    return 1;
}

static int on_null(void *tree)
{
    return add_node(tree, JSON_NULL, text_of("null"));
}

static int on_bool(void *tree, int value)
{
    return add_node(tree, JSON_BOOL, text_of(value ? "true" : "false"));
}

static int on_number(void *tree, const char *digits, size_t size)
{
    return add_node(tree, JSON_NUMBER, keep(tree, digits, size));
}

static int on_string(void *tree, const unsigned char *string, size_t size)
{
    return add_node(tree, JSON_STRING, keep(tree, string, size));
}

static int on_key(void *context, const unsigned char *key, size_t size)
{
    struct json_tree *tree = context;
    tree->key = keep(tree, key, size);
    return 1;
}

static int open_node(struct json_tree *tree, enum json_type type)
{
    if (tree->depth == JSON_TREE_DEPTH_MAX) {
        return error_set(tree->err, ERROR_LIMIT, "the JSON is nested more than %d deep",
                         JSON_TREE_DEPTH_MAX);
    }
    tree->open[tree->depth] = tree->count;
    int goes_on = add_node(tree, type, text_of(""));
    tree->depth++;
    return goes_on;
}

static int on_object(void *tree)
{
    return open_node(tree, JSON_OBJECT);
}

static int on_array(void *tree)
{
    return open_node(tree, JSON_ARRAY);
}

static int on_close(void *context)
{
    struct json_tree *tree = context;
    uint32_t index = tree->open[--tree->depth];
    tree->nodes[index].size = tree->count - index;
    return 1;
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_bool,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_map_key = on_key,
    .yajl_start_map = on_object,
    .yajl_end_map = on_close,
    .yajl_start_array = on_array,
    .yajl_end_array = on_close,
};

enum half {
    HALF_NONE,
    HALF_HIGH,
    HALF_LOW,
};

/* Which half of a surrogate pair is escaped at `at`. */
static enum half escaped_half(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u' || g_ascii_tolower(at[2]) != 'd') {
        return HALF_NONE;
    }
    int digit = g_ascii_xdigit_value(at[3]);
    return digit < 8 ? HALF_NONE : digit < 12 ? HALF_HIGH : HALF_LOW;
}

/* yajl turns half a pair into other characters without a word. */
static const char *find_lone_surrogate(struct text source)
{
    const char *end = source.data + source.size;
    const char *at = source.data;
    while ((at = memchr(at, '\\', (size_t)(end - at))) != NULL && end - at >= 6) {
        enum half half = escaped_half(at, end);
        if (half == HALF_LOW || (half == HALF_HIGH && escaped_half(at + 6, end) != HALF_LOW)) {
            return at;
        }
        at += half == HALF_HIGH ? 12 : 2;
    }
    return NULL;
}

/* Without an early exit, so that it vectorises. */
static bool is_ascii(struct text source)
{
    unsigned char bits = 0;
    for (size_t i = 0; i < source.size; i++) {
        bits |= (unsigned char)source.data[i];
    }
    return bits < 0x80;
}

static bool check_encoding(struct text source, struct error *err)
{
    if (!encoding_check_not_utf16(source, ENCODING_OF_JSON, err)) {
        return false;
    }
    if (!is_ascii(source) && !text_is_utf8(source)) {
        const char *bad = NULL;
        g_utf8_validate_len(source.data, source.size, &bad);
        return error_set(err, ERROR_INVALID, "the text is not UTF-8 at byte %td; save it as UTF-8",
                         bad - source.data + 1);
    }
    const char *lone = source.size == 0 ? NULL : find_lone_surrogate(source);
    if (lone != NULL) {
        return error_set(err, ERROR_INVALID,
                         "the escape at byte %td is half of a UTF-16 surrogate pair, which is no "
                         "character",
                         lone - source.data + 1);
    }
    return true;
}

static bool refuse_syntax(yajl_handle parser, struct text source, struct error *err)
{
    json_syntax_explain(parser, source, err);
    return error_prefix(err, "not valid JSON near byte %zu",
                        MAX(1, yajl_get_bytes_consumed(parser)));
}

static bool parse(struct json_tree *tree, struct text source, struct error *err)
{
    if (tree->parser == NULL) {
        tree->parser = yajl_alloc(&callbacks, NULL, tree);
        yajl_config(tree->parser, yajl_dont_validate_strings, 1);
        yajl_config(tree->parser, yajl_allow_multiple_values, 1);
    }
    yajl_status status = yajl_parse(tree->parser, (const unsigned char *)source.data, source.size);
    if (status == yajl_status_error) {
        tree->fault = JSON_FAULT_SYNTAX;
        return refuse_syntax(tree->parser, source, err);
    }
    /* A line break ends a number and is an error inside any other token, so none stays open. */
    if (status == yajl_status_ok) {
        status = yajl_parse(tree->parser, (const unsigned char *)"\n", 1);
    }
    if (status == yajl_status_client_canceled) {
        return false;
    }
    if (status != yajl_status_ok || tree->depth > 0 || tree->count == 0) {
        tree->fault = JSON_FAULT_CUT_SHORT;
        return error_set(err, ERROR_INVALID, "not valid JSON: it stops in the middle of a value");
    }
    return true;
}

const struct json_node *json_tree_read(struct json_tree *tree, struct text source,
                                       struct error *err)
{
    tree->fault = JSON_FAULT_OTHER;
    if (!check_encoding(source, err)) {
        return NULL;
    }
    /* No text grows when it is decoded, and each NUL replaces a quote or what ends a number. Only
     * a second document, which ends the reading, can follow a number with nothing between. */
    g_string_set_size(tree->strings, source.size + 1);
    tree->strings_end = tree->strings->str;
    tree->key = text_of("");
    tree->count = 0;
    tree->depth = 0;
    tree->err = err;
    if (!parse(tree, source, err)) {
        g_clear_pointer(&tree->parser, yajl_free);
        return NULL;
    }
    return tree->nodes;
}

enum json_fault json_tree_fault(const struct json_tree *tree)
{
    return tree->fault;
}

const struct json_node *json_node_find(const struct json_node *object, struct text key)
{
    if (object == NULL || object->type != JSON_OBJECT) {
        return NULL;
    }
    const struct json_node *member = json_node_next(object, NULL);
    while (member != NULL && !text_equal(member->key, key)) {
        member = json_node_next(object, member);
    }
    return member;
}

void json_node_append(const struct json_node *node, GString *out)
{
    if (node->type == JSON_STRING) {
        json_append_string(out, node->text);
        return;
    }
    bool is_object = node->type == JSON_OBJECT;
    if (!is_object && node->type != JSON_ARRAY) {
        g_string_append(out, node->text.data);
        return;
    }
    g_string_append_c(out, is_object ? '{' : '[');
    for (const struct json_node *child = NULL; (child = json_node_next(node, child)) != NULL;) {
        if (child != node + 1) {
            g_string_append_c(out, ',');
        }
        if (is_object) {
            json_append_string(out, child->key);
            g_string_append_c(out, ':');
        }
        json_node_append(child, out);
    }
    g_string_append_c(out, is_object ? '}' : ']');
}

bool json_node_is_integer(const struct json_node *node)
{
    const char *at = node->text.data + (node->text.data[0] == '-');
    while (g_ascii_isdigit(*at)) {
        at++;
    }
    return node->type == JSON_NUMBER && *at == '\0';
}

bool json_node_double(const struct json_node *node, double *real, struct error *err)
{
    if (node->type != JSON_NUMBER) {
        return error_set(err, ERROR_INVALID, "must be a number");
    }
    *real = g_ascii_strtod(node->text.data, NULL);
    if (errno == ERANGE && (isinf(*real) || *real == 0)) {
        return error_set(err, ERROR_LIMIT, "must fit a double, and %.40s does not",
                         node->text.data);
    }
    return true;
}

/* Nearly all numbers are such, and they cannot overflow. */
static bool read_few_digits(struct text text, int64_t *integer)
{
    enum {
        DIGITS_MAX = 18
    };
    int64_t sum = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (i == DIGITS_MAX || !g_ascii_isdigit(text.data[i])) {
            return false;
        }
        sum = sum * 10 + (text.data[i] - '0');
    }
    *integer = sum;
    return true;
}

bool json_node_integer(const struct json_node *node, int64_t *integer, struct error *err)
{
    if (node->type == JSON_NUMBER && read_few_digits(node->text, integer)) {
        return true;
    }
    if (json_node_is_integer(node)) {
        errno = 0;
        *integer = g_ascii_strtoll(node->text.data, NULL, 10);
        return errno == 0 ||
               error_set(err, ERROR_LIMIT, "must fit a signed 64-bit integer, and %.40s does not",
                         node->text.data);
    }
    double real = 0;
    if (!json_node_double(node, &real, err) || real != trunc(real) ||
        fabs(real) >= ldexp(1, DBL_MANT_DIG)) {
        return error_set(err, ERROR_INVALID, "must be an integer");
    }
    *integer = (int64_t)real;
    return true;
}
