/* Finds a part of a multipart/form-data body. */
#ifndef COMMON_FORMATS_PYROSCOPE_FORM_H
#define COMMON_FORMATS_PYROSCOPE_FORM_H

#include "common/base/error.h"
#include "common/base/text.h"

/* Accepts NULL. */
bool form_is_multipart(const char *content_type);

/* The part borrows the body, and its data is NULL if there is none of that name. It fails on a body
 * that is cut short. */
bool form_find(const char *content_type, struct text body, const char *name, struct text *part,
               struct error *err);

#endif
