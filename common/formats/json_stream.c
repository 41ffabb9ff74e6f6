#include "common/formats/json_stream.h"

#include "common/base/json.h"
#include "common/base/units.h"
#include "common/formats/json_syntax.h"

#include <inttypes.h>

struct stream {
    struct json_listener listener;
    yajl_handle parser;
    struct error *err;
    unsigned depth;
    bool is_array;  /* The document. */
    bool has_token; /* In the piece at hand. */
    bool has_ended; /* At a `]` after a comma, past which yajl does not go. */

    uint64_t bytes; /* Before the piece at hand, as are the lines. */
    uint64_t lines;
    size_t quiet_bytes; /* Since the last piece with a token. */
    GString *held;
};

/* yajl's callbacks return nonzero to go on. */
static inline int give(struct stream *stream, enum json_token_type type, const void *data,
                       size_t size)
{
    struct json_token token = {type, stream->depth, {data, size}};
    stream->has_token = true;
    return stream->listener.take(stream->listener.context, &token, stream->err);
}

static int on_null(void *stream)
{
    return give(stream, JSON_TOKEN_NULL, "null", strlen("null"));
}

static int on_bool(void *stream, int value)
{
    const char *word = value ? "true" : "false";
    return give(stream, JSON_TOKEN_BOOL, word, strlen(word));
}

static int on_number(void *stream, const char *digits, size_t size)
{
    return give(stream, JSON_TOKEN_NUMBER, digits, size);
}

static int on_string(void *stream, const unsigned char *string, size_t size)
{
    return give(stream, JSON_TOKEN_STRING, string, size);
}

static int on_key(void *stream, const unsigned char *key, size_t size)
{
    return give(stream, JSON_TOKEN_KEY, key, size);
}

static int open_value(struct stream *stream, enum json_token_type type, const char *bracket)
{
    if (stream->depth == JSON_STREAM_DEPTH_MAX) {
        return error_set(stream->err, ERROR_LIMIT, "the JSON is nested more than %d deep",
                         JSON_STREAM_DEPTH_MAX);
    }
    if (stream->depth == 0) {
        stream->is_array = type == JSON_TOKEN_ARRAY;
    }
    int goes_on = give(stream, type, bracket, 1);
    stream->depth++;
    return goes_on;
}

static int on_object(void *stream)
{
    return open_value(stream, JSON_TOKEN_OBJECT, "{");
}

static int on_array(void *stream)
{
    return open_value(stream, JSON_TOKEN_ARRAY, "[");
}

static int on_object_end(void *stream)
{
    ((struct stream *)stream)->depth--;
    return give(stream, JSON_TOKEN_END, "}", 1);
}

static int on_array_end(void *stream)
{
    ((struct stream *)stream)->depth--;
    return give(stream, JSON_TOKEN_END, "]", 1);
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_bool,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_map_key = on_key,
    .yajl_start_map = on_object,
    .yajl_end_map = on_object_end,
    .yajl_start_array = on_array,
    .yajl_end_array = on_array_end,
};

static void pass(struct stream *stream, struct text piece)
{
    const char *end = piece.data + piece.size;
    for (const char *at = piece.data; (at = memchr(at, '\n', (size_t)(end - at))) != NULL; at++) {
        stream->lines++;
    }
    stream->bytes += piece.size;
}

static bool is_in_open_array(const struct stream *stream)
{
    return stream->listener.takes_open_array && stream->is_array && stream->depth == 1;
}

static bool check_blank(struct text rest, struct error *err)
{
    return text_trim(rest).size == 0 ||
           error_set(err, ERROR_INVALID, "not valid JSON: more follows the end of the array");
}

static bool parse(struct stream *stream, struct text piece)
{
    if (stream->has_ended) {
        return check_blank(piece, stream->err);
    }
    stream->has_token = false;
    yajl_status status = yajl_parse(stream->parser, (const unsigned char *)piece.data, piece.size);
    if (status == yajl_status_ok) {
        stream->quiet_bytes = stream->has_token ? 0 : stream->quiet_bytes + piece.size;
        pass(stream, piece);
        return true;
    }
    size_t taken = CLAMP(yajl_get_bytes_consumed(stream->parser), 1, piece.size);
    pass(stream, (struct text){piece.data, taken});
    if (status == yajl_status_client_canceled) {
        return false;
    }
    stream->has_ended = is_in_open_array(stream) && piece.data[taken - 1] == ']';
    if (stream->has_ended) {
        return check_blank(text_after(piece, taken), stream->err);
    }
    json_syntax_explain(stream->parser, piece, stream->err);
    return error_prefix(stream->err, "not valid JSON");
}

/* yajl reads a token that spans pieces from its start each time, so those pieces must grow. */
static bool feed(struct stream *stream, struct text piece)
{
    GString *held = stream->held;
    if (stream->quiet_bytes == 0) {
        return parse(stream, piece);
    }
    g_string_append_len(held, piece.data, (gssize)piece.size);
    if (held->len < stream->quiet_bytes && piece.size > 0 &&
        stream->quiet_bytes + held->len <= JSON_STREAM_TOKEN_BYTES_MAX) {
        return true;
    }
    bool goes_on = parse(stream, (struct text){held->str, held->len});
    g_string_truncate(held, 0);
    return goes_on && (stream->quiet_bytes <= JSON_STREAM_TOKEN_BYTES_MAX ||
                       error_set(stream->err, ERROR_LIMIT, "a string is past the limit of %s",
                                 units_format_size(JSON_STREAM_TOKEN_BYTES_MAX).text));
}

static bool finish(struct stream *stream)
{
    if (stream->held->len > 0 && !feed(stream, text_of(""))) {
        return false;
    }
    return stream->depth == 0 || is_in_open_array(stream) ||
           error_set(stream->err, ERROR_INVALID,
                     "the file is cut short: it ends in the middle of a JSON value");
}

static bool read_pieces(struct stream *stream, struct source *source)
{
    for (;;) {
        struct text piece;
        if (!source_next(source, &piece, stream->err)) {
            return false;
        }
        if (!(piece.size == 0 ? finish(stream) : feed(stream, piece))) {
            /* A failing disk is no fault of the place. */
            return stream->err->code != ERROR_IO &&
                   error_prefix(stream->err, "line %" PRIu64 ", byte %" PRIu64, stream->lines + 1,
                                stream->bytes);
        }
        if (piece.size == 0) {
            return true;
        }
    }
}

bool json_stream_read(struct source *source, const struct json_listener *listener,
                      struct error *err)
{
    g_autoptr(GString) held = g_string_new(NULL);
    struct stream stream = {.listener = *listener, .err = err, .held = held};
    stream.parser = yajl_alloc(&callbacks, NULL, &stream);
    yajl_config(stream.parser, yajl_dont_validate_strings, 1);
    yajl_config(stream.parser, yajl_allow_multiple_values, listener->takes_many);
    bool is_read = source_begin_text(source, err) && read_pieces(&stream, source);
    yajl_free(stream.parser);
    return is_read;
}

void json_token_append(const struct json_token *token, GString *out)
{
    if (token->type != JSON_TOKEN_END && out->len > 0 &&
        strchr("[{:", out->str[out->len - 1]) == NULL) {
        g_string_append_c(out, ',');
    }
    if (token->type == JSON_TOKEN_STRING || token->type == JSON_TOKEN_KEY) {
        json_append_string(out, token->text);
    } else {
        g_string_append_len(out, token->text.data, (gssize)token->text.size);
    }
    if (token->type == JSON_TOKEN_KEY) {
        g_string_append_c(out, ':');
    }
}
