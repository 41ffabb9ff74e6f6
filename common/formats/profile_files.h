/* The files that profiles are exported in (docs/profiles.md). */
#ifndef COMMON_FORMATS_PROFILE_FILES_H
#define COMMON_FORMATS_PROFILE_FILES_H

#include "common/formats/profile.h"

/* The profile has no frames. */
bool folded_write(const struct profile *profile, bool has_base, struct profile_budget budget,
                  GString *out);

struct pprof_preface {
    struct text type;
    struct text unit;
    int64_t first_ns; /* Of the samples; both 0 if there are none. */
    int64_t last_ns;
    const GPtrArray *comments; /* Of strings. */
};

/* Whether pprof's integers can give every value as it is, in the unit or a finer one. */
bool pprof_is_exact(const struct profile *profile, struct text unit);
/* The profile has frames. It gains some strings. */
bool pprof_write(struct profile *profile, const struct pprof_preface *preface,
                 struct profile_budget budget, GString *out);

#endif
