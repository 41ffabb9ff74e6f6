/* The kernel's small text files, in /proc and in cgroups. */
#ifndef COLLECTOR_PROFILERS_PROC_TEXT_H
#define COLLECTOR_PROFILERS_PROC_TEXT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Replaces `text` with the file, or its first MiB. On failure errno is set. */
bool proc_text_read(int dir_fd, const char *path, GString *text);

/* The number that is word `index`, from 0, of words with a space between them; else 0. */
uint64_t proc_text_number(const char *words, int index);

#endif
