/* Walks a filter's tree. Each node narrows a mask of the rows that are still in question. */
#include "common/filter/filter.h"

#include "common/filter/concern.h"
#include "common/filter/mask.h"
#include "common/filter/parser.h"
#include "common/filter/scan.h"

enum {
    /* So many terms remember their verdicts from batch to batch. The rest share one scan. */
    OWN_SCANS_MAX = 16
};

struct filter {
    char *source;
    int64_t now_ns;
    bool (*goes_on)(void *context);
    void *context;
    bool studies_samples;
    char *sample_type;
    struct syntax syntax;
    struct batch_parts parts;
    GArray *keys;
    GPtrArray *scans; /* The first is the shared one. */
    GPtrArray *masks; /* Of GByteArray. A stack, which keeps those above its top for reuse. */
    guint masks_in_use;
};

static void free_mask(void *mask)
{
    g_byte_array_unref(mask);
}

static void prepare_terms(struct filter *filter)
{
    for (guint i = 0; i < filter->syntax.terms->len; i++) {
        struct term *term = filter->syntax.terms->pdata[i];
        if (i < OWN_SCANS_MAX) {
            g_ptr_array_add(filter->scans, scan_new());
        }
        term->scan = filter->scans->pdata[i < OWN_SCANS_MAX ? i + 1 : 0];
        filter->parts.columns |= field_columns(term->field);
        if (term->field == FIELD_ATTR || term->field == FIELD_ATTR_OR_LABEL) {
            struct text key = {term->key->str, term->key->len};
            g_array_append_val(filter->keys, key);
        }
    }
    filter->parts.keys = (const struct text *)filter->keys->data;
    filter->parts.key_count = filter->keys->len;
}

struct filter *filter_parse(const char *source, int64_t now_ns, size_t *error_column,
                            struct error *err)
{
    struct filter *filter = g_new0(struct filter, 1);
    filter->source = g_strdup(source == NULL ? "" : source);
    filter->now_ns = now_ns;
    filter->keys = g_array_new(FALSE, FALSE, sizeof(struct text));
    filter->scans = g_ptr_array_new_with_free_func((GDestroyNotify)scan_free);
    g_ptr_array_add(filter->scans, scan_new());
    filter->masks = g_ptr_array_new_with_free_func(free_mask);
    size_t column = 0;
    if (syntax_parse(&filter->syntax, filter->source, now_ns, &column, err)) {
        prepare_terms(filter);
        return filter;
    }
    if (error_column != NULL) {
        *error_column = column;
    }
    filter_free(filter);
    return NULL;
}

struct filter *filter_copy(const struct filter *filter)
{
    struct error ignored;
    struct filter *copy = filter_parse(filter->source, filter->now_ns, NULL, &ignored);
    g_assert(copy != NULL);
    filter_set_watch(copy, filter->goes_on, filter->context);
    if (filter->studies_samples) {
        filter_study_samples(copy, filter->sample_type);
    }
    return copy;
}

void filter_study_samples(struct filter *filter, const char *type)
{
    g_free(filter->sample_type);
    filter->sample_type = g_strdup(type);
    filter->studies_samples = true;
    filter->parts.columns |= filter->keys->len > 0 ? BATCH_PART(BATCH_TYPE) : 0;
}

void filter_set_watch(struct filter *filter, bool (*goes_on)(void *context), void *context)
{
    filter->goes_on = goes_on;
    filter->context = context;
}

void filter_free(struct filter *filter)
{
    if (filter == NULL) {
        return;
    }
    syntax_clear(&filter->syntax);
    g_free(filter->source);
    g_free(filter->sample_type);
    g_array_unref(filter->keys);
    g_ptr_array_unref(filter->scans);
    g_ptr_array_unref(filter->masks);
    g_free(filter);
}

bool filter_matches_all(const struct filter *filter)
{
    return filter->syntax.terms->len == 0;
}

const struct batch_parts *filter_parts(const struct filter *filter)
{
    return &filter->parts;
}

bool filter_is_of_types(const struct filter *filter)
{
    for (guint i = 0; i < filter->syntax.terms->len; i++) {
        const struct term *term = filter->syntax.terms->pdata[i];
        if (!field_is_of_type(term->field)) {
            return false;
        }
    }
    return true;
}

