#include "collector/drain/decoder.h"

#include "collector/drain/records.h"
#include "collector/drain/stacks.h"
#include "collector/symbols/demangle.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "proto/labels.h"

#define NO_INDEX UINT32_MAX

enum {
    TYPE_FLAGS = POOL_FLAG_DOUBLE | POOL_FLAG_UNFINISHED,
    ATTR_FLAGS = POOL_FLAG_TRUNCATED | POOL_FLAG_ASYNC | POOL_FLAG_PARTIAL_STACK,
};

/* The batch of one destination. */
struct lane {
    struct batch_builder *builder;
    const size_t *full_bytes;
    struct stacks *stacks; /* NULL for one that takes only spans. */
    uint32_t process;      /* Both are NO_INDEX until it has an event of theirs. */
    uint32_t thread;
};

/* A site's lane and its index in that batch's types, valid while `key` matches. */
struct site_type {
    uint64_t key;
    uint32_t type;
    enum destination destination;
};

struct decoder {
    struct outbox *outbox;
    const struct host *host;
    const struct recordings *recordings;

    struct pool_file *pool;
    struct pool_time time;
    GArray *labels;
    bool has_source; /* `source` and `labels` are filled in only when they are needed. */
    struct event_process source;

    uint64_t batch_number;
    uint64_t generation;              /* Changes with the pool and with the batch. */
    const struct pool_record *thread; /* May be NULL. */
    struct lane lanes[TO_NOWHERE];
    GString *mangled_type; /* The last that was thrown, which is likely to be the next. */
    char *type;
    struct site_type site_types[POOL_SITES];
};

static struct lane lane_new(struct batch_builder *builder, const size_t *full_bytes)
{
    return (struct lane){builder, full_bytes, stacks_new(builder, full_bytes), NO_INDEX, NO_INDEX};
}

struct decoder *decoder_new(struct outbox *outbox, const struct host *host,
                            const struct recordings *recordings)
{
    struct decoder *decoder = g_new0(struct decoder, 1);
    decoder->outbox = outbox;
    decoder->host = host;
    decoder->recordings = recordings;
    decoder->labels = g_array_new(false, false, sizeof(struct event_label));
    decoder->lanes[TO_STREAM] = lane_new(outbox->builder, &outbox->full_bytes);
    decoder->lanes[TO_FLIGHT] = lane_new(outbox->flight_builder, &outbox->flight_full_bytes);
    decoder->mangled_type = g_string_new(NULL);
    decoder->type = g_strdup("");
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (decoder != NULL) {
        g_array_unref(decoder->labels);
        stacks_free(decoder->lanes[TO_STREAM].stacks);
        stacks_free(decoder->lanes[TO_FLIGHT].stacks);
        g_string_free(decoder->mangled_type, true);
        g_free(decoder->type);
        g_free(decoder);
    }
}

static const struct event_process *source_of(struct decoder *decoder)
{
    const struct pool_identity *identity = &decoder->pool->identity;
    if (!decoder->has_source) {
        const GArray *host_labels = decoder->host->labels;
        g_array_set_size(decoder->labels, 0);
        g_array_append_vals(decoder->labels, host_labels->data, host_labels->len);
        struct error err;
        if (!labels_parse(identity->labels, decoder->labels, &err)) {
            log_warn("TAILRACE_LABELS of '%s': %s", identity->service, err.message);
        }
        decoder->source = (struct event_process){
            .host = text_of(decoder->host->name),
            .service = text_of(identity->service),
            .has_pid = decoder->pool->header != NULL &&
                       !(decoder->pool->is_attached && identity->pid == 0),
            .pid = identity->pid,
            .id = decoder->pool->id,
            .labels = (const struct event_label *)decoder->labels->data,
            .label_count = decoder->labels->len,
        };
        decoder->has_source = true;
    }
    return &decoder->source;
}

