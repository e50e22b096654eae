"""Matching an archive's slides to its accessions and parts. The result is the rows that a tidy table would have."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from slidescribe.cases.entries import Entry
from slidescribe.cases.ids import fold, match_key, name_some
from slidescribe.cases.parts import about_part, part_letter, part_numbers
from slidescribe.cases.slide_names import (
    AccessionKey,
    Form,
    KnownAccessions,
    Naming,
    SlideName,
    Tail,
    TwoAccessionsError,
    accession_key,
    is_always_b,
    plain_letters,
    settle_abbreviations,
    shape_of,
    stem_of,
)
from slidescribe.cases.stains import names_he, other_stain
from slidescribe.errors import SlidescribeError

PartsOf = Callable[[Iterable[str]], Mapping[str, Sequence[str | None]]]
"""Gives each report's specimens, by their letters or numbers. One that has none is None."""

_SureForms = set[tuple[Form, bool]]
"""The forms that name a part, each with whether the report counts its parts in the same way."""

_NONE_KNOWN = KnownAccessions(())
_STATED_FACTS = ("accession", "part", "stain")
_FIRST = frozenset({1})
_MOST_SHAPES = 20
# Of the accessions: those whose slides name no part beyond the report's, and those whose slides name just its parts.
_LEAST_WITHIN, _LEAST_WITHIN_BY_CONVENTION, _LEAST_EXACT = 0.9, 0.5, 0.5
_COLUMNS = "or give --cases a table with the columns id, accession and part"


class Mismatch(StrEnum):
    NO_ROW = "inputs with no report"
    NO_SLIDE = "reports with no input"
    PART_WITHOUT_SLIDE = "parts with no slide"
    PART_NOT_IN_REPORT = "slides of a part that the report lacks"
    OTHER_STAIN = "slides of another stain than H&E"
    UNSURE_PART = "slides whose name may or may not give a part"


class Unmatched(NamedTuple):
    kind: Mismatch
    id: str
    accession: str | None = None
    part: str | None = None
    stain: str | None = None


@dataclass
class Matching:
    reports: list[Entry]
    table: list[Entry]
    """As given, but with a row for each case in place of its accession's, and one that puts each slide in its case."""
    naming: Naming
    """With what the reports have shown of it."""
    unmatched: list[Unmatched] = field(default_factory=list)
    slides: dict[str, list[str]] = field(default_factory=dict)
    """The slides of each case that was made from their names."""

    @property
    def set_aside(self) -> set[str]:
        return {one.id for one in self.unmatched if one.kind is Mismatch.OTHER_STAIN}


@dataclass
class _Accession:
    rows: Sequence[Entry] = ()
    """One, or one a part."""
    slides: list[SlideName] = field(default_factory=list)
    parts: Sequence[str | None] = ()
    """As its rows or its report name them."""

    @cached_property
    def numbers(self) -> frozenset[int]:
        return frozenset().union(*map(part_numbers, self.parts))

    @cached_property
    def is_numbered(self) -> bool:
        return any(part and part[0].isdecimal() for part in self.parts)

    def counts_alike(self, form: Form) -> bool:
        """Whether names of this form and the report both use letters, or both numbers. A lone part fits either."""
        return len(self.numbers) < 2 or self.is_numbered == (form in (Form.NUMBER, Form.NUMBER_AND_BLOCK))

    def is_unsure(self, name: SlideName, sure: _SureForms) -> bool:
        return name.tail.part is not None and (name.tail.form, self.counts_alike(name.tail.form)) not in sure


def match_accessions(
    slides: Sequence[str], reports: Sequence[Entry], table: Sequence[Entry], naming: Naming, parts_of: PartsOf
) -> Matching:
    """Match the slides, by their ids, that the tables do not place. With no reports, group them by name alone."""
    if naming.is_off:
        return Matching([*reports], [*table], naming)
    if naming.pattern and not naming.shapes and slides and not any(naming.fitting(stem_of(id)) for id in slides):
        raise SlidescribeError(f"--naming {naming.pattern} fits no name, such as {slides[0]}. Add * for other text.")
    return _Matcher(slides, reports, table, naming, parts_of).match()


