/* Unpacks a source if it starts as gzip does, and else passes it on as it is. It takes any number
 * of members, and fails on a file that is cut, damaged or a bomb. One thread at a time. */
#ifndef SERVER_IMPORT_GUNZIP_H
#define SERVER_IMPORT_GUNZIP_H

#include "common/formats/source.h"

struct gunzip;

/* Borrows the source. */
struct gunzip *gunzip_new(struct source *packed);
void gunzip_free(struct gunzip *gunzip);

struct source gunzip_source(struct gunzip *gunzip);

#endif
