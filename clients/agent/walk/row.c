#include "clients/agent/walk/row.h"

#include "clients/agent/walk/machine.h"

enum instruction {
    CFA_NOP = 0x00,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_2 = 0x03,
    CFA_ADVANCE_4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER = 0x0a,
    CFA_RECALL = 0x0b,
    CFA_FRAME = 0x0c,
    CFA_FRAME_REGISTER = 0x0d,
    CFA_FRAME_OFFSET = 0x0e,
    CFA_FRAME_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_SIGNED = 0x11,
    CFA_FRAME_SIGNED = 0x12,
    CFA_FRAME_OFFSET_SIGNED = 0x13,
    CFA_VALUE_OFFSET = 0x14,
    CFA_VALUE_OFFSET_SIGNED = 0x15,
    CFA_VALUE_EXPRESSION = 0x16,
    CFA_TOGGLE_SIGNING = 0x2d,
    CFA_ARGUMENTS_SIZE = 0x2e,
    /* These have an operand in their low six bits. */
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND = 0x3f,
};

enum {
    REMEMBERED_MAX = 3
};

struct table {
    const struct eh_function *function;
    uintptr_t location;
    struct row *row;
    struct rule initial[ROW_COLUMNS];
    struct row remembered[REMEMBERED_MAX];
    unsigned remembered_count;
};

/* ROW_COLUMNS for a register that is not followed. */
static enum row_column column_of(uint64_t number)
{
    switch (number) {
    case MACHINE_RETURN:
        return ROW_RETURN;
    case MACHINE_FP:
        return ROW_FP;
    case MACHINE_SPARE:
        return ROW_SPARE;
    default:
        return ROW_COLUMNS;
    }
}

static struct rule expression_rule(enum rule_kind kind, struct bytes *code)
{
    struct bytes block = bytes_block(code);
    return (struct rule){.kind = kind, .offset = block.end - block.at, .expression = block.at};
}

static struct rule offset_rule(enum rule_kind kind, const struct table *table, struct bytes *code,
                               bool is_signed)
{
    return (struct rule){.kind = kind,
                         .offset = bytes_leb(code, is_signed) * table->function->data_factor};
}

/* The instructions that are about the register `number`. Fails on any other. */
static bool change_column(struct table *table, unsigned instruction, uint64_t number,
                          struct bytes *code)
{
    enum row_column column = column_of(number);
    struct rule rule = {.kind = RULE_SAME};
    switch (instruction) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_SIGNED:
        rule = offset_rule(RULE_AT_OFFSET, table, code, instruction == CFA_OFFSET_SIGNED);
        break;
    case CFA_VALUE_OFFSET:
    case CFA_VALUE_OFFSET_SIGNED:
        rule = offset_rule(RULE_IS_OFFSET, table, code, instruction == CFA_VALUE_OFFSET_SIGNED);
        break;
    case CFA_RESTORE_EXTENDED:
        rule = table->initial[column % ROW_COLUMNS];
        break;
    case CFA_UNDEFINED:
        rule.kind = RULE_UNDEFINED;
        break;
    case CFA_SAME_VALUE:
        break;
    case CFA_REGISTER:
        rule = (struct rule){.kind = RULE_IS_REGISTER, .number = bytes_uleb(code)};
        break;
    case CFA_EXPRESSION:
        rule = expression_rule(RULE_AT_EXPRESSION, code);
        break;
    case CFA_VALUE_EXPRESSION:
        rule = expression_rule(RULE_IS_EXPRESSION, code);
        break;
    default:
        return false;
    }
    if (column != ROW_COLUMNS) {
        table->row->columns[column] = rule;
    }
    return true;
}

static void change_frame(struct table *table, unsigned instruction, struct bytes *code)
{
    struct rule *frame = &table->row->frame;
    if (instruction == CFA_FRAME || instruction == CFA_FRAME_SIGNED ||
        instruction == CFA_FRAME_REGISTER) {
        frame->kind = RULE_IS_REGISTER;
        frame->number = bytes_uleb(code);
    }
    if (instruction == CFA_FRAME || instruction == CFA_FRAME_OFFSET) {
        frame->offset = (int32_t)bytes_uleb(code);
    } else if (instruction != CFA_FRAME_REGISTER) {
        frame->offset = offset_rule(RULE_IS_OFFSET, table, code, true).offset;
    }
}

