#include "server/rules/labels.h"

#include "server/rules/label_value.h"

enum {
    KEY_BYTES_MAX = 64 /* A name is made of no more of a key. */
};

/* Prometheus gives them a meaning or sets them when it scrapes, or they are ours. */
static bool is_reserved(const char *name)
{
    static const char *const reserved[] = {"le",   "quantile", "job",    "instance",
                                           "rule", "overflow", "quoted", NULL};
    return name[0] == '\0' || g_ascii_isdigit(name[0]) || g_str_has_prefix(name, "__") ||
           g_strv_contains(reserved, name);
}

static char *make_name(const struct named_field *field, bool says_source)
{
    if (field->field < FIELD_ATTR) {
        return g_strdup(field_name(field->field));
    }
    GString *name = g_string_new(NULL);
    if (says_source && field->field != FIELD_ATTR_OR_LABEL) {
        g_string_append(name, field->field == FIELD_ATTR ? "attrs_" : "labels_");
    }
    const char *key = field->key->str;
    for (size_t i = 0; i < MIN(field->key->len, KEY_BYTES_MAX); i++) {
        if (i > 0 && g_ascii_isupper(key[i]) && g_ascii_islower(key[i - 1])) {
            g_string_append_c(name, '_');
        }
        g_string_append_c(name, g_ascii_isalnum(key[i]) ? g_ascii_tolower(key[i]) : '_');
    }
    if (is_reserved(name->str)) {
        g_string_prepend(name, "field_");
    }
    return g_string_free(name, FALSE);
}

/* Another with the same name, or `count`. */
static size_t find_namesake(char *const *names, size_t count, size_t index)
{
    size_t other = 0;
    while (other < count && (other == index || strcmp(names[other], names[index]) != 0)) {
        other++;
    }
    return other;
}

bool rule_labels_name(const struct named_field *by, size_t count, char **names, struct error *err)
{
    char *short_names[RULE_BY_MAX];
    for (size_t i = 0; i < count; i++) {
        short_names[i] = make_name(&by[i], false);
    }
    for (size_t i = 0; i < count; i++) {
        names[i] = make_name(&by[i], find_namesake(short_names, count, i) < count);
    }
    for (size_t i = 0; i < count; i++) {
        g_free(short_names[i]);
    }
    for (size_t i = 0; i < count; i++) {
        size_t other = find_namesake(names, count, i);
        if (other < count) {
            return error_set(
                err, ERROR_INVALID,
                "by: '%.100s' and '%.100s' would both be the label '%s'; leave one out",
                by[i].typed, by[other].typed, names[i]);
        }
    }
    return true;
}

/* Of a JSON string. */
static struct text read_string(struct text json, struct json_tree *tree)
{
    struct error ignored;
    return memchr(json.data, '\\', json.size) == NULL ? (struct text){json.data + 1, json.size - 2}
                                                      : json_tree_read(tree, json, &ignored)->text;
}

/* Of a text that is followed by a NUL or a quote. */
static bool reads_as_another_type(struct text text)
{
    char *end = NULL;
    if (g_ascii_isdigit(text.data[text.data[0] == '-'])) {
        (void)g_ascii_strtod(text.data, &end);
    }
    return end == text.data + text.size || text_is(text, "true") || text_is(text, "false");
}

void rule_labels_append(GString *out, const struct rule_settings *settings,
                        const struct text *values, struct json_tree *tree)
{
    const char *quoted[RULE_BY_MAX];
    size_t quoted_count = 0;
    for (size_t i = 0; i < settings->by_count; i++) {
        if (text_is(values[i], "null")) {
            continue;
        }
        bool is_string = values[i].data[0] == '"';
        struct text value = is_string ? read_string(values[i], tree) : values[i];
        enum field field = settings->by[i].field;
        bool has_many_types = field == FIELD_ATTR || field == FIELD_ATTR_OR_LABEL;
        if (value.size == 0 || (is_string && has_many_types && reads_as_another_type(value))) {
            quoted[quoted_count++] = settings->label_names[i];
        }
        if (value.size > 0) {
            label_append(g_string_append_c(out, ','), settings->label_names[i], value);
        }
    }
    for (size_t i = 0; i < quoted_count; i++) {
        g_string_append(g_string_append(out, i == 0 ? ",quoted=\"" : ","), quoted[i]);
    }
    g_string_append(out, quoted_count > 0 ? "\"" : "");
}
