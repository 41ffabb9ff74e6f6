"""The description and the server agree: on routes, methods, parameters and answers."""

import contextlib
import functools
import json
import re
import urllib.parse

import jsonschema
import pytest

from fake_fleet import post
from wire import T0, Link, Socket, numbered

ASSETS = "/assets/{name}"
# With the format of the file that they are sent by default. A file of another is empty.
FILE_ROUTES = {"/api/v1/import": "ndjson", "/ingest": "folded"}
FILES = {"ndjson": b'{"name":"a"}', "folded": b"main;parse 12\nand a remark"}
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
FULL_EVENT = {
    "kind": "span", "name": "GET /cart", "category": "http", "dur": 10**7, "value": 1.5,
    "unit": "bytes", "service": "shop", "pid": 1, "tid": 2, "thread": "main", "labels": {"a": "b"},
    "attrs": {"status": 200, "ok": True, "text": "x"}, "spans": ["outer"], "trace": TRACE,
    "id": "1", "parent": "2", "unfinished": True, "flight": True,
    "frames": [{"function": "f", "file": "f.c", "line": 3, "module": "m", "build_id": "ab",
                "address": "0x10"}]}


def strict(node):
    """The description leaves room for later fields. Today's answers must not need it."""
    if isinstance(node, list):
        return [strict(item) for item in node]
    if not isinstance(node, dict):
        return node
    closed = {"additionalProperties": False} if "properties" in node else {}
    return {**{key: strict(value) for key, value in node.items()}, **closed}


@functools.cache
def check_schema(text):
    jsonschema.Draft202012Validator.check_schema(json.loads(text))


