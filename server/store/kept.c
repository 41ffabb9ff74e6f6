#include "server/store/kept.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "proto/message.h"
#include "server/store/disk.h"

#include <inttypes.h>
#include <unistd.h>

static const struct {
    const char *name;
    enum record_type type;
    const ProtobufCMessageDescriptor *descriptor;
} files[KEPT_FILES] = {
    [KEPT_RULES] = {"rules", RECORD_RULE, &tailrace__definition__descriptor},
    [KEPT_RULE_COUNTS] = {"rules.counts", RECORD_RULE_COUNTS, &tailrace__rule_counts__descriptor},
    [KEPT_RECORDINGS] = {"recordings", RECORD_RECORDING, &tailrace__definition__descriptor},
    [KEPT_TRIGGERS] = {"triggers", RECORD_TRIGGER, &tailrace__definition__descriptor},
    [KEPT_SNAPSHOTS] = {"snapshots", RECORD_SNAPSHOT, &tailrace__kept_snapshot__descriptor},
    [KEPT_RECENT_SNAPSHOTS] = {"snapshots.recent", RECORD_SNAPSHOT,
                               &tailrace__kept_snapshot__descriptor},
};

const char *kept_name(enum kept_file file)
{
    return files[file].name;
}

GPtrArray *kept_list_new(void)
{
    return g_ptr_array_new_with_free_func(message_free);
}

/* NULL unless it is such a record. */
static void *unpack(const struct record *record, enum record_type type,
                    const ProtobufCMessageDescriptor *descriptor)
{
    return record->type != type
               ? NULL
               : protobuf_c_message_unpack(descriptor, NULL, record->meta_bytes, record->meta);
}

bool kept_decode(const uint8_t *data, size_t size, const char *path, enum kept_file file,
                 struct kept *kept, struct error *err)
{
    kept->is_there = true;
    kept->bytes = size;
    uint64_t promised = UINT64_MAX;
    uint64_t sound_bytes = 0;
    struct record record;
    for (size_t offset = 0; record_next(data, kept->bytes, &offset, &record);) {
        if (!record_check_version(&record, path, err)) {
            return false;
        }
        Tailrace__KeptHead *head =
            unpack(&record, RECORD_KEPT_HEAD, &tailrace__kept_head__descriptor);
        void *item = unpack(&record, files[file].type, files[file].descriptor);
        sound_bytes += head != NULL || item != NULL ? record.size : 0;
        if (head != NULL) {
            promised = head->items;
            message_free(head);
        }
        if (item != NULL) {
            g_ptr_array_add(kept->items, item);
        }
    }
    kept->is_damaged = sound_bytes != kept->bytes || promised != kept->items->len;
    return true;
}

bool kept_read(const char *data_dir, enum kept_file file, struct kept *kept, struct error *err)
{
    *kept = (struct kept){.items = kept_list_new()};
    g_autofree char *path = g_build_filename(data_dir, files[file].name, NULL);
    g_autofree char *data = NULL;
    g_autoptr(GError) cause = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &data, &size, &cause)) {
        return cause->code == G_FILE_ERROR_NOENT || error_set(err, ERROR_IO, "%s", cause->message);
    }
    return kept_decode((const uint8_t *)data, size, path, file, kept, err);
}

/* A second name needs no room, and leaves no moment at which the intact items are nowhere. */
static bool set_aside(struct store *store, enum kept_file file, const struct kept *kept,
                      struct error *err)
{
    const struct disk *disk = store_disk(store);
    const char *name = files[file].name;
    g_autofree char *aside = g_strdup_printf("%s.damaged-%" PRId64, name, clock_wall_ns());
    if (linkat(disk->dir_fd, name, disk->dir_fd, aside, 0) != 0) {
        return error_from_errno(err, "'%s/%s' is damaged, and cannot be set aside", disk->path,
                                name);
    }
    log_warn("'%s/%s' is damaged; kept it as '%s', and going on with what is intact: %u items",
             disk->path, name, aside, kept->items->len);
    struct error unsaved;
    if (!kept_save(store, file, kept->items, &unsaved)) {
        log_warn("%s", unsaved.message);
    }
    return true;
}

bool kept_load(struct store *store, enum kept_file file, struct kept *kept, struct error *err)
{
    struct disk *disk = store_disk(store);
    g_autofree char *draft = g_strconcat(files[file].name, ".new", NULL);
    (void)unlinkat(disk->dir_fd, draft, 0);
    if (!kept_read(disk->path, file, kept, err)) {
        return false;
    }
    disk->kept_bytes[file] = kept->bytes;
    return !kept->is_damaged || set_aside(store, file, kept, err);
}

GByteArray *kept_encode(enum kept_file file, const GPtrArray *items)
{
    GByteArray *data = g_byte_array_new();
    Tailrace__KeptHead head = TAILRACE__KEPT_HEAD__INIT;
    MESSAGE_SET(&head, items, items->len);
    record_append(data, RECORD_KEPT_HEAD, &head.base, NULL, 0);
    for (size_t i = 0; i < items->len; i++) {
        record_append(data, files[file].type, items->pdata[i], NULL, 0);
    }
    return data;
}

bool kept_save(struct store *store, enum kept_file file, const GPtrArray *items, struct error *err)
{
    struct disk *disk = store_disk(store);
    g_autoptr(GByteArray) data = kept_encode(file, items);
    if (!file_replace(disk->dir_fd, files[file].name, data->data, data->len, SEGMENT_FILE_MODE,
                      FILE_DURABLE, err)) {
        return false;
    }
    disk->kept_bytes[file] = data->len;
    return true;
}
