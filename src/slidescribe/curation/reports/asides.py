"""What a report says that no slide can show: whose it is, the clinical history, and where the tissue was taken.

Nothing here guards against leaks, since only recognised fields are ever written. It spares the pathologist questions,
so it removes only what is surely no finding.
"""

import re

from slidescribe.reports.clues import clue_in
from slidescribe.reports.parsing import reading_of
from slidescribe.reports.scanning import scan
from slidescribe.reports.vocabulary import Vocabulary

_NUMBER = r"(?:no\b\.?|nr\b\.?|number|id)"
_PLAIN_LABEL = r"mrn|dob|date of birth|(?:electronically )?(?:signed(?: out)?|reported|reviewed) by"
_NUMBERED = r"patient|(?:medical )?record|hospital|nhs|accession|case|lab|specimen|slide|block"
_LABEL_WITH_COLON = (
    r"patient(?:'s)?(?: name| id)?|(?:sur|first |last )?name|accession|id|age|sex|gender|address|phone|born|hospital"
    r"|date(?: received| reported)?|received|pathologist|physician|surgeon"
)
_IDENTITY = re.compile(
    rf"\b(?:{_PLAIN_LABEL})\b(?: {_NUMBER})? *[:#]?|\b(?:{_NUMBERED}) {_NUMBER} *[:#]?(?= *\w*-?\d)"
    rf"|\b(?:{_LABEL_WITH_COLON}) *[:#]",
    re.IGNORECASE,
)
_HISTORY = re.compile(
    r"\b(?:clinical(?: (?:history|information|info|details|data|diagnosis|impression|notes?))?|(?:past )?(?:medical )?"
    r"history|hx|indication|pre-?op(?:erative)? diagnosis|(?:gross|macroscopic)(?: description)?|macroscopy) *:",
    re.IGNORECASE,
)
_DIAGNOSIS = re.compile(
    r"(?:^|(?<=[.;] )) *(?:(?:final|patholog\w+|histolog\w+|microscopic) )?diagnosis *:", re.I | re.M
)
# A full stop ends nothing after a title or an initial.
_SENTENCE_END = r"(?<!\b\w)(?<!\b[DM][rs])(?<!\bMrs)(?<!\bProf)\.(?=\s|$)|\n|$"
_END_OF_HISTORY = re.compile(_SENTENCE_END)
_END_OF_VALUE = re.compile(rf"[;|)]|{_SENTENCE_END}")
_NEW_ITEM = re.compile(r"\s*(?:\d+[.)]|note\b|$)", re.IGNORECASE)
_LONGEST_HEADER = 200

_PAST = re.compile(r"(?:with )?(?:an? )?(?:(?:clinical|known|past|family) )?(?:history of|h/o|hx of) ", re.IGNORECASE)
_PRESENT = re.compile(r"[,;:]|\b(?:now|current\w*|but|with|shows?|showing|consistent|confirmed)\b", re.IGNORECASE)
_POSITION = re.compile(
    r"\b\d{1,2}(?::\d\d)? ?o\W?clock(?: position)?"
    r"|\b\d+(?:[.,]\d)? ?cm (?:from|above) (?:the )?(?:anal verge|anus|nipple|incisors)",
    re.IGNORECASE,
)
_PLACE_WORDS = frozenset(
    {"at", "in", "of", "the", "from", "side", "sided", "location", "laterality", "lt", "rt", "zone", "peripheral"}
    | {"rul", "rml", "rll", "lul", "lll", "lingula", "uoq", "uiq", "loq", "liq", "subareolar", "retroareolar"}
    | {"hepatic", "splenic", "flexure", "greater", "lesser", "curvature", "angle", "pylorus", "dome", "trigone"}
)
# In a header these say what was sampled. Further down they may be a finding.
_TARGETS = frozenset({"mass", "lesion", "nodule"})


def without_labelled_asides(text: str, vocabulary: Vocabulary) -> str | None:
    """Remove "Patient: ..." and "Clinical history: ...". None where it is unclear at which point a history ends."""
    while label := _HISTORY.search(text):
        if (end := _end_of_history(text, label, vocabulary)) is None:
            return None
        text = f"{text[: label.start()]}\n{text[end:]}"
    labels = list(_IDENTITY.finditer(text))
    for label, limit in reversed(
        list(zip(labels, [*(later.start() for later in labels[1:]), len(text)], strict=False))
    ):
        if (end := _end_of_value(text, label.end(), limit, vocabulary)) is not None:
            text = text[: label.start()] + text[end:]
    return text.strip()


def is_aside(phrase: str, organ: str | None, in_header: bool, vocabulary: Vocabulary) -> bool:
    """Whether a phrase that was not understood is only a side, a location or a past illness."""
    if past := _PAST.match(phrase):
        return not _PRESENT.search(phrase, past.end())
    for piece in scan(_POSITION.sub("", phrase), vocabulary):
        words = {word.key for word in piece.words}
        is_site = piece.meaning("site") and (in_header or not words & _TARGETS)
        is_the_organ = (meaning := piece.meaning("organ")) and meaning.name == organ
        if not (is_site or is_the_organ or words <= _PLACE_WORDS):
            return False
    return True


def _end_of_value(text: str, start: int, limit: int, vocabulary: Vocabulary) -> int | None:
    stop = _END_OF_VALUE.search(text, start, limit)
    assert stop
    end = None
    for part in re.compile(r"[^,]+").finditer(text, start, stop.start()):
        if _is_medical(part[0], vocabulary):
            return end
        end = part.end()
    return stop.end() if stop[0] in (".", ";", "|") else stop.start()


def _end_of_history(text: str, label: re.Match[str], vocabulary: Vocabulary) -> int | None:
    start = len(text) - len(text[label.end() :].lstrip())
    follows_a_finding = _names_a_finding(_IDENTITY.split(text[: label.start()])[0], vocabulary)
    if not follows_a_finding and (resumes := _start_of_diagnosis(text, start, vocabulary)) is not None:
        return resumes
    first_sentence = _END_OF_HISTORY.search(text, start)
    assert first_sentence
    line, _, below = text[first_sentence.start() :].partition("\n")
    next_line = below.partition("\n")[0]
    may_go_on = follows_a_finding and not _NEW_ITEM.match(next_line) and not _HISTORY.match(next_line.strip())
    if _names_a_finding(line, vocabulary) or (may_go_on and _names_a_finding(next_line, vocabulary)):
        return None
    return first_sentence.start() + len(line)


def _start_of_diagnosis(text: str, start: int, vocabulary: Vocabulary) -> int | None:
    """A heading, or else a line that names an organ and a procedure. A sentence may too, but so may a history's."""
    heading = _DIAGNOSIS.search(text, start)
    limit = heading.start() if heading else len(text)
    for opening in re.compile(r"\n" if heading else r"\n|\. ").finditer(text, start, limit):
        reading = reading_of(text[opening.end() : limit][:_LONGEST_HEADER].partition("\n")[0], vocabulary)
        if reading.organ and reading.procedure and not (heading and reading.findings):
            return opening.end()
    return heading.start() if heading else None


def _names_a_finding(text: str, vocabulary: Vocabulary) -> bool:
    return any(piece.meaning("term", "values") for piece in scan(text, vocabulary)) or bool(clue_in(text, vocabulary))


def _is_medical(text: str, vocabulary: Vocabulary) -> bool:
    # Colin is not a misspelt colon.
    pieces = (piece for piece in scan(text, vocabulary) if not piece.words[0].mended)
    return _names_a_finding(text, vocabulary) or any(p.meaning("organ", "procedure", "before", "after") for p in pieces)
