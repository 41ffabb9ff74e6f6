#include "common/filter/field.h"

#define ATTRS_PREFIX "attrs."
#define LABELS_PREFIX "labels."

#define OF_TYPE BATCH_PART(BATCH_TYPE)
#define OF_THREAD BATCH_PART(BATCH_THREAD)

static const struct {
    const char *name;
    uint32_t columns;
} fields[] = {
    [FIELD_TIME] = {"time", BATCH_PART(BATCH_TIME)},
    [FIELD_KIND] = {"kind", OF_TYPE},
    [FIELD_NAME] = {"name", OF_TYPE},
    [FIELD_CATEGORY] = {"category", OF_TYPE},
    [FIELD_DUR] = {"dur", BATCH_PART(BATCH_DUR)},
    [FIELD_VALUE] = {"value", OF_TYPE | BATCH_PART(BATCH_VALUE)},
    [FIELD_UNIT] = {"unit", OF_TYPE},
    [FIELD_HOST] = {"host", OF_THREAD},
    [FIELD_SERVICE] = {"service", OF_THREAD},
    [FIELD_PID] = {"pid", OF_THREAD},
    [FIELD_TID] = {"tid", OF_THREAD},
    [FIELD_THREAD] = {"thread", OF_THREAD},
    [FIELD_STACK] = {"stack", BATCH_PART(BATCH_STACK)},
    [FIELD_SPANS] = {"spans", BATCH_PART(BATCH_SPANS)},
    [FIELD_TRACE] = {"trace", BATCH_PART(BATCH_TRACE_HIGH) | BATCH_PART(BATCH_TRACE_LOW)},
    [FIELD_ID] = {"id", BATCH_PART(BATCH_ID)},
    [FIELD_PARENT] = {"parent", BATCH_PART(BATCH_PARENT)},
    [FIELD_UNFINISHED] = {"unfinished", OF_TYPE},
    [FIELD_FLIGHT] = {"flight", OF_TYPE},
    [FIELD_ATTR] = {NULL, 0},
    [FIELD_LABEL] = {NULL, OF_THREAD},
    /* A key brings the thread column if some process has such a label. */
    [FIELD_ATTR_OR_LABEL] = {NULL, 0},
};

const char *field_name(enum field field)
{
    return fields[field].name;
}

uint32_t field_columns(enum field field)
{
    return fields[field].columns;
}

/* Returns what follows any `attrs.` or `labels.`. */
static const char *read_prefix(const char *word, enum field *field)
{
    if (g_str_has_prefix(word, ATTRS_PREFIX)) {
        *field = FIELD_ATTR;
        return word + strlen(ATTRS_PREFIX);
    }
    if (g_str_has_prefix(word, LABELS_PREFIX)) {
        *field = FIELD_LABEL;
        return word + strlen(LABELS_PREFIX);
    }
    *field = FIELD_ATTR_OR_LABEL;
    return word;
}

const char *field_skip_backquoted(const char *open, struct error *err)
{
    const char *at = open + 1;
    for (; at[0] != '`' || at[1] == '`'; at += *at == '`' ? 2 : 1) {
        if (*at == '\0') {
            error_set(err, ERROR_INVALID, "this name has no closing backquote");
            return NULL;
        }
    }
    return at + 1;
}

static bool read_backquoted(GString *key, const char *open, struct error *err)
{
    const char *end = field_skip_backquoted(open, err);
    if (end == NULL) {
        return false;
    }
    for (const char *at = open + 1; at < end - 1; at += *at == '`' ? 2 : 1) {
        g_string_append_c(key, *at);
    }
    return *end == '\0' || error_set(err, ERROR_INVALID, "put the whole name in the backquotes");
}

bool field_parse(struct named_field *named, struct text typed, struct error *err)
{
    named->typed = g_strndup(typed.size > 0 ? typed.data : "", typed.size);
    named->key = g_string_new(NULL);
    const char *name = named->typed;
    const char *key = read_prefix(name, &named->field);
    if (*key == '`') {
        return read_backquoted(named->key, key, err);
    }
    if (strchr(key, '`') != NULL) {
        return error_set(err, ERROR_INVALID, "put the whole name in the backquotes");
    }
    for (enum field field = 0; field < FIELD_ATTR; field++) {
        if (strcmp(name, fields[field].name) == 0) {
            named->field = field;
            return true;
        }
    }
    if (strcmp(name, "frames") == 0) {
        return error_set(err, ERROR_INVALID,
                         "'frames' cannot be compared; 'stack' has their functions");
    }
    if (*name == '\0') {
        return error_set(err, ERROR_INVALID, "a name is missing");
    }
    if (*key == '\0' || strcmp(name, "attrs") == 0 || strcmp(name, "labels") == 0) {
        return error_set(err, ERROR_INVALID, "'%s' needs a name after it, like %s", name,
                         name[0] == 'a' ? "attrs.status" : "labels.version");
    }
    g_string_assign(named->key, key);
    return true;
}

