"""The sections stage: which stretches of a report are its diagnosis, its history, its signature and so on."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from operator import attrgetter
from typing import Literal, NamedTuple

from slidescribe.reports.extraction.concepts import Memo, Span
from slidescribe.reports.extraction.headers import header_at
from slidescribe.reports.extraction.matching import match_concepts
from slidescribe.reports.extraction.spelling import nearest_headings
from slidescribe.reports.vocabulary import SectionKind, Vocabulary
from slidescribe.reports.vocabulary.lexicon import CHOICE
from slidescribe.reports.words import DASHES

READ: tuple[SectionKind, ...] = ("amendment", "diagnosis", "synoptic", "untitled", "microscopy", "addendum", "specimen")
"""The kinds that are read for a diagnosis. All others are set aside."""

# A heading may wrap before its last word: "Clinical", and under it "Diagnosis:".
_NEXT_WORD = re.compile(r"(?:[ \t/&'(-]{0,3}| ?\n(?=[a-z]+ ?:))([a-z]+)\)?")
_NOT_A_LETTER = re.compile(r"[^a-z]")
_OPENS_A_STATEMENT = re.compile(rf"(?:\A|[\n.;:|*(\d]|\s\s)[\s*_#=({DASHES}]*\Z")
_CLOSE = re.compile(
    rf"[ \t*_]*(?:\([^()\n]{{0,60}}\)[ \t*]*|\d\d?[ \t]*)?(?:(?P<colon>[:;#]|[{DASHES}]+\.?\s)|[.)]?[ \t*=_]*(?:\n|\Z))"
)
_SPOKEN_OF = re.compile(r"(?:\A|[\n.)-] *)(?:No|NO) \Z")
"""As in "No pathological diagnosis:"."""
_AS_A_SUBJECT = re.compile(r" (?:DIAGNOSIS )?(?:IS |WAS )?[A-Z]{4,}ED ?\.")
"""As in "FROZEN SECTION DIAGNOSIS CONFIRMED."."""
_TITLE = re.compile(r"\n(?!SEE)[A-Z]+ (?:[A-Z]+ )?\Z")
"""The organ before a table's heading: "COLORECTAL CANCER TEMPLATE"."""
_NAMED_PART = re.compile(r"[ \t(\[]*(?:(?i:part|specimen) )?(?:[A-Z]|1)[.):\]]\s")
# A full stop ends nothing after a title or an initial.
_SENTENCE_END = r"(?<!\b\w)(?<!\b[DM][rs])(?<!\bMrs)(?<!\bProf)\.(?=\s|\Z)"
_FIELD_END = re.compile(rf"[\n;|]|{_SENTENCE_END}|\Z")
_WRAPPED_FIELD_END = re.compile(rf"\n(?![a-z]{{3}})|[;|]|{_SENTENCE_END}|\Z")
_WORD = re.compile(r"[^\W\d_]{2}")
_ITEM = re.compile(r"\n[ \t]*(\d\d?)[.)](?: |(?=[A-Z]))")
_LABEL = re.compile(r"\n(?!\w+[.)] )([^\n:(]{7,32})(?=[:(])")
_STATEMENT_START = re.compile(rf"\n|{_SENTENCE_END}")
_PARAGRAPH_END = re.compile(r"\S[ \t]*\n[ \t]*\n")
_HEADER_CLOSE = re.compile(rf"[:;]|\s[{DASHES}]\s|,[^\n,]*\n")
_AROUND_THE_FINDINGS = ("history", "specimen", "comment", "signature", "identifiers")
_READ_WHEN_GARBLED = ("diagnosis", "synoptic", "microscopy", "gross", "history")
_LONGEST_HEADER = 160
_LONGEST_ITEM = 3000
_MOST_IN_A_HEADER = 45
_LONGEST_TITLE = 40
_LOOK_BACK = 12

