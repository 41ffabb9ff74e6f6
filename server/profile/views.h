/* The two lists of a profile's JSON (docs/profiles.md). The profile has no frames. Each appends its
 * members, with a comma in front. */
#ifndef SERVER_PROFILE_VIEWS_H
#define SERVER_PROFILE_VIEWS_H

#include "common/formats/profile.h"

struct view {
    const struct profile *profile;
    bool has_base;
    struct profile_budget budget;
};

/* The call tree, cut down to its `limit` largest nodes. */
bool view_append_nodes(const struct view *view, size_t limit, GString *out);
bool view_append_functions(const struct view *view, size_t limit, GString *out);

void view_append_value(GString *out, long double value);
/* Appends `,"member":` and the value, then likewise `base_member` if there is a base. */
void view_append_sides(const struct view *view, const char *member,
                       const long double values[PROFILE_SIDES], GString *out);

#endif
