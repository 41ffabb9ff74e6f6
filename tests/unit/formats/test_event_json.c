#include "common/formats/event_json.h"

#include "common/formats/ndjson.h"
#include "tests/unit/formats/samples.h"

/* In `want`, ' stands for ". */
static void check_json(const struct event *event, bool with_frames, const char *want)
{
    struct batch_builder *builder = batch_builder_new();
    struct batch *batch = batch_new();
    struct event_json *writer = event_json_new(with_frames);
    g_autoptr(GString) out = g_string_new(NULL);
    batch_builder_add(builder, event);
    sample_decode(builder, batch);
    event_json_begin(writer, batch);
    event_json_append(writer, 0, out);
    CHECK_STRING(g_strdelimit(out->str, "\"", '\''), want);
    event_json_free(writer);
    batch_free(batch);
    batch_builder_free(builder);
}

TEST(a_span_is_written_as_documented)
{
    struct event_label label = {text_of("version"), text_of("1.4")};
    struct event_attr attr = {text_of("status"), {.type = VALUE_INT, .integer = 200}};
    struct event event = {
        .time_ns = 1798195424123456789,
        .name = text_of("GET /cart"),
        .category = text_of("http"),
        .has_dur = true,
        .dur_ns = 1843000,
        .process = {text_of("web1"), text_of("shop"), true, 812, 7, &label, 1, 0},
        .has_tid = true,
        .tid = 815,
        .thread = text_of("worker-2"),
        .attrs = &attr,
        .attr_count = 1,
    };
    check_json(&event, true,
               "{'time':'2026-12-25T10:43:44.123456789Z','kind':'span','name':'GET /cart',"
               "'category':'http','dur':1843000,'host':'web1','service':'shop','pid':812,"
               "'tid':815,'thread':'worker-2','labels':{'version':'1.4'},'attrs':{'status':200}}");
}

TEST(frames_come_only_when_asked_for)
{
    struct event_frame frames[] = {
        {text_of("leaf"), text_of("a.c"), text_of("shop"), text_of("beef"), 12, 0xABC},
        {.function = text_of("main")},
    };
    struct event event = {
        .kind = EVENT_SAMPLE, .name = text_of("cpu"), .frames = frames, .frame_count = 2};
    check_json(&event, false,
               "{'time':'1970-01-01T00:00:00.000000000Z','kind':'sample','name':'cpu',"
               "'stack':['leaf','main']}");
    check_json(&event, true,
               "{'time':'1970-01-01T00:00:00.000000000Z','kind':'sample','name':'cpu',"
               "'stack':['leaf','main'],'frames':[{'function':'leaf','file':'a.c','line':12,"
               "'module':'shop','build_id':'beef','address':'0xabc'},{'function':'main'}]}");
}

TEST(ids_keep_their_leading_zeros)
{
    struct event event = {
        .kind = EVENT_MARK, .trace_low = 0xAB, .parent = UINT64_MAX, .flight = true};
    check_json(&event, false,
               "{'time':'1970-01-01T00:00:00.000000000Z','kind':'mark','name':'',"
               "'trace':'000000000000000000000000000000ab','parent':'ffffffffffffffff',"
               "'flight':true}");
}

TEST(a_repeated_label_gives_its_later_value_once)
{
    struct event_label labels[] = {
        {text_of("a"), text_of("1")}, {text_of("b"), text_of("")}, {text_of("c"), text_of("3")}};
    struct batch_builder *builder = batch_builder_new();
    struct batch *batch = batch_new();
    struct event_json *writer = event_json_new(false);
    g_autoptr(GString) out = g_string_new(NULL);
    batch_builder_add(builder, &(struct event){.process = {.labels = labels, .label_count = 3}});
    sample_decode(builder, batch);
    /* Our builder repeats neither a key nor a string, but another sender may do both. */
    batch->dictionary->strings[batch->dictionary->processes[0]->labels[4]].data[0] = 'a';
    event_json_begin(writer, batch);
    event_json_append(writer, 0, out);
    CHECK_CONTAINS(out->str, "\"labels\":{\"b\":\"\",\"a\":\"3\"}");
    event_json_free(writer);
    batch_free(batch);
    batch_builder_free(builder);
}

static bool values_equal(const struct value *a, const struct value *b)
{
    if (a->type != b->type) {
        return false;
    }
    return a->type == VALUE_STRING ? text_equal(a->string, b->string) : a->bits == b->bits;
}

