"""The concepts stage: from words to the longest phrases of the vocabulary."""

import re
from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter

from slidescribe.reports.extraction.concepts import GAPS, Concept, ListMarker, Memo, Span
from slidescribe.reports.extraction.list_markers import marker_at, markers_in_sequence
from slidescribe.reports.extraction.spelling import corrected, is_safe_alone, with_broken_words_joined
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.vocabulary.lexicon import UNKNOWN, Senses
from slidescribe.reports.words import NUMBER, gaps_and_words, key_of, number_of

_LABEL = re.compile(r"[^\n:]{0,60}:")
_TIME_SINCE = re.compile(r"(?i)(?:year|month)s? (?:after|following|post)")
_TIME_AGO = re.compile(r"(?i)in (?:19|20)\d\d\b|\w+ (?:year|month)s? ago")
_BEFORE_A_VALUE = ("pattern", "score", "grade")
_LONGEST_ACRONYM = 4
_SUM = [NUMBER, "+", NUMBER]

_Phrase = tuple[int, str, Senses]
"""The index of the word after it, its key, and what it means."""


_Token = tuple[str, Senses, bool, bool]
"""A word's key, what it means by itself, whether a longer phrase starts with it, and whether it may start a marker."""


class _Corrected(str):
    """The key of a word that was misspelt."""


def match_concepts(text: str, span: Span, vocabulary: Vocabulary) -> list[Concept]:
    """Cut a part of a text into concepts, which hold every word of it. Their places count from the start of `text`."""
    return _ConceptMatcher(text, span, vocabulary).concepts()


@lru_cache(maxsize=16)
def _tokens(vocabulary: Vocabulary) -> Memo[str, _Token]:
    spellings = vocabulary.rows.spellings
    corrections = Memo[str, str](lambda key: _Corrected(meant) if (meant := corrected(key, vocabulary)) else key)

    return Memo(lambda word: _token(word, corrections[spellings.get(key := key_of(word), key)], vocabulary))


def _token(word: str, key: str, vocabulary: Vocabulary) -> _Token:
    lexicon = vocabulary.lexicon
    senses = lexicon.senses(key, (number_of(word),) if key == NUMBER else ()) if key in lexicon.keys else UNKNOWN
    if senses.term and len(word) <= _LONGEST_ACRONYM and not (word[1:].islower() or word.removesuffix("s").isupper()):
        # A scan's noise spells many an acronym, but not in its own capitals.
        senses = senses if word in lexicon.as_written else UNKNOWN
    is_a_name = len(word) == 1 or (len(word) == 2 and word.isdecimal()) or not word.strip("IVX")
    return key, senses, lexicon.begins_a_phrase(key), is_a_name or key in (*vocabulary.part_words, "biopsy")


@lru_cache(maxsize=16)
def _beginnings(vocabulary: Vocabulary) -> Memo[str, bool]:
    return Memo(vocabulary.lexicon.begins_a_phrase)


