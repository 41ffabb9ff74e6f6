#include "collector/spool/memo.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "proto/record.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define MEMO_FILE "memo"

enum {
    SAVED_EMITS = 24,
    /* A repeated request may wait behind all of the local socket's callers and its backlog. */
    REMEMBERED_EMITS = 16384,
    FILE_BYTES_MAX = 512, /* One sector, which a power cut does not tear. */
};

struct arrears {
    uint64_t total;
    uint64_t reported;
    uint64_t pool_ids[MEMO_POOLS];
};

struct memo {
    int state_fd;
    int fd;
    struct arrears arrears;
    uint64_t emit_ids[REMEMBERED_EMITS]; /* Newest first. */
};

static bool save(const struct memo *memo, struct error *err)
{
    Tailrace__Memo saved = TAILRACE__MEMO__INIT;
    saved.has_arrears_total = true;
    saved.arrears_total = memo->arrears.total;
    saved.has_arrears_reported = true;
    saved.arrears_reported = memo->arrears.reported;
    saved.n_pool_ids = MEMO_POOLS;
    saved.pool_ids = (uint64_t *)memo->arrears.pool_ids;
    saved.n_emit_ids = SAVED_EMITS;
    saved.emit_ids = (uint64_t *)memo->emit_ids;
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    record_append(bytes, RECORD_MEMO, &saved.base, NULL, 0);
    return file_write_at(memo->fd, bytes->data, bytes->len, 0) ||
           error_from_errno(err, "cannot write '" MEMO_FILE "' in the state directory");
}

static void save_or_warn(const struct memo *memo)
{
    struct error err;
    if (!save(memo, &err)) {
        log_warn("%s", err.message);
    }
}

/* The arrears are all that is left of their events, and a stale count would be reported twice. */
static void sync_or_warn(const struct memo *memo)
{
    if (fdatasync(memo->fd) != 0 || fsync(memo->state_fd) != 0) {
        log_warn("cannot sync '" MEMO_FILE "' in the state directory: %s", g_strerror(errno));
    }
}

static bool load(struct memo *memo, struct error *err)
{
    uint8_t bytes[FILE_BYTES_MAX];
    ssize_t size = file_read_at(memo->fd, bytes, sizeof bytes, 0);
    size_t offset = 0;
    struct record record;
    Tailrace__Memo *saved = NULL;
    if (size > 0 && record_next(bytes, (size_t)size, &offset, &record)) {
        if (!record_check_version(&record, MEMO_FILE, err)) {
            return false;
        }
        saved = tailrace__memo__unpack(NULL, record.meta_bytes, record.meta);
    }
    if (saved != NULL && saved->n_pool_ids == MEMO_POOLS && saved->n_emit_ids == SAVED_EMITS) {
        memo->arrears.total = saved->arrears_total;
        memo->arrears.reported = MIN(saved->arrears_reported, saved->arrears_total);
        memcpy(memo->arrears.pool_ids, saved->pool_ids, sizeof memo->arrears.pool_ids);
        memcpy(memo->emit_ids, saved->emit_ids, SAVED_EMITS * sizeof(uint64_t));
    } else {
        if (size != 0) {
            log_warn("'" MEMO_FILE "' in the state directory is corrupt; starting it afresh");
        }
        /* Now, to claim its disk space while there is some. */
        save_or_warn(memo);
    }
    tailrace__memo__free_unpacked(saved, NULL);
    return true;
}

struct memo *memo_open(int state_fd, struct error *err)
{
    struct memo *memo = g_new0(struct memo, 1);
    memo->state_fd = state_fd;
    memo->fd = openat(state_fd, MEMO_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (memo->fd < 0) {
        error_from_errno(err, "cannot open '" MEMO_FILE "' in the state directory");
    } else if (load(memo, err)) {
        /* The last collector may have been killed before it could. */
        if (memo->arrears.total > 0) {
            sync_or_warn(memo);
        }
        return memo;
    }
    memo_free(memo);
    return NULL;
}

void memo_free(struct memo *memo)
{
    if (memo != NULL && memo->fd >= 0) {
        (void)close(memo->fd);
    }
    g_free(memo);
}

bool memo_has_emit(const struct memo *memo, uint64_t id)
{
    for (size_t i = 0; id != 0 && i < REMEMBERED_EMITS; i++) {
        if (memo->emit_ids[i] == id) {
            return true;
        }
    }
    return false;
}

const uint64_t *memo_pool_ids(const struct memo *memo)
{
    return memo->arrears.pool_ids;
}

void memo_apply_note(struct memo *memo, const Tailrace__Note *note)
{
    uint64_t reported = MIN(note->arrears_reported, memo->arrears.total);
    bool reports_more = reported > memo->arrears.reported;
    memo->arrears.reported = MAX(memo->arrears.reported, reported);
    bool is_new_emit = note->emit_id != 0 && !memo_has_emit(memo, note->emit_id);
    if (is_new_emit) {
        memmove(memo->emit_ids + 1, memo->emit_ids, sizeof memo->emit_ids - sizeof(uint64_t));
        memo->emit_ids[0] = note->emit_id;
    }
    if (reports_more || is_new_emit) {
        save_or_warn(memo);
    }
    if (reports_more) {
        sync_or_warn(memo);
    }
}

bool memo_add_arrears(struct memo *memo, const uint64_t *pool_ids, size_t count, uint64_t events,
                      struct error *err)
{
    struct arrears before = memo->arrears;
    memo->arrears = (struct arrears){before.total + events, before.reported, {0}};
    memcpy(memo->arrears.pool_ids, pool_ids, count * sizeof *pool_ids);
    if (!save(memo, err)) {
        memo->arrears = before;
        return false;
    }
    sync_or_warn(memo);
    return true;
}

uint64_t memo_arrears_total(const struct memo *memo)
{
    return memo->arrears.total;
}

uint64_t memo_arrears_due(const struct memo *memo)
{
    return memo->arrears.total - memo->arrears.reported;
}
