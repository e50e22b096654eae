"""The model card: what a model was trained on, how it did on held-out cases, and its limits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pydantic import BaseModel

from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import Dataset, Example
from slidescribe.models.registry import TrainSettings
from slidescribe.models.uncertainty.calibration import FEWEST_CASES, Calibration
from slidescribe.models.uncertainty.decision import statements_of
from slidescribe.models.uncertainty.ensemble import Setting
from slidescribe.models.uncertainty.intervals import INTERVAL_COVERAGE
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft, Status

_FEWEST_CASES_OF_A_SITE = 10
_RARE_DIAGNOSIS_CASES = 10
_NO_ORGAN = "No organ named"

HOLDS_NO_CASE = "Its folder holds no case's features or label. Those lie in the private folder beside it."

_HUB_METADATA = """---
library_name: slidescribe
pipeline_tag: image-to-text
language: [en]
tags: [pathology, whole-slide-imaging, report-generation, not-for-diagnosis]
---
"""

HeldOut = tuple[Example, Draft]


class HeldOutCounts(BaseModel, frozen=True):
    """Counts of held-out cases."""

    group: str
    cases: int
    exact: int
    diagnosis: int
    confident: int
    confident_exact: int
    out_of_scope: int
    cancers: int | None = None
    """None in format 1."""
    cancers_found: int = 0
    others_cleared: int = 0
    """The cases without cancer whose best guess has none."""

    def shares(self) -> dict[str, float | None]:
        """By heading. None where there is no case to count."""
        cancers = self.cancers or 0
        counts = {
            "Exact": (self.exact, self.cases),
            "Diagnosis": (self.diagnosis, self.cases),
            "Cancer: sensitivity": (self.cancers_found, cancers),
            "Cancer: specificity": (self.others_cleared, 0 if self.cancers is None else self.cases - cancers),
            "Out of scope": (self.out_of_scope, self.cases),
            "Confident": (self.confident, self.cases),
            "Exact if confident": (self.confident_exact, self.confident),
        }
        return {heading: part / whole if whole else None for heading, (part, whole) in counts.items()}

    @property
    def right_on_cancer(self) -> int:
        return self.cancers_found + self.others_cleared


class LocalResults(BaseModel, frozen=True):
    """An adapted model on held-out patients of its laboratory, beside the shared model."""

    patients: int
    before: HeldOutCounts
    after: HeldOutCounts
    is_adjusted: bool
    """False where it was only recalibrated."""
    caveat: str | None

    @property
    def gain(self) -> int:
        """In cases: the least of those on "cancer or not", on the diagnosis, and on both with the whole report."""
        cancer, diagnosis = (
            self.after.right_on_cancer - self.before.right_on_cancer,
            self.after.diagnosis - self.before.diagnosis,
        )
        return min(cancer, diagnosis, cancer + diagnosis + self.after.exact - self.before.exact)

    @property
    def is_worse(self) -> bool:
        return self.gain < 0

    @property
    def verdict(self) -> str:
        if self.is_worse:
            return "The adapted model did worse on held-out patients. Keep the shared one, or adapt with more cases."
        done = "The model was adjusted and recalibrated."
        if not self.is_adjusted:
            done = "Adjusting the model made it worse on held-out patients, so it was only recalibrated."
        is_less_exact = self.after.exact < self.before.exact
        return f"{done} Its diagnoses are better, but fewer whole reports are right." if is_less_exact else done

    def comparison(self) -> list[tuple[str, float | None, float | None]]:
        before, after = (
            {"Cancer or not": counts.right_on_cancer / counts.cases, **counts.shares()}
            for counts in (self.before, self.after)
        )
        return [(heading, share, after[heading]) for heading, share in before.items()]


class Card(BaseModel, frozen=True):
    recipe: str
    seed: int
    features: str
    cases: int
    patients: int
    sites: int
    left_out: int
    diagnoses: dict[str, dict[str, int]]
    """Training cases by organ and finding."""
    overall: HeldOutCounts
    by_organ: list[HeldOutCounts]
    by_site: list[HeldOutCounts]
    """Sites are numbered, largest first: a model is shared, and a hospital's name narrows down its patients."""
    quantities: list[str]
    caveat: str | None
    """What anyone who reads this model's confidence must know."""
    local: LocalResults | None = None

    @property
    def caveats(self) -> list[str]:
        """Those to repeat at each use. An adapted model is meant for its own laboratory."""
        worse = self.local and self.local.is_worse and self.local.verdict
        return [caveat for caveat in (worse, (self.local or self).caveat) if caveat]

    def for_the_hub(self) -> str:
        """As a model's README, under the metadata that the Hugging Face hub reads."""
        return (
            f"{_HUB_METADATA}\n{self.markdown()}\n## Use\n\n```\nslidescribe report slides/ -m OWNER/NAME -o run\n```\n"
        )

    def markdown(self) -> str:
        return "\n\n".join(self._paragraphs()) + "\n"

    def _paragraphs(self) -> Iterator[str]:
        yield "# Model card\n\nA Slidescribe model. It drafts reports for research, not for diagnosis."
        yield (
            f"## Data\n\nRecipe `{self.recipe}`, seed {self.seed}, on {self.features}. {self.cases} cases of "
            f"{self.patients} patients, from {self.sites or 'no'} named sites. {self.left_out} more were left out."
        )
        rows = [(organ, *finding) for organ, findings in self.diagnoses.items() for finding in findings.items()]
        yield _table(("Organ", "Finding", "Cases"), rows)
        if self.overall.cases:
            yield (
                "## Results on held-out cases\n\nEach case was drafted by the one member that never saw its patient, "
                "with no organ given. Exact: every field of the best guess is right. Diagnosis: its findings are. "
                "Sensitivity and specificity count best guesses, those of withheld drafts too."
            )
            yield _results_table("Organ", [self.overall, *self.by_organ])
        if self.by_site:
            yield _results_table("Site", self.by_site)
        if local := self.local:
            yield (
                f"## Adaptation\n\nAdapted to another laboratory on {local.before.cases} cases of {local.patients} "
                f"patients, who were held out in turn for these figures. {local.verdict} {local.caveat or ''}".strip()
            )
            yield _table(("", "Before", "After"), [(name, *map(_figure, pair)) for name, *pair in local.comparison()])
        yield "## Limits\n\n" + "\n".join(f"- {limit}" for limit in self._limits())

    def _limits(self) -> Iterator[str]:
        yield self.caveat or "Confidence was calibrated on held-out hospitals. Check it on yours all the same."
        yield from self.quantities
        yield "It writes only the findings above. Another disease in a familiar organ may be drafted as one of them."
        if rare := sum(n < _RARE_DIAGNOSIS_CASES for findings in self.diagnoses.values() for n in findings.values()):
            yield f"{rare} of those findings have under {_RARE_DIAGNOSIS_CASES} cases, and will often be missed."
        yield HOLDS_NO_CASE