_Form = Literal["heading", "field", "opening", "entry", "label"]
_STOP_AFTER_NO_SENTENCE = re.compile(r"[,;:(-]\. |(?i:\b(?:of|for|with|and|or|the|to|by|is|in))\. ")
_STOP_BEFORE_NO_SENTENCE = re.compile(r"[a-z]{3}\. [a-z]")
_STOP_AT_A_LINE_END = re.compile(r"\.(?<!\b\w\.)(?<!\b[12]\d\.)(?!(?<=\b[Nn][Oo]\.) \d)(?!(?<=\b[Nn]os\.) \d) ")
_ESCAPED_LINE_END = re.compile(r"<br ?/?>|<BR ?/?>|</p>\s*<p>|\\\.br\\|\\X0D\\(?:\\X0A\\)?|\\r\\n|\\n(?![a-z])")
"""As HTML, HL7 and database dumps write one."""
_LONGEST_SHORT_TEXT = 300
"""In a short text one odd stop may be a typo."""


class Section(NamedTuple):
    kind: SectionKind
    start: int
    """Where its heading starts."""
    body: Span


class _Heading(NamedTuple):
    kind: SectionKind
    start: int
    end: int
    is_a_field: bool


class _Headings(NamedTuple):
    first_word: re.Pattern[str]
    kinds: dict[str, tuple[SectionKind, _Form]]
    beginnings: set[str]


def find_sections(text: str, vocabulary: Vocabulary) -> list[Section]:
    """Cut a text into sections, in order. What stands under no heading is "untitled"."""
    headings = list(_without_redundant_entries(_with_garbled_headings(text, vocabulary)))
    ends = [*(heading.start for heading in headings), len(text)]
    last_diagnosis = max((heading.start for heading in headings if heading.kind == "diagnosis"), default=-1)
    sections = [Section("untitled", 0, Span(0, ends[0]))]
    has_no_heading_for_findings = all(one.kind in _AROUND_THE_FINDINGS for one in headings)
    kind: SectionKind = "untitled"
    resumed: SectionKind = "untitled"
    resumed_at = 0
    for heading, end in zip(headings, ends[1:], strict=True):
        if heading.is_a_field:
            cut = _end_of_field(text, heading, end, vocabulary)
            sections += [
                Section(heading.kind, heading.start, Span(heading.end, cut)),
                Section(kind, cut, Span(cut, end)),
            ]
            continue
        if (
            kind == "addendum"
            and heading.kind == "diagnosis"
            and "diagnos" not in text[heading.start : heading.end].lower()
        ):
            heading = heading._replace(kind=kind)  # The "interpretation" of a further test.
        amends = heading.kind == "diagnosis" and kind == "addendum" and heading.start > sections[0].body.end
        amends = amends and any(one.kind in ("diagnosis", "untitled") and _has_words(text, one) for one in sections)
        kind = "amendment" if amends and _in_one_paragraph(text, sections[-1].start, heading.start) else heading.kind
        resumed = kind if kind in READ and kind not in ("addendum", "specimen") else resumed
        resumed_at = heading.start if kind == "diagnosis" else resumed_at
        sections.append(Section(kind, heading.start, Span(heading.end, end)))
        may_end = kind in ("comment", "history", "stains", "signature", "superseded") and (
            heading.start > last_diagnosis or resumed == "diagnosis"
        )
        may_end = may_end or (kind == "gross" and last_diagnosis < 0 and not _is_read(text, sections))
        listed_from = resumed_at if resumed in ("diagnosis", "synoptic") else max(0, heading.start - _LONGEST_HEADER)
        at = _resumption(text, sections[-1], listed_from, vocabulary) if may_end else None
        if kind == "history" and not at and has_no_heading_for_findings:
            at = _end_of_an_opening_history(text, sections)
        if at:
            sections[-1:] = [Section(kind, heading.start, Span(heading.end, at)), Section(resumed, at, Span(at, end))]
            kind = resumed
    return [section for section in sections if section.start < section.body.start or _has_words(text, section)]


