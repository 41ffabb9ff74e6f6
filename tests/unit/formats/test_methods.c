#include "common/formats/nettrace/methods.h"

#include "tests/unit/unit.h"

enum {
    LOAD = 143,
    ENTRY_POINT = 159,
};

static void append_number(GString *payload, uint64_t number)
{
    g_string_append_len(payload, (const char *)&number, sizeof number);
}

/* With no type before it, and no signature after it. */
static void append_name(GString *payload, const char *name)
{
    g_string_append_len(payload, "\0", 2);
    for (size_t i = 0; i <= strlen(name); i++) {
        g_string_append_c(g_string_append_c(payload, name[i]), '\0');
    }
    g_string_append_len(payload, "\0", 2);
}

/* With no `bytes`, only its entry point is told. */
static void add(struct methods *methods, const char *name, uint64_t start, uint32_t bytes)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    append_number(payload, 1);
    if (bytes == 0) {
        append_name(payload, name);
        append_number(payload, start);
    } else {
        append_number(payload, 1);
        append_number(payload, start);
        append_number(payload, bytes);
        append_name(g_string_append_len(payload, "\0\0\0", 4), name);
    }
    struct schema schema = {.kind = PROVIDER_RUNTIME, .id = bytes == 0 ? ENTRY_POINT : LOAD};
    struct nettrace_row row = {.schema = &schema, .payload = {payload->str, payload->len}};
    struct error err;
    CHECK(methods_take(methods, &row, &err));
}

static const char *name_at(struct methods *methods, uint64_t address)
{
    struct method *found = NULL;
    (void)methods_find(methods, (struct nettrace_stack){&address, 1}, &found);
    return found == NULL ? "" : found->name;
}

TEST(a_caller_is_the_method_before_its_return_address)
{
    struct methods *methods = methods_new();
    add(methods, "First", 100, 50);
    add(methods, "Second", 150, 50);
    struct method *found[3];
    CHECK_INT(methods_find(methods, (struct nettrace_stack){(uint64_t[]){150, 150, 201}, 3}, found),
              0);
    CHECK_STRING(found[0]->name, "Second");
    CHECK_STRING(found[1]->name, "First");
    CHECK(found[2] == NULL);
    methods_free(methods);
}

TEST(code_that_is_reused_has_its_new_name)
{
    struct methods *methods = methods_new();
    add(methods, "Old", 100, 50);
    add(methods, "Older", 150, 50);
    add(methods, "Kept", 200, 50);
    CHECK_STRING(name_at(methods, 140), "Old");
    add(methods, "New", 130, 30);
    CHECK_STRING(name_at(methods, 140), "New");
    CHECK_STRING(name_at(methods, 110), "");
    CHECK_STRING(name_at(methods, 190), "");
    CHECK_STRING(name_at(methods, 200), "Kept");
    methods_free(methods);
}

TEST(an_entry_point_reaches_to_the_next_method_until_its_size_is_known)
{
    struct methods *methods = methods_new();
    add(methods, "Early", 100, 0);
    add(methods, "Late", 500, 0);
    CHECK_STRING(name_at(methods, 499), "Early");
    CHECK_STRING(name_at(methods, 1 << 20), "");
    add(methods, "Early", 100, 50);
    add(methods, "Early", 100, 0);
    CHECK_STRING(name_at(methods, 499), "");
    methods_free(methods);
}

TEST(the_runtimes_helpers_are_left_out_at_the_leaf_unless_they_are_all)
{
    struct methods *methods = methods_new();
    add(methods, "System.Runtime.EH.DispatchEx", 100, 50);
    add(methods, "Shop.Reserve", 200, 50);
    const uint64_t addresses[] = {110, 120, 210, 130};
    struct method *found[4];
    CHECK_INT(methods_find(methods, (struct nettrace_stack){addresses, 4}, found), 2);
    CHECK_INT(methods_find(methods, (struct nettrace_stack){addresses, 1}, found), 0);
    methods_free(methods);
}
