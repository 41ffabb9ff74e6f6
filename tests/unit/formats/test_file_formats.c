#include "common/formats/file_format.h"

#include "common/formats/chrome/lanes.h"
#include "common/formats/chrome/tiers.h"
#include "common/formats/json_tree.h"
#include "tests/unit/formats/samples.h"

#define T0 INT64_C(1798195424123456789)

enum {
    CSV_COLUMNS = 21
};

/* The whole file, made from batches of `batch_events`. */
static GString *write_file(const struct file_format *format, const struct event *events,
                           size_t count, size_t batch_events)
{
    struct batch_builder *builder = batch_builder_new();
    struct batch *batch = batch_new();
    GString *out = g_string_new(NULL);
    void *writer = format->open(&(struct file_preface){.origin_ns = T0, .lost = 3}, out);
    for (size_t i = 0; i < count; i++) {
        batch_builder_add(builder, &events[i]);
        if (batch_builder_count(builder) == batch_events || i == count - 1) {
            sample_decode(builder, batch);
            format->begin(writer, batch);
            for (uint32_t row = 0; row < batch->count; row++) {
                format->append(writer, row, out);
            }
        }
    }
    format->release(writer);
    batch_free(batch);
    batch_builder_free(builder);
    return g_string_append(out, format->ending);
}

/* In `want`, ` stands for ". */
static void check_has(const struct file_format *format, struct event event, const char *want)
{
    g_autoptr(GString) file = write_file(format, &event, 1, 1);
    CHECK_CONTAINS(g_strdelimit(file->str, "\"", '`'), want);
}

static struct event contract_span(void)
{
    static const struct event_label label = {{"version", 7}, {"1.4", 3}};
    static const struct event_attr attr = {{"status", 6}, {.type = VALUE_INT, .integer = 200}};
    return (struct event){
        .time_ns = T0 + 1000001,
        .name = text_of("GET /cart"),
        .category = text_of("http"),
        .has_dur = true,
        .dur_ns = 1843020,
        .process = {text_of("web1"), text_of("shop"), true, 812, 7, &label, 1, 0},
        .has_tid = true,
        .tid = 815,
        .thread = text_of("worker-2"),
        .attrs = &attr,
        .attr_count = 1,
        .id = 0xab,
    };
}

static struct event counter(struct value value)
{
    return (struct event){
        .time_ns = T0, .kind = EVENT_COUNTER, .name = text_of("n"), .value = value};
}

TEST(formats_are_found_by_name_and_extension_in_any_case)
{
    struct error err;
    CHECK(file_format_named("format", "Chrome", &err) == &chrome_format);
    CHECK(file_format_named("--format", "pprof", &err) == NULL);
    CHECK_CONTAINS(err.message, "--format is 'pprof', which /api/v1/profile gives");
    CHECK(file_format_of_path("a.b/Slow.CSV") == &csv_format);
    CHECK(file_format_of_path("all.jsonl") == &ndjson_format);
    CHECK(file_format_of_path("a.csv/all") == NULL);
}

TEST(a_chrome_trace_is_written_as_documented)
{
    check_has(&chrome_format, contract_span(),
              "{`displayTimeUnit`:`ns`,`baseTimeNanoseconds`:1798195424123456789,`otherData`:{"
              "`version`:`Tailrace " TAILRACE_VERSION "`,`lost`:3,"
              "`start`:`2026-12-25T10:43:44.123456789Z`,`warnings`:[]},`traceEvents`:[\n"
              "{`name`:`process_name`,`ph`:`M`,`pid`:812,`tid`:815,`ts`:0,`args`:{"
              "`name`:`web1: shop`,`tailrace.host`:`web1`,`tailrace.service`:`shop`,"
              "`tailrace.pid`:812,`tailrace.labels`:{`version`:`1.4`}}},"
              "{`name`:`thread_name`,`ph`:`M`,`pid`:812,`tid`:815,`ts`:0,`args`:{"
              "`name`:`worker-2`,`tailrace.thread`:`worker-2`,`tailrace.tid`:815}},"
              "{`name`:`GET /cart`,`cat`:`http`,`pid`:812,`tid`:815,`ts`:1000.001,`ph`:`X`,"
              "`dur`:1843.020,`args`:{`status`:200,`tailrace.id`:`00000000000000ab`}}\n]}\n");
}

TEST(times_far_from_the_origin_stay_exact)
{
    check_has(&chrome_format, (struct event){.time_ns = T0 - 1}, "`ts`:-0.001,");
    check_has(&chrome_format, (struct event){.time_ns = INT64_MIN}, "`ts`:-11021567460978232.597,");
    check_has(&chrome_format, (struct event){.has_dur = true, .dur_ns = INT64_MAX},
              "`dur`:9223372036854775.807,");
}

