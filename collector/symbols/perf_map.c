#include "collector/symbols/perf_map.h"

#include "collector/symbols/demangle.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <sys/stat.h>

enum {
    CHUNK_BYTES = 64 << 10, /* A longer line is skipped. */
    TAIL_BYTES = 256,
    /* Past this it forgets all and reads on, since the newest code is what runs. */
    KEPT_BYTES_MAX = 128 << 20,
    READ_BYTES_MAX = 256 << 20, /* At one time; of more, the end is read. */
    ENTRY_BYTES = 128,
    /* A file older than its process by more than this is one that another left under the pid. */
    START_SLACK_SECONDS = 2,
};

struct entry {
    uint64_t start;
    uint64_t end;
    char *name; /* A GRefString. */
};

struct perf_map {
    int directory_fd; /* Held, since a container's /tmp is out of reach once it has ended. */
    uint64_t user;    /* That the process runs as. */
    int64_t started_wall_seconds;
    GTree *entries; /* They do not overlap. */
    size_t bytes;
    struct stat status; /* At the last reading. */
    off_t offset;       /* After the last whole line. */
    uint32_t tail_hash; /* Of the bytes before `offset`. */
};

static int compare_entries(const void *a, const void *b, void *unused)
{
    (void)unused;
    uint64_t first = ((const struct entry *)a)->start;
    uint64_t second = ((const struct entry *)b)->start;
    return (first > second) - (first < second);
}

static void free_entry(void *data)
{
    struct entry *entry = data;
    g_ref_string_release(entry->name);
    g_free(entry);
}

struct perf_map *perf_map_new(void)
{
    struct perf_map *map = g_new0(struct perf_map, 1);
    map->directory_fd = -1;
    map->entries = g_tree_new_full(compare_entries, NULL, free_entry, NULL);
    return map;
}

void perf_map_free(struct perf_map *map)
{
    if (map != NULL) {
        file_close(&map->directory_fd);
        g_tree_unref(map->entries);
        g_free(map);
    }
}

size_t perf_map_bytes(const struct perf_map *map)
{
    return map->bytes;
}

/* The last that starts at or before the address. */
static struct entry *entry_up_to(const struct perf_map *map, uint64_t address)
{
    GTreeNode *after = g_tree_upper_bound(map->entries, &(struct entry){.start = address});
    GTreeNode *node = after == NULL ? g_tree_node_last(map->entries) : g_tree_node_previous(after);
    return node == NULL ? NULL : g_tree_node_key(node);
}

static void insert(struct perf_map *map, uint64_t start, uint64_t end, char *name)
{
    struct entry *entry = g_new(struct entry, 1);
    *entry = (struct entry){start, end, g_ref_string_acquire(name)};
    g_tree_insert(map->entries, entry, entry);
    map->bytes += ENTRY_BYTES + g_ref_string_length(name);
}

/* Takes the range out of the entries that it overlaps. */
static void clear_range(struct perf_map *map, uint64_t start, uint64_t end)
{
    for (struct entry *old; (old = entry_up_to(map, end - 1)) != NULL && old->end > start;) {
        if (old->end > end) {
            insert(map, end, old->end, old->name);
        }
        old->end = start;
        if (old->start >= start) {
            map->bytes -= ENTRY_BYTES + g_ref_string_length(old->name);
            g_tree_remove(map->entries, old);
        }
    }
}

static void forget(struct perf_map *map)
{
    g_tree_remove_all(map->entries);
    map->bytes = 0;
}

static void add_line(struct perf_map *map, char *line)
{
    line += g_str_has_prefix(line, TEXT_BOM) ? strlen(TEXT_BOM) : 0;
    char *size_text;
    char *rest;
    uint64_t start = g_ascii_strtoull(line, &size_text, 16);
    uint64_t end = start + g_ascii_strtoull(size_text, &rest, 16);
    if (end <= start || !g_ascii_isspace(*rest) || g_strstrip(rest)[0] == '\0') {
        return;
    }
    if (map->bytes > KEPT_BYTES_MAX) {
        forget(map);
    }
    char *name = g_ref_string_new(rest);
    clear_range(map, start, end);
    insert(map, start, end, name);
    g_ref_string_release(name);
}

