#include "collector/dotnet/assemblies.h"

#include "collector/proc/maps.h"
#include "collector/proc/proc.h"
#include "common/base/clock.h"
#include "common/base/file.h"

#define READ_EVERY_NS (60 * NS_PER_SECOND)

void assemblies_clear(struct assemblies *assemblies)
{
    g_clear_pointer(&assemblies->files, g_array_unref);
}

static void read_files(struct assemblies *assemblies, int64_t now_ns)
{
    assemblies_clear(assemblies);
    int process_fd = proc_open(assemblies->pid);
    assemblies->files = maps_read(process_fd);
    assemblies->read_ns = now_ns;
    file_close(&process_fd);
}

char *assemblies_name(struct assemblies *assemblies, uint64_t address, int64_t now_ns)
{
    if (assemblies->files == NULL || now_ns - assemblies->read_ns >= READ_EVERY_NS) {
        read_files(assemblies, now_ns);
    }
    for (guint i = 0; i < assemblies->files->len; i++) {
        const struct mapped_file *file = &g_array_index(assemblies->files, struct mapped_file, i);
        if (address >= file->start && address < file->end && g_str_has_suffix(file->path, ".dll")) {
            g_autofree char *base = g_filename_display_basename(file->path);
            return g_strdup_printf("[%s]", base);
        }
    }
    return NULL;
}
