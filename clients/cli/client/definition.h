/* What `rule`, `recording` and `trigger` share: named settings that the server judges and keeps, at
 * /api/v1/PLURAL. */
#ifndef CLIENTS_CLI_CLIENT_DEFINITION_H
#define CLIENTS_CLI_CLIENT_DEFINITION_H

#include "clients/cli/cli.h"
#include "clients/cli/client/reply.h"
#include "clients/cli/output/table.h"
#include "common/base/json.h"

struct definition_kind {
    const char *noun; /* Also the command. Its plural has an s. */
    const char *add_verb;
    const char *remove_verb;
    const enum flag *settings; /* The flags that are only for adding, then FLAG_END. */
    enum flag filter;          /* The one that words after the name stand for, or FLAG_END. */
    /* Writes the members other than the name. `filter` is from either place, and may be empty.
     * Returns an exit status, and has said what is wrong. */
    int (*write)(struct json *json, const struct options *options, const char *filter);
    void (*note_added)(const struct options *options, const struct api *api, const char *name);

    const struct table_column *columns;
    size_t column_count;
    /* `reply` is the whole answer that lists `item`. */
    void (*add_row)(struct table *table, const struct json_node *item,
                    const struct json_node *reply);
};

/* The whole command. */
int definition_run(const struct definition_kind *kind, const struct options *options);
/* Only its `list`, which takes no more of `kind` than the noun and the table. */
int definition_list(const struct definition_kind *kind, const struct options *options,
                    struct api *api);

/* Writes each of these flags that was given as the member of its name, with _ for -: a list as an
 * array of its items, and any other as it was typed. They end with FLAG_END. */
void definition_write_flags(struct json *json, const struct options *options,
                            const enum flag *flags);

/* Whether --where is absent or has the syntax of one. If not, it has said where it is wrong. */
bool definition_check_where(const struct options *options);

/* A cell for a value or an array of them, which may be NULL. */
void definition_add_cell(struct table *table, const struct json_node *node, const char *absent);
/* A cell for a time, to the second. */
void definition_add_time(struct table *table, const struct json_node *node, const char *absent);

#endif
