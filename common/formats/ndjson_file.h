/* Reads a file of NDJSON events, in constant memory, and stops at the first bad line. */
#ifndef COMMON_FORMATS_NDJSON_FILE_H
#define COMMON_FORMATS_NDJSON_FILE_H

#include "common/formats/reader.h"

file_reader ndjson_read_file;

#endif
