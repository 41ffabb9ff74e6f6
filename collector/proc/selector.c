#include "collector/proc/selector.h"

#include "common/filter/where.h"
#include "proto/labels.h"

struct selector {
    const struct host *host;
    struct where *where;
};

struct selector *selector_new(const char *source, const struct host *host, struct error *err)
{
    struct where *where = where_parse(source, err);
    if (where == NULL) {
        return NULL;
    }
    struct selector *selector = g_new(struct selector, 1);
    *selector = (struct selector){host, where};
    return selector;
}

void selector_free(struct selector *selector)
{
    if (selector != NULL) {
        where_free(selector->where);
        g_free(selector);
    }
}

bool selector_matches(struct selector *selector, const struct identity *identity)
{
    struct error ignored;
    g_autoptr(GArray) labels = g_array_copy((GArray *)selector->host->labels);
    (void)labels_parse(identity->labels, labels, &ignored);
    struct event_process process = {
        .host = text_of(selector->host->name),
        .service = text_of(identity->service),
        .has_pid = true,
        .pid = identity->pid,
        .labels = (const struct event_label *)labels->data,
        .label_count = labels->len,
    };
    return where_matches(selector->where, &process);
}
