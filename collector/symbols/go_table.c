#include "collector/symbols/go_table.h"

#define MAGIC_OF_1_18 UINT32_C(0xfffffff0)
#define MAGIC_OF_1_20 UINT32_C(0xfffffff1)

/* The runtime's pcHeader. Offsets count from its start. */
struct header {
    uint32_t magic;
    uint16_t zeros;
    uint8_t instruction_bytes;
    uint8_t pointer_bytes;
    uint64_t function_count;
    uint64_t file_count;
    uint64_t text; /* 0 from Go 1.26 on. */
    uint64_t names_at;
    uint64_t others_at[3];
    uint64_t functions_at;
};

/* One for each function, and one for the end of the last. */
struct entry {
    uint32_t start;      /* From `text`. */
    uint32_t details_at; /* From `functions_at`: its start again, then its name's offset. */
};

enum {
    MODULE_TEXT_AT = 176 /* In the runtime's moduledata. */
};

/* Not the start of .text, where a C linker puts its own code first. */
static uint64_t text_address(Elf *elf, const struct header *header)
{
    uint64_t text = header->text;
    GElf_Shdr section;
    if (text == 0) {
        (void)elf_file_copy(elf_file_data(elf_file_section(elf, ".go.module", &section)), 0,
                            MODULE_TEXT_AT, &text, sizeof text);
    }
    bool is_code = elf_file_section(elf, ".text", &section) != NULL &&
                   text - section.sh_addr < section.sh_size;
    return is_code ? text : 0;
}

static const char *name_of(const Elf_Data *data, const struct header *header, struct entry entry)
{
    uint32_t details[2];
    if (!elf_file_copy(data, header->functions_at, entry.details_at, details, sizeof details) ||
        header->names_at >= data->d_size || details[1] >= data->d_size - header->names_at) {
        return NULL;
    }
    const char *name = (const char *)data->d_buf + header->names_at + details[1];
    return memchr(name, '\0', data->d_size - header->names_at - details[1]) == NULL ? NULL : name;
}

static bool is_header(const struct header *header)
{
    return (header->magic == MAGIC_OF_1_18 || header->magic == MAGIC_OF_1_20) &&
           header->zeros == 0 && header->pointer_bytes == sizeof(uint64_t);
}

/* For a position-independent program, a C linker merges the table into a larger section. */
static Elf_Data find_table(Elf *elf)
{
    static const char *const names[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    GElf_Shdr section;
    const Elf_Data *data = NULL;
    bool is_go = elf_file_section(elf, ".go.buildinfo", &section) != NULL;
    for (size_t i = 0; is_go && data == NULL && i < G_N_ELEMENTS(names); i++) {
        data = elf_file_data(elf_file_section(elf, names[i], &section));
    }
    struct header header;
    for (size_t at = 0; elf_file_copy(data, 0, at, &header, sizeof header);
         at += sizeof(uint64_t)) {
        if (is_header(&header)) {
            return (Elf_Data){.d_buf = (char *)data->d_buf + at, .d_size = data->d_size - at};
        }
    }
    return (Elf_Data){0};
}

void go_table_read(Elf *elf, go_table_visit *visit, void *context)
{
    const Elf_Data table = find_table(elf);
    const Elf_Data *data = &table;
    struct header header;
    if (!elf_file_copy(data, 0, 0, &header, sizeof header)) {
        return;
    }
    uint64_t text = text_address(elf, &header);
    for (uint64_t i = 0; text != 0 && i < header.function_count; i++) {
        struct entry entry;
        uint32_t end;
        const char *name = NULL;
        if (elf_file_copy(data, header.functions_at, i * sizeof entry, &entry, sizeof entry) &&
            elf_file_copy(data, header.functions_at, (i + 1) * sizeof entry, &end, sizeof end)) {
            name = name_of(data, &header, entry);
        }
        if (name == NULL) {
            return;
        }
        visit(context, text + entry.start, text + end, name);
    }
}
