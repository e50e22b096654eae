"""The private sheets: the two that people answer in, and the key. What is written in them is kept in the ledger."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from slidescribe.cases.ids import fold, match_key, name_some, patient_of
from slidescribe.cases.patients import patient_key
from slidescribe.cases.spreadsheet import cut_to_a_cell, unguarded, write_csv
from slidescribe.cases.tables import WORKBOOK_SUFFIXES, read_table
from slidescribe.curation.cohort.intake import piece_spellings
from slidescribe.curation.cohort.ledger import Answer, Ledger, Overrule, ScannedSpecimen, Sheet
from slidescribe.curation.cohort.members import Member, case_name, patient_name
from slidescribe.curation.cohort.selection import Exclusion, ExclusionCause
from slidescribe.curation.cohort.splits import group_by_patient, own_patient_key
from slidescribe.curation.folders import Folders
from slidescribe.curation.reports.questions import ACCEPT, HOW_TO_ANSWER, Question, as_word
from slidescribe.curation.slides.schema import sha256_of
from slidescribe.errors import SlidescribeError

log = logging.getLogger(__name__)

_SHEET_SUFFIXES = WORKBOOK_SUFFIXES | {".csv", ".tsv", ".txt"}
_OVERRULES: dict[str, Overrule] = {"keep": "keep", "include": "keep", "exclude": "exclude"}
_LONGEST_EXAMPLE = 1000

Cells = dict[str, str]


def read_answers(ledger: Ledger, folders: Folders, further: Path | None) -> None:
    """Read the answers into the ledger. An empty cell takes none back, so several people can each fill in a copy."""
    paths = {path.name: path for path in saved_as(folders.questions)}
    if further and not any(further.exists() and further.samefile(path) for path in paths.values()):
        paths[f"--answers {further.name}"] = further
    before, answered_in = ledger.given_answers, dict[str, Path]()
    for path, edited in _edits(paths, answer_cells, ledger):
        for row in read_table(path, ("question", "answer"), ("text", "comment")):
            code = fold(row["question"])
            reply = ledger.answers.get(code, Answer(text=_text(row, "text"), answer=""))
            if f"{code} comment" in edited:
                ledger.answers[code] = reply = reply.model_copy(update={"comment": edited[f"{code} comment"]})
            if code not in edited or edited[code] == before.get(code):
                continue
            if answered_in.setdefault(code, path) != path and fold(reply.answer) != fold(edited[code]):
                raise SlidescribeError(f"{answered_in[code]} and {path} have two new answers to {code}. Keep one.")
            if reply.answer and fold(reply.answer) != fold(edited[code]):
                log.warning("%s changes the answer to %s from %r to %r.", path, code, reply.answer, edited[code])
            ledger.answers[code] = reply.model_copy(update={"answer": edited[code]})


def answer_cells(path: Path) -> Cells:
    """The answers by their questions' codes, and the comments."""
    cells: Cells = {}
    for row in read_table(path, ("question", "answer"), ("text", "comment")):
        code, answer, comment = fold(row["question"]), _text(row, "answer"), _text(row, "comment")
        if as_word(answer) == ACCEPT and not (answer := _text(row, "proposed")):
            raise SlidescribeError(f"In {path}, {code} is accepted, but its row proposes nothing. Write the answer.")
        if answer and not code:
            raise SlidescribeError(f"In {path}, the answer {answer[:40]!r} has no question. Put its code back.")
        if answer and fold(cells.setdefault(code, answer)) != fold(answer):
            raise SlidescribeError(f"{path} has two answers to {code}. Keep one.")
        cells |= {f"{code} comment": comment} if comment and code else {}
    return cells


