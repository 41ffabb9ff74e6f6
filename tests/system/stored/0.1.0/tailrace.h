/* Tailrace's SDK: spans, marks and counters from C and C++. No set-up call is needed.
 *
 * Every function may be called from any thread and from a signal handler. None blocks, prints,
 * aborts, starts a thread or changes errno. An event that finds no room is dropped and counted.
 * Text is copied during the call, and NULL counts as empty. With -DTAILRACE_DISABLE it all
 * compiles away and needs no library. */
#ifndef TAILRACE_H
#define TAILRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Literal names: the fastest form ----
 *
 *   TAILRACE_SCOPE(category, name);                  a span, to the end of the enclosing block
 *   TAILRACE_MARK(category, name);
 *   TAILRACE_MARK_ATTRS(category, name, attr, ...);  attrs such as tailrace_int("rows", 42)
 *   TAILRACE_COUNTER(category, name, value);         an integer or a double
 *
 * `category` and `name` are string literals or __func__. The other arguments are not evaluated
 * while the category is off. The macros are defined at the end of this file. */

#ifdef TAILRACE_DISABLE
#define TAILRACE_API static inline
#define TAILRACE_OR_(result)                                                                       \
    {                                                                                              \
        return result;                                                                             \
    }
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#else
#if defined(__has_attribute) && __has_attribute(noplt)
#define TAILRACE_API __attribute__((visibility("default"), nothrow, noplt))
#else
#define TAILRACE_API __attribute__((visibility("default"), nothrow))
#endif
#define TAILRACE_OR_(result) ;
#endif

/* ---- Attributes ---- */

enum tailrace_attr_type {
    TAILRACE_ATTR_INT = 1,
    TAILRACE_ATTR_DOUBLE,
    TAILRACE_ATTR_BOOL,
    TAILRACE_ATTR_STR
};

/* Make one with the functions below. It borrows its key and its text. */
typedef struct tailrace_attr {
    const char *key;
    uint32_t key_bytes;
    uint32_t type;
    const char *text;
    uint64_t bits; /* The number, or the length of the text. */
} tailrace_attr;

static inline tailrace_attr tailrace_attr_make_(const char *key, enum tailrace_attr_type type,
                                                const char *text, uint64_t bits)
{
    tailrace_attr attr = {key, key ? (uint32_t)strlen(key) : 0, (uint32_t)type, text, bits};
    return attr;
}

static inline tailrace_attr tailrace_int(const char *key, int64_t value)
{
    return tailrace_attr_make_(key, TAILRACE_ATTR_INT, "", (uint64_t)value);
}

static inline tailrace_attr tailrace_double(const char *key, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return tailrace_attr_make_(key, TAILRACE_ATTR_DOUBLE, "", bits);
}

static inline tailrace_attr tailrace_bool(const char *key, bool value)
{
    return tailrace_attr_make_(key, TAILRACE_ATTR_BOOL, "", value);
}

/* For text that need not end in a NUL. */
static inline tailrace_attr tailrace_strn(const char *key, const char *value, size_t bytes)
{
    return tailrace_attr_make_(key, TAILRACE_ATTR_STR, value, value ? bytes : 0);
}

static inline tailrace_attr tailrace_str(const char *key, const char *value)
{
    return tailrace_strn(key, value, value ? strlen(value) : 0);
}

/* ---- Types ---- */

/* A span that any thread may end. It is a plain value; 0 is a span that records nothing. */
typedef uint64_t tailrace_span;

/* Room for a W3C `traceparent` header's value and its NUL. */
#define TAILRACE_TRACEPARENT_SIZE 56

/* NULL and 0 leave a setting as the environment has it. */
typedef struct tailrace_options {
    size_t size; /* sizeof(tailrace_options) */
    const char *service;
    const char *labels; /* K=V,K=V */
    const char *run_dir;
    uint64_t pool_bytes;
} tailrace_options;

typedef enum tailrace_status {
    TAILRACE_OK,
    TAILRACE_OFF,      /* The run directory does not exist, so nothing is recorded. */
    TAILRACE_NO_POOL,  /* The pool could not be created; events try again, once a second. */
    TAILRACE_TOO_LATE, /* An earlier event has already created the pool. */
    TAILRACE_INVALID   /* A wrong `size`, a value past its limit, or an option of a newer SDK. */
} tailrace_status;

/* clang-format off */

/* ---- Names made at run time ---- */

/* Spans nest: tailrace_end() ends the calling thread's innermost. */
TAILRACE_API void tailrace_begin(const char *category, const char *name) TAILRACE_OR_()
TAILRACE_API void tailrace_end(void) TAILRACE_OR_()

TAILRACE_API void tailrace_mark(const char *category, const char *name) TAILRACE_OR_()
TAILRACE_API void tailrace_mark_attrs(const char *category, const char *name,
                                      const tailrace_attr *attrs, size_t count) TAILRACE_OR_()

