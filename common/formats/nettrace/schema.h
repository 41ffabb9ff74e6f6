/* What a trace's metadata says about one kind of event. */
#ifndef COMMON_FORMATS_NETTRACE_SCHEMA_H
#define COMMON_FORMATS_NETTRACE_SCHEMA_H

#include "common/formats/nettrace/cursor.h"

#define PROVIDER_RUNTIME_NAME "Microsoft-Windows-DotNETRuntime"
#define PROVIDER_RUNDOWN_NAME "Microsoft-Windows-DotNETRuntimeRundown"
#define PROVIDER_PRIVATE_NAME "Microsoft-Windows-DotNETRuntimePrivate"
#define PROVIDER_SAMPLER_NAME "Microsoft-DotNETCore-SampleProfiler"
#define PROVIDER_ACTIVITIES_NAME "Microsoft-Diagnostics-DiagnosticSource"
#define PROVIDER_EVENTPIPE_NAME "Microsoft-DotNETCore-EventPipe"

enum provider_kind {
    PROVIDER_RUNTIME,
    PROVIDER_RUNDOWN,
    PROVIDER_SAMPLER,
    PROVIDER_ACTIVITIES,
    PROVIDER_EVENTPIPE,
    PROVIDER_PRIVATE, /* The runtime's second, of which nothing is described. */
    PROVIDER_OTHER,
};

/* Letter case does not count, as in .NET. */
enum provider_kind provider_kind_of(const char *name);

/* The format's numbers. */
enum field_code {
    CODE_OBJECT = 1,
    CODE_BOOL = 3,
    CODE_UTF16_UNIT,
    CODE_INT8,
    CODE_UINT8,
    CODE_INT16,
    CODE_UINT16,
    CODE_INT32,
    CODE_UINT32,
    CODE_INT64,
    CODE_UINT64,
    CODE_FLOAT,
    CODE_DOUBLE,
    CODE_DECIMAL,
    CODE_SYSTEM_TIME,
    CODE_GUID,
    CODE_UTF16_STRING,
    CODE_ARRAY,
    CODE_VARINT,
    CODE_VARUINT,
    CODE_FIXED_ARRAY,
    CODE_UTF8_UNIT,
    CODE_RELATIVE_ARRAY,
    CODE_ABSOLUTE_ARRAY,
    CODE_BOOL8,
    /* Ours: before version 6, a time is Windows's FILETIME, whatever its code. */
    CODE_FILE_TIME = 256,
};

/* The fields are a tree in one array: an object's members, or an array's one element, follow it. */
struct schema_field {
    const char *name;
    unsigned code;
    unsigned count; /* Of an object's members, or a fixed array's elements. */
    unsigned size;  /* Of the tree that starts here. */
};

struct schema {
    uint32_t number; /* By which events refer to it. */
    enum provider_kind kind;
    const char *provider;
    uint32_t id;
    const char *name; /* Empty for the runtime's own events, which have no fields either. */
    GArray *fields;   /* The first is the payload, as an object. */
    GStringChunk *texts;
};

/* Reads one row of metadata, or returns NULL. Fields that it cannot make out are all left out. */
struct schema *schema_read(struct text row, unsigned format_version);
/* Accepts NULL. */
void schema_free(struct schema *schema);

#endif
