#include "collector/symbols/debug_info.h"

#include "collector/symbols/demangle.h"
#include "collector/symbols/elf_file.h"
#include "collector/symbols/ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum {
    NESTING_MAX = 128,
    LINE_BYTES = 64, /* What libdw keeps for a row of a line table. */
};

struct debug_info {
    Elf *elf;
    Elf *shared_elf;
    Dwarf *dwarf;
    Dwarf *shared;
    GArray *units;         /* Ranges whose values are the offsets of DIEs, as are those below. */
    GHashTable *functions; /* From a unit's offset to ranges; made when the unit is first met. */
    size_t bytes;
};

static void add_ranges(GArray *ranges, Dwarf_Die *die)
{
    struct range range = {.value = dwarf_dieoffset(die)};
    Dwarf_Addr base;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;) {
        ranges_add(ranges, range);
    }
}

/* Not from .debug_aranges, which clang and Go leave out. Asking for a split unit's DIE would make
 * libdw open a path that the file names. */
static void list_units(struct debug_info *info)
{
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(info->dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;) {
        if (type == DW_UT_compile || type == DW_UT_skeleton) {
            add_ranges(info->units, &die);
        }
    }
    ranges_sort(info->units);
}

static bool names_another_file(Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header;
        if (strstr(elf_file_section_name(elf, section, &header), "gnu_debugaltlink") != NULL) {
            return true;
        }
    }
    return false;
}

static bool begin(struct debug_info *info)
{
    info->bytes = elf_file_dwarf_bytes(info->elf) + elf_file_dwarf_bytes(info->shared_elf);
    if (!elf_file_has_dwarf(info->elf) || info->bytes > ELF_FILE_READ_BYTES_MAX) {
        return false;
    }
    /* Left without the shared file, libdw would open that path itself, with our rights. */
    if (names_another_file(info->elf)) {
        if (info->shared_elf != NULL && !names_another_file(info->shared_elf)) {
            info->shared = dwarf_begin_elf(info->shared_elf, DWARF_C_READ, NULL);
        }
        if (info->shared == NULL) {
            return false;
        }
    }
    info->dwarf = dwarf_begin_elf(info->elf, DWARF_C_READ, NULL);
    if (info->dwarf != NULL && info->shared != NULL) {
        dwarf_setalt(info->dwarf, info->shared);
    }
    return info->dwarf != NULL;
}

struct debug_info *debug_info_read(int fd, int shared_fd)
{
    struct debug_info *info = g_new0(struct debug_info, 1);
    info->elf = elf_file_begin(fd);
    info->shared_elf = elf_file_begin(shared_fd);
    info->units = ranges_new();
    info->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    if (!begin(info)) {
        debug_info_free(info);
        return NULL;
    }
    list_units(info);
    return info;
}

void debug_info_free(struct debug_info *info)
{
    if (info != NULL) {
        dwarf_end(info->dwarf);
        dwarf_end(info->shared);
        elf_end(info->elf);
        elf_end(info->shared_elf);
        g_array_unref(info->units);
        g_hash_table_unref(info->functions);
        g_free(info);
    }
}

size_t debug_info_bytes(const struct debug_info *info)
{
    return info == NULL ? 0 : info->bytes;
}

/* A function may lie in a namespace, in a type, or in another function, as a lambda does. */
static void list_functions(GArray *functions, const Dwarf_Die *unit)
{
    Dwarf_Die path[NESTING_MAX] = {*unit};
    int depth = dwarf_child(&path[0], &path[1]) == 0;
    Dwarf_Off reached = 0;
    /* A link to a sibling could lead back to what has been visited. */
    while (depth > 0 && dwarf_dieoffset(&path[depth]) > reached) {
        reached = dwarf_dieoffset(&path[depth]);
        if (dwarf_tag(&path[depth]) == DW_TAG_subprogram) {
            add_ranges(functions, &path[depth]);
        }
        if (depth + 1 < NESTING_MAX && dwarf_child(&path[depth], &path[depth + 1]) == 0) {
            depth++;
            continue;
        }
        while (depth > 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0) {
            depth--;
        }
    }
    ranges_sort(functions);
}