void decoder_begin(struct decoder *decoder, struct pool_file *pool)
{
    decoder->pool = pool;
    decoder->has_source = false;
    decoder->batch_number = decoder->outbox->batch_number - 1;
    decoder->time = timebase_pool_time(decoder->outbox->timebase, &pool->identity);
    pool->audience.own_profilers = pool->profile != NULL ? pool->profile->own_profilers : 0;
    if (!recordings_are_current(decoder->recordings, &pool->audience) ||
        pool->matched_renamings != pool->renamings) {
        recordings_match(decoder->recordings, source_of(decoder), &pool->audience);
        pool->matched_renamings = pool->renamings;
    }
}

static void add_own_at(struct decoder *decoder, struct event *event, int64_t time_ns)
{
    event->time_ns = time_ns;
    event->category = text_of(EVENT_OWN_CATEGORY);
    event->process = *source_of(decoder);
    outbox_add(decoder->outbox, event);
}

void decoder_add_reading(struct decoder *decoder, struct event reading, uint64_t ticks)
{
    reading.time_ns = pool_time_wall_ns(&decoder->time, ticks);
    reading.process = *source_of(decoder);
    enum destination destination = recordings_route_profiler(
        decoder->recordings, &decoder->pool->audience, POOL_PROFILER_PROCESS);
    outbox_add_to(decoder->outbox, destination, &reading);
}

void decoder_add_own(struct decoder *decoder, struct event event, uint64_t ticks)
{
    add_own_at(decoder, &event, pool_time_wall_ns(&decoder->time, ticks));
}

static void add_loss_at(struct decoder *decoder, struct event loss, uint64_t since_ticks,
                        int64_t time_ns)
{
    struct event_attr attrs[2];
    if (decoder->pool->profile != NULL) {
        int64_t since_ns = pool_time_wall_ns(
            &decoder->time, MAX(since_ticks, decoder->pool->identity.anchor_ticks));
        size_t count = 0;
        if (loss.attr_count > 0) {
            attrs[count++] = loss.attrs[0];
        }
        attrs[count++] = (struct event_attr){
            text_of("since"), {.type = VALUE_INT, .integer = MIN(since_ns, time_ns)}};
        loss.attrs = attrs;
        loss.attr_count = count;
    }
    add_own_at(decoder, &loss, time_ns);
}

void decoder_add_loss(struct decoder *decoder, struct event loss, uint64_t since_ticks,
                      uint64_t ticks)
{
    add_loss_at(decoder, loss, since_ticks, pool_time_wall_ns(&decoder->time, ticks));
}

void decoder_add_damage(struct decoder *decoder, uint64_t least_events)
{
    struct event loss = event_loss_of_at_least(POOL_CORRUPT_LOSS, (int64_t)least_events, 0);
    add_loss_at(decoder, loss, 0, clock_wall_ns());
}

/* The records that follow are of this thread. */
static void set_thread(struct decoder *decoder, const struct pool_record *thread)
{
    bool is_new_batch = decoder->batch_number != decoder->outbox->batch_number;
    decoder->batch_number = decoder->outbox->batch_number;
    decoder->generation += is_new_batch;
    decoder->thread = thread;
    for (size_t i = 0; i < G_N_ELEMENTS(decoder->lanes); i++) {
        decoder->lanes[i].thread = NO_INDEX;
        if (is_new_batch) {
            decoder->lanes[i].process = NO_INDEX;
        }
    }
}

/* `record` may be NULL. */
static uint32_t add_thread(struct batch_builder *builder, uint32_t process,
                           const struct pool_record *record)
{
    struct event where = {.has_tid = record != NULL, .tid = record == NULL ? 0 : record->site};
    struct record_field field;
    for (size_t at = pool_fixed_bytes(POOL_THREAD);
         record && record_next_field(record, &at, &field);) {
        if (field.tag == POOL_FIELD_NAME) {
            where.thread = field.value;
        }
    }
    return batch_builder_thread(builder, process, &where);
}

