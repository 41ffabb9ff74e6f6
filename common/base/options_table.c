#include "common/base/options_table.h"

#include <string.h>

enum {
    GUESS_BYTES_MAX = 32,
    GUESS_PREFIX_MIN = 3,
};

static bool takes(const struct option_command *command, int id)
{
    if (command == NULL) {
        return true;
    }
    for (const int *own = command->options; *own != 0; own++) {
        if (*own == id) {
            return true;
        }
    }
    return false;
}

int options_find(const struct option_program *program, const struct option_command *command,
                 const char *name)
{
    for (int id = 1; id < (int)program->spec_count; id++) {
        if (takes(command, id) && strcmp(program->specs[id].name, name) == 0) {
            return id;
        }
    }
    return 0;
}

const struct option_command *options_find_command(const struct option_program *program,
                                                  const char *name)
{
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        if (strcmp(program->commands[i]->name, name) == 0) {
            return program->commands[i];
        }
    }
    return NULL;
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t count_typos(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t cost[GUESS_BYTES_MAX + 1][GUESS_BYTES_MAX + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            least = MIN(least, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                least = MIN(least, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = least;
        }
    }
    return cost[a_size][b_size];
}

struct guess {
    const char *name;
    size_t typos;
};

static void consider(struct guess *best, const char *typed, const char *name)
{
    size_t typed_size = strlen(typed);
    size_t name_size = strlen(name);
    if (MAX(typed_size, name_size) > GUESS_BYTES_MAX) {
        return;
    }
    g_autofree char *lower = g_ascii_strdown(typed, -1);
    size_t typos = count_typos(lower, typed_size, name, name_size);
    size_t shared = MIN(typed_size, name_size);
    bool extends = shared >= GUESS_PREFIX_MIN && strncmp(lower, name, shared) == 0;
    bool is_near = typos <= MAX(name_size / 3, 1) || extends;
    if (is_near && (best->name == NULL || typos < best->typos)) {
        *best = (struct guess){name, typos};
    }
}

const char *options_guess(const struct option_program *program,
                          const struct option_command *command, const char *typed)
{
    struct guess best = {0};
    for (int id = 1; id < (int)program->spec_count; id++) {
        if (takes(command, id)) {
            consider(&best, typed, program->specs[id].name);
        }
    }
    return best.name;
}

const char *options_guess_command(const struct option_program *program, const char *typed)
{
    struct guess best = {0};
    for (size_t i = 0; program->commands[i] != NULL; i++) {
        consider(&best, typed, program->commands[i]->name);
    }
    return best.name;
}

char *options_variable(const struct option_program *program, const struct option_spec *spec)
{
    g_autofree char *name = g_strconcat(program->name, "_", spec->name, NULL);
    return g_ascii_strup(g_strdelimit(name, "-", '_'), -1);
}

char *options_fallback(const struct option_spec *spec)
{
    return spec->make_fallback != NULL ? spec->make_fallback() : g_strdup(spec->fallback);
}
