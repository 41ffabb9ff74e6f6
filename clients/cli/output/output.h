/* Results go to standard output and remarks to standard error. Nothing is buffered here. */
#ifndef CLIENTS_CLI_OUTPUT_OUTPUT_H
#define CLIENTS_CLI_OUTPUT_OUTPUT_H

#include "common/base/error.h"
#include "common/base/text.h"

#include <stdint.h>

enum output_result {
    OUTPUT_WRITTEN,
    OUTPUT_CLOSED, /* The reader has gone, or was still not reading a moment after an interrupt. */
    OUTPUT_FAILED,
};

/* Blocks until all of it is written. */
enum output_result output_write(const GString *text, struct error *err);
/* The same for any file, which a failure calls `name`. */
enum output_result output_write_to(int fd, const char *name, struct text text, struct error *err);
/* Whether the reader has gone, without writing. */
bool output_is_closed(int fd);

bool output_is_terminal(void);
bool output_has_colour(void);

/* A line on standard error, escaped so that it may quote users' text. */
void output_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Says how many events the range of a query has lost, if any. */
void output_note_losses(uint64_t lost);

/* Makes SIGINT and SIGTERM ask the command to stop instead of killing it. */
void output_catch_interrupts(void);
/* SIGHUP too, except under nohup. */
void output_catch_hang_up(void);
bool output_is_interrupted(void);
/* For work that was left undone: ends by that signal, so that a shell script stops too. */
void output_die_if_interrupted(void);

/* The terminal columns that printable UTF-8 takes. */
size_t output_columns(struct text text);

/* A count for people: `1,234,567`. */
struct output_count {
    char text[32];
};
struct output_count output_format_count(uint64_t count);
/* The ending of a noun for that count. */
const char *output_plural(uint64_t count);

#endif
