#include "collector/proc/container.h"

#include <string.h>

#define HEX_DIGITS "0123456789abcdef"
/* Of Kubernetes' names. An underscore parts them, and nothing else can get into a label. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

enum {
    ID_DIGITS = 64,
    SHORT_ID_DIGITS = 12,
    UID_BYTES = 36,
    STATIC_POD_UID_BYTES = 32,
};

struct ids {
    char pod[UID_BYTES + 1];
    char container[ID_DIGITS + 1];
};

struct names {
    char *namespace;
    char *pod;
    char *container;
};

/* `podUID` under cgroupfs; `kubepods-burstable-podUID.slice`, with underscores, under systemd. */
static void read_pod(const char *part, struct ids *ids)
{
    const char *dashed = g_strrstr(part, "-pod");
    const char *start = dashed != NULL ? dashed + 1 : part;
    if (!g_str_has_prefix(start, "pod")) {
        return;
    }
    start += strlen("pod");
    size_t size = strspn(start, HEX_DIGITS "-_");
    if (size == UID_BYTES || size == STATIC_POD_UID_BYTES) {
        *ids = (struct ids){0};
        g_strdelimit(memcpy(ids->pod, start, size), "_", '-');
    }
}

/* The id alone, or after the runtime's name: `docker-ID.scope`, `cri-containerd-ID.scope`,
 * `crio-ID`, `libpod-ID.scope`. conmon watches a container from outside. */
static void read_container(const char *part, struct ids *ids)
{
    const char *dash = strrchr(part, '-');
    const char *start = dash != NULL ? dash + 1 : part;
    if (strspn(start, HEX_DIGITS) == ID_DIGITS && strstr(part, "conmon") == NULL) {
        memcpy(ids->container, start, ID_DIGITS);
    }
}

/* Parts are judged one by one, since from a cgroup namespace a path starts anywhere. Of nested
 * containers, the innermost counts. */
static struct ids read_cgroups(const char *cgroups)
{
    struct ids ids = {0};
    g_auto(GStrv) lines = g_strsplit(cgroups, "\n", -1);
    for (char **line = lines; *line != NULL && ids.container[0] == '\0'; line++) {
        g_auto(GStrv) parts = g_strsplit_set(*line, "/:", -1);
        for (char **part = parts; *part != NULL; part++) {
            read_pod(*part, &ids);
            read_container(*part, &ids);
        }
    }
    return ids;
}

/* The one entry that ends in `suffix`, without it. NULL if there are none or several. */
static char *find_entry(const char *directory, const char *suffix)
{
    g_autoptr(GDir) dir = g_dir_open(directory, 0, NULL);
    g_autofree char *found = NULL;
    for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;) {
        if (g_str_has_suffix(name, suffix)) {
            if (found != NULL) {
                return NULL;
            }
            found = g_strndup(name, strlen(name) - strlen(suffix));
        }
    }
    bool is_sound = found != NULL && found[strspn(found, NAME_CHARACTERS "_")] == '\0';
    return is_sound ? g_steal_pointer(&found) : NULL;
}

/* containers/POD_NAMESPACE_CONTAINER-ID.log */
static bool name_by_container(const char *log_dir, const struct ids *ids, struct names *names)
{
    g_autofree char *directory = g_build_filename(log_dir, "containers", NULL);
    g_autofree char *suffix = g_strdup_printf("-%s.log", ids->container);
    g_autofree char *entry = find_entry(directory, suffix);
    g_auto(GStrv) parts = g_strsplit(entry == NULL ? "" : entry, "_", -1);
    if (g_strv_length(parts) != 3) {
        return false;
    }
    *names = (struct names){g_strdup(parts[1]), g_strdup(parts[0]), g_strdup(parts[2])};
    return true;
}

/* pods/NAMESPACE_POD_UID/CONTAINER, which tells the container only if there is one. */
static void name_by_pod(const char *log_dir, const struct ids *ids, struct names *names)
{
    g_autofree char *directory = g_build_filename(log_dir, "pods", NULL);
    g_autofree char *suffix = g_strdup_printf("_%s", ids->pod);
    g_autofree char *entry = find_entry(directory, suffix);
    g_auto(GStrv) parts = g_strsplit(entry == NULL ? "" : entry, "_", -1);
    if (g_strv_length(parts) == 2) {
        g_autofree char *own = g_strdup_printf("%s/%s%s", directory, entry, suffix);
        *names = (struct names){g_strdup(parts[0]), g_strdup(parts[1]),
                                ids->container[0] == '\0' ? NULL : find_entry(own, "")};
    }
}

static void append_label(GString *labels, const char *key, char *owned_value)
{
    if (owned_value != NULL) {
        g_string_append_printf(labels, ",%s=%s", key, owned_value);
        g_free(owned_value);
    }
}

bool container_append_labels(GString *labels, const char *cgroups, const char *log_dir)
{
    struct ids ids = read_cgroups(cgroups);
    struct names names = {0};
    bool has_container = ids.container[0] != '\0';
    bool is_named = has_container && name_by_container(log_dir, &ids, &names);
    if (!is_named && ids.pod[0] != '\0') {
        name_by_pod(log_dir, &ids, &names);
    }
    if (names.container == NULL && has_container) {
        names.container = g_strndup(ids.container, SHORT_ID_DIGITS);
    }
    append_label(labels, "namespace", names.namespace);
    append_label(labels, "pod", names.pod);
    append_label(labels, "container", names.container);
    return is_named || ids.pod[0] == '\0';
}