static void look_up_thread(struct decoder *decoder, struct lane *lane)
{
    if (lane->process == NO_INDEX) {
        stacks_begin(lane->stacks, decoder->pool);
        lane->process = batch_builder_process(lane->builder, source_of(decoder));
    }
    lane->thread = add_thread(lane->builder, lane->process, decoder->thread);
}

/* The type goes to `builder`, or with NULL to that of its destination. */
static bool look_up_type(struct decoder *decoder, const struct pool_record *record,
                         struct batch_builder *builder, struct site_type *known)
{
    static const enum event_kind kinds[] = {[POOL_MARK] = EVENT_MARK,
                                            [POOL_SPAN] = EVENT_SPAN,
                                            [POOL_COUNTER] = EVENT_COUNTER,
                                            [POOL_SAMPLE] = EVENT_SAMPLE};
    struct event what = {
        .kind = kinds[record->type],
        .has_dur = record->type == POOL_SPAN,
        .unfinished = (record->flags & POOL_FLAG_UNFINISHED) != 0,
    };
    if (record->type >= POOL_COUNTER) {
        what.value.type = (record->flags & POOL_FLAG_DOUBLE) != 0 ? VALUE_DOUBLE : VALUE_INT;
    }
    struct pool_site_name site;
    if (record->site != 0) {
        if (!pool_file_site_name(decoder->pool, record->site, &site)) {
            return false;
        }
        what.category = (struct text){site.text, site.category_bytes};
        what.name = (struct text){site.text + site.category_bytes, site.name_bytes};
    }
    struct record_field field;
    for (size_t at = pool_fixed_bytes(record->type); record_next_field(record, &at, &field);) {
        if (field.tag == POOL_FIELD_NAME) {
            what.category = field.key;
            what.name = field.value;
        } else if (field.tag == POOL_FIELD_UNIT) {
            what.unit = field.value;
        } else if (field.tag == POOL_FIELD_DURATION) {
            what.has_dur = true;
        }
    }
    known->destination = recordings_route(decoder->recordings, &decoder->pool->audience, &what);
    if (known->destination != TO_NOWHERE) {
        what.flight = known->destination == TO_FLIGHT;
        builder = builder != NULL ? builder : decoder->lanes[known->destination].builder;
        known->type = batch_builder_type(builder, &what);
    }
    return true;
}

static uint64_t number_in(struct text bytes)
{
    uint64_t number = 0;
    if (bytes.size == sizeof number) {
        memcpy(&number, bytes.data, sizeof number);
    }
    return number;
}

static void add_ids(struct batch_builder *builder, struct text value)
{
    struct pool_ids ids;
    if (value.size >= sizeof ids) {
        memcpy(&ids, value.data, sizeof ids);
        batch_builder_set(builder, BATCH_TRACE_HIGH, ids.trace_high);
        batch_builder_set(builder, BATCH_TRACE_LOW, ids.trace_low);
        batch_builder_set(builder, BATCH_ID, ids.id);
        batch_builder_set(builder, BATCH_PARENT, ids.parent);
    }
}

static void add_cxx_type(struct decoder *decoder, struct batch_builder *builder,
                         const struct record_field *field)
{
    GString *last = decoder->mangled_type;
    if (!text_equal(field->value, (struct text){last->str, last->len})) {
        g_string_append_len(g_string_truncate(last, 0), field->value.data,
                            (gssize)field->value.size);
        g_free(decoder->type);
        decoder->type = demangle_type(last->str, last->len);
    }
    batch_builder_attr(builder, field->key,
                       &(struct value){.type = VALUE_STRING, .string = text_of(decoder->type)});
}

static bool is_allocation(struct text name)
{
    return text_is(name, pool_profiler_name(POOL_PROFILER_ALLOC)) ||
           text_is(name, pool_profiler_name(POOL_PROFILER_HEAP));
}

