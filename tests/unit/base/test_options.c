#include "common/base/options.h"

#include "common/base/clock.h"
#include "tests/unit/unit.h"

#include <glib/gstdio.h>
#include <string.h>

#define NOW_NS (1000 * NS_PER_SECOND)

enum {
    END,
    CONFIG,
    DATA,
    ROLL_SIZE,
    HOST,
    LABELS,
    EVERY,
    OWN_HOST,
    FROM,
    LIMIT,
    JSON,
    COUNT,
};

static char *default_host(void)
{
    return g_strdup("here");
}

static const struct option_spec specs[COUNT] = {
    [CONFIG] = {"config", OPTION_CONFIG, OPTION_CONFIGURES, "FILE", .help = "The file"},
    [DATA] = {"data", OPTION_PATH, OPTION_CONFIGURES, "DIR", .help = "The store"},
    [ROLL_SIZE] = {"roll-size", OPTION_SIZE, OPTION_CONFIGURES, "SIZE", .help = "A segment's size",
                   .fallback = "1KiB"},
    [HOST] = {"host", OPTION_TEXT, OPTION_CONFIGURES, "NAME", .help = "The name",
              .make_fallback = default_host},
    [LABELS] = {"labels", OPTION_LIST, OPTION_CONFIGURES, "K=V", .help = "The labels"},
    [EVERY] = {"every", OPTION_DURATION, OPTION_CONFIGURES, "DURATION", .help = "The pace"},
    [OWN_HOST] = {"host", OPTION_TEXT, OPTION_ASKS, "NAME", .help = "Whose", .fallback = "any"},
    [FROM] = {"from", OPTION_TIME, OPTION_ASKS, "TIME", .help = "The start"},
    [LIMIT] = {"limit", OPTION_COUNT, OPTION_ASKS, "N", .help = "How many", .letter = 'n'},
    [JSON] = {"json", OPTION_SWITCH, OPTION_ASKS, .help = "As JSON"},
};

static const struct option_command store = {
    .name = "store",
    .summary = "Store things",
    .details = "For ever.\n",
    .examples = "prog store --data d\n",
    .options = (const int[]){DATA, ROLL_SIZE, HOST, CONFIG, END},
};

static const struct option_command collect = {
    .name = "collect",
    .summary = "Collect things",
    .options = (const int[]){HOST, LABELS, EVERY, CONFIG, END},
};

static const struct option_command both = {
    .name = "both",
    .summary = "Do both",
    .options = (const int[]){DATA, ROLL_SIZE, HOST, LABELS, EVERY, CONFIG, END},
    .sections = (const char *const[]){"store", "collect", NULL},
};

static const struct option_command ask = {
    .name = "ask",
    .summary = "Ask",
    .arguments = "WORD...",
    .arguments_min = 1,
    .arguments_max = 3,
    .options = (const int[]){OWN_HOST, FROM, LIMIT, JSON, CONFIG, END},
};

static const struct option_program program = {
    .name = "prog",
    .summary = "A program",
    .examples = "prog both\n",
    .specs = specs,
    .spec_count = COUNT,
    .commands = (const struct option_command *const[]){&store, &collect, &both, &ask, NULL},
};

static struct options *options;
static struct options_intent intent;
static struct error err;

/* Both are split at spaces. `file`, unless NULL, is the content of the file of PROG_CONFIG. */
static bool parse(const char *line, const char *variables, const char *file)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    g_auto(GStrv) environment = g_strsplit(variables, " ", -1);
    if (file != NULL) {
        g_autofree char *path = g_build_filename(unit_directory(), "prog.ini", NULL);
        (void)g_unlink(path);
        CHECK(g_file_set_contents(path, file, -1, NULL));
        environment = g_environ_setenv(environment, "PROG_CONFIG", path, true);
    }
    g_clear_pointer(&options, options_free);
    if (!options_read_intent(&program, words, &intent, &err)) {
        return false;
    }
    if (intent.action != OPTIONS_RUN) {
        return true;
    }
    options = options_parse(&program, intent.command, words, environment, NOW_NS, &err);
    return options != NULL;
}

