"""Lists what other programs are compiled against: symbols, layouts and protobuf fields."""

import json
import re
import subprocess

from google.protobuf import descriptor_pb2

from harness import BUILD, ROOT

# A static SDK carries the last three into programs.
HEADERS = ["clients/sdk/include/tailrace.h", "proto/meeting.h", "proto/pool.h",
           "proto/pool_profile.h"]
INCLUDES = "".join(f'#include "{ROOT / header}"\n' for header in HEADERS)
C_FLAGS = ["-std=gnu11", "-I", ROOT, "-x", "c", "-"]
# These say how many there are so far, or grow at their end.
GROWING = {"POOL_CLOCKS", "POOL_PROFILERS", "POOL_PROFILER_STATES", "POOL_THREAD_SAMPLERS",
           "POOL_VERSION", "sizeof(struct meeting)", "sizeof(struct tailrace_options)"}
MACROS = ["TAILRACE_TRACEPARENT_SIZE", "POOL_MAGIC", "POOL_RULE_MAGIC", "POOL_WISHES_MAGIC",
          "POOL_PAGE_CLOSED", "POOL_WISH_GIVEN"]
SCHEMAS = ["batch", "control", "kept", "link", "orders", "sealed", "state", "store"]


def _output(*command, **keywords):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **keywords).stdout


def symbols():
    """Each line is a library's name for the loader, a symbol with its version, and its type."""
    lines = []
    for library in ["libtailrace.so", "libtailrace-agent.so"]:
        text = _output("readelf", "--wide", "--dynamic", "--dyn-syms", BUILD / "lib" / library,
                       text=True)
        [name] = re.findall(r"soname: \[(.*)\]", text)
        defined = re.findall(r"(?m)^ *\d+: \w+ +\w+ (\w+) +\w+ +\w+ +\d+ (tailrace_\S+)", text)
        lines += [f"{name} {symbol} {kind}" for kind, symbol in defined]
    return sorted(lines)


def _declarations():
    tree = _output("clang", "-fsyntax-only", "-Xclang", "-ast-dump=json", *C_FLAGS,
                   input=INCLUDES, text=True)
    return json.loads(tree)["inner"]


def _is_ours(node):
    return re.match(r"(?i)tailrace_|pool_|meeting", node.get("name", ""))


def _numbers(declarations):
    yield from MACROS
    for node in declarations:
        members = node.get("inner", [])
        if node["kind"] == "EnumDecl":
            yield from (member["name"] for member in members if _is_ours(member))
        if node["kind"] == "RecordDecl" and _is_ours(node) and members:
            struct = f"struct {node['name']}"
            yield f"sizeof({struct})"
            for member in members:
                is_field = member["kind"] in ("FieldDecl", "IndirectFieldDecl")
                if is_field and member.get("name", "spare") != "spare":
                    yield f"offsetof({struct}, {member['name']})"
                    if not member.get("type", {}).get("qualType", "").endswith("[]"):
                        yield f"MEMBER_BYTES({struct}, {member['name']})"


PRELUDE = INCLUDES + """
#define MEMBER_BYTES(type, member) sizeof(((type *)0)->member)
#define HAS_TYPE(name, type) __builtin_types_compatible_p(__typeof__(name), type)
"""


def layout(scratch):
    """Each line is a condition in C, after PRELUDE."""
    declarations = _declarations()
    numbers = list(_numbers(declarations))
    prints = "".join(f'printf("%lu\\n", (unsigned long)({number}));' for number in numbers)
    _output("gcc", "-o", scratch / "layout", *C_FLAGS, text=True,
            input=f"{PRELUDE}#include <stdio.h>\nint main(void) {{ {prints} }}")
    values = _output(scratch / "layout", text=True).split()
    exported = {re.split("[ @]", line)[1] for line in symbols()}
    return [*(f"{number} {'>=' if number in GROWING else '=='} {value}"
              for number, value in zip(numbers, values)),
            *(f"HAS_TYPE({node['name']}, {node['type']['qualType']})"
              for node in declarations if node.get("name") in exported)]


def _fields(scope, messages, enums):
    kinds = descriptor_pb2.FieldDescriptorProto
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        for field in message.field:
            label = kinds.Label.Name(field.label).removeprefix("LABEL_").lower()
            kind = field.type_name[1:] or kinds.Type.Name(field.type).removeprefix("TYPE_").lower()
            packed = " packed" if field.options.packed else ""
            default = f" default {field.default_value}" if field.default_value else ""
            yield f"{name}.{field.name} = {field.number} {label} {kind}{packed}{default}"
        yield from _fields(name, message.nested_type, message.enum_type)


def fields():
    """Each line is a field or a value of an enum, of the schemas that are Tailrace's own."""
    files = descriptor_pb2.FileDescriptorSet.FromString(_output(
        "protoc", "-I", ROOT / "proto", "--descriptor_set_out=/dev/stdout",
        *(f"{name}.proto" for name in SCHEMAS))).file
    return [line for file in files
            for line in _fields(file.package, file.message_type, file.enum_type)]
