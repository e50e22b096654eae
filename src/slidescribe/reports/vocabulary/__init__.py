"""What the words of a report mean: organs, procedures, terms with their hierarchy, attributes and rules."""

import json
import re
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from typing import Literal

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.reports.vocabulary import loading
from slidescribe.reports.vocabulary.lexicon import AMBIGUOUS, Lexicon
from slidescribe.reports.vocabulary.schema import (
    Assertion,
    Attribute,
    Kind,
    Qualifier,
    SectionKind,
    Severity,
    Stance,
    Term,
    Trigger,
    VocabularyRows,
)
from slidescribe.reports.words import NUMBER

__all__ = [
    "Assertion",
    "Attribute",
    "Kind",
    "SectionKind",
    "Severity",
    "Stance",
    "Term",
    "Vocabulary",
    "load_vocabulary",
]

# The qualifiers that the code itself writes. Their other wordings are in data/grammar/assertion.toml.
NO_EVIDENCE_OF = "no evidence of"
FAVOR = "favor"
POSSIBLE = "possible"
ARISING_FROM = "arising from"

_ASKED_FOR_EACH_MENTION = ("term", "ancestors", "is_a", "are_related", "is_metastasis", "organs_of", "attribute")
"""The methods whose answers each vocabulary keeps."""


class Vocabulary:
    """The terms, organs, attributes and grammar that reports are read with. Immutable, so results can be cached."""

    def __init__(self, rows: VocabularyRows) -> None:
        self.rows = rows
        self.organs = {organ.name: organ for organ in rows.organ}
        self.terms = {term.name: term for term in rows.term}
        self.attributes = {attribute.name: attribute for attribute in rows.attribute}
        self.qualifiers = {qualifier.name: qualifier for qualifier in rows.qualifier}
        self.procedures = {procedure.name: procedure for procedure in rows.procedure}
        self.modifiers = {modifier.name: modifier for modifier in rows.modifier}
        self.modifier_keys = tuple(name.replace(" ", "").replace("-", "") for name in self.modifiers)
        self.triggers = {trigger.name: trigger for trigger in _triggers(rows)}
        self.part_words = frozenset(
            {*rows.words["part"], *(f"{word}s" for word in rows.words["part"]), "\N{NUMERO SIGN}"}
        )
        self.abbreviations, self.dangling = frozenset(rows.words["abbreviation"]), frozenset(rows.words["dangling"])
        self.clinical = frozenset(rows.words["clinical"])
        self.vague = re.compile(f"(?:{'|'.join(map(re.escape, (*rows.words['vague'], NUMBER)))})+")
        """Matches the key of a value that does not say what it is of: "grade 2"."""
        self.refinements = [attribute for attribute in rows.attribute if attribute.refines]
        self._negations = {term.negates: term.name for term in rows.term if term.negates}
        for name in _ASKED_FOR_EACH_MENTION:
            setattr(self, name, cache(getattr(self, name)))

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[VocabularyRows]]:
        return Vocabulary, (self.rows,)

    def to_json(self) -> str:
        tables = self.rows.model_dump(mode="json", exclude_unset=True, by_alias=True)
        return json.dumps({"version": self.rows.version, **tables})

    @classmethod
    def from_json(cls, text: str) -> "Vocabulary":
        try:
            tables = json.loads(text)
        except ValueError as error:
            raise SlidescribeError(f"The stored vocabulary is damaged ({error}). Restore it from a copy.") from error
        return cls(loading.checked_rows(loading.upgraded(tables), "The stored vocabulary"))

    def changed(self, **fields: object) -> "Vocabulary":
        """Give a copy with other `templates` or another `style`. It reads alike, so it shares the lexicon."""
        copy = Vocabulary(self.rows.model_copy(update=fields))
        copy.lexicon = self.lexicon
        return copy

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.rows)

    def organ_named(self, text: str) -> str | None:
        return self.lexicon.look_up(text).organ

    def procedure_named(self, text: str) -> str | None:
        return self.lexicon.look_up(text).procedure

    def attribute(self, name: str) -> Attribute:
        return self.attributes[name]

    def term(self, name: str, organ: str | None = None) -> Term:
        """Give a term as it is meant in `organ`. A name from outside the vocabulary has an UNKNOWN severity."""
        if name in self.terms:
            return self._in_organ(self.terms[name], organ)
        if qualifier := self.qualifier_of(name):
            return self._qualify(qualifier, self.term(name.removeprefix(f"{qualifier.name} "), organ), organ)
        if name.lower() in self.terms:
            return self.term(name.lower(), organ)
        known = self.lexicon.look_up(name).term
        return self.term(known.name, organ) if known else Term.model_construct(name=name)

    def ancestors(self, name: str, organ: str | None = None) -> tuple[str, ...]:
        """List the broader terms, nearest first."""
        parent = self.term(name, organ).parent
        return (parent, *self.ancestors(parent, organ)) if parent else ()

    def is_a(self, name: str, broader: str, organ: str | None = None) -> bool:
        # "Metastatic carcinoma" has one parent, "carcinoma", and is a metastasis too.
        is_spread = self.is_bare_metastasis(broader) and self.is_metastasis(name)
        return name == broader or broader in self.ancestors(name, organ) or is_spread

    def are_related(self, first: str, second: str, organ: str | None = None) -> bool:
        return self.is_a(first, second, organ) or self.is_a(second, first, organ)

    def is_metastasis(self, name: str) -> bool:
        return any(one.startswith("metasta") for one in (name, *self.ancestors(name)))

    def is_bare_metastasis(self, name: str) -> bool:
        """Whether a term says that a cancer has spread and not which, as a form's label does."""
        return self.is_metastasis(name) and " " not in name

    def organs_of(self, name: str | None) -> tuple[str, ...]:
        """List where a term arises, the commonest place first. Empty if it can be anywhere."""
        lineage = (name, *self.ancestors(name)) if name and not self.is_metastasis(name) else ()
        return next((organs for one in lineage if (organs := self.term(one).organs)), ())

    def qualified(self, qualifier: str, name: str) -> str:
        """Name the negation of a term, or a hedge on it."""
        if qualifier == NO_EVIDENCE_OF and name in self._negations:
            return self._negations[name]
        return f"{qualifier} {name}"

    def qualifier_of(self, name: str) -> Qualifier | None:
        if name in self.terms:
            return None
        return next((qualifier for qualifier in self.rows.qualifier if name.startswith(f"{qualifier.name} ")), None)

    def _in_organ(self, row: Term, organ: str | None) -> Term:
        if organ in row.in_organ:
            row = row.model_copy(update=dict(filter(_is_given, row.in_organ[organ])))
        lineage = {row.name, row.parent, *self.ancestors(row.parent, organ)} if row.parent else {row.name}
        update: dict[str, object] = {"attributes": tuple(self._attributes_of(lineage, organ))}
        if row.parent and "severity" not in row.model_fields_set:
            update["severity"] = self.term(row.parent, organ).severity
        if row.negates or row.rules_out:
            update |= {"stance": Stance.ABSENT, "about": row.negates}
        return row.model_copy(update=update)

    def _attributes_of(self, lineage: set[str | None] | set[str], organ: str | None) -> Iterator[str]:
        for attribute in self.rows.attribute:
            in_use = organ is None or not attribute.organs or organ in attribute.organs
            if in_use and not lineage.isdisjoint(attribute.of):
                yield attribute.name

    def _qualify(self, qualifier: Qualifier, about: Term, organ: str | None) -> Term:
        name = f"{qualifier.name} {about.name}"
        if qualifier.stance is not Stance.ABSENT:
            update = {"name": name, "stance": qualifier.stance, "about": about.name, "code": None, "rules_out": ()}
            # Suspecting a term is related to stating it, but is not a kind of it: the two share a parent.
            return about.model_copy(update=update | {"placeholder": False})
        broader_negations = (
            self._negations.get(broader) for broader in (about.name, *self.ancestors(about.name, organ))
        )
        return Term(
            name=name,
            parent=next(filter(None, broader_negations), None),
            severity=Severity.NON_NEOPLASTIC,
            role=about.role,
            rules_out=(about.name,),
            stance=Stance.ABSENT,
            about=about.name,
        )


