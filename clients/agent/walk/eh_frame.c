#include "clients/agent/walk/eh_frame.h"

#include "clients/agent/walk/machine.h"

/* How a pointer is written: a form, and what it is relative to. */
enum {
    POINTER_WORD = 0x00,
    POINTER_ULEB = 0x01,
    POINTER_U16 = 0x02,
    POINTER_U32 = 0x03,
    POINTER_SLEB = 0x09,
    POINTER_S16 = 0x0a,
    POINTER_S32 = 0x0b,
    POINTER_FORM = 0x0f,
    POINTER_FROM_ITSELF = 0x10,
    POINTER_FROM_INDEX = 0x30,
    POINTER_BASE = 0x70,
};

/* As every linker writes .eh_frame_hdr. Both fields of an entry count from its start. */
struct index {
    unsigned char version;
    unsigned char section_encoding;
    unsigned char count_encoding;
    unsigned char entry_encoding;
    int32_t section;
    uint32_t count;
    struct {
        int32_t start;
        int32_t description;
    } entries[];
};

static uintptr_t read_number(struct bytes *bytes, unsigned encoding)
{
    switch (encoding & POINTER_FORM) {
    case POINTER_ULEB:
        return bytes_uleb(bytes);
    case POINTER_SLEB:
        return bytes_sleb(bytes);
    case POINTER_U16:
        return bytes_unsigned(bytes, 2);
    case POINTER_S16:
        return bytes_signed(bytes, 2);
    case POINTER_U32:
        return bytes_unsigned(bytes, 4);
    case POINTER_S32:
        return bytes_signed(bytes, 4);
    default:
        return bytes_unsigned(bytes, 8);
    }
}

static uintptr_t read_pointer(struct bytes *bytes, unsigned encoding)
{
    uintptr_t base = (encoding & POINTER_BASE) == POINTER_FROM_ITSELF ? (uintptr_t)bytes->at : 0;
    return base + read_number(bytes, encoding);
}

/* The last description that starts at or before `pc`; or NULL. */
static const unsigned char *search(const struct index *index, uintptr_t pc)
{
    if (index->version != 1 || (index->section_encoding & POINTER_FORM) != POINTER_S32 ||
        index->count_encoding != POINTER_U32 ||
        index->entry_encoding != (POINTER_FROM_INDEX | POINTER_S32)) {
        return NULL;
    }
    intptr_t wanted = (intptr_t)(pc - (uintptr_t)index);
    uint32_t low = 0;
    uint32_t high = index->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (index->entries[middle].start <= wanted) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low == 0 ? NULL : (const unsigned char *)index + index->entries[low - 1].description;
}

/* Empty for an entry of the 64-bit format, which no compiler writes here. */
static struct bytes entry_at(const unsigned char *start)
{
    uint32_t size;
    memcpy(&size, start, sizeof size);
    start += sizeof size;
    return (struct bytes){start, size == UINT32_MAX ? start : start + size};
}

struct augmentation {
    bool has_data;
    unsigned pointer_encoding;
};

static void read_augmentation(const char *letters, struct bytes data, struct eh_function *function,
                              struct augmentation *augmentation)
{
    for (; *letters != '\0'; letters++) {
        if (*letters == 'R') {
            augmentation->pointer_encoding = bytes_unsigned(&data, 1);
        } else if (*letters == 'P') {
            read_number(&data, bytes_unsigned(&data, 1));
        } else if (*letters == 'L') {
            bytes_unsigned(&data, 1);
        } else if (*letters == 'S') {
            function->is_signal_frame = true;
        }
    }
}

static bool read_common(struct bytes entry, struct eh_function *function,
                        struct augmentation *augmentation)
{
    uint64_t id = bytes_unsigned(&entry, 4);
    uint64_t version = bytes_unsigned(&entry, 1);
    const char *letters = (const char *)entry.at;
    while (bytes_unsigned(&entry, 1) != 0) {
    }
    function->code_factor = bytes_uleb(&entry);
    function->data_factor = bytes_sleb(&entry);
    uint64_t return_register = bytes_uleb(&entry);
    if (entry.at > entry.end || id != 0 || (version != 1 && version != 3) ||
        return_register != MACHINE_RETURN) {
        return false;
    }
    function->is_signal_frame = false;
    *augmentation = (struct augmentation){letters[0] == 'z', POINTER_WORD};
    if (augmentation->has_data) {
        read_augmentation(letters, bytes_block(&entry), function, augmentation);
    }
    function->common = entry;
    return augmentation->has_data || letters[0] == '\0';
}

bool eh_frame_find(const unsigned char *index, uintptr_t pc, struct eh_function *function)
{
    const unsigned char *description = index == NULL ? NULL : search((const void *)index, pc);
    if (description == NULL) {
        return false;
    }
    struct bytes entry = entry_at(description);
    const unsigned char *common = entry.at;
    uint64_t distance = bytes_unsigned(&entry, 4);
    struct augmentation augmentation;
    if (distance == 0 || !read_common(entry_at(common - distance), function, &augmentation)) {
        return false;
    }
    function->start = read_pointer(&entry, augmentation.pointer_encoding);
    uintptr_t size = read_number(&entry, augmentation.pointer_encoding);
    if (augmentation.has_data) {
        bytes_block(&entry);
    }
    function->own = entry;
    return pc - function->start < size;
}
