#include "collector/symbols/symbol_table.h"

#include "collector/symbols/demangle.h"
#include "collector/symbols/go_table.h"
#include "collector/symbols/ranges.h"
#include "collector/symbols/unwind_tables.h"

enum {
    SYMBOL_BYTES_MAX = 8192,
    VERSION_IS_OLD = 0x8000,
    STUB_BYTES = 16,
    JUMP_BYTES = 6, /* jmp *distance(%rip) */
};

struct symbol_table {
    GArray *symbols; /* Ranges whose values are offsets in `names`. */
    GArray *go_functions;
    GArray *nameless;
    GString *names;
};

static void add(struct symbol_table *table, GArray *ranges, struct range range, const char *name)
{
    if (name != NULL && name[0] != '\0' && table->names->len < ELF_FILE_READ_BYTES_MAX) {
        range.value = table->names->len;
        g_string_append_len(table->names, name, (gssize)strnlen(name, SYMBOL_BYTES_MAX));
        g_string_append_c(table->names, '\0');
        ranges_add(ranges, range);
    }
}

/* Of aliases, the name that callers use: exported, current, with few underscores, and short. The
 * exported ones come from .dynsym alone, so that a debug file does not change the choice. */
static uint64_t rank_of(const char *name, const GElf_Sym *symbol, bool is_dynamic, bool is_old)
{
    uint64_t rank = !is_dynamic;
    rank = rank << 1 | (GELF_ST_BIND(symbol->st_info) == STB_LOCAL);
    rank = rank << 1 | is_old;
    rank = rank << 16 | MIN(strspn(name, "_"), UINT16_MAX);
    return rank << 16 | strnlen(name, SYMBOL_BYTES_MAX);
}

static bool is_code(const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_size > 0;
}

static void add_symbols(struct symbol_table *table, Elf *elf, const char *section_name)
{
    GElf_Shdr header;
    Elf_Data *symbols = elf_file_data(elf_file_section(elf, section_name, &header));
    if (symbols == NULL) {
        return;
    }
    bool is_dynamic = header.sh_type == SHT_DYNSYM;
    GElf_Shdr unused;
    Elf_Data *versions =
        is_dynamic ? elf_file_data(elf_file_section(elf, ".gnu.version", &unused)) : NULL;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol) != NULL; i++) {
        const char *name =
            is_code(&symbol) ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
        if (name != NULL) {
            GElf_Versym version = 0;
            (void)gelf_getversym(versions, i, &version);
            struct range range = {
                .start = symbol.st_value,
                .end = symbol.st_value + symbol.st_size,
                .rank = rank_of(name, &symbol, is_dynamic, (version & VERSION_IS_OLD) != 0),
            };
            add(table, table->symbols, range, name);
        }
    }
}

/* Adds the slots through which calls to other modules go, each with its callee's name. */
static void list_slots(Elf *elf, const char *section_name, GHashTable *callees)
{
    GElf_Shdr header;
    Elf_Data *relocations = elf_file_data(elf_file_section(elf, section_name, &header));
    Elf_Data *symbols = elf_file_data(elf_file_section(elf, ".dynsym", &header));
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation) != NULL; i++) {
        GElf_Sym symbol;
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) != NULL) {
            g_hash_table_insert(callees, GSIZE_TO_POINTER(relocation.r_offset),
                                elf_strptr(elf, header.sh_link, symbol.st_name));
        }
    }
}

