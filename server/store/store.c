#include "common/base/units.h"
#include "server/store/backend.h"
#include "server/store/reader.h"
#include "server/store/view.h"

enum {
    KEEP_BYTES_MIN = 64 << 10
};

bool store_check_limits(const struct store_limits *limits, struct error *err)
{
    if (limits->roll_bytes < STORE_ROLL_BYTES_MIN) {
        return error_set(err, ERROR_INVALID, "--roll-size is %s; it must be at least 1KiB",
                         units_format_size(limits->roll_bytes).text);
    }
    if (limits->keep_bytes < KEEP_BYTES_MIN) {
        return error_set(err, ERROR_INVALID, "--keep-size is %s; it must be at least 64KiB",
                         units_format_size(limits->keep_bytes).text);
    }
    if (limits->roll_every_ns <= 0) {
        return error_set(err, ERROR_INVALID, "--roll-every must be longer than 0");
    }
    if (limits->keep_for_ns <= 0) {
        return error_set(err, ERROR_INVALID, "--keep-for must be longer than 0");
    }
    return true;
}

void store_close(struct store *store)
{
    if (store != NULL) {
        store->backend->close(store);
    }
}

void store_append(struct store *store, struct store_append *append)
{
    store->backend->append(store, append);
}

struct store_import *store_import_new(struct store *store)
{
    return store->backend->begin_import(store);
}

void store_note_host(struct store *store, const struct store_host *host)
{
    store->backend->note_host(store, host);
}

static int compare_hosts(const void *a, const void *b)
{
    return strcmp((*(struct store_host *const *)a)->name, (*(struct store_host *const *)b)->name);
}

GPtrArray *store_list_hosts(struct store *store)
{
    GPtrArray *hosts = store->backend->list_hosts(store);
    g_ptr_array_sort(hosts, compare_hosts);
    return hosts;
}

struct disk *store_disk(struct store *store)
{
    return store->disk;
}

struct store_health store_health(struct store *store)
{
    return store->backend->read_health(store);
}

size_t store_partitions(const struct store *store)
{
    return store->partitions;
}

uint64_t store_id(const struct store *store)
{
    return catalog_bounds(store->catalogs[0]).id;
}

struct store_bounds store_bounds(struct store *store, size_t partition)
{
    return catalog_promised_bounds(store->catalogs[partition]);
}

struct store_positions store_firsts(struct store *store)
{
    struct store_positions firsts = {.count = store->partitions};
    for (size_t i = 0; i < firsts.count; i++) {
        firsts.at[i] = store_bounds(store, i).first;
    }
    return firsts;
}

struct store_positions store_ends(struct store *store)
{
    struct store_positions ends = {.count = store->partitions};
    for (size_t i = 0; i < ends.count; i++) {
        ends.at[i] = store_bounds(store, i).end;
    }
    return ends;
}

bool store_is_shared(const struct store *store)
{
    return store->backend->catch_up != NULL;
}

bool store_catch_up(struct store *store, struct error *err)
{
    return !store_is_shared(store) || store->backend->catch_up(store, err);
}

bool store_is_in_touch(struct store *store, struct error *err)
{
    return !store_is_shared(store) || store->backend->is_in_touch(store, err);
}

GArray *store_list_segments(struct store *store)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct store_segment));
    for (size_t i = 0; i < store->partitions; i++) {
        g_autoptr(GArray) own = catalog_list_segments(store->catalogs[i]);
        g_array_append_vals(all, own->data, own->len);
    }
    return all;
}

struct store_view *store_view_new(struct store *store, struct time_range range,
                                  const struct store_positions *ends)
{
    return view_new(store->catalogs, range, ends);
}

struct store_reader *store_reader_new(struct store *store)
{
    return reader_new(store->catalogs, store->partitions);
}
