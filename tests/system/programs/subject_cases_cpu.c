/* CPU time that is spent in known places. */
#include "tests/system/programs/subject.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <ucontext.h>

static void report_cpu_since(long start_ns)
{
    subject_report("cpu_ns", subject_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns);
}

NAMED static void seventy(long rounds)
{
    subject_spin(7 * rounds);
}

NAMED static void thirty(long rounds)
{
    subject_spin(3 * rounds);
}

NAMED static void first_100_ms(void)
{
    subject_burn_ms(100);
}

/* Milliseconds. */
SCENARIO(split)
{
    long start_ns = subject_cpu_ns();
    first_100_ms();
    /* Of uneven length, so as not to fall into step with the sampler. */
    for (unsigned turn = 0; subject_cpu_ns() < start_ns + numbers[0] * NS_PER_MS; turn++) {
        long rounds = 200000 + turn * 7919 % 200000;
        seventy(rounds);
        thirty(rounds);
    }
    report_cpu_since(start_ns);
}

NAMED static void read_zeros(int fd)
{
    static char buffer[1 << 20];
    REQUIRE(read(fd, buffer, sizeof buffer) == sizeof buffer);
}

NAMED static void compute(long rounds)
{
    subject_spin(rounds);
}

/* memset does this with one repeating instruction, which an interrupt leaves as a fault would. */
NAMED static void fill(long bytes)
{
    static char buffer[8 << 20];
    memset(buffer, 1, bytes);
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

static void work_between_system_calls(long milliseconds, void (*work)(long), long mean)
{
    long start_ns = subject_cpu_ns();
    long kernel_ns = 0;
    work(2 * mean); /* Its page faults are over before the calls begin. */
    int fd = open("/dev/zero", O_RDONLY);
    for (long now_ns = subject_cpu_ns(); now_ns < start_ns + milliseconds * NS_PER_MS;
         now_ns = subject_cpu_ns()) {
        for (int i = 0; i < 8; i++) {
            read_zeros(fd);
        }
        kernel_ns += subject_cpu_ns() - now_ns;
        work(mean * (now_ns % 199 + 1) / 100);
    }
    subject_report("kernel_ns", kernel_ns);
    report_cpu_since(start_ns);
}

/* Milliseconds, and the mean rounds of computing between system calls. */
SCENARIO(system_calls)
{
    work_between_system_calls(numbers[0], compute, numbers[1]);
}

/* Milliseconds, and the mean bytes, up to 4 MiB, that are filled between system calls. */
SCENARIO(long_fills)
{
    work_between_system_calls(numbers[0], fill, numbers[1]);
}

NAMED static void touch_pages(char *memory, size_t bytes, size_t bytes_at_once)
{
    for (size_t at = 0; at < bytes; at += MAX(bytes_at_once, 4096)) {
        memset(memory + at, 1, bytes_at_once);
    }
}

/* Milliseconds, and the bytes of each write: a power of two. */
SCENARIO(page_faults)
{
    size_t bytes = 256 << 20;
    long start_ns = subject_cpu_ns();
    long faults_ns = 0;
    for (long now_ns = start_ns; now_ns < start_ns + numbers[0] * NS_PER_MS;
         now_ns = subject_cpu_ns()) {
        char *memory =
            mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(memory != MAP_FAILED);
        touch_pages(memory, bytes, numbers[1]);
        faults_ns += subject_cpu_ns() - now_ns;
        munmap(memory, bytes);
    }
    subject_report("faults_ns", faults_ns);
    report_cpu_since(start_ns);
}

NAMED static void *in_posix_thread(void *unused)
{
    subject_burn_ms(100);
    return unused;
}

NAMED static int in_c11_thread(void *unused)
{
    subject_burn_ms(100);
    return unused != NULL;
}

NAMED static void *with_signals_blocked(void *unused)
{
    sigset_t mask;
    REQUIRE(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGURG));
    subject_burn_ms(100);
    pthread_exit(unused);
}

static int timer_done[2];

NAMED static void in_timer_thread(union sigval unused)
{
    (void)unused;
    void *block = malloc(1);
    subject_keep(block);
    free(block);
    subject_burn_ms(100);
    REQUIRE(write(timer_done[1], "", 1) == 1);
}

NAMED static void in_forked_child(void)
{
    subject_burn_ms(100);
    _exit(0);
}

