#include "common/formats/pyroscope/form.h"

enum {
    HEADERS_BYTES_MAX = 16 << 10,
    PARTS_MAX = 64,
};

bool form_is_multipart(const char *content_type)
{
    return content_type != NULL &&
           g_ascii_strncasecmp(content_type, "multipart/", strlen("multipart/")) == 0;
}

/* The value of `; KEY=VALUE` or `; KEY="VALUE"`, for g_free(); or NULL. */
static char *find_parameter(const char *headers, const char *key)
{
    g_auto(GStrv) parameters = g_strsplit_set(headers, ";\r\n", -1);
    for (char **parameter = parameters; *parameter != NULL; parameter++) {
        char *text = g_strstrip(*parameter);
        size_t size = strlen(key);
        if (g_ascii_strncasecmp(text, key, size) == 0 && text[size] == '=') {
            char *value = text + size + 1 + (text[size + 1] == '"');
            return g_strndup(value, strcspn(value, "\""));
        }
    }
    return NULL;
}

/* Splits `rest` at the first `mark`, and leaves it what follows that. */
static bool cut_at(struct text *rest, const char *mark, struct text *before)
{
    const char *found = rest->size > 0 ? memmem(rest->data, rest->size, mark, strlen(mark)) : NULL;
    if (found == NULL) {
        return false;
    }
    *before = (struct text){rest->data, (size_t)(found - rest->data)};
    *rest = text_after(*rest, before->size + strlen(mark));
    return true;
}

static bool has_name(struct text headers, const char *name)
{
    g_autofree char *text = g_strndup(headers.data, MIN(headers.size, HEADERS_BYTES_MAX));
    g_autofree char *found = find_parameter(text, "name");
    return g_strcmp0(found, name) == 0;
}

bool form_find(const char *content_type, struct text body, const char *name, struct text *part,
               struct error *err)
{
    *part = (struct text){0};
    g_autofree char *boundary = find_parameter(content_type, "boundary");
    if (boundary == NULL) {
        return error_set(err, ERROR_INVALID, "the Content-Type of the form has no boundary");
    }
    g_autofree char *delimiter = g_strconcat("\r\n--", boundary, NULL);
    struct text rest = body;
    struct text content;
    bool is_whole = cut_at(&rest, delimiter + strlen("\r\n"), &content);
    for (int count = 0; is_whole && !text_starts_with(rest, "--"); count++) {
        if (count == PARTS_MAX) {
            return error_set(err, ERROR_LIMIT, "the form has more than %d parts", PARTS_MAX);
        }
        struct text headers;
        is_whole = cut_at(&rest, "\r\n\r\n", &headers) && cut_at(&rest, delimiter, &content);
        if (is_whole && has_name(headers, name)) {
            *part = content;
        }
    }
    return is_whole ||
           error_set(err, ERROR_INVALID,
                     "byte %zu: the form is cut short, without its last boundary", body.size);
}
