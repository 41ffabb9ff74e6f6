#include "common/formats/chrome/pairs.h"

#include "common/base/hash.h"
#include "common/base/units.h"

enum {
    OPEN_BYTES_MAX = 256 << 20,
    TRACK_BYTES = 128, /* About what one takes, besides its key. */
    /* An end looks through so many open spans, the newest first. */
    SEARCHED_MAX = 1024,
};

struct open_span {
    GList place;
    struct open_span *outer;     /* The one before it, on its thread or with its id. */
    struct chrome_record record; /* Its text follows. */
};

/* The async spans that share an id. */
struct track {
    struct open_span *newest;
};

struct chrome_pairs {
    const struct chrome_places *places;
    struct open_span **innermost; /* Of each thread. */
    GHashTable *tracks;           /* By their key, a GString. */
    GString *key;
    GQueue all; /* Oldest first. */
    size_t bytes;
    struct open_span *lent;
    GQueue deferred;
    struct open_span *lent_end;
};

static void free_key(void *key)
{
    g_string_free(key, TRUE);
}

struct chrome_pairs *chrome_pairs_new(const struct chrome_places *places)
{
    struct chrome_pairs *pairs = g_new0(struct chrome_pairs, 1);
    pairs->places = places;
    pairs->innermost = g_new0(struct open_span *, chrome_places_count(places));
    pairs->tracks =
        g_hash_table_new_full(hash_gstring, (GEqualFunc)g_string_equal, free_key, g_free);
    pairs->key = g_string_new(NULL);
    return pairs;
}

void chrome_pairs_free(struct chrome_pairs *pairs)
{
    while (chrome_pairs_take_unended(pairs) != NULL || chrome_pairs_take_deferred(pairs) != NULL) {
        /* Each call frees the one before. */
    }
    g_free(pairs->innermost);
    g_hash_table_unref(pairs->tracks);
    g_string_free(pairs->key, TRUE);
    g_free(pairs);
}

static bool is_async(const struct chrome_record *record)
{
    return record->phase != 'B' && record->phase != 'E';
}

static size_t bytes_of(const struct chrome_record *record)
{
    size_t own = sizeof(struct open_span) + record->size;
    return is_async(record) ? own + TRACK_BYTES + record->category.size + record->id.size : own;
}

static uint64_t process_of(const struct chrome_pairs *pairs, const struct chrome_record *record)
{
    return chrome_places_thread(pairs->places, record->thread)->process->process.serial;
}

static void append_part(GString *key, struct text part)
{
    g_string_append_len(key, part.data, (gssize)part.size);
    g_string_append_c(key, '\0');
}

/* An id holds across processes, unless it says that it is local. */
static struct track *find_track(struct chrome_pairs *pairs, const struct chrome_record *record)
{
    uint64_t process = record->is_id_local ? process_of(pairs, record) : 0;
    GString *key = g_string_truncate(pairs->key, 0);
    g_string_append_len(key, (const char *)&process, sizeof process);
    g_string_append_c(key, g_ascii_isupper(record->phase) ? 'S' : 'b');
    append_part(key, chrome_text(record, record->category));
    append_part(key, chrome_text(record, record->scope));
    append_part(key, chrome_text(record, record->id));
    return g_hash_table_lookup(pairs->tracks, key);
}

static struct open_span **find_newest(struct chrome_pairs *pairs,
                                      const struct chrome_record *record)
{
    if (!is_async(record)) {
        return &pairs->innermost[record->thread];
    }
    struct track *track = find_track(pairs, record);
    if (track == NULL) {
        track = g_new0(struct track, 1);
        g_hash_table_insert(pairs->tracks,
                            g_string_new_len(pairs->key->str, (gssize)pairs->key->len), track);
    }
    return &track->newest;
}

static struct open_span *keep(struct chrome_pairs *pairs, const struct chrome_record *record,
                              GQueue *queue, struct error *err)
{
    pairs->bytes += bytes_of(record);
    if (pairs->bytes > OPEN_BYTES_MAX) {
        error_set(err, ERROR_LIMIT,
                  "entry %u: the spans that are open then are past the limit of %s", record->number,
                  units_format_size(OPEN_BYTES_MAX).text);
        return NULL;
    }
    char *memory = g_malloc(offsetof(struct open_span, record) + record->size);
    memcpy(memory + offsetof(struct open_span, record), record, record->size);
    struct open_span *span = (struct open_span *)memory;
    span->place = (GList){.data = span};
    g_queue_push_tail_link(queue, &span->place);
    return span;
}

