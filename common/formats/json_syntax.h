/* Puts yajl's complaints in plain words. */
#ifndef COMMON_FORMATS_JSON_SYNTAX_H
#define COMMON_FORMATS_JSON_SYNTAX_H

#include "common/base/error.h"
#include "common/base/text.h"

#include <yajl/yajl_parse.h>

/* After yajl_status_error on `piece`. It gives the cause, and the caller adds the place. */
void json_syntax_explain(yajl_handle parser, struct text piece, struct error *err);

#endif
