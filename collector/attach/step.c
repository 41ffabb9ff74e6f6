/* libdw takes microseconds to find an address's rules, so they are copied into one short program
 * that can be kept. It has no jumps, and so ends whatever the file says. */
#include "collector/attach/step.h"

#include <dwarf.h>
#include <glib.h>
#include <stdlib.h>

enum {
    OPERATIONS_MAX = 128,
    DEPTH_MAX = 8,
    RESULT_CFA = MACHINE_REGISTERS,
};

struct draft {
    uint32_t count;
    struct step_operation operations[OPERATIONS_MAX];
};

struct step *step_new(enum step_kind kind, uint32_t frame_bytes)
{
    struct step *step = g_new0(struct step, 1);
    step->kind = kind;
    step->frame_bytes = frame_bytes;
    return step;
}

struct step *step_from_go(const struct go_table *table, uint64_t address)
{
    static const enum step_kind kinds[] = {[GO_FRAME_SIZED] = STEP_GO,
                                           [GO_FRAME_OUTERMOST] = STEP_OUTERMOST,
                                           [GO_FRAME_SWITCHING] = STEP_GO_SWITCH};
    uint32_t bytes = 0;
    enum go_frame_kind kind = go_table_frame(table, address, &bytes);
    return kind == GO_FRAME_UNKNOWN ? NULL : step_new(kinds[kind], bytes);
}

static struct step_operation register_plus(uint64_t number, uint64_t offset)
{
    return (struct step_operation){.code = number < MACHINE_REGISTERS ? DW_OP_bregx : DW_OP_nop,
                                   .source = (uint8_t)number,
                                   .operand = (int64_t)offset};
}

/* Gives each meaning one spelling. DW_OP_nop stands for what cannot be done. */
static struct step_operation translate(const Dwarf_Op *op)
{
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
        return (struct step_operation){.code = DW_OP_consts, .operand = op->atom - DW_OP_lit0};
    }
    if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
        return (struct step_operation){.code = DW_OP_consts, .operand = (int64_t)op->number};
    }
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
        return register_plus(op->atom - DW_OP_breg0, op->number);
    }
    if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx) {
        return register_plus(op->number, op->atom == DW_OP_bregx ? op->number2 : 0);
    }
    bool ends_recipe = op->atom == DW_OP_stack_value || op->atom == DW_OP_piece;
    return (struct step_operation){.code = ends_recipe ? DW_OP_nop : op->atom,
                                   .operand = (int64_t)op->number};
}

static bool add_recipe(struct draft *draft, const Dwarf_Op *ops, size_t count, int result)
{
    bool has_ending = ops[count - 1].atom == DW_OP_stack_value;
    bool is_value = has_ending || result == RESULT_CFA || ops[count - 1].atom == DW_OP_regx;
    if (count >= OPERATIONS_MAX - draft->count) {
        return false;
    }
    for (size_t i = 0; i < count - has_ending; i++) {
        draft->operations[draft->count++] = translate(&ops[i]);
    }
    draft->operations[draft->count++] = (struct step_operation){
        .code = is_value ? DW_OP_stack_value : DW_OP_piece, .result = (uint8_t)result};
    return true;
}

static enum step_kind add_recipes(struct draft *draft, Dwarf_Frame *frame, int return_column)
{
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0 ||
        !add_recipe(draft, ops, count, RESULT_CFA)) {
        return STEP_UNKNOWN;
    }
    for (int number = 0; number < MACHINE_REGISTERS; number++) {
        Dwarf_Op room[3];
        if (dwarf_frame_register(frame, number, room, &ops, &count) != 0) {
            return STEP_UNKNOWN;
        }
        /* With no operations, `ops` is NULL for a register that keeps its value. */
        if (number == return_column && count == 0 && ops != NULL) {
            return STEP_OUTERMOST;
        }
        if (count > 0 && !add_recipe(draft, ops, count, number)) {
            return STEP_UNKNOWN;
        }
    }
    return STEP_RECIPES;
}

struct step *step_from_cfi(Dwarf_CFI *cfi, uint64_t address)
{
    Dwarf_Frame *frame = NULL;
    if (cfi == NULL || dwarf_cfi_addrframe(cfi, address, &frame) != 0) {
        return NULL;
    }
    struct draft draft = {0};
    bool is_signal = false;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    enum step_kind kind =
        return_column == MACHINE_RETURN ? add_recipes(&draft, frame, return_column) : STEP_UNKNOWN;
    free(frame);
    if (kind == STEP_UNKNOWN) {
        return NULL;
    }
    size_t bytes = draft.count * sizeof draft.operations[0];
    struct step *step = g_malloc(sizeof *step + bytes);
    *step = (struct step){.kind = kind, .is_signal = is_signal, .count = draft.count};
    memcpy(step->operations, draft.operations, bytes);
    return step;
}

struct evaluation {
    uint64_t values[DEPTH_MAX];
    int depth;
    uint64_t cfa;
};

static bool push(struct evaluation *evaluation, uint64_t value)
{
    if (evaluation->depth == DEPTH_MAX) {
        return false;
    }
    evaluation->values[evaluation->depth++] = value;
    return true;
}

