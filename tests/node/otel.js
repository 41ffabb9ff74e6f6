// Sends traces, logs and metrics with OpenTelemetry's SDK: `otel.js proto|http [SERVER...]`.
// The standard variables say where. SERVER is a command that takes a traceparent and prints one.
import { execFileSync } from "node:child_process";
import * as api from "@opentelemetry/api";
import { SeverityNumber } from "@opentelemetry/api-logs";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchLogRecordProcessor, LoggerProvider } from "@opentelemetry/sdk-logs";
import * as sdkMetrics from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";

const [encoding, server, ...serverArguments] = process.argv.slice(2);
const exporterOf = (signal) => import(`@opentelemetry/exporter-${signal}-otlp-${encoding}`);
const { OTLPTraceExporter } = await exporterOf("trace");
const { OTLPLogExporter } = await exporterOf("logs");
const { OTLPMetricExporter } = await exporterOf("metrics");

api.diag.setLogger(new api.DiagConsoleLogger(), api.DiagLogLevel.WARN);
const resource = resourceFromAttributes({
  "service.name": "front",
  "service.version": "1.4",
  "host.name": "web9",
  "process.pid": process.pid,
  "cloud.region": "eu",
});
const tracing = new BasicTracerProvider({
  resource,
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
const logging = new LoggerProvider({
  resource,
  processors: [new BatchLogRecordProcessor({ exporter: new OTLPLogExporter() })],
});
const metering = new sdkMetrics.MeterProvider({
  resource,
  readers: [new sdkMetrics.PeriodicExportingMetricReader({ exporter: new OTLPMetricExporter() })],
  views: [
    {
      instrumentName: "size",
      aggregation: { type: sdkMetrics.AggregationType.EXPONENTIAL_HISTOGRAM },
    },
  ],
});

const tracer = tracing.getTracer("shop");
const checkout = tracer.startSpan("checkout", {
  kind: api.SpanKind.SERVER,
  attributes: { items: 3, share: 0.5, paid: true, user: "Zoë", tags: ["a", "b"] },
});
const context = api.trace.setSpan(api.ROOT_CONTEXT, checkout);
checkout.addEvent("cache miss", { key: "cart" });

const charge = tracer.startSpan(
  "charge",
  { kind: api.SpanKind.CLIENT, links: [{ context: checkout.spanContext() }] },
  context,
);
if (server !== undefined) {
  const { traceId, spanId } = charge.spanContext();
  const input = `00-${traceId}-${spanId}-01`;
  const header = execFileSync(server, serverArguments, { input, encoding: "utf8" }).split("-");
  const caller = { traceId: header[1], spanId: header[2], traceFlags: 1, isRemote: true };
  tracer.startSpan("callback", {}, api.trace.setSpanContext(api.ROOT_CONTEXT, caller)).end();
}
charge.setStatus({ code: api.SpanStatusCode.ERROR, message: "declined" });
charge.end();

logging.getLogger("shop").emit({
  body: "card declined",
  severityNumber: SeverityNumber.WARN,
  attributes: { card: { brand: "visa", digits: [4, 2] } },
  context,
});
checkout.end();

const meter = metering.getMeter("shop");
meter.createCounter("orders", { valueType: api.ValueType.INT }).add(7, { region: "eu" });
meter.createGauge("heat", { unit: "Cel" }).record(21.5);
for (const histogram of [meter.createHistogram("wait", { unit: "ms" }), meter.createHistogram("size")]) {
  [1, 2, 4.5].forEach((value) => histogram.record(value));
}

await Promise.all([tracing, logging, metering].map((provider) => provider.shutdown()));
