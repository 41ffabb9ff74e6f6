#include "clients/agent/profilers/page_fault.h"

#include "clients/agent/walk/frame.h"

#include <sys/resource.h>

#if defined(__x86_64__)

enum {
    /* Set if an instruction is to run again: it met a fault, or it repeats and was interrupted. */
    RESUME_FLAG = 1 << 16,
    PREFIXES_MAX = 7,
};

static bool is_prefix(unsigned char byte)
{
    bool is_repeat = byte == 0xf2 || byte == 0xf3;
    bool is_size = byte == 0x66 || byte == 0x67 || (byte & 0xf0) == 0x40;
    return is_repeat || is_size;
}

/* movs and cmps, or stos, lods and scas: those that can repeat. */
static bool is_string_instruction(const unsigned char *code)
{
    int at = 0;
    while (at < PREFIXES_MAX && is_prefix(code[at])) {
        at++;
    }
    return (code[at] >= 0xa4 && code[at] <= 0xa7) || (code[at] >= 0xaa && code[at] <= 0xaf);
}

static bool has_new_faults(void)
{
    static __thread long seen;
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_THREAD, &usage);
    long before = seen;
    seen = usage.ru_minflt + usage.ru_majflt;
    return seen != before;
}

bool page_fault_is_ending(const ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    /* Code may be mapped for running only. */
    if ((registers[REG_EFL] & RESUME_FLAG) == 0 || !frame_can_read(registers[REG_RIP])) {
        return false;
    }
    if (!is_string_instruction((const unsigned char *)registers[REG_RIP])) {
        return true;
    }
    /* A fault stops memset or memcpy as it comes to a new page, and an interrupt anywhere. */
    return registers[REG_RDI] % MACHINE_PAGE_BYTES == 0 && has_new_faults();
}

#else

bool page_fault_is_ending(const ucontext_t *context)
{
    (void)context;
    return false;
}

#endif
