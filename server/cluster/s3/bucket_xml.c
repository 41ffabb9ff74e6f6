#include "server/cluster/s3/bucket_xml.h"

struct reading {
    struct bucket_xml xml;
    GString *path; /* Of the open element: /Error/Code. */
    GString *text; /* Since the last tag. */
};

static void on_start(GMarkupParseContext *parser G_GNUC_UNUSED, const char *name,
                     const char **attributes G_GNUC_UNUSED, const char **values G_GNUC_UNUSED,
                     void *context, GError **error G_GNUC_UNUSED)
{
    struct reading *reading = context;
    g_string_append_c(reading->path, '/');
    g_string_append(reading->path, name);
    g_string_truncate(reading->text, 0);
}

static void on_text(GMarkupParseContext *parser G_GNUC_UNUSED, const char *text, gsize size,
                    void *context, GError **error G_GNUC_UNUSED)
{
    struct reading *reading = context;
    g_string_append_len(reading->text, text, (gssize)size);
}

static void keep_first(char **member, const char *text)
{
    if (*member == NULL) {
        *member = g_strdup(text);
    }
}

static void take(struct bucket_xml *xml, const char *path, char *text)
{
    if (strcmp(path, "/Error/Code") == 0) {
        keep_first(&xml->code, text);
    } else if (strcmp(path, "/Error/Message") == 0) {
        keep_first(&xml->message, text);
    } else if (strcmp(path, "/Error/Region") == 0) {
        keep_first(&xml->region, text);
    } else if (strcmp(path, "/ListBucketResult/Contents/Key") == 0) {
        g_ptr_array_add(xml->keys, g_strdup(text));
    } else if (strcmp(path, "/ListBucketResult/IsTruncated") == 0) {
        xml->is_truncated = strcmp(g_strstrip(text), "false") != 0;
    } else if (strcmp(path, "/ListBucketResult/NextContinuationToken") == 0) {
        keep_first(&xml->next_token, text);
    } else if (strcmp(path, "/ListBucketResult") == 0) {
        xml->is_listing = true;
    }
}

static void on_end(GMarkupParseContext *parser G_GNUC_UNUSED, const char *name, void *context,
                   GError **error G_GNUC_UNUSED)
{
    struct reading *reading = context;
    take(&reading->xml, reading->path->str, reading->text->str);
    g_string_truncate(reading->path, reading->path->len - strlen(name) - 1);
    g_string_truncate(reading->text, 0);
}

struct bucket_xml bucket_xml_parse(struct text text)
{
    static const GMarkupParser handlers = {
        .start_element = on_start, .end_element = on_end, .text = on_text};
    g_autoptr(GString) path = g_string_new(NULL);
    g_autoptr(GString) content = g_string_new(NULL);
    struct reading reading = {
        .xml.keys = g_ptr_array_new_with_free_func(g_free), .path = path, .text = content};
    g_autoptr(GMarkupParseContext) parser =
        g_markup_parse_context_new(&handlers, G_MARKUP_TREAT_CDATA_AS_TEXT, &reading, NULL);
    if (text.size == 0 ||
        !g_markup_parse_context_parse(parser, text.data, (gssize)text.size, NULL) ||
        !g_markup_parse_context_end_parse(parser, NULL)) {
        reading.xml.is_listing = false;
    }
    return reading.xml;
}

void bucket_xml_clear(struct bucket_xml *xml)
{
    g_free(xml->code);
    g_free(xml->message);
    g_free(xml->region);
    g_free(xml->next_token);
    g_clear_pointer(&xml->keys, g_ptr_array_unref);
    *xml = (struct bucket_xml){0};
}
