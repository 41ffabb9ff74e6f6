/* A row of DWARF's call frame table (DWARF 5, section 6.4): how, at one instruction, to find the
 * caller's frame. It follows only the registers from which compilers go on to further frames. */
#ifndef CLIENTS_AGENT_WALK_ROW_H
#define CLIENTS_AGENT_WALK_ROW_H

#include "clients/agent/walk/eh_frame.h"

enum rule_kind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET, /* From the frame's address. */
    RULE_IS_OFFSET,
    RULE_IS_REGISTER, /* Plus the offset. */
    RULE_AT_EXPRESSION,
    RULE_IS_EXPRESSION,
};

struct rule {
    uint8_t kind;
    uint8_t number; /* Of a register. */
    int32_t offset; /* For an expression, its size. */
    const unsigned char *expression;
};

enum row_column {
    ROW_RETURN,
    ROW_FP,
    ROW_SPARE,
    ROW_COLUMNS,
};

struct row {
    struct rule frame; /* The frame's address is the caller's stack pointer. */
    struct rule columns[ROW_COLUMNS];
    bool is_signal_frame;
};

bool row_find(const struct eh_function *function, uintptr_t pc, struct row *row);

/* Nearly every row fits in 64 bits. 0 if this one does not. */
uint64_t row_pack(const struct row *row);
void row_unpack(uint64_t bits, struct row *row);

#endif