class Api:
    def __init__(self, server):
        self.server = server
        self.document = server.get("/api/v1/openapi.json")
        self.components = strict(self.document["components"])
        self.snapshot = post(server, "snapshots")["id"]
        # A build without the dashboard has none.
        assets = re.findall(r'assets/([^"]+)"', server.request("/")[1].decode())
        self.asset = assets[0] if assets else None

    def resolve(self, node):
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self.components[kind][name]

    def operations(self):
        return [(method.upper(), path) for path, methods in self.document["paths"].items()
                for method in methods]

    def parameters(self, method, path, where="query"):
        listed = self.document["paths"][path][method.lower()].get("parameters", [])
        return {one["name"]: one for one in map(self.resolve, listed) if one["in"] == where}

    def validate(self, value, schema):
        check_schema(json.dumps(schema))
        whole = {**strict(schema), "components": self.components}
        jsonschema.Draft202012Validator(whole).validate(value)

    def json_body(self, method, path):
        operation = self.document["paths"][path].get(method.lower(), {})
        return operation.get("requestBody", {}).get("content", {}).get("application/json")

    def example_body(self, method, path):
        described = self.json_body(method, path) or {"example": {"name": "a"}}
        return described["example"] if method == "POST" else None

    def example_name(self, method, path):
        if path == ASSETS:
            return self.asset or "none"
        if method != "DELETE" or "{name}" not in path:
            return "any"
        return self.parameters(method, path, "path")["name"]["example"]

    def send(self, method, path, query, body=None):
        """Returns the response and its body, or the first message of an endless one."""
        name = self.example_name(method, path)
        found = self.snapshot if path.startswith("/api/v1/snapshots") else TRACE
        target = path.format(id=found, name=name) + "?" + urllib.parse.urlencode(query)
        body = self.example_body(method, path) if body is None else body
        with contextlib.closing(self.server.connection()) as connection:
            if path in FILE_ROUTES:
                body = FILES.get(query.get("format", FILE_ROUTES[path]), b"")
            elif body is not None:
                body = json.dumps(body)
            connection.request(method, target, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if method == "GET" and response.getheader("Content-Type") == "text/event-stream":
                return response, next(line[5:] for line in response if line.startswith(b"data:"))
            return response, response.read()

    def call(self, method, path, body=None, **query):
        """Adds the required parameters, and checks the answer. None leaves a parameter out."""
        required = {name: one["example"] for name, one in self.parameters(method, path).items()
                    if one.get("required")}
        query = {name: value for name, value in {**required, **query}.items() if value is not None}
        response, body = self.send(method, path, query, body)
        responses = self.document["paths"][path][method.lower()]["responses"]
        described = self.resolve(responses.get(str(response.status), responses["default"]))
        for name, _ in response.getheaders():
            assert not name.startswith("Tailrace-") or name in described["headers"]
        kind = response.getheader("Content-Type").split(";")[0]
        content = described["content"][kind]
        if kind == "application/json":
            body = json.loads(body)
            self.validate(body, content["schema"])
            self.validate(content.get("example", body), content["schema"])
        elif "x-message" in content and query.get("format") != "proto":
            for line in body.splitlines():
                self.validate(json.loads(line), content["x-message"])
        return response.status, body

    def is_plain(self, method, path):
        return "200" in self.document["paths"][path][method.lower()]["responses"]


@pytest.fixture
def api(world):
    server = world.server(roll_size="1KiB")
    with Link(server, labels={"zone": "eu"}) as link:
        link.store([FULL_EVENT] * 12, numbered(0, 200), [
            {"kind": "loss", "value": 3, "time": T0}, {"kind": "counter", "value": float("nan")},
            {"kind": "counter", "value": 1, "unit": "bytes", "name": "size"}])
    return Api(server)


def test_the_routes_and_their_methods_are_those_described(api):
    title, _, *index = api.server.request("/api/v1")[1].decode().splitlines()
    assert title == "Tailrace " + api.document["info"]["version"]
    assert {line.split()[0] for line in index} == set(api.document["paths"])
    for path, methods in api.document["paths"].items():
        response, _ = api.send("PUT", path, {})
        described = set(" ".join(methods).upper().replace("GET", "GET HEAD").split())
        assert response.status == 405 and set(response.getheader("Allow").split(", ")) == described


def test_the_parameters_are_those_described(api):
    for method, path in api.operations():
        assert set(api.parameters(method, path, "path")) == set(re.findall(r"{(\w+)}", path))
        if path.startswith("/api/v1/") and api.is_plain(method, path):
            status, answer = api.call(method, path, unheard_of=1)
            taken = answer["error"]["message"].split(" takes ")[1].split(", ")
            assert status == 400 and set(taken) - {"none"} == set(api.parameters(method, path))


def test_every_described_value_is_taken_and_answered_as_described(api):
    for method, path in api.operations():
        if not api.is_plain(method, path):
            Socket(api.server.ws_url + path).close()
            continue
        assert api.call(method, path)[0] == (404 if path == ASSETS and not api.asset else 200)
        for name, parameter in api.parameters(method, path).items():
            schema = parameter["schema"]
            good = [*schema.get("enum", []), parameter.get("example"),
                    *(schema.get(key) for key in ("default", "minimum", "maximum"))]
            for value in (value for value in good if value is not None):
                api.validate(value, schema)
                assert api.call(method, path, **{name: value})[0] == 200, (path, name, value)
            bad = [None] if parameter.get("required") else []
            bad += ["unheard-of"] if "enum" in schema or schema["type"] != "string" else []
            bad += [schema["minimum"] - 1, schema["maximum"] + 1] if "maximum" in schema else []
            for value in bad:
                assert api.call(method, path, **{name: value})[0] == 400, (path, name, value)


def test_the_members_of_a_body_are_those_described(api):
    posts = [path for method, path in api.operations()
             if api.json_body(method, path) and path.startswith("/api/")]
    assert "/api/v1/rules" in posts
    for path in posts:
        example = api.example_body("POST", path)
        schema = api.resolve(api.json_body("POST", path)["schema"])
        status, answer = api.call("POST", path, {**example, "unheard_of": 1})
        taken = answer["error"]["message"].split(" there are ")[1].split(", ")
        assert status == 400 and set(taken) == set(schema["properties"])
        is_named = "name" in schema["properties"]
        for name, member in schema["properties"].items():
            good = [*member.get("examples", []), example.get(name),
                    *(member[key] for key in ("default", "minimum", "maximum") if key in member)]
            for value in good:
                body = {**example, name: value}
                status, answer = api.call("POST", path, body)
                listed = api.call("GET", path)[1][path.rsplit("/")[-1]]
                assert status == 200
                assert listed == [answer] == [body] if is_named else listed[0]["id"] == answer["id"]
            bad = [{}, *([None] if name in schema["required"] else [])]
            bad += [member["minimum"] - 1, member["maximum"] + 1] if "maximum" in member else []
            for value in bad:
                assert api.call("POST", path, {**example, name: value})[0] == 400, (name, value)
        if is_named:
            assert [api.call("DELETE", path + "/{name}")[0] for _ in range(2)] == [200, 404]


def test_fields_that_only_some_answers_have_are_described(api):
    for path, query, field in [
        ("/api/v1/events", {"limit": 1}, "next"),
        ("/api/v1/events", {"q": "unheard_of=1"}, "warnings"),
        ("/api/v1/stats", {"by": "name,stack,ok,status", "of": "value", "step": "1s"}, "groups"),
        ("/api/v1/stats", {"by": "name,unheard_of", "limit": 1}, "more"),
        ("/api/v1/values", {"field": "value", "limit": 1}, "more"),
        ("/api/v1/values", {"field": "unheard_of"}, "warnings"),
        ("/api/v1/fields", {"q": "unheard_of=1"}, "warnings"),
        ("/api/v1/timeline", {"limit": 1}, "more"),
        ("/api/v1/timeline", {"q": "unheard_of=1"}, "warnings"),
        ("/api/v1/filter", {"q": "dur>"}, "column"),
        ("/api/v1/traces/{id}", {"to": "2000-01-01"}, "error"),
    ]:
        assert api.call("GET", path, **query)[1][field]
    assert api.call("GET", "/api/v1/export", q="unheard_of=1") == (200, b"")
    token = api.call("GET", "/api/v1/events", limit=1)[1]["next"]
    assert api.call("GET", "/api/v1/events", page=token)[0] == 200

    event = api.call("GET", "/api/v1/traces/{id}", frames="true")[1]["events"][0]
    assert set(event) == set(api.components["schemas"]["Event"]["properties"])
    stream = api.server.subscribe(from_="2000-01-01", frames="true")
    for _ in range(2):
        api.validate(stream.message(), {"$ref": "#/components/schemas/Message"})
    stream = api.server.subscribe(from_="2000-01-01", rate=1)
    messages = [stream.message() for _ in range(2)]
    api.validate(messages[1], {"$ref": "#/components/schemas/Message"})
    assert messages[1]["skipped"]
    with Link(api.server) as link:
        link.store(numbered(0, 1))
        assert "lag" in api.call("GET", "/api/v1/hosts")[1]["hosts"][0]
