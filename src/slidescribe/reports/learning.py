"""Learning a vocabulary from training reports: the terms that it lacks, and how the reports are worded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from slidescribe.reports.clues import clue_in, severity_in
from slidescribe.reports.habits import habit_keys, habits_of
from slidescribe.reports.parsing import parse, reading_of
from slidescribe.reports.reading import Place
from slidescribe.reports.report import Report
from slidescribe.reports.rows import Organ, Procedure, Rows, Term
from slidescribe.reports.rules import severity_of
from slidescribe.reports.scanning import scan
from slidescribe.reports.vocabulary import Severity, Stance, Vocabulary
from slidescribe.reports.words import capitalised, split_words, uncapitalised

MIN_PATIENTS = 3
"""A phrase that fewer patients share could be a name or a record number."""
_MAX_PHRASE_CHARACTERS = 120
_LONGEST_ABBREVIATION = 5
_MAX_ROUNDS = 8
"""A sentence is read up to its first unknown clause, so each round can learn one more of them."""


@dataclass(frozen=True)
class Learned:
    vocabulary: Vocabulary
    left_out: tuple[str, ...]
    """The text that is still not understood, commonest first. It can hold names: show it, and never store it."""


@dataclass
class _Candidate:
    patients: set[str] = field(default_factory=set)
    spellings: Counter[str] = field(default_factory=Counter)
    places: Counter[Place] = field(default_factory=Counter)


def learn_vocabulary(base: Vocabulary, reports: Sequence[tuple[str, str]]) -> Learned:
    """Extend `base` from (patient, text) pairs, so that it parses those reports and writes as they do."""
    patients_by_text: dict[str, list[str]] = defaultdict(list)
    for patient, text in reports:
        patients_by_text[text].append(patient)

    vocabulary, unclear = base, dict(patients_by_text)
    for _ in range(_MAX_ROUNDS):
        unclear = {text: patients for text, patients in unclear.items() if reading_of(text, vocabulary).unread}
        rows = vocabulary.rows
        for place, phrase in _shared_phrases(unclear, vocabulary):
            rows = _with_phrase(rows, place, phrase, vocabulary)
        if rows is vocabulary.rows:
            break
        vocabulary = Vocabulary(rows)

    left_out = Counter(
        wording
        for text, patients in unclear.items()
        for wording in parse(text, vocabulary).report.unrecognised * len(patients)
    )
    rows = vocabulary.rows.model_copy(update={"habits": _commonest_habits(patients_by_text, vocabulary)})
    return Learned(Vocabulary(rows), tuple(wording for wording, _ in left_out.most_common()))


def label_of(text: str, vocabulary: Vocabulary) -> Report | None:
    """Give the fields that a model may learn from a report, which hold no unrecognised text.

    None if the report has no diagnosis, is itself an uncertain draft, or may say something graver in the text dropped.
    """
    report = parse(text, vocabulary).report
    label = replace(report, unrecognised=())
    if not report.findings or report.doubt:
        return None
    reading, kept = reading_of(text, vocabulary), severity_of(label, vocabulary)
    # Unknown words after the diagnosis may be a signature. Before it, they are likely the main diagnosis.
    lost_first = any(
        unread.place == "diagnosis" and unread.span < reading.findings[0].span for unread in reading.unread
    )
    return label if severity_of(report, vocabulary) <= (kept if lost_first else max(kept, Severity.UNKNOWN)) else None


def _shared_phrases(patients_by_text: Mapping[str, list[str]], vocabulary: Vocabulary) -> Iterator[tuple[Place, str]]:
    candidates: dict[tuple[object, ...], _Candidate] = defaultdict(_Candidate)
    for text, patients in patients_by_text.items():
        for _, place, phrase in reading_of(text, vocabulary).unread:
            if place and len(phrase) <= _MAX_PHRASE_CHARACTERS and any(map(str.isalpha, phrase)):
                words = split_words(phrase, vocabulary.rows.spellings)
                candidate = candidates[tuple(word.key if word.number is None else word.number for word in words)]
                candidate.patients.update(patients)
                candidate.spellings[phrase] += len(patients)
                candidate.places[place] += len(patients)
    for candidate in candidates.values():
        if len(candidate.patients) >= MIN_PATIENTS:
            yield candidate.places.most_common(1)[0][0], candidate.spellings.most_common(1)[0][0]


def _with_phrase(rows: Rows, place: Place, phrase: str, vocabulary: Vocabulary) -> Rows:
    if not _is_new(place, phrase, vocabulary):
        return rows
    name = phrase.lower() if phrase.isupper() and len(phrase) > _LONGEST_ABBREVIATION else uncapitalised(phrase)
    if place == "organ":
        return rows.model_copy(update={"organ": (*rows.organ, Organ(name=capitalised(name)))})
    if place == "procedure":
        return rows.model_copy(update={"procedure": (*rows.procedure, Procedure(name=name))})
    return rows.model_copy(update={"term": (*rows.term, _guessed(Term(name=name, role=place), vocabulary))})


def _is_new(place: Place, phrase: str, vocabulary: Vocabulary) -> bool:
    """Known words out of place ("not identified", "left") must keep the meaning that they have."""
    pieces = scan(phrase, vocabulary)
    if len(pieces) > 1:
        return any(not piece.meanings or piece.meaning("term", "values", "organ", "procedure") for piece in pieces)
    # A grade that its diagnosis does not have, as in "glioma, high grade", can still be a remark on it.
    only_a_value = place in ("remark", "feature") and pieces[0].meaning("values") and not pieces[0].meaning("term")
    return bool(only_a_value) or not pieces[0].meanings


def _guessed(term: Term, vocabulary: Vocabulary) -> Term:
    """Fill in what the words of a new term tell. They never make it benign."""
    pieces, severity = scan(term.name, vocabulary), max(severity_in(term.name, vocabulary), Severity.UNKNOWN)
    qualifiers = (meaning.name for piece in pieces if (meaning := piece.meaning("before", "after")))
    stances = {vocabulary.qualifiers[name].stance for name in qualifiers}
    if Stance.HEDGED in stances:
        return term.model_copy(update={"severity": severity, "stance": Stance.HEDGED})
    # A "villoglandular adenoma" is an adenoma, but a "non-invasive ductal carcinoma" is less grave than a carcinoma.
    last, clue = pieces[-1].meaning("term"), clue_in(term.name, vocabulary)
    is_a_kind_of_last = last and not stances and vocabulary.term(last.name).severity is severity
    parent = last.name if last and is_a_kind_of_last else clue.parent if clue else None
    return term.model_copy(update={"severity": severity, "parent": parent})


def _commonest_habits(patients_by_text: Mapping[str, list[str]], vocabulary: Vocabulary) -> dict[str, str]:
    # Spacing is voted on last: it must not split the votes of one wording.
    votes: dict[str, dict[tuple[str, ...], Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for text, patients in patients_by_text.items():
        report = parse(text, vocabulary).report
        if report.doubt:
            continue
        for subject, template in habits_of(reading_of(text, vocabulary), report, vocabulary):
            for key in habit_keys(subject, report.organ):
                votes[key][tuple(template.split())][template] += len(patients)
    return {
        key: max(wordings.values(), key=Counter.total).most_common(1)[0][0] for key, wordings in sorted(votes.items())
    }
