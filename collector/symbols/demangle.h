/* From a symbol to the name that a programmer would write. Any thread. One that would take more
 * than a moment stays as it is. */
#ifndef COLLECTOR_SYMBOLS_DEMANGLE_H
#define COLLECTOR_SYMBOLS_DEMANGLE_H

#include <stdbool.h>
#include <stddef.h>

/* Whether it looks like a C++ or Rust symbol. */
bool demangle_applies(const char *symbol);

/* For g_free(), and at most NAME_BYTES_MAX. It has no parameters, no Rust hash, no version and no
 * suffix of a compiler's copy, such as `.cold`. */
char *demangle(const char *symbol);

/* The same for a type, as std::type_info names it. */
char *demangle_type(const char *mangled, size_t size);

#endif
