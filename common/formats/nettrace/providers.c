#include "common/formats/nettrace/providers.h"

#include "common/formats/nettrace/translator.h"
#include "proto/categories.h"
#include "proto/orders.h"

#include <inttypes.h>

#define EXAMPLE "as in My-Source:0x1:4"

enum {
    NAME,
    KEYWORDS,
    LEVEL,
    ARGUMENTS,
    PARTS,
};

static void free_provider(void *data)
{
    struct provider *provider = data;
    g_free(provider->name);
    g_free(provider->arguments);
    g_free(provider);
}

GPtrArray *providers_new(void)
{
    return g_ptr_array_new_with_free_func(free_provider);
}

static gboolean is_named(const void *provider, const void *name)
{
    return strcmp(((const struct provider *)provider)->name, name) == 0;
}

struct provider *providers_find(const GPtrArray *providers, const char *name)
{
    guint index = 0;
    return g_ptr_array_find_with_equal_func((GPtrArray *)providers, name, is_named, &index)
               ? providers->pdata[index]
               : NULL;
}

void providers_add(GPtrArray *providers, const char *name, uint64_t keywords, unsigned level,
                   const char *arguments)
{
    struct provider *provider = providers_find(providers, name);
    if (provider == NULL) {
        provider = g_new(struct provider, 1);
        *provider = (struct provider){.name = g_strdup(name), .arguments = g_strdup("")};
        g_ptr_array_add(providers, provider);
    }
    provider->keywords |= keywords;
    provider->level = MAX(provider->level, level);
    if (*arguments != '\0') {
        g_free(provider->arguments);
        provider->arguments = g_strdup(arguments);
    }
}

static bool read_keywords(const char *word, uint64_t *keywords)
{
    if (*word == '\0' || strcmp(word, "*") == 0) {
        *keywords = UINT64_MAX;
        return true;
    }
    size_t prefix = g_ascii_strncasecmp(word, "0x", 2) == 0 ? 2 : 0;
    return g_ascii_string_to_unsigned(word + prefix, 16, 0, UINT64_MAX, keywords, NULL);
}

static bool read_level(const char *word, unsigned *level)
{
    static const char *const names[] = {"LogAlways", "Critical",      "Error",
                                        "Warning",   "Informational", "Verbose"};
    guint64 number = 0;
    bool is_known =
        *word == '\0' || g_ascii_string_to_unsigned(word, 10, 0, UINT8_MAX, &number, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_ascii_strcasecmp(word, names[i]) == 0) {
            number = i;
            is_known = true;
        }
    }
    /* To a runtime, 0 means all levels. */
    *level = number == 0 ? LEVEL_VERBOSE : MIN(number, LEVEL_VERBOSE);
    return is_known;
}

static bool read_provider(const char *item, GPtrArray *providers, struct error *err)
{
    g_auto(GStrv) words = g_strsplit(item, ":", PARTS);
    const char *parts[PARTS] = {"", "", "", ""};
    for (size_t i = 0; words[i] != NULL; i++) {
        parts[i] = g_strstrip(words[i]);
    }
    uint64_t keywords = 0;
    unsigned level = 0;
    if (*parts[NAME] == '\0' || strlen(parts[NAME]) > POOL_CATEGORY_BYTES_MAX ||
        strchr(parts[NAME], '"') != NULL) {
        return error_set(err, ERROR_INVALID,
                         "'%.100s' does not start with a name of up to %d bytes, " EXAMPLE, item,
                         POOL_CATEGORY_BYTES_MAX);
    }
    if (!read_keywords(parts[KEYWORDS], &keywords)) {
        return error_set(err, ERROR_INVALID,
                         "the keywords of '%.100s' are not a hex number of 64 bits, " EXAMPLE,
                         item);
    }
    if (!read_level(parts[LEVEL], &level)) {
        return error_set(err, ERROR_INVALID,
                         "the level of '%.100s' is not 0 to 5, Critical, Error, Warning, "
                         "Informational or Verbose",
                         item);
    }
    if (*parts[ARGUMENTS] != '\0' && strchr(parts[ARGUMENTS], '=') == NULL) {
        return error_set(err, ERROR_INVALID, "the arguments of '%.100s' are not KEY=VALUE", item);
    }
    providers_add(providers, parts[NAME], keywords, level, parts[ARGUMENTS]);
    return true;
}

bool providers_parse(const char *text, GPtrArray *providers, struct error *err)
{
    if (!text_is_utf8(text_of(text))) {
        return error_set(err, ERROR_INVALID, "the list is not UTF-8");
    }
    while (text != NULL && *text != '\0') {
        size_t size = 0;
        bool is_quoted = false;
        for (; text[size] != '\0' && (is_quoted || text[size] != ','); size++) {
            is_quoted ^= text[size] == '"';
        }
        g_autofree char *item = g_strstrip(g_strndup(text, size));
        if (is_quoted) {
            return error_set(err, ERROR_INVALID, "'%.100s' lacks a closing quote", item);
        }
        if (*item != '\0' && !read_provider(item, providers, err)) {
            return false;
        }
        text += size + (text[size] == ',');
    }
    return true;
}

bool providers_check_flag(const char *text, struct error *err)
{
    if (text_of(text).size > PLAN_PROVIDERS_BYTES_MAX) {
        return error_set(err, ERROR_INVALID, "--providers is past the limit of %d bytes",
                         PLAN_PROVIDERS_BYTES_MAX);
    }
    g_autoptr(GPtrArray) providers = providers_new();
    return providers_parse(text, providers, err) || error_prefix(err, "--providers");
}

char *providers_format(const GPtrArray *providers)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < providers->len; i++) {
        const struct provider *provider = providers->pdata[i];
        g_string_append_printf(text, "%s:%" PRIx64 ":%u:%s,", provider->name, provider->keywords,
                               provider->level, provider->arguments);
    }
    return g_string_free(text, false);
}

void providers_add_categories(const GPtrArray *providers, struct pool_rule *rule)
{
    for (guint i = 0; i < providers->len; i++) {
        const struct provider *provider = providers->pdata[i];
        bool is_runtime = provider_kind_of(provider->name) == PROVIDER_RUNTIME;
        struct pool_rule one = categories_none();
        g_snprintf(one.exceptions, sizeof one.exceptions, "%s,",
                   is_runtime ? NETTRACE_GC_CATEGORY : provider->name);
        categories_add(rule, &one);
    }
}
