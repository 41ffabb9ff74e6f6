/* Burns CPU in known functions. Usage: MILLISECONDS [LIBRARY]. It says "ready", and begins after a
 * line or the end of its input. With a library, it loads that only then, and burns in its copy of
 * burn_outer(). */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((always_inline)) static inline void burn_inlined(void)
{
    for (int i = 0; i < 100000; i++) {
        sink += i; /* The hot line. */
    }
}

__attribute__((noinline)) void burn_outer(long milliseconds)
{
    clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    while (clock() < end) {
        burn_inlined(); /* The call. */
    }
}

int main(int argc, char **argv)
{
    (void)puts("ready");
    (void)fflush(stdout);
    (void)getchar();
    void (*burn)(long) = burn_outer;
    if (argc > 2) {
        burn = (void (*)(long))dlsym(dlopen(argv[2], RTLD_NOW), "burn_outer");
    }
    burn(strtol(argv[1], NULL, 10));
    return 0;
}