/* A stub is known by the slot that it jumps through, whichever linker laid it out. */
static void add_stubs_in(struct symbol_table *table, Elf *elf, const char *section_name,
                         GHashTable *callees)
{
    GElf_Shdr header;
    const Elf_Data *code = elf_file_data(elf_file_section(elf, section_name, &header));
    size_t size = code != NULL && header.sh_entsize == STUB_BYTES / 2 ? STUB_BYTES / 2 : STUB_BYTES;
    for (size_t at = 0; code != NULL && at + size <= code->d_size; at += size) {
        const char *stub = (const char *)code->d_buf + at;
        const char *jump = memmem(stub, size - sizeof(int32_t), "\xff\x25", 2);
        if (jump == NULL) {
            continue;
        }
        int32_t distance;
        memcpy(&distance, jump + 2, sizeof distance);
        uint64_t start = header.sh_addr + at;
        uint64_t slot = start + (jump - stub) + JUMP_BYTES + distance;
        const char *callee = g_hash_table_lookup(callees, GSIZE_TO_POINTER(slot));
        if (callee != NULL && callee[0] != '\0') {
            g_autofree char *name = g_strdup_printf("%.*s@plt", SYMBOL_BYTES_MAX / 2, callee);
            add(table, table->symbols, (struct range){.start = start, .end = start + size}, name);
        }
    }
}

static void add_stubs(struct symbol_table *table, Elf *elf)
{
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) == NULL || header.e_machine != EM_X86_64) {
        return;
    }
    g_autoptr(GHashTable) callees = g_hash_table_new(NULL, NULL);
    list_slots(elf, ".rela.plt", callees);
    list_slots(elf, ".rela.dyn", callees);
    add_stubs_in(table, elf, ".plt", callees);
    add_stubs_in(table, elf, ".plt.sec", callees);
    add_stubs_in(table, elf, ".plt.got", callees);
}

static void add_go_function(void *context, uint64_t start, uint64_t end, const char *name)
{
    struct symbol_table *table = context;
    add(table, table->go_functions, (struct range){.start = start, .end = end}, name);
}

static void add_if_nameless(void *context, uint64_t start, uint64_t end)
{
    struct symbol_table *table = context;
    if (ranges_find(table->symbols, start) == NULL) {
        ranges_add(table->nameless, (struct range){.start = start, .end = end});
    }
}

struct symbol_table *symbol_table_read(Elf *file, Elf *debug_file)
{
    struct symbol_table *table = g_atomic_rc_box_new(struct symbol_table);
    *table = (struct symbol_table){ranges_new(), ranges_new(), ranges_new(), g_string_new(NULL)};
    add_symbols(table, file, ".dynsym");
    add_symbols(table, file, ".symtab");
    add_symbols(table, debug_file, ".symtab");
    add_stubs(table, file);
    struct go_table go = go_table_of(file);
    go_table_visit(&go, add_go_function, table);
    ranges_sort(table->symbols);
    ranges_sort(table->go_functions);
    unwind_tables_read(file, add_if_nameless, table);
    ranges_sort(table->nameless);
    return table;
}

struct symbol_table *symbol_table_ref(struct symbol_table *table)
{
    return table == NULL ? NULL : g_atomic_rc_box_acquire(table);
}

static void release(void *data)
{
    struct symbol_table *table = data;
    g_array_unref(table->symbols);
    g_array_unref(table->go_functions);
    g_array_unref(table->nameless);
    g_string_free(table->names, true);
}

void symbol_table_unref(struct symbol_table *table)
{
    if (table != NULL) {
        g_atomic_rc_box_release_full(table, release);
    }
}

char *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    if (table == NULL) {
        return NULL;
    }
    const struct range *range = ranges_find(table->go_functions, address);
    if (range != NULL) {
        const char *name = table->names->str + range->value;
        return name_copy_text(name, strlen(name));
    }
    range = ranges_find(table->symbols, address);
    return range == NULL ? NULL : demangle(table->names->str + range->value);
}

uint64_t symbol_table_find_start(const struct symbol_table *table, uint64_t address)
{
    const struct range *range = table == NULL ? NULL : ranges_find(table->nameless, address);
    return range == NULL ? address : range->start;
}

size_t symbol_table_bytes(const struct symbol_table *table)
{
    if (table == NULL) {
        return 0;
    }
    size_t ranges = table->symbols->len + table->go_functions->len + table->nameless->len;
    return table->names->len + ranges * sizeof(struct range);
}
