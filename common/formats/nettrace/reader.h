/* Imports a nettrace file. */
#ifndef COMMON_FORMATS_NETTRACE_READER_H
#define COMMON_FORMATS_NETTRACE_READER_H

#include "common/formats/reader.h"

file_reader nettrace_read;

#endif