static const char *text(const char *line, const char *variables, const char *file, int id)
{
    return parse(line, variables, file) ? options_text(options, id) : err.message;
}

static const char *refusal(const char *line, const char *variables, const char *file)
{
    CHECK(!parse(line, variables, file));
    return err.message;
}

TEST(a_letter_stands_for_its_flag)
{
    CHECK_STRING(text("ask w -n 5", "", NULL, LIMIT), "5");
    CHECK_STRING(text("-n 5 ask w -n=6", "", NULL, LIMIT), "6");
    CHECK_STRING(refusal("ask w -n", "", NULL), "-n needs a value: -n N");
    CHECK_CONTAINS(refusal("ask w -nx 5", "", NULL), "unknown flag -nx");
    CHECK_CONTAINS(refusal("store -n 5", "", NULL), "unknown flag -n");
}

TEST(a_flag_beats_a_variable_beats_the_file_beats_the_default)
{
    CHECK_STRING(text("store --host flag", "PROG_HOST=env", "host=file", HOST), "flag");
    CHECK_STRING(text("store", "PROG_HOST=env", "host=file", HOST), "env");
    CHECK_STRING(text("store", "", "host=file", HOST), "file");
    CHECK_STRING(text("store", "", "", HOST), "here");
    CHECK(options_text(options, DATA) == NULL);
}

TEST(an_empty_variable_or_key_is_unset_but_an_empty_flag_is_a_value)
{
    CHECK_STRING(text("store", "PROG_HOST=", "host=file", HOST), "file");
    CHECK_STRING(text("store", "PROG_CONFIG=", NULL, HOST), "here");
    CHECK_STRING(text("store", "", "host = # none", HOST), "here");
    CHECK_STRING(text("collect --labels=", "PROG_LABELS=a=b", NULL, LABELS), "");
    CHECK_STRING(refusal("store --data=", "", NULL), "--data: the path is empty");
}

TEST(values_are_converted_by_their_type)
{
    CHECK(parse("both --every 1.5s", "PROG_ROLL_SIZE=2MiB\r", NULL));
    CHECK_INT(options_number(options, ROLL_SIZE), 2 << 20);
    CHECK_INT(options_number(options, EVERY), 1500 * NS_PER_MS);
    CHECK(parse("ask x --from 5s --limit=7 --json", "", NULL));
    CHECK_INT(options_number(options, FROM), NOW_NS - 5 * NS_PER_SECOND);
    CHECK_INT(options_number(options, LIMIT), 7);
    CHECK_INT(options_number(options, JSON), 1);
    CHECK(parse("ask x --json=No", "", NULL));
    CHECK_INT(options_number(options, JSON), 0);
}

TEST(flags_may_stand_anywhere_until_two_dashes)
{
    CHECK(parse("--host store --json ask -5 --limit 3 -- --help --", "", NULL));
    CHECK(intent.command == &ask);
    CHECK_STRING(options_text(options, OWN_HOST), "store");
    g_autofree char *arguments = g_strjoinv("|", options_arguments(options));
    CHECK_STRING(arguments, "-5|--help|--");
    CHECK_STRING(text("ask x --host -h", "", NULL, OWN_HOST), "-h");
    CHECK_STRING(text("ask x --host=--a=b", "", NULL, OWN_HOST), "--a=b");
}

TEST(a_repeated_flag_replaces_a_value_and_adds_to_a_list)
{
    CHECK_STRING(text("collect --host a --host b", "", NULL, HOST), "b");
    CHECK_STRING(text("collect --labels a=1 --labels b=2", "", NULL, LABELS), "a=1,b=2");
}

TEST(a_flag_that_asks_is_not_read_from_elsewhere)
{
    CHECK_STRING(text("ask x", "PROG_HOST=env PROG_LIMIT=x", "host=file", OWN_HOST), "any");
    CHECK_CONTAINS(refusal("ask x", "", "limit=1"), "'limit' cannot be set in a file; use --limit");
    CHECK_CONTAINS(refusal("ask x", "", "config=x"), "'config' cannot be set in a file");
}