static bool combine(uint8_t code, uint64_t *left, uint64_t right)
{
    switch (code) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right % 64;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

static bool operate(struct evaluation *evaluation, const struct step_operation *operation,
                    const struct machine *machine)
{
    uint64_t operand = (uint64_t)operation->operand;
    if (operation->code == DW_OP_call_frame_cfa) {
        return push(evaluation, evaluation->cfa);
    }
    if (operation->code == DW_OP_bregx) {
        return push(evaluation, machine->registers[operation->source] + operand);
    }
    if (operation->code == DW_OP_consts) {
        return push(evaluation, operand);
    }
    if (evaluation->depth == 0) {
        return false;
    }
    uint64_t *top = &evaluation->values[evaluation->depth - 1];
    if (operation->code == DW_OP_plus_uconst) {
        return combine(DW_OP_plus, top, operand);
    }
    if (operation->code == DW_OP_deref) {
        return machine_read(machine, *top, top);
    }
    evaluation->depth--;
    return operation->code == DW_OP_drop ||
           (evaluation->depth > 0 && combine(operation->code, top - 1, *top));
}

static void enter_caller(struct machine *machine, uint64_t return_address, uint64_t stack_pointer)
{
    machine->registers[MACHINE_PC] = machine_code_address(return_address);
    machine->registers[MACHINE_STACK_POINTER] = stack_pointer;
}

/* A register whose recipe fails keeps its value. That is right in an epilogue, whose rules still
 * point at what has been popped. */
static bool follow_recipes(const struct step *step, struct machine *machine)
{
    uint64_t caller[MACHINE_REGISTERS];
    memcpy(caller, machine->registers, sizeof caller);
    struct evaluation evaluation = {0};
    bool is_sound = true;
    for (uint32_t i = 0; i < step->count; i++) {
        const struct step_operation *operation = &step->operations[i];
        if (operation->code != DW_OP_stack_value && operation->code != DW_OP_piece) {
            is_sound = is_sound && operate(&evaluation, operation, machine);
            continue;
        }
        is_sound = is_sound && evaluation.depth > 0;
        uint64_t value = is_sound ? evaluation.values[evaluation.depth - 1] : 0;
        is_sound = is_sound &&
                   (operation->code == DW_OP_stack_value || machine_read(machine, value, &value));
        if (!is_sound && (operation->result == RESULT_CFA || operation->result == MACHINE_RETURN)) {
            return false;
        }
        if (operation->result == RESULT_CFA) {
            evaluation.cfa = value;
            caller[MACHINE_STACK_POINTER] = value;
        } else if (is_sound) {
            caller[operation->result] = value;
        }
        evaluation.depth = 0;
        is_sound = true;
    }
    memcpy(machine->registers, caller, sizeof caller);
    enter_caller(machine, caller[MACHINE_RETURN], caller[MACHINE_STACK_POINTER]);
    return true;
}

bool step_as_leaf(struct machine *machine)
{
    uint64_t stack_pointer = machine->registers[MACHINE_STACK_POINTER];
    uint64_t return_address = machine->registers[MACHINE_RETURN];
    if (MACHINE_CALL_BYTES > 0 && !machine_read(machine, stack_pointer, &return_address)) {
        return false;
    }
    enter_caller(machine, return_address, stack_pointer + MACHINE_CALL_BYTES);
    return true;
}

/* Go's return address lies above the frame on x86-64, and at its bottom on aarch64. */
static bool leave_go_frame(uint32_t frame_bytes, struct machine *machine)
{
    if (frame_bytes == 0) {
        return step_as_leaf(machine);
    }
    uint64_t bottom = machine->registers[MACHINE_STACK_POINTER];
    uint64_t return_at = MACHINE_CALL_BYTES > 0 ? bottom + frame_bytes : bottom;
    uint64_t return_address = 0;
    if (!machine_read(machine, return_at, &return_address)) {
        return false;
    }
    (void)machine_read(machine, return_at - sizeof(uint64_t),
                       &machine->registers[MACHINE_FRAME_POINTER]);
    enter_caller(machine, return_address, bottom + frame_bytes + MACHINE_CALL_BYTES);
    return true;
}

bool step_take(const struct step *step, struct machine *machine)
{
    return step->kind == STEP_GO ? leave_go_frame(step->frame_bytes, machine)
                                 : step->kind == STEP_RECIPES && follow_recipes(step, machine);
}

bool step_by_frame_pointer(struct machine *machine)
{
    uint64_t at = machine->registers[MACHINE_FRAME_POINTER];
    uint64_t frame_pointer = 0;
    uint64_t return_address = 0;
    if (at < machine->registers[MACHINE_STACK_POINTER] ||
        !machine_read(machine, at, &frame_pointer) ||
        !machine_read(machine, at + sizeof at, &return_address)) {
        return false;
    }
    machine->registers[MACHINE_FRAME_POINTER] = frame_pointer;
    enter_caller(machine, return_address, at + 2 * sizeof at);
    return true;
}
