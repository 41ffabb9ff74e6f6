#include "clients/agent/seccomp.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <string.h>

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

static enum seccomp_verdict verdict_of(uint32_t result)
{
    switch (result & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
        return SECCOMP_ALLOWS;
    case SECCOMP_RET_ERRNO:
        return SECCOMP_REFUSES;
    default:
        return SECCOMP_PUNISHES;
    }
}

enum seccomp_verdict seccomp_judge(const struct sock_fprog *filter, const struct seccomp_call *call)
{
    struct seccomp_data data = {.nr = call->number, .arch = OWN_ARCHITECTURE};
    memcpy(data.args, call->arguments, sizeof call->arguments);
    uint32_t value = 0;
    for (size_t at = 0; filter->filter != NULL && at < filter->len; at++) {
        const struct sock_filter *step = &filter->filter[at];
        switch (step->code) {
        case BPF_LD | BPF_W | BPF_ABS:
            memcpy(&value, (const char *)&data + (step->k & ~3U) % sizeof data, sizeof value);
            break;
        case BPF_ALU | BPF_AND:
            value &= step->k;
            break;
        case BPF_JMP:
            at += step->k;
            break;
        case BPF_JMP | BPF_JEQ:
            at += value == step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGT:
            at += value > step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGE:
            at += value >= step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JSET:
            at += (value & step->k) != 0 ? step->jt : step->jf;
            break;
        case BPF_RET:
            return verdict_of(step->k);
        default:
            return SECCOMP_PUNISHES;
        }
    }
    return SECCOMP_PUNISHES;
}