def _without_redundant_entries(headings: Iterable[_Heading]) -> Iterator[_Heading]:
    """Keep a synoptic table's line as a heading only where the line would otherwise be set aside."""
    kinds: list[SectionKind] = ["untitled"]
    for heading in headings:
        is_in_a_table = kinds[-2:] == ["synoptic", "history"]
        if (
            heading.start < heading.end
            or is_in_a_table
            or kinds[-1] in ("comment", "gross", "specimen", "signature", "stains")
        ):
            kinds += [] if heading.is_a_field else [heading.kind]
            yield heading


def _has_words(text: str, section: Section) -> bool:
    return any(map(str.isalnum, text[section.body.start : section.body.end]))


def _is_read(text: str, sections: list[Section]) -> bool:
    return any(section.kind in ("microscopy", "synoptic") and _has_words(text, section) for section in sections)


def _end_of_an_opening_history(text: str, sections: list[Section]) -> int | None:
    """End the last section with its paragraph if nothing was read before it, or the report would be all history."""
    gap = _PARAGRAPH_END.search(text, *sections[-1].body)
    is_first = gap and not any(one.kind == "untitled" and _has_words(text, one) for one in sections)
    return gap.end() if gap and is_first else None


def _in_one_paragraph(text: str, start: int, end: int) -> bool:
    """Whether two headings are in one paragraph. A diagnosis far below an addendum is the original one."""
    return text.count("\n", start, end) <= 3


@lru_cache(maxsize=16)
def _headings(vocabulary: Vocabulary) -> _Headings:
    kinds: dict[str, tuple[SectionKind, _Form]] = {}
    first_words, beginnings = set[str](), set[str]()
    for row in vocabulary.rows.section:
        forms: dict[_Form, tuple[str, ...]] = {
            "heading": row.headings,
            "field": row.fields,
            "opening": row.openings,
            "entry": row.entries,
        }
        for form, patterns in forms.items():
            for pattern in patterns:
                for choice in product(*(part.split("|") for part in CHOICE.split(pattern.lower()))):
                    words = list(filter(None, _NOT_A_LETTER.split("".join(choice))))
                    kinds["".join(words)] = row.name, "label" if pattern.endswith(":") else form
                    first_words.update(words[:1])
                    beginnings.update("".join(words[:count]) for count in range(1, len(words)))
    by_letter: dict[str, list[str]] = {}
    for word in sorted(first_words, key=lambda word: (-len(word), word)):
        by_letter.setdefault(word[0], []).append(word[1:])
    choices = "|".join(f"{letter}(?:{'|'.join(rests)})" for letter, rests in by_letter.items())
    return _Headings(re.compile(rf"[^a-z]({choices})(?![a-z])"), kinds, beginnings)


def _with_garbled_headings(text: str, vocabulary: Vocabulary) -> list[_Heading]:
    """Find the headings, and also each label of a line that scanning made of one: "INPRESSION:"."""
    meant, garbled = _garbled_headings(vocabulary), []
    for label in _LABEL.finditer(f"\n{text}"):
        if (kind := meant[label[1]]) and (close := _CLOSE.match(text, label.end() - 1)) and close["colon"] == ":":
            garbled.append(_Heading(kind, label.start(), close.end(), is_a_field=False))
    taken = {at for heading in garbled for at in range(heading.start, heading.end)}
    others = (one for one in _find_headings(text, vocabulary) if one.start not in taken and one.end - 1 not in taken)
    return sorted([*others, *garbled], key=attrgetter("start"))


