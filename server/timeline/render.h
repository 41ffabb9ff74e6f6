/* Writes a timeline's lanes as JSON. */
#ifndef SERVER_TIMELINE_RENDER_H
#define SERVER_TIMELINE_RENDER_H

#include "server/timeline/legend.h"

/* Appends `lanes`, `more` and `names`, each after a comma. It lays the tracks out, once for all. */
bool render_lanes(struct query *query, const struct legend *legend, GPtrArray *tracks, GString *out,
                  struct error *err);

#endif
