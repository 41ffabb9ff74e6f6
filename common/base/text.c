#include "common/base/text.h"

/* GLib stops at a NUL, which is a character like any other to us. */
static size_t valid_prefix(struct text text)
{
    size_t at = 0;
    const char *end = NULL;
    while (at < text.size && !g_utf8_validate_len(text.data + at, text.size - at, &end)) {
        at = (size_t)(end - text.data);
        if (*end != '\0') {
            return at;
        }
        at++;
    }
    return text.size;
}

bool text_is_utf8(struct text text)
{
    return valid_prefix(text) == text.size;
}

void text_append_utf8(GString *out, struct text text)
{
    while (text.size > 0) {
        size_t taken = valid_prefix(text);
        g_string_append_len(out, text.data, (gssize)taken);
        if (taken < text.size) {
            g_string_append_unichar(out, 0xFFFD);
            taken++;
        }
        text = (struct text){text.data + taken, text.size - taken};
    }
}

static bool reorders_line(gunichar c)
{
    return (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

void text_append_printable(GString *out, struct text text)
{
    g_autoptr(GString) valid = g_string_sized_new(text.size);
    text_append_utf8(valid, text);
    for (const char *at = valid->str; at < valid->str + valid->len; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == '\n') {
            g_string_append(out, "\\n");
        } else if (c == '\t') {
            g_string_append(out, "\\t");
        } else if (g_unichar_iscntrl(c) || reorders_line(c)) {
            g_string_append_printf(out, "\\u%04x", c);
        } else {
            g_string_append_unichar(out, c);
        }
    }
}

struct text text_trim(struct text text)
{
    while (text.size > 0 && g_ascii_isspace(text.data[0])) {
        text = text_after(text, 1);
    }
    while (text.size > 0 && g_ascii_isspace(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

struct text text_cut(struct text text, size_t bytes_max)
{
    if (text.size <= bytes_max) {
        return text;
    }
    size_t size = bytes_max;
    /* A character has at most three bytes after its first. */
    while (size > 0 && bytes_max - size < 3 && (text.data[size] & 0xC0) == 0x80) {
        size--;
    }
    return (struct text){text.data, size};
}
