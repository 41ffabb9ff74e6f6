/* Things of one kind, such as rules, that users name and set up with a JSON object, and that
 * outlive the server. routes.h lets them list, post and delete these. */
#ifndef SERVER_DEFINITIONS_DEFINITIONS_H
#define SERVER_DEFINITIONS_DEFINITIONS_H

#include "common/formats/json_tree.h"
#include "server/store/kept.h"

struct definition_kind {
    const char *singular;
    const char *plural;
    enum kept_file file;
    size_t count_max;
    /* Checks all members but the value of `name`. Returns a text, which the caller frees, that is
     * the same for settings that mean the same. Any thread. */
    char *(*read_meaning)(const struct json_node *settings, int64_t now_ns, struct error *err);

    /* These may be NULL, and take settings that have passed that check. */

    /* Refuses in a new one what an earlier Tailrace may have kept, and that has to go on opening.
     */
    bool (*check_new)(const struct json_node *settings, struct error *err);
    /* How long after it was posted it ends, or 0 for never. */
    int64_t (*read_lifetime_ns)(const struct json_node *settings);
    /* Appends them as the role `read` may see them. */
    void (*append_without_secrets)(const struct json_node *settings, GString *out);
};

/* One that has ended counts as removed, though it stays in the list until the next change. */
static inline bool definition_has_ended(const Tailrace__Definition *item, int64_t now_ns)
{
    return item->has_ends_ns && item->ends_ns <= now_ns;
}

struct definitions;

/* Reads the file or, if the store is shared, follows the cluster's list. */
struct definitions *definitions_open(const struct definition_kind *kind, struct store *store,
                                     struct error *err);
/* changed() is called after each change from now on, on any thread, and must not block. Where other
 * servers may have made one already, it is called at once too. */
void definitions_follow(struct definitions *definitions, void (*changed)(void *context),
                        void *context);
/* After the last change, and before the store is closed. The list then stays. Accepts NULL. */
void definitions_stop(struct definitions *definitions);
/* Accepts NULL. */
void definitions_free(struct definitions *definitions);

const struct definition_kind *definitions_kind(const struct definitions *definitions);
/* Whether the file was found damaged. */
bool definitions_were_damaged(const struct definitions *definitions);

/* Of Tailrace__Definition, by name; all are valid. It never changes, and the caller drops the
 * reference. Any thread; it does not wait for the disk. */
GPtrArray *definitions_list(struct definitions *definitions);
/* Fails while the cluster has a list that this server cannot read, and so keeps an older one. */
bool definitions_are_current(struct definitions *definitions, struct error *err);

/* These return once the change is durable. If they fail they have changed nothing, unless the
 * message says that NATS did not confirm it. One thread at a time. */

/* `settings` is a JSON object. If its name is taken, it replaces that definition; but where it
 * means the same and has no end, the id and the time and position of creation stay. */
bool definitions_put(struct definitions *definitions, const char *settings, int64_t now_ns,
                     struct error *err);
bool definitions_remove(struct definitions *definitions, const char *name, int64_t now_ns,
                        struct error *err);
/* Adds, one by one, those of another store's list that have not ended and whose names are free.
 * They keep their ids and times, and begin at the end of this log. */
bool definitions_add(struct definitions *definitions, const GPtrArray *items, int64_t now_ns,
                     size_t *added, struct error *err);

#endif
