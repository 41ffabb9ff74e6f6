#include "server/query/groups.h"

#include "server/query/walk.h"

enum {
    LISTED_OVERHEAD_BYTES = 96
};

struct search {
    struct groups *groups;
    struct query *query;
    const struct grouping *grouping;
};

bool groups_check_count(size_t count, struct error *err)
{
    return count <= QUERY_GROUPS_MAX ||
           error_set(err, ERROR_LIMIT,
                     "the query has more than %d groups or values; narrow it with `q`, `from` and "
                     "`to`, group by less, or take a longer `step`",
                     QUERY_GROUPS_MAX);
}

bool groups_check_answer(const GString *out, struct error *err)
{
    return out->len <= QUERY_ANSWER_BYTES_MAX ||
           error_set(err, ERROR_LIMIT,
                     "the answer would be larger than %d MiB; lower `limit`, or narrow the query",
                     QUERY_ANSWER_BYTES_MAX >> 20);
}

void groups_end_list(GString *out, size_t count, size_t limit)
{
    g_string_append_c(out, ']');
    if (count > limit) {
        g_string_append_printf(out, ",\"more\":%zu", count - limit);
    }
}

void groups_warn_unmet(struct query *query, const struct named_field *field)
{
    g_ptr_array_add(query->warnings, filter_describe_unmet("matching event", field->field,
                                                           field->typed, field->key->str));
}

/* Walking. */

static struct tally *tally_of(struct search *search, size_t lane)
{
    struct tally **tally = &search->groups->tallies[lane];
    if (*tally == NULL) {
        search->groups->allowances[lane].query = search->query;
        *tally = tally_new(search->grouping, &search->groups->allowances[lane]);
    }
    return *tally;
}

static bool check_tally(struct search *search, size_t lane, struct error *err)
{
    const struct tally *tally = search->groups->tallies[lane];
    return groups_check_count(tally_count(tally) - 1, err) &&
           allowance_check(&search->groups->allowances[lane], err);
}

static bool visit(void *context, size_t lane, const struct selection *selection, struct error *err)
{
    tally_add(tally_of(context, lane), selection);
    return check_tally(context, lane, err);
}

static bool takes_summary(void *context, int64_t first_ns, int64_t last_ns)
{
    const struct grouping *grouping = ((const struct search *)context)->grouping;
    for (size_t i = 0; i < grouping->by_count; i++) {
        if (!field_is_of_type(grouping->by[i].field)) {
            return false;
        }
    }
    return (grouping->of == NULL || grouping->of->field == FIELD_DUR) &&
           (grouping->step_ns == 0 ||
            grouping_step_of(grouping, first_ns) == grouping_step_of(grouping, last_ns));
}

static bool visit_summary(void *context, size_t lane, const struct summary *summary,
                          const struct selection *selection, int64_t first_ns, struct error *err)
{
    tally_add_summary(tally_of(context, lane), summary, selection, first_ns);
    return check_tally(context, lane, err);
}

static void need(struct batch_parts *parts, struct text *keys, const struct named_field *field)
{
    parts->columns |= field_columns(field->field);
    if (field->field == FIELD_ATTR || field->field == FIELD_ATTR_OR_LABEL) {
        keys[parts->key_count++] = (struct text){field->key->str, field->key->len};
    }
}

static bool walk(struct search *search, struct bench *bench, struct error *err)
{
    const struct grouping *grouping = search->grouping;
    struct text keys[GROUPING_KEYS_MAX + 1];
    struct visitor visitor = {
        .context = search,
        .parts = {.columns = grouping->step_ns > 0 ? BATCH_PART(BATCH_TIME) : 0, .keys = keys},
        .visit = visit,
        .takes_summary = takes_summary,
        .visit_summary = visit_summary,
        .follows_clip = true,
    };
    for (size_t i = 0; i < grouping->by_count; i++) {
        need(&visitor.parts, keys, &grouping->by[i]);
    }
    if (grouping->of != NULL) {
        need(&visitor.parts, keys, grouping->of);
    }
    return walk_events(search->query, bench, &visitor, err);
}

/* Merging. */

struct merger {
    struct search *search;
    struct intern known; /* A step and a key, to their place in the list. */
    GString *name;
    size_t measure_bytes;
    size_t charged_bytes;
};

static bool merge_group(struct merger *merger, struct group *group, const struct group_key *key,
                        struct error *err)
{
    struct groups *groups = merger->search->groups;
    GString *name = g_string_truncate(merger->name, 0);
    g_string_append_len(name, (const char *)&key->step, sizeof key->step);
    for (size_t i = 0; i < merger->search->grouping->by_count; i++) {
        g_string_append_len(name, key->values[i].data, (gssize)key->values[i].size);
        g_string_append_c(name, '\0');
    }
    struct text text = {name->str, name->len};
    uint32_t place = intern_find(&merger->known, text);
    if (place == INTERN_NONE) {
        place = intern_add(&merger->known, text, groups->key_text);
        text = merger->known.entries[place];
        struct listed_group listed = {
            group, key->step, {text.data + sizeof key->step, text.size - sizeof key->step}};
        g_array_append_val(groups->list, listed);
    } else {
        group_merge(g_array_index(groups->list, struct listed_group, place).group, group,
                    &merger->measure_bytes);
    }
    /* The measures may have shrunk, but never by more than the tallies were charged. */
    size_t bytes = arena_used_bytes(groups->key_text) + groups->list->len * LISTED_OVERHEAD_BYTES +
                   (size_t)MAX((ssize_t)merger->measure_bytes, 0);
    return groups_check_count(groups->list->len, err) &&
           query_charge(merger->search->query, &merger->charged_bytes, bytes, err);
}

static bool merge(struct search *search, struct error *err)
{
    g_autoptr(GString) name = g_string_new(NULL);
    struct merger merger = {.search = search, .name = name};
    bool done = true;
    for (size_t lane = 0; lane < WORKERS_LANES_MAX; lane++) {
        struct tally *tally = search->groups->tallies[lane];
        for (size_t i = 0; done && tally != NULL && i < tally_count(tally); i++) {
            struct group_key key;
            struct group *group = tally_group(tally, i, &key);
            done = group_count(group) == 0 || merge_group(&merger, group, &key, err);
        }
    }
    intern_release(&merger.known);
    return done;
}

static int compare_groups(const void *a, const void *b)
{
    const struct listed_group *left = a;
    const struct listed_group *right = b;
    if (group_count(left->group) != group_count(right->group)) {
        return group_count(left->group) > group_count(right->group) ? -1 : 1;
    }
    if (left->step != right->step) {
        return left->step < right->step ? -1 : 1;
    }
    /* Keys end in a NUL, so neither is the start of the other. */
    return memcmp(left->key.data, right->key.data, MIN(left->key.size, right->key.size));
}

bool groups_find(struct groups *groups, struct query *query, struct bench *bench,
                 const struct grouping *grouping, struct error *err)
{
    groups->list = g_array_new(FALSE, FALSE, sizeof(struct listed_group));
    groups->key_text = arena_new(SIZE_MAX);
    struct search search = {.groups = groups, .query = query, .grouping = grouping};
    if (!walk(&search, bench, err) || !merge(&search, err)) {
        return false;
    }
    g_array_sort(groups->list, compare_groups);
    return true;
}

void groups_clear(struct groups *groups)
{
    g_array_unref(groups->list);
    for (size_t lane = 0; lane < WORKERS_LANES_MAX; lane++) {
        tally_free(groups->tallies[lane]);
    }
    arena_free(groups->key_text);
}
