#include "common/formats/ndjson.h"

#include "common/formats/event_json.h"
#include "tests/unit/formats/samples.h"

#define NOW_NS INT64_C(1798195424123456789)

/* Returns the event as the server would write it, or the error. */
static char *reread(struct text line)
{
    struct ndjson *reader = ndjson_new();
    struct event event;
    struct error err;
    /* An exact copy that is gone after the call, for a sanitizer to watch. */
    char *copy = g_memdup2(line.data, line.size);
    enum ndjson_result result =
        ndjson_read_line(reader, (struct text){copy, line.size}, NOW_NS, &event, &err);
    g_free(copy);
    if (result != NDJSON_EVENT) {
        ndjson_free(reader);
        return result == NDJSON_BAD ? g_strconcat("bad: ", err.message, NULL) : g_strdup("blank");
    }
    struct batch_builder *builder = batch_builder_new();
    struct batch *batch = batch_new();
    struct event_json *writer = event_json_new(true);
    GString *out = g_string_new(NULL);
    batch_builder_add(builder, &event);
    sample_decode(builder, batch);
    event_json_begin(writer, batch);
    event_json_append(writer, 0, out);
    event_json_free(writer);
    batch_free(batch);
    batch_builder_free(builder);
    ndjson_free(reader);
    return g_string_free(out, FALSE);
}

/* In both, ' stands for ". */
static void check_line(const char *line, const char *want)
{
    g_autofree char *json = g_strdelimit(g_strdup(line), "'", '"');
    g_autofree char *got = reread(text_of(json));
    CHECK_CONTAINS(g_strdelimit(got, "\"", '\''), want);
}

TEST(only_the_name_is_required)
{
    check_line("{'name':'a'}",
               "{'time':'2026-12-25T10:43:44.123456789Z','kind':'mark','name':'a'}");
    check_line("{'name':'a','dur':0,'value':1}", "'kind':'span'");
    check_line("{'name':'a','value':0}", "'kind':'counter'");
    check_line("{'dur':5}", "bad: an event needs a 'name'");
}

TEST(a_kind_must_have_what_it_needs)
{
    check_line("{'name':'a','kind':'span'}", "a span needs a 'dur'");
    check_line("{'name':'a','kind':'counter'}", "a counter needs a 'value'");
    check_line("{'name':'a','kind':'loss','value':-1}", "a loss needs a 'value'");
    check_line("{'name':'a','kind':'loss','value':1.5}", "a loss needs a 'value'");
    check_line("{'name':'a','kind':'log'}", "must be span, mark, counter, sample or loss");
}

TEST(lines_as_people_save_them_read_like_clean_ones)
{
    check_line("\uFEFF {'Name' : 'a', 'KIND':'Mark'} \r\n", "'kind':'mark','name':'a'}");
    check_line("{'name':'a','dur':null,'attrs':{'b':null},'labels':{'c':null}}", "'name':'a'}");
    check_line("{'name':'a','id':'00F067AA0BA902B7'}", "'id':'00f067aa0ba902b7'");
    check_line("{'name':'a','labels':{'version':1.10}}", "'labels':{'version':'1.10'}");
    check_line("{'name':'\\ud83d\\ude00 \\\\ud83d \\u0000'}", "'\U0001F600 \\\\ud83d \\u0000'");
    check_line("", "blank");
    check_line("\uFEFF \t\r\n", "blank");
}

TEST(times_and_durations_take_their_usual_forms)
{
    check_line("{'name':'a','time':'2026-01-02 03:04:05+01:00'}", "2026-01-02T02:04:05.0000");
    check_line("{'name':'a','time':1798195424.000000001}", "10:43:44.000000001Z");
    check_line("{'name':'a','time':'1m'}", "10:42:44.123456789Z");
    check_line("{'name':'a','time':1798195424000}", "looks like Unix milliseconds");
    check_line("{'name':'a','time':'now\\u0000x'}", "'time': must be a time");
    check_line("{'name':'a','dur':'1.5ms'}", "'dur':1500000}");
    check_line("{'name':'a','dur':1.5e6}", "'dur':1500000}");
    check_line("{'name':'a','dur':1.5}", "integer nanoseconds, or a string with a unit");
    check_line("{'name':'a','dur':'15'}", "needs a unit");
    check_line("{'name':'a','dur':-1}", "must not be negative");
}

TEST(a_number_is_kept_exactly_or_refused)
{
    check_line("{'name':'a','value':-9223372036854775808}", "'value':-9223372036854775808}");
    check_line("{'name':'a','value':9223372036854775808}", "must fit a signed 64-bit integer");
    check_line("{'name':'a','dur':9223372036854775808}", "must fit a signed 64-bit integer");
    check_line("{'name':'a','value':1e999}", "must fit a double");
    check_line("{'name':'a','value':1e-999}", "must fit a double");
    check_line("{'name':'a','value':NaN}", "in quotes");
    check_line("{'name':'a','value': -Infinity}", "in quotes");
    check_line("{'name':'a','value':5e-324}", "'value':5e-324}");
    check_line("{'name':'a','value':2e0}", "'value':2.0}");
    check_line("{'name':'a','pid':9007199254740993.0}", "'pid': must be an integer");
    check_line("{'name':'a','attrs':{'n':18446744073709551615}}", "put it in quotes");
}

