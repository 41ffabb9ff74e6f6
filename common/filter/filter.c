/* Walks a filter's tree. Each node narrows a mask of the rows that are still in question. */
#include "common/filter/filter.h"

#include "common/filter/mask.h"
#include "common/filter/parser.h"
#include "common/filter/scan.h"

struct filter {
    struct syntax syntax;
    struct scan *scan;
    GPtrArray *masks; /* Of GByteArray. A stack, which keeps those above its top for reuse. */
    guint masks_in_use;
};

static void free_mask(void *mask)
{
    g_byte_array_unref(mask);
}

struct filter *filter_parse(const char *source, int64_t now_ns, size_t *error_column,
                            struct error *err)
{
    struct filter *filter = g_new0(struct filter, 1);
    filter->scan = scan_new();
    filter->masks = g_ptr_array_new_with_free_func(free_mask);
    size_t column = 0;
    if (syntax_parse(&filter->syntax, source == NULL ? "" : source, now_ns, &column, err)) {
        return filter;
    }
    if (error_column != NULL) {
        *error_column = column;
    }
    filter_free(filter);
    return NULL;
}

void filter_free(struct filter *filter)
{
    if (filter == NULL) {
        return;
    }
    syntax_clear(&filter->syntax);
    scan_free(filter->scan);
    g_ptr_array_unref(filter->masks);
    g_free(filter);
}

bool filter_matches_all(const struct filter *filter)
{
    return filter->syntax.terms->len == 0;
}

static uint8_t *push_mask(struct filter *filter, uint32_t count)
{
    if (filter->masks_in_use == filter->masks->len) {
        g_ptr_array_add(filter->masks, g_byte_array_new());
    }
    return g_byte_array_set_size(filter->masks->pdata[filter->masks_in_use++], count)->data;
}

static void pop_mask(struct filter *filter)
{
    filter->masks_in_use--;
}

static void narrow(struct filter *filter, const struct batch *batch, const struct node *node,
                   uint8_t *mask);

/* Leaves the rows that match none of the node's children. */
static void remove_matches(struct filter *filter, const struct batch *batch,
                           const struct node *node, uint8_t *mask)
{
    uint8_t *matches = push_mask(filter, batch->count);
    for (const struct node *child = node->first_child; child != NULL; child = child->next_sibling) {
        narrow(filter, batch, child, memcpy(matches, mask, batch->count));
        mask_remove(mask, matches, batch->count);
    }
    pop_mask(filter);
}

static void narrow(struct filter *filter, const struct batch *batch, const struct node *node,
                   uint8_t *mask)
{
    if (mask_is_empty(mask, batch->count)) {
        return;
    }
    if (node->type == NODE_TERM) {
        if (node->term->regex != NULL) {
            regex_refill(node->term->regex);
        }
        scan_narrow(filter->scan, batch, node->term, mask);
    } else if (node->type == NODE_NONE) {
        remove_matches(filter, batch, node, mask);
    } else if (node->type == NODE_ANY) {
        uint8_t *rest = memcpy(push_mask(filter, batch->count), mask, batch->count);
        remove_matches(filter, batch, node, rest);
        mask_remove(mask, rest, batch->count);
        pop_mask(filter);
    } else {
        for (node = node->first_child; node != NULL; node = node->next_sibling) {
            narrow(filter, batch, node, mask);
        }
    }
}

/* Apart from matching, which skips terms: a field is met even on events that others rule out. */
static void meet_fields(struct filter *filter, const struct batch *batch, const uint8_t *in_range)
{
    uint8_t *mask = push_mask(filter, batch->count);
    for (guint i = 0; i < filter->syntax.terms->len; i++) {
        struct term *term = filter->syntax.terms->pdata[i];
        if (!term->is_met) {
            struct term probe = {
                .field = term->field,
                .key = term->key,
                .comparison = COMPARE_PRESENT,
            };
            scan_narrow(filter->scan, batch, &probe, memcpy(mask, in_range, batch->count));
            term->is_met = !mask_is_empty(mask, batch->count);
        }
    }
    pop_mask(filter);
}

uint32_t filter_select(struct filter *filter, const struct batch *batch, int64_t from_ns,
                       int64_t to_ns, uint32_t *rows)
{
    if (to_ns == INT64_MIN || batch->count == 0) {
        return 0;
    }
    int64_t last_ns = to_ns == INT64_MAX ? INT64_MAX : to_ns - 1;
    if (batch->summary.last_ns < from_ns || batch->summary.first_ns > last_ns) {
        return 0;
    }
    uint8_t *mask = memset(push_mask(filter, batch->count), 1, batch->count);
    if (batch->summary.first_ns < from_ns || batch->summary.last_ns > last_ns) {
        mask_keep_integers(mask, batch->columns[BATCH_TIME], batch->count, from_ns, last_ns);
    }
    meet_fields(filter, batch, mask);
    narrow(filter, batch, filter->syntax.root, mask);
    uint32_t count = mask_list(mask, batch->count, rows);
    pop_mask(filter);
    return count;
}

bool filter_has_met_all_fields(const struct filter *filter)
{
    for (guint i = 0; i < filter->syntax.terms->len; i++) {
        const struct term *term = filter->syntax.terms->pdata[i];
        if (!term->is_met) {
            return false;
        }
    }
    return true;
}

/* Takes the sentence, and drops it if an earlier term has said the same. */
static void add_warning(GPtrArray *warnings, char *sentence)
{
    if (g_ptr_array_find_with_equal_func(warnings, sentence, g_str_equal, NULL)) {
        g_free(sentence);
    } else {
        g_ptr_array_add(warnings, sentence);
    }
}

static char *describe_unmet(const struct term *term)
{
    GString *sentence = g_string_new(NULL);
    g_string_printf(sentence, "no event in the range has the field '%s'", term->typed_field);
    const char *likely = term_likely_field(term);
    if (likely != NULL) {
        g_string_append_printf(sentence, "; did you mean '%s'?", likely);
    }
    return g_string_free(sentence, FALSE);
}

void filter_add_warnings(const struct filter *filter, GPtrArray *warnings)
{
    for (guint i = 0; i < filter->syntax.terms->len; i++) {
        const struct term *term = filter->syntax.terms->pdata[i];
        if (!term->is_met) {
            add_warning(warnings, describe_unmet(term));
        }
        if (term->regex != NULL && regex_has_run_out(term->regex)) {
            add_warning(warnings,
                        g_strdup_printf("the regex \"%s\" on '%s' ran out of its work limit, so "
                                        "it may have missed events; simplify it",
                                        term->text->str, term->typed_field));
        }
    }
}
