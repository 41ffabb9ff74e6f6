#include "clients/cli/cli.h"

#include "clients/cli/output.h"

#include <sys/resource.h>

int cli_fail(const struct options *options, struct error *err)
{
    options_explain(options, err);
    output_note("%s", err->message);
    return err->code == ERROR_INVALID ? CLI_WRONG_USAGE : CLI_FAILED;
}

int cli_print(const GString *result)
{
    struct error err;
    if (output_write(result, &err) == OUTPUT_FAILED) {
        output_note("%s", err.message);
        return CLI_FAILED;
    }
    return CLI_DONE;
}

struct credentials cli_credentials(const struct options *options)
{
    bool is_in_file = options_outranks(options, FLAG_TOKEN_FILE, FLAG_TOKEN);
    return (struct credentials){
        .token = is_in_file ? NULL : options_text(options, FLAG_TOKEN),
        .token_path = is_in_file ? options_text(options, FLAG_TOKEN_FILE) : NULL,
        .ca_path = options_text(options, FLAG_CA),
    };
}

void cli_raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}
