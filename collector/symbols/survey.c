#include "collector/symbols/survey.h"

#include "collector/proc/maps.h"
#include "collector/proc/root.h"
#include "collector/symbols/elf_file.h"
#include "common/base/file.h"

#include <inttypes.h>

static GHashTable *new_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct survey *survey_new(void)
{
    struct survey *survey = g_rc_box_new0(struct survey);
    survey->sightings = g_ptr_array_new_with_free_func((GDestroyNotify)sighting_free);
    survey->seen = new_set();
    return survey;
}

static void clear_survey(void *data)
{
    struct survey *survey = data;
    g_ptr_array_unref(survey->sightings);
    g_hash_table_unref(survey->seen);
}

void survey_unref(struct survey *survey)
{
    g_rc_box_release_full(survey, clear_survey);
}

/* 0 if it cannot be read. */
static uint64_t read_size_pages(const struct survey *survey, struct process_finder *finder)
{
    struct error unused;
    int process_fd = process_finder_open(finder, &survey->claim, &unused);
    g_autoptr(GString) text = proc_read_at(process_fd, "statm");
    file_close(&process_fd);
    return text == NULL ? 0 : proc_number(text->str, 0);
}

static void identify(struct survey *survey, const struct root *root, const struct mapped_file *file)
{
    int fd = root_open(root, file->path);
    Elf *elf = elf_file_begin(fd);
    if (elf != NULL) {
        struct sighting *sighting = g_new(struct sighting, 1);
        *sighting = (struct sighting){
            .module = {MODULE_LIBRARY, g_strdup(file->path), elf_file_build_id(elf), file->start},
            .end = file->end,
        };
        g_ptr_array_add(survey->sightings, sighting);
    }
    (void)elf_end(elf);
    file_close(&fd);
}

void survey_run(struct survey *survey, struct process_finder *finder)
{
    uint64_t size_pages = read_size_pages(survey, finder);
    if (size_pages == 0 || size_pages == survey->size_pages) {
        return;
    }
    survey->size_pages = size_pages;
    struct root root;
    root_enter(&root, finder, &survey->claim);
    g_autoptr(GArray) files = maps_read(root.process_fd);
    g_autoptr(GHashTable) seen_before = survey->seen;
    survey->seen = new_set();
    for (guint i = 0; i < files->len; i++) {
        const struct mapped_file *file = &g_array_index(files, struct mapped_file, i);
        if (file->has_code) {
            char *key = g_strdup_printf("%" PRIx64 " %" PRIu64, file->start, file->inode);
            if (!g_hash_table_contains(seen_before, key)) {
                identify(survey, &root, file);
            }
            g_hash_table_add(survey->seen, key);
        }
    }
    root_leave(&root);
}

bool sighting_is_of(const struct sighting *sighting, const struct module *module)
{
    if (module->address < sighting->module.address || module->address >= sighting->end ||
        !build_id_equal(&module->build_id, &sighting->module.build_id)) {
        return false;
    }
    g_autofree char *name = g_path_get_basename(module->path);
    return module->build_id.size > 0 || strstr(sighting->module.path, name) != NULL;
}

void sighting_free(struct sighting *sighting)
{
    if (sighting != NULL) {
        g_free(sighting->module.path);
        g_free(sighting);
    }
}