def make_card(
    data: Dataset,
    held_out: Sequence[HeldOut],
    calibration: Calibration,
    by_setting: Mapping[Setting, Calibration],
    settings: TrainSettings,
) -> Card:
    cases, kind = [example.bags.case for example in data.examples], data.kinds[MAIN]
    diagnoses: dict[str, Counter[str]] = defaultdict(Counter)
    for example in data.examples:
        diagnoses[example.report.organ or _NO_ORGAN].update(finding.term for finding in example.report.findings)
    sites = Counter(case.site for case in cases if case.site)
    large = (site for site, count in sites.most_common() if count >= _FEWEST_CASES_OF_A_SITE)
    site_names: dict[str | None, str] = {site: f"Site {number}" for number, site in enumerate(large, 1)}
    by_organ: dict[str, list[HeldOut]] = {organ: [] for organ in sorted(diagnoses)}
    by_site: dict[str, list[HeldOut]] = {name: [] for name in (*site_names.values(), "Other sites")}
    for example, draft in held_out:
        by_organ[example.report.organ or _NO_ORGAN].append((example, draft))
        by_site[site_names.get(example.bags.case.site, "Other sites")].append((example, draft))

    def results(group: str, drafted: Sequence[HeldOut]) -> HeldOutCounts:
        return held_out_counts(group, [(example.report, draft) for example, draft in drafted], data.vocabulary)

    return Card(
        recipe=settings.recipe,
        seed=settings.seed,
        features=f"{kind.width} features a tile from {kind.provenance.encoder or 'an unnamed encoder'}",
        cases=len(cases),
        patients=len({case.patient for case in cases}),
        sites=len(sites),
        left_out=len(data.left_out),
        diagnoses={organ: dict(diagnoses[organ].most_common()) for organ in sorted(diagnoses)},
        overall=results("All", held_out),
        by_organ=[results(organ, group) for organ, group in by_organ.items() if group],
        by_site=[results(site, group) for site, group in by_site.items() if group and site_names],
        quantities=list(_quantities(calibration, data)),
        caveat=_caveat(calibration, by_setting, sorted(diagnoses)),
    )


