"""What the seeds of several targets are made of."""

import json

from query_data import Story, as_json

CUT = b"\n=cut=\n"


def joined(*parts):
    return CUT.join(part.encode() if isinstance(part, str) else part for part in parts)


def ndjson_lines(chance, count):
    events = Story(chance).tell(count, is_for_import=True)
    return "".join(json.dumps(as_json(event)) + "\n" for event in events)