NAMED static void in_bare_child(void)
{
    subject_burn_ms(100);
    _exit(0);
}

SCENARIO(every_thread)
{
    scenario_threads(1, in_posix_thread);
    thrd_t c11;
    REQUIRE(thrd_create(&c11, in_c11_thread, NULL) == thrd_success &&
            thrd_join(c11, NULL) == thrd_success);

    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = in_timer_thread};
    timer_t timer = NULL;
    char byte;
    REQUIRE(pipe(timer_done) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
    REQUIRE(read(timer_done[0], &byte, 1) == 1);

    sigset_t all;
    sigfillset(&all);
    REQUIRE(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    scenario_threads(1, with_signals_blocked);
    if (fork() == 0) {
        in_forked_child();
    }
    REQUIRE(wait(NULL) > 0);
    if (_Fork() == 0) {
        in_bare_child();
    }
    REQUIRE(wait(NULL) > 0);
}

static _Atomic long brief_ns;

NAMED static void *briefly(void *unused)
{
    long start_ns = subject_cpu_ns();
    subject_spin(300000);
    brief_ns += subject_cpu_ns() - start_ns;
    return unused;
}

/* How many. */
SCENARIO(short_threads)
{
    for (long i = 0; i < numbers[0]; i++) {
        scenario_threads(1, briefly);
    }
    subject_report("cpu_ns", brief_ns);
}

static volatile sig_atomic_t is_handled;

NAMED static void in_handler(int number)
{
    subject_burn_ms(50);
    is_handled = number;
}

NAMED static void under_handler(void)
{
    REQUIRE(signal(SIGALRM, in_handler) != SIG_ERR);
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL) == 0);
    while (!is_handled) {
    }
}

NAMED static void in_realigned_frame(long size)
{
    _Alignas(64) char aligned[64];
    char grown[size];
    subject_keep(aligned);
    subject_keep(grown);
    subject_burn_ms(50);
}

NAMED static void in_coroutine(void)
{
    subject_burn_ms(50);
}

NAMED static void recurse(long depth)
{
    if (depth > 0) {
        recurse(depth - 1);
    } else {
        subject_burn_ms(50);
    }
    subject_keep(&depth);
}

NAMED static void in_vdso(void)
{
    for (long end_ns = subject_cpu_ns() + 50 * NS_PER_MS; subject_cpu_ns() < end_ns;) {
        for (int i = 0; i < 10000; i++) {
            subject_wall_ns();
        }
    }
}

/* The depth of a recursion. */
SCENARIO(odd_stacks)
{
    under_handler();
    in_realigned_frame(100);
    in_vdso();
    recurse(numbers[0]);
    /* Too small for a signal's frame, and with nothing mapped on either side. */
    char *memory = mmap(NULL, 3 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(memory + 4096, 4096, PROT_READ | PROT_WRITE) == 0);
    ucontext_t outer;
    ucontext_t inner;
    REQUIRE(getcontext(&inner) == 0);
    inner.uc_stack = (stack_t){.ss_sp = memory + 4096, .ss_size = 1024};
    inner.uc_link = &outer;
    makecontext(&inner, in_coroutine, 0);
    REQUIRE(swapcontext(&outer, &inner) == 0);
}

NAMED static void before_spans(void)
{
    subject_burn_ms(50);
}

NAMED static void in_outer_span(void)
{
    subject_burn_ms(50);
}

NAMED static void in_inner_span(void)
{
    subject_burn_ms(50);
}

NAMED static void after_spans(void)
{
    subject_burn_ms(50);
}

/* 1 to give the SDK a service, 2 a pool size too. */
SCENARIO(in_spans)
{
    tailrace_options options = {
        .size = sizeof options, .service = "named", .pool_bytes = numbers[0] == 2 ? 1 << 20 : 0};
    REQUIRE(numbers[0] == 0 || tailrace_init(&options) == TAILRACE_OK);
    before_spans();
    {
        TAILRACE_SCOPE("test", "outer");
        tailrace_traceparent_set("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
        in_outer_span();
        tailrace_begin("test", "inner");
        in_inner_span();
        /* The child has neither the spans nor the memory in which they were. */
        if (fork() == 0) {
            in_forked_child();
        }
        REQUIRE(wait(NULL) > 0);
        tailrace_end();
    }
    after_spans();
}
