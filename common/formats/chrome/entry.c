#include "common/formats/chrome/entry.h"

#include "common/formats/decimal.h"
#include "common/formats/sorter.h"
#include "proto/batch_builder.h"

/* What is cut off here leaves the event past its own limit, so the sink notices. */
enum {
    TEXT_BYTES_MAX = BATCH_EVENT_BYTES_MAX,
    ARGS_BYTES_MAX = 2 * BATCH_EVENT_BYTES_MAX,
    SHORT_TEXT_BYTES_MAX = 1024, /* Of ids and places. */
    MICROSECOND_DIGITS = 3,
};

/* The name, the category, both sets of args with one more member each, and the small parts. */
_Static_assert(2 * TEXT_BYTES_MAX + 2 * (ARGS_BYTES_MAX + 2 * TEXT_BYTES_MAX) + TEXT_BYTES_MAX <=
                   SORTER_RECORD_BYTES_MAX,
               "a record fits its buffer");

void chrome_entry_init(struct chrome_entry *entry)
{
    *entry = (struct chrome_entry){
        .record = g_malloc0(SORTER_RECORD_BYTES_MAX),
        .nested = g_string_new(NULL),
    };
}

void chrome_entry_clear(struct chrome_entry *entry)
{
    g_free(entry->record);
    g_string_free(entry->nested, TRUE);
}

void chrome_entry_begin(struct chrome_entry *entry)
{
    *entry->record = (struct chrome_record){.dur_ns = CHROME_NO_DUR, .size = sizeof *entry->record};
    *entry = (struct chrome_entry){.record = entry->record, .nested = entry->nested};
}

static void put(struct chrome_record *record, const void *data, size_t size)
{
    memcpy((char *)record + record->size, data, size);
    record->size += size;
}

/* Of a member that is given twice the first counts, so that a record has a greatest size. */
static void keep_text(struct chrome_record *record, struct chrome_slice *slice, struct text text,
                      size_t bytes_max)
{
    if (slice->offset == 0) {
        text = text.size > bytes_max ? text_cut(text, bytes_max) : text;
        *slice = (struct chrome_slice){record->size, text.size};
        put(record, text.data, text.size);
    }
}

static enum chrome_member member_of(struct text key)
{
    static const struct {
        const char *key;
        enum chrome_member member;
    } members[] = {
        {"ph", MEMBER_PHASE},    {"ts", MEMBER_TS},     {"pid", MEMBER_PID},
        {"tid", MEMBER_TID},     {"name", MEMBER_NAME}, {"cat", MEMBER_CATEGORY},
        {"dur", MEMBER_DUR},     {"args", MEMBER_ARGS}, {"id", MEMBER_ID},
        {"scope", MEMBER_SCOPE}, {"id2", MEMBER_ID2},   {CHROME_OWN "args", MEMBER_OWN_ARGS},
    };
    /* Unrolled, each comparison is of a size and a word. */
#pragma GCC unroll 16
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
        if (text_is(key, members[i].key)) {
            return members[i].member;
        }
    }
    return MEMBER_OTHER;
}

/* Some writers have only doubles. */
static struct text without_zero_fraction(struct text text)
{
    if (text.size < 3 || text.data[text.size - 1] != '0' || text.data[text.size - 2] != '.') {
        return text;
    }
    struct text whole = {text.data, text.size - strlen(".0")};
    struct value value;
    return decimal_read(whole, &value) ? whole : text;
}

/* A number may come as a string, and a string as a number. */
static void take_scalar(struct chrome_entry *entry, struct text text)
{
    struct chrome_record *record = entry->record;
    switch (entry->member) {
    case MEMBER_NAME:
        keep_text(record, &record->name, text, TEXT_BYTES_MAX);
        break;
    case MEMBER_CATEGORY:
        keep_text(record, &record->category, text, TEXT_BYTES_MAX);
        break;
    case MEMBER_PHASE:
        record->phase = text.size == 1 ? text.data[0] : '?';
        break;
    case MEMBER_TS:
        entry->has_ts = true;
        entry->has_bad_time |= !decimal_read_scaled(text, MICROSECOND_DIGITS, &record->ts_ns);
        break;
    case MEMBER_DUR:
        entry->has_bad_time |= !decimal_read_scaled(text, MICROSECOND_DIGITS, &record->dur_ns);
        break;
    case MEMBER_PID:
        keep_text(record, &entry->pid, without_zero_fraction(text), SHORT_TEXT_BYTES_MAX);
        break;
    case MEMBER_TID:
        keep_text(record, &entry->tid, without_zero_fraction(text), SHORT_TEXT_BYTES_MAX);
        break;
    case MEMBER_ID:
        keep_text(record, &record->id, text, SHORT_TEXT_BYTES_MAX);
        break;
    case MEMBER_SCOPE:
        keep_text(record, &record->scope, text, SHORT_TEXT_BYTES_MAX);
        break;
    default:
        break;
    }
}