@lru_cache(maxsize=16)
def _garbled_headings(vocabulary: Vocabulary) -> Memo[str, SectionKind | None]:
    kinds = _headings(vocabulary).kinds
    keys = [key for key, (kind, form) in kinds.items() if form == "heading" and kind in _READ_WHEN_GARBLED]
    about_as_long = Memo[int, list[str]](lambda length: [key for key in keys if abs(len(key) - length) <= 2])

    def kind_meant(label: str) -> SectionKind | None:
        meant = {kinds[key][0] for key in nearest_headings(label, about_as_long.__getitem__, vocabulary)}
        return meant.pop() if len(meant) == 1 else None

    return Memo(kind_meant)


def _find_headings(text: str, vocabulary: Vocabulary) -> Iterator[_Heading]:
    first_word, kinds, beginnings = _headings(vocabulary)
    # Letter by letter, since a few change their length in lower case.
    lower = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    position = 0
    for match in first_word.finditer(f" {lower}"):
        key, start, end = match[1], match.start(), match.end() - 1
        if start < position:
            continue
        found = [(key, end)] if key in kinds else []
        while key in beginnings and (word := _NEXT_WORD.match(lower, end)):
            key, end = key + word[1], word.end()
            if key in kinds:
                found.append((key, end))
        for key, end in reversed(found):
            if heading := _heading(text, Span(start, end), *kinds[key], key == match[1], vocabulary):
                yield heading
                position = max(end, heading.end)
                break


def _heading(
    text: str, words: Span, kind: SectionKind, form: _Form, has_one_word: bool, vocabulary: Vocabulary
) -> _Heading | None:
    """Tell a heading from the same words in a sentence, by what stands around them."""
    start, end = words
    close = _CLOSE.match(text, end)
    if has_one_word and form != "opening" and (not close or (close["colon"] == ";" and text[start].islower())):
        return None
    opening = _OPENS_A_STATEMENT.search(text, max(0, start - _LOOK_BACK), start) or not text[:start].strip()
    has_colon, is_capitalised = bool(close and close["colon"]), text[start].isupper()
    is_bracketed = text.endswith("(", 0, start)
    if _SPOKEN_OF.search(text, max(0, start - _LOOK_BACK), start):
        return None
    if form == "opening":
        is_a_heading = bool(opening) and (is_capitalised or has_colon or kind in ("signature", "identifiers"))
    elif has_colon:
        # Scanning and exports run lines together.
        may_run_on = kind == "identifiers" or not (has_one_word or (kind, form) == ("history", "field"))
        is_a_heading = bool(opening) or (is_capitalised and may_run_on)
        is_a_heading = is_a_heading or (text[start:end].isupper() and not text[max(0, start - 2)].isupper())
        if not is_a_heading and text.startswith("DIAGNOS", start):
            # "ILEUM DIAGNOSIS:" has lost a line end, and "ADMITTING DIAGNOSIS:" has not.
            before = text[max(0, start - _LONGEST_TITLE) : start].split()[-1]
            is_a_heading = vocabulary.lexicon.look_up(before).organ is not None
    else:
        stands_out = (close and is_capitalised) or (not has_one_word and text[start:end].istitle())
        stands_out = stands_out or (not has_one_word and text[start:end].isupper() and kind != "identifiers")
        is_a_heading = bool(opening and stands_out) and not is_bracketed and not _AS_A_SUBJECT.match(text, end)
        is_a_heading = is_a_heading and (form == "heading" or (form == "entry" and bool(close)))
        is_a_title = kind == "synoptic" and form == "heading" and close and text[start:end].isupper()
        is_a_heading = is_a_heading or bool(is_a_title and _TITLE.search(text, max(0, start - _LONGEST_TITLE), start))
        is_a_heading = is_a_heading and not text[max(0, start - _LOOK_BACK) : start].lower().rstrip().endswith("see")
    if not is_a_heading:
        return None
    if form == "entry":
        return _Heading(kind, start, start, is_a_field=False)
    if (
        close
        and kind != "identifiers"
        and (close["colon"] == "#" or (kind == "specimen" and any(map(str.isdigit, close[0]))))
    ):
        return None  # "Specimen #1" and "Specimen 2:" name a part.
    end = close.end("colon") if close and has_colon else end
    is_a_field = form == "field" or kind == "identifiers" or (is_bracketed and kind not in READ)
    if kind == "specimen" and form == "heading":
        rest = text[end : end + _LONGEST_HEADER].partition("\n")[0]
        is_a_field = bool(rest.strip()) and not _NAMED_PART.match(rest)
    return _Heading(kind, start, end, is_a_field)


