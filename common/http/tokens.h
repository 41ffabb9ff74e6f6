/* The tokens that a port takes. Only their digests are kept, so that looking one up takes a time
 * that says nothing of how near a guess was. */
#ifndef COMMON_HTTP_TOKENS_H
#define COMMON_HTTP_TOKENS_H

#include "common/base/error.h"
#include "common/http/role.h"

struct tokens;

/* Reads lines of `ROLE TOKEN`, and warns of weak ones. Any failure is ERROR_INVALID. */
struct tokens *tokens_load(const char *path, struct error *err);
/* Accepts NULL. */
void tokens_free(struct tokens *tokens);

void tokens_add(struct tokens *tokens, enum role role, const char *token);

/* Of the token in an Authorization header, Bearer or Basic, for g_free(). NULL if it has none. A
 * digest is a SHA-256 in lower-case hex. */
char *tokens_digest_header(const char *authorization);

/* A name for a token that does not give its digest away: the digest's own digest. For g_free(). */
char *tokens_id(const char *digest);
/* Borrowed. NULL if no token has that id. */
const char *tokens_find_digest(const struct tokens *tokens, const char *id);

enum verdict {
    VERDICT_ALLOWED,
    VERDICT_NO_TOKEN,
    VERDICT_WRONG_TOKEN,
    VERDICT_WRONG_ROLE,
};

/* `digest` may be NULL. */
enum verdict tokens_judge(const struct tokens *tokens, const char *digest, enum role needed);

#endif
