#include "collector/symbols/go_table.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

/* Offsets in the runtime's pcHeader, moduledata and _func. */
enum {
    HEADER_ZEROS = 4,
    HEADER_QUANTUM = 6,
    HEADER_POINTER_BYTES = 7,
    HEADER_FUNCTION_COUNT = 8,
    HEADER_TEXT = 24,
    HEADER_NAMES = 32,
    HEADER_VALUES = 56,
    HEADER_FUNCTIONS = 64,
    MODULE_TEXT = 176,
    FUNCTION_NAME = 4,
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

static bool is_table(struct text bytes)
{
    uint64_t magic = number_at(bytes, 0, 4);
    return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && number_at(bytes, HEADER_ZEROS, 2) == 0 &&
           number_at(bytes, HEADER_POINTER_BYTES, 1) == sizeof(uint64_t);
}

struct go_table go_table_open(struct text bytes, struct text module, uint64_t text_at)
{
    if (!is_table(bytes)) {
        return (struct go_table){0};
    }
    /* Go 1.26 moved it out of the header. With cgo, C's start-up code comes first in .text. */
    uint64_t stated = MAX(number_at(bytes, HEADER_TEXT, 8), number_at(module, MODULE_TEXT, 8));
    return (struct go_table){bytes, stated != 0 ? stated : text_at};
}

static struct text read_section(Elf *elf, const char *name)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_file_data(elf_file_section(elf, name, &header));
    return data == NULL ? (struct text){0} : (struct text){data->d_buf, data->d_size};
}

/* For a position-independent program, a C linker merges the table into a larger section. */
static struct text find_table(Elf *elf)
{
    static const char *const names[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    struct text bytes = {0};
    for (size_t i = 0; bytes.size == 0 && i < G_N_ELEMENTS(names); i++) {
        bytes = read_section(elf, names[i]);
    }
    while (bytes.size >= sizeof(uint64_t) && !is_table(bytes)) {
        bytes = text_after(bytes, sizeof(uint64_t));
    }
    return bytes;
}

struct go_table go_table_of(Elf *elf)
{
    GElf_Shdr section;
    if (elf_file_section(elf, ".go.buildinfo", &section) == NULL) {
        return (struct go_table){0};
    }
    struct go_table table = go_table_open(find_table(elf), read_section(elf, ".go.module"), 0);
    bool is_code = table.text_at != 0 && elf_file_section(elf, ".text", &section) != NULL &&
                   table.text_at - section.sh_addr < section.sh_size;
    return is_code ? table : (struct go_table){0};
}

/* The index has an entry for each function, ascending, and then one for the end of the last. */
static uint64_t start_of(struct text table, uint64_t entry)
{
    return number_at(table, number_at(table, HEADER_FUNCTIONS, 8) + entry * INDEX_ENTRY_BYTES, 4);
}

/* The offset of that function's _func. */
static uint64_t function_of(struct text table, uint64_t entry)
{
    uint64_t index = number_at(table, HEADER_FUNCTIONS, 8);
    return index + number_at(table, index + entry * INDEX_ENTRY_BYTES + 4, 4);
}

static uint64_t function_count(struct text table)
{
    return MIN(number_at(table, HEADER_FUNCTION_COUNT, 8), table.size / INDEX_ENTRY_BYTES);
}

/* NULL unless it lies within the table. */
static const char *name_of(struct text table, uint64_t function)
{
    uint64_t at = number_at(table, HEADER_NAMES, 8) + number_at(table, function + FUNCTION_NAME, 4);
    bool is_whole = function < table.size && at < table.size &&
                    memchr(table.data + at, '\0', table.size - at) != NULL;
    return is_whole ? table.data + at : NULL;
}

void go_table_visit(const struct go_table *table, go_table_visitor *visit, void *context)
{
    struct text bytes = table->bytes;
    for (uint64_t entry = 0; entry < function_count(bytes); entry++) {
        const char *name = name_of(bytes, function_of(bytes, entry));
        if (name == NULL) {
            return;
        }
        visit(context, table->text_at + start_of(bytes, entry),
              table->text_at + start_of(bytes, entry + 1), name);
    }
}

/* Returns the offset of its _func, or 0. */
static uint64_t find_function(struct text table, uint64_t text_offset)
{
    uint64_t low = 0;
    uint64_t high = function_count(table);
    if (text_offset < start_of(table, low) || text_offset >= start_of(table, high)) {
        return 0;
    }
    while (high - low > 1) {
        uint64_t middle = (low + high) / 2;
        if (start_of(table, middle) <= text_offset) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return function_of(table, low);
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

enum go_frame_kind go_table_frame(const struct go_table *table, uint64_t address, uint32_t *bytes)
{
    uint64_t text_offset = address - table->text_at;
    uint64_t function = find_function(table->bytes, text_offset);
    if (function == 0) {
        return GO_FRAME_UNKNOWN;
    }
    bool is_old = number_at(table->bytes, 0, 4) == MAGIC_1_18;
    uint64_t flags =
        number_at(table->bytes, function + (is_old ? FUNCTION_FLAGS_1_18 : FUNCTION_FLAGS_1_20), 1);
    if ((flags & FLAG_TOP_FRAME) != 0) {
        return GO_FRAME_OUTERMOST;
    }
    if ((flags & FLAG_WRITES_STACK_POINTER) != 0) {
        return GO_FRAME_SWITCHING;
    }
    int64_t found = find_frame_bytes(table->bytes, function, text_offset);
    if (found < 0 || found > INT32_MAX) {
        return GO_FRAME_UNKNOWN;
    }
    *bytes = (uint32_t)found;
    return GO_FRAME_SIZED;
}
