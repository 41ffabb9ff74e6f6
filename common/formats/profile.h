/* Samples, merged by their stacks. Strings, frames and stacks are numbered from 0, in order of
 * first sight. One thread at a time. */
#ifndef COMMON_FORMATS_PROFILE_H
#define COMMON_FORMATS_PROFILE_H

#include "common/base/intern.h"

#include <stdint.h>

/* A difference has both sides. */
enum profile_side {
    PROFILE_MAIN,
    PROFILE_BASE,
    PROFILE_SIDES,
};

/* A long double holds every 64-bit integer and every double exactly. */
struct profile_weight {
    long double values[PROFILE_SIDES];
    uint64_t samples[PROFILE_SIDES];
};

/* It has no padding, since its bytes are its key. */
struct profile_frame {
    uint64_t address;
    uint32_t function; /* These four are strings. */
    uint32_t file;
    uint32_t module;
    uint32_t build_id;
    uint64_t line;
};

/* Leaf first, and never empty. */
struct profile_stack {
    const uint32_t *items;
    size_t depth;
};

struct profile {
    /* Whether a stack's items are frames. If not, they are the strings that name its functions,
     * and stacks that differ only within functions are one. */
    bool has_frames;
    struct intern strings; /* The first is empty. */
    struct intern frames;
    struct intern stacks;
    GArray *weights; /* For each stack. */
    struct arena *arena;
};

struct profile *profile_new(bool has_frames);
/* Accepts NULL. */
void profile_free(struct profile *profile);
/* About the memory that it takes. */
size_t profile_bytes(const struct profile *profile);

/* Each copies what it is given, unless it has that already, and returns its number. */
uint32_t profile_add_string(struct profile *profile, struct text string);
uint32_t profile_add_frame(struct profile *profile, const struct profile_frame *frame);
uint32_t profile_add_stack(struct profile *profile, struct profile_stack stack);

/* Adds the stacks and weights of another of its kind. */
void profile_merge(struct profile *profile, const struct profile *other);
struct profile_weight profile_total(const struct profile *profile);
void profile_scale_base(struct profile *profile, long double factor);

static inline struct text profile_string(const struct profile *profile, uint32_t number)
{
    return profile->strings.entries[number];
}

static inline const struct profile_frame *profile_frame(const struct profile *profile,
                                                        uint32_t number)
{
    return (const struct profile_frame *)profile->frames.entries[number].data;
}

static inline struct profile_stack profile_stack(const struct profile *profile, uint32_t number)
{
    struct text bytes = profile->stacks.entries[number];
    return (struct profile_stack){(const uint32_t *)bytes.data, bytes.size / sizeof(uint32_t)};
}

static inline struct profile_weight *profile_weight(const struct profile *profile, uint32_t stack)
{
    return &g_array_index(profile->weights, struct profile_weight, stack);
}

/* As for memory that was freed again. Such a stack is shown nowhere. */
static inline bool profile_is_weightless(const struct profile *profile, uint32_t stack)
{
    const struct profile_weight *weight = profile_weight(profile, stack);
    return weight->values[PROFILE_MAIN] == 0 && weight->values[PROFILE_BASE] == 0;
}

/* Orders two strings by their bytes. */
int profile_compare_strings(const struct profile *profile, uint32_t left, uint32_t right);

static inline bool profile_type_is(struct text type, const char *name)
{
    return type.size == strlen(name) && g_ascii_strncasecmp(type.data, name, type.size) == 0;
}

/* Whether samples of the type say how things stand, as `inuse_space` does, and not what has
 * happened. Those of two moments must not be added up. */
static inline bool profile_type_is_reading(struct text type)
{
    size_t size = strlen("inuse_");
    return type.size > size && g_ascii_strncasecmp(type.data, "inuse_", size) == 0;
}

/* Whether a value is written as an integer. */
bool profile_value_is_integer(long double value);

/* What a writer asks as it goes, with the memory that it takes by then, its output included. Once
 * the answer is no, it fails. */
struct profile_budget {
    bool (*allows)(void *context, size_t bytes);
    void *context;
};

static inline bool profile_budget_allows(struct profile_budget budget, size_t bytes)
{
    return budget.allows(budget.context, bytes);
}

#endif