class _Matcher:
    def __init__(
        self, slides: Sequence[str], reports: Sequence[Entry], table: Sequence[Entry], naming: Naming, parts_of: PartsOf
    ) -> None:
        self._naming, self._parts_of, self._has_reports = naming, parts_of, bool(reports)
        self._slides = {match_key(id): id for id in slides}
        self._reports = {match_key(row.id): row for row in reports}
        self._table: dict[str, list[Entry]] = defaultdict(list)
        for row in table:
            self._table[match_key(row.id)].append(row)
        self._cases = {match_key(row.id): match_key(row.case) for row in (*reports, *table) if row.case}
        self._result = Matching([], [*table], naming)
        self._rows = self._by_accession(reports or table)
        self._facts = self._by_accession(table) if reports else {}
        self._known = KnownAccessions(rows[0].accession or rows[0].id for rows in self._rows.values())

    def match(self) -> Matching:
        accessions, placed = self._read_names()
        self._stop_at_namesakes(accessions.values())
        self._read_parts(accessions)
        self._sure = self._sure_forms(accessions.values())
        self._are_parts_named = any(len(accession.numbers) > 1 for accession in accessions.values())
        self._stop_at_two_readings(accessions.values())
        for accession in accessions.values():
            self._make_cases(accession)
        self._add_names_to(placed)
        shapes = Counter(shape_of(one.slides[0].accession) for one in accessions.values() if one.rows and one.slides)
        result = self._result
        result.reports += self._reports.values()
        if self._has_reports and shapes:
            forms = tuple(form for form in Form if (form, True) in self._sure)
            result.naming = Naming(self._naming.pattern, tuple(dict(shapes.most_common(_MOST_SHAPES))), forms)
        return result

    def _by_accession(self, rows: Sequence[Entry]) -> dict[AccessionKey, list[Entry]]:
        """The rows that may be about a whole accession or a part, and not about one file or one listed case."""
        taken, found, tidy = self._slides.keys() | self._cases.values(), defaultdict(list), set()
        for row in rows:
            key, accession = match_key(row.id), accession_key(row.accession or row.id)
            is_bare = not (row.part or row.stain) and accession == accession_key(row.id)
            is_an_accession = key in self._slides and is_bare and self._is_an_accession(row.id)
            if row.case or key != fold(row.id) or (key in taken and not is_an_accession):
                tidy.add(accession)
            else:
                found[accession].append(row)
        return {key: rows for key, rows in found.items() if key not in tidy}

    def _is_an_accession(self, id: str) -> bool:
        name = self._naming.by_shape(id, id, _NONE_KNOWN)
        return name is not None and name.accession == id

    def _read_names(self) -> tuple[dict[AccessionKey, _Accession], list[SlideName]]:
        """Group the slides by accession. Those that a row of their own places are returned apart."""
        accessions: dict[AccessionKey, _Accession] = {}
        placed, twice = [], []
        for key, id in self._slides.items():
            is_placed = key in self._cases or (key in self._reports and accession_key(key) not in self._rows)
            try:
                name = self._name_of(key, id, _NONE_KNOWN if is_placed else self._known)
            except TwoAccessionsError as error:
                twice.append(f"{id} ({' or '.join(self._rows[one][0].id for one in error.args)})")
                continue
            if name and is_placed:
                placed.append(name)
            elif name and name.tail.stain:
                self._list(Mismatch.OTHER_STAIN, id, name.accession, name.tail.part, name.tail.stain)
            elif name and (self._takes(name) or not self._has_reports):
                if name.key not in accessions:
                    accessions[name.key] = _Accession(self._rows.get(name.key, ()))
                accessions[name.key].slides.append(name)
        if twice:
            raise SlidescribeError(
                f"These names fit two rows: {name_some(twice)}. Say where the accession stands with --naming, as in "
                f"'{{accession}}_{{part}}*', {_COLUMNS}."
            )
        return accessions, placed

    def _stop_at_namesakes(self, accessions: Iterable[_Accession]) -> None:
        """A row such as 24-01007 must not take both S24-01007 and C24-01007."""
        for accession in (one for one in accessions if one.rows and len({name.prefix for name in one.slides}) > 1):
            names = (self._naming.by_shape(name.id, stem_of(name.id), _NONE_KNOWN) for name in accession.slides)
            own = accession.slides[0].key
            longer = {name.key: name.id for name in names if name and name.key[1:][-len(own) :] == own}
            if len(longer) > 1:
                raise SlidescribeError(
                    f"The row {accession.rows[0].id} fits slides of different accessions: "
                    f"{name_some(longer.values())}. Write its accession in full, {_COLUMNS}."
                )

    def _name_of(self, key: str, id: str, known: KnownAccessions) -> SlideName | None:
        """What a slide's own rows say outranks its name."""
        rows = [*self._table.get(key, ()), *filter(None, [self._reports.get(key)])]
        if not rows:
            return self._naming.read(id, known)
        accession, part, stain = (next(filter(None, (getattr(row, f) for row in rows)), None) for f in _STATED_FACTS)
        name = self._naming.read(id, _NONE_KNOWN if accession else known)
        tail = Tail(part, stain=name and name.tail.stain) if part else name.tail if name else Tail()
        tail = tail._replace(stain=None if names_he(stain) else other_stain(stain)) if stain else tail
        if accession:
            return SlideName(id, accession, known.key_of(accession), tail)
        return (
            name._replace(tail=tail) if name else SlideName(id, "", (), tail) if part and key in self._reports else None
        )

    def _takes(self, name: SlideName) -> bool:
        """A row that has a slide of its very name takes that one's levels, and not a file such as S24-01007_mask."""
        rows = self._rows.get(name.key)
        return bool(rows and (name.tail.is_understood or match_key(rows[0].id) not in self._slides))

    def _read_parts(self, accessions: Mapping[AccessionKey, _Accession]) -> None:
        self._parts = self._parts_of(row.report for one in accessions.values() for row in one.rows if row.report)
        names = [name for accession in accessions.values() for name in accession.slides]
        letters, only_b = plain_letters(names), is_always_b(names)
        for accession in accessions.values():
            rows = accession.rows = self._distinct(accession.rows)
            if any(row.part for row in rows):
                accession.parts = [row.part for row in rows]
            elif rows and rows[0].report:
                accession.parts = self._parts[rows[0].report]
            in_the_report = set() if accession.is_numbered else set(map(part_letter, accession.numbers))
            accession.slides = settle_abbreviations(accession.slides, in_the_report, letters, only_b)

    def _distinct(self, rows: Sequence[Entry]) -> Sequence[Entry]:
        """Several rows of one accession must be of different parts, or else say the same."""
        if len(rows) < 2 or not self._has_reports:
            return rows
        by_part: dict[str | None, Entry] = {}
        for row in rows:
            if fold(by_part.setdefault(row.part, row).report or "") != fold(row.report or ""):
                raise SlidescribeError(
                    f"The rows {by_part[row.part].id} and {row.id} are of one accession, {row.accession or row.id}, "
                    "and have different reports. Keep one, or add a column named part."
                )
            if row is not by_part[row.part]:
                del self._reports[match_key(row.id)]
        return [*by_part.values()]

    def _sure_forms(self, accessions: Iterable[_Accession]) -> _SureForms:
        """A number might count slides or blocks, and a letter blocks. It is a part only if that fits the reports."""
        sure = {(Form.STATED, True), (Form.STATED, False), (Form.LETTER, True), (Form.LETTER_AND_BLOCK, True)}
        if not self._has_reports:
            return {(form, alike) for form in (*self._naming.forms, Form.STATED) for alike in (True, False)}
        sure |= {(form, True) for form in self._naming.forms if self._naming.shapes}
        within, exact, alike = defaultdict(list), defaultdict(list), set()
        for accession in accessions:
            named: dict[Form, set[int]] = defaultdict(set)
            for name in accession.slides:
                named[name.tail.form] |= part_numbers(name.tail.part)
            for form, numbers in named.items():
                if len(accession.parts) == 1 or accession.numbers:
                    within[form].append(numbers <= (accession.numbers or _FIRST))
                if len(accession.numbers) > 1:
                    exact[form].append(numbers == accession.numbers)
                    alike |= {form} if accession.counts_alike(form) else set()
        for form in within.keys() - {Form.ABBREVIATION}:
            fits = fmean(within[form]) >= _LEAST_WITHIN and fmean(exact[form] or [0]) >= _LEAST_EXACT
            has_block = form in (Form.LETTER_AND_BLOCK, Form.NUMBER_AND_BLOCK)
            if fits and (has_block or form in alike):
                sure |= {(form, True), (form, False)}
            elif has_block and fmean(within[form]) >= _LEAST_WITHIN_BY_CONVENTION:
                sure.add((form, True))
        return sure if Form.NUMBER_AND_BLOCK in within else sure | {(Form.NUMBER_AND_BLOCK, True)}

    def _stop_at_two_readings(self, accessions: Iterable[_Accession]) -> None:
        several = (one for one in accessions if self._has_reports and len(one.numbers) > 1)
        if unsure := [(name, one) for one in several for name in one.slides if one.is_unsure(name, self._sure)]:
            name, accession = unsure[0]
            before, _, after = name.id.partition(name.accession)
            at = re.search(rf"(?<![A-Z]){re.escape(name.tail.part or '')}(?![A-Z])", after.upper())
            lead = after[: at.start() if at else 0].rstrip("0")
            raise SlidescribeError(
                f"These names can be read two ways: {name_some(name.id for name, _ in unsure)}. In the first, "
                f"{name.tail.part} may be a part, or else count blocks, levels or slides, and the report has the parts "
                f"{name_some(filter(None, accession.parts))}. If it is the part, say so with --naming, as in "
                f"'{'*' * bool(before)}{{accession}}{lead}{{part}}*'. If not, leave {{part}} out of that, {_COLUMNS}."
            )

    def _make_cases(self, accession: _Accession) -> None:
        rows, names = accession.rows, accession.slides
        if len(rows) == 1 and (own := self._as_one_part(accession)):
            self._add_case(rows[0].id, names, accession, self._with_name(rows[0], own, self._sure))
            return
        # With no row to vouch for them, slides whose names start differently may be of different patients.
        has_prefixes = not rows and len({name.prefix for name in names}) > 1
        groups: dict[tuple[str, str | None], list[SlideName]] = defaultdict(list)
        for name in names:
            is_unsure = accession.is_unsure(name, self._sure)
            if not self._has_reports and (is_unsure or not name.tail.is_understood):
                self._result.table.append(Entry(name.id, accession=name.accession))
                self._result.table += (replace(row, id=name.id, part=None) for row in rows if not row.part)
                if is_unsure and len(names) > 1:
                    self._list(Mismatch.UNSURE_PART, name.id, name.accession)
            else:
                groups[name.prefix if has_prefixes else "", None if is_unsure else name.tail.part].append(name)
        spelled = min(name.accession for name in names)
        for (prefix, part), group in groups.items():
            own_name = f"{prefix}_{spelled}" if prefix else spelled
            row = self._row_of(part, accession, is_alone=len(groups) == 1) or Entry(own_name)
            stated = rows[0].accession or rows[0].id if rows else own_name
            id = f"{own_name}_{part}" if part else own_name
            self._add_case(id, group, accession, replace(row, id=id, accession=stated, part=part or row.part))
        if self._has_reports:
            self._list_mismatched_parts(accession, {part: group for (_, part), group in groups.items()})

    def _as_one_part(self, accession: _Accession) -> SlideName | None:
        """Read a row's id such as S24-01007_B, unless its last letter only checks the number, as some systems' does."""
        row = accession.rows[0]
        name = None if row.accession or row.part else self._naming.by_shape(row.id, row.id, _NONE_KNOWN)
        if not name or not name.tail.part:
            return None
        return name if len(accession.numbers) < 2 or not any(one.tail.part for one in accession.slides) else None

    def _row_of(self, part: str | None, accession: _Accession, is_alone: bool) -> Entry | None:
        numbers = part_numbers(part)
        rows = [row for row in accession.rows if not row.part or numbers <= part_numbers(row.part)]
        if not rows or (not part and len(rows) > 1):
            return None
        row = max(rows, key=lambda row: bool(row.part))
        if not row.report or not (part := part or row.part):
            return row
        if len(self._parts[row.report]) == 1 and (row.part or self._is_the_only_part(part, accession, is_alone)):
            return row
        return replace(row, report=about_part(part, row.report))

    def _is_the_only_part(self, part: str, accession: _Accession, is_alone: bool) -> bool:
        """A report that names no part is about the first, unless it may be a summary of several."""
        is_unnamed = len(accession.parts) == 1 and not accession.numbers
        return is_unnamed and part_numbers(part) == _FIRST and (is_alone or self._are_parts_named)

    def _add_case(self, id: str, names: Sequence[SlideName], accession: _Accession, row: Entry) -> None:
        result = self._result
        for replaced in accession.rows:
            self._reports.pop(match_key(replaced.id), None)
        if len(names) == 1 and not row.part and match_key(names[0].id) == match_key(id):
            id = names[0].id
            row = replace(row, id=id)
        else:
            result.slides[id] = [name.id for name in names]
            result.table += (Entry(name.id, id, accession=row.accession) for name in names)
        (result.table if row.report is None else result.reports).append(row)
        for facts in self._facts.get(names[0].key, ()):
            if not facts.part or part_numbers(facts.part) == part_numbers(row.part):
                result.table.append(replace(facts, id=id, accession=row.accession, part=row.part))

    def _list_mismatched_parts(self, accession: _Accession, groups: Mapping[str | None, Sequence[SlideName]]) -> None:
        stated = accession.rows[0].accession or accession.rows[0].id
        for part, names in groups.items():
            is_known = not part or part_numbers(part) <= accession.numbers or not accession.parts
            if part and not is_known and not self._is_the_only_part(part, accession, len(groups) == 1):
                for name in names:
                    self._list(Mismatch.PART_NOT_IN_REPORT, name.id, stated, part)
        if None not in groups:
            for number in sorted(accession.numbers.difference(*map(part_numbers, groups))):
                part = str(number) if accession.is_numbered else part_letter(number)
                self._list(Mismatch.PART_WITHOUT_SLIDE, f"{stated}_{part}", stated, part)

    def _add_names_to(self, placed: Sequence[SlideName]) -> None:
        """Give the slides that have rows of their own their accessions, and their parts of a report of several."""
        for name in placed:
            self._result.table.append(Entry(name.id, accession=name.accession or None))
        own = {key: name for name in placed if (key := match_key(name.id)) in self._reports and key not in self._cases}
        rows = {key: self._reports[key] for key, name in own.items() if name.tail.part and self._reports[key].report}
        self._parts = self._parts_of(row.report or "" for row in rows.values())
        letters, only_b = plain_letters(placed), is_always_b(placed)
        sharing: dict[tuple[AccessionKey, str | None], _Accession] = {}
        for key, row in rows.items():
            parts = self._parts[row.report or ""]
            [own[key]] = settle_abbreviations([_as_named(own[key])], [*filter(None, parts)], letters, only_b)
            sharing.setdefault((own[key].key, row.report), _Accession(parts=parts)).slides.append(own[key])
        # A report of one part may be that slide's alone, and so says nothing of what the names count.
        sure = self._sure_forms(one for one in sharing.values() if len(one.numbers) > 1)
        for key, row in rows.items():
            self._reports[key] = self._with_name(row, own[key], sure)

    def _with_name(self, row: Entry, name: SlideName, sure: _SureForms) -> Entry:
        """Narrow a row of one slide or part to that part, if its report has several and the name is beyond doubt."""
        text, part = _Accession(parts=self._parts.get(row.report or "", ())), name.tail.part
        is_sure = not text.is_unsure(name, sure)
        row = replace(row, accession=row.accession or name.accession or None, part=part if is_sure else None)
        if part and is_sure and row.report and len(text.numbers) > 1:
            return replace(row, report=about_part(part, row.report))
        return row

    def _list(self, kind: Mismatch, id: str, *facts: str | None) -> None:
        self._result.unmatched.append(Unmatched(kind, id, *facts))


def _as_named(name: SlideName) -> SlideName:
    """With no accession, a column named part may mean a fold, so it is trusted no more than a name."""
    if name.tail.form is not Form.STATED or name.accession:
        return name
    form = Form.NUMBER_AND_BLOCK if (name.tail.part or "")[:1].isdecimal() else Form.LETTER
    return name._replace(tail=name.tail._replace(form=form))