static uint64_t required_trace(const struct node *node)
{
    if (node->type == NODE_TERM) {
        const struct term *term = node->term;
        return term->field == FIELD_TRACE && term->comparison == COMPARE_EQUAL ? term->id_low : 0;
    }
    uint64_t low = 0;
    for (const struct node *child = node->first_child;
         node->type == NODE_ALL && child != NULL && low == 0; child = child->next_sibling) {
        low = required_trace(child);
    }
    return low;
}

uint64_t filter_required_trace(const struct filter *filter)
{
    return required_trace(filter->syntax.root);
}

static bool term_may_match(const struct term *term, const struct filter_bounds *bounds)
{
    const struct bounds *wanted = &term->bounds;
    if (term->field == FIELD_TIME) {
        return wanted->low <= bounds->last_ns && wanted->high >= bounds->first_ns;
    }
    return term->field != FIELD_DUR ||
           (wanted->low <= bounds->longest_ns && wanted->high >= bounds->shortest_ns);
}

static bool node_may_match(const struct node *node, const struct filter_bounds *bounds)
{
    if (node->type == NODE_TERM) {
        return term_may_match(node->term, bounds);
    }
    if (node->type == NODE_NONE) {
        return true;
    }
    bool decides = node->type == NODE_ANY;
    for (const struct node *child = node->first_child; child != NULL; child = child->next_sibling) {
        if (node_may_match(child, bounds) == decides) {
            return decides;
        }
    }
    return !decides;
}

bool filter_may_match(const struct filter *filter, struct filter_bounds bounds)
{
    return node_may_match(filter->syntax.root, &bounds);
}

bool filter_concerns(const struct filter *filter, const struct event_process *process,
                     bool is_partial)
{
    return concern_judge(filter->syntax.root, process, is_partial) != CONCERN_NO;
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
            if (filter->goes_on != NULL && !filter->goes_on(filter->context)) {
                return;
            }
            regex_refill(node->term->regex);
        }
        scan_narrow(node->term->scan, batch, node->term, mask);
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
        if (filter->studies_samples && term->field == FIELD_ATTR_OR_LABEL && !term->is_attr) {
            term->is_attr = concern_samples_have(batch, in_range, filter->sample_type, term->key);
        }
        if (!term->is_met) {
            struct term probe = {
                .field = term->field,
                .key = term->key,
                .comparison = COMPARE_PRESENT,
            };
            scan_forget(filter->scans->pdata[0]);
            scan_narrow(filter->scans->pdata[0], batch, &probe,
                        memcpy(mask, in_range, batch->count));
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

void filter_learn(struct filter *filter, const struct filter *copy)
{
    for (guint i = 0; i < filter->syntax.terms->len; i++) {
        struct term *term = filter->syntax.terms->pdata[i];
        const struct term *other = copy->syntax.terms->pdata[i];
        term->is_met |= other->is_met;
        term->is_attr |= other->is_attr;
        term->has_run_out |= other->regex != NULL && regex_has_run_out(other->regex);
    }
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

char *filter_describe_unmet(const char *events, enum field field, const char *typed,
                            const char *key)
{
    GString *sentence = g_string_new(NULL);
    g_string_printf(sentence, "no %s has the field '%s'", events, typed);
    const char *likely = field_likely_meant(field, key);
    if (likely != NULL) {
        g_string_append_printf(sentence, "; did you mean '%s'?", likely);
    }
    return g_string_free(sentence, FALSE);
}

bool filter_check_slips(const struct filter *filter, struct error *err)
{
    for (guint i = 0; i < filter->syntax.terms->len; i++) {
        const struct term *term = filter->syntax.terms->pdata[i];
        const char *key = term->key->str;
        const char *meant = field_likely_meant(term->field, key);
        if (meant != NULL) {
            return error_set(err, ERROR_INVALID,
                             "'%s' looks like a slip for '%s'; if it is none, write attrs.%s or "
                             "labels.%s",
                             key, meant, key, key);
        }
    }
    return true;
}

void filter_add_warnings(const struct filter *filter, GPtrArray *warnings)
{
    for (guint i = 0; i < filter->syntax.terms->len; i++) {
        const struct term *term = filter->syntax.terms->pdata[i];
        if (!term->is_met) {
            add_warning(warnings, filter_describe_unmet("event in the range", term->field,
                                                        term->typed_field, term->key->str));
        }
        if (term->has_run_out || (term->regex != NULL && regex_has_run_out(term->regex))) {
            add_warning(warnings,
                        g_strdup_printf("the regex \"%s\" on '%s' ran out of its work limit, so "
                                        "it may have missed events; simplify it",
                                        term->text->str, term->typed_field));
        }
    }
}
