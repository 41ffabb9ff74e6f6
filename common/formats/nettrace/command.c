#include "common/formats/nettrace/command.h"

static struct text base_name(struct text path)
{
    size_t start = path.size;
    while (start > 0 && path.data[start - 1] != '/' && path.data[start - 1] != '\\') {
        start--;
    }
    return text_after(path, start);
}

static bool cut_suffix(struct text *name, const char *suffix)
{
    size_t size = strlen(suffix);
    if (name->size <= size ||
        g_ascii_strncasecmp(name->data + name->size - size, suffix, size) != 0) {
        return false;
    }
    name->size -= size;
    return true;
}

struct text command_program(struct text path)
{
    struct text name = base_name(path);
    (void)cut_suffix(&name, ".exe");
    return name;
}

struct text command_assembly(struct text argument)
{
    struct text name = base_name(argument);
    return cut_suffix(&name, ".dll") ? name : text_of(NULL);
}
