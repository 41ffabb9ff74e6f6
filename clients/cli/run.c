#include "clients/cli/cli.h"

static int run_run(const struct options *options)
{
    (void)options;
    return CLI_FAILED;
}

const struct option_command run_command = {
    .name = "run",
    .summary = "Not built yet",
    .options = (const int[]){FLAG_CONFIG, FLAG_END},
    .run = run_run,
};
