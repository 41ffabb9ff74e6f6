/* Sorts the events that one worker meets into tracks. */
#ifndef SERVER_TIMELINE_CANVAS_H
#define SERVER_TIMELINE_CANVAS_H

#include "server/query/selection.h"
#include "server/timeline/legend.h"

/* What drawing reads of a batch. */
struct batch_parts canvas_parts(enum lane_level level);

struct canvas;

struct canvas *canvas_new(struct query *query, struct legend *legend, const struct scale *scale);
/* It stays charged, so that the end of the query knows to give memory back to the system. */
void canvas_free(struct canvas *canvas);
/* The same, but the query may use its memory again. */
void canvas_discard(struct canvas *canvas);

/* It may overwrite the selection's rows. */
bool canvas_draw(struct canvas *canvas, const struct selection *selection, struct error *err);
/* Takes over the events of `other`, which must last as long as `canvas` is used. */
bool canvas_merge(struct canvas *canvas, struct canvas *other, struct error *err);

/* Also those of lanes that are left out. */
uint64_t canvas_events(const struct canvas *canvas);
/* Of struct track, in no order. Borrowed. */
GPtrArray *canvas_tracks(const struct canvas *canvas);

#endif