TEST(only_a_counters_finite_value_is_plotted)
{
    struct event event = counter((struct value){.type = VALUE_INT, .integer = -5});
    event.attrs = contract_span().attrs;
    event.attr_count = 1;
    check_has(&chrome_format, event, "`ph`:`C`,`args`:{`value`:-5},`tailrace.args`:{`status`:200}");
    check_has(&chrome_format, counter((struct value){.type = VALUE_DOUBLE, .real = NAN}),
              "`ph`:`i`,`s`:`t`,`args`:{`tailrace.kind`:`counter`,`tailrace.value`:`NaN`}");
}

TEST(a_loss_marks_its_whole_process)
{
    check_has(&chrome_format, event_loss("pool_full", 3, T0),
              "`ph`:`i`,`s`:`p`,`args`:{`tailrace.kind`:`loss`,`tailrace.value`:3,");
}

TEST(an_attribute_cannot_pass_for_one_of_our_args)
{
    struct event_attr attr = {text_of("tailrace.kind"), {VALUE_STRING, .string = text_of("loss")}};
    check_has(&chrome_format, (struct event){.kind = EVENT_MARK, .attrs = &attr, .attr_count = 1},
              "`args`:{`tailrace.attrs.tailrace.kind`:`loss`}");
}

static const struct json_node *member(const struct json_node *object, const char *key)
{
    const struct json_node *found = json_node_next(object, NULL);
    while (found != NULL && strcmp(found->key.data, key) != 0) {
        found = json_node_next(object, found);
    }
    CHECK(found != NULL);
    return found;
}

/* The lane of each event, which must have been named before it. */
static GArray *lanes_of(const struct event *events, size_t count, size_t batch_events)
{
    g_autoptr(GString) file = write_file(&chrome_format, events, count, batch_events);
    struct json_tree *tree = json_tree_new(UINT32_MAX);
    struct error err = {0};
    const struct json_node *root = json_tree_read(tree, (struct text){file->str, file->len}, &err);
    CHECK_STRING(err.message, "");
    const struct json_node *list = member(root, "traceEvents");
    g_autoptr(GHashTable) processes = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);
    GArray *lanes = g_array_new(FALSE, FALSE, sizeof(struct chrome_lane));
    for (const struct json_node *entry = NULL; (entry = json_node_next(list, entry)) != NULL;) {
        struct chrome_lane lane = {
            .pid = g_ascii_strtoull(member(entry, "pid")->text.data, NULL, 10),
            .tid = g_ascii_strtoull(member(entry, "tid")->text.data, NULL, 10),
        };
        CHECK(lane.pid > 0 && lane.pid <= INT32_MAX && lane.tid > 0 && lane.tid <= INT32_MAX);
        void *pid = GSIZE_TO_POINTER(lane.pid);
        if (strcmp(member(entry, "ph")->text.data, "M") != 0) {
            CHECK(g_hash_table_contains(processes, pid));
            CHECK(g_hash_table_lookup(threads, GSIZE_TO_POINTER(lane.tid)) == pid);
            g_array_append_val(lanes, lane);
        } else if (strcmp(member(entry, "name")->text.data, "process_name") == 0) {
            CHECK(g_hash_table_add(processes, pid));
        } else {
            g_hash_table_insert(threads, GSIZE_TO_POINTER(lane.tid), pid);
        }
    }
    json_tree_free(tree);
    CHECK_INT(lanes->len, count);
    return lanes;
}

static bool share_process(const struct event_process *a, const struct event_process *b)
{
    return text_equal(a->host, b->host) && text_equal(a->service, b->service) &&
           a->has_pid == b->has_pid && a->pid == b->pid && a->id == b->id &&
           a->label_count == b->label_count;
}

static bool share_thread(const struct event *a, const struct event *b)
{
    return share_process(&a->process, &b->process) && a->has_tid == b->has_tid &&
           (a->has_tid ? a->tid == b->tid : text_equal(a->thread, b->thread));
}

static struct event event_in_a_random_place(void)
{
    static const char *const names[] = {"", "a"};
    static const int64_t numbers[] = {0, 7, 1 << 22, -1};
    struct event event = contract_span();
    event.process.host = text_of(PICK(names));
    event.process.service = text_of(PICK(names));
    event.process.has_pid = sample_below(4) > 0;
    event.process.pid = event.process.has_pid ? PICK(numbers) : 0;
    event.process.id = sample_below(2);
    event.process.label_count = sample_below(2);
    event.has_tid = sample_below(4) > 0;
    event.tid = event.has_tid ? PICK(numbers) : 0;
    event.thread = text_of(PICK(names));
    return event;
}