static const GArray *functions_of(struct debug_info *info, Dwarf_Die *unit)
{
    void *key = GSIZE_TO_POINTER(dwarf_dieoffset(unit));
    GArray *functions = g_hash_table_lookup(info->functions, key);
    if (functions == NULL) {
        functions = ranges_new();
        list_functions(functions, unit);
        g_hash_table_insert(info->functions, key, functions);
        Dwarf_Lines *lines;
        size_t line_count = 0;
        (void)dwarf_getsrclines(unit, &lines, &line_count);
        info->bytes += functions->len * sizeof(struct range) + line_count * LINE_BYTES;
    }
    return functions;
}

/* Moves to the block or inlined call within `scope` that holds the address. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;
    for (int ended = dwarf_child(scope, &child); ended == 0;
         ended = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

/* Outermost first. Of too many, those just outside the innermost are left out. */
static size_t list_calls(struct debug_info *info, const struct range *function, uint64_t address,
                         Dwarf_Die calls[NAME_FRAMES_MAX])
{
    if (function == NULL || dwarf_offdie(info->dwarf, function->value, &calls[0]) == NULL) {
        return 0;
    }
    size_t count = 1;
    Dwarf_Die scope = calls[0];
    while (enter_scope(&scope, address)) {
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) {
            count = MIN(count + 1, NAME_FRAMES_MAX);
            calls[count - 1] = scope;
        }
    }
    return count;
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : otherwise;
}

static char *function_name(Dwarf_Die *die)
{
    const char *symbol = text_attribute(die, DW_AT_linkage_name);
    if (symbol == NULL) {
        symbol = text_attribute(die, DW_AT_MIPS_linkage_name);
    }
    if (symbol != NULL && demangle_applies(symbol)) {
        return demangle(symbol);
    }
    const char *name = text_attribute(die, DW_AT_name);
    return name == NULL ? NULL : name_copy_text(name, strlen(name));
}

static char *file_name(Dwarf_Die *unit, const char *path)
{
    if (path == NULL) {
        return NULL;
    }
    const char *directory = text_attribute(unit, DW_AT_comp_dir);
    if (path[0] == '/' || directory == NULL || directory[0] != '/') {
        return name_copy_text(path, strlen(path));
    }
    g_autofree char *whole = g_build_filename(directory, path, NULL);
    return name_copy_text(whole, strlen(whole));
}

static struct name_frame place_of_address(Dwarf_Die *unit, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int line = 0;
    if (row == NULL || dwarf_lineno(row, &line) != 0) {
        return (struct name_frame){0};
    }
    return (struct name_frame){.file = file_name(unit, dwarf_linesrc(row, NULL, NULL)),
                               .line = MAX(line, 0)};
}

static struct name_frame place_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
    struct name_frame frame = {.line = number_attribute(call, DW_AT_call_line, 0)};
    Dwarf_Files *files;
    if (dwarf_getsrcfiles(unit, &files, NULL) == 0) {
        Dwarf_Word file = number_attribute(call, DW_AT_call_file, UINT32_MAX);
        frame.file = file_name(unit, dwarf_filesrc(files, file, NULL, NULL));
    }
    return frame;
}

size_t debug_info_find(struct debug_info *info, uint64_t address, struct name_frame *frames)
{
    frames[0] = (struct name_frame){0};
    const struct range *range = info == NULL ? NULL : ranges_find(info->units, address);
    Dwarf_Die unit;
    if (range == NULL || dwarf_offdie(info->dwarf, range->value, &unit) == NULL) {
        return 1;
    }
    Dwarf_Die calls[NAME_FRAMES_MAX];
    const struct range *function = ranges_find(functions_of(info, &unit), address);
    size_t count = list_calls(info, function, address, calls);
    /* A function's first address stands for the function itself, as in the sample of a wait. */
    if (count > 1 && address == function->start) {
        frames[0] = place_of_call(&unit, &calls[1]);
        count = 1;
    } else {
        frames[0] = place_of_address(&unit, address);
    }
    for (size_t i = 0; i < count; i++) {
        if (i > 0) {
            frames[i] = place_of_call(&unit, &calls[count - i]);
        }
        frames[i].function = function_name(&calls[count - 1 - i]);
    }
    return MAX(count, 1);
}
