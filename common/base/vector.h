/* Marks a function whose loops gain from wider vectors or newer shifts: it is compiled twice, and
 * the loader picks the version that this CPU runs. */
#ifndef COMMON_BASE_VECTOR_H
#define COMMON_BASE_VECTOR_H

/* It takes GCC 12. The choice is made before a sanitizer is ready, which ThreadSanitizer cannot
 * bear. */
#if defined(__x86_64__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

/* Marks one whose loop looks up a table. GCC would make vector code of that too, which is slower.
 */
#ifdef __clang__
#define NOT_VECTORISED
#else
#define NOT_VECTORISED __attribute__((optimize("no-tree-vectorize")))
#endif

/* Marks one that is written for AVX2. Call it only if __builtin_cpu_supports("avx2"). */
#define AVX2 __attribute__((target("avx2")))
/* Likewise, for "avx512vbmi". */
#define AVX512 __attribute__((target("avx512vbmi")))

#endif
