/* Tells a port's own pages from those of other sites.
 *
 * A browser names the page behind a request in Origin. It may leave that out when the page is from
 * the same Host, so a site that points its own name at our address would pass for us. That is why
 * the name in Host must be one that no outsider controls. */
#ifndef COMMON_HTTP_SITE_H
#define COMMON_HTTP_SITE_H

#include "common/base/error.h"
#include "common/http/certificate.h"

struct site;

/* Each list has commas between its items, or is NULL. A wrong item is ERROR_INVALID. */
struct site *site_new(const char *allowed_origins, const char *allowed_hosts, struct error *err);
/* Accepts NULL. */
void site_free(struct site *site);

/* Counts a name as the port's own. */
void site_add_host(struct site *site, const char *name);

/* `host` is the header, with any port. `certificate` may be NULL. */
bool site_owns_host(const struct site *site, const char *host,
                    const struct certificate *certificate);

enum origin_kind {
    ORIGIN_OWN,
    ORIGIN_ALLOWED,
    ORIGIN_FOREIGN,
};

/* `host` may be NULL. */
enum origin_kind site_judge_origin(const struct site *site, const char *origin, const char *host,
                                   bool is_tls);

/* Whether a page's URL, as Referer has it, is of the origin ORIGIN_OWN. */
bool site_owns_page(const struct site *site, const char *url, const char *host, bool is_tls);

#endif
