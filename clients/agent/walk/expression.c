#include "clients/agent/walk/expression.h"

enum operation {
    OP_READ = 0x06,
    OP_CONSTANT_FIRST = 0x08, /* Of 1, 2, 4 and 8 bytes, each unsigned and then signed. */
    OP_CONSTANT_LAST = 0x0f,
    OP_ULEB = 0x10,
    OP_SLEB = 0x11,
    OP_DROP = 0x13,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_TIMES = 0x1e,
    OP_PLUS = 0x22,
    OP_PLUS_ULEB = 0x23,
    OP_SHIFT_LEFT = 0x24,
    OP_AT_LEAST = 0x2a,
    OP_LITERAL_FIRST = 0x30,
    OP_LITERAL_LAST = 0x4f,
    OP_REGISTER_FIRST = 0x70,
    OP_REGISTER_LAST = 0x8f,
};

enum {
    DEPTH_MAX = 8
};

struct operands {
    uintptr_t values[DEPTH_MAX];
    unsigned count;
};

static bool push(struct operands *operands, uintptr_t value)
{
    if (operands->count == DEPTH_MAX) {
        return false;
    }
    operands->values[operands->count++] = value;
    return true;
}

static bool pop(struct operands *operands, uintptr_t *value)
{
    if (operands->count == 0) {
        return false;
    }
    *value = operands->values[--operands->count];
    return true;
}

static bool combine(unsigned operation, struct operands *operands)
{
    uintptr_t left;
    uintptr_t right;
    if (!pop(operands, &right) || !pop(operands, &left)) {
        return false;
    }
    switch (operation) {
    case OP_AND:
        return push(operands, left & right);
    case OP_MINUS:
        return push(operands, left - right);
    case OP_TIMES:
        return push(operands, left * right);
    case OP_PLUS:
        return push(operands, left + right);
    case OP_SHIFT_LEFT:
        return push(operands, left << right % 64);
    case OP_AT_LEAST:
        return push(operands, (intptr_t)left >= (intptr_t)right);
    default:
        return false;
    }
}

static bool push_register(const struct frame *frame, unsigned number, int64_t offset,
                          struct operands *operands)
{
    /* On x86-64 a PLT reads the program counter under this number. */
    uintptr_t value = frame->registers.pc;
    bool is_pc = MACHINE_CALL_PUSHES_BYTES != 0 && number == MACHINE_RETURN;
    return (is_pc || frame_register(frame, number, &value)) && push(operands, value + offset);
}

static bool run(struct frame *frame, unsigned operation, struct bytes *code,
                struct operands *operands)
{
    if (operation >= OP_REGISTER_FIRST && operation <= OP_REGISTER_LAST) {
        return push_register(frame, operation - OP_REGISTER_FIRST, bytes_sleb(code), operands);
    }
    if (operation >= OP_LITERAL_FIRST && operation <= OP_LITERAL_LAST) {
        return push(operands, operation - OP_LITERAL_FIRST);
    }
    if (operation >= OP_CONSTANT_FIRST && operation <= OP_CONSTANT_LAST) {
        size_t size = 1U << (operation - OP_CONSTANT_FIRST) / 2;
        return push(operands, operation % 2 == 0 ? bytes_unsigned(code, size)
                                                 : (uint64_t)bytes_signed(code, size));
    }
    uintptr_t value;
    switch (operation) {
    case OP_ULEB:
    case OP_SLEB:
        return push(operands, bytes_leb(code, operation == OP_SLEB));
    case OP_READ:
        return pop(operands, &value) && frame_read(frame, value, &value) && push(operands, value);
    case OP_DROP:
        return pop(operands, &value);
    case OP_PLUS_ULEB:
        return pop(operands, &value) && push(operands, value + bytes_uleb(code));
    default:
        return combine(operation, operands);
    }
}

bool expression_evaluate(struct frame *frame, const struct rule *rule, uintptr_t first,
                         uintptr_t *result)
{
    struct operands operands = {{first}, 1};
    struct bytes code = {rule->expression, rule->expression + rule->offset};
    while (code.at < code.end) {
        if (!run(frame, bytes_unsigned(&code, 1), &code, &operands)) {
            return false;
        }
    }
    return pop(&operands, result);
}
