"""What programs were compiled against stays as it was released: see docs/compatibility.md."""

from stored import story, surface
from stored.kept import RELEASE, Program, check_program, compile_program


def released(name):
    return {line for path in RELEASE.parent.glob(f"*/{name}.txt")
            for line in path.read_text().splitlines()}


def test_each_symbol_keeps_its_version_and_a_new_one_has_a_new_version():
    def version(line):
        return line.split()[1].partition("@")[2].lstrip("@")

    old, now = released("symbols"), set(surface.symbols())
    assert "libtailrace.so.1 tailrace_begin@@TAILRACE_1 FUNC" in old
    assert old - now == set()
    closed = set(map(version, old)) - {""}
    assert [line for line in now - old if version(line) in closed] == []


def test_structs_constants_and_functions_keep_their_layouts_values_and_types(world):
    conditions = sorted(released("layout"))
    assert "offsetof(struct tailrace_site, id) == 24" in conditions
    checks = "".join(f'_Static_assert({each}, "{each}");\n' for each in conditions)
    world.run(["gcc", "-fsyntax-only", *surface.C_FLAGS], input=surface.PRELUDE + checks)


def test_protobuf_fields_keep_their_numbers_and_types_and_no_new_one_is_required():
    def message(line):
        return line.split()[0].rpartition(".")[0]

    old, now = released("fields"), set(surface.fields())
    assert "tailrace.Up.frame = 2 optional bytes" in old
    assert old - now == set()
    messages = set(map(message, old))
    assert [line for line in now - old if " required " in line and message(line) in messages] == []


def test_a_program_compiled_with_the_released_header_records_and_obeys_its_gates(world, server):
    collector = world.collector(server, categories="all,-detail")
    program = Program(world, compile_program(world, world.path / "program"))
    program.kill_at_its_end()
    collector.flush()
    # The attribute of the span that is off must not land on the one around it.
    check_program(server, program.process.pid,
                  [event for event in story.PROGRAM if event["category"] != "detail"])
