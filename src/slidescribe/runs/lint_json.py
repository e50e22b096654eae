"""What `lint --json` prints: a report a line, which suits grep, and is much faster to write than indented JSON."""

import json
from collections.abc import Iterable, Iterator

from slidescribe.reports.fields import Json, fields_as_json
from slidescribe.reports.labels import Label
from slidescribe.reports.render import render
from slidescribe.runs.records import Record


def lint_json(records: Iterable[Record]) -> Iterator[str]:
    """Yield the document in pieces. Each distinct text is described once."""
    described: dict[str, str] = {}
    yield "["
    for index, record in enumerate(records):
        if record.written not in described:
            described[record.written] = json.dumps(_described(record), check_circular=False).removeprefix("{")
        yield f'{"," if index else ""}\n{{"id": {json.dumps(record.id)}, {described[record.written]}'
    yield "\n]\n"


def _described(record: Record) -> Json:
    gravest: Json = {}
    specimens = []
    for one in record.specimens:
        fields = fields_as_json(one.report, record.vocabulary) | {"text": render(one.report, record.vocabulary)}
        specimens.append({"part": one.part, **_verdict(one.label), **fields, "problems": [*map(vars, one.problems)]})
        if one.is_gravest:
            gravest = fields
    return {
        **gravest,
        "problems": [*map(vars, record.problems)],
        **_verdict(record.label),
        "set_aside": [*dict.fromkeys(aside.kind for aside in record.parsed.non_diagnostic)],
        "specimens": specimens,
    }


def _verdict(label: Label) -> Json:
    return {"usable": label.report is not None, "held_back": None if label.report else label.reason}