void field_clear(struct named_field *named)
{
    g_clear_pointer(&named->typed, g_free);
    if (named->key != NULL) {
        g_string_free(g_steal_pointer(&named->key), TRUE);
    }
}

/* The first comma outside backquotes, or the end. */
static const char *find_comma(const char *at)
{
    for (bool is_quoted = false; *at != '\0' && (is_quoted || *at != ','); at++) {
        is_quoted ^= *at == '`';
    }
    return at;
}

static bool add_field(GArray *list, struct text typed, struct error *err)
{
    g_autofree char *name = g_strstrip(g_strndup(typed.data, typed.size));
    for (size_t i = 0; i < list->len; i++) {
        if (strcmp(g_array_index(list, struct named_field, i).typed, name) == 0) {
            return error_set(err, ERROR_INVALID, "'%.100s' is there twice", name);
        }
    }
    g_array_set_size(list, list->len + 1);
    return field_parse(&g_array_index(list, struct named_field, list->len - 1), text_of(name), err);
}

GArray *field_parse_list(const char *list, size_t most, struct error *err)
{
    g_autoptr(GArray) parsed = g_array_new(FALSE, TRUE, sizeof(struct named_field));
    g_array_set_clear_func(parsed, (GDestroyNotify)field_clear);
    for (const char *at = list; at != NULL;) {
        const char *end = find_comma(at);
        if (parsed->len == most) {
            error_set(err, ERROR_INVALID, "it may name at most %zu field%s", most,
                      most == 1 ? "" : "s");
            return NULL;
        }
        if (!add_field(parsed, (struct text){at, (size_t)(end - at)}, err)) {
            return NULL;
        }
        at = *end == '\0' ? NULL : end + 1;
    }
    return g_steal_pointer(&parsed);
}

const char *field_likely_meant(enum field field, const char *key)
{
    static const struct {
        const char *key;
        enum field field;
    } synonyms[] = {
        {"duration", FIELD_DUR},   {"timestamp", FIELD_TIME}, {"hostname", FIELD_HOST},
        {"trace_id", FIELD_TRACE}, {"span_id", FIELD_ID},     {"service.name", FIELD_SERVICE},
    };
    if (field != FIELD_ATTR_OR_LABEL) {
        return NULL;
    }
    for (size_t i = 0; i < FIELD_ATTR; i++) {
        if (g_ascii_strcasecmp(key, fields[i].name) == 0) {
            return fields[i].name;
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++) {
        if (g_ascii_strcasecmp(key, synonyms[i].key) == 0) {
            return fields[synonyms[i].field].name;
        }
    }
    return NULL;
}

static bool is_word(struct text key)
{
    for (size_t i = 0; i < key.size; i++) {
        char letter = key.data[i];
        if (!g_ascii_isalnum(letter) && letter != '_' && letter != '.' && letter != '-') {
            return false;
        }
    }
    return key.size > 0;
}

/* Whether the word would be read as a keyword, or as another field than the one with that key. */
static bool is_taken(struct text word)
{
    struct named_field named;
    struct error ignored;
    bool is_free = field_parse(&named, word, &ignored) && named.field == FIELD_ATTR_OR_LABEL &&
                   g_ascii_strcasecmp(named.typed, "and") != 0 &&
                   g_ascii_strcasecmp(named.typed, "or") != 0 &&
                   g_ascii_strcasecmp(named.typed, "not") != 0;
    field_clear(&named);
    return !is_free;
}

void field_append_spelling(GString *out, enum field field, struct text key, bool is_shared)
{
    if (is_shared || (is_word(key) && is_taken(key))) {
        g_string_append(out, field == FIELD_LABEL ? LABELS_PREFIX : ATTRS_PREFIX);
    }
    if (is_word(key)) {
        g_string_append_len(out, key.data, (gssize)key.size);
        return;
    }
    g_string_append_c(out, '`');
    for (size_t i = 0; i < key.size; i++) {
        g_string_append_len(out, key.data[i] == '`' ? "``" : key.data + i,
                            key.data[i] == '`' ? 2 : 1);
    }
    g_string_append_c(out, '`');
}
