#include "collector/symbols/debug_files.h"

#include "common/base/file.h"

#include <elfutils/libdwfl.h>
#include <openssl/crypto.h>
#include <zlib.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"

enum {
    CHUNK_BYTES = 64 << 10,
    CHECKSUMMED_BYTES_MAX = 1 << 30,
};

static int find_by_build_id(const struct root *root, const struct build_id *id)
{
    if (id->size == 0) {
        return -1;
    }
    struct build_id_text hex = build_id_format(id);
    g_autofree char *path =
        g_strdup_printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", hex.text, hex.text + 2);
    int fd = elf_file_keep_if_built_as(root_open(root, path), id);
    return fd >= 0 ? fd : elf_file_keep_if_built_as(root_open_ours(root, path), id);
}

/* Both kinds of link are a file's name with a NUL, and then what to know that file by. */
struct link {
    const char *name; /* NULL for none. */
    const char *rest;
    size_t rest_bytes;
};

static struct link read_link(Elf *file, const char *section_name)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_file_data(elf_file_section(file, section_name, &header));
    const char *end = data == NULL ? NULL : memchr(data->d_buf, '\0', MIN(data->d_size, PATH_MAX));
    if (end == NULL) {
        return (struct link){0};
    }
    const char *name = data->d_buf;
    return (struct link){name, end + 1, data->d_size - (end + 1 - name)};
}

static int keep_if_checksum_is(int fd, uint32_t wanted)
{
    g_autofree unsigned char *chunk = g_malloc(CHUNK_BYTES);
    uLong checksum = 0;
    ssize_t size = 0;
    for (off_t at = 0;
         at < CHECKSUMMED_BYTES_MAX && (size = file_read_at(fd, chunk, CHUNK_BYTES, at)) > 0;
         at += size) {
        checksum = crc32(checksum, chunk, size);
    }
    if (size != 0 || checksum != wanted) {
        file_close(&fd);
    }
    return fd;
}

/* A link may bear the name of the stripped file itself. */
static int keep_if_it_adds_names(int fd)
{
    g_autoptr(Elf) elf = elf_file_begin(fd);
    GElf_Shdr header;
    if (!elf_file_has_dwarf(elf) && (elf_file_section(elf, ".symtab", &header) == NULL ||
                                     elf_file_section(elf, ".gnu_debuglink", &header) != NULL)) {
        file_close(&fd);
    }
    return fd;
}

static int find_by_link(const struct root *root, const struct build_id *id, Elf *file,
                        const char *path)
{
    struct link link = read_link(file, ".gnu_debuglink");
    uint32_t checksum;
    if (link.rest_bytes < sizeof checksum) {
        return -1;
    }
    memcpy(&checksum, link.rest + link.rest_bytes - sizeof checksum, sizeof checksum);
    static const char *const places[][2] = {
        {"", "/"}, {"", "/.debug/"}, {DEBUG_DIRECTORY "/", "/"}};
    g_autofree char *directory = g_path_get_dirname(path);
    int fd = -1;
    for (size_t i = 0; i < G_N_ELEMENTS(places) && fd < 0; i++) {
        g_autofree char *place =
            g_strconcat(places[i][0], directory, places[i][1], link.name, NULL);
        fd = keep_if_it_adds_names(root_open(root, place));
        fd = id->size > 0 ? elf_file_keep_if_built_as(fd, id) : keep_if_checksum_is(fd, checksum);
    }
    return fd;
}

int debug_files_find(const struct root *root, const struct build_id *id, Elf *file,
                     const char *path)
{
    int fd = find_by_build_id(root, id);
    return fd >= 0 ? fd : find_by_link(root, id, file, path);
}

struct build_id debug_files_shared_id(Elf *file)
{
    struct link link = read_link(file, ".gnu_debugaltlink");
    return build_id_of(link.rest, link.rest_bytes);
}

int debug_files_find_shared(const struct root *root, Elf *file, const char *path)
{
    struct link link = read_link(file, ".gnu_debugaltlink");
    struct build_id id = build_id_of(link.rest, link.rest_bytes);
    if (link.name == NULL || id.size == 0) {
        return -1;
    }
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *beside = g_build_filename(directory, link.name, NULL);
    int fd = find_by_build_id(root, &id);
    if (fd < 0) {
        fd = elf_file_keep_if_built_as(root_open(root, link.name[0] == '/' ? link.name : beside),
                                       &id);
    }
    return fd >= 0 ? fd : elf_file_keep_if_built_as(root_open_ours(root, link.name), &id);
}

bool debug_files_have_server(void)
{
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    return urls != NULL && urls[0] != '\0';
}

int debug_files_fetch(const struct build_id *id)
{
    /* With no directories and no file's name to try, libdw goes straight to its client. */
    char *directories = (char *)"";
    const Dwfl_Callbacks callbacks = {.debuginfo_path = &directories};
    Dwfl *session = dwfl_begin(&callbacks);
    Dwfl_Module *module = session == NULL ? NULL : dwfl_report_module(session, "", 0, 1);
    int fd = -1;
    if (module != NULL && id->size > 0 &&
        dwfl_module_report_build_id(module, id->bytes, id->size, 0) == 0) {
        char *path = NULL;
        errno = 0;
        fd = dwfl_standard_find_debuginfo(module, NULL, "", 0, NULL, NULL, 0, &path);
        free(path);
    }
    dwfl_end(session);
    /* The client leaves state on this thread, which may outlive OpenSSL's own clean-up. */
    OPENSSL_thread_stop();
    return elf_file_keep_if_built_as(fd, id);
}
