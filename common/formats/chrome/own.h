/* Gives an event back the fields that our own export put among its args. */
#ifndef COMMON_FORMATS_CHROME_OWN_H
#define COMMON_FORMATS_CHROME_OWN_H

#include "common/formats/attr_list.h"

struct chrome_own;

struct chrome_own *chrome_own_new(void);
void chrome_own_free(struct chrome_own *own);

/* Takes them out of the list. The event borrows from `own` until the next call. What is not as we
 * write it stays an attribute. */
void chrome_own_restore(struct chrome_own *own, struct attr_list *attrs, struct event *event);

#endif
