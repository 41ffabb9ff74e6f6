#include "clients/cli/cli.h"

#include "clients/cli/output.h"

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
