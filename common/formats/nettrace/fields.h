/* Turns the payload of an event that describes itself into attributes. */
#ifndef COMMON_FORMATS_NETTRACE_FIELDS_H
#define COMMON_FORMATS_NETTRACE_FIELDS_H

#include "common/formats/attr_list.h"
#include "common/formats/nettrace/schema.h"

/* Appends one for each field; an object or an array is JSON text. A payload that its schema does
 * not explain becomes `payload`, in hex. The text is kept in `texts`, or is the schema's. */
void fields_read(const struct schema *schema, struct text payload, struct attr_list *attrs,
                 GStringChunk *texts);

#endif
