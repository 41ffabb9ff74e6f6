/* Who may ask, where there are tokens. */
#ifndef COMMON_HTTP_ROLE_H
#define COMMON_HTTP_ROLE_H

enum role {
    ROLE_ADMIN, /* May also do all that the others may. */
    ROLE_READ,
    ROLE_INGEST,
    ROLE_ANY_TOKEN,
    ROLE_ANYONE, /* No token is needed, and no Host or Origin is checked. */
};

#endif
