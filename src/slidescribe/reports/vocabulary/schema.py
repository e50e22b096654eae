"""The schema of a vocabulary file. docs/reports.md describes each field for those who write one."""

from collections.abc import Mapping
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, JsonValue, PlainSerializer

Phrases = tuple[str, ...]
Name = Annotated[str, Field(pattern=r"\w")]


class Severity(IntEnum):
    NON_NEOPLASTIC = 0
    BENIGN = 1
    UNKNOWN = 2
    """Wording from outside the vocabulary with no severity cue. It ranks above benign, so as never to pass for it."""
    PREMALIGNANT = 3
    IN_SITU = 4
    MALIGNANT = 5

    @cached_property
    def label(self) -> str:
        return self.name.lower().replace("non_", "non-").replace("_", " ")


def _severity_named(label: object) -> Severity:
    for severity in Severity:
        if label is severity or str(label).lower() in (severity.label, severity.name.lower()):
            return severity
    raise ValueError(f"use one of {', '.join(severity.label for severity in Severity)}")


WrittenSeverity = Annotated[
    Severity, BeforeValidator(_severity_named), PlainSerializer(lambda severity: severity.label)
]


class Kind(StrEnum):
    ORDINAL = "ordinal"
    NOMINAL = "nominal"
    SET = "set"
    QUANTITY = "quantity"


