#include "clients/cli/cli.h"

static int run_attach(const struct options *options)
{
    (void)options;
    return CLI_FAILED;
}

const struct option_command attach_command = {
    .name = "attach",
    .summary = "Not built yet",
    .options = (const int[]){FLAG_CONFIG, FLAG_END},
    .run = run_attach,
};
