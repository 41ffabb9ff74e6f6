/* A process to attach to. It reads lines `VERB NUMBER [TEXT]`, and answers each with the CPU time
 * that it has used so far. With arguments, it runs them with perf events denied by seccomp. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function and its frame: no inlining, and no tail call. */
#define FRAME __attribute__((noinline, used))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static long number;
static char text[4096];

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static FRAME void spin(int64_t us)
{
    int64_t until = read_clock(CLOCK_THREAD_CPUTIME_ID) + us * 1000;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < until) {
        for (volatile int i = 0; i < 50000; i++) {
        }
    }
}

FRAME void heavy(int64_t ms)
{
    spin(ms * 700);
    KEEP_FRAME();
}

FRAME void light(int64_t ms)
{
    spin(ms * 301);
    KEEP_FRAME();
}

static void *split(void *unused)
{
    heavy(number);
    light(number);
    return unused;
}

static FRAME void *call_the_kernel(void *unused)
{
    static char buffer[1 << 16];
    prctl(PR_SET_NAME, "caller");
    int fd = open("/dev/zero", O_RDONLY);
    int64_t until = read_clock(CLOCK_THREAD_CPUTIME_ID) + number * 1000000;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < until && read(fd, buffer, sizeof buffer) > 0) {
    }
    close(fd);
    return unused;
}

static void *spin_briefly(void *unused)
{
    spin(300);
    return unused;
}

static void *park(void *unused)
{
    pause();
    return unused;
}

static pthread_t start(void *(*run)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL) != 0) {
        abort();
    }
    return thread;
}

static void do_split(void)
{
    split(NULL);
}

static void do_thread(void)
{
    pthread_join(start(split), NULL);
}

static void do_both(void)
{
    pthread_t caller = start(call_the_kernel);
    split(NULL);
    pthread_join(caller, NULL);
}

static void do_brief(void)
{
    for (long i = 0; i < number; i++) {
        pthread_join(start(spin_briefly), NULL);
    }
}

static void do_kernel(void)
{
    call_the_kernel(NULL);
}

static void do_forks(void)
{
    for (long i = 0; i < number; i++) {
        if (fork() == 0) {
            heavy(10);
            _exit(0);
        }
        wait(NULL);
    }
}

static void do_park(void)
{
    for (long i = 0; i < number; i++) {
        start(park);
    }
}

static void do_load(void)
{
    void *library = dlopen(text, RTLD_NOW);
    ((void (*)(int64_t))dlsym(library, "heavy"))(number);
    dlclose(library);
}

static FRAME void on_signal(int signal)
{
    (void)signal;
    heavy(number);
    KEEP_FRAME();
}

static FRAME void do_signal(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    KEEP_FRAME();
}

/* Its frame is larger than the copy of the stack. */
static FRAME void do_huge(void)
{
    volatile char room[200000];
    room[0] = 1;
    heavy(number * room[0]);
    KEEP_FRAME();
}

/* Code that has no file, and keeps a frame pointer around a call of its second argument. */
static FRAME void do_jit(void)
{
#if defined(__x86_64__)
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
    static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    ((void (*)(int64_t, void (*)(int64_t)))page)(number, heavy);
    KEEP_FRAME();
}

static void do_exec(void)
{
    execl(text, text, NULL);
}

static void do_hide(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

static void do_nap(void)
{
    for (long i = 0; i < number; i++) {
        spin(500);
        if (nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL) != 0) {
            abort();
        }
    }
}

static void *serve(void *unused);

/* The first thread ends, and another goes on. */
static void do_retire(void)
{
    start(serve);
    pthread_exit(NULL);
}

static void *serve(void *unused)
{
    static const struct {
        const char *verb;
        void (*run)(void);
    } verbs[] = {{"split", do_split}, {"thread", do_thread}, {"both", do_both},
                 {"brief", do_brief}, {"park", do_park},     {"load", do_load},
                 {"huge", do_huge},   {"signal", do_signal}, {"jit", do_jit},
                 {"exec", do_exec},   {"hide", do_hide},     {"retire", do_retire},
                 {"nap", do_nap},     {"kernel", do_kernel}, {"forks", do_forks}};
    char line[4096];
    char verb[16];
    while (printf("%lld\n", (long long)read_clock(CLOCK_PROCESS_CPUTIME_ID)) > 0 &&
           fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL &&
           sscanf(line, "%15s %ld %4095[^\n]", verb, &number, text) >= 2) {
        for (size_t i = 0; i < sizeof verbs / sizeof verbs[0]; i++) {
            if (strcmp(verb, verbs[i].verb) == 0) {
                verbs[i].run();
            }
        }
    }
    return unused;
}

static int run_without_perf_events(char **command)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
        execv(command[0], command);
    }
    return 99;
}

int main(int argc, char **argv)
{
    return argc > 1 ? run_without_perf_events(argv + 1) : serve(NULL) != NULL;
}
