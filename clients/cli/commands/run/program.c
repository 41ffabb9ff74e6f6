#include "clients/cli/commands/run/program.h"

#include "clients/cli/output/output.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

enum {
    /* Both as in the kernel. */
    SCRIPT_LINE_BYTES = 256,
    SCRIPT_DEPTH_MAX = 5,

    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_STATIC,
    OBSTACLE_GO,
    OBSTACLE_PRIVILEGED,
    OBSTACLE_OTHER_LIBC,
    OBSTACLE_OTHER_MACHINE,
};

static bool is_go(Elf *elf)
{
    size_t names = 0;
    (void)elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) != NULL &&
            g_strcmp0(elf_strptr(elf, names, header.sh_name), ".go.buildinfo") == 0) {
            return true;
        }
    }
    return false;
}

/* For g_free(); NULL if it names none. */
static char *read_loader(Elf *elf, int fd)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header) != NULL; i++) {
        if (header.p_type == PT_INTERP) {
            char *path = g_malloc0(PATH_MAX);
            (void)file_read_at(fd, path, MIN(header.p_filesz, PATH_MAX - 1),
                               (off_t)header.p_offset);
            return path;
        }
    }
    return NULL;
}

static bool is_glibc_loader(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    return g_str_has_prefix(name, "ld-linux") || strcmp(name, "ld.so") == 0;
}

static enum obstacle judge_elf(Elf *elf, int fd, const char *path)
{
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) == NULL) {
        return OBSTACLE_NONE;
    }
    if (header.e_machine != OWN_MACHINE || gelf_getclass(elf) != ELFCLASS64) {
        return OBSTACLE_OTHER_MACHINE;
    }
    g_autofree char *loader = read_loader(elf, fd);
    if (loader != NULL && !is_glibc_loader(loader)) {
        return OBSTACLE_OTHER_LIBC;
    }
    if (is_go(elf)) {
        return OBSTACLE_GO;
    }
    return loader == NULL && !is_glibc_loader(path) ? OBSTACLE_STATIC : OBSTACLE_NONE;
}

/* The loader then ignores LD_PRELOAD. */
static bool gains_privileges(const char *path, const struct stat *status)
{
    return ((status->st_mode & S_ISUID) != 0 && status->st_uid != getuid()) ||
           ((status->st_mode & S_ISGID) != 0 && status->st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

/* For g_free(); NULL if it is no script. */
static char *read_interpreter(int fd)
{
    char line[SCRIPT_LINE_BYTES + 1] = {0};
    if (file_read_at(fd, line, SCRIPT_LINE_BYTES, 0) < 0 || !g_str_has_prefix(line, "#!")) {
        return NULL;
    }
    const char *start = line + 2 + strspn(line + 2, " \t");
    return g_strndup(start, strcspn(start, " \t\n"));
}

/* Sets `interpreter` instead, if it is a script. */
static enum obstacle judge_file(const char *path, char **interpreter)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
        return OBSTACLE_NONE;
    }
    enum obstacle obstacle = OBSTACLE_NONE;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        *interpreter = read_interpreter(fd);
        (void)elf_version(EV_CURRENT);
        Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
        obstacle = judge_elf(elf, fd, path);
        (void)elf_end(elf);
        (void)close(fd);
    }
    if (obstacle == OBSTACLE_NONE && *interpreter == NULL && gains_privileges(path, &status)) {
        return OBSTACLE_PRIVILEGED;
    }
    return obstacle;
}

bool run_program_check(const char *name)
{
    static const char *const descriptions[] = {
        [OBSTACLE_STATIC] = "is linked statically",
        [OBSTACLE_GO] = "is a Go program",
        [OBSTACLE_PRIVILEGED] = "is set-uid, set-gid or has file capabilities",
        [OBSTACLE_OTHER_LIBC] = "does not use glibc",
        [OBSTACLE_OTHER_MACHINE] = "is built for another architecture",
    };
    char *next = g_find_program_in_path(name);
    enum obstacle obstacle = OBSTACLE_NONE;
    for (int depth = 0; next != NULL && depth <= SCRIPT_DEPTH_MAX; depth++) {
        g_autofree char *path = g_steal_pointer(&next);
        obstacle = judge_file(path, &next);
        if (obstacle != OBSTACLE_NONE) {
            output_note("warning: '%s' %s, so the agent cannot profile it; 'tailrace attach PID' "
                        "samples its CPU from outside",
                        path, descriptions[obstacle]);
        }
    }
    g_free(next);
    return obstacle != OBSTACLE_OTHER_LIBC && obstacle != OBSTACLE_OTHER_MACHINE;
}

/* The kernel blames the program for a missing interpreter. */
static bool explain_missing_interpreter(const char *name)
{
    g_autofree char *path = g_find_program_in_path(name);
    if (path == NULL) {
        return false;
    }
    g_autofree char *interpreter = NULL;
    (void)judge_file(path, &interpreter);
    if (interpreter == NULL) {
        output_note("cannot run '%s': the loader that it names is missing", name);
    } else {
        output_note("cannot run '%s': its interpreter '%s' is missing%s", name, interpreter,
                    g_str_has_suffix(interpreter, "\r") ? "; the script has CRLF line ends" : "");
    }
    return true;
}

int run_program_refuse(const char *name, int cause)
{
    if (cause != ENOENT) {
        bool is_directory = cause == EACCES && g_file_test(name, G_FILE_TEST_IS_DIR);
        output_note("cannot run '%s': %s", name, g_strerror(is_directory ? EISDIR : cause));
        return STATUS_CANNOT_RUN;
    }
    if (!explain_missing_interpreter(name)) {
        output_note("cannot run '%s': %s", name,
                    strchr(name, '/') != NULL ? g_strerror(cause) : "command not found");
    }
    return STATUS_NOT_FOUND;
}
