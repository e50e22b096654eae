"""A vocabulary file of the frequent wordings that were not understood, for a person to choose from."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from slidescribe.cases.case import Case
from slidescribe.files import write_text
from slidescribe.reports.labels import Label
from slidescribe.reports.parsing import Specimen, parse_or_refusal
from slidescribe.reports.rules import severity_of_unknown
from slidescribe.reports.vocabulary import Severity, Stance, Vocabulary
from slidescribe.reports.words import capitalised, phrase_key, split_words

_FEWEST_PATIENTS, _MOST_ROWS = 2, 200
# A few words. It admits no record number, and none of the brackets that a vocabulary reads as a pattern.
_MAY_BE_A_NAME = re.compile(r"(?=.{3})(?!.*\d{3})[^\W\d_][^\W_]*(?:[ '\u2019/-][^\W_]+){0,7}")
_HEADER = re.compile(r"[^:;]{1,120}(?=[:;])")
_PROCEDURE_ENDINGS = ("tomy", "scopy", "opsy", "plasty", "centesis", "section", "cision")
_OPENING = """\
## Wordings that were not understood, the commonest first. Parents and severities are guesses.
## No row takes effect as it stands, because an unknown word may be a person's name, and a model keeps its vocabulary.
## To teach one: check it, remove the "# " before its lines, and train again with --vocabulary and this file.
"""


def proposed_rows(labelled: Iterable[tuple[Case, Label]], vocabulary: Vocabulary) -> list[str]:
    patients: dict[str, set[str]] = defaultdict(set)
    first_seen: dict[str, tuple[str, str]] = {}
    for case, label in labelled:
        for section, wording in _unknown_in(case.report or "", label, vocabulary):
            if _MAY_BE_A_NAME.fullmatch(wording):
                # Two rows may not share a wording, however it is spelt.
                key = phrase_key(split_words(wording, vocabulary.rows.spellings))
                patients[key].add(case.patient)
                first_seen.setdefault(key, (section, wording.lower()))
    return [
        _commented(section, fields, len(patients[key]))
        for key, (section, wording) in sorted(first_seen.items(), key=lambda item: (-len(patients[item[0]]), item[0]))
        if len(patients[key]) >= _FEWEST_PATIENTS and (fields := _guessed_row(section, wording, vocabulary))
    ]


def write_proposed_vocabulary(path: Path, rows: Sequence[str]) -> None:
    write_text(path, "\n".join([_OPENING, *rows[:_MOST_ROWS]]))


def _unknown_in(text: str, label: Label, vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
    """Yield each wording with its section of a vocabulary file."""
    parsed = parse_or_refusal(text, vocabulary)
    for specimen in parsed.specimens:
        # What stands in a resection's nodes and margins costs no label.
        if specimen is parsed.gravest or not (label.report or specimen.is_node_or_margin):
            yield from (("term", wording) for wording in specimen.report.unclear)
            yield from _unknown_in_header(specimen, parsed.text)


def _unknown_in_header(specimen: Specimen, text: str) -> Iterator[tuple[str, str]]:
    report, header = specimen.report, _HEADER.match(text, *specimen.span)
    for wording in report.unrecognised:
        if header and wording in header[0] and wording not in report.unclear:
            section = "procedure" if wording.lower().endswith(_PROCEDURE_ENDINGS) else "organ"
            if getattr(report, section) is None:
                yield section, wording


def _guessed_row(section: str, wording: str, vocabulary: Vocabulary) -> dict[str, str] | None:
    if section != "term":
        return {"name": capitalised(wording) if section == "organ" else wording}
    alone = parse_or_refusal(wording, vocabulary).report
    terms = [vocabulary.term(finding.term) for finding in alone.findings]
    # A row cures neither known words in a puzzling place, nor a negation.
    is_known = not alone.unrecognised or vocabulary.lexicon.look_up(wording).is_known
    if is_known or any(term.stance is not Stance.PRESENT for term in terms):
        return None
    parent, severity = (
        max(terms, key=lambda term: term.severity, default=None),
        severity_of_unknown(wording, vocabulary),
    )
    if parent is None:
        return {"name": wording, "severity": severity.label}
    guess = parent.severity if severity is Severity.UNKNOWN else severity
    return {"name": wording, "parent": parent.name, "severity": guess.label}


def _commented(section: str, fields: dict[str, str], patients: int) -> str:
    # A JSON string is a TOML string too.
    lines = [f"[[{section}]]", *(f"{name} = {json.dumps(text, ensure_ascii=False)}" for name, text in fields.items())]
    return "".join([f"## {patients:,} patients\n", *(f"# {line}\n" for line in lines)])