TEST(help_wins_over_mistakes)
{
    const char *lines[] = {"store --wrong -h", "help store", "--help store", "store --data --help"};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        CHECK(parse(lines[i], "PROG_ROLL_SIZE=x", NULL));
        CHECK(intent.action == OPTIONS_HELP && intent.command == &store);
    }
    CHECK(parse("ask help", "", NULL) && intent.action == OPTIONS_RUN);
    CHECK(parse("--version", "", NULL) && intent.action == OPTIONS_VERSION);
    CHECK(parse("", "", NULL) && intent.action == OPTIONS_NOTHING);
}

TEST(an_error_says_where_the_value_came_from)
{
    CHECK_CONTAINS(refusal("store --roll-size 5", "", NULL), "--roll-size: ");
    CHECK_CONTAINS(refusal("store", "PROG_ROLL_SIZE=5", NULL), "PROG_ROLL_SIZE: ");
    CHECK_CONTAINS(refusal("store", "", "\r\n#\rroll_size=5"), "prog.ini, line 3: roll-size: ");
    CHECK_CONTAINS(refusal("ask x --limit -1", "", NULL), "--limit: '-1' is not a count");
    CHECK_CONTAINS(refusal("store", "", "host=caf\xe9"), "is not UTF-8");
    CHECK_CONTAINS(refusal("store", "PROG_CONFIG=/no/such", NULL), "(set by PROG_CONFIG)");
}

TEST(a_later_error_is_told_where_its_options_were_set)
{
    CHECK(parse("both --every 1s", "PROG_HOST=x PROG_LABELS=y", "data=/d"));
    error_set(&err, ERROR_INVALID, "--host, --every and '/d' disagree");
    options_explain(options, &err);
    CHECK_CONTAINS(err.message, "prog.ini, line 1: data) (set by PROG_HOST)");
    CHECK(strstr(err.message, "LABELS") == NULL && strstr(err.message, "by --every") == NULL);
}

TEST(a_misspelt_name_gets_a_guess)
{
    CHECK_CONTAINS(refusal("sotre", "", NULL), "did you mean 'store'?");
    CHECK_CONTAINS(refusal("store --roll_size=1", "", NULL), "did you mean --roll-size?");
    CHECK_CONTAINS(refusal("store --data-dir x", "", NULL), "did you mean --data?");
    CHECK_CONTAINS(refusal("ask x -json", "", NULL), "did you mean --json?");
    CHECK_CONTAINS(refusal("store", "", "lables=a"), "line 1: unknown key 'lables'; did you mean");
    CHECK_CONTAINS(refusal("store", "", "[colect]\nhost=a"), "did you mean [collect]?");
    CHECK_STRING(refusal("store --zebra", "", NULL), "unknown flag --zebra");
    CHECK_STRING(refusal("store --json", "", NULL), "--json is not a flag of 'store'");
}

TEST(missing_and_surplus_words_are_refused)
{
    CHECK_STRING(refusal("store --data", "", NULL), "--data needs a value: --data DIR");
    CHECK_CONTAINS(refusal("store --data --host a", "", NULL), "--data needs a value");
    CHECK_STRING(refusal("ask", "", NULL), "'ask' needs WORD...");
    CHECK_CONTAINS(refusal("ask a b c d", "", NULL), "unexpected argument 'd'");
    CHECK_CONTAINS(refusal("store x", "", NULL), "'store' takes only flags");
}

TEST(the_nearest_section_wins)
{
    const char *file = "host=all\nevery=1s\n[collect]\nhost=c\nlabels=c\n[both]\nlabels=b\n";
    CHECK_STRING(text("store", "", file, HOST), "all");
    CHECK_STRING(text("collect", "", file, LABELS), "c");
    CHECK_STRING(text("both", "", file, HOST), "c");
    CHECK_STRING(options_text(options, LABELS), "b");
    CHECK_STRING(options_text(options, EVERY), "1s");
    CHECK_CONTAINS(refusal("collect", "", "[store]\nevery=1s"), "does not belong in [store]");
}

