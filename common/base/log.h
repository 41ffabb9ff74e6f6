/* Lines for the operator, on standard error. Any thread may log. Messages are escaped, so text
 * from users cannot forge a line. */
#ifndef COMMON_BASE_LOG_H
#define COMMON_BASE_LOG_H

#include <stdint.h>

void log_info(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A warning is printed the first time. Repeats are counted, and printed with their count at
 * intervals. So that varying text cannot flood the log, one format prints only a few different
 * messages an interval; the rest are counted too. */
void log_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Drops all later lines, where standard error belongs to another program. Before any thread. */
void log_silence(void);

/* Prints the counts that are due at `now_ns` on the steady clock. INT64_MAX prints all. */
void log_flush_repeats(int64_t now_ns);

#endif
