#include "collector/attach/code_file.h"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEGMENTS_MAX = 128,
    SECTIONS_MAX = 4096,
    SMALL_PART_BYTES_MAX = 1 << 20,
    /* The dynamic loader's entry has no rules, and its calls lie within this many bytes. */
    ENTRY_BYTES = 96,
};

/* What is known of the sections before any large one is read. */
struct survey {
    Elf_Scn *go_table;
    Elf_Scn *go_module;
    uint64_t text_at;
    uint64_t eh_frame_bytes;
    uint64_t debug_bytes;
    bool has_eh_frame;
    bool has_debug_frame;
};

static void read_build_id(struct code_file *file, const GElf_Phdr *segment)
{
    Elf_Data *notes = elf_getdata_rawchunk(file->elf, (int64_t)segment->p_offset,
                                           MIN(segment->p_filesz, (uint64_t)getpagesize()),
                                           segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name_at = 0;
    size_t value_at = 0;
    for (size_t at = 0; (at = gelf_getnote(notes, at, &note, &name_at, &value_at)) != 0;) {
        const char *bytes = notes->d_buf;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(bytes + name_at, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
            file->build_id = build_id_of(bytes + value_at, note.n_descsz);
        }
    }
}

static void read_segments(struct code_file *file, int count)
{
    GElf_Phdr segment;
    for (int i = 0; i < count && gelf_getphdr(file->elf, i, &segment) != NULL; i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
            g_array_append_val(file->segments, segment);
        } else if (segment.p_type == PT_NOTE && file->build_id.size == 0) {
            read_build_id(file, &segment);
        }
    }
}

/* Sizes are claims. No sum of them may overflow. */
static uint64_t claimed_bytes(uint64_t size)
{
    return MIN(size, UINT64_C(1) << 40);
}

/* Without reading the section, which may be of any size. */
static uint64_t unpacked_bytes(Elf *elf, const GElf_Shdr *header, const char *name)
{
    if (g_str_has_prefix(name, ".zdebug")) {
        return claimed_bytes(UINT64_MAX);
    }
    if ((header->sh_flags & SHF_COMPRESSED) == 0) {
        return claimed_bytes(header->sh_size);
    }
    Elf_Data *data =
        elf_getdata_rawchunk(elf, (int64_t)header->sh_offset, sizeof(Elf64_Chdr), ELF_T_BYTE);
    Elf64_Chdr packing = {.ch_size = UINT64_MAX};
    if (data != NULL) {
        memcpy(&packing, data->d_buf, sizeof packing);
    }
    return claimed_bytes(packing.ch_size) + claimed_bytes(header->sh_size);
}

static void survey_section(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, const char *name,
                           struct survey *survey)
{
    if (g_str_has_suffix(name, ".gopclntab")) {
        survey->go_table = section;
    } else if (strcmp(name, ".go.module") == 0) {
        survey->go_module = section;
    } else if (strcmp(name, ".text") == 0) {
        survey->text_at = header->sh_addr;
    } else if (g_str_has_prefix(name, ".eh_frame")) {
        survey->has_eh_frame |= strcmp(name, ".eh_frame") == 0;
        survey->eh_frame_bytes += claimed_bytes(header->sh_size);
    } else if (strstr(name, "debug") != NULL) {
        survey->has_debug_frame |= strcmp(name, ".debug_frame") == 0;
        survey->debug_bytes += unpacked_bytes(elf, header, name);
    }
}

/* False if libdw could not look at the sections' names within bounds. */
static bool survey_sections(Elf *elf, struct survey *survey)
{
    size_t names = 0;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names) != 0 ||
        gelf_getshdr(elf_getscn(elf, names), &header) == NULL ||
        header.sh_size > SMALL_PART_BYTES_MAX || (header.sh_flags & SHF_COMPRESSED) != 0) {
        return false;
    }
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        const char *name =
            gelf_getshdr(section, &header) == NULL ? NULL : elf_strptr(elf, names, header.sh_name);
        if (name != NULL) {
            survey_section(elf, section, &header, name, survey);
        }
    }
    return true;
}

static bool take_room(struct code_file *file, uint64_t bytes, uint64_t room_bytes)
{
    bool fits = bytes <= room_bytes - file->table_bytes;
    file->table_bytes += fits ? bytes : 0;
    return fits;
}