def read_overrules(ledger: Ledger, folders: Folders, excluded: Iterable[str]) -> None:
    """Read each keep and exclude into the ledger. `excluded` holds match keys, also of patients or slides to come.

    An emptied cell takes back a "keep". Only "keep" takes back a withdrawal, and that is said aloud.
    """
    named, of_patient = _specimens_by_name(ledger), _specimens_by_patient(ledger)
    for name in [name for name, overrule in ledger.overrules.items() if overrule == "exclude"]:
        for key in named.get(name) or of_patient.get(patient_key(name), []):
            ledger.overrules.setdefault(key, "exclude")
    said: dict[str, set[str]] = defaultdict(set)
    for path, edited in _edits({path.name: path for path in saved_as(folders.exclusions)}, overrule_cells, ledger):
        outdated = _shown_as_not_withdrawn(path)
        for name, word in edited.items():
            if word and name not in named and name not in ledger.overrules:
                raise SlidescribeError(f"{path} overrules {name!r}, which is no slide of this cohort. Mend that id.")
            for key in named.get(name, []):
                if word == "keep" and name in outdated and ledger.overrules.get(key) == "exclude":
                    log.warning(
                        "%s keeps %s in a row from before its withdrawal, so it stays withdrawn. "
                        "To take that back, write keep in the newest %s.",
                        *(path, ledger.specimens[key].id, folders.exclusions.name),
                    )
                else:
                    said[key].add(word)
    for key, words in said.items():
        if "keep" in words and "exclude" not in words and ledger.overrules.get(key) == "exclude":
            log.warning("A sheet takes back the withdrawal of %s.", ledger.specimens[key].id)
        if any(words):
            ledger.overrules[key] = "exclude" if "exclude" in words else "keep"
        elif ledger.overrules.get(key) == "keep":
            del ledger.overrules[key]
    for name in excluded:
        slides, theirs = named.get(name, []), of_patient.get(patient_key(name), [])
        if slides and theirs and set(slides).isdisjoint(theirs):
            raise SlidescribeError(
                f"{name!r}, which --exclude lists, is both a patient and another patient's slide. "
                f"Give its new name from {folders.key}, or exclude the slides in {folders.exclusions}."
            )
        # The name itself is kept for the slides that come later.
        ledger.overrules |= dict.fromkeys([*slides, *theirs, *([] if slides else [name])], "exclude")


def overrule_cells(path: Path) -> Cells:
    """Each id's overrule, or the empty text, by its match key. Where rows differ, "exclude" counts."""
    cells: Cells = {}
    for row in read_table(path, ("id", "overrule")):
        id, word = _text(row, "id"), as_word(row["overrule"])
        if word and word not in _OVERRULES:
            raise SlidescribeError(f"In {path}, the overrule of {id} is {word!r}. Write keep, exclude or nothing.")
        words = {cells.get(match_key(id)), _OVERRULES.get(word)}
        cells[match_key(id)] = "exclude" if "exclude" in words else "keep" if "keep" in words else ""
    return cells


def read_overruled_stains(ledger: Ledger, folders: Folders) -> None:
    """A slide that was set aside by its name is no specimen yet, so its overrule is read before the slides are."""
    for row in (row for path in saved_as(folders.exclusions) for row in read_table(path, ("id", "overrule"))):
        key, overrule = match_key(_text(row, "id")), _OVERRULES.get(as_word(row["overrule"]))
        if overrule and _text(row, "cause") == ExclusionCause.OTHER_STAIN and key not in ledger.specimens:
            ledger.overrules.setdefault(key, overrule)


def _shown_as_not_withdrawn(path: Path) -> set[str]:
    """The match keys of the ids that a run listed in this sheet for another cause, and no person has added since."""
    listed: dict[bool, set[str]] = {True: set(), False: set()}
    for row in read_table(path, ("id", "overrule")):
        is_other = _text(row, "cause") != ExclusionCause.WITHDRAWN and bool(_text(row, "cause") or _text(row, "reason"))
        listed[is_other].add(match_key(_text(row, "id")))
    return listed[True] - listed[False]


def unknown_names(names: Iterable[str], ledger: Ledger) -> list[str]:
    named, of_patient = _specimens_by_name(ledger), _specimens_by_patient(ledger)
    return [name for name in names if name not in named and patient_key(name) not in of_patient]


def _specimens_by_patient(ledger: Ledger) -> dict[str, list[str]]:
    """The specimens' keys, by the key of their patient's old or new name."""
    named: dict[str, list[str]] = {}
    numbers = ledger.numbers.get("patient", {})
    for keys in group_by_patient(ledger.specimens, copies=()):
        for specimen in (ledger.specimens[key] for key in keys):
            number = numbers.get(own_patient_key(specimen))
            names = [specimen.patient or patient_of(specimen.slide), patient_name(number) if number else None]
            named |= {patient_key(name): keys for name in names if name}
    return named


def _specimens_by_name(ledger: Ledger) -> dict[str, list[str]]:
    """The specimens' keys, by the match key of each old or new name of a piece, a slide or a case."""
    named, cases = defaultdict(list), ledger.numbers.get("case", {})
    for key, specimen in ledger.specimens.items():
        names = [specimen.id, specimen.slide, *filter(None, [specimen.case, specimen.accession])]
        names += [ledger.placements[key].name] if key in ledger.placements else []
        names += [case_name(cases[specimen.case_key])] if specimen.case_key in cases else []
        for name in set(map(match_key, names)):
            named[name].append(key)
    return {name: [match_key(id)] for name, id in piece_spellings(ledger.specimens.values()).items()} | named


