/* A thread's registers and the copy of its stack, as a walk sees them. Registers have their DWARF
 * numbers. */
#ifndef COLLECTOR_ATTACH_MACHINE_H
#define COLLECTOR_ATTACH_MACHINE_H

#include <asm/perf_regs.h>
#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
enum {
    MACHINE_ELF = EM_X86_64,
    MACHINE_FRAME_POINTER = 6,
    MACHINE_STACK_POINTER = 7,
    MACHINE_RETURN = 16,
    MACHINE_PC = 16,
    MACHINE_CALL_BYTES = 8, /* What a call pushes. */
};
/* The kernel refuses the segment registers, which lie between these two runs. */
#define MACHINE_PERF_MASK (UINT64_C(0x1ff) << PERF_REG_X86_AX | UINT64_C(0xff) << PERF_REG_X86_R8)
#else
enum {
    MACHINE_ELF = EM_AARCH64,
    MACHINE_FRAME_POINTER = 29,
    MACHINE_RETURN = 30,
    MACHINE_STACK_POINTER = 31,
    MACHINE_PC = 32,
    MACHINE_CALL_BYTES = 0,
};
#define MACHINE_PERF_MASK ((UINT64_C(1) << (PERF_REG_ARM64_PC + 1)) - 1)
#endif

enum {
    MACHINE_REGISTERS = MACHINE_PC + 1
};

struct machine {
    uint64_t registers[MACHINE_REGISTERS];
    uint64_t stack_at; /* The address of the first byte that was copied. */
    const unsigned char *stack;
    size_t stack_bytes;
};

/* The DWARF number of the register at that place in a sample. */
static inline int machine_register_of_perf(int index)
{
#if defined(__x86_64__)
    /* ax, bx, cx, dx, si, di, bp, sp, ip, r8 to r15 */
    static const int numbers[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[index];
#else
    return index;
#endif
}

/* Takes off the signature that aarch64 may put on a return address. */
static inline uint64_t machine_code_address(uint64_t address)
{
    return MACHINE_ELF == EM_AARCH64 ? address & ((UINT64_C(1) << 48) - 1) : address;
}

/* False, with `*word` unchanged, outside the copy. */
static inline bool machine_read(const struct machine *machine, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - machine->stack_at;
    if (offset >= machine->stack_bytes || machine->stack_bytes - offset < sizeof *word) {
        return false;
    }
    memcpy(word, machine->stack + offset, sizeof *word);
    return true;
}

#endif
