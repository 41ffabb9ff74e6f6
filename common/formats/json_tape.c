#include "common/formats/json_tape.h"

#include <inttypes.h>

void json_tape_init(struct json_tape *tape)
{
    *tape = (struct json_tape){
        .tokens = g_new(struct json_tape_token, JSON_TAPE_TOKENS_MAX),
        .others = g_string_new(NULL),
        .copy = g_string_new(NULL),
    };
}

void json_tape_clear(struct json_tape *tape)
{
    g_free(tape->tokens);
    g_string_free(tape->others, TRUE);
    g_string_free(tape->copy, TRUE);
}

uint64_t json_tape_count_lines(struct text text)
{
    uint64_t lines = 0;
    for (const char *at; text.size > 0 && (at = memchr(text.data, '\n', text.size)) != NULL;) {
        lines++;
        text = text_after(text, (size_t)(at - text.data) + 1);
    }
    return lines;
}

bool json_tape_place(const struct json_tape *tape, size_t bytes, struct error *err)
{
    uint64_t line = tape->lines + json_tape_count_lines((struct text){tape->piece.data, bytes}) + 1;
    /* A failing disk is no fault of the place. */
    return err->code != ERROR_IO &&
           error_prefix(err, "line %" PRIu64 ", byte %" PRIu64, line, tape->bytes + bytes);
}

bool json_tape_play(struct json_tape *tape, const struct json_listener *listener, struct error *err)
{
    const struct text piece = tape->piece;
    const struct json_tape_token *end = tape->tokens + tape->count;
    for (const struct json_tape_token *kept = tape->tokens; kept < end; kept++) {
        const char *text = kept->offset < piece.size
                               ? piece.data + kept->offset
                               : tape->others->str + (kept->offset - piece.size);
        struct json_token token = {kept->type, kept->depth, {text, kept->size}};
        if (!listener->take(listener->context, &token, err)) {
            return json_tape_place(tape, MIN(kept->end, piece.size), err);
        }
    }
    tape->count = 0;
    g_string_truncate(tape->others, 0);
    return true;
}
