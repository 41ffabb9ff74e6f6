/* Reads folded stacks, `main;serve;parse 1200`, in constant memory. */
#ifndef COMMON_FORMATS_FOLDED_READER_H
#define COMMON_FORMATS_FOLDED_READER_H

#include "common/formats/reader.h"

file_reader folded_read;
/* For lines without a count, each of which is one sample. */
file_reader folded_read_uncounted;

#endif