class _ConceptMatcher:
    def __init__(self, text: str, span: Span, vocabulary: Vocabulary) -> None:
        self._text, self._end, self._vocabulary, self._lexicon = text, span.end, vocabulary, vocabulary.lexicon
        cut = gaps_and_words(with_broken_words_joined(text[span.start : span.end], vocabulary))
        places = list(accumulate(map(len, cut), initial=span.start))
        cut[0], cut[-1] = f"\n{cut[0]}", f"{cut[-1]}\n"
        self._words, self._starts, self._ends = cut[1::2], places[1::2], places[2::2]
        self._gaps = list(map(GAPS.__getitem__, cut[::2]))
        self._tokens = list(map(_tokens(vocabulary).__getitem__, self._words))
        self._keys = list(map(itemgetter(0), self._tokens))
        self._beginnings = _beginnings(vocabulary)
        if _Corrected in map(type, self._keys):
            self._keep_halves_as_typed()
        self._end_of_reference = 0
        """Where the names in "see parts 1 and 2" end."""
        self._expected = {"1"}
        """The list markers that would start a list, or go on with one."""

    def _keep_halves_as_typed(self) -> None:
        """Undo the correction of what is only half of a word: "adenocarcin oma"."""
        words, known = self._words, self._lexicon.words
        for index in [index for index, key in enumerate(self._keys) if type(key) is _Corrected]:
            pairs = (words[max(0, index - 1) : index + 1], words[index : index + 2])
            if any("".join(pair).lower() in known for pair in pairs):
                self._keys[index] = key_of(words[index])
                self._tokens[index] = _token(words[index], self._keys[index], self._vocabulary)

    def concepts(self) -> list[Concept]:
        keys, gaps, starts, ends = [*self._keys, "\n"], self._gaps, self._starts, self._ends
        beginnings, known = self._beginnings, self._lexicon.keys
        in_sequence = markers_in_sequence(self._text)
        concepts: list[Concept] = []
        after = 0
        # Every word of every report passes through this loop, and most start no longer phrase.
        for first, (key, senses, begins, may_be_a_marker) in enumerate(self._tokens):
            if first < after:
                continue
            after = first + 1
            if begins and (beginnings[two := key + keys[after]] or two in known):
                after, key, senses = self._longest(first)
                concept = Concept(key, senses, starts[first], ends[after - 1], gaps[first], gaps[after])
                if _Corrected in map(type, keys[first:after]):
                    self._note_corrections(concept, first, after)
            else:
                concept = Concept(key, senses, starts[first], ends[first], gaps[first], gaps[after])
                if type(key) is _Corrected:
                    self._note_corrections(concept, first, after)
            if (key == "no" and self._is_a_numero(first)) or (senses.procedure and self._is_dated(first, after)):
                concept.senses = UNKNOWN
            if may_be_a_marker and concept.start in in_sequence:
                after = self._mark(concept, first, *in_sequence[concept.start])
            elif may_be_a_marker and not senses.bears_on_findings and self._may_be_a_marker(first):
                after = self._read_marker(concept, first) or after
            concepts.append(concept)
        return concepts

    def _may_be_a_marker(self, first: int) -> bool:
        return (
            self._gaps[first].breaks
            or self._words[first] in self._expected
            or self._keys[first] in self._vocabulary.part_words
        )

    def _longest(self, first: int) -> _Phrase:
        key, senses, _, _ = self._tokens[first]
        *shorter, longest = self._phrases(first) or [(first + 1, key, senses)]
        if longest[2].after and self._hides_a_trigger(first, longest):
            return first + 1, key, senses
        for phrase in shorter:
            if not self._gaps[phrase[0]].is_plain and self._ends_early(phrase, longest):
                return phrase
        return longest

    def _hides_a_trigger(self, first: int, phrase: _Phrase) -> bool:
        """Whether the last words of a trigger that looks back start one that looks ahead: "is negative for"."""
        after, _, own = phrase
        if after == len(self._keys) or not (self._gaps[after].is_plain or self._gaps[after].line_ends == 1):
            return False
        has_an_object = self._gaps[after].is_plain and not self._tokens[after][1].is_a_small_word and not own.before
        inner = (other for start in range(first + 1, after) for other in self._phrases(start))
        return any(senses.before and (end > after or (end == after and has_an_object)) for end, _, senses in inner)

    def _phrases(self, first: int) -> list[_Phrase]:
        """List the phrases that start here, shortest first."""
        keys, gaps, lexicon, count = self._keys, self._gaps, self._lexicon, len(self._keys)
        known, beginnings = lexicon.keys, self._beginnings
        key, senses, _, _ = self._tokens[first]
        found: list[_Phrase] = []
        after = first + 1
        while True:
            if senses.is_known:
                found.append((after, key, senses))
                # "Dysplasia: no" is a whole answer, whatever the next line starts with.
                if senses.after and gaps[after].line_ends and gaps[first].colon:
                    return found
            if after == count or not beginnings[key] or (gaps[after].breaks and self._stops(first, after)):
                return found
            if key == "a" and gaps[after].text.isspace():  # "A typical carcinoid" is no atypical one.
                return found
            key += keys[after]
            after += 1
            senses = UNKNOWN
            if key in known and after - first <= lexicon.most_words.get(key, after) and keys[after - 1] != "s":
                senses = lexicon.senses(key, self._numbers(first, after)) if NUMBER in key else lexicon.senses(key)
                if senses.values and (keys[after - 1 : after + 2] == _SUM or self._is_a_misread_sum(first, after)):
                    senses = UNKNOWN

    def _is_a_misread_sum(self, first: int, after: int) -> bool:
        """Whether a scan made a letter of a digit, or a digit of a stroke: "I + 3", or "3 + 4 = 7110" for 7/10."""
        if "+" not in self._keys[first:after]:
            return False
        numbers = [self._words[at] for at in range(first, after) if self._keys[at] == NUMBER]
        digits = [number for number in numbers if number.isdecimal()]
        return bool(digits) and ("I" in numbers or max(map(len, digits)) > 3)

    def _numbers(self, first: int, after: int) -> tuple[int | float, ...]:
        return tuple([number_of(self._words[index]) for index in range(first, after) if self._keys[index] == NUMBER])

    def _stops(self, first: int, index: int) -> bool:
        """Whether the phrase that starts at `first` cannot reach the word at `index`."""
        gap, last = self._gaps[index], self._keys[index - 1]
        if gap.bullet or gap.line_ends > 2:
            return True
        if gap.full_stop:
            return not (last in self._vocabulary.abbreviations or last == "h" or self._is_a_stray_stop(first, index))
        if gap.semicolon and not any(between.opens for between in self._gaps[first + 1 : index]):
            return True
        may_be_a_marker = gap.line_ends and len(self._keys[index]) == 1 and last not in ("+", "=")
        marker = may_be_a_marker and marker_at(self._text, self._starts[index], self._end, self._vocabulary)
        # A sentence may wrap before its last number: "Nottingham grade", and under it "2. There is no ..."
        is_due = bool(marker) and (
            self._keys[index] != NUMBER or self._words[index] in self._expected or last != "grade"
        )
        return is_due and not self._gaps[index + 1].line_ends

    def _is_a_stray_stop(self, first: int, index: int) -> bool:
        """Whether scanning put a stop in a phrase: "UROTHELIAL .CARCINOMA", or for a colon: "PRIMARY PATTERN. 3."."""
        if self._keys[index - 1 : index + 2] == _SUM:
            return True
        if self._keys[index] != NUMBER:
            return self._gaps[index].text == " ." and self._words[index].isupper() and self._words[index - 1].isupper()
        last = self._keys[index - 1]
        is_a_label = last in _BEFORE_A_VALUE and (index - first > 1 or type(last) is _Corrected)
        return is_a_label and (self._words[index] not in self._expected or self._gaps[index + 1].line_ends > 0)

    def _is_a_numero(self, index: int) -> bool:
        """Whether "no" abbreviates "number": "Excision No. 1:", but not the answer in "LVI: No. 2. Margins"."""
        if self._keys[index + 1 : index + 2] != [NUMBER]:
            return False
        if self._gaps[index].breaks and not (self._gaps[index].line_ends and self._gaps[index + 2].colon):
            return False
        return self._gaps[index + 1].text.strip(" ") == "." and not self._gaps[index + 2].full_stop

    def _is_dated(self, first: int, after: int) -> bool:
        """Whether a procedure is an earlier one: "two years after lumpectomy", "colectomy in 2020"."""
        before, following = " ".join(self._words[max(0, first - 2) : first]), " ".join(self._words[after : after + 3])
        is_after = self._gaps[first].is_plain and _TIME_SINCE.fullmatch(before)
        return bool(is_after or (self._gaps[after].is_plain and _TIME_AGO.match(following)))

    def _ends_early(self, phrase: _Phrase, longest: _Phrase) -> bool:
        """Whether the words from the end of `phrase` on belong to what follows, although they would make it longer."""
        cut, _, senses = phrase
        gap, after = self._gaps[cut], longest[0]
        if senses.organ and longest[2].term and any(end == after and one.term for end, _, one in self._phrases(cut)):
            return True  # "Prostate: Adenocarcinoma"
        if not gap.comma:
            term = self._vocabulary.term(senses.term.name) if senses.term and not longest[2].term else None
            if term and term.role == "diagnosis":
                return bool(gap.line_ends) and not term.placeholder  # "DCIS", and under it "Type: solid"
            # "Urothelial carcinoma" with "Invasive: no" under it, or "Type: solid and comedo" with "Necrosis: absent"
            label = gap.line_ends and _LABEL.match(self._text, self._ends[after - 1], self._end)
            return bool(label and (senses.term or label[0].strip() == ":"))
        if any(other[0] > after for other in self._phrases(cut)):  # "carcinoid, tumor volume: 5%"
            return True
        if not senses.term or after == len(self._keys) or self._gaps[after].text != " ":
            return False
        if self._keys[after] == "and" and self._tokens[cut][1].values:  # "Adenocarcinoma, acinar and solid pattern"
            return True
        # "Tumor, benign margins"
        return self._keys[after].isalpha() and all(other[2].term or other[2].topic for other in self._phrases(after))

    def _note_corrections(self, concept: Concept, first: int, after: int) -> None:
        typed = key_of(self._words[first])
        if after == first + 1 and not (concept.senses.is_known and is_safe_alone(typed, concept.key)):
            concept.key, concept.senses = typed, UNKNOWN
            return
        corrected_ones = (
            index
            for index in range(first, after)
            if type(self._keys[index]) is _Corrected and self._words[index].lower() != f"{self._keys[index]}s"
        )
        concept.corrections = tuple(
            (Span(self._starts[at], self._ends[at]), str(self._keys[at])) for at in corrected_ones
        )

    def _read_marker(self, concept: Concept, first: int) -> int | None:
        """Turn a concept into the list marker that starts with it, and give the index of the word after that."""
        found = marker_at(self._text, concept.start, self._end, self._vocabulary)
        if not found:
            return None
        (marker, end), gap = found, concept.gap
        in_sequence = marker.first in self._expected and (gap.breaks or not gap.opens)
        last = self._keys[first - 1] if first else ""
        if marker.names_a_part and not gap.line_ends and last in self._vocabulary.rows.words["referring"]:
            self._end_of_reference = end
        if concept.start < self._end_of_reference:
            return None
        if gap.line_ends:
            # A line may wrap before the last word of a sentence: "... in block", and under it "B."
            is_a_marker = not gap.text.endswith(("-", "/")) or gap.bullet
        elif marker.first == "1" and not gap.breaks:
            is_a_marker = last == "with" or marker.names_a_part
        else:
            opens_a_list = marker.first in "1Aa" or marker.names_a_part or (gap.colon and not marker.is_number)
            ends_a_header = marker.names_a_part and self._text.startswith("):" if gap.opens else ":", end)
            ends_a_header = ends_a_header and bool(gap.comma or gap.opens)
            is_a_marker = in_sequence or ends_a_header or (gap.breaks and (opens_a_list or gap.full_stop))
        if not is_a_marker or (last in self._vocabulary.abbreviations and not gap.line_ends):
            return None
        return self._mark(concept, first, marker, end)

    def _mark(self, concept: Concept, first: int, marker: ListMarker, end: int) -> int:
        self._expected.discard(marker.first if marker.first != "1" else "")
        self._expected.add(marker.successor)
        after = bisect_left(self._starts, end, first, len(self._keys))
        concept.key, concept.senses, concept.marker = "", UNKNOWN, marker
        concept.end, concept.gap_after = end, self._gaps[after]
        return after
