/* A server's answer that is read whole, as a tree whose numbers are still text. */
#ifndef CLIENTS_CLI_CLIENT_REPLY_H
#define CLIENTS_CLI_CLIENT_REPLY_H

#include "clients/cli/client/api.h"
#include "common/formats/json_tree.h"

/* A whole GET, whose answer must have the array `list`. The result lives in the tree. */
const struct json_node *reply_fetch(struct api *api, const char *target, const char *list,
                                    struct json_tree *tree, struct error *err);

/* Appends each item of an array on a line of its own. */
void reply_append_lines(const struct json_node *array, GString *out);
/* Empty if the member is absent or no string. */
const char *reply_text(const struct json_node *object, const char *key);
/* 0 if the member is absent or no count. */
uint64_t reply_count(const struct json_node *object, const char *key);
/* Prints its `warnings`, each after `lead`. */
void reply_note_warnings(const struct json_node *reply, const char *lead);

#endif
