/* What DiagnosticSource has to be asked for, so that an Activity's stop makes a whole span. */
#ifndef COMMON_FORMATS_NETTRACE_ACTIVITIES_H
#define COMMON_FORMATS_NETTRACE_ACTIVITIES_H

/* Follows `[AS]SOURCE` in FilterAndPayloadSpecs. The `-` leaves out all other properties. */
#define ACTIVITIES_SPEC                                                                            \
    "/Stop:-TraceId;SpanId;ParentSpanId;DisplayName;Kind;Status;StatusDescription;"                \
    "DurationTicks=Duration.Ticks;Tags=TagObjects.*Enumerate"

#endif
