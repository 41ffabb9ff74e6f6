#include "common/http/secret_file.h"

#include "common/base/file.h"

#include <string.h>

static void clear_line(void *line)
{
    g_strfreev(((struct secret_line *)line)->words);
}

static char **split_words(const char *line)
{
    g_auto(GStrv) pieces = g_strsplit_set(line, " \t", -1);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (char **piece = pieces; *piece != NULL && **piece != '#'; piece++) {
        if (**piece != '\0') {
            g_strv_builder_add(words, *piece);
        }
    }
    return g_strv_builder_end(words);
}

GArray *secret_file_read(const char *path, const char *kind, struct error *err)
{
    g_autofree char *content = file_read_text(path, kind, err);
    if (content == NULL) {
        err->code = ERROR_INVALID;
        return NULL;
    }
    g_autoptr(GString) text = g_string_new(content);
    g_string_replace(text, "\ufeff", "", 0);
    g_string_replace(text, "\u00a0", " ", 0);
    g_string_replace(text, "\r\n", "\n", 0);
    g_auto(GStrv) texts = g_strsplit_set(text->str, "\r\n", -1);
    GArray *lines = g_array_new(false, false, sizeof(struct secret_line));
    g_array_set_clear_func(lines, clear_line);
    for (unsigned i = 0; texts[i] != NULL; i++) {
        struct secret_line line = {i + 1, split_words(texts[i])};
        if (line.words[0] != NULL) {
            g_array_append_val(lines, line);
        } else {
            clear_line(&line);
        }
    }
    return lines;
}

bool secret_check_token(const char *token, struct error *err)
{
    if (strlen(token) > TOKEN_BYTES_MAX) {
        return error_set(err, ERROR_INVALID, "the token is longer than %d bytes", TOKEN_BYTES_MAX);
    }
    if (token[0] == '"' || token[0] == '\'') {
        return error_set(err, ERROR_INVALID, "the token is in quotes; take them off");
    }
    for (const char *at = token; *at != '\0'; at++) {
        if (!g_ascii_isgraph(*at)) {
            return error_set(err, ERROR_INVALID,
                             "the token has a space, a control character or one that is not ASCII");
        }
    }
    return true;
}
