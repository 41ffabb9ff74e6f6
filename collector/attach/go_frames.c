#include "collector/attach/go_frames.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

/* Offsets in the runtime's pcHeader, moduledata and _func. */
enum {
    HEADER_QUANTUM = 6,
    HEADER_FUNCTION_COUNT = 8,
    HEADER_TEXT = 24,
    HEADER_VALUES = 56,
    HEADER_FUNCTIONS = 64,
    MODULE_TEXT = 176,
    FUNCTION_FRAME_SIZES = 16,
    FUNCTION_FLAGS_1_18 = 37,
    FUNCTION_FLAGS_1_20 = 41,
};

enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_STACK_POINTER = 2,
    INDEX_ENTRY_BYTES = 8,
    SIZE_CHANGES_MAX = 1 << 14,
};

/* 0 past the end. */
static uint64_t number_at(struct text bytes, uint64_t offset, size_t size)
{
    uint64_t number = 0;
    if (offset < bytes.size && bytes.size - offset >= size) {
        memcpy(&number, bytes.data + offset, size);
    }
    return number;
}

static uint32_t next_varint(struct text bytes, uint64_t *offset)
{
    uint32_t number = 0;
    for (int shift = 0; shift < 32; shift += 7) {
        uint32_t byte = (uint32_t)number_at(bytes, (*offset)++, 1);
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80) {
            break;
        }
    }
    return number;
}

struct go_frames go_frames_open(struct text table, struct text module, uint64_t text_at)
{
    uint64_t magic = number_at(table, 0, 4);
    if (magic != MAGIC_1_18 && magic != MAGIC_1_20) {
        return (struct go_frames){0};
    }
    /* Go 1.26 moved it out of the header. With cgo, C's start-up code comes first in .text. */
    uint64_t stated = MAX(number_at(table, HEADER_TEXT, 8), number_at(module, MODULE_TEXT, 8));
    return (struct go_frames){table, stated != 0 ? stated : text_at};
}

/* The index has the start of each function, ascending, and then the end of the last. Returns the
 * offset of the function's _func, or 0. */
static uint64_t find_function(struct text table, uint64_t text_offset)
{
    uint64_t index = number_at(table, HEADER_FUNCTIONS, 8);
    uint64_t low = 0;
    uint64_t high = MIN(number_at(table, HEADER_FUNCTION_COUNT, 8), table.size);
    if (text_offset < number_at(table, index, 4) ||
        text_offset >= number_at(table, index + high * INDEX_ENTRY_BYTES, 4)) {
        return 0;
    }
    while (high - low > 1) {
        uint64_t middle = (low + high) / 2;
        if (number_at(table, index + middle * INDEX_ENTRY_BYTES, 4) <= text_offset) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return index + number_at(table, index + low * INDEX_ENTRY_BYTES + 4, 4);
}

/* The sizes are pairs: a change, in zigzag form, and for how many instructions it then holds.
 * Returns -1 if they end too soon. */
static int64_t find_frame_bytes(struct text table, uint64_t function, uint64_t text_offset)
{
    uint64_t sizes = number_at(table, function + FUNCTION_FRAME_SIZES, 4);
    uint64_t cursor = number_at(table, HEADER_VALUES, 8) + sizes;
    uint64_t until = number_at(table, function, 4);
    int64_t bytes = -1;
    for (int i = 0; sizes != 0 && i < SIZE_CHANGES_MAX; i++) {
        uint32_t change = next_varint(table, &cursor);
        if (change == 0) {
            break;
        }
        bytes += change % 2 == 0 ? (int64_t)(change / 2) : -(int64_t)(change / 2) - 1;
        until += next_varint(table, &cursor) * number_at(table, HEADER_QUANTUM, 1);
        if (text_offset < until) {
            return bytes;
        }
    }
    return -1;
}

struct step *go_frames_step(const struct go_frames *frames, uint64_t address)
{
    struct text table = frames->table;
    uint64_t function = find_function(table, address - frames->text_at);
    if (function == 0) {
        return NULL;
    }
    bool is_old = number_at(table, 0, 4) == MAGIC_1_18;
    uint64_t flags =
        number_at(table, function + (is_old ? FUNCTION_FLAGS_1_18 : FUNCTION_FLAGS_1_20), 1);
    if ((flags & FLAG_TOP_FRAME) != 0) {
        return step_new(STEP_OUTERMOST, 0);
    }
    if ((flags & FLAG_WRITES_STACK_POINTER) != 0) {
        return step_new(STEP_GO_SWITCH, 0);
    }
    int64_t bytes = find_frame_bytes(table, function, address - frames->text_at);
    return bytes >= 0 && bytes <= INT32_MAX ? step_new(STEP_GO, (uint32_t)bytes) : NULL;
}
