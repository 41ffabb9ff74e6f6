/* Marks a function whose loops gain from wider vectors: it is compiled twice, and the loader picks
 * the version that this CPU runs. */
#ifndef COMMON_BASE_VECTOR_H
#define COMMON_BASE_VECTOR_H

/* The choice is made before a sanitizer is ready, which ThreadSanitizer cannot bear. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

#endif
