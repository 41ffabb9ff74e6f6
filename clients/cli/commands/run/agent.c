#include "clients/cli/commands/run/agent.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

#define AGENT_NAME "libtailrace-agent.so"
#define PRELOAD_SEPARATORS " :"
/* The loader has no way to quote these. */
#define PRELOAD_SPECIALS PRELOAD_SEPARATORS "$"

static char *find_agent(struct error *err)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    if (self == NULL) {
        error_set(err, ERROR_IO, "cannot find the agent without /proc/self/exe; mount /proc");
        return NULL;
    }
    g_autofree char *path = g_canonicalize_filename("../../lib/" AGENT_NAME, self);
    if (access(path, R_OK) != 0) {
        error_from_errno(err, "cannot read the agent, which is installed with tailrace as '%s'",
                         path);
        return NULL;
    }
    return g_steal_pointer(&path);
}

static bool make_link(const char *agent, const char *link)
{
    g_autofree char *directory = g_path_get_dirname(link);
    if (g_mkdir_with_parents(directory, 0755) != 0 ||
        (symlink(agent, link) != 0 && errno != EEXIST)) {
        return false;
    }
    g_autofree char *target = g_file_read_link(link, NULL);
    return g_strcmp0(target, agent) == 0;
}

/* The link outlasts us, as the command does, and lies where no other user can redirect it. */
static char *link_to_agent(const char *agent, struct error *err)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, agent, -1);
    g_autofree char *link =
        g_strdup_printf("%s/tailrace/%.16s/" AGENT_NAME, g_get_user_cache_dir(), digest);
    if (!g_path_is_absolute(link) || strpbrk(link, PRELOAD_SPECIALS) != NULL ||
        !make_link(agent, link)) {
        error_set(
            err, ERROR_IO,
            "LD_PRELOAD cannot hold a space, a colon or a $, as in '%s', and '%s' will not do "
            "for a link to it; move Tailrace, or set XDG_CACHE_HOME",
            agent, g_get_user_cache_dir());
        return NULL;
    }
    return g_steal_pointer(&link);
}

static bool is_agent(const char *library)
{
    return strcmp(library, AGENT_NAME) == 0 || g_str_has_suffix(library, "/" AGENT_NAME);
}

/* The agent comes first, so that it sees the calls to an allocator that is preloaded too. */
static void add_to_preload(const char *agent)
{
    const char *before = g_getenv("LD_PRELOAD");
    g_auto(GStrv) libraries = g_strsplit_set(before != NULL ? before : "", PRELOAD_SEPARATORS, -1);
    g_autoptr(GString) list = g_string_new(agent);
    for (char **library = libraries; *library != NULL; library++) {
        if (**library != '\0' && !is_agent(*library)) {
            g_string_append_printf(list, ":%s", *library);
        }
    }
    (void)g_setenv("LD_PRELOAD", list->str, true);
}

bool run_agent_preload(struct error *err)
{
    g_autofree char *agent = find_agent(err);
    if (agent == NULL) {
        return false;
    }
    g_autofree char *path =
        strpbrk(agent, PRELOAD_SPECIALS) != NULL ? link_to_agent(agent, err) : g_strdup(agent);
    if (path == NULL) {
        return false;
    }
    add_to_preload(path);
    return true;
}
