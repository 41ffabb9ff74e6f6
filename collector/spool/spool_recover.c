#include "collector/spool/spool_inner.h"

#include "common/base/clock.h"
#include "common/base/log.h"

#include <dirent.h>
#include <inttypes.h>
#include <unistd.h>

/* Deletes the wrecks from that index on. One that still has frames to send goes with them. */
static void forget_wrecks_from(struct spool *spool, guint first)
{
    for (guint i = first; i < spool->wrecks->len; i++) {
        uint64_t number = g_array_index(spool->wrecks, uint64_t, i);
        bool is_queued = false;
        pthread_mutex_lock(&spool->lock);
        for (const GList *item = spool->files.head; item != NULL; item = item->next) {
            is_queued = is_queued || ((const struct spool_file *)item->data)->number == number;
        }
        pthread_mutex_unlock(&spool->lock);
        if (!is_queued) {
            (void)unlinkat(spool->dir_fd, spool_file_name(number).text, 0);
        }
    }
    g_array_set_size(spool->wrecks, first);
}

unsigned spool_wrecks(const struct spool *spool)
{
    return spool->wrecks->len;
}

void spool_forget_wrecks(struct spool *spool)
{
    forget_wrecks_from(spool, 0);
}

/* If frames are missing before the file, its own place in the stream lets the server count them
 * exactly, and the wrecks that held them need no report of their own. */
static void declare_gap_before(struct spool *spool, struct spool_file *file)
{
    const struct spool_file *previous = g_queue_peek_tail(&spool->files);
    bool continues =
        previous != NULL && stream_id_equal(&previous->end.stream, &file->start.stream);
    guint first_wreck = spool->wrecks->len;
    for (; first_wreck > 0; first_wreck--) {
        uint64_t number = g_array_index(spool->wrecks, uint64_t, first_wreck - 1);
        if (previous != NULL && number < previous->number + !continues) {
            break;
        }
    }
    bool follows_gap = continues ? previous->end.sequence < file->start.sequence
                                 : first_wreck < spool->wrecks->len && file->start.sequence > 1;
    if (follows_gap) {
        spool_file_erase_start(spool->dir_fd, file);
    }
    if (follows_gap || continues) {
        forget_wrecks_from(spool, first_wreck);
    }
}

static bool adopt_file(struct spool *spool, uint64_t number, struct error *err)
{
    struct spool_survey survey;
    if (!spool_file_survey(spool->dir_fd, number, &survey, err)) {
        return false;
    }
    struct spool_file_name name = spool_file_name(number);
    if (survey.damaged_bytes > 0 || survey.hides_loss) {
        log_warn("the spool file '%s' is corrupt or torn, with %" PRIu64 " of %" PRIu64
                 " bytes intact; sending what is left",
                 name.text, survey.bytes - survey.damaged_bytes, survey.bytes);
    }
    if (survey.last_note != NULL) {
        tailrace__note__free_unpacked(spool->last_note, NULL);
        spool->last_note = survey.last_note;
    }
    struct spool_file *file = survey.file;
    if (file != NULL) {
        declare_gap_before(spool, file);
    }
    if (file != NULL && (file->end.sequence > file->start.sequence || !file->has_start)) {
        file->unsynced_since_ns = clock_steady_ns();
        g_queue_push_tail(&spool->files, file);
        spool->bytes += file->bytes;
        spool->spooled_frames += MAX(file->end.sequence - file->start.sequence, 1);
    } else {
        spool_file_free(file);
        if (!survey.hides_loss) {
            (void)unlinkat(spool->dir_fd, name.text, 0);
        }
    }
    if (survey.hides_loss) {
        g_array_append_val(spool->wrecks, number);
    }
    spool->next_number = number + 1;
    return true;
}

bool spool_recover(struct spool *spool, struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandirat(spool->dir_fd, ".", &entries, NULL, alphasort);
    bool is_sound = count >= 0 || error_from_errno(err, "cannot list the spool");
    for (int i = 0; i < count; i++) {
        uint64_t number;
        if (is_sound && spool_file_number(entries[i]->d_name, &number)) {
            is_sound = adopt_file(spool, number, err);
        }
        free(entries[i]);
    }
    free(entries);
    return is_sound;
}