TEST(a_nested_attribute_becomes_json_text)
{
    check_line("{'name':'a','attrs':{'n':{'k': [18446744073709551616, 1.10, null, {}], '':'x'}}}",
               "'attrs':{'n':'{\\'k\\':[18446744073709551616,1.10,null,{}],\\'\\':\\'x\\'}'}");
}

TEST(either_of_stack_and_frames_is_enough)
{
    check_line("{'name':'a','stack':['f']}", "'frames':[{'function':'f'}]");
    check_line("{'name':'a','frames':[{'function':'f','address':255}]}",
               "'stack':['f'],'frames':[{'function':'f','address':'0xff'}]");
    check_line("{'name':'a','stack':['f'],'frames':[{'line':3}]}", "{'function':'f','line':3}");
    check_line("{'name':'a','stack':['f'],'frames':[{'function':'g'}]}", "different functions");
    check_line("{'name':'a','stack':['f','g'],'frames':[{}]}", "different functions");
}

TEST(a_wrong_field_is_named)
{
    check_line("{'name':'a','status':200}", "'status'; put fields of your own inside 'attrs'");
    check_line("{'name':'a','name':'b'}", "'name' is given twice");
    check_line("{'name':7}", "'name': must be a string");
    check_line("{'name':'a','value':'7'}", "'value': must be a number");
    check_line("{'name':'a','attrs':[]}", "'attrs': must be an object");
    check_line("{'name':'a','labels':{'k':[]}}", "'labels': 'k': must be a string");
    check_line("{'name':'a','spans':[1]}", "'spans': must be an array of strings");
    check_line("{'name':'a','frames':[{'line':-1}]}", "'frames': 'line': must be an integer");
    check_line("{'name':'a','trace':'abc'}", "32 hex digits");
    check_line("{'name':'a','flight':1}", "must be true or false");
}

TEST(a_line_must_be_one_whole_object)
{
    check_line("{", "whole on one line");
    check_line("[{'name':'a'}]", "no array around them");
    check_line("12", "not a JSON object");
    check_line("{name:1}", "not valid JSON near byte");
    check_line("{'name':'a'}{'name':'b'}", "not valid JSON");
    check_line("{'name':'a'} 'b", "not valid JSON");
    check_line("{'name':'a'} 1", "not valid JSON");
    check_line("{'name':'a'} tr", "not valid JSON");
}

TEST(a_wrong_encoding_is_named)
{
    static const struct text utf16[] = {{"\xff\xfe{\0", 4}, {"{\0}\0", 4}, {"\0{\0}", 4}};
    for (size_t i = 0; i < G_N_ELEMENTS(utf16); i++) {
        g_autofree char *got = reread(utf16[i]);
        CHECK_CONTAINS(got, "is UTF-16");
    }
    check_line("{'name':'caf\xe9'}", "not UTF-8 at byte 13");
    check_line("{'name':'\\ud83dx'}", "surrogate");
    check_line("{'name':'\\uDE00'}", "surrogate");
}

static void check_filled(const char *start, size_t count, char filler, const char *end,
                         const char *want)
{
    g_autofree char *middle = g_strnfill(count, filler);
    g_autofree char *line = g_strconcat(start, middle, end, NULL);
    check_line(line, want);
}

TEST(each_limit_is_named)
{
    check_filled("{'name':'", 200000, 'x', "'}", "'kind':'mark'");
    check_filled("{'name':'", BATCH_EVENT_BYTES_MAX, 'x', "'}", "the limit is 256KiB");
    check_filled("{'attrs':{'a':", 500000, '[', "", "nested more than 64 deep");
}

TEST(a_damaged_line_is_refused_or_is_an_event_that_reads_back)
{
    static const char whole[] =
        "{\"time\":\"2026-12-25T10:43:44.1+01:00\",\"name\":\"\\ud83d\\ude00\",\"dur\":\"1.5ms\","
        "\"labels\":{\"v\":1},\"attrs\":{\"a\":[1,{\"b\":\"\\n\"}],\"c\":-1.5e3},\"pid\":12,"
        "\"frames\":[{\"function\":\"f\",\"address\":\"0x1\"}],\"id\":\"00f067aa0ba902b7\"}";
    int events = 0;
    for (int i = 0; i < 10000; i++) {
        g_autoptr(GString) line = g_string_new(whole);
        sample_mutate(line);
        g_autofree char *first = reread(text_of(line->str));
        if (first[0] == '{') {
            g_autofree char *second = reread(text_of(first));
            CHECK_STRING(second, first);
            events++;
        }
    }
    CHECK(events > 100);
}
