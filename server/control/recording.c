#include "server/control/recording.h"

#include "common/formats/nettrace/providers.h"
#include "proto/categories.h"
#include "proto/message.h"
#include "proto/pool_profile.h"
#include "server/control/setting.h"

enum {
    CATEGORIES_BYTES_MAX = 2048,
    PROVIDERS_MAX = 64,
};

enum member {
    MEMBER_NAME,
    MEMBER_WHERE,
    MEMBER_CATEGORIES,
    MEMBER_PROFILE,
    MEMBER_PROVIDERS,
    MEMBER_SAMPLE_EVERY,
    MEMBER_MODE,
    MEMBER_FOR,
    MEMBERS,
};

static const char *const member_names[MEMBERS + 1] = {
    [MEMBER_NAME] = "name",
    [MEMBER_WHERE] = "where",
    [MEMBER_CATEGORIES] = "categories",
    [MEMBER_PROFILE] = "profile",
    [MEMBER_PROVIDERS] = "providers",
    [MEMBER_SAMPLE_EVERY] = "sample_every",
    [MEMBER_MODE] = "mode",
    [MEMBER_FOR] = "for",
};

/* For g_strfreev(). Each is without spaces at its ends. */
static char **read_words(const struct json_node *list, const char *name, const char *example,
                         struct error *err)
{
    if (list != NULL && list->type != JSON_ARRAY) {
        error_set(err, ERROR_INVALID, "%s must be a list of strings, such as [\"%s\"]", name,
                  example);
        return NULL;
    }
    g_autofree char *each = g_strconcat("each item of ", name, NULL);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (const struct json_node *node = NULL;
         list != NULL && (node = json_node_next(list, node)) != NULL;) {
        g_autofree char *word = NULL;
        if (!setting_text(node, each, SIZE_MAX, &word, err)) {
            return NULL;
        }
        if (word == NULL) {
            error_set(err, ERROR_INVALID, "%s has an empty item", name);
            return NULL;
        }
        g_strv_builder_add(words, word);
    }
    return g_strv_builder_end(words);
}

static bool read_categories(Tailrace__Recording *recording, const struct json_node *const *members,
                            struct error *err)
{
    g_auto(GStrv) words = read_words(members[MEMBER_CATEGORIES], "categories", "db", err);
    if (words == NULL) {
        return false;
    }
    if (words[0] == NULL) {
        bool has_neither = members[MEMBER_CATEGORIES] == NULL && members[MEMBER_PROFILE] == NULL;
        recording->categories = g_strdup(has_neither ? "all" : "none");
        return true;
    }
    recording->categories = g_strjoinv(",", words);
    if (strlen(recording->categories) > CATEGORIES_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "categories is past the limit of %d bytes",
                         CATEGORIES_BYTES_MAX);
    }
    struct pool_rule rule;
    return categories_parse(recording->categories, "categories", &rule, err);
}

static bool refuse_profiler(const char *unknown, struct error *err)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (enum pool_profiler profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        g_string_append_printf(known, "%s, ", pool_profiler_name(profiler));
    }
    return error_set(err, ERROR_INVALID, "profile: unknown profiler '%.*s'; there are %sall, none",
                     (int)MIN(strcspn(unknown, ", "), 100), unknown, known->str);
}

static bool read_profilers(Tailrace__Recording *recording, const struct json_node *node,
                           struct error *err)
{
    g_auto(GStrv) words = read_words(node, "profile", "cpu", err);
    if (words == NULL) {
        return false;
    }
    g_autofree char *list = g_strjoinv(",", words);
    uint32_t wanted = 0;
    const char *unknown = pool_profilers_parse(list, &wanted);
    if (unknown != NULL) {
        return refuse_profiler(unknown, err);
    }
    recording->profilers = g_new(char *, POOL_PROFILERS);
    for (enum pool_profiler profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if ((wanted & 1U << profiler) != 0) {
            recording->profilers[recording->n_profilers++] = g_strdup(pool_profiler_name(profiler));
        }
    }
    return true;
}

static bool read_providers(Tailrace__Recording *recording, const struct json_node *node,
                           struct error *err)
{
    recording->providers = read_words(node, "providers", "System.Runtime", err);
    if (recording->providers == NULL) {
        return false;
    }
    recording->n_providers = g_strv_length(recording->providers);
    g_autofree char *list = g_strjoinv(",", recording->providers);
    return (recording->n_providers <= PROVIDERS_MAX && strlen(list) <= PLAN_PROVIDERS_BYTES_MAX) ||
           error_set(err, ERROR_LIMIT, "providers is past the limit of %d items or %d bytes",
                     PROVIDERS_MAX, PLAN_PROVIDERS_BYTES_MAX);
}

