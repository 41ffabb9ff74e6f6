/* A program's commands and options. One table drives the command line, the environment, the
 * config file and the help. Earlier sources win: flag, variable, file, default. */
#ifndef COMMON_BASE_OPTIONS_H
#define COMMON_BASE_OPTIONS_H

#include "common/base/error.h"

#include <glib.h>
#include <stdint.h>

enum option_type {
    OPTION_TEXT,
    OPTION_LIST,     /* Text in which commas part the items; repeating the flag adds to it. */
    OPTION_SECRET,   /* Text that no message quotes. */
    OPTION_PATH,     /* `~/` is the home directory. In a file, it is relative to that file. */
    OPTION_CONFIG,   /* The path of the config file. */
    OPTION_SWITCH,   /* The number 0 or 1. Its flag needs no value. */
    OPTION_COUNT,    /* A number, 0 or more. */
    OPTION_SIZE,     /* A number of bytes. */
    OPTION_DURATION, /* A number of nanoseconds. */
    OPTION_TIME,     /* A number of nanoseconds since 1970. */
};

enum option_role {
    OPTION_ASKS,       /* A flag only. */
    OPTION_CONFIGURES, /* Also a variable and a key of the config file. */
};

/* An option's id is its index in the table, whose row 0 stays empty. Two rows may share a name,
 * to give different commands their own default or help. */
struct option_spec {
    const char *name;
    enum option_type type;
    enum option_role role;
    const char *placeholder; /* Stands for the value in the help. */
    const char *help;
    const char *fallback;         /* The default, as it would be typed; or NULL. */
    char *(*make_fallback)(void); /* Or one that depends on the machine, for g_free(). */
    char letter;                  /* Of a short flag that means the same, or 0. */
};

struct options;

struct option_command {
    const char *name;
    const char *summary;
    const char *arguments; /* As the usage line shows them; NULL if it takes none. */
    size_t arguments_min;
    size_t arguments_max;
    bool takes_command_line;     /* Its first argument ends the flags, as `--` does. */
    const char *details;         /* Whole lines. */
    const char *examples;        /* Whole lines. */
    const int *options;          /* Ids, then 0. */
    const char *const *sections; /* Other commands whose sections it reads, then NULL; or NULL. */
    int (*run)(const struct options *options);
};

struct option_program {
    const char *name; /* In upper case, also the prefix of its variables. */
    const char *summary;
    const char *examples;
    const struct option_spec *specs;
    size_t spec_count;
    const struct option_command *const *commands; /* Ends with NULL. */
};

enum options_action {
    OPTIONS_RUN,
    OPTIONS_HELP,
    OPTIONS_VERSION,
    OPTIONS_NOTHING, /* No command was named. */
};

struct options_intent {
    enum options_action action;
    const struct option_command *command; /* NULL if none was named. */
};

/* Finds the command, or a wish for help. `words` are the arguments after the program's name, then
 * NULL. Fails on an unknown command. */
bool options_read_intent(const struct option_program *program, char *const *words,
                         struct options_intent *intent, struct error *err);

/* Reads the same `words`, the `environment` and the config file for that command. `now_ns` anchors
 * relative times. A failure is wrong usage, and says where the value came from. Not thread-safe. */
struct options *options_parse(const struct option_program *program,
                              const struct option_command *command, char *const *words,
                              char **environment, int64_t now_ns, struct error *err);
/* Accepts NULL. */
void options_free(struct options *options);

/* NULL if the option has no value, not even a default. Lasts as long as `options`. */
const char *options_text(const struct options *options, int id);
/* 0 if it has no value. */
int64_t options_number(const struct options *options, int id);
bool options_is_flag(const struct options *options, int id);
bool options_is_default(const struct options *options, int id);
/* Whether the first has a value from an earlier source than the second. */
bool options_outranks(const struct options *options, int id, int other_id);
/* The words that are not flags, after the command's name, then NULL. */
char **options_arguments(const struct options *options);

/* For a failure found later: adds where each option that the message mentions, as `--name` or by
 * its quoted value, was set, unless that was the command line. */
void options_explain(const struct options *options, struct error *err);

/* Appends the help of a command or, given NULL, of the program. */
void options_append_help(GString *out, const struct option_program *program,
                         const struct option_command *command);

#endif
