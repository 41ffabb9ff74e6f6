/* The parameters that several routes share. An absent one leaves its result as it was. */
#ifndef SERVER_QUERY_PARAMETERS_H
#define SERVER_QUERY_PARAMETERS_H

#include "common/filter/filter.h"
#include "common/http/http.h"

bool parameter_time(const struct http_conn *conn, const char *name, int64_t now_ns, int64_t *ns,
                    struct error *err);
bool parameter_flag(const struct http_conn *conn, const char *name, bool *flag, struct error *err);
/* From 1 to `most`. */
bool parameter_count(const struct http_conn *conn, const char *name, size_t most, size_t *count,
                     struct error *err);
bool parameter_limit(const struct http_conn *conn, size_t most, size_t *limit, struct error *err);
/* `q`. The caller frees the filter. */
struct filter *parameter_filter(const struct http_conn *conn, int64_t now_ns, struct error *err);

/* Appends `,"warnings":[...]` if there are any. */
void append_warnings(GString *out, const GPtrArray *warnings);
/* A file has no such members, so they go in its headers. */
void add_file_headers(struct http_conn *conn, const char *extension, uint64_t lost,
                      const GPtrArray *warnings);
void add_count_header(struct http_conn *conn, const char *name, uint64_t count);

#endif
