/* A server's answer that is read whole, as a tree whose numbers are still text. */
#ifndef CLIENTS_CLI_REPLY_H
#define CLIENTS_CLI_REPLY_H

#include "common/formats/json_tree.h"

/* NULL unless `object` is an object that has such a member. Accepts NULL. */
const struct json_node *reply_member(const struct json_node *object, const char *key);
/* 0 if the member is absent or no count. */
uint64_t reply_count(const struct json_node *object, const char *key);
/* Prints its `warnings`, each after `lead`. */
void reply_note_warnings(const struct json_node *reply, const char *lead);

#endif