/* A last line without its newline counts for now, and is read again when the file has grown. */
static void read_lines(struct perf_map *map, int fd)
{
    char chunk[CHUNK_BYTES + 1];
    bool is_mid_line = map->status.st_size - map->offset > READ_BYTES_MAX;
    map->offset = MAX(map->offset, map->status.st_size - READ_BYTES_MAX);
    for (ssize_t size = CHUNK_BYTES; size == CHUNK_BYTES && map->offset < map->status.st_size;) {
        size = file_read_at(fd, chunk, CHUNK_BYTES, map->offset);
        char *end = chunk + MAX(size, 0);
        *end = '\0';
        char *line = chunk;
        for (char *newline; (newline = memchr(line, '\n', end - line)) != NULL;
             line = newline + 1) {
            *newline = '\0';
            add_line(map, is_mid_line ? newline : line);
            is_mid_line = false;
        }
        if (size < CHUNK_BYTES) {
            add_line(map, is_mid_line ? end : line);
        } else if (line == chunk) {
            line = end;
            is_mid_line = true;
        }
        map->offset += line - chunk;
    }
}

static uint32_t hash_tail(const struct perf_map *map, int fd)
{
    char tail[TAIL_BYTES + 1] = {0};
    size_t size = MIN(map->offset, TAIL_BYTES);
    (void)file_read_at(fd, tail, size, map->offset - (off_t)size);
    return g_str_hash(tail);
}

static bool read_changes(struct perf_map *map, int fd, const struct stat *status)
{
    bool is_same_file = status->st_ino == map->status.st_ino;
    bool has_grown = status->st_size > map->status.st_size;
    if (is_same_file && status->st_size == map->status.st_size &&
        memcmp(&status->st_mtim, &map->status.st_mtim, sizeof status->st_mtim) == 0) {
        return false;
    }
    if (!is_same_file || !has_grown || hash_tail(map, fd) != map->tail_hash) {
        map->offset = 0;
    }
    map->status = *status;
    read_lines(map, fd);
    map->tail_hash = hash_tail(map, fd);
    return true;
}

static void meet_process(struct perf_map *map, const struct root *root,
                         const struct process_claim *claim)
{
    map->directory_fd = root->is_foreign ? -1 : root_open_place(root, "/tmp");
    map->user = claim->owner;
    int64_t started_wall_ns = claim->created_wall_ns;
    int64_t started_ns = proc_started_ns(root->process_fd);
    if (started_ns != INT64_MAX) {
        (void)proc_status_numbers(root->process_fd, "Uid", &map->user, 1);
        started_wall_ns = clock_wall_ns() - (proc_clock_ns() - started_ns);
    }
    map->started_wall_seconds = started_wall_ns / NS_PER_SECOND;
}

/* Anybody can make a file of that name. */
static bool is_from_process(const struct perf_map *map, const struct stat *status, uid_t owner)
{
    return (status->st_uid == map->user || status->st_uid == owner || status->st_uid == 0) &&
           status->st_mtime >= map->started_wall_seconds - START_SLACK_SECONDS;
}

bool perf_map_load(struct perf_map *map, const struct root *root, const struct process_claim *claim)
{
    if (map->directory_fd < 0) {
        meet_process(map, root, claim);
    }
    struct root directory = *root;
    directory.fd = map->directory_fd;
    g_autofree char *name = g_strdup_printf("perf-%" PRId64 ".map", claim->pid);
    int fd = root_open(&directory, name);
    struct stat status;
    bool has_changed = fstat(fd, &status) == 0 && is_from_process(map, &status, claim->owner) &&
                       read_changes(map, fd, &status);
    file_close(&fd);
    return has_changed;
}

struct name *perf_map_name(const struct perf_map *map, uint64_t address)
{
    const struct entry *entry = entry_up_to(map, address);
    struct name_frame frame = {0};
    if (entry != NULL && address < entry->end) {
        frame.function = demangle_applies(entry->name)
                             ? demangle(entry->name)
                             : name_copy_text(entry->name, strlen(entry->name));
    }
    return name_new(&frame, 1);
}
