/* Reads the Trace Event Format, in bounded memory. A span's two events, a thread's name and the
 * file's origin of time may each come anywhere. So scan.c first makes records of the JSON, which
 * are sorted by time; then pairs.c matches them, and events.c makes events of them. */
#ifndef COMMON_FORMATS_CHROME_READER_H
#define COMMON_FORMATS_CHROME_READER_H

#include "common/formats/reader.h"

file_reader chrome_read;

#endif
