/* The call tree. It grows from the root, always by the largest node that it lacks, so the small
 * nodes that it leaves out are never made. A node that waits has the list of the stacks that pass
 * through it; taking it into the tree deals those out to its children. */
#include "server/profile/views.h"

#include "common/base/json.h"

#include <math.h>

#define NONE UINT32_MAX

struct node {
    long double self[PROFILE_SIDES];
    long double total[PROFILE_SIDES];
    double size; /* Of its stacks on both sides, none taken as negative. */
    uint32_t name;
    uint32_t parent;
    uint32_t depth;
    uint32_t first_stack;
    uint32_t first_child; /* Of those in the tree. */
    uint32_t next_sibling;
    uint32_t place; /* In the answer. */
    bool is_taken;
};

/* A stack on its way down. */
struct walker {
    const uint32_t *end; /* Past the item that comes next. */
    uint32_t items_left;
    uint32_t next; /* In its node's list. */
    double size;
};

struct candidate {
    double size;
    uint32_t parent_place;
    uint32_t node;
};

struct tree {
    const struct view *view;
    GArray *nodes;
    GArray *waiting; /* A heap of struct candidate, with the next to be taken at its top. */
    struct walker *walkers;
    uint32_t *children; /* By name: the last node that was made with it. */
};

static struct node *node_at(const struct tree *tree, uint32_t number)
{
    return &g_array_index(tree->nodes, struct node, number);
}

static size_t count_bytes(const struct tree *tree)
{
    const struct profile *profile = tree->view->profile;
    return tree->nodes->len * (sizeof(struct node) + sizeof(struct candidate)) +
           profile->stacks.count * sizeof(struct walker) +
           profile->strings.count * sizeof(uint32_t);
}

static uint32_t add_node(struct tree *tree, uint32_t name, uint32_t parent, uint32_t depth)
{
    struct node node = {
        .name = name, .parent = parent, .depth = depth, .first_stack = NONE, .first_child = NONE};
    g_array_append_val(tree->nodes, node);
    return tree->nodes->len - 1;
}

static void enter(struct tree *tree, struct node *node, uint32_t stack)
{
    tree->walkers[stack].next = node->first_stack;
    node->first_stack = stack;
    node->size += tree->walkers[stack].size;
}

static void add_root(struct tree *tree)
{
    const struct profile *profile = tree->view->profile;
    struct node *root = node_at(tree, add_node(tree, 0, NONE, 0));
    for (uint32_t i = 0; i < profile->stacks.count; i++) {
        struct profile_stack stack = profile_stack(profile, i);
        const long double *values = profile_weight(profile, i)->values;
        double size = (double)(fabsl(values[PROFILE_MAIN]) + fabsl(values[PROFILE_BASE]));
        tree->walkers[i] = (struct walker){stack.items + stack.depth, stack.depth, NONE, size};
        if (!profile_is_weightless(profile, i)) {
            enter(tree, root, i);
        }
    }
}

static int compare_names(const struct tree *tree, const struct node *left, const struct node *right)
{
    return profile_compare_strings(tree->view->profile, left->name, right->name);
}

/* The order does not depend on how stacks are numbered, which varies with the lanes. */
static bool goes_before(const struct tree *tree, struct candidate left, struct candidate right)
{
    if (left.size != right.size) {
        return left.size > right.size;
    }
    if (left.parent_place != right.parent_place) {
        return left.parent_place < right.parent_place;
    }
    return compare_names(tree, node_at(tree, left.node), node_at(tree, right.node)) < 0;
}

/* GLib has no heap, and a GSequence took a third of the tree's time. */
static void push_waiting(struct tree *tree, struct candidate rising)
{
    struct candidate *heap = (struct candidate *)g_array_append_val(tree->waiting, rising)->data;
    guint at = tree->waiting->len - 1;
    for (; at > 0 && goes_before(tree, rising, heap[(at - 1) / 2]); at = (at - 1) / 2) {
        heap[at] = heap[(at - 1) / 2];
    }
    heap[at] = rising;
}