/* tailrace_counter(category, name, value) picks one of these by the value's type. */
TAILRACE_API void tailrace_counter_int(const char *category, const char *name,
                                       int64_t value) TAILRACE_OR_()
TAILRACE_API void tailrace_counter_double(const char *category, const char *name,
                                          double value) TAILRACE_OR_()

/* ---- Attributes of the innermost open span; a key set again keeps its later value ---- */

TAILRACE_API void tailrace_attr_int(const char *key, int64_t value) TAILRACE_OR_()
TAILRACE_API void tailrace_attr_double(const char *key, double value) TAILRACE_OR_()
TAILRACE_API void tailrace_attr_bool(const char *key, bool value) TAILRACE_OR_()
TAILRACE_API void tailrace_attr_str(const char *key, const char *value) TAILRACE_OR_()
TAILRACE_API void tailrace_attr_add(tailrace_attr attr) TAILRACE_OR_()

/* ---- Trace context. Spans and marks inside a span that has a trace join that trace. ---- */

/* Makes the innermost open span a child of the header's. If the header is missing or malformed,
 * the span starts a new trace instead, and this returns false. */
TAILRACE_API bool tailrace_traceparent_set(const char *traceparent) TAILRACE_OR_(false)

/* Writes the header for a call made from the innermost open span, which starts a trace if it has
 * none. With no span open it writes "" and returns false. */
TAILRACE_API bool tailrace_traceparent_get(char out[TAILRACE_TRACEPARENT_SIZE])
    TAILRACE_OR_((out[0] = '\0', false))

/* ---- Spans that cross threads. One thread at a time may use a span. ---- */

/* It is a child of `traceparent` or, with NULL, of the innermost open span if that has a trace. */
TAILRACE_API tailrace_span tailrace_span_start(const char *category, const char *name,
                                               const char *traceparent) TAILRACE_OR_(0)
TAILRACE_API void tailrace_span_attr(tailrace_span span, tailrace_attr attr) TAILRACE_OR_()
TAILRACE_API bool tailrace_span_traceparent(tailrace_span span,
                                            char out[TAILRACE_TRACEPARENT_SIZE])
    TAILRACE_OR_((out[0] = '\0', false))
/* Using a span that has ended does nothing. */
TAILRACE_API void tailrace_span_end(tailrace_span span) TAILRACE_OR_()

/* ---- The thread and the process ---- */

/* Names the calling thread in its later events. By default it has the kernel's name for it. */
TAILRACE_API void tailrace_thread_name(const char *name) TAILRACE_OR_()

/* Optional. Applies `options`, which may be NULL, and creates the pool now instead of at the first
 * event. Call it before other threads record, and before a chroot or a sandbox. */
TAILRACE_API tailrace_status tailrace_init(const tailrace_options *options)
    TAILRACE_OR_(TAILRACE_OFF)

/* ---- What the macros are made of. Part of the ABI; not for direct use. ---- */

#ifdef TAILRACE_DISABLE

#pragma GCC diagnostic pop

/* The arguments still count as used, and still have to compile. */
#define TAILRACE_MARK(category, name) ((void)sizeof(category), (void)sizeof(name))
#define TAILRACE_SCOPE(category, name) TAILRACE_MARK(category, name)
#define TAILRACE_COUNTER(category, name, value) (TAILRACE_MARK(category, name), (void)(0 && ((void)((value) + 0), 0)))
#define TAILRACE_MARK_ATTRS(category, name, ...)                                                   \
    do {                                                                                           \
        if (0) {                                                                                   \
            const tailrace_attr tailrace_attrs_[] = {__VA_ARGS__};                                 \
            tailrace_mark_attrs(category, name, tailrace_attrs_, 0);                               \
        }                                                                                          \
    } while (0)

#else

/* One use of a macro. */
typedef struct tailrace_site {
    const char *gate; /* Nonzero there means off. The collector flips it. */
    const char *category;
    const char *name;
    uint64_t id; /* 0 until its first event. */
} tailrace_site;

/* clang-format on */

TAILRACE_API void tailrace_site_mark(tailrace_site *site);
TAILRACE_API void tailrace_site_mark_attrs(tailrace_site *site, const tailrace_attr *attrs,
                                           size_t count);
TAILRACE_API void tailrace_site_counter_int(tailrace_site *site, int64_t value);
TAILRACE_API void tailrace_site_counter_double(tailrace_site *site, double value);
/* Returns what tailrace_site_end() needs, or 0 after counting the span as hidden. */
TAILRACE_API uint32_t tailrace_site_begin(tailrace_site *site);
TAILRACE_API void tailrace_site_end(uint32_t token);

/* How many spans are open on this thread but not recorded. It keeps their attributes from landing
 * on an enclosing span. */
extern __thread uint32_t tailrace_hidden_spans
    __attribute__((visibility("default"), tls_model("initial-exec")));