def _triggers(rows: VocabularyRows) -> Iterator[Trigger]:
    assertions = {Stance.PRESENT: Assertion.PRESENT, Stance.ABSENT: Assertion.ABSENT, Stance.HEDGED: Assertion.POSSIBLE}
    for qualifier in rows.qualifier:
        scope: Literal["phrase", "list"] = "phrase" if qualifier.stance is Stance.PRESENT else "list"
        yield Trigger(name=qualifier.name, assertion=assertions[qualifier.stance], scope=scope)
    yield Trigger(name=AMBIGUOUS, assertion=Assertion.UNCLEAR, scope="clause")
    yield from rows.trigger


def _is_given(field: tuple[str, object]) -> bool:
    return field[1] not in (None, ())


def load_vocabulary(extra: Vocabulary | PathLike | None = None) -> Vocabulary:
    """Load the built-in vocabulary, with the rows of a user's TOML file added to it. A Vocabulary is given back."""
    if extra is None or isinstance(extra, Vocabulary):
        return extra or _built_in()
    return _extended(json.dumps(loading.read_tables(extra), default=str), str(extra))


@lru_cache(maxsize=4)
def _extended(tables: str, extra: str) -> Vocabulary:
    """Cached by the file's content, since a notebook may name one file for each of many reports."""
    vocabulary = Vocabulary(loading.checked_rows(loading.with_users_rows(json.loads(tables), extra), extra))
    for key, *names in vocabulary.lexicon.clashes():
        # A user's wording wins over the general vocabulary's, which grows from release to release.
        is_all_theirs = set(names) <= set(vocabulary.rows.preferred)
        if is_all_theirs or key in Lexicon(VocabularyRows.model_validate(loading.core_tables())).keys:
            raise SlidescribeError(
                f"{extra}: {names[1]!r} and {names[0]!r} share a wording. "
                f"Remove it, or give your row the name {names[0]!r} to change that one."
            )
    return vocabulary


@cache
def _built_in() -> Vocabulary:
    return Vocabulary(loading.checked_rows(loading.built_in_tables(), "The built-in vocabulary"))
