/* Saves what a server has as a file. */
#ifndef CLIENTS_CLI_COMMANDS_EXPORT_H
#define CLIENTS_CLI_COMMANDS_EXPORT_H

#include "clients/cli/client/api.h"

struct export_outcome {
    uint64_t count; /* Of events or, in a profile, samples. */
    uint64_t bytes;
    uint64_t lost;
    GPtrArray *warnings; /* The caller's. It gains strings, for g_free(). */
};

/* It borrows all that it points at. */
struct export_request {
    const char *format;
    bool is_profile;
    const char *type; /* Of a profile. NULL is cpu. */
    const char *path; /* NULL is standard output. */

    /* Optional, as the server takes them. */
    const char *filter;
    const char *from;
    const char *to;
    struct export_outcome *outcome; /* With it, nothing is printed. */
};

/* Starts a request from the flags --format, -o and --type, each of which may be NULL. A failure is
 * ERROR_INVALID. */
bool export_choose(const char *format, const char *path, const char *type,
                   struct export_request *request, struct error *err);

/* A file is replaced only once the new one is whole. It gives up, without failing, once
 * output_is_interrupted(). */
bool export_write(struct api *api, const struct export_request *request, struct error *err);

#endif
