#include "clients/cli/cli.h"

static int run_top(const struct options *options)
{
    (void)options;
    return CLI_FAILED;
}

const struct option_command top_command = {
    .name = "top",
    .summary = "Not built yet",
    .options = (const int[]){FLAG_CONFIG, FLAG_END},
    .run = run_top,
};