static bool run_long_instruction(struct table *table, unsigned instruction, struct bytes *code)
{
    switch (instruction) {
    case CFA_NOP:
    case CFA_TOGGLE_SIGNING:
        return true;
    case CFA_ARGUMENTS_SIZE:
        bytes_uleb(code);
        return true;
    case CFA_ADVANCE_1:
    case CFA_ADVANCE_2:
    case CFA_ADVANCE_4:
        table->location += bytes_unsigned(code, 1U << (instruction - CFA_ADVANCE_1)) *
                           table->function->code_factor;
        return true;
    case CFA_REMEMBER:
        if (table->remembered_count == REMEMBERED_MAX) {
            return false;
        }
        table->remembered[table->remembered_count++] = *table->row;
        return true;
    case CFA_RECALL:
        if (table->remembered_count == 0) {
            return false;
        }
        *table->row = table->remembered[--table->remembered_count];
        return true;
    case CFA_FRAME:
    case CFA_FRAME_SIGNED:
    case CFA_FRAME_REGISTER:
    case CFA_FRAME_OFFSET:
    case CFA_FRAME_OFFSET_SIGNED:
        change_frame(table, instruction, code);
        return true;
    case CFA_FRAME_EXPRESSION:
        table->row->frame = expression_rule(RULE_IS_EXPRESSION, code);
        return true;
    default:
        return change_column(table, instruction, bytes_uleb(code), code);
    }
}

static bool run(struct table *table, struct bytes code, uintptr_t pc)
{
    bool is_sound = true;
    while (is_sound && code.at < code.end && table->location <= pc) {
        unsigned instruction = bytes_unsigned(&code, 1);
        unsigned operand = instruction & CFA_OPERAND;
        switch (instruction - operand) {
        case CFA_ADVANCE:
            table->location += operand * table->function->code_factor;
            break;
        case CFA_OFFSET:
            change_column(table, CFA_OFFSET_EXTENDED, operand, &code);
            break;
        case CFA_RESTORE:
            change_column(table, CFA_RESTORE_EXTENDED, operand, &code);
            break;
        default:
            is_sound = run_long_instruction(table, instruction, &code);
        }
    }
    return is_sound && code.at <= code.end;
}

bool row_find(const struct eh_function *function, uintptr_t pc, struct row *row)
{
    *row = (struct row){.frame.kind = RULE_UNDEFINED, .is_signal_frame = function->is_signal_frame};
    struct table table = {.function = function, .location = function->start, .row = row};
    if (!run(&table, function->common, pc)) {
        return false;
    }
    memcpy(table.initial, row->columns, sizeof table.initial);
    return run(&table, function->own, pc);
}

/* From the lowest bit: a column each, the frame's register, its offset, and a 1. A column is how
 * many words below the frame's address the register was saved. */
enum {
    COLUMN_BITS = 10,
    COLUMN_SAME = 0,
    COLUMN_UNDEFINED = (1 << COLUMN_BITS) - 1,
    REGISTER_AT = ROW_COLUMNS * COLUMN_BITS,
    OFFSET_AT = REGISTER_AT + 5,
    OFFSET_MAX = (1 << (63 - OFFSET_AT)) - 1,
};

uint64_t row_pack(const struct row *row)
{
    const struct rule *frame = &row->frame;
    if (row->is_signal_frame || frame->kind != RULE_IS_REGISTER ||
        frame->number >= MACHINE_REGISTERS || (uint32_t)frame->offset > OFFSET_MAX) {
        return 0;
    }
    uint64_t bits = UINT64_C(1) << 63 | (uint64_t)frame->offset << OFFSET_AT |
                    (uint64_t)frame->number << REGISTER_AT;
    for (int column = 0; column < ROW_COLUMNS; column++) {
        const struct rule *rule = &row->columns[column];
        int64_t words = -(int64_t)rule->offset / 8;
        if (rule->kind == RULE_SAME || rule->kind == RULE_UNDEFINED) {
            words = rule->kind == RULE_SAME ? COLUMN_SAME : COLUMN_UNDEFINED;
        } else if (rule->kind != RULE_AT_OFFSET || rule->offset % 8 != 0 || words <= COLUMN_SAME ||
                   words >= COLUMN_UNDEFINED) {
            return 0;
        }
        bits |= (uint64_t)words << column * COLUMN_BITS;
    }
    return bits;
}

void row_unpack(uint64_t bits, struct row *row)
{
    row->is_signal_frame = false;
    row->frame = (struct rule){.kind = RULE_IS_REGISTER,
                               .number = bits >> REGISTER_AT & 31,
                               .offset = bits >> OFFSET_AT & OFFSET_MAX};
    for (int column = 0; column < ROW_COLUMNS; column++) {
        int32_t words = bits >> column * COLUMN_BITS & COLUMN_UNDEFINED;
        enum rule_kind kind = words == COLUMN_UNDEFINED ? RULE_UNDEFINED : RULE_AT_OFFSET;
        row->columns[column] =
            (struct rule){.kind = words == COLUMN_SAME ? RULE_SAME : kind, .offset = -8 * words};
    }
}