static struct text read_section(struct code_file *file, Elf_Scn *section, uint64_t room_bytes)
{
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == NULL || header.sh_type != SHT_PROGBITS ||
        !take_room(file, header.sh_size, room_bytes)) {
        return (struct text){0};
    }
    Elf_Data *data = elf_rawdata(section, NULL);
    return data == NULL ? (struct text){0} : (struct text){data->d_buf, data->d_size};
}

static void read_tables(struct code_file *file, bool has_sections, uint64_t file_bytes,
                        uint64_t room_bytes)
{
    struct survey survey = {0};
    if (has_sections && !survey_sections(file->elf, &survey)) {
        return;
    }
    /* Where it finds no such section, libdw reads the whole file. */
    if ((survey.has_eh_frame || !has_sections) &&
        take_room(file, has_sections ? survey.eh_frame_bytes : file_bytes, room_bytes)) {
        file->eh_frame = dwarf_getcfi_elf(file->elf);
    }
    struct text go_table = read_section(file, survey.go_table, room_bytes);
    struct text go_module = read_section(file, survey.go_module, room_bytes);
    file->go = go_table_open(go_table, go_module, survey.text_at);
    /* libdw reads all the debug sections or none. */
    if (survey.has_debug_frame && file->go.bytes.size == 0 &&
        take_room(file, survey.debug_bytes, room_bytes)) {
        file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    }
}

/* libelf makes room for as many headers as the file claims, so this comes before it. */
static bool is_loadable(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_machine == MACHINE_ELF && header->e_phnum <= SEGMENTS_MAX &&
           header->e_shnum <= SECTIONS_MAX && (header->e_shnum > 0 || header->e_shoff == 0);
}

static struct code_file *adopt(Elf *elf, const Elf64_Ehdr *header, uint64_t file_bytes,
                               uint64_t room_bytes)
{
    if (elf == NULL) {
        return NULL;
    }
    struct code_file *file = g_new0(struct code_file, 1);
    file->elf = elf;
    file->entry = header->e_entry;
    file->segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
    read_segments(file, header->e_phnum);
    read_tables(file, header->e_shnum > 0, file_bytes, room_bytes);
    (void)elf_cntl(elf, ELF_C_FDDONE);
    return file;
}

struct code_file *code_file_read(int fd, uint64_t room_bytes)
{
    Elf64_Ehdr header;
    struct stat status;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || !is_loadable(&header) ||
        fstat(fd, &status) != 0) {
        return NULL;
    }
    (void)elf_version(EV_CURRENT);
    return adopt(elf_begin(fd, ELF_C_READ, NULL), &header, (uint64_t)status.st_size, room_bytes);
}

struct code_file *code_file_read_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (header == NULL) {
        return NULL;
    }
    size_t bytes = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    void *image = g_memdup2(header, bytes);
    (void)elf_version(EV_CURRENT);
    struct code_file *file = adopt(elf_memory(image, bytes), header, bytes, bytes);
    if (file == NULL) {
        g_free(image);
        return NULL;
    }
    file->image = image;
    return file;
}

void code_file_free(struct code_file *file)
{
    if (file == NULL) {
        return;
    }
    if (file->eh_frame != NULL) {
        (void)dwarf_cfi_end(file->eh_frame);
    }
    (void)dwarf_end(file->dwarf);
    (void)elf_end(file->elf);
    g_array_unref(file->segments);
    g_free(file->image);
    g_free(file);
}

uint64_t code_file_address(const struct code_file *file, uint64_t offset, uint64_t bytes)
{
    for (guint i = 0; i < file->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
        if (segment->p_offset < offset + bytes && offset < segment->p_offset + segment->p_filesz) {
            return offset - segment->p_offset + segment->p_vaddr;
        }
    }
    return offset;
}

struct step *code_file_step(struct code_file *file, uint64_t address)
{
    struct step *step = step_from_go(&file->go, address);
    if (step == NULL) {
        step = step_from_cfi(file->eh_frame, address);
    }
    if (step == NULL && file->dwarf != NULL) {
        step = step_from_cfi(dwarf_getcfi(file->dwarf), address);
    }
    bool is_entry = file->entry != 0 && address - file->entry < ENTRY_BYTES;
    return step != NULL ? step : step_new(is_entry ? STEP_OUTERMOST : STEP_UNKNOWN, 0);
}