def _end_of_field(text: str, heading: _Heading, limit: int, vocabulary: Vocabulary) -> int:
    stop = (_FIELD_END if heading.kind == "identifiers" else _WRAPPED_FIELD_END).search(text, heading.end, limit)
    end = stop.start() if stop else limit
    if text.endswith("(", 0, heading.start) and (bracket := text.find(")", heading.end, limit)) > 0:
        return bracket
    if heading.kind != "identifiers" or not _WORD.search(text, heading.end, end):
        return end
    # A diagnosis may follow a name on its line. Colin is no misspelt colon.
    concepts = match_concepts(text, Span(heading.end, end), vocabulary)
    for index, concept in enumerate(concepts):
        senses = concept.senses
        near = concepts[index : index + _MOST_IN_A_HEADER] if senses.organ else ()
        starts_a_header = any(one.senses.procedure or one.senses.term for one in near)
        if index and not concept.corrections and (senses.term or senses.before or starts_a_header):
            return concept.start
    return end


def _resumption(text: str, section: Section, listed_from: int, vocabulary: Vocabulary) -> int | None:
    """Find where a diagnosis goes on with no heading: at a specimen's header, or at the next item of its list."""
    start, end = section.body
    last_item = _ITEM.findall(text, max(listed_from, section.start - _LONGEST_ITEM), section.start)[-1:]
    for stop in _STATEMENT_START.finditer(text, start, end):
        item = _ITEM.match(text, stop.start(), end)
        if item and last_item and int(item[1]) == int(last_item[0]) + 1:
            return stop.end()
        last_item = [] if item else last_item  # The section has a list of its own.
        limit = min(end, stop.end() + _LONGEST_HEADER)
        line_end = text.find("\n", stop.end(), limit) + 1 or limit
        line = text[stop.end() : line_end]
        named = _NAMED_PART.match(line)
        if named and section.kind == "superseded" and f"\n{named[0]}" in f"\n{text[: section.start]}":
            continue
        is_likely = named or not vocabulary.lexicon.procedure_words.isdisjoint(_NOT_A_LETTER.split(line.lower()))
        if is_likely and (_HEADER_CLOSE.search(line) or named) and text[start : stop.start()].strip():
            concepts = match_concepts(text, Span(stop.end(), limit), vocabulary)
            marker = concepts[0].marker if concepts else None
            header = header_at(concepts, int(bool(marker)), vocabulary)
            senses = [concept.senses for concept in concepts if concept.start < line_end]
            is_a_specimen = any(one.organ for one in senses[1:2]) and any(one.procedure for one in senses)
            if marker and marker.first == "A" and is_a_specimen and section.kind == "history":
                return stop.end()
            if header and (header.is_strong or (marker and not marker.is_number)) and header.end < len(concepts):
                return stop.end()
    return None


def normalise_line_ends(text: str) -> str:
    """End every line with \\n, also where a full stop was put in its place: "negative for. tumor"."""
    text = "\n".join(_ESCAPED_LINE_END.sub("\n", text).splitlines())
    if "\n" in text or text.islower():
        return text
    odd_stops = _STOP_BEFORE_NO_SENTENCE.finditer(text)
    is_run_on = all(next(odd_stops, None) for _ in range(1 if len(text) > _LONGEST_SHORT_TEXT else 2))
    return _STOP_AT_A_LINE_END.sub(" \n", text) if is_run_on or _STOP_AFTER_NO_SENTENCE.search(text) else text
