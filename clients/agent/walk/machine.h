/* What a stack walk needs to know of the processor. Registers have their DWARF numbers. */
#ifndef CLIENTS_AGENT_WALK_MACHINE_H
#define CLIENTS_AGENT_WALK_MACHINE_H

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

enum {
#if defined(__x86_64__)
    MACHINE_SPARE = 3, /* rbx, in which the loader's trampolines keep their frame. */
    MACHINE_FP = 6,
    MACHINE_SP = 7,
    MACHINE_RETURN = 16,
    MACHINE_REGISTERS = 17,
    MACHINE_CALL_PUSHES_BYTES = 8,
#else
    MACHINE_SPARE = 19,
    MACHINE_FP = 29,
    MACHINE_RETURN = 30,
    MACHINE_SP = 31,
    MACHINE_REGISTERS = 32,
    MACHINE_CALL_PUSHES_BYTES = 0,
#endif
    MACHINE_PAGE_BYTES = 4096, /* The least. */
};

struct registers {
    uintptr_t pc;
    uint32_t known; /* A bit for each of the values. */
    uintptr_t values[MACHINE_REGISTERS];
};

#if defined(__x86_64__)

static inline void machine_read_context(const ucontext_t *context, struct registers *registers)
{
    static const unsigned char places[MACHINE_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int number = 0; number < MACHINE_REGISTERS; number++) {
        registers->values[number] = context->uc_mcontext.gregs[places[number]];
    }
    registers->pc = context->uc_mcontext.gregs[REG_RIP];
    registers->known = (1U << MACHINE_RETURN) - 1;
}

__attribute__((always_inline)) static inline void machine_read_own(struct registers *registers)
{
    __asm__ volatile("mov %%rsp, %1; mov %%rbp, %2; mov %%rbx, %3; lea 0(%%rip), %0"
                     : "=a"(registers->pc), "=m"(registers->values[MACHINE_SP]),
                       "=m"(registers->values[MACHINE_FP]), "=m"(registers->values[MACHINE_SPARE]));
    registers->known = 1U << MACHINE_SP | 1U << MACHINE_FP | 1U << MACHINE_SPARE;
}

/* `syscall` leaves its return address in rcx. */
static inline bool machine_is_leaving_system_call(const ucontext_t *context)
{
    return context->uc_mcontext.gregs[REG_RCX] == context->uc_mcontext.gregs[REG_RIP];
}

static inline uintptr_t machine_code_address(uintptr_t saved)
{
    return saved;
}

/* Near enough for a threshold: the counter runs at 1 to 5 GHz. */
static inline uint64_t machine_rough_ticks_per_ms(void)
{
    return 2000000;
}

#else

static inline void machine_read_context(const ucontext_t *context, struct registers *registers)
{
    for (int number = 0; number < MACHINE_SP; number++) {
        registers->values[number] = context->uc_mcontext.regs[number];
    }
    registers->values[MACHINE_SP] = context->uc_mcontext.sp;
    registers->pc = context->uc_mcontext.pc;
    registers->known = UINT32_MAX;
}

__attribute__((always_inline)) static inline void machine_read_own(struct registers *registers)
{
    __asm__ volatile("mov %0, sp; str %0, %1; str x29, %2; str x30, %3; adr %0, ."
                     : "=&r"(registers->pc), "=m"(registers->values[MACHINE_SP]),
                       "=m"(registers->values[MACHINE_FP]),
                       "=m"(registers->values[MACHINE_RETURN]));
    registers->known = 1U << MACHINE_SP | 1U << MACHINE_FP | 1U << MACHINE_RETURN;
}

static inline bool machine_is_leaving_system_call(const ucontext_t *context)
{
    const uint32_t svc = 0xd4000001;
    uintptr_t pc = context->uc_mcontext.pc;
    return pc % MACHINE_PAGE_BYTES != 0 && ((const uint32_t *)pc)[-1] == svc;
}

/* Without the bits of pointer authentication. */
static inline uintptr_t machine_code_address(uintptr_t saved)
{
    return saved & ((UINT64_C(1) << 48) - 1);
}

static inline uint64_t machine_rough_ticks_per_ms(void)
{
    uint64_t hertz;
    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return hertz / 1000;
}

#endif

#endif
