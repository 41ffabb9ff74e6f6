/* One lane's share of a profile: adds up the samples of one type that it is shown, by their stacks.
 * It sums them by their numbers in a dictionary, and reads the stacks when it leaves that. */
#ifndef SERVER_PROFILE_STACKER_H
#define SERVER_PROFILE_STACKER_H

#include "common/formats/profile.h"
#include "server/query/selection.h"

/* What is known of some samples besides their stacks. The strings are owned. */
struct sample_facts {
    char *type;       /* As it is stored. NULL if there were none. */
    char *unit;       /* Likewise. */
    char *other_unit; /* NULL unless they mix units. */
    uint64_t not_finite;
    int64_t first_ns; /* Only for a profile with frames. */
    int64_t last_ns;
};

#define SAMPLE_FACTS_NONE ((struct sample_facts){.first_ns = INT64_MAX, .last_ns = INT64_MIN})

void sample_facts_merge(struct sample_facts *facts, const struct sample_facts *other);
void sample_facts_clear(struct sample_facts *facts);

struct stacker;

/* Borrows both. The case of `type` does not matter. */
struct stacker *stacker_new(struct profile *profile, enum profile_side side, const char *type);
/* Accepts NULL. */
void stacker_free(struct stacker *stacker);

/* What stacker_add() reads. */
struct batch_parts stacker_parts(const struct profile *profile);
void stacker_add(struct stacker *stacker, const struct selection *selection);
/* Besides those of its profile. */
size_t stacker_bytes(const struct stacker *stacker);

/* Until then the profile may lack the samples of the last dictionary. */
void stacker_settle(struct stacker *stacker);
const struct sample_facts *stacker_facts(const struct stacker *stacker);

#endif
