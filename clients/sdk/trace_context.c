#include "clients/sdk/trace_context.h"

#include "clients/sdk/fields.h"
#include "clients/sdk/hex.h"

enum {
    FLAG_SAMPLED = 1,
    FLAG_RANDOM_ID = 2,
    FORBIDDEN_VERSION = 0xff,
};

#define BLANKS " \t\r\n"

void trace_inherit(struct lane *lane, struct pool_record *span)
{
    struct pool_ids ids;
    if (fields_get_ids(lane_top_span(lane), &ids)) {
        ids.parent = ids.id;
        ids.id = lane_random_id(lane);
        fields_set_ids(span, &ids);
    }
}

/* Reads exactly `digits` of them, in either case, and moves `*text` on. */
static bool read_hex(const char **text, int digits, uint64_t *value)
{
    *value = 0;
    for (int i = 0; i < digits; i++) {
        char c = *(*text)++;
        char lower = (char)(c | 0x20);
        if (c >= '0' && c <= '9') {
            *value = *value << 4 | (uint64_t)(c - '0');
        } else if (lower >= 'a' && lower <= 'f') {
            *value = *value << 4 | (uint64_t)(lower - 'a' + 10);
        } else {
            return false;
        }
    }
    return true;
}

static bool read_dash(const char **text)
{
    return *(*text)++ == '-';
}

static bool parse(const char *text, struct pool_ids *ids)
{
    uint64_t version;
    uint64_t high;
    uint64_t low;
    uint64_t parent;
    uint64_t flags;
    text += strspn(text, BLANKS);
    if (!read_hex(&text, 2, &version) || !read_dash(&text) || !read_hex(&text, 16, &high) ||
        !read_hex(&text, 16, &low) || !read_dash(&text) || !read_hex(&text, 16, &parent) ||
        !read_dash(&text) || !read_hex(&text, 2, &flags)) {
        return false;
    }
    /* Later versions of the header may add parts. */
    bool ends_well = text[strspn(text, BLANKS)] == '\0' || (version > 0 && *text == '-');
    /* W3C forbids passing on a flag that it has not defined. */
    *ids = (struct pool_ids){high, low, 0, parent, flags & (FLAG_SAMPLED | FLAG_RANDOM_ID)};
    return ends_well && version != FORBIDDEN_VERSION && (high | low) != 0 && parent != 0;
}

bool trace_join(struct lane *lane, struct pool_record *span, const char *traceparent)
{
    struct pool_ids ids;
    bool is_valid = traceparent != NULL && parse(traceparent, &ids);
    if (!is_valid) {
        ids = (struct pool_ids){.trace_flags = FLAG_SAMPLED};
        ids.trace_high = lane_random_id(lane);
        ids.trace_low = lane_random_id(lane);
    }
    ids.id = lane_random_id(lane);
    fields_set_ids(span, &ids);
    return is_valid;
}

void trace_format(struct lane *lane, struct pool_record *span, char out[TAILRACE_TRACEPARENT_SIZE])
{
    struct pool_ids ids = {0};
    if (!fields_get_ids(span, &ids)) {
        trace_join(lane, span, NULL);
        fields_get_ids(span, &ids);
    }
    char *at = stpcpy(out, "00-");
    at = hex_write(at, ids.trace_high, 16);
    at = hex_write(at, ids.trace_low, 16);
    *at++ = '-';
    at = hex_write(at, ids.id, 16);
    *at++ = '-';
    at = hex_write(at, ids.trace_flags, 2);
    *at = '\0';
}