static void add_flag(struct batch_builder *builder, const char *key)
{
    batch_builder_attr(builder, text_of(key), &(struct value){.type = VALUE_BOOL, .integer = 1});
}

static void add_flags(struct batch_builder *builder, unsigned flags)
{
    if ((flags & POOL_FLAG_ASYNC) != 0) {
        add_flag(builder, "async");
    }
    if ((flags & POOL_FLAG_TRUNCATED) != 0) {
        add_flag(builder, "tailrace.truncated");
    }
    if ((flags & POOL_FLAG_PARTIAL_STACK) != 0) {
        add_flag(builder, "tailrace.partial_stack");
    }
}

static void add_fields(struct decoder *decoder, struct lane *lane, const struct pool_record *record)
{
    struct batch_builder *builder = lane->builder;
    struct text spans[POOL_PAGE_BYTES / sizeof(struct pool_field)];
    size_t span_count = 0;
    struct text name = {0};
    struct text stack = {0};
    struct record_field field;
    for (size_t at = pool_fixed_bytes(record->type); record_next_field(record, &at, &field);) {
        struct value value = {.type = VALUE_NONE, .bits = number_in(field.value)};
        switch (field.tag) {
        case POOL_FIELD_INT:
            value.type = VALUE_INT;
            break;
        case POOL_FIELD_DOUBLE:
            value.type = VALUE_DOUBLE;
            break;
        case POOL_FIELD_BOOL:
            value = (struct value){.type = VALUE_BOOL, .integer = value.bits != 0};
            break;
        case POOL_FIELD_STRING:
            value = (struct value){.type = VALUE_STRING, .string = field.value};
            break;
        case POOL_FIELD_IDS:
            add_ids(builder, field.value);
            break;
        case POOL_FIELD_DURATION:
            batch_builder_set(
                builder, BATCH_DUR,
                tick_map_duration_ns(decoder->time.map, record->ticks, record->ticks + value.bits));
            break;
        case POOL_FIELD_STACK:
            stack = field.value;
            break;
        case POOL_FIELD_NAME:
            name = field.value;
            break;
        case POOL_FIELD_CXX_TYPE:
            add_cxx_type(decoder, builder, &field);
            break;
        case POOL_FIELD_SPAN:
            spans[span_count % G_N_ELEMENTS(spans)] = field.value;
            span_count++;
            break;
        default:
            break;
        }
        if (value.type != VALUE_NONE) {
            batch_builder_attr(builder, field.key, &value);
        }
    }
    if (span_count > 0) {
        batch_builder_spans(builder, spans, MIN(span_count, G_N_ELEMENTS(spans)));
    }
    bool is_whole = stack.size == 0 || lane->stacks == NULL ||
                    stacks_add(lane->stacks, stack, is_allocation(name));
    add_flags(builder, record->flags | (is_whole ? 0 : POOL_FLAG_TRUNCATED));
}

enum added {
    ADDED,
    ADDED_LAST, /* Its batch is full now. */
    ADDED_UNWANTED,
    ADDED_UNREADABLE,
};

