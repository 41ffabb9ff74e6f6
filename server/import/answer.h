/* What an import says it has stored, what it has left out, and where to look. */
#ifndef SERVER_IMPORT_ANSWER_H
#define SERVER_IMPORT_ANSWER_H

#include "server/import/load.h"

GString *answer_write(const struct load_options *options, const struct load_result *result);

#endif
