/* The attributes of the event that a reader is making. They borrow their text. */
#ifndef COMMON_FORMATS_ATTR_LIST_H
#define COMMON_FORMATS_ATTR_LIST_H

#include "proto/event.h"

/* Starts zeroed. Free `items` with g_free(). A GArray would cost a call for each. */
struct attr_list {
    struct event_attr *items;
    size_t count;
    size_t capacity;
};

static inline void attr_list_add(struct attr_list *list, struct text key, struct value value)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 16;
        list->items = g_renew(struct event_attr, list->items, list->capacity);
    }
    list->items[list->count++] = (struct event_attr){key, value};
}

/* Unless the text is empty. */
static inline void attr_list_add_text(struct attr_list *list, const char *key, struct text text)
{
    if (text.size > 0) {
        attr_list_add(list, text_of(key), (struct value){VALUE_STRING, .string = text});
    }
}

/* Unless the integer is 0. */
static inline void attr_list_add_int(struct attr_list *list, const char *key, int64_t integer)
{
    if (integer != 0) {
        attr_list_add(list, text_of(key), (struct value){VALUE_INT, .integer = integer});
    }
}

static inline void attr_list_lend(const struct attr_list *list, struct event *event)
{
    event->attrs = list->items;
    event->attr_count = list->count;
}

#endif