__attribute__((always_inline)) static inline enum added add_event(struct decoder *decoder,
                                                                  const struct pool_record *record)
{
    size_t fixed_bytes = pool_fixed_bytes(record->type);
    if (record->type < POOL_MARK || record->type > POOL_SAMPLE || record->bytes < fixed_bytes ||
        record->site >= POOL_SITES) {
        return ADDED_UNREADABLE;
    }
    bool is_bare = true; /* A row and nothing else, so the batch grows by just a few bytes. */
    struct site_type *known = &decoder->site_types[record->site];
    uint64_t key = decoder->generation << 16 | record->type << 8 | (record->flags & TYPE_FLAGS);
    if (known->key != key) {
        if (!look_up_type(decoder, record, NULL, known)) {
            return ADDED_UNREADABLE;
        }
        /* Names, units and durations among the fields make each record's type its own. */
        known->key = record->site == 0 || record->type == POOL_SAMPLE ? 0 : key;
        is_bare = false;
    }
    if (known->destination == TO_NOWHERE) {
        return ADDED_UNWANTED;
    }
    struct lane *lane = &decoder->lanes[known->destination];
    if (lane->thread == NO_INDEX) {
        look_up_thread(decoder, lane);
    }
    struct batch_builder *builder = lane->builder;
    batch_builder_row(builder, pool_time_wall_ns(&decoder->time, record->ticks), known->type,
                      lane->thread);
    if (record->type == POOL_SPAN) {
        batch_builder_set(builder, BATCH_DUR,
                          tick_map_duration_ns(decoder->time.map, record->ticks, record->value));
    } else if (record->type != POOL_MARK) {
        batch_builder_set(builder, BATCH_VALUE, record->value);
    }
    if (record->bytes > fixed_bytes || (record->flags & ATTR_FLAGS) != 0) {
        add_fields(decoder, lane, record);
        is_bare = false;
    }
    return is_bare || batch_builder_bytes(builder) < *lane->full_bytes ? ADDED : ADDED_LAST;
}

size_t decoder_add_page(struct decoder *decoder, const struct page_copy *page)
{
    set_thread(decoder, NULL);
    uint64_t last_ticks = 0;
    uint64_t events = 0;
    uint64_t unreadable = 0;
    bool has_room = true;
    /* From the start, since the thread record that applies at the cursor lies before it. */
    size_t offset = sizeof(struct pool_page);
    while (offset < page->used && has_room) {
        const struct pool_record *record = record_at(page->bytes, offset, page->used);
        if (record == NULL) {
            unreadable++;
            offset = page->used;
            break;
        }
        if (record->type == POOL_THREAD) {
            set_thread(decoder, record);
        } else if (record->type < POOL_THREAD && offset >= page->cursor) {
            enum added added = add_event(decoder, record);
            if (added == ADDED_UNREADABLE) {
                unreadable++;
            } else {
                events += added != ADDED_UNWANTED;
                last_ticks = record->type == POOL_SPAN ? record->value : record->ticks;
                has_room = added != ADDED_LAST;
            }
        }
        offset += pool_align(record->bytes);
    }
    if (unreadable > 0) {
        decoder_add_damage(decoder, unreadable);
    }
    struct note_pool *part = note_pool(decoder->outbox->note, decoder->pool);
    part->events += events;
    part->ledger.alive_ticks = MAX(part->ledger.alive_ticks, last_ticks);
    return offset;
}

void decoder_add_open_span(struct decoder *decoder, const struct pool_record *thread,
                           const struct pool_record *span, uint64_t end_ticks)
{
    g_autofree struct pool_record *ended = g_memdup2(span, MAX(span->bytes, sizeof *span));
    ended->flags |= POOL_FLAG_UNFINISHED;
    ended->value = end_ticks;
    set_thread(decoder, thread);
    if (add_event(decoder, ended) == ADDED_UNREADABLE) {
        decoder_add_damage(decoder, 1);
    }
}

void decoder_copy_open_span(struct decoder *decoder, struct batch_builder *builder,
                            const struct pool_record *thread, const struct pool_record *span,
                            uint64_t now_ticks)
{
    struct site_type known;
    if (span->type != POOL_SPAN || span->site >= POOL_SITES ||
        !look_up_type(decoder, span, builder, &known) || known.destination == TO_NOWHERE) {
        return;
    }
    uint32_t process = batch_builder_process(builder, source_of(decoder));
    batch_builder_row(builder, pool_time_wall_ns(&decoder->time, span->ticks), known.type,
                      add_thread(builder, process, thread));
    batch_builder_set(builder, BATCH_DUR,
                      tick_map_duration_ns(decoder->time.map, span->ticks, now_ticks));
    add_fields(decoder, &(struct lane){.builder = builder}, span);
}
