/* Unpacks a source if it starts as gzip does, and else passes it on as it is. It takes any number
 * of members, and fails on a file that is cut, damaged or a bomb. One thread at a time. */
#ifndef COMMON_FORMATS_GUNZIP_H
#define COMMON_FORMATS_GUNZIP_H

#include "common/formats/source.h"

struct gunzip;

/* Borrows the source. */
struct gunzip *gunzip_new(struct source *packed);
void gunzip_free(struct gunzip *gunzip);

struct source gunzip_source(struct gunzip *gunzip);

/* For a file in memory. If it is gzipped, `file` is turned to its content, in `buffer`. `what`
 * names it in a refusal. */
bool gunzip_all(struct text *file, const char *what, size_t bytes_max, GString *buffer,
                struct error *err);

#endif
