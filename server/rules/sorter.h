/* Finds the series of each event that a rule has selected. It numbers their values as statistics
 * do, so that labels are written only for a combination that it has not met lately. One thread at a
 * time. */
#ifndef SERVER_RULES_SORTER_H
#define SERVER_RULES_SORTER_H

#include "server/query/selection.h"
#include "server/rules/series.h"
#include "server/rules/settings.h"

struct sorter;

/* Borrows all three. */
struct sorter *sorter_new(const struct rule_settings *settings, struct series_table *table,
                          const struct series_page *page);
void sorter_free(struct sorter *sorter);

/* Writes a series for each row, and notes that it was seen. If there is no room for some, it
 * retires those that are idle. */
void sorter_sort(struct sorter *sorter, const struct selection *selection, int64_t now_ns,
                 struct series **found);

#endif
