/* One line on standard error that shows how long work is going. It appears only on a terminal, and
 * only after half a second. */
#ifndef CLIENTS_CLI_OUTPUT_PROGRESS_H
#define CLIENTS_CLI_OUTPUT_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PROGRESS_EVERY_MS = 100
};

struct progress {
    bool is_wanted;
    int64_t start_ns;
    int64_t due_ns;
    size_t drawn_columns;
};

struct progress progress_start(int64_t now_ns);

/* Cheap unless it is due. A `total` of 0 is unknown, and leaves out the bar. The text may quote
 * users' text, and is cut to fit. */
void progress_show(struct progress *progress, int64_t now_ns, uint64_t done, uint64_t total,
                   const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Call before anything else is printed. It may be shown again afterwards. */
void progress_clear(struct progress *progress);

#endif
