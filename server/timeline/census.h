/* Counts the events of each lane and title, to choose among more than can be drawn. */
#ifndef SERVER_TIMELINE_CENSUS_H
#define SERVER_TIMELINE_CENSUS_H

#include "server/timeline/legend.h"

/* Settles the legend. */
bool census_take(struct legend *legend, struct query *query, struct bench *bench,
                 struct error *err);

#endif