/* `got` has each key of `want` once, with its last value. */
static void check_labels(const struct event_process *got, const struct event_process *want)
{
    size_t keys = 0;
    for (size_t i = 0; i < got->label_count; i++) {
        const struct event_label *last = NULL;
        for (size_t j = 0; j < want->label_count; j++) {
            if (text_equal(want->labels[j].key, got->labels[i].key)) {
                last = &want->labels[j];
                keys++;
            }
        }
        CHECK(last != NULL && text_equal(last->value, got->labels[i].value));
    }
    CHECK_INT(keys, want->label_count);
}

static void check_attrs(const struct event *got, const struct event *want)
{
    size_t keys = 0;
    for (size_t i = 0; i < got->attr_count; i++) {
        const struct event_attr *last = NULL;
        for (size_t j = 0; j < want->attr_count; j++) {
            if (text_equal(want->attrs[j].key, got->attrs[i].key)) {
                last = &want->attrs[j];
                keys++;
            }
        }
        CHECK(last != NULL && values_equal(&last->value, &got->attrs[i].value));
    }
    CHECK_INT(keys, want->attr_count);
}

static void check_stacks(const struct event *got, const struct event *want)
{
    CHECK(got->frame_count == want->frame_count && got->span_count == want->span_count);
    for (size_t i = 0; i < want->frame_count; i++) {
        const struct event_frame *a = &got->frames[i];
        const struct event_frame *b = &want->frames[i];
        CHECK(text_equal(a->function, b->function) && text_equal(a->file, b->file));
        CHECK(text_equal(a->module, b->module) && text_equal(a->build_id, b->build_id));
        CHECK(a->line == b->line && a->address == b->address);
    }
    for (size_t i = 0; i < want->span_count; i++) {
        CHECK(text_equal(got->spans[i], want->spans[i]));
    }
}

static void check_same(const struct event *got, const struct event *want)
{
    CHECK(got->time_ns == want->time_ns && got->kind == want->kind);
    CHECK(text_equal(got->name, want->name) && text_equal(got->category, want->category));
    CHECK(got->has_dur == want->has_dur && got->dur_ns == want->dur_ns);
    CHECK(values_equal(&got->value, &want->value) && text_equal(got->unit, want->unit));
    CHECK(got->unfinished == want->unfinished && got->flight == want->flight);
    CHECK(text_equal(got->process.host, want->process.host));
    CHECK(text_equal(got->process.service, want->process.service));
    CHECK(got->process.has_pid == want->process.has_pid && got->process.pid == want->process.pid);
    CHECK(got->has_tid == want->has_tid && got->tid == want->tid);
    CHECK(text_equal(got->thread, want->thread));
    CHECK(got->trace_high == want->trace_high && got->trace_low == want->trace_low);
    CHECK(got->id == want->id && got->parent == want->parent);
    check_labels(&got->process, &want->process);
    check_attrs(got, want);
    check_stacks(got, want);
}

/* Writes the rows of several batches in random order, through one writer. */
static void check_round_trips(int batches, size_t count, void (*fill)(struct sample *))
{
    struct batch_builder *builder = batch_builder_new();
    struct batch *batch = batch_new();
    struct event_json *writer = event_json_new(true);
    struct ndjson *reader = ndjson_new();
    g_autofree struct sample *samples = g_new(struct sample, count);
    g_autoptr(GString) line = g_string_new(NULL);
    for (int round = 0; round < batches; round++) {
        for (size_t i = 0; i < count; i++) {
            fill(&samples[i]);
            batch_builder_add(builder, &samples[i].event);
        }
        sample_decode(builder, batch);
        event_json_begin(writer, batch);
        for (size_t i = 0; i < 2 * count; i++) {
            uint32_t row = (uint32_t)sample_below(count);
            struct event event;
            struct error err;
            event_json_append(writer, row, g_string_truncate(line, 0));
            if (ndjson_read_line(reader, text_of(line->str), 0, &event, &err) != NDJSON_EVENT) {
                CHECK_STRING(err.message, line->str);
            }
            check_same(&event, &samples[row].event);
        }
    }
    ndjson_free(reader);
    event_json_free(writer);
    batch_free(batch);
    batch_builder_free(builder);
}

TEST(any_event_reads_back_the_same)
{
    check_round_trips(30, 100, sample_fill);
}

static void fill_with_long_name(struct sample *sample)
{
    static char name[100000];
    sample_fill(sample);
    sample->event.name = (struct text){memset(name, 'x', sizeof name), sizeof name};
}

TEST(a_batch_that_overflows_the_cache_is_still_written_right)
{
    check_round_trips(1, 200, fill_with_long_name);
}
