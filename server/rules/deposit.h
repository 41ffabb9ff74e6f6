/* The copy of the rules' counts in a cluster's bucket (proto/kept.proto), from which a server
 * without its own goes on. A thread of its own talks to S3. Any thread may call. */
#ifndef SERVER_RULES_DEPOSIT_H
#define SERVER_RULES_DEPOSIT_H

#include "server/store/kept.h"

struct deposit;

/* For a store that is shared. Unless fetched() is NULL, it tries to read the copy until S3 has
 * answered, and then calls that once, on its thread, and gives it a kept list. The list is empty if
 * there is no copy of any use. */
struct deposit *deposit_start(struct store *store,
                              void (*fetched)(void *context, GPtrArray *counts), void *context,
                              struct error *err);
/* Puts the last offer, if S3 takes it soon. Otherwise it cancels all use of the bucket. Accepts
 * NULL. */
void deposit_stop(struct deposit *deposit);

/* Returns once the first try to read is over, or at `deadline_ns` on the steady clock. */
void deposit_await_first_try(struct deposit *deposit, int64_t deadline_ns);
/* The newest counts, which never change; it takes a reference. They are put in the bucket within a
 * minute, if this server is the steward. It does not wait. */
void deposit_offer(struct deposit *deposit, GPtrArray *counts);

#endif
