#include "clients/agent/walk/frame.h"

#include "clients/agent/guard.h"
#include "clients/agent/walk/expression.h"

void frame_begin(struct frame *frame)
{
    uintptr_t sp = frame->registers.values[MACHINE_SP];
    struct stack_range stack = thread_stack();
    /* A coroutine's stack, or a signal's, has no known end. */
    bool is_known = sp >= stack.low && sp < stack.high;
    frame->stack = (struct stack_range){sp, is_known ? stack.high : sp};
    frame->probed_page = 0;
}

/* rt_sigprocmask reads its mask before it looks at `how`, and no sandbox forbids it. */
bool frame_can_read(uintptr_t address)
{
    return guard_set_mask(-1, (const void *)address, NULL) != 0 && errno == EINVAL;
}

bool frame_read(struct frame *frame, uintptr_t address, uintptr_t *word)
{
    uintptr_t page = address - address % MACHINE_PAGE_BYTES;
    if (address % sizeof *word != 0 || page == 0) {
        return false;
    }
    bool is_on_stack = address >= frame->stack.low && address < frame->stack.high;
    if (!is_on_stack && page != frame->probed_page) {
        if (!frame_can_read(address)) {
            return false;
        }
        frame->probed_page = page;
    }
    *word = *(const uintptr_t *)address;
    return true;
}

/* `base` is the frame's address, and `number` the register that the rule is about. */
static inline bool apply(struct frame *frame, const struct rule *rule, uintptr_t base,
                         unsigned number, uintptr_t *value)
{
    switch (rule->kind) {
    case RULE_SAME:
        return frame_register(frame, number, value);
    case RULE_AT_OFFSET:
        return frame_read(frame, base + rule->offset, value);
    case RULE_IS_OFFSET:
        *value = base + rule->offset;
        return true;
    case RULE_IS_REGISTER:
        if (!frame_register(frame, rule->number, value)) {
            return false;
        }
        *value += rule->offset;
        return true;
    case RULE_AT_EXPRESSION:
        return expression_evaluate(frame, rule, base, value) && frame_read(frame, *value, value);
    case RULE_IS_EXPRESSION:
        return expression_evaluate(frame, rule, base, value);
    default:
        return false;
    }
}

bool frame_step(struct frame *frame, const struct row *row)
{
    struct registers *registers = &frame->registers;
    uintptr_t base;
    uintptr_t return_address;
    if (!apply(frame, &row->frame, 0, MACHINE_SP, &base) ||
        !apply(frame, &row->columns[ROW_RETURN], base, MACHINE_RETURN, &return_address)) {
        return false;
    }
    uintptr_t fp = 0;
    uintptr_t spare = 0;
    bool has_fp = apply(frame, &row->columns[ROW_FP], base, MACHINE_FP, &fp);
    bool has_spare = apply(frame, &row->columns[ROW_SPARE], base, MACHINE_SPARE, &spare);
    registers->pc = machine_code_address(return_address);
    registers->values[MACHINE_SP] = base;
    registers->values[MACHINE_FP] = fp;
    registers->values[MACHINE_SPARE] = spare;
    registers->known =
        1U << MACHINE_SP | (uint32_t)has_fp << MACHINE_FP | (uint32_t)has_spare << MACHINE_SPARE;
    return true;
}
