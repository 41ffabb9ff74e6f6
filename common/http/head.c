#include "common/http/head.h"

#include <libwebsockets.h>

static bool ends_in_blank_line(const GString *text)
{
    const char *end = text->str + text->len;
    return (text->len >= 2 && memcmp(end - 2, "\n\n", 2) == 0) ||
           (text->len >= 3 && memcmp(end - 3, "\n\r\n", 3) == 0);
}

bool head_add(struct head *head, struct text bytes, size_t *taken, struct error *err)
{
    GString *text = head->text;
    for (*taken = 0; *taken < bytes.size && !head->is_whole;) {
        char byte = bytes.data[(*taken)++];
        if (text->len == 0 && (byte == '\r' || byte == '\n')) {
            continue; /* RFC 9112 lets blank lines come first. */
        }
        if (byte == '\0' || (text->len == 0 && !g_ascii_isalpha(byte))) {
            return error_set(err, ERROR_INVALID, "this is not a request of HTTP/1.1");
        }
        if (text->len == HEAD_BYTES_MAX) {
            return error_set(err, ERROR_LIMIT,
                             "the request's line and headers are past the limit of 64KiB");
        }
        g_string_append_c(text, byte);
        head->is_whole = byte == '\n' && ends_in_blank_line(text);
    }
    return true;
}

/* The library matches a line against its tokens letter by letter. If the name ends part of the way
 * through one, as `If` and `X-Auth` do, it takes all up to the next line's colon for the name, and
 * that header is lost. A few tokens have no colon, so `Uri-Args` would add parameters. */
static bool is_misread(const char *line, size_t name_size)
{
    bool is_near = false;
    const char *token = NULL;
    for (int i = 0; (token = (const char *)lws_token_to_string(i)) != NULL; i++) {
        size_t size = strlen(token);
        if (size > 0 && g_ascii_strncasecmp(line, token, MIN(name_size, size)) == 0) {
            if (size == name_size + 1 && token[name_size] == ':') {
                return false;
            }
            is_near = true;
        }
    }
    return is_near;
}

/* The library would take up any offer of HTTP/2, which curl and Java make and replies here cannot
 * use, and would refuse other offers. */
static bool keeps_header(struct head *head, bool is_get, char *line, size_t name_size)
{
    if (g_ascii_strncasecmp(line, "upgrade:", name_size + 1) != 0) {
        return !is_misread(line, name_size);
    }
    g_autofree char *protocol = g_strstrip(g_strdup(line + name_size + 1));
    bool keeps = is_get && !head->is_upgrade && g_ascii_strcasecmp(protocol, "websocket") == 0;
    head->is_upgrade |= keeps;
    return keeps;
}

bool head_tidy(struct head *head, struct error *err)
{
    g_auto(GStrv) lines = g_strsplit(head->text->str, "\n", -1);
    /* The library ends the request's line at a line break that it has decoded. */
    if (strcasestr(lines[0], "%0A") != NULL || strcasestr(lines[0], "%0D") != NULL) {
        return error_set(err, ERROR_INVALID,
                         "the URL has a line break, %%0A or %%0D; in a filter, write a space "
                         "between terms and \\n inside quotes");
    }
    /* After a slash, it ends the path there. */
    if (strstr(lines[0], "%00") != NULL) {
        return error_set(err, ERROR_INVALID, "the URL has %%00");
    }
    bool is_get = g_str_has_prefix(g_strchomp(lines[0]), "GET ");
    g_string_truncate(head->text, 0);
    for (char **line = lines; line[2] != NULL; line++) { /* Up to the blank line. */
        g_strchomp(*line);
        size_t name_size = strcspn(*line, ": \t");
        bool is_header = line != lines;
        if (strchr(*line, '\r') != NULL ||
            (is_header && (name_size == 0 || (*line)[name_size] != ':'))) {
            return error_set(err, ERROR_INVALID,
                             "line %d of the request is malformed; a header is 'Name: value', on "
                             "one line",
                             (int)(line - lines) + 1);
        }
        if (!is_header || keeps_header(head, is_get, *line, name_size)) {
            g_string_append_printf(head->text, "%s\r\n", *line);
        }
    }
    g_string_append(head->text, "\r\n");
    return true;
}
