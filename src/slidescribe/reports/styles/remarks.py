"""Restyling the remark that ends a doubtful or withheld draft. A sentence of no known form stays as it is."""

import re
from collections.abc import Iterator
from functools import lru_cache

from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import Finding
from slidescribe.reports.styles.loading import SHIPPED, shipped_style, style_of
from slidescribe.reports.styles.schema import NO_STYLE, SLOT, Style, filled
from slidescribe.reports.vocabulary import Stance, Vocabulary
from slidescribe.reports.wording import word_finding, word_note
from slidescribe.reports.words import capitalised, one_line, uncapitalised

_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")
_SENTENCES = ("graver", "differential", "negative", "site", "procedure", "note")
_OR, _AND, _ALONE = "; or ", " and ", " alone"


@lru_cache(maxsize=4096)
def restyled_remark(remark: str, organ: str | None, vocabulary: Vocabulary, style: Style) -> str:
    known = dict.fromkeys([NO_STYLE, *map(shipped_style, SHIPPED), style_of(vocabulary)])
    sources = sorted(known, key=lambda one: -len(one.remarks.withheld) - len(one.remarks.uncertain))
    for source in [style, *sources]:
        if withheld := _pattern(source.remarks.withheld).fullmatch(remark):
            return remark if source is style else filled(style.remarks.withheld, **withheld.groupdict())
        if remark.startswith(source.remarks.uncertain):
            if source is style:
                return remark
            sentences = _BETWEEN_SENTENCES.split(remark.removeprefix(source.remarks.uncertain).strip())
            restyler = _Restyler(source, style, organ, vocabulary)
            rest = (style.respelled(new) for old in sentences if old for new in restyler.sentences(old))
            return " ".join([style.remarks.uncertain, *rest])
    return remark


@lru_cache(maxsize=64)
def _pattern(template: str) -> re.Pattern[str]:
    pieces = SLOT.split(template)
    return re.compile(
        "".join(f"(?P<{one or 'text'}>.*?)" if at % 2 else re.escape(one) for at, one in enumerate(pieces))
    )


class _Restyler:
    def __init__(self, source: Style, target: Style, organ: str | None, vocabulary: Vocabulary) -> None:
        self._source, self._target, self._organ, self._vocabulary = source, target, organ, vocabulary

    def sentences(self, sentence: str) -> Iterator[str]:
        for kind in _SENTENCES:
            if match := _pattern(getattr(self._source.remarks, kind)).fullmatch(sentence):
                for new_kind, text in self._contents(kind, match["text"]).items():
                    yield capitalised(filled(getattr(self._target.remarks, new_kind), text))
                return
        yield sentence

    def _contents(self, kind: str, text: str) -> dict[str, str]:
        """Give what fills each kind of sentence. A negative finding is no diagnosis, and may get one of its own."""
        if kind == "note":
            notes = parse(text, self._vocabulary, DEFAULT_STAGES).report.notes
            words = (uncapitalised(word_note(note, self._vocabulary, self._target)) for note in notes)
            return {kind: _AND.join(one.removesuffix(".") for one in words) or text}
        if kind == "site":
            return {kind: " or ".join(self._organ_words(one) for one in text.split(" or "))}
        if kind == "procedure":
            names = (self._vocabulary.procedure_named(one) or one for one in text.split(" or "))
            return {kind: " or ".join(self._target.procedures.get(name, name) for name in names)}
        has_own_sentence = self._target.remarks.negative != self._target.remarks.differential
        by_kind: dict[str, list[str]] = {}
        for old in text.split(_OR):
            findings = self._findings(old.removesuffix(_ALONE))
            is_negative = findings and self._vocabulary.term(findings[0].term).stance is Stance.ABSENT
            own = kind if kind == "graver" else "negative" if is_negative and has_own_sentence else "differential"
            new = _AND.join(self._words(one, self._organ, self._target) for one in findings) + _ALONE * old.endswith(
                _ALONE
            )
            by_kind.setdefault(own, []).append(new if findings else old)
        return {kind: _OR.join(texts) for kind, texts in by_kind.items()}

    def _organ_words(self, text: str) -> str:
        name = self._vocabulary.organ_named(text) or text
        return self._target.organs.get(name, name).lower()

    def _findings(self, text: str) -> list[Finding]:
        """Read findings that "and" joins. Each counts only if it would be written in just these words."""
        pieces = text.split(_AND)
        findings, first = [], 0
        while first < len(pieces):
            longest = ((end, self._finding(_AND.join(pieces[first:end]))) for end in range(len(pieces), first, -1))
            first, finding = next((pair for pair in longest if pair[1]), (0, None))
            if finding is None:
                return []
            findings.append(finding)
        return findings

    def _finding(self, text: str) -> Finding | None:
        """An alternative may be another organ's, with grades or wording that the draft's own organ lacks."""
        for organ in dict.fromkeys([self._organ, None]):
            findings = parse(f"{organ}, biopsy; {text}" if organ else text, self._vocabulary, DEFAULT_STAGES).findings
            if len(findings) == 1 and self._words(findings[0], organ, self._source).lower() == text.lower():
                return findings[0]
        return None

    def _words(self, finding: Finding, organ: str | None, style: Style) -> str:
        text = word_finding(finding, organ, self._vocabulary, style)
        return style.respelled(one_line(text.replace("\n  - ", ", ")).removesuffix("."))
