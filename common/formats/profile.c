#include "common/formats/profile.h"

enum {
    ENTRY_BYTES = 48 /* What an intern table takes for each, besides its content. */
};

struct profile *profile_new(bool has_frames)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->has_frames = has_frames;
    profile->weights = g_array_new(FALSE, TRUE, sizeof(struct profile_weight));
    profile->arena = arena_new(SIZE_MAX);
    (void)profile_add_string(profile, text_of(""));
    return profile;
}

void profile_free(struct profile *profile)
{
    if (profile != NULL) {
        intern_release(&profile->strings);
        intern_release(&profile->frames);
        intern_release(&profile->stacks);
        g_array_unref(profile->weights);
        arena_free(profile->arena);
        g_free(profile);
    }
}

size_t profile_bytes(const struct profile *profile)
{
    size_t entries = (size_t)profile->strings.count + profile->frames.count + profile->stacks.count;
    return arena_used_bytes(profile->arena) + entries * ENTRY_BYTES +
           profile->weights->len * sizeof(struct profile_weight);
}

uint32_t profile_add_string(struct profile *profile, struct text string)
{
    return intern_get(&profile->strings, string, profile->arena);
}

uint32_t profile_add_frame(struct profile *profile, const struct profile_frame *frame)
{
    struct text bytes = {(const char *)frame, sizeof *frame};
    return intern_get(&profile->frames, bytes, profile->arena);
}

uint32_t profile_add_stack(struct profile *profile, struct profile_stack stack)
{
    struct text bytes = {(const char *)stack.items, stack.depth * sizeof *stack.items};
    uint32_t number = intern_get(&profile->stacks, bytes, profile->arena);
    if (number == profile->weights->len) {
        g_array_set_size(profile->weights, number + 1);
    }
    return number;
}

static void add_weight(struct profile_weight *weight, const struct profile_weight *more)
{
    for (int side = 0; side < PROFILE_SIDES; side++) {
        weight->values[side] += more->values[side];
        weight->samples[side] += more->samples[side];
    }
}

/* Returns our number for each item that the other's stacks may have, for g_free(). */
static uint32_t *merge_items(struct profile *profile, const struct profile *other)
{
    uint32_t *strings = g_new(uint32_t, other->strings.count);
    for (uint32_t i = 0; i < other->strings.count; i++) {
        strings[i] = profile_add_string(profile, profile_string(other, i));
    }
    if (!other->has_frames) {
        return strings;
    }
    uint32_t *frames = g_new(uint32_t, other->frames.count);
    for (uint32_t i = 0; i < other->frames.count; i++) {
        struct profile_frame frame = *profile_frame(other, i);
        frame.function = strings[frame.function];
        frame.file = strings[frame.file];
        frame.module = strings[frame.module];
        frame.build_id = strings[frame.build_id];
        frames[i] = profile_add_frame(profile, &frame);
    }
    g_free(strings);
    return frames;
}

void profile_merge(struct profile *profile, const struct profile *other)
{
    uint32_t *ours = merge_items(profile, other);
    g_autoptr(GArray) scratch = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t i = 0; i < other->stacks.count; i++) {
        struct profile_stack stack = profile_stack(other, i);
        uint32_t *items = (uint32_t *)g_array_set_size(scratch, stack.depth)->data;
        for (size_t at = 0; at < stack.depth; at++) {
            items[at] = ours[stack.items[at]];
        }
        uint32_t number = profile_add_stack(profile, (struct profile_stack){items, stack.depth});
        add_weight(profile_weight(profile, number), profile_weight(other, i));
    }
    g_free(ours);
}

struct profile_weight profile_total(const struct profile *profile)
{
    struct profile_weight total = {0};
    for (uint32_t i = 0; i < profile->stacks.count; i++) {
        add_weight(&total, profile_weight(profile, i));
    }
    return total;
}

void profile_scale_base(struct profile *profile, long double factor)
{
    for (uint32_t i = 0; i < profile->stacks.count; i++) {
        profile_weight(profile, i)->values[PROFILE_BASE] *= factor;
    }
}

int profile_compare_strings(const struct profile *profile, uint32_t left, uint32_t right)
{
    struct text a = profile_string(profile, left);
    struct text b = profile_string(profile, right);
    int order = memcmp(a.data, b.data, MIN(a.size, b.size));
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

bool profile_value_is_integer(long double value)
{
    return value >= INT64_MIN && value <= INT64_MAX && value == (int64_t)value;
}
