/* The spans of a trace that have begun and not ended. It is shown the records in order of time. */
#ifndef COMMON_FORMATS_CHROME_PAIRS_H
#define COMMON_FORMATS_CHROME_PAIRS_H

#include "common/formats/chrome/places.h"

struct chrome_pairs;

/* Borrows the places, which are complete. */
struct chrome_pairs *chrome_pairs_new(const struct chrome_places *places);
void chrome_pairs_free(struct chrome_pairs *pairs);

/* Copies a record of the phase B, b or S. */
bool chrome_pairs_begin(struct chrome_pairs *pairs, const struct chrome_record *record,
                        struct error *err);

/* Copies an end that has found no beginning, since one may yet come with the same time. */
bool chrome_pairs_defer(struct chrome_pairs *pairs, const struct chrome_record *record,
                        struct error *err);
/* Takes out such an end, which lasts until the next call of this; or returns NULL. */
const struct chrome_record *chrome_pairs_take_deferred(struct chrome_pairs *pairs);

/* Each takes out a beginning, which lasts until the next call, or returns NULL. */

/* That which a record of the phase E, e or F ends. Names decide only where times leave it open, and
 * once it `is_deferred` an E takes another name's rather than none. */
const struct chrome_record *chrome_pairs_end(struct chrome_pairs *pairs,
                                             const struct chrome_record *record, bool is_deferred);
/* The oldest. After this, call nothing else. */
const struct chrome_record *chrome_pairs_take_unended(struct chrome_pairs *pairs);

#endif
