/* The events of an EventSource, which describe themselves: counters, and marks. */
#include "common/formats/nettrace/fields.h"
#include "common/formats/nettrace/translation.h"

#include <inttypes.h>
#include <math.h>

#define WHOLE_DOUBLE_MAX 0x1p53

static struct value find(const struct attr_list *attrs, const char *key)
{
    for (size_t i = 0; i < attrs->count; i++) {
        if (text_is(attrs->items[i].key, key)) {
            return attrs->items[i].value;
        }
    }
    return (struct value){.type = VALUE_NONE};
}

static struct text find_text(const struct attr_list *attrs, const char *key)
{
    struct value value = find(attrs, key);
    return value.type == VALUE_STRING ? value.string : text_of(NULL);
}

/* Each has either the mean of an interval, or what was added in it. */
static void make_counter(struct event *event, struct attr_list *attrs)
{
    struct text name = find_text(attrs, "Name");
    struct value reading = find(attrs, "Increment");
    if (reading.type != VALUE_DOUBLE) {
        reading = find(attrs, "Mean");
    }
    if (name.size == 0 || reading.type != VALUE_DOUBLE) {
        return;
    }
    if (fabs(reading.real) < WHOLE_DOUBLE_MAX && reading.real == floor(reading.real)) {
        reading = (struct value){VALUE_INT, .integer = (int64_t)reading.real};
    }
    event->kind = EVENT_COUNTER;
    event->name = name;
    event->value = reading;
    event->unit = find_text(attrs, "DisplayUnits");
    attrs->count = 0;
}

bool sources_take(struct translator *translator, const struct nettrace_row *row, struct error *err)
{
    const struct schema *schema = row->schema;
    char unnamed[sizeof "Event 4294967295"];
    if (schema->name[0] == '\0') {
        g_snprintf(unnamed, sizeof unnamed, "Event %" PRIu32, schema->id);
    }
    struct event event = translation_event(
        translator, row, EVENT_MARK, text_of(schema->name[0] != '\0' ? schema->name : unnamed));
    event.category = text_of(schema->provider);
    fields_read(schema, row->payload, &translator->attrs, translation_texts(translator));
    if (text_is(event.name, "EventCounters")) {
        struct value count = find(&translator->attrs, "Count");
        if (count.type == VALUE_INT && count.integer == 0) {
            return true; /* An interval with no values has no mean. */
        }
        make_counter(&event, &translator->attrs);
    }
    return translation_add(translator, &event, (struct nettrace_stack){0}, err);
}
