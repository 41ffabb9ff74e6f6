/* What S3 answers in XML, and the URLs that lead to S3 and NATS. */
#include "server/cluster/nats/connection_urls.h"
#include "server/cluster/s3/bucket_url.h"
#include "server/cluster/s3/bucket_xml.h"
#include "tests/fuzz/fuzz.h"

FUZZ_TARGET(s3_answer)
{
    struct bucket_xml whole = bucket_xml_parse(input);
    if (whole.is_listing) {
        /* Its start has no key that the whole lacks. */
        struct bucket_xml part = bucket_xml_parse((struct text){input.data, input.size * 3 / 4});
        REQUIRE(part.keys->len <= whole.keys->len);
        bucket_xml_clear(&part);
    }
    bucket_xml_clear(&whole);
}

static void read_s3_url(const char *text)
{
    struct bucket_url url;
    struct error err;
    if (bucket_url_parse(text, &url, &err)) {
        /* Requests use it in this form, which must mean the same. */
        g_autofree char *prefix = g_uri_escape_string(url.prefix, "/", false);
        g_autofree char *spelled = g_strconcat(url.endpoint, "/", url.name, "/", prefix, NULL);
        struct bucket_url again;
        REQUIRE_OK(bucket_url_parse(spelled, &again, &err), err);
        REQUIRE(strcmp(again.name, url.name) == 0 && strcmp(again.prefix, url.prefix) == 0);
        bucket_url_clear(&again);
    }
    bucket_url_clear(&url);
}

static void read_nats_urls(const char *text)
{
    struct connection_urls urls;
    struct error err;
    bool is_valid = connection_urls_parse(text, &urls, &err);
    for (guint i = 0; is_valid && i < urls.nodes->len; i++) {
        /* It goes into the log. */
        REQUIRE(strpbrk(urls.nodes->pdata[i], "@/, \n") == NULL);
    }
    connection_urls_clear(&urls);
}

FUZZ_TARGET(cluster_urls)
{
    g_autofree char *text = g_strndup(input.size > 0 ? input.data : "", input.size);
    read_s3_url(text);
    read_nats_urls(text);
}
