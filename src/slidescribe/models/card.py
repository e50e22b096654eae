"""The model card: what a model was trained on, how it did on held-out cases, and its limits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import Dataset, Example
from slidescribe.models.registry import TrainSettings
from slidescribe.models.uncertainty.calibration import FEWEST_CASES, Calibration
from slidescribe.models.uncertainty.intervals import INTERVAL_COVERAGE
from slidescribe.reports.report import Report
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
                "with no organ given. Exact: every field of the best guess is right. Diagnosis: its findings are."
            )
            yield _results_table("Organ", [self.overall, *self.by_organ])
        if self.by_site:
            yield _results_table("Site", self.by_site)
        yield "## Limits\n\n" + "\n".join(f"- {limit}" for limit in self._limits())

    def _limits(self) -> Iterator[str]:
        yield self.caveat or "Confidence was calibrated on held-out hospitals. Check it on yours all the same."
        yield from self.quantities
        yield "It writes only the findings above. Another disease in a familiar organ may be drafted as one of them."
        if rare := sum(n < _RARE_DIAGNOSIS_CASES for findings in self.diagnoses.values() for n in findings.values()):
            yield f"{rare} of those findings have under {_RARE_DIAGNOSIS_CASES} cases, and will often be missed."
        yield HOLDS_NO_CASE


def make_card(data: Dataset, held_out: Sequence[HeldOut], calibration: Calibration, settings: TrainSettings) -> Card:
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
    return Card(
        recipe=settings.recipe,
        seed=settings.seed,
        features=f"{kind.width} features a tile from {kind.provenance.encoder or 'an unnamed encoder'}",
        cases=len(cases),
        patients=len({case.patient for case in cases}),
        sites=len(sites),
        left_out=len(data.left_out),
        diagnoses={organ: dict(diagnoses[organ].most_common()) for organ in sorted(diagnoses)},
        overall=_results("All", held_out),
        by_organ=[_results(organ, group) for organ, group in by_organ.items() if group],
        by_site=[_results(site, group) for site, group in by_site.items() if group and site_names],
        quantities=list(_quantities(calibration, data)),
        caveat=_caveat(calibration, sorted(diagnoses)),
    )


def _results(group: str, held_out: Sequence[HeldOut]) -> HeldOutCounts:
    def terms(report: Report | None) -> list[str]:
        return sorted(finding.term for finding in report.findings) if report else []

    confident = [(example, draft) for example, draft in held_out if draft.status is Status.CONFIDENT]
    return HeldOutCounts(
        group=group,
        cases=len(held_out),
        exact=sum(draft.fields == example.report for example, draft in held_out),
        diagnosis=sum(terms(draft.fields) == terms(example.report) for example, draft in held_out),
        confident=len(confident),
        confident_exact=sum(draft.fields == example.report for example, draft in confident),
        out_of_scope=sum(draft.status is Status.OUT_OF_SCOPE for _, draft in held_out),
    )


def _quantities(calibration: Calibration, data: Dataset) -> Iterator[str]:
    for name, scale in calibration.scales.items():
        if scale.usual_values:
            yield (
                f"The {data.vocabulary.attribute(name).label} is read from the {scale.measure}. Its "
                f"{INTERVAL_COVERAGE:.0%} interval is ±{scale.margin:g}, and it was exact in {scale.exact_rate:.0%}."
            )


def _caveat(calibration: Calibration, organs: Sequence[str]) -> str | None:
    if calibration.cases < FEWEST_CASES:
        return calibration.why_never_confident
    unverified = _unverified(calibration, organs)
    if calibration.threshold is None:
        return f"{calibration.why_never_confident} {unverified or ''}".strip()
    return unverified


def _unverified(calibration: Calibration, organs: Sequence[str]) -> str | None:
    if not calibration.verified_organs:
        return "This model was calibrated on held-out patients: its confidence is unverified at other hospitals."
    if unverified := [organ for organ in organs if organ not in calibration.verified_organs]:
        return f"This model's confidence is unverified at other hospitals for: {', '.join(unverified)}."
    return None


def _results_table(heading: str, groups: Sequence[HeldOutCounts]) -> str:
    def share(part: int, whole: int) -> str:
        return f"{part / whole:.2f}" if whole else ""

    rows = [
        (
            results.group,
            results.cases,
            *(share(n, results.cases) for n in (results.exact, results.diagnosis, results.out_of_scope)),
            share(results.confident, results.cases),
            share(results.confident_exact, results.confident),
        )
        for results in groups
    ]
    return _table((heading, "Cases", "Exact", "Diagnosis", "Out of scope", "Confident", "Exact if confident"), rows)


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return re.sub(r"([\\|<>\[\]*_`])", r"\\\1", str(value))

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in (headings, ["---"] * len(headings), *rows))
