#include "clients/cli/commands.h"

#include "clients/cli/cli.h"

static const struct option_command *const commands[] = {
    &up_command,        &server_command,
    &collector_command, &run_command,
    &attach_command,    &tail_command,
    &query_command,     &stats_command,
    &top_command,       &diff_command,
    &export_command,    &import_command,
    &recording_command, &trigger_command,
    &snapshot_command,  &rule_command,
    &emit_command,      &flush_command,
    &status_command,    &verify_command,
    &migrate_command,   NULL,
};

const struct option_program cli_program = {
    .name = "tailrace",
    .summary = "Tailrace is tail -f for a fleet's traces",
    .examples = "tailrace up\n"
                "tailrace run -- python3 job.py\n"
                "tailrace top --from 5m\n"
                "echo '{\"name\":\"deploy\"}' | tailrace emit\n"
                "tailrace tail 'service=shop dur>5ms'\n"
                "tailrace query --from 1h --sort -dur --limit 10\n"
                "tailrace stats kind=span --by name --from 1h\n"
                "tailrace export --from 5m --format chrome -o trace.json\n",
    .specs = cli_flags,
    .spec_count = FLAG_COUNT,
    .commands = commands,
};
