#include "common/formats/json_stream.h"

#include "common/base/json.h"
#include "common/base/relay.h"
#include "common/base/units.h"
#include "common/formats/json_syntax.h"
#include "common/formats/json_tape.h"

enum {
    SLICE_BYTES = 256 << 10,
    /* From here on a file is worth a second thread. */
    RELAYED_BYTES_MIN = 1 << 20,
};

struct stream {
    struct json_listener listener;
    yajl_handle parser;
    struct error *err;
    unsigned depth;
    bool follows_list_key;
    unsigned list_depth;  /* Of the elements of the listener's list, while that is open; else 0. */
    size_t skipped_bytes; /* Of the piece at hand, which that parser was not given. */

    struct json_tape tapes[2]; /* One is filled while the relay plays the other. */
    struct json_tape *tape;
    struct relay *relay;
    bool has_failed_listener;

    uint64_t bytes; /* Before the piece at hand, as are the lines. */
    uint64_t lines;
    size_t quiet_bytes; /* Since the last piece with a token. */
    GString *held;
};

static bool play_tape(void *stream, void *tape, struct error *err)
{
    return json_tape_play(tape, &((struct stream *)stream)->listener, err);
}

/* Has the listener take all that has been read. Its failure comes before one that is known. */
static bool catch_up(struct stream *stream)
{
    struct error err;
    if (!stream->has_failed_listener &&
        !(relay_wait(stream->relay, &err) && play_tape(stream, stream->tape, &err))) {
        stream->has_failed_listener = true;
        *stream->err = err;
    }
    return !stream->has_failed_listener;
}

/* A bracket is the byte that was just read. */
static void keep_text(struct stream *stream, struct json_tape_token *token, const char *data)
{
    struct json_tape *tape = stream->tape;
    token->end = stream->skipped_bytes + yajl_get_bytes_consumed(stream->parser);
    if (token->size == 1 && token->end > 0 && tape->piece.data[token->end - 1] == *data) {
        token->offset = token->end - 1;
    } else {
        token->offset = tape->piece.size + tape->others->len;
        g_string_append_len(tape->others, data, token->size);
    }
}