static inline bool tailrace_site_is_on_(tailrace_site *site)
{
    const char *gate = __atomic_load_n(&site->gate, __ATOMIC_RELAXED);
    return __builtin_expect(__atomic_load_n(gate, __ATOMIC_RELAXED) == 0, 0);
}

typedef struct tailrace_scope_ {
    uint32_t token;
    uint32_t hidden; /* Restored rather than counted down, which would wait for the count up. */
} tailrace_scope_;

static inline tailrace_scope_ tailrace_scope_open_(tailrace_site *site)
{
    tailrace_scope_ scope = {0, tailrace_hidden_spans};
    if (tailrace_site_is_on_(site)) {
        scope.token = tailrace_site_begin(site);
    } else {
        tailrace_hidden_spans = scope.hidden + 1;
    }
    return scope;
}

static inline void tailrace_scope_close_(const tailrace_scope_ *scope)
{
    if (scope->token != 0) {
        tailrace_site_end(scope->token);
    } else {
        tailrace_hidden_spans = scope->hidden;
    }
}

#ifdef __cplusplus
/* C++ would accept a variable here, and keep its first value for ever. */
#define TAILRACE_SITE_(site, category, name)                                                       \
    static_assert(((category)[0] | (name)[0] | 1) != 0,                                            \
                  "use tailrace_begin() or tailrace_mark()");                                      \
    static tailrace_site site = {"", category, name, 0}
#else
#define TAILRACE_SITE_(site, category, name) static tailrace_site site = {"", category, name, 0}
#endif

/* GCC lets C jump past a scope's start and then ends it all the same, with whatever is on the
 * stack. It does refuse a jump past a variably modified type, which costs nothing to declare. */
/* clang-format off */
#if defined(__cplusplus) || defined(__clang__)
#define TAILRACE_NO_JUMP_(number)
#else
#define TAILRACE_NO_JUMP_(number)                                                                  \
    _Pragma("GCC diagnostic push")                                                                 \
    _Pragma("GCC diagnostic ignored \"-Wvla\"")                                                    \
    __extension__ typedef char (*tailrace_no_jump_past_scope_##number)[((void)0, 1)]               \
        __attribute__((unused));                                                                   \
    _Pragma("GCC diagnostic pop")
#endif
/* clang-format on */

/* The site's name has no number in it: in a C++ inline function the number differs from file to
 * file, and the linker would merge different sites that had come by the same one. */
#define TAILRACE_SCOPE_AS_(number, category, name)                                                 \
    TAILRACE_NO_JUMP_(number)                                                                      \
    const tailrace_scope_ tailrace_scope_##number                                                  \
        __attribute__((cleanup(tailrace_scope_close_), unused)) =                                  \
            tailrace_scope_open_(__extension__({                                                   \
                TAILRACE_SITE_(tailrace_here_, category, name);                                    \
                &tailrace_here_;                                                                   \
            }))
#define TAILRACE_SCOPE_NUMBERED_(number, category, name) TAILRACE_SCOPE_AS_(number, category, name)
#define TAILRACE_SCOPE(category, name) TAILRACE_SCOPE_NUMBERED_(__COUNTER__, category, name)

#define TAILRACE_IF_ON_(category, name, ...)                                                       \
    do {                                                                                           \
        TAILRACE_SITE_(tailrace_here_, category, name);                                            \
        if (tailrace_site_is_on_(&tailrace_here_)) {                                               \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

#define TAILRACE_MARK(category, name)                                                              \
    TAILRACE_IF_ON_(category, name, tailrace_site_mark(&tailrace_here_))

#define TAILRACE_MARK_ATTRS(category, name, ...)                                                   \
    TAILRACE_IF_ON_(category, name, const tailrace_attr tailrace_attrs_[] = {__VA_ARGS__};         \
                    tailrace_site_mark_attrs(&tailrace_here_, tailrace_attrs_,                     \
                                             sizeof tailrace_attrs_ / sizeof tailrace_attrs_[0]))

#define TAILRACE_COUNTER(category, name, value)                                                    \
    TAILRACE_IF_ON_(category, name,                                                                \
                    TAILRACE_BY_TYPE_(value, tailrace_site_counter, &tailrace_here_))

#endif

/* Calls FUNCTION_double or FUNCTION_int with the other arguments, then the value. Adding 0 turns a
 * C++ class, such as an atomic, into the number that it stands for. */
#define TAILRACE_BY_TYPE_(value, function, ...)                                                    \
    (__builtin_classify_type((value) + 0) == __builtin_classify_type(0.0)                          \
         ? function##_double(__VA_ARGS__, (double)(value))                                         \
         : function##_int(__VA_ARGS__, (int64_t)(value)))

#define tailrace_counter(category, name, value)                                                    \
    TAILRACE_BY_TYPE_(value, tailrace_counter, category, name)

#ifdef __cplusplus
}
#endif

#endif