def held_out_counts(group: str, drafted: Sequence[tuple[Report, Draft]], vocabulary: Vocabulary) -> HeldOutCounts:
    """From each case's label and draft."""
    pairs = [
        (statements_of(label, vocabulary), statements_of(d.fields, vocabulary)) for label, d in drafted if d.fields
    ]
    confident = [draft.fields == label for label, draft in drafted if draft.status is Status.CONFIDENT]
    return HeldOutCounts(
        group=group,
        cases=len(drafted),
        exact=sum(draft.fields == label for label, draft in drafted),
        diagnosis=sum(truth.terms == guess.terms for truth, guess in pairs),
        confident=len(confident),
        confident_exact=sum(confident),
        out_of_scope=sum(draft.status is Status.OUT_OF_SCOPE for _, draft in drafted),
        cancers=sum(truth.is_cancer for truth, _ in pairs),
        cancers_found=sum(truth.is_cancer and guess.is_cancer for truth, guess in pairs),
        others_cleared=sum(not (truth.is_cancer or guess.is_cancer) for truth, guess in pairs),
    )


def _quantities(calibration: Calibration, data: Dataset) -> Iterator[str]:
    for name, scale in calibration.scales.items():
        if scale.usual_values:
            yield (
                f"The {data.vocabulary.attribute(name).label} is read from the {scale.measure}. Its "
                f"{INTERVAL_COVERAGE:.0%} interval is ±{scale.usual_margin:g}, and it was exact in "
                f"{scale.exact_rate:.0%} of held-out cases."
            )


def _caveat(calibration: Calibration, by_setting: Mapping[Setting, Calibration], organs: Sequence[str]) -> str | None:
    if calibration.cases < FEWEST_CASES:
        return calibration.why_never_confident
    unverified = _unverified(calibration, organs)
    if calibration.threshold is None:
        why = calibration.why_never_confident
        if easier := [f'"{setting}"' for setting, one in by_setting.items() if one.threshold]:
            why = f"{why.removesuffix('.')}, except in these settings: {', '.join(easier)}."
        return f"{why} {unverified or ''}".strip()
    return unverified


def _unverified(calibration: Calibration, organs: Sequence[str]) -> str | None:
    if not calibration.verified_organs:
        return "This model was calibrated on held-out patients: its confidence is unverified at other hospitals."
    if unverified := [organ for organ in organs if organ not in calibration.verified_organs]:
        return f"This model's confidence is unverified at other hospitals for: {', '.join(unverified)}."
    return None


def _results_table(heading: str, groups: Sequence[HeldOutCounts]) -> str:
    rows = [(results.group, results.cases, *map(_figure, results.shares().values())) for results in groups]
    return _table((heading, "Cases", *groups[0].shares()), rows)


def _figure(share: float | None) -> str:
    return "" if share is None else f"{share:.2f}"


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return re.sub(r"([\\|<>\[\]*_`])", r"\\\1", str(value))

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in (headings, ["---"] * len(headings), *rows))
