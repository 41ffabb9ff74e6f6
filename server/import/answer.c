#include "server/import/answer.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/timestamp.h"
#include "common/formats/folded_reader.h"

static void write_skips(struct json *json, const struct intake *intake)
{
    json_int(json, "skipped", (int64_t)intake->skips.total);
    if (intake->skips.total == 0) {
        return;
    }
    json_open_array(json, "skipped_by_cause");
    for (size_t i = 0; i < intake->skips.cause_count; i++) {
        const struct skip *skip = &intake->skips.causes[i];
        g_autofree char *place = intake_place_of(intake, skip);
        json_open_object(json, NULL);
        json_string(json, "cause", skip->cause);
        json_int(json, "count", (int64_t)skip->count);
        if (place != NULL) {
            json_string(json, "first", place);
        }
        json_close_object(json);
    }
    json_close_array(json);
}

/* As pprof does, it takes the last, unless a better known one is there. */
static size_t choose_type(const struct load_result *result)
{
    for (size_t i = 0; i < result->type_count; i++) {
        struct text type = load_name_text(&result->types[i]);
        if (text_is(type, "cpu") || text_is(type, "inuse_space")) {
            return i;
        }
    }
    return result->type_count - 1;
}

static void write_types(struct json *json, const struct load_result *result)
{
    size_t chosen = choose_type(result);
    json_open_array(json, "profile_types");
    for (size_t i = 0; i < result->type_count; i++) {
        json_text(json, NULL, load_name_text(&result->types[(chosen + i) % result->type_count]));
    }
    json_close_array(json);
}

static void append_parameter(GString *link, const char *name, struct text value)
{
    g_autofree char *escaped = g_uri_escape_bytes((const guint8 *)value.data, value.size, ":");
    g_string_append_printf(link, "%s%s=%s", strchr(link->str, '?') != NULL ? "&" : "?", name,
                           escaped);
}

static bool is_plain(struct text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (g_ascii_iscntrl(text.data[i]) || text.data[i] == '"' || text.data[i] == '\\') {
            return false;
        }
    }
    return text.size > 0;
}

static void write_link(struct json *json, const struct load_result *result)
{
    bool is_profile = result->has_only_samples && result->type_count > 0;
    g_autoptr(GString) link = g_string_new(is_profile ? "/#/profiles" : "/#/timeline");
    /* A range leaves out its end, and a profile's samples may all have one time. */
    int64_t margin_ns = result->end_ns == result->first_ns ? NS_PER_MS : 1;
    int64_t to_ns = MIN(result->end_ns, INT64_MAX - margin_ns) + margin_ns;
    append_parameter(link, "from", text_of(timestamp_format(result->first_ns).text));
    append_parameter(link, "to", text_of(timestamp_format(to_ns).text));
    struct text service = load_name_text(&result->service);
    if (is_plain(service)) {
        g_autofree char *filter =
            g_strdup_printf("service=\"%.*s\"", (int)service.size, service.data);
        append_parameter(link, "q", text_of(filter));
    }
    if (is_profile) {
        append_parameter(link, "type", load_name_text(&result->types[choose_type(result)]));
    }
    json_string(json, "dashboard", link->str);
}

static void write_warnings(struct json *json, const struct load_options *options,
                           const struct load_result *result)
{
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    if (result->intake.events == 0) {
        g_ptr_array_add(warnings, g_strdup("the file has no events"));
    } else if (options->read.has_at && !result->uses_at && !result->format->follows_at) {
        g_ptr_array_add(warnings,
                        g_strdup("at is for events without a time, and each of these has its own"));
    }
    if (options->read.type.size + options->read.unit.size > 0 &&
        result->format->read != folded_read) {
        g_ptr_array_add(warnings, g_strdup_printf("type and unit are for folded stacks, and the "
                                                  "file is %s",
                                                  result->format->name));
    }
    intake_add_warnings(&result->intake, warnings);
    if (warnings->len > 0) {
        json_open_array(json, "warnings");
        for (guint i = 0; i < warnings->len; i++) {
            json_string(json, NULL, warnings->pdata[i]);
        }
        json_close_array(json);
    }
}

GString *answer_write(const struct load_options *options, const struct load_result *result)
{
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_int(json, "events", (int64_t)result->intake.events);
    write_skips(json, &result->intake);
    if (result->intake.events > 0) {
        json_string(json, "format", result->format->name);
        json_time(json, "first_time", result->first_ns);
        json_time(json, "last_time", result->last_ns);
        if (result->type_count > 0) {
            write_types(json, result);
        }
        write_link(json, result);
    }
    write_warnings(json, options, result);
    json_close_object(json);
    json_free(json);
    return g_string_append_c(body, '\n');
}
