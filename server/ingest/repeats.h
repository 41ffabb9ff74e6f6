/* A batch names a text by its number, so a few bytes can name a long one again and again, and the
 * sealer and each query then read it each time. Only what arrives is checked, since what is stored
 * must stay readable. */
#ifndef SERVER_INGEST_REPEATS_H
#define SERVER_INGEST_REPEATS_H

#include "proto/batch.h"

bool repeats_check(const struct batch *batch, struct error *err);

#endif
