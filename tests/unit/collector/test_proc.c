#include "collector/proc/maps.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

/* Returns the test's directory, which stands in for a process's in /proc. */
static int process_with(const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(unit_directory(), name, NULL);
    CHECK(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    return open(unit_directory(), O_RDONLY | O_DIRECTORY);
}

TEST(a_status_is_read_past_any_number_of_groups)
{
    g_autoptr(GString) status = g_string_new("Name:\ta\nUid:\t7\t8\t9\t10\nGroups:\t");
    for (int group = 0; group < 65536; group++) {
        g_string_append_printf(status, "%d ", 1000000000 + group);
    }
    g_string_append(status, "\nNSpid:\t4321\t1\nCapEff:\t00000000000001ff\n");
    int fd = process_with("status", status->str);
    uint64_t numbers[3];
    CHECK_INT(proc_status_numbers(fd, "NSpid", numbers, 3), 2);
    CHECK(numbers[0] == 4321 && numbers[1] == 1);
    CHECK_INT(proc_status_numbers(fd, "Uid", numbers, 3), 3);
    CHECK_INT(numbers[2], 9);
    CHECK_INT(proc_status_numbers(fd, "CapEff", numbers, 3), 1);
    CHECK_INT(numbers[0], 0x1ff);
    CHECK_INT(proc_status_numbers(fd, "Gid", numbers, 3), 0);
    close(fd);
}

TEST(neighbouring_mappings_are_one_file_whose_path_keeps_its_blanks)
{
    int fd = process_with("maps", "1000-2000 r--p 00000000 08:01 12    /a b \n"
                                  "2000-3000 r-xp 00001000 08:01 12    /a b \n"
                                  "3000-4000 rw-p 00000000 00:00 0 \n"
                                  "5000-6000 r--p 00000000 08:01 13    /c (deleted)\n"
                                  "7000-8000 r-xp 00000000 00:00 0     [vdso]\n");
    g_autoptr(GArray) files = maps_read(fd);
    close(fd);
    CHECK_INT(files->len, 2);
    const struct mapped_file *file = (const struct mapped_file *)files->data;
    CHECK(file[0].start == 0x1000 && file[0].end == 0x3000 && file[0].has_code);
    CHECK_STRING(file[0].path, "/a b ");
    CHECK_STRING(file[0].link, "map_files/1000-2000");
    CHECK(file[1].inode == 13 && !file[1].has_code);
    CHECK_STRING(file[1].path, "/c (deleted)");
}