TEST(events_share_a_lane_exactly_if_they_share_a_place)
{
    static struct event events[600];
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        events[i] = event_in_a_random_place();
    }
    g_autoptr(GArray) array = lanes_of(events, G_N_ELEMENTS(events), 50);
    const struct chrome_lane *lanes = (const struct chrome_lane *)array->data;
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        for (size_t j = 0; j < i; j++) {
            CHECK_INT(lanes[i].pid == lanes[j].pid,
                      share_process(&events[i].process, &events[j].process));
            CHECK_INT(lanes[i].tid == lanes[j].tid, share_thread(&events[i], &events[j]));
            CHECK(lanes[i].tid != lanes[j].pid || lanes[i].pid == lanes[j].pid);
        }
    }
}

static bool cross(const struct event *a, const struct event *b)
{
    return a->time_ns < b->time_ns && b->time_ns < a->time_ns + a->dur_ns &&
           a->time_ns + a->dur_ns < b->time_ns + b->dur_ns;
}

TEST(concurrent_spans_get_lanes_in_which_they_nest)
{
    static struct event events[2000];
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        events[i] = contract_span();
        events[i].dur_ns = (int64_t)sample_below(100);
        events[i].time_ns = 5 * (int64_t)i - events[i].dur_ns;
    }
    g_autoptr(GArray) array = lanes_of(events, G_N_ELEMENTS(events), 50);
    const struct chrome_lane *lanes = (const struct chrome_lane *)array->data;
    g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        g_hash_table_add(tids, GSIZE_TO_POINTER(lanes[i].tid));
        for (size_t j = 0; j < G_N_ELEMENTS(events); j++) {
            if (cross(&events[i], &events[j])) {
                CHECK(lanes[i].pid == lanes[j].pid && lanes[i].tid != lanes[j].tid);
            }
        }
    }
    CHECK(g_hash_table_size(tids) < 30);
}

TEST(an_async_span_stays_out_of_its_threads_own_lane)
{
    struct event events[] = {contract_span(), contract_span(), contract_span()};
    events[1].attrs = &(struct event_attr){text_of("async"), {VALUE_BOOL, .integer = 1}};
    events[2].attrs = &(struct event_attr){text_of("async"), {VALUE_BOOL, .integer = 0}};
    g_autoptr(GArray) array = lanes_of(events, G_N_ELEMENTS(events), 3);
    const struct chrome_lane *lanes = (const struct chrome_lane *)array->data;
    CHECK(lanes[0].tid == 815 && lanes[1].tid != 815 && lanes[2].tid == 815);
}

TEST(spans_that_nest_stay_together_in_any_order)
{
    struct chrome_tiers *tiers = chrome_tiers_new();
    for (int i = 0; i < 20000; i++) {
        int64_t dur_ns = 1 << sample_below(10);
        int64_t time_ns = (int64_t)sample_below(1024) / dur_ns * dur_ns;
        CHECK_INT(chrome_tiers_place(tiers, 1, time_ns, dur_ns, false), 0);
    }
    chrome_tiers_free(tiers);
}

TEST(spans_that_cross_inside_a_parent_are_parted)
{
    struct chrome_tiers *tiers = chrome_tiers_new();
    CHECK_INT(chrome_tiers_place(tiers, 1, 2, 3, false), 0);
    CHECK_INT(chrome_tiers_place(tiers, 1, 0, 10, false), 0);
    CHECK_INT(chrome_tiers_place(tiers, 1, 3, 4, false), 1);
    chrome_tiers_free(tiers);
}

TEST(tiers_are_bounded_for_one_thread_and_for_all)
{
    struct chrome_tiers *tiers = chrome_tiers_new();
    for (int i = 0; i < 2 * CHROME_TIERS_MAX; i++) {
        CHECK_INT(chrome_tiers_place(tiers, 1, i, 1000, false), MIN(i, CHROME_TIERS_MAX - 1));
    }
    for (uint64_t thread = 2; thread < 10000; thread++) {
        CHECK_INT(chrome_tiers_place(tiers, thread, 1, INT64_MAX, false), 0);
    }
    CHECK_INT(chrome_tiers_place(tiers, 1, 999, 1000, false), 0);
    chrome_tiers_free(tiers);
}

static struct chrome_lane find_lane(struct chrome_lanes *lanes, int64_t pid)
{
    ProtobufCBinaryData empty = {0};
    Tailrace__Dictionary__Process process = {.has_pid = true, .pid = pid};
    Tailrace__Dictionary__Thread thread = {.has_tid = true, .tid = 1};
    Tailrace__Dictionary dictionary = {
        .n_strings = 1,
        .strings = &empty,
        .n_processes = 1,
        .processes = &(Tailrace__Dictionary__Process *){&process},
        .n_threads = 1,
        .threads = &(Tailrace__Dictionary__Thread *){&thread},
    };
    struct batch batch = {.dictionary = &dictionary};
    chrome_lanes_begin(lanes, &batch);
    return chrome_lanes_find(lanes, 0);
}

