/* Reads a pprof profile. Its strings come last, so it holds the whole file. */
#ifndef COMMON_FORMATS_PPROF_READER_H
#define COMMON_FORMATS_PPROF_READER_H

#include "common/formats/reader.h"

file_reader pprof_read;

/* Whether the first byte names one of a profile's fields. */
bool pprof_may_start(struct text head);

#endif
