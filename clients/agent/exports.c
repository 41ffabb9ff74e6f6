#include "clients/agent/exports.h"

#include <stdint.h>
#include <string.h>

struct gnu_hash {
    uint32_t bucket_count;
    uint32_t first_symbol;
    uint32_t filter_words;
    uint32_t filter_shift;
    uint64_t filter[]; /* Then the buckets, then a word for each symbol. */
};

static const void *find_table(const struct link_map *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry != NULL && entry->d_tag != DT_NULL;
         entry++) {
        if (entry->d_tag == tag) {
            /* The loader relocates these in place, unless they are read-only. */
            uintptr_t address = entry->d_un.d_ptr;
            return (const void *)(address < library->l_addr ? address + library->l_addr : address);
        }
    }
    return NULL;
}

/* The symbols from `*first` to before `*end` are those that may have the name. */
static void find_candidates(const struct link_map *library, const char *name, uint32_t *first,
                            uint32_t *end)
{
    const struct gnu_hash *table = find_table(library, DT_GNU_HASH);
    if (table == NULL || table->bucket_count == 0) {
        const uint32_t *old_table = find_table(library, DT_HASH);
        *first = 0;
        *end = old_table == NULL ? 0 : old_table[1];
        return;
    }
    uint32_t hash = 5381;
    for (; *name != '\0'; name++) {
        hash = hash * 33 + (unsigned char)*name;
    }
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *words = buckets + table->bucket_count;
    *first = buckets[hash % table->bucket_count];
    *end = *first;
    /* The lowest bit marks a bucket's last symbol. */
    while (*first != 0 && (words[(*end)++ - table->first_symbol] & 1) == 0) {
    }
}

void *exports_find(const struct link_map *library, const char *name)
{
    if (library == NULL) {
        return NULL;
    }
    const ElfW(Sym) *symbols = find_table(library, DT_SYMTAB);
    const char *names = find_table(library, DT_STRTAB);
    uint32_t first;
    uint32_t end;
    find_candidates(library, name, &first, &end);
    for (uint32_t i = first; i < end && symbols != NULL && names != NULL; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            strcmp(names + symbols[i].st_name, name) == 0) {
            return (void *)(library->l_addr + symbols[i].st_value);
        }
    }
    return NULL;
}
