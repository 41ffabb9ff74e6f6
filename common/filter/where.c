#include "common/filter/where.h"

#include "common/base/clock.h"
#include "common/filter/concern.h"
#include "common/filter/parser.h"

#define PROCESS_FIELDS "a process has only host, service, pid and labels"

struct where {
    struct syntax syntax;
};

static bool check_term(const struct term *term, struct error *err)
{
    if (term->field == FIELD_ATTR_OR_LABEL) {
        const char *meant = field_likely_meant(term->field, term->key->str);
        return meant == NULL || error_set(err, ERROR_INVALID,
                                          "'%s' looks like a slip for '%s'; " PROCESS_FIELDS
                                          ", and a label of that name is 'labels.%s'",
                                          term->typed_field, meant, term->typed_field);
    }
    return term->field == FIELD_HOST || term->field == FIELD_SERVICE || term->field == FIELD_PID ||
           term->field == FIELD_LABEL ||
           error_set(err, ERROR_INVALID, "'%s' is a field of events; " PROCESS_FIELDS,
                     term->typed_field);
}

struct where *where_parse(const char *source, struct error *err)
{
    g_autofree char *word = g_strstrip(g_strdup(source == NULL ? "" : source));
    if (source == NULL || g_ascii_strcasecmp(word, "all") == 0) {
        source = "";
    }
    struct where *where = g_new0(struct where, 1);
    size_t column = 0;
    bool is_valid = syntax_parse(&where->syntax, source, clock_wall_ns(), &column, err);
    for (guint i = 0; is_valid && i < where->syntax.terms->len; i++) {
        is_valid = check_term(where->syntax.terms->pdata[i], err);
    }
    if (!is_valid) {
        g_clear_pointer(&where, where_free);
    }
    return where;
}

void where_free(struct where *where)
{
    if (where != NULL) {
        syntax_clear(&where->syntax);
        g_free(where);
    }
}

bool where_is_everywhere(const struct where *where)
{
    return where->syntax.terms->len == 0;
}

bool where_matches(const struct where *where, const struct event_process *process)
{
    return concern_judge(where->syntax.root, process, false) == CONCERN_YES;
}

bool where_may_match(const struct where *where, const struct event_process *known)
{
    return concern_judge(where->syntax.root, known, true) != CONCERN_NO;
}

static const char *service_of(const struct node *node)
{
    if (node->type == NODE_TERM) {
        const struct term *term = node->term;
        bool is_exact = term->comparison == COMPARE_EQUAL;
        return term->field == FIELD_SERVICE && is_exact ? term->text->str : NULL;
    }
    const char *service = NULL;
    for (const struct node *child = node->first_child;
         node->type == NODE_ALL && child != NULL && service == NULL; child = child->next_sibling) {
        service = service_of(child);
    }
    return service;
}

const char *where_service(const struct where *where)
{
    return service_of(where->syntax.root);
}
