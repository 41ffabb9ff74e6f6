/* OTLP's values as ours. Each may be NULL, which is the empty one. */
#ifndef COMMON_FORMATS_OTLP_VALUES_H
#define COMMON_FORMATS_OTLP_VALUES_H

#include "proto/event.h"
#include "proto/otlp.pb-c.h"

static inline Tailrace__Otlp__Value__TypeCase otlp_value_type(const Tailrace__Otlp__Value *value)
{
    return value != NULL ? value->type_case : TAILRACE__OTLP__VALUE__TYPE__NOT_SET;
}

/* A list or a map becomes JSON, and bytes become base64; that text lies in `text` alone, which is
 * empty otherwise. The empty value has the type VALUE_NONE. */
struct value otlp_value(const Tailrace__Otlp__Value *value, GString *text);

void otlp_append_json(const Tailrace__Otlp__Value *value, GString *out);
void otlp_append_map(Tailrace__Otlp__Attribute *const *attributes, size_t count, GString *out);

#endif
