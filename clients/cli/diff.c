#include "clients/cli/cli.h"

static int run_diff(const struct options *options)
{
    (void)options;
    return CLI_FAILED;
}

const struct option_command diff_command = {
    .name = "diff",
    .summary = "Not built yet",
    .options = (const int[]){FLAG_CONFIG, FLAG_END},
    .run = run_diff,
};
