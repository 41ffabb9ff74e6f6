#include "collector/proc/identity.h"

#include "collector/proc/container.h"
#include "collector/proc/proc.h"
#include "common/formats/nettrace/command.h"

/* As the SDK would have it, unless the program has put a title in its first argument. */
static const char *program_name(const char *first_argument, const char *kernel_name)
{
    const char *slash = strrchr(first_argument, '/');
    const char *name = slash != NULL ? slash + 1 : first_argument;
    name += *name == '-'; /* A login shell. */
    return *name == '\0' || strchr(first_argument, ' ') != NULL ? kernel_name : name;
}

/* The process's own labels come first, so those are left out if there is too little room. */
static void keep_labels(struct identity *identity, const GString *labels)
{
    const char *start = labels->str;
    while (start != NULL && strlen(start) >= sizeof identity->labels) {
        start = strchr(start + 1, ',');
    }
    g_strlcpy(identity->labels, start == NULL ? "" : start + (*start == ','),
              sizeof identity->labels);
}

static void append_assembly(GString *labels, const GString *arguments)
{
    if (!text_is(command_program(text_of(arguments->str)), "dotnet")) {
        return;
    }
    for (size_t at = 0; at < arguments->len; at += strlen(arguments->str + at) + 1) {
        struct text assembly = command_assembly(text_of(arguments->str + at));
        if (assembly.size > 0 && memchr(assembly.data, ',', assembly.size) == NULL) {
            g_string_append_printf(labels, COMMAND_ASSEMBLY_LABEL "=%.*s,", (int)assembly.size,
                                   assembly.data);
            return;
        }
    }
}

static bool read_as(struct identity *identity, pid_t pid, const char *program, const char *service,
                    const char *labels)
{
    pid_t tid = proc_live_thread(pid);
    g_autoptr(GString) arguments = proc_read(proc_path(tid, "cmdline").text);
    struct proc_stat stat;
    if (arguments == NULL || arguments->len == 0 || !proc_stat(pid, &stat)) {
        return false;
    }
    g_autoptr(GString) environment = proc_read(proc_path(tid, "environ").text);
    g_autoptr(GString) cgroups = proc_read(proc_path(tid, "cgroup").text);
    if (service == NULL) {
        service = proc_variable(environment, "TAILRACE_SERVICE");
    }
    *identity = (struct identity){.pid = pid, .witness = pid, .stat = stat};
    if (program == NULL) {
        program = program_name(arguments->str, stat.name);
    }
    g_strlcpy(identity->service, service != NULL ? service : program, sizeof identity->service);

    const char *own = proc_variable(environment, "TAILRACE_LABELS");
    g_autoptr(GString) all = g_string_new(NULL);
    append_assembly(all, arguments);
    g_string_append(all, own != NULL && strlen(own) < sizeof identity->labels ? own : "");
    identity->awaits_names =
        cgroups != NULL && !container_append_labels(all, cgroups->str, CONTAINER_LOG_DIR);
    if (labels != NULL) {
        g_string_append_printf(all, ",%s", labels);
    }
    keep_labels(identity, all);
    return true;
}

bool identity_read(struct identity *identity, pid_t pid, const char *service, const char *labels)
{
    return read_as(identity, pid, NULL, service, labels);
}

bool identity_inherit(struct identity *identity, pid_t pid, const char *program, pid_t parent)
{
    if (!read_as(identity, parent, program, NULL, NULL)) {
        return false;
    }
    identity->pid = pid;
    identity->stat = (struct proc_stat){0};
    identity->awaits_names = false;
    return true;
}
