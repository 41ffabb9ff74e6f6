/* The bodies that other programs push. An input's first byte picks the route. */
#include "common/formats/otlp/reader.h"
#include "common/formats/pyroscope/reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/reading.h"

FUZZ_TARGET(otlp_protobuf)
{
    enum otlp_signal signal = fuzz_take_byte(&input) % (OTLP_METRICS + 1);
    struct reading reading;
    reading_begin(&reading, true);
    reading_end(&reading,
                otlp_read_protobuf(signal, input, FUZZ_NOW_NS, &reading.sink, &reading.err));
}

/* The request's seven strings are a part each, and the body follows. */
static bool read_ingest(struct text input, struct reading *reading)
{
    struct pyroscope_request request;
    char **strings[] = {&request.name,        &request.from,  &request.until,       &request.format,
                        &request.sample_rate, &request.units, &request.content_type};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++) {
        *strings[i] = fuzz_take_string(&input);
    }
    bool is_read =
        pyroscope_read_ingest(&request, input, FUZZ_NOW_NS, &reading->sink, &reading->err);
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++) {
        g_free(*strings[i]);
    }
    return is_read;
}

FUZZ_TARGET(pyroscope)
{
    enum {
        INGEST,
        PUSH_PROTOBUF,
        PUSH_JSON,
        ROUTES,
    };
    int route = fuzz_take_byte(&input) % ROUTES;
    struct reading reading;
    reading_begin(&reading, true);
    reading_end(&reading, route == INGEST
                              ? read_ingest(input, &reading)
                              : pyroscope_read_push(input, route == PUSH_JSON, FUZZ_NOW_NS,
                                                    &reading.sink, &reading.err));
}