bool chrome_pairs_begin(struct chrome_pairs *pairs, const struct chrome_record *record,
                        struct error *err)
{
    struct open_span *span = keep(pairs, record, &pairs->all, err);
    if (span != NULL) {
        struct open_span **newest = find_newest(pairs, record);
        span->outer = *newest;
        *newest = span;
    }
    return span != NULL;
}

bool chrome_pairs_defer(struct chrome_pairs *pairs, const struct chrome_record *record,
                        struct error *err)
{
    return keep(pairs, record, &pairs->deferred, err) != NULL;
}

const struct chrome_record *chrome_pairs_take_deferred(struct chrome_pairs *pairs)
{
    g_clear_pointer(&pairs->lent_end, g_free);
    GList *place = g_queue_pop_head_link(&pairs->deferred);
    if (place == NULL) {
        return NULL;
    }
    pairs->lent_end = place->data;
    pairs->bytes -= bytes_of(&pairs->lent_end->record);
    return &pairs->lent_end->record;
}

static const struct chrome_record *lend(struct chrome_pairs *pairs, struct open_span *span)
{
    g_free(pairs->lent);
    pairs->lent = span;
    if (span == NULL) {
        return NULL;
    }
    g_queue_unlink(&pairs->all, &span->place);
    pairs->bytes -= bytes_of(&span->record);
    return &span->record;
}

static struct open_span *unlink_span(struct open_span **link)
{
    struct open_span *span = link == NULL ? NULL : *link;
    if (span != NULL) {
        *link = span->outer;
    }
    return span;
}

static bool has_name_of(const struct chrome_record *begin, const struct chrome_record *end)
{
    return end->name.size == 0 ||
           text_equal(chrome_text(end, end->name), chrome_text(begin, begin->name));
}

/* In some order of the entries that share a time, any of these would be innermost: those that began
 * at the end's own time, and those that began last before it. */
static struct open_span **find_innermost(struct open_span **link, const struct chrome_record *end,
                                         bool is_deferred)
{
    struct open_span **in_file_order = NULL;
    int64_t earliest_ns = end->ts_ns;
    for (int i = 0; *link != NULL && i < SEARCHED_MAX; i++, link = &(*link)->outer) {
        const struct chrome_record *begin = &(*link)->record;
        earliest_ns = earliest_ns == end->ts_ns ? begin->ts_ns : earliest_ns;
        if (begin->ts_ns < earliest_ns) {
            break;
        }
        bool precedes = begin->ts_ns < end->ts_ns || begin->number < end->number;
        if (has_name_of(begin, end) && (precedes || end->name.size > 0)) {
            return link;
        }
        in_file_order = in_file_order == NULL && precedes ? link : in_file_order;
    }
    return is_deferred ? in_file_order : NULL;
}

/* Processes that were traced apart may use the same ids, so the end's own comes first. */
static struct open_span **find_beginning(const struct chrome_pairs *pairs, struct track *track,
                                         const struct chrome_record *end)
{
    struct open_span **foreign = NULL;
    struct open_span **link = &track->newest;
    for (int i = 0; *link != NULL && i < SEARCHED_MAX; i++, link = &(*link)->outer) {
        const struct chrome_record *begin = &(*link)->record;
        if (!has_name_of(begin, end)) {
            continue;
        }
        if (process_of(pairs, begin) == process_of(pairs, end)) {
            return link;
        }
        foreign = foreign != NULL ? foreign : link;
    }
    return foreign;
}

const struct chrome_record *chrome_pairs_end(struct chrome_pairs *pairs,
                                             const struct chrome_record *record, bool is_deferred)
{
    if (!is_async(record)) {
        struct open_span **innermost = &pairs->innermost[record->thread];
        return lend(pairs, unlink_span(find_innermost(innermost, record, is_deferred)));
    }
    struct track *track = find_track(pairs, record);
    if (track == NULL) {
        return NULL;
    }
    struct open_span *span = unlink_span(find_beginning(pairs, track, record));
    if (track->newest == NULL) {
        g_hash_table_remove(pairs->tracks, pairs->key);
    }
    return lend(pairs, span);
}

const struct chrome_record *chrome_pairs_take_unended(struct chrome_pairs *pairs)
{
    return lend(pairs, g_queue_peek_head(&pairs->all));
}
