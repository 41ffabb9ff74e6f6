#include "common/filter/concern.h"

static enum concern judge_text(const struct term *term, struct text text)
{
    return term_holds_for_text(term, text) ? CONCERN_YES : CONCERN_NO;
}

static enum concern judge_label(const struct term *term, const struct event_process *process,
                                enum concern if_absent)
{
    for (size_t i = process->label_count; i-- > 0;) {
        if (text_equal(process->labels[i].key, (struct text){term->key->str, term->key->len})) {
            return judge_text(term, process->labels[i].value);
        }
    }
    return if_absent;
}

static enum concern judge_term(const struct term *term, const struct event_process *process,
                               enum concern if_absent)
{
    if (term->regex != NULL) {
        regex_refill(term->regex);
    }
    switch (term->field) {
    case FIELD_HOST:
        return process->host.size > 0 ? judge_text(term, process->host) : if_absent;
    case FIELD_SERVICE:
        return process->service.size > 0 ? judge_text(term, process->service) : if_absent;
    case FIELD_PID:
        if (!process->has_pid) {
            return if_absent;
        }
        return term_holds_for_bits(term, VALUE_INT, (uint64_t)process->pid) ? CONCERN_YES
                                                                            : CONCERN_NO;
    case FIELD_LABEL:
    case FIELD_ATTR_OR_LABEL: {
        enum concern concern = judge_label(term, process, if_absent);
        return term->is_attr && concern == CONCERN_NO ? CONCERN_MAYBE : concern;
    }
    default:
        return CONCERN_MAYBE;
    }
}

enum concern concern_judge(const struct node *node, const struct event_process *process,
                           bool is_partial)
{
    if (node->type == NODE_TERM) {
        return judge_term(node->term, process, is_partial ? CONCERN_MAYBE : CONCERN_NO);
    }
    enum concern concern = node->type == NODE_ALL ? CONCERN_YES : CONCERN_NO;
    for (const struct node *child = node->first_child; child != NULL; child = child->next_sibling) {
        enum concern other = concern_judge(child, process, is_partial);
        concern = node->type == NODE_ALL ? MIN(concern, other) : MAX(concern, other);
    }
    return node->type == NODE_NONE ? CONCERN_YES - concern : concern;
}

static bool is_sample(const struct batch *batch, uint64_t row, const char *type)
{
    const Tailrace__Dictionary__Type *stored =
        batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
    if (stored->kind != TAILRACE__KIND__KIND_SAMPLE) {
        return false;
    }
    struct text name = batch_string(batch, stored->name);
    return type == NULL ||
           (name.size == strlen(type) && g_ascii_strncasecmp(name.data, type, name.size) == 0);
}

bool concern_samples_have(const struct batch *batch, const uint8_t *mask, const char *type,
                          const GString *key)
{
    for (size_t i = 0; i < batch->attr_count; i++) {
        const struct batch_attr *attr = &batch->attrs[i];
        if (!text_equal(batch_string(batch, attr->key), (struct text){key->str, key->len})) {
            continue;
        }
        for (const uint64_t *row = attr->rows; row < attr->rows + attr->count; row++) {
            if (mask[*row] && is_sample(batch, *row, type)) {
                return true;
            }
        }
    }
    return false;
}
