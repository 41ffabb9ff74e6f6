/* Lists of event providers, in dotnet-trace's syntax: NAME[:KEYWORDS[:LEVEL[:ARGUMENTS]]],... */
#ifndef COMMON_FORMATS_NETTRACE_PROVIDERS_H
#define COMMON_FORMATS_NETTRACE_PROVIDERS_H

#include "common/base/error.h"
#include "proto/pool.h"

#include <glib.h>

enum provider_level {
    LEVEL_ERROR = 2,
    LEVEL_INFORMATIONAL = 4,
    LEVEL_VERBOSE = 5,
};

struct provider {
    char *name;
    uint64_t keywords;
    unsigned level;
    char *arguments; /* `key=value;key="value"`, or empty. */
};

/* Of struct provider, each name once. Letter case counts, as it does to a runtime. */
GPtrArray *providers_new(void);
/* NULL if it is not listed. */
struct provider *providers_find(const GPtrArray *providers, const char *name);

/* One that is listed already gets the keywords and the level of both, and the later arguments. */
void providers_add(GPtrArray *providers, const char *name, uint64_t keywords, unsigned level,
                   const char *arguments);
/* Adds those of the text, which may be NULL. A failure is ERROR_INVALID. */
bool providers_parse(const char *text, GPtrArray *providers, struct error *err);
/* The same for the flag --providers, which has a limit too. */
bool providers_check_flag(const char *text, struct error *err);
/* For g_free(). It parses to the same. */
char *providers_format(const GPtrArray *providers);

/* Switches on the categories that their events have. */
void providers_add_categories(const GPtrArray *providers, struct pool_rule *rule);

#endif
