/* What S3 answers in XML: an error, or a page of a listing. */
#ifndef SERVER_CLUSTER_S3_BUCKET_XML_H
#define SERVER_CLUSTER_S3_BUCKET_XML_H

#include "common/base/text.h"

/* A string is NULL if the answer lacks it. */
struct bucket_xml {
    char *code;
    char *message;
    char *region;

    bool is_listing; /* And a whole one. */
    GPtrArray *keys;
    bool is_truncated;
    char *next_token;
};

/* Takes what it can from any bytes. */
struct bucket_xml bucket_xml_parse(struct text text);
void bucket_xml_clear(struct bucket_xml *xml);

#endif
