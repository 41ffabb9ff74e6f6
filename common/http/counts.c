/* A port's own metrics. */
#include "common/http/conn.h"

#include "common/base/clock.h"
#include "common/base/metrics.h"

static void write_responses(const struct http *http, GString *out)
{
    static const char name[] = "tailrace_http_responses_total";
    metrics_declare(out, METRIC_COUNTER, name, "Answers begun, by their status.");
    for (unsigned status = 0; status < STATUSES; status++) {
        if (conn_status_phrase(status) != NULL) {
            char code[8];
            g_snprintf(code, sizeof code, "%u", status);
            metrics_sample(out, name, METRICS_LABELS("code", code), (double)http->answers[status]);
        }
    }
}

void http_write_metrics(const struct http *http, GString *out)
{
    metrics_gauge(out, "tailrace_http_connections", "Requests under way, and open WebSockets.",
                  http->conns.length);
    write_responses(http, out);
    metrics_gauge(out, "tailrace_reload_successful",
                  "0 if the last reload could not read the tokens or the certificate.",
                  !http->has_reload_failed);
    if (http->tls != NULL) {
        metrics_counter(out, "tailrace_tls_handshake_failures_total", "TLS handshakes that failed.",
                        (double)tls_failed_handshakes(http->tls));
        metrics_gauge(out, "tailrace_tls_certificate_expiry_timestamp_seconds",
                      "When the certificate in use expires.",
                      clock_seconds(certificate_expiry_ns(http->certificate)));
    }
}
