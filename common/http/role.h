/* Who may ask, where there are tokens. */
#ifndef COMMON_HTTP_ROLE_H
#define COMMON_HTTP_ROLE_H

enum role {
    ROLE_ADMIN, /* May also do all that the others may. */
    ROLE_READ,
    ROLE_INGEST,
    ROLE_ANY_TOKEN,
    ROLE_VISITOR, /* No token is needed. */
    ROLE_ANYONE,  /* Nor is Host or Origin checked. */
};

/* Of one of the first three. */
const char *role_name(enum role role);

#endif
