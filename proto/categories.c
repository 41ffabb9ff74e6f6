#include "proto/categories.h"

#include <glib.h>

bool categories_parse(const char *text, const char *name, struct pool_rule *rule, struct error *err)
{
    g_autoptr(GString) on = g_string_new(NULL);
    g_autoptr(GString) off = g_string_new(NULL);
    bool has_all = false;
    bool has_none = false;
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    for (char **item = items; *item != NULL; item++) {
        char *word = g_strstrip(*item);
        if (g_ascii_strcasecmp(word, "all") == 0) {
            has_all = true;
        } else if (g_ascii_strcasecmp(word, "none") == 0) {
            has_none = true;
        } else if (word[0] == '-') {
            g_string_append_printf(off, "%s,", g_strchug(word + 1));
        } else if (word[0] != '\0') {
            g_string_append_printf(on, "%s,", word);
        }
    }
    int forms = (has_all || off->len > 0) + has_none + (on->len > 0);
    if (forms != 1) {
        return error_set(err, ERROR_INVALID,
                         "%s '%.100s' is not one of: all, none, a list such as db,http, "
                         "or all but some, such as all,-cache",
                         name, text);
    }
    const GString *exceptions = on->len > 0 ? on : off;
    if (exceptions->len >= sizeof rule->exceptions) {
        return error_set(err, ERROR_INVALID, "%s is longer than %zu bytes", name,
                         sizeof rule->exceptions - 2);
    }
    *rule = (struct pool_rule){POOL_RULE_MAGIC, POOL_VERSION, has_none || on->len > 0, {0}};
    memcpy(rule->exceptions, exceptions->str, exceptions->len);
    return true;
}

/* Lists those of `named`'s exceptions that `sum` needs and lacks. Fails if they do not fit. */
static bool add_exceptions(struct pool_rule *sum, const struct pool_rule *named,
                           const struct pool_rule *other)
{
    const char *comma;
    for (const char *name = named->exceptions; (comma = strchr(name, ',')) != NULL;
         name = comma + 1) {
        size_t size = (size_t)(comma - name);
        bool is_off = pool_rule_is_off(named, name, size) && pool_rule_is_off(other, name, size);
        if (is_off == pool_rule_is_off(sum, name, size)) {
            continue;
        }
        size_t used = strlen(sum->exceptions);
        if (used + size + 1 >= sizeof sum->exceptions) {
            return false;
        }
        memcpy(sum->exceptions + used, name, size + 1);
    }
    return true;
}

void categories_add(struct pool_rule *rule, const struct pool_rule *more)
{
    struct pool_rule sum = categories_none();
    sum.others_off = rule->others_off != 0 && more->others_off != 0;
    if (!add_exceptions(&sum, rule, more) || !add_exceptions(&sum, more, rule)) {
        sum = (struct pool_rule){POOL_RULE_MAGIC, POOL_VERSION, false, {0}};
    }
    *rule = sum;
}