TEST(a_file_reads_the_same_however_it_was_saved)
{
    const char *files[] = {
        "\xEF\xBB\xBFroll-size=2KiB\r\nhost=a#b\r\n",
        "; one\n\n  # two\n\tRoll_Size = 2KiB  \n    HOST : a#b",
        "[ Store ] # ours\rroll-size = 2KiB ; small\rhost = \"a#b\" # quoted\r",
        "\u00a0roll-size\u00a0=\u00a02KiB\nhost =\u00a0'a#b'",
        "[DEFAULT]\nroll-size='2KiB'\n[prog]\nhost=a#b\nhost=a#b\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        CHECK_STRING(text("store", "", files[i], HOST), "a#b");
        CHECK_INT(options_number(options, ROLL_SIZE), 2048);
    }
    CHECK_STRING(text("store", "", "host = ' a ; b # c '", HOST), " a ; b # c ");
}

TEST(an_ambiguous_file_is_refused_by_line)
{
    CHECK_CONTAINS(refusal("store", "", "host=a\nHost=b"), "line 2: 'Host' has another value on");
    CHECK_CONTAINS(refusal("store", "", "\nhost\n\n"), "line 2: expected 'key = value'");
    CHECK_CONTAINS(refusal("store", "", "[store\nhost=a"), "line 1: expected");
    CHECK_CONTAINS(refusal("store", "", "host=\"a"), "no closing \"");
    CHECK_CONTAINS(refusal("store", "", "host='a' b"), "text follows the closing '");
    CHECK_CONTAINS(refusal("store", "", "host=\u201ca\u201d"), "curly quotes");
}

TEST(a_line_may_be_as_long_as_the_file_may)
{
    g_autofree char *value = g_strnfill((1 << 20) - strlen("host="), 'x');
    g_autofree char *largest = g_strconcat("host=", value, NULL);
    CHECK(strcmp(text("store", "", largest, HOST), value) == 0);
    g_autofree char *too_large = g_strconcat(largest, "\n", NULL);
    CHECK_CONTAINS(refusal("store", "", too_large), "larger than 1MiB");
}

TEST(paths_know_the_home_directory_and_their_file)
{
    CHECK_STRING(text("store --data=~/d", "HOME=/home/u", NULL, DATA), "/home/u/d");
    CHECK_STRING(text("store", "HOME=/home/u", "data=~", DATA), "/home/u");
    CHECK_STRING(text("store --data ~x/d", "HOME=/home/u", "", DATA), "~x/d");
    g_autofree char *beside = g_build_filename(unit_directory(), "d", NULL);
    CHECK_STRING(text("store", "", "data=d", DATA), beside);
}

TEST(help_comes_from_the_table)
{
    g_autoptr(GString) help = g_string_new(NULL);
    options_append_help(help, &program, &store);
    CHECK_CONTAINS(help->str, "Usage: prog store [FLAGS]\n");
    CHECK_CONTAINS(help->str, "  --data DIR        The store\n"
                              "                    [$PROG_DATA]\n"
                              "  --roll-size SIZE  A segment's size\n"
                              "                    [default: 1KiB] [$PROG_ROLL_SIZE]\n");
    CHECK_CONTAINS(help->str, "Examples:\n  prog store --data d\n");
    options_append_help(g_string_truncate(help, 0), &program, NULL);
    CHECK_CONTAINS(help->str, "  collect    Collect things\n");
}

TEST(any_file_is_read_or_refused_with_its_line)
{
    static const char *const pieces[] = {"host", "data", "=", ":",  " ", "\n", "\r",   "[",
                                         "]",    "both", "#", "\"", "'", "~/", "\xff", "1KiB"};
    for (int round = 0; round < 300; round++) {
        g_autoptr(GString) file = g_string_new(NULL);
        for (int count = g_rand_int_range(unit_random(), 0, 12); count > 0; count--) {
            g_string_append(file, pieces[g_rand_int_range(unit_random(), 0, G_N_ELEMENTS(pieces))]);
        }
        CHECK(parse("both", "", file->str) || strstr(err.message, "prog.ini, line ") != NULL);
    }
}
