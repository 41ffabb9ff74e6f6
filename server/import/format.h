/* The formats that import knows, by name and by how their files start. */
#ifndef SERVER_IMPORT_FORMAT_H
#define SERVER_IMPORT_FORMAT_H

#include "common/formats/source.h"

/* Each is NULL, with the cause, for a format that cannot be read. */
source_reader *format_by_name(const char *name, struct error *err);
source_reader *format_by_content(struct text head, struct error *err);

#endif