def write_questions(path: Path, waiting: Mapping[Question, Sequence[ScannedSpecimen]], ledger: Ledger) -> None:
    """The open questions, and then the answered ones."""
    answers = ledger.answers

    def rows() -> Iterator[Sequence[object]]:
        for question, specimens in waiting.items():
            reply = answers.get(question.code, Answer(text="", answer=""))
            how = f"{HOW_TO_ANSWER[question.kind]} Or {ACCEPT}, for what is proposed."
            asked = (question.why, how, len(specimens), name_some(s.id for s in specimens))
            example = (specimens[0].report or "")[:_LONGEST_EXAMPLE]
            yield (
                question.code,
                question.kind,
                question.text,
                question.proposed,
                reply.answer,
                reply.comment,
                *asked,
                example,
            )
        for code in sorted(answers.keys() - {question.code for question in waiting}):
            if answers[code].answer:
                reply = answers[code]
                yield code, "answered", reply.text, None, reply.answer, reply.comment, *[None] * 5

    headers = ["question", "kind", "text", "proposed", "answer", "comment"]
    headers += ["why", "how to answer", "slides", "ids", "example"]
    _write_sheet(path, headers, rows(), answer_cells, ledger)


def write_exclusions(path: Path, exclusions: Sequence[Exclusion], ledger: Ledger, folders: Folders) -> None:
    def row(exclusion: Exclusion) -> Sequence[object]:
        held = folders.held(key := match_key(exclusion.id))
        picture = held.relative_to(folders.private).as_posix() if held.exists() else None
        overrule = None if exclusion.cause is ExclusionCause.NO_SLIDE else ledger.overrules.get(key)
        return exclusion.id, exclusion.cause, exclusion.reason, overrule, picture

    kept = {key for key, overrule in ledger.overrules.items() if overrule == "keep" and key in ledger.specimens}
    kept -= {match_key(exclusion.id) for exclusion in exclusions}
    overruled = ((ledger.specimens[key].id, None, "It is in the cohort.", "keep", None) for key in sorted(kept))
    headers = ["id", "cause", "reason", "overrule", "image"]
    _write_sheet(path, headers, [*map(row, exclusions), *overruled], overrule_cells, ledger)


def write_key(path: Path, members: Mapping[str, Member], specimens: Mapping[str, ScannedSpecimen]) -> None:
    def row(member: Member, source: ScannedSpecimen) -> dict[str, object]:
        return {
            "name": member.name,
            "split": member.split,
            "case": member.case,
            "patient": member.patient,
            "site": member.site,
            "report": member.report,
            **{
                f"original {fact}": getattr(source, fact)
                for fact in ("id", "path", "case", "patient", "site", "report")
            },
            "mpp": member.export.mpp,
            "mpp source": member.export.mpp_source,
            "share of tiles copied": round(member.export.copied_share, 3),
            "tissue mm2": round(member.export.tissue_mm2, 3),
            "warnings": " ".join(filter(None, [member.export.fault, *member.export.warnings])),
        }

    rows = [row(member, specimens[key]) for key, member in members.items()]
    write_csv(path, list(rows[0]) if rows else ["name"], (_cut_to_cells(cells.values()) for cells in rows))


def _write_sheet(
    path: Path, headers: Sequence[str], rows: Iterable[Sequence[object]], read: Callable[[Path], Cells], ledger: Ledger
) -> None:
    if path.exists() and sha256_of(path) != ledger.known_sheets.get(path.name, Sheet()).sha256:
        log.warning("%s was saved during this run, and is left as it is. Run this again to take it in.", path)
    else:
        write_csv(path, headers, map(_cut_to_cells, rows))
        ledger.known_sheets[path.name] = Sheet(sha256=sha256_of(path), cells=read(path))


def _cut_to_cells(row: Iterable[object]) -> list[object]:
    return [cut_to_a_cell(cell) if isinstance(cell, str) else cell for cell in row]


def saved_as(sheet: Path) -> list[Path]:
    """The sheet, and what a spreadsheet has saved it as."""
    return sorted(path for path in sheet.parent.glob(f"{sheet.stem}.*") if path.suffix.lower() in _SHEET_SUFFIXES)


def _edits(paths: Mapping[str, Path], read: Callable[[Path], Cells], ledger: Ledger) -> Iterator[tuple[Path, Cells]]:
    """Each sheet that was edited, with the cells that differ from when it was last seen.

    A cell counts once. Otherwise an old copy would undo what has been corrected since.
    """
    by_digest = {sheet.sha256: sheet for sheet in ledger.known_sheets.values()}
    for name, path in paths.items():
        digest = sha256_of(path) if path.is_file() else None  # Reading it says what is wrong.
        known = ledger.known_sheets.get(name) or by_digest.get(digest or "") or Sheet()
        if digest != known.sha256:
            cells = read(path)
            yield path, {key: cell for key, cell in cells.items() if cell != known.cells.get(key)}
            known = Sheet(sha256=digest or "", cells=known.cells | cells)
        ledger.known_sheets[name] = known


def _text(row: Mapping[str, str], column: str) -> str:
    return unguarded(row.get(column, "")).strip()