TEST(in_a_flood_of_processes_idle_lanes_are_forgotten_but_never_shared)
{
    struct chrome_lanes *lanes = chrome_lanes_new();
    struct chrome_lane busy = find_lane(lanes, 1);
    struct chrome_lane idle = find_lane(lanes, 2);
    uint64_t highest = idle.tid;
    for (int64_t pid = 3; pid < 4 * CHROME_LANES_REMEMBERED; pid++) {
        struct chrome_lane lane = find_lane(lanes, pid);
        CHECK(lane.is_new_process && lane.pid == (uint64_t)pid && lane.tid > highest);
        highest = lane.tid;
        if (pid % (CHROME_LANES_REMEMBERED - 2) == 0) {
            lane = find_lane(lanes, 1);
            CHECK(!lane.is_new_process && lane.pid == busy.pid && lane.tid == busy.tid);
        }
    }
    idle = find_lane(lanes, 2);
    CHECK(idle.is_new_process && idle.is_new_thread && idle.pid > highest && idle.tid > idle.pid);
    chrome_lanes_free(lanes);
}

TEST(a_csv_file_is_written_as_documented)
{
    check_has(&csv_format, contract_span(),
              "\xEF\xBB\xBFtime,kind,name,category,dur,value,unit,host,service,pid,tid,thread,"
              "labels,attrs,stack,spans,trace,id,parent,unfinished,flight\r\n"
              "`2026-12-25T10:43:44.124456790Z`,`span`,`GET /cart`,`http`,1843020,,,`web1`,`shop`,"
              "812,815,`worker-2`,`{``version``:``1.4``}`,`{``status``:200}`,,,,"
              "`00000000000000ab`,,,\r\n");
}

TEST(text_that_could_be_a_formula_gets_an_apostrophe_in_every_column)
{
    static const char *const formulas[] = {
        "=1+1", "+1",   "-1",       "@A1",      "\tx", "\rx",
        "\n=1", "  =1", "\u00a0=1", "\ufeff=1", "＝1", "'=1",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(formulas); i++) {
        struct text text = text_of(formulas[i]);
        struct event event = {.name = text, .category = text, .unit = text, .thread = text};
        event.process = (struct event_process){.host = text, .service = text};
        g_autofree char *cell = g_strconcat("`'", formulas[i], "`", NULL);
        g_autofree char *want = g_strjoin(",", cell, cell, ",", cell, cell, cell, ",", cell, NULL);
        check_has(&csv_format, event, want);
    }
}

TEST(other_text_and_numbers_are_left_alone)
{
    static const char *const texts[] = {"a=1", " a", "'quoted'", "é-1", " ", "two\r\nlines, too"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *want = g_strconcat("`span`,`", texts[i], "`,", NULL);
        check_has(&csv_format, (struct event){.name = text_of(texts[i])}, want);
    }
    check_has(&csv_format, counter((struct value){VALUE_INT, .integer = -5}), "`n`,,,-5,");
    check_has(&csv_format, counter((struct value){VALUE_DOUBLE, .real = -0.1}), "`n`,,,-0.1,");
    check_has(&csv_format, counter((struct value){VALUE_DOUBLE, .real = -INFINITY}),
              "`n`,,,`'-Infinity`,");
}

TEST(only_an_id_that_reads_as_a_number_gets_an_apostrophe)
{
    check_has(&csv_format, (struct event){.trace_low = 0x12, .id = 0x12e4, .parent = 0x1e2e3},
              "`'00000000000000000000000000000012`,`'00000000000012e4`,`000000000001e2e3`");
}

/* Counts those outside quotes. */
static size_t count_marks(const GString *file, char mark, bool knows_quotes)
{
    size_t count = 0;
    bool is_quoted = false;
    for (size_t i = 0; i < file->len; i++) {
        is_quoted ^= knows_quotes && file->str[i] == '"';
        count += file->str[i] == mark && !is_quoted;
    }
    return count;
}

TEST(any_events_make_a_well_formed_file_with_a_line_for_each)
{
    static const struct file_format *const formats[] = {&chrome_format, &csv_format,
                                                        &ndjson_format};
    static struct sample samples[2000];
    static struct event events[G_N_ELEMENTS(samples)];
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        sample_fill(&samples[i]);
        events[i] = samples[i].event;
    }
    for (size_t count = 0; count <= G_N_ELEMENTS(events); count += G_N_ELEMENTS(events)) {
        g_array_unref(lanes_of(events, count, 300));
        for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
            g_autoptr(GString) file = write_file(formats[i], events, count, 300);
            CHECK_INT(count_marks(file, '\n', formats[i]->quotes_newlines),
                      count + formats[i]->other_lines);
            CHECK(formats[i] != &csv_format ||
                  count_marks(file, ',', true) == (count + 1) * (CSV_COLUMNS - 1));
        }
    }
}
