#include "collector/proc/maps.h"

#include "common/base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    FILES_MAX = 65536 /* Those at higher addresses are left out. */
};

static void visit_lines(int dir_fd, const char *path, maps_visitor *visit, void *context)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (maps == NULL) {
        file_close(&fd);
        return;
    }
    char *text = NULL;
    size_t capacity = 0;
    while (getline(&text, &capacity, maps) > 0) {
        struct maps_line line = {0};
        char rights[5] = {0};
        int path_at = 0;
        text[strcspn(text, "\n")] = '\0';
        if (sscanf(text, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n", &line.start,
                   &line.end, rights, &line.offset, &line.inode, &path_at) == 5) {
            line.is_code = rights[2] == 'x';
            line.path = text + path_at;
            visit(context, &line);
        }
    }
    free(text);
    (void)fclose(maps);
}

void maps_visit(pid_t pid, maps_visitor *visit, void *context)
{
    visit_lines(AT_FDCWD, proc_path(proc_live_thread(pid), "maps").text, visit, context);
}

struct listing {
    const char *suffix;
    GPtrArray *names;
};

static void list_name(void *context, const struct maps_line *line)
{
    const struct listing *listing = context;
    if (g_str_has_suffix(line->path, listing->suffix)) {
        g_ptr_array_add(listing->names, g_path_get_basename(line->path));
    }
}

GPtrArray *maps_list_names(pid_t pid, const char *suffix)
{
    struct listing listing = {suffix, g_ptr_array_new_with_free_func(g_free)};
    maps_visit(pid, list_name, &listing);
    return listing.names;
}

bool maps_have_file(pid_t pid, const char *suffix)
{
    g_autoptr(GPtrArray) names = maps_list_names(pid, suffix);
    return names->len > 0;
}

static void clear_file(void *data)
{
    g_free(((struct mapped_file *)data)->path);
}

static void add_to_files(void *context, const struct maps_line *line)
{
    GArray *files = context;
    if (line->inode == 0 || strchr(line->path, '/') == NULL || files->len == FILES_MAX) {
        return;
    }
    struct mapped_file *last =
        files->len == 0 ? NULL : &g_array_index(files, struct mapped_file, files->len - 1);
    if (last != NULL && last->inode == line->inode && strcmp(last->path, line->path) == 0) {
        last->end = line->end;
        last->has_code = last->has_code || line->is_code;
        return;
    }
    struct mapped_file file = {
        .start = line->start,
        .end = line->end,
        .inode = line->inode,
        .has_code = line->is_code,
        .path = g_strdup(line->path),
    };
    g_snprintf(file.link, sizeof file.link, "map_files/%" PRIx64 "-%" PRIx64, file.start, file.end);
    g_array_append_val(files, file);
}

GArray *maps_read(int process_fd)
{
    GArray *files = g_array_new(false, false, sizeof(struct mapped_file));
    g_array_set_clear_func(files, clear_file);
    visit_lines(process_fd, "maps", add_to_files, files);
    return files;
}
