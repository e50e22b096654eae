"""What the default model writes, on drawn features whose right answer is known."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from slidescribe.features.case_bags import MAIN
from slidescribe.models.default.fitting import TORCH
from slidescribe.models.default.network import AttentionMil, ProportionRegressor
from slidescribe.models.drafting import draft_cases
from slidescribe.models.registry import TrainSettings
from slidescribe.models.training import train_model
from slidescribe.reports.parsing import parse
from slidescribe.reports.rules import contradictions
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Status

LUNG, BREAST, PROSTATE = "Lung, biopsy", "Breast, core-needle biopsy", "Prostate, biopsy"


@pytest.fixture(scope="module")
def drafted(trained):
    return lambda case: next(draft_cases(trained.model, [case]))


def terms(draft):
    return [finding.term for finding in draft.fields.findings]


def test_plain_cases_from_a_new_hospital_are_right_and_mostly_confident(lab, drafted):
    cases = [lab.case(LUNG, finding, site="Elsewhere") for finding in ("Small cell carcinoma", "No tumor present") * 5]
    drafts = [drafted(case)[0] for case in cases]
    assert [draft.best_guess for draft in drafts] == [bags.case.report for bags in cases]
    confident = [draft for draft in drafts if draft.status is Status.CONFIDENT]
    assert len(confident) >= 7
    assert all(draft.report == draft.best_guess and not draft.trained_on for draft in confident)


def test_findings_that_never_stood_together_are_both_reported_with_their_own_tiles(lab, drafted):
    results = [drafted(lab.case(BREAST, "Intraductal papilloma", "Microcalcification")) for _ in range(10)]
    found = [evidence for draft, evidence in results if terms(draft) == ["intraductal papilloma", "microcalcification"]]
    assert len(found) >= 8
    assert all(evidence.support["intraductal papilloma"].argmax() < 8 for evidence in found)
    assert all(evidence.support["microcalcification"].argmax() >= 16 for evidence in found)


def test_a_diagnosis_seen_once_is_offered_with_its_training_case(lab, drafted):
    drafts = [drafted(lab.case(LUNG, "Carcinoid tumor"))[0] for _ in range(20)]
    assert all("Carcinoid" in draft.similar_cases[0].report for draft in drafts)
    # With one training case like them, many are out of scope.
    in_scope = [draft for draft in drafts if draft.status is not Status.OUT_OF_SCOPE]
    assert in_scope
    assert all("carcinoid" in draft.report.lower() for draft in in_scope)


@pytest.mark.parametrize("tumor_tiles", [4, 10, 16])
def test_tumor_volume_is_measured_on_the_tiles(lab, drafted, tumor_tiles):
    miscounted = 0
    for _ in range(10):
        draft, evidence = drafted(lab.case(PROSTATE, lab.gleason, tumor_tiles=tumor_tiles))
        [volume] = draft.measurements
        assert volume.low <= volume.value == 5 * tumor_tiles <= volume.high
        assert f"grade group 1, tumor volume: {5 * tumor_tiles}%" in draft.best_guess
        miscounted += np.sum(evidence.counted["tumor_volume"] != (np.arange(20) < tumor_tiles))
    assert miscounted <= 2  # Of 200. The noise makes about one tile in a thousand look like the other kind.


@pytest.mark.parametrize("number_format", [torch.float32, torch.bfloat16])
def test_training_and_drafting_read_a_case_alike(lab, trained, number_format):
    member, tiles = trained.model.members[0], lab.case(PROSTATE, lab.gleason).bag().features[None]
    mean = torch.from_numpy(tiles.mean(axis=1))
    centred = (torch.from_numpy(tiles) - mean).to(number_format)
    for prefix, drafting, training, tolerance in (
        ("networks.0.", member.networks[MAIN], AttentionMil, 0.05),
        ("gauge.", member.proportions, partial(ProportionRegressor, quantities=member.proportions.quantities), 0.02),
    ):
        weights = {name.removeprefix(prefix): torch.from_numpy(array) for name, array in member.weights.items()}
        origins = (mean - weights["standardise.mean"]) / weights["standardise.spread"]
        np.testing.assert_allclose(training(weights, backend=TORCH)(centred, origins), drafting(tiles), atol=tolerance)


def test_drafting_does_not_load_pytorch(lab, trained, tmp_path):
    trained.model.save(tmp_path / "model")
    lab.case(PROSTATE, lab.gleason)
    script = "import sys, slidescribe; slidescribe.report(*sys.argv[1:], device='cpu'); print('torch' in sys.modules)"
    command = [sys.executable, "-c", script, lab.folder, tmp_path / "model", tmp_path / "run"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "False\n"


@pytest.mark.parametrize("tumor_tiles", [4, 16])
def test_the_heat_map_is_on_the_tumor_whether_that_is_the_exception_or_the_rule(lab, drafted, tumor_tiles):
    cases = [lab.case(PROSTATE, lab.gleason, tumor_tiles=tumor_tiles) for _ in range(20)]
    supports = [drafted(case)[1].support["acinar adenocarcinoma"] for case in cases]
    assert all(support.argmax() < tumor_tiles for support in supports)
    assert np.mean([support[:tumor_tiles] > support[tumor_tiles:].max() for support in supports]) >= 0.9


def test_heat_maps_are_on_one_scale_and_each_alternative_has_one(lab, drafted):
    (_, clear), (_, none) = (drafted(lab.case(PROSTATE, finding)) for finding in (lab.gleason, "No tumor present"))
    assert not clear.is_relative
    assert clear.support["acinar adenocarcinoma"][:8].mean() > 0.8
    assert none.support.get("acinar adenocarcinoma", np.zeros(1)).mean() < 0.1
    for strength in np.linspace(0, 1, 10):
        draft, evidence = drafted(lab.case(LUNG, "Small cell carcinoma", strength=strength))
        if evidence:
            assert {term for other in draft.alternatives for term in other.terms} <= evidence.support.keys()
            assert draft.cancer_probability < 0.05 or {"small cell carcinoma", "carcinoid tumor"} & {*evidence.support}


def test_one_cancer_slide_among_many_benign_ones_makes_a_cancer(lab, drafted):
    def pooled(*findings):
        cases = [lab.case(LUNG, finding) for finding in findings]
        return drafted(replace(cases[0], files={MAIN: tuple(case.files[MAIN][0] for case in cases)}))[0]

    draft = pooled(*["No tumor present"] * 9, "Small cell carcinoma")
    assert (terms(draft), draft.cancer_probability > 0.9) == (["small cell carcinoma"], True)
    assert [slide.positive for slide in draft.slide_probabilities] == [False] * 9 + [True]
    assert terms(pooled(*["No tumor present"] * 4)) == ["no tumor present"]


def test_a_fading_cancer_is_named_until_it_is_implausible(lab, drafted, trained):
    cases = (lab.case(LUNG, "Small cell carcinoma", strength=strength) for strength in np.linspace(0, 1, 30))
    drafts = [drafted(case)[0] for case in cases]
    doubted = [d for d in drafts if terms(d) == ["no tumor present"] and (d.cancer_probability or 0) >= 0.05]
    assert doubted
    for draft in doubted:
        assert draft.status is Status.UNCERTAIN
        assert "Cannot exclude" in draft.report
        assert parse(draft.report, trained.model.vocabulary).report.doubt


def test_no_mixture_of_tissues_gets_a_contradictory_draft(lab, drafted, trained):
    rng, vocabulary = np.random.default_rng(0), trained.model.vocabulary
    tiles = np.concatenate([bags.bag().features for bags in lab.cohort(10)])
    for number in range(30):
        draft, _ = drafted(lab.stored(rng.choice(tiles, rng.integers(1, 30)), f"mixture-{number}"))
        for text in (draft.report, draft.best_guess, *(alternative.report for alternative in draft.alternatives)):
            assert not contradictions(parse(text, vocabulary).report, vocabulary)
        chances = [alternative.probability for alternative in draft.alternatives]
        assert chances == sorted(chances, reverse=True)
        assert (draft.fields_confidence or 0) + sum(chances) <= 1.001


def test_foreign_tissue_gets_no_diagnosis(lab, drafted):
    draft, evidence = drafted(lab.case("Brain, resection", "Glioblastoma"))
    assert (draft.status, draft.confidence, evidence) == (Status.OUT_OF_SCOPE, None, None)
    assert "unlike" in draft.report
    assert terms(draft)[0] not in draft.report.lower()


def test_a_given_organ_is_obeyed_and_a_slide_that_disagrees_is_flagged(lab, drafted):
    agreeing, _ = drafted(lab.case(LUNG, "Small cell carcinoma", organ="lung", procedure="biopsy"))
    assert (agreeing.fields.organ, agreeing.warnings) == ("Lung", ())
    swapped, _ = drafted(lab.case(LUNG, "No tumor present", organ="Prostate"))
    assert (swapped.fields.organ, swapped.status) == ("Prostate", Status.UNCERTAIN)
    assert "looks like Lung" in swapped.reason


def test_what_the_model_never_saw_given_is_not_answered_plainly(lab, drafted):
    organ, _ = drafted(lab.case(LUNG, "Small cell carcinoma", organ="Stomach"))
    assert organ.status is Status.OUT_OF_SCOPE
    assert "Breast, Lung, Prostate" in organ.reason
    procedure, _ = drafted(lab.case(LUNG, "Small cell carcinoma", procedure="resection"))
    assert (procedure.fields.procedure, procedure.status) == ("resection", Status.UNCERTAIN)


def test_a_training_case_is_known_under_another_name(new_lab, drafted):
    first_drawn_again = new_lab().case(LUNG, "Carcinoid tumor", name="renamed")
    assert drafted(first_drawn_again)[0].trained_on


def test_an_unreadable_case_fails_alone(lab, trained):
    good = lab.case(LUNG, "No tumor present")
    poisoned, narrow = lab.stored(good.bag().features * np.nan, "poisoned"), lab.stored(np.ones((3, 5)), "narrow")
    drafts = [draft for draft, _ in draft_cases(trained.model, [poisoned, narrow, good])]
    assert [draft.status is Status.FAILED for draft in drafts] == [True, True, False]
    assert "non-finite" in drafts[0].reason


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda tiles: tiles.mean(axis=0), "one vector"), (np.zeros_like, "size of 0,"), (lambda t: t / 20, "size of")],
)
def test_features_of_another_kind_are_out_of_scope(lab, drafted, spoil, cause):
    tiles = lab.case(LUNG, "Small cell carcinoma").bag().features
    draft, _ = drafted(lab.stored(spoil(tiles), "spoilt"))
    assert (draft.status, draft.confidence) == (Status.OUT_OF_SCOPE, None)
    assert cause in draft.reason


def test_a_case_of_two_slides_is_of_the_kind_that_its_slides_are(lab, trained):
    def averaged(bags):
        return lab.stored(bags.bag().features.mean(axis=0), f"mean-{bags.case.id}", report=bags.case.report)

    means = [averaged(bags) for bags in lab.cohort(20)]
    of_means = train_model(means, load_vocabulary(), TrainSettings(recipe="nearest-neighbour")).model
    pooled = replace(means[0], files={MAIN: means[0].files[MAIN] + means[10].files[MAIN]})
    [(by_its_kind, _)], [(by_tiles, _)] = (draft_cases(model, [pooled]) for model in (of_means, trained.model))
    assert "Its features are" not in (by_its_kind.reason or "")
    assert "one vector" in by_tiles.reason
