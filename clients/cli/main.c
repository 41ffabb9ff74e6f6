#include "clients/cli/cli.h"

#include "clients/cli/commands.h"
#include "clients/cli/output/output.h"
#include "common/base/clock.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* Otherwise the first file that we open would become a closed stream, and get its output. */
static void occupy_standard_streams(void)
{
    int fd = -1;
    do {
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    } while (fd >= 0 && fd <= STDERR_FILENO);
    (void)close(fd);
}

static void do_nothing(int number G_GNUC_UNUSED)
{
}

/* Unlike SIG_IGN, a handler is not passed on to the command of `run`. */
static void disarm(int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
        action = (struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART};
        (void)sigaction(number, &action, NULL);
    }
}

static int refuse(const struct option_command *command, const struct error *err)
{
    output_note("%s", err->message);
    (void)fprintf(stderr, "See 'tailrace %s%s--help'.\n", command != NULL ? command->name : "",
                  command != NULL ? " " : "");
    return CLI_WRONG_USAGE;
}

static int run(const struct option_command *command, char *const *words)
{
    struct error err;
    struct options *options =
        options_parse(&cli_program, command, words, environ, clock_wall_ns(), &err);
    if (options == NULL) {
        return refuse(command, &err);
    }
    int status = command->run(options);
    options_free(options);
    return status;
}

int main(int argc, char **argv)
{
    occupy_standard_streams();
    /* A closed pipe and a file past its size limit are handled where the write fails. */
    disarm(SIGPIPE);
    disarm(SIGXFSZ);

    char *const *words = argv + MIN(argc, 1);
    struct options_intent intent;
    struct error err;
    if (!options_read_intent(&cli_program, words, &intent, &err)) {
        return refuse(NULL, &err);
    }
    if (intent.action == OPTIONS_RUN) {
        return run(intent.command, words);
    }
    g_autoptr(GString) text = g_string_new(NULL);
    if (intent.action == OPTIONS_VERSION) {
        g_string_append(text, "tailrace " TAILRACE_VERSION "\n");
    } else {
        options_append_help(text, &cli_program, intent.command);
    }
    if (intent.action == OPTIONS_NOTHING) {
        (void)fputs(text->str, stderr);
        return CLI_WRONG_USAGE;
    }
    return cli_print(text);
}
