#include "proto/labels.h"

static struct text trimmed(const char *start, const char *end)
{
    return text_trim((struct text){start, (size_t)(end - start)});
}

bool labels_parse(const char *list, GArray *labels, struct error *err)
{
    bool is_valid = true;
    for (const char *at = list; at != NULL && *at != '\0';) {
        const char *end = strchrnul(at, ',');
        const char *equals = memchr(at, '=', (size_t)(end - at));
        struct text item = trimmed(at, end);
        if (equals != NULL && equals != item.data) {
            struct event_label label = {trimmed(at, equals), trimmed(equals + 1, end)};
            g_array_append_val(labels, label);
        } else if (item.size > 0) {
            is_valid = error_set(err, ERROR_INVALID, "'%.*s' is not KEY=VALUE",
                                 (int)MIN(item.size, 100), item.data);
        }
        at = *end == ',' ? end + 1 : end;
    }
    return is_valid;
}
