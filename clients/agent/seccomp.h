/* Runs a seccomp filter, a classic BPF program, to learn what it would do to a system call. */
#ifndef CLIENTS_AGENT_SECCOMP_H
#define CLIENTS_AGENT_SECCOMP_H

#include <linux/filter.h>
#include <stdint.h>

struct seccomp_call {
    int number;
    uint64_t arguments[3];
};

enum seccomp_verdict {
    SECCOMP_ALLOWS,
    SECCOMP_REFUSES,  /* The call fails. */
    SECCOMP_PUNISHES, /* Anything else, or an instruction that is not known here. */
};

enum seccomp_verdict seccomp_judge(const struct sock_fprog *filter,
                                   const struct seccomp_call *call);

#endif