class Stance(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    HEDGED = "hedged"


class Row(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """One entry of a file. A misspelt field is refused, so that a user's file never half applies."""


class Organ(Row, frozen=True):
    name: Name
    synonyms: Phrases = ()
    code: str | None = None
    """ICD-O-3 topography."""
    part_of: str | None = None
    contains: Phrases = ()
    """The organs that this name leaves open, as "uterus" does the cervix and the endometrium."""
    subsites: Phrases = ()
    """Places in it. One that no other organ has, such as "sigmoid", names the organ too."""


class Procedure(Row, frozen=True):
    name: Name
    synonyms: Phrases = ()
    organ: str | None = None
    """The organ that it implies: the kidney, for a nephrectomy."""
    resection: bool = False
    """It yields many blocks, of which a slide shows only one."""
    same_as: str | None = None
    """Another name of the same procedure. Labels from prose take the one that their cohort uses most."""


class OrganMeaning(Row, frozen=True):
    """What differs about a term in one organ."""

    parent: str | None = None
    severity: WrittenSeverity | None = None
    code: str | None = None
    write: Phrases = ()
    usual: str | None = None
    generic: bool | None = None


class Term(Row, frozen=True):
    name: Name
    synonyms: Phrases = ()
    parent: str | None = None
    severity: WrittenSeverity = Severity.UNKNOWN
    """The parent's, where a row gives none."""
    code: str | None = None
    """ICD-O-3 morphology."""
    role: Literal["diagnosis", "feature", "remark"] = "diagnosis"
    """A feature ("with erosion") or a remark (", margins clear") belongs to the diagnosis before it."""
    write: Phrases = ()
    """Wordings other than the name. The first whose values are all at hand is used."""
    link: str = " with "
    """What stands between this term and its features."""
    negates: str | None = None
    rules_out: Phrases = ()
    in_organ: dict[str, OrganMeaning] = {}
    organs: Phrases = ()
    """Where it arises, the commonest first. None: where its parent does, or anywhere."""
    generic: bool = False
    """It names a family, so an unknown word before it may make another diagnosis: "sebaceous carcinoma"."""
    unspecific: bool = False
    """It adds nothing to a tumor that is named beside it: "polyp", "tumor", "normal"."""
    placeholder: bool = False
    """It refers to a growth without diagnosing it, as "the tumor" does. Alone, it gives no label."""
    descriptive: bool = False
    """Many diagnoses show it, as they do "chronic inflammation". It gives way to one that is concluded from it."""
    usual: str | None = None
    """The narrower term that is implied, which labels take in its place."""
    scored_as: str | None = None
    """The term that other laboratories write for the same tissue, which scoring takes in its place."""

    # Vocabulary.term fills in the rest.
    attributes: Phrases = ()
    stance: Stance = Stance.PRESENT
    about: str | None = None
    """The term that this one negates or hedges."""

    @property
    def is_specific(self) -> bool:
        """Whether it is a diagnosis in its own right, and no family or description."""
        return self.role == "diagnosis" and not (self.generic or self.unspecific or self.descriptive)


class Attribute(Row, frozen=True):
    name: Annotated[str, Field(pattern=r"^\w+$")]
    title: str = ""
    kind: Kind
    of: Phrases = ()
    """The terms that have it, and so all narrower ones. None: it describes the whole specimen."""
    organs: Phrases = ()
    """Where it is used. None: anywhere."""
    refines: str | None = None
    """The general attribute, worded alike, whose place it takes in its organs."""
    typical_of: Phrases = ()
    """The terms beside which it takes that place even in a report with no organ."""
    values: tuple[int | str, ...] = ()
    range: tuple[int, int] = (0, 100)
    unit: str = ""
    share_of: Literal["specimen", "tumor"] | None = None
    derived_from: Phrases = ()
    table: dict[str, int] = {}
    """The derived value by its inputs ("3+4") or their sum ("8"). With no table it is the sum."""
    implied: bool = False
    """Written only where it does not follow from the other values."""
    beside_term: bool = False
    """Its values are common words ("mild"), so they are read only next to the term that has it."""
    extent: bool = False
    """It says how far a tumor reaches, which one slide of a resection need not show."""
    read: Phrases = ()
    write: Phrases = ()
    written: dict[str, str] = {}
    synonyms: dict[str, Phrases] = {}
    negated: str | None = None
    """The value that a negation of this attribute means."""
    asserts: dict[str, str] = {}
    """The term that a value amounts to, so that denying the term contradicts the value."""
    implies: str | None = None
    """The one diagnosis that is graded so, which is read where a specimen has the grade and names none."""

    @property
    def label(self) -> str:
        return self.title or self.name.replace("_", " ")

    @property
    def labelled_wording(self) -> str:
        return f", {self.label} {{}}"

    @property
    def is_note(self) -> bool:
        return not self.of

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(value, int) for value in self.values)

    def derived(self, values: Mapping[str, object]) -> int | None:
        """Give the value that follows from those of other attributes, if they suffice."""
        inputs = [value for name in self.derived_from if isinstance(value := values.get(name), int)]
        if len(inputs) < len(self.derived_from):
            return None
        if not self.table:
            return sum(inputs)
        return self.table.get("+".join(map(str, inputs)), self.table.get(str(sum(inputs))))

    def admits(self, value: object) -> bool:
        if self.kind is Kind.QUANTITY:
            return isinstance(value, int | float) and self.range[0] <= value <= self.range[1]
        return all(item in self.values for item in (value if isinstance(value, tuple) else (value,)))


class Rule(Row, frozen=True):
    """A finding of `term` with the values of `when` must keep `attribute` within `range`, or away from `never`."""

    name: Name
    attribute: str
    term: str | None = None
    when: dict[str, int | str] = {}
    range: tuple[int, int] | None = None
    never: tuple[int | str, ...] = ()


class Qualifier(Row, frozen=True):
    """Words that turn a term into another: "suspicious for" and "adenocarcinoma" make one name."""

    name: Name
    stance: Stance
    before: Phrases = ()
    after: Phrases = ()


class SeverityCue(Row, frozen=True):
    """Word endings that tell how grave a term from outside the vocabulary is."""

    name: Name
    endings: Phrases
    severity: WrittenSeverity
    parent: str | None = None
    descriptive: bool = False
    """As for a term."""


class Assertion(StrEnum):
    """What a text says of a concept that it mentions."""

    PRESENT = "present"
    ABSENT = "absent"
    POSSIBLE = "possible"
    HISTORICAL = "historical"
    MIMIC = "mimic"
    HYPOTHETICAL = "hypothetical"
    UNCLEAR = "unclear"


class Trigger(Row, frozen=True):
    """Words that give an assertion to the concepts in their scope. Each qualifier is one too."""

    name: Name
    assertion: Assertion
    scope: Literal["word", "phrase", "clause", "list", "sentence"] = "list"
    before: Phrases = ()
    after: Phrases = ()
    until: Phrases = ()
    """Words that end its scope."""
    stands_alone: bool = False
    """It needs no object, so with none it leaves the term before it as it is: "carcinoma, see previous report"."""


class Modifier(Row, frozen=True):
    """Words that decide how grave a term is, wherever in its sentence they stand: "in situ", "malignant"."""

    name: Name
    synonyms: Phrases = ()
    severity: WrittenSeverity
    both: tuple[str, str] | None = None
    """The two modifiers that it stands for, each of which makes a finding: "invasive and in situ"."""


class DetailKind(Row, frozen=True):
    """Something that a report says and H&E tiles cannot show."""

    name: Name
    phrases: Phrases = ()
    topics: Phrases = ()
    """Phrases that make their clause a statement about this, and not about the specimen: "margins"."""


SectionKind = Literal[
    "amendment", "diagnosis", "synoptic", "untitled", "microscopy", "addendum", "specimen",
    "comment", "frozen", "gross", "history", "superseded", "stains", "signature", "identifiers",
]  # fmt: skip


class SectionRow(Row, frozen=True):
    name: SectionKind
    headings: Phrases = ()
    fields: Phrases = ()
    """Headings of what stands on the rest of their line only."""
    openings: Phrases = ()
    """Words that start such a section with no colon: "Received in formalin"."""
    entries: Phrases = ()
    """Labels that show such a section to have begun where its heading is missing: "Histologic type:"."""


class Inference(Row, frozen=True):
    """A finding of `term` is one of `becomes` if it has any of these features or attributes."""

    name: Name
    term: str
    becomes: str
    features: Phrases = ()
    attributes: Phrases = ()


WordClass = Literal[
    "with", "and", "or", "but", "filler", "affirming", "site", "descriptor", "preposition", "verb", "vague", "part",
    "lesion", "insisting", "terminator", "unsettling", "stretching", "dangling", "abbreviation", "real", "prefix",
    "suffix", "stating", "adverb", "revising", "upholding", "foreign", "degree", "referring", "anchor",
    "confirming", "invading", "layer", "deep", "concluding", "clinical", "alarming", "incidental",
    "summing",
]  # fmt: skip


class VocabularyRows(Row, frozen=True):
    """One vocabulary file, or several merged."""

    version: int = 1
    organ: tuple[Organ, ...] = ()
    procedure: tuple[Procedure, ...] = ()
    term: tuple[Term, ...] = ()
    attribute: tuple[Attribute, ...] = ()
    rule: tuple[Rule, ...] = ()
    qualifier: tuple[Qualifier, ...] = ()
    trigger: tuple[Trigger, ...] = ()
    modifier: tuple[Modifier, ...] = ()
    detail: tuple[DetailKind, ...] = ()
    section: tuple[SectionRow, ...] = ()
    inference: tuple[Inference, ...] = ()
    cue: tuple[SeverityCue, ...] = Field((), alias="clue")
    words: dict[WordClass, Phrases] = {}
    spellings: dict[str, str] = {}
    preferred: Phrases = ()
    """The names of a user's own rows, which come first where a wording has several meanings."""
    templates: dict[str, str] = Field({}, alias="habits")
    """Templates learned from training reports. See templates.py."""
    style: str | dict[str, JsonValue] | None = None
    """The style of the drafts: a shipped one's name, or in a run the content of a user's file. See styles/."""
