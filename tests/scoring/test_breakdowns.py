import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slidescribe.runs.draft import Draft
from slidescribe.scoring.confusion import MOST_CLASSES, ConfusionMatrix, diagnosis_matrices, grade_matrices
from slidescribe.scoring.pairs import Pair

CANCER, POLYP = "Colon, biopsy; Adenocarcinoma", "Colon, biopsy; Hyperplastic polyp"
LUNG = "Lung, biopsy; Adenocarcinoma"
GLEASON = "Prostate, biopsy; Acinar adenocarcinoma, Gleason score {}".format


def draft(text, status="uncertain", cancer=None):
    return Draft(id="", status=status, report="As shown", best_guess=text, confidence=0.5, cancer_probability=cancer)


def pairs(*both, sites=1):
    return [Pair(*one, patient=f"p{n}", id=f"s{n}", site=f"site {n % sites}") for n, one in enumerate(both)]


def share(hits, among):
    return pytest.approx(sum(hits) / sum(among)) if any(among) else None


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.sampled_from([CANCER, POLYP, LUNG])] * 2, st.booleans()), min_size=1))
def test_each_diagnosis_has_the_textbook_measures(scorer, cases):
    scored = scorer.score(pairs(*((t, draft(s, "out_of_scope" if w else "uncertain")) for t, s, w in cases)))
    names = {
        CANCER: "Colorectum: adenocarcinoma",
        POLYP: "Colorectum: hyperplastic polyp",
        LUNG: "Lung: adenocarcinoma",
    }
    withheld = np.array([w for *_, w in cases])
    for text, name in names.items():
        true, said = (np.array([case[side] == text for case in cases]) for side in (0, 1))
        said, denied = said & ~withheld, ~said & ~withheld
        if not (true | said).any():
            assert name not in scored.breakdowns.by_diagnosis
            continue
        one = scored.breakdowns.by_diagnosis[name]
        assert (one.cases, one.withheld, one.predicted) == (true.sum(), (true & withheld).sum(), said.sum())
        measures = [one.sensitivity, one.specificity, one.ppv, one.npv, one.f1]
        assert [mean and mean.value for mean in measures] == [
            share(true & said, true),
            share(~true & denied, ~true),
            share(true & said, said),
            share(~true & denied, denied),
            share(2 * (true & said), [*true, *said]),
        ]
        assert all(mean.low < mean.high for mean in measures if mean and mean.cases > 1)


def test_withheld_drafts_do_not_make_a_sensitivity_of_1(scorer):
    scores = scorer.score(pairs(*[(CANCER, draft(CANCER, "out_of_scope"))] * 3, (CANCER, draft(CANCER))))
    cancer = scores.breakdowns.cancer["invasive"]
    assert (scores.withheld, scores.exact, cancer.withheld, cancer.sensitivity.value) == (3, 1, 3, 0.25)
    assert scores.agreement.malignancy["sensitivity"] == cancer.sensitivity
    organ = scores.breakdowns.by_organ["Colorectum"]
    assert (organ.withheld, organ.means["diagnosis"].value) == (3, 0.25)


def test_a_group_of_all_cases_has_the_interval_of_the_whole_and_patients_widen_it(scorer):
    cases = pairs(*[(CANCER, CANCER)] * 20, *[(CANCER, POLYP)] * 20, sites=2)
    scores = scorer.score(cases)
    whole = scores.breakdowns.by_organ["Colorectum"].means["exact"]
    assert whole == scores.means["exact"]
    assert [(name, one.cases) for name, one in scores.breakdowns.by_site.items()] == [("site 0", 20), ("site 1", 20)]
    in_fives = scorer.score([Pair(c.reference, c.prediction, f"p{n // 5}") for n, c in enumerate(cases)]).breakdowns
    assert in_fives.by_diagnosis["Colorectum: adenocarcinoma"].sensitivity.low < whole.low - 0.1


@settings(max_examples=25)
@given(*[st.lists(st.sampled_from([0, 0.2, 0.5, 0.9]), max_size=8)] * 2)
def test_the_auroc_is_the_share_of_pairs_in_order(scorer, cancers, others):
    cases = [(text, draft(POLYP, cancer=p)) for text, ps in ((CANCER, cancers), (POLYP, others)) for p in ps]
    area = scorer.score(pairs(*cases, (CANCER, draft(POLYP, "out_of_scope", 0)))).breakdowns.auroc
    in_order = [(high > low) + (high == low) / 2 for high in cancers for low in others]
    assert (area and area.value) == (pytest.approx(np.mean(in_order)) if in_order else None)


def test_a_perfect_auroc_on_few_cases_claims_no_certainty(scorer):
    cases = [(CANCER, draft(CANCER, cancer=0.9))] * 5 + [(POLYP, draft(POLYP, cancer=0.1))] * 9
    area = scorer.score(pairs(*cases)).breakdowns.auroc
    assert (area.value, area.low, area.cases) == (1, pytest.approx(0.025 ** (1 / 5)), 14)


def test_a_matrix_holds_every_case_and_no_unknown_word(scorer):
    cases = pairs(
        (CANCER, "Adenocarcinoma"),
        (CANCER, LUNG),
        (CANCER, draft(CANCER, "out_of_scope")),
        (CANCER, None),
        ("Colon, biopsy; Zwicknagloma", CANCER),
    )
    [matrix] = diagnosis_matrices(scorer.score_cases(cases))
    colon, lung = "Colorectum: adenocarcinoma", "Lung: adenocarcinoma"
    assert (matrix.rows, matrix.columns) == ([colon, lung, "Not understood"], [colon, lung, "No diagnosis", "Withheld"])
    assert [matrix.counts[colon, said] for said in matrix.columns] == [1, 1, 1, 1]


def test_grades_are_in_the_order_of_their_scale(scorer):
    graded = f"{CANCER}, {{}} differentiated".format
    cases = pairs((graded("poorly"), graded("well")), (graded("moderately"), CANCER), (GLEASON("3+4"), GLEASON("4+3")))
    differentiation, group = grade_matrices(scorer.score_cases(cases), scorer.clinical.main_attributes)
    assert differentiation.columns == ["Well", "Moderately", "Poorly", "Not stated"]
    assert (group.subject, group.counts) == ("Grade group", {("2", "3"): 1})


def test_the_rarest_of_too_many_classes_are_one():
    matrix = ConfusionMatrix.of("", [(f"{n:02}", "00") for n in range(30) for _ in range(30 - n)])
    assert matrix.rows == [*(f"{n:02}" for n in range(MOST_CLASSES)), "Others"]
    assert matrix.counts["Others", "00"] == sum(range(11))


def test_two_rare_classes_that_are_confused_do_not_meet_on_the_diagonal():
    common = [(f"{n:02}", f"{n:02}") for n in range(MOST_CLASSES)] * 3
    counts = ConfusionMatrix.of("", [*common, ("x", "x"), ("x", "y"), ("y", "x")]).counts
    assert (counts["Others", "Others"], counts["Others", "Others, wrongly"]) == (1, 2)


def test_every_wording_of_no_tumor_is_one_class_and_exactly_right(scorer):
    texts = [
        f"Colon, biopsy: {words}" for words in ("Normal. Negative for malignancy", "Benign mucosa", "No tumor present")
    ]
    scores = scorer.score(pairs(*((true, said) for true in texts for said in texts)))
    assert {name: one.cases for name, one in scores.breakdowns.by_diagnosis.items()} == {
        "Colorectum: no tumor present": 9
    }
    assert scores.exact == 1