/* It is {"local":ID} or {"global":ID}. */
static void take_id2(struct chrome_record *record, const struct json_token *token)
{
    if (token->type == JSON_TOKEN_KEY) {
        record->is_id_local = text_is(token->text, "local");
    } else {
        keep_text(record, &record->id, token->text, SHORT_TEXT_BYTES_MAX);
    }
}

/* Args. */

static void put_string(struct chrome_record *record, struct text text)
{
    text = text.size > TEXT_BYTES_MAX ? text_cut(text, TEXT_BYTES_MAX) : text;
    uint32_t size = text.size;
    put(record, &size, sizeof size);
    put(record, text.data, size);
}

static void put_value(struct chrome_record *record, struct value value)
{
    char type = (char)value.type;
    put(record, &type, sizeof type);
    if (value.type == VALUE_STRING) {
        put_string(record, value.string);
    } else {
        put(record, &value.bits, sizeof value.bits);
    }
}

/* A number that fits no type stays text, with all its digits. */
static struct value value_of(const struct json_token *token)
{
    struct value value;
    if (token->type == JSON_TOKEN_BOOL) {
        return (struct value){VALUE_BOOL, .integer = token->text.data[0] == 't'};
    }
    if (token->type == JSON_TOKEN_NUMBER && decimal_read(token->text, &value)) {
        return value;
    }
    return (struct value){VALUE_STRING, .string = token->text};
}

static void take_nested(struct chrome_entry *entry, const struct json_token *token)
{
    if (entry->nested->len < TEXT_BYTES_MAX) {
        struct json_token cut = {token->type, .text = text_cut(token->text, TEXT_BYTES_MAX)};
        json_token_append(&cut, entry->nested);
    }
}

static void take_arg(struct chrome_entry *entry, const struct json_token *token)
{
    struct chrome_record *record = entry->record;
    struct chrome_slice *args = entry->member == MEMBER_ARGS ? &record->args : &record->own_args;
    if (token->type == JSON_TOKEN_KEY) {
        entry->key_offset = record->size;
        entry->drops_arg = args->size >= ARGS_BYTES_MAX;
        entry->has_dropped_args |= entry->drops_arg;
        put_string(record, entry->drops_arg ? text_of("") : token->text);
    } else if (token->type == JSON_TOKEN_OBJECT || token->type == JSON_TOKEN_ARRAY) {
        json_token_append(token, g_string_truncate(entry->nested, 0));
    } else if (entry->drops_arg || token->type == JSON_TOKEN_NULL) {
        record->size = entry->key_offset;
    } else {
        struct json_token whole = *token;
        if (token->type == JSON_TOKEN_END) {
            take_nested(entry, token);
            whole.text = (struct text){entry->nested->str, entry->nested->len};
        }
        put_value(record, value_of(&whole));
        args->size = record->size - args->offset;
    }
}

static void open_member(struct chrome_entry *entry, enum json_token_type type)
{
    struct chrome_record *record = entry->record;
    bool is_args = entry->member == MEMBER_ARGS || entry->member == MEMBER_OWN_ARGS;
    struct chrome_slice *args = entry->member == MEMBER_ARGS ? &record->args : &record->own_args;
    if (type == JSON_TOKEN_OBJECT && is_args && args->offset == 0) {
        args->offset = record->size;
    } else if (type != JSON_TOKEN_OBJECT || entry->member != MEMBER_ID2) {
        entry->member = MEMBER_OTHER;
    }
}

void chrome_entry_take(struct chrome_entry *entry, const struct json_token *token, unsigned depth)
{
    if (depth == 0) {
        if (token->type == JSON_TOKEN_KEY) {
            entry->member = member_of(token->text);
            entry->has_keys = true;
        } else if (token->type == JSON_TOKEN_STRING || token->type == JSON_TOKEN_NUMBER) {
            take_scalar(entry, token->text);
        } else if (token->type == JSON_TOKEN_OBJECT || token->type == JSON_TOKEN_ARRAY) {
            open_member(entry, token->type);
        }
    } else if (entry->member == MEMBER_ID2) {
        take_id2(entry->record, token);
    } else if (entry->member != MEMBER_OTHER && depth == 1) {
        take_arg(entry, token);
    } else if (entry->member != MEMBER_OTHER) {
        take_nested(entry, token);
    }
}