static bool read_mode(Tailrace__Recording *recording, const struct json_node *node,
                      struct error *err)
{
    g_autofree char *mode = NULL;
    if (!setting_text(node, "mode", SIZE_MAX, &mode, err)) {
        return false;
    }
    recording->flight = mode != NULL && g_ascii_strcasecmp(mode, "flight") == 0;
    recording->has_flight = recording->flight;
    return node == NULL || recording->flight ||
           (mode != NULL && g_ascii_strcasecmp(mode, "stream") == 0) ||
           error_set(err, ERROR_INVALID, "mode is '%.100s'; it must be stream or flight",
                     node->text.data);
}

/* Without its name and its end. `*for_ns` is 0 for no end. */
static Tailrace__Recording *parse(const struct json_node *object, int64_t *for_ns,
                                  struct error *err)
{
    static const struct duration_bounds interval = {10 * NS_PER_MS, POOL_INTERVAL_MIN_NS,
                                                    POOL_INTERVAL_MAX_NS};
    static const struct duration_bounds length = {0, NS_PER_MS, 365 * NS_PER_DAY};
    static const Tailrace__Recording empty = TAILRACE__RECORDING__INIT;
    const struct json_node *members[MEMBERS];
    Tailrace__Recording *recording = g_memdup2(&empty, sizeof empty);
    recording->has_sample_every_ns = true;
    if (json_body_members(object, member_names, members, err) &&
        setting_where(members[MEMBER_WHERE], &recording->where, err) &&
        read_categories(recording, members, err) &&
        read_profilers(recording, members[MEMBER_PROFILE], err) &&
        read_providers(recording, members[MEMBER_PROVIDERS], err) &&
        setting_duration(members[MEMBER_SAMPLE_EVERY], "sample_every", interval,
                         &recording->sample_every_ns, err) &&
        read_mode(recording, members[MEMBER_MODE], err) &&
        setting_duration(members[MEMBER_FOR], "for", length, for_ns, err)) {
        return recording;
    }
    message_free(recording);
    return NULL;
}

static char *read_meaning(const struct json_node *object, int64_t now_ns G_GNUC_UNUSED,
                          struct error *err)
{
    int64_t for_ns = 0;
    Tailrace__Recording *recording = parse(object, &for_ns, err);
    if (recording == NULL) {
        return NULL;
    }
    MESSAGE_SET(recording, ends_ns, for_ns);
    g_autoptr(GByteArray) packed = g_byte_array_new();
    message_append(packed, &recording->base);
    message_free(recording);
    return g_base64_encode(packed->data, packed->len);
}

static bool check_providers(const struct json_node *object, struct error *err)
{
    int64_t for_ns = 0;
    Tailrace__Recording *recording = parse(object, &for_ns, err);
    g_autofree char *list = g_strjoinv(",", recording->providers);
    message_free(recording);
    g_autoptr(GPtrArray) providers = providers_new();
    return providers_parse(list, providers, err) || error_prefix(err, "providers");
}

static int64_t read_lifetime_ns(const struct json_node *object)
{
    int64_t for_ns = 0;
    struct error none;
    message_free(parse(object, &for_ns, &none));
    return for_ns;
}

const struct definition_kind recording_kind = {
    .singular = "recording",
    .plural = "recordings",
    .file = KEPT_RECORDINGS,
    .count_max = PLAN_RECORDINGS_MAX,
    .read_meaning = read_meaning,
    .check_new = check_providers,
    .read_lifetime_ns = read_lifetime_ns,
};

Tailrace__Recording *recording_new(const Tailrace__Definition *definition)
{
    struct json_tree *tree = json_body_tree_new();
    int64_t for_ns = 0;
    struct error none;
    Tailrace__Recording *recording =
        parse(json_tree_read(tree, text_of(definition->settings), &none), &for_ns, &none);
    json_tree_free(tree);
    g_assert(recording != NULL);
    recording->name = g_strdup(definition->name);
    MESSAGE_SET(recording, ends_ns, definition->ends_ns);
    return recording;
}
