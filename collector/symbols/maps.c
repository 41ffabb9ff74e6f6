#include "collector/symbols/maps.h"

#include "collector/symbols/root.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

enum field {
    FIELD_RANGE,
    FIELD_RIGHTS,
    FIELD_OFFSET,
    FIELD_DEVICE,
    FIELD_INODE,
    FIELD_PATH,
    FIELDS,
};

enum {
    FILES_MAX = 65536 /* Those at higher addresses are left out. */
};

static void clear_file(void *data)
{
    g_free(((struct mapped_file *)data)->path);
}

static void add_line(GArray *files, const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, " ", FIELDS);
    if (g_strv_length(fields) != FIELDS) {
        return;
    }
    char *rest;
    struct mapped_file file = {
        .start = g_ascii_strtoull(fields[FIELD_RANGE], &rest, 16),
        .inode = g_ascii_strtoull(fields[FIELD_INODE], NULL, 10),
        .has_code = strchr(fields[FIELD_RIGHTS], 'x') != NULL,
    };
    file.end = *rest == '-' ? g_ascii_strtoull(rest + 1, NULL, 16) : 0;
    const char *path = g_strstrip(fields[FIELD_PATH]);
    struct mapped_file *last =
        files->len == 0 ? NULL : &g_array_index(files, struct mapped_file, files->len - 1);
    if (last != NULL && last->inode == file.inode && strcmp(last->path, path) == 0) {
        last->end = file.end;
        last->has_code = last->has_code || file.has_code;
    } else if (file.inode != 0) {
        g_snprintf(file.link, sizeof file.link, "map_files/%" PRIx64 "-%" PRIx64, file.start,
                   file.end);
        file.path = g_strdup(path);
        g_array_append_val(files, file);
    }
}

GArray *maps_read(int process_fd)
{
    GArray *files = g_array_new(false, false, sizeof(struct mapped_file));
    g_array_set_clear_func(files, clear_file);
    int fd = openat(process_fd, "maps", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (maps == NULL) {
        root_close(&fd);
        return files;
    }
    char *line = NULL;
    size_t capacity = 0;
    while (files->len < FILES_MAX && getline(&line, &capacity, maps) > 0) {
        if (strchr(line, '/') != NULL) {
            add_line(files, line);
        }
    }
    free(line);
    (void)fclose(maps);
    return files;
}