/* yajl's callbacks return nonzero to go on. */
static inline int give(struct stream *stream, enum json_token_type type, const void *data,
                       size_t size)
{
    struct json_tape *tape = stream->tape;
    if (G_UNLIKELY(tape->count == JSON_TAPE_TOKENS_MAX) && !catch_up(stream)) {
        return 0;
    }
    uintptr_t offset = (uintptr_t)data - (uintptr_t)tape->piece.data;
    struct json_tape_token *token = &tape->tokens[tape->count++];
    *token = (struct json_tape_token){type, stream->depth, offset, size, offset + size};
    if (offset >= tape->piece.size) {
        keep_text(stream, token, data);
    }
    return 1;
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

static int on_key(void *context, const unsigned char *key, size_t size)
{
    struct stream *stream = context;
    if (G_UNLIKELY(stream->depth == 1) && stream->listener.list_key != NULL) {
        stream->follows_list_key =
            text_is((struct text){(const char *)key, size}, stream->listener.list_key);
    }
    return give(stream, JSON_TOKEN_KEY, key, size);
}

static int open_value(struct stream *stream, enum json_token_type type, const char *bracket)
{
    if (stream->depth == JSON_STREAM_DEPTH_MAX) {
        return error_set(stream->err, ERROR_LIMIT, "the JSON is nested more than %d deep",
                         JSON_STREAM_DEPTH_MAX);
    }
    if (stream->depth < 2 && stream->list_depth == 0 && type == JSON_TOKEN_ARRAY &&
        (stream->depth == 0 ? stream->listener.list_key != NULL : stream->follows_list_key)) {
        stream->list_depth = stream->depth + 1;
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

static int on_array_end(void *context)
{
    struct stream *stream = context;
    if (stream->depth-- == stream->list_depth) {
        stream->list_depth = 0;
    }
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

static bool is_between_elements(const struct stream *stream)
{
    return stream->list_depth > 0 && stream->depth == stream->list_depth;
}

static void start_parser(struct stream *stream)
{
    stream->parser = yajl_alloc(&callbacks, NULL, stream);
    yajl_config(stream->parser, yajl_dont_validate_strings, 1);
    yajl_config(stream->parser, yajl_allow_multiple_values, stream->listener.takes_many);
}

/* For a fault that `err` has, after so many bytes of the piece at hand. */
static bool refuse(struct stream *stream, size_t bytes)
{
    return catch_up(stream) && json_tape_place(stream->tape, bytes, stream->err);
}

/* yajl goes no further than a `]` after a comma. So a new parser is led into an empty list, and the
 * tokens of that are forgotten. */
static bool restart_in_list(struct stream *stream)
{
    if (!catch_up(stream)) {
        return false;
    }
    const char *opening = stream->list_depth == 1 ? "[" : "{\"\":[";
    yajl_free(stream->parser);
    start_parser(stream);
    stream->depth = 0;
    stream->list_depth = 0;
    stream->skipped_bytes = 0;
    struct text piece = stream->tape->piece;
    stream->tape->piece = text_of(opening);
    (void)yajl_parse(stream->parser, (const unsigned char *)opening, strlen(opening));
    stream->tape->piece = piece;
    stream->tape->count = 0;
    return true;
}

static bool read_tokens(struct stream *stream)
{
    struct text piece = stream->tape->piece;
    for (stream->skipped_bytes = 0;;) {
        struct text rest = text_after(piece, stream->skipped_bytes);
        yajl_status status =
            yajl_parse(stream->parser, (const unsigned char *)rest.data, rest.size);
        if (status == yajl_status_ok) {
            stream->quiet_bytes = stream->tape->count > 0 ? 0 : stream->quiet_bytes + piece.size;
            return true;
        }
        size_t taken =
            stream->skipped_bytes + CLAMP(yajl_get_bytes_consumed(stream->parser), 1, rest.size);
        if (status == yajl_status_client_canceled) {
            return refuse(stream, taken);
        }
        if (!is_between_elements(stream) || piece.data[taken - 1] != ']') {
            json_syntax_explain(stream->parser, rest, stream->err);
            error_prefix(stream->err, "not valid JSON");
            return refuse(stream, taken);
        }
        if (!restart_in_list(stream)) {
            return false;
        }
        stream->skipped_bytes = taken - 1;
    }
}

static void begin_piece(struct stream *stream, struct text piece)
{
    stream->tape->piece = piece;
    stream->tape->bytes = stream->bytes;
    stream->tape->lines = stream->lines;
}

static bool parse(struct stream *stream, struct text piece)
{
    struct json_tape *tape = stream->tape;
    bool is_relayed = stream->bytes >= RELAYED_BYTES_MIN && piece.size <= SLICE_BYTES;
    if (is_relayed) {
        piece.data =
            g_string_append_len(g_string_truncate(tape->copy, 0), piece.data, (gssize)piece.size)
                ->str;
    }
    begin_piece(stream, piece);
    if (!read_tokens(stream)) {
        return false;
    }
    stream->bytes += piece.size;
    stream->lines += json_tape_count_lines(piece);
    if (!is_relayed) {
        return catch_up(stream);
    }
    stream->tape = &stream->tapes[tape == stream->tapes];
    return relay_pass(stream->relay, tape, stream->err);
}

static bool refuse_at_end(struct stream *stream)
{
    begin_piece(stream, text_of(""));
    return refuse(stream, 0);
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
    if (!goes_on || stream->quiet_bytes <= JSON_STREAM_TOKEN_BYTES_MAX) {
        return goes_on;
    }
    error_set(stream->err, ERROR_LIMIT, "a string is past the limit of %s",
              units_format_size(JSON_STREAM_TOKEN_BYTES_MAX).text);
    return refuse_at_end(stream);
}

static bool finish(struct stream *stream)
{
    if (stream->held->len > 0 && !feed(stream, text_of(""))) {
        return false;
    }
    if (stream->depth == 0 || is_between_elements(stream)) {
        if (stream->depth > 1) {
            *stream->listener.lacks_end = true;
        }
        /* A line break ends a number and is an error inside any other token. */
        return parse(stream, text_of("\n")) && catch_up(stream);
    }
    error_set(stream->err, ERROR_INVALID,
              "the file is cut short: it ends in the middle of a JSON value");
    return refuse_at_end(stream);
}

static bool read_pieces(struct stream *stream, struct source *source)
{
    for (;;) {
        struct text piece;
        if (!source_next(source, &piece, stream->err)) {
            return false;
        }
        if (piece.size == 0) {
            return finish(stream);
        }
        for (size_t at = 0; at < piece.size; at += SLICE_BYTES) {
            if (!feed(stream, (struct text){piece.data + at, MIN(piece.size - at, SLICE_BYTES)})) {
                return false;
            }
        }
    }
}

bool json_stream_read(struct source *source, const struct json_listener *listener,
                      struct error *err)
{
    g_autoptr(GString) held = g_string_new(NULL);
    struct stream stream = {.listener = *listener, .err = err, .tape = stream.tapes, .held = held};
    json_tape_init(&stream.tapes[0]);
    json_tape_init(&stream.tapes[1]);
    stream.relay = relay_new("tokens", play_tape, &stream);
    start_parser(&stream);
    bool is_read = source_begin_text(source, err) && read_pieces(&stream, source);
    relay_free(stream.relay);
    yajl_free(stream.parser);
    json_tape_clear(&stream.tapes[0]);
    json_tape_clear(&stream.tapes[1]);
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
