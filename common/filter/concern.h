/* A filter's verdict on a process, when nothing is known of its events. */
#ifndef COMMON_FILTER_CONCERN_H
#define COMMON_FILTER_CONCERN_H

#include "common/filter/parser.h"

/* In this order `and` is the least, and `or` the greatest. */
enum concern {
    CONCERN_NO,
    CONCERN_MAYBE,
    CONCERN_YES,
};

/* As for filter_concerns(). */
enum concern concern_judge(const struct node *node, const struct event_process *process,
                           bool is_partial);

/* Whether a sample among the rows of `mask` has the attribute. A NULL `type` is any. */
bool concern_samples_have(const struct batch *batch, const uint8_t *mask, const char *type,
                          const GString *key);

#endif