static uint32_t pop_waiting(struct tree *tree)
{
    struct candidate *heap = (struct candidate *)tree->waiting->data;
    guint count = tree->waiting->len - 1;
    uint32_t top = heap[0].node;
    guint at = 0;
    for (guint child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && goes_before(tree, heap[child + 1], heap[child]);
        if (!goes_before(tree, heap[child], heap[count])) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    g_array_set_size(tree->waiting, count);
    return top;
}

static void add_values(long double to[PROFILE_SIDES], const long double from[PROFILE_SIDES])
{
    to[PROFILE_MAIN] += from[PROFILE_MAIN];
    to[PROFILE_BASE] += from[PROFILE_BASE];
}

static void take(struct tree *tree, uint32_t number)
{
    uint32_t first_new = tree->nodes->len;
    uint32_t depth = node_at(tree, number)->depth;
    node_at(tree, number)->is_taken = true;
    for (uint32_t stack = node_at(tree, number)->first_stack, next; stack != NONE; stack = next) {
        struct walker *walker = &tree->walkers[stack];
        next = walker->next;
        if (walker->items_left == 0) {
            add_values(node_at(tree, number)->self,
                       profile_weight(tree->view->profile, stack)->values);
            continue;
        }
        walker->items_left--;
        uint32_t name = *--walker->end;
        if (tree->children[name] < first_new) {
            tree->children[name] = add_node(tree, name, number, depth + 1);
        }
        enter(tree, node_at(tree, tree->children[name]), stack);
    }
    for (uint32_t child = first_new; child < tree->nodes->len; child++) {
        push_waiting(tree, (struct candidate){node_at(tree, child)->size,
                                              node_at(tree, number)->place, child});
    }
}

static bool grow(struct tree *tree, size_t limit)
{
    add_root(tree);
    take(tree, 0);
    for (uint32_t count = 1; count < limit && tree->waiting->len > 0; count++) {
        if (!profile_budget_allows(tree->view->budget, count_bytes(tree))) {
            return false;
        }
        uint32_t number = pop_waiting(tree);
        node_at(tree, number)->place = count;
        take(tree, number);
    }
    return true;
}

/* Children were made after their parents. Returns how many stacks are cut short. */
static size_t add_up(struct tree *tree)
{
    size_t cut = 0;
    for (uint32_t number = tree->nodes->len; number-- > 0;) {
        struct node *node = node_at(tree, number);
        for (uint32_t stack = node->first_stack; !node->is_taken && stack != NONE;
             stack = tree->walkers[stack].next) {
            add_values(node->total, profile_weight(tree->view->profile, stack)->values);
            cut++;
        }
        add_values(node->total, node->self);
        if (number > 0) {
            add_values(node_at(tree, node->parent)->total, node->total);
        }
    }
    return cut;
}

static int compare_taken(const void *a, const void *b, void *context)
{
    return compare_names(context, node_at(context, *(const uint32_t *)b),
                         node_at(context, *(const uint32_t *)a));
}

/* By name, so that a live flame graph keeps its shape. */
static void link_children(struct tree *tree)
{
    g_autoptr(GArray) taken = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t number = 1; number < tree->nodes->len; number++) {
        if (node_at(tree, number)->is_taken) {
            g_array_append_val(taken, number);
        }
    }
    g_array_sort_with_data(taken, compare_taken, tree);
    for (guint i = 0; i < taken->len; i++) {
        uint32_t number = g_array_index(taken, uint32_t, i);
        struct node *parent = node_at(tree, node_at(tree, number)->parent);
        node_at(tree, number)->next_sibling = parent->first_child;
        parent->first_child = number;
    }
}

/* Depth first. */
static uint32_t next_node(const struct tree *tree, uint32_t number)
{
    if (node_at(tree, number)->first_child != NONE) {
        return node_at(tree, number)->first_child;
    }
    while (number != 0 && node_at(tree, number)->next_sibling == NONE) {
        number = node_at(tree, number)->parent;
    }
    return number == 0 ? NONE : node_at(tree, number)->next_sibling;
}

static void append_node(const struct tree *tree, const struct node *node, GString *out)
{
    if (node->parent == NONE) {
        g_string_append(out, "{\"name\":\"all\"");
    } else {
        json_append_string(g_string_append(out, ",{\"name\":"),
                           profile_string(tree->view->profile, node->name));
        json_append_int(g_string_append(out, ",\"parent\":"), node_at(tree, node->parent)->place);
    }
    json_append_int(g_string_append(out, ",\"depth\":"), node->depth);
    view_append_sides(tree->view, "self", node->self, out);
    view_append_sides(tree->view, "total", node->total, out);
    g_string_append_c(out, '}');
}

static bool append_tree(struct tree *tree, GString *out)
{
    size_t cut = add_up(tree);
    link_children(tree);
    g_string_append(out, ",\"nodes\":[");
    for (uint32_t number = 0, place = 0; number != NONE; number = next_node(tree, number)) {
        node_at(tree, number)->place = place++;
        append_node(tree, node_at(tree, number), out);
        if (!profile_budget_allows(tree->view->budget, count_bytes(tree) + out->len)) {
            return false;
        }
    }
    g_string_append_printf(out, "],\"cut_stacks\":%zu", cut);
    return true;
}

bool view_append_nodes(const struct view *view, size_t limit, GString *out)
{
    struct tree tree = {
        .view = view,
        .nodes = g_array_new(FALSE, FALSE, sizeof(struct node)),
        .waiting = g_array_new(FALSE, FALSE, sizeof(struct candidate)),
        .walkers = g_new(struct walker, view->profile->stacks.count),
        .children = g_new0(uint32_t, view->profile->strings.count),
    };
    bool done = grow(&tree, limit) && append_tree(&tree, out);
    g_array_unref(tree.nodes);
    g_array_unref(tree.waiting);
    g_free(tree.walkers);
    g_free(tree.children);
    return done;
}
