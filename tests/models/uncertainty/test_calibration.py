"""Calibration and drafts, from predictions that are right as often as each test decides."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from slidescribe.models.card import _caveat
from slidescribe.models.dataset import CohortSummary
from slidescribe.models.measuring import Measure, Proportion
from slidescribe.models.outline import outline_of
from slidescribe.models.recipe import Candidate, Prediction, Query
from slidescribe.models.uncertainty.calibration import Calibration, OutOfFold
from slidescribe.models.uncertainty.drafts import DraftBuilder, percent
from slidescribe.models.uncertainty.ensemble import RawPrediction, Setting, pool_members
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Status

VOCABULARY = load_vocabulary()
ADENO, SQUAMOUS, BENIGN, STOMACH = (
    parse(text, VOCABULARY).report
    for text in (
        "Lung, biopsy; Adenocarcinoma",
        "Lung, biopsy; Squamous cell carcinoma",
        "Lung, biopsy; No tumor present",
        "Stomach, endoscopic biopsy; Adenocarcinoma",
    )
)
PATIENTS = (f"patient {number}" for number in count())


def fields(text):
    return parse(text, VOCABULARY).report


def gleason(patterns, group, more=""):
    score = sum(map(int, patterns.split("+")))
    return fields(
        f"Prostate, biopsy; Acinar adenocarcinoma, Gleason's score {score} ({patterns}), grade group {group}{more}"
    )


def raw(probability, best=ADENO, second=SQUAMOUS, novelty=0.5):
    return RawPrediction({best: probability, second: 1 - probability}, novelty)


def out_of_fold(cases, probability, right, at_new_site=True, best=ADENO):
    return [
        OutOfFold(raw(probability, best), best if n < right * cases else SQUAMOUS, at_new_site, next(PATIENTS))
        for n in range(cases)
    ]


def builder(held_out):
    return DraftBuilder(Calibration.fit(held_out, VOCABULARY), CohortSummary.of([ADENO, BENIGN], 0), VOCABULARY)


@pytest.fixture(scope="module")
def calibrated():
    """On predictions that are right as often as they say, of one cancer against another, and of cancer or none."""
    pairs = ((ADENO, SQUAMOUS), (ADENO, BENIGN), (BENIGN, ADENO))
    return builder(
        [
            OutOfFold(raw(chance, *pair), pair[n >= 100 * chance], True, next(PATIENTS))
            for pair in pairs
            for chance in (0.6, 0.8, 0.9, 0.99)
            for n in range(100)
        ]
    )


def test_an_overconfident_model_is_brought_down_to_what_it_achieves():
    draft = builder(out_of_fold(300, 0.99, right=0.75)).draft("a", raw(0.99))
    assert draft.confidence == pytest.approx(0.75, abs=0.02)
    assert draft.status is Status.UNCERTAIN


def test_a_few_cases_from_new_hospitals_outweigh_many_from_known_ones():
    known, new = out_of_fold(1000, 0.98, right=0.98, at_new_site=False), out_of_fold(100, 0.98, right=0.6)
    assert builder(known).draft("a", raw(0.98)).status is Status.CONFIDENT
    assert not builder(known).calibration.verified_organs
    draft = builder(known + new).draft("a", raw(0.98))
    assert (draft.status, draft.confidence) == (Status.UNCERTAIN, pytest.approx(0.6, abs=0.1))


def test_an_organ_that_travels_badly_does_not_borrow_the_confidence_of_others():
    mixed = builder(out_of_fold(400, 0.95, right=0.98) + out_of_fold(200, 0.95, right=0.6, best=STOMACH))
    assert mixed.draft("a", raw(0.95)).status is Status.CONFIDENT
    assert mixed.draft("a", raw(0.95, STOMACH)).confidence == pytest.approx(0.6, abs=0.08)


@pytest.mark.parametrize(("cases", "status"), [(39, Status.UNCERTAIN), (40, Status.CONFIDENT)])
def test_confidence_needs_forty_cases(cases, status):
    assert builder(out_of_fold(cases, 0.99, right=1)).draft("a", raw(0.99)).status is status


def test_eight_right_cases_bear_out_no_more_than_nine_in_ten():
    draft = builder(out_of_fold(8, 0.999, right=1)).draft("a", raw(0.999))
    assert {draft.confidence, *(field.probability for field in draft.field_probabilities)} == {0.9}


def test_an_uncertain_draft_backs_off_and_names_its_alternative(calibrated):
    draft = calibrated.draft("a", raw(0.6))
    assert "Non-small cell carcinoma, favor adenocarcinoma" in draft.report
    assert "squamous cell carcinoma" in draft.report
    assert f"is {int(100 * draft.confidence)}%." in draft.reason


@pytest.mark.parametrize(
    ("chance", "shown"), [(0.7981, "79%"), (0.29, "29%"), (0.99, "99%"), (0.9951, ">99%"), (0.004, "<1%")]
)
def test_a_chance_is_never_rounded_up(chance, shown):
    assert percent(chance) == shown


def test_the_card_says_when_enough_cases_still_make_nothing_confident():
    never, known = (builder(out_of_fold(300, 0.99, right=right)).calibration for right in (0.75, 1))
    assert "no draft is confident." in _caveat(never, {Setting.KNOWN_SITE: never}, ["Lung"])
    assert 'except in these settings: "known site".' in _caveat(never, {Setting.KNOWN_SITE: known}, ["Lung"])


def test_the_same_probability_is_confident_of_a_cancer_but_not_against_one(calibrated):
    assert calibrated.draft("a", raw(0.93, ADENO, BENIGN)).status is Status.CONFIDENT
    draft = calibrated.draft("a", raw(0.93, BENIGN, ADENO))
    assert draft.status is Status.UNCERTAIN
    assert "Cannot exclude adenocarcinoma" in draft.report


def test_tissue_stranger_than_nearly_all_held_out_cases_is_out_of_scope():
    held_out = [
        OutOfFold(raw(0.99, novelty=novelty), ADENO, True, next(PATIENTS)) for novelty in np.linspace(0.2, 0.6, 100)
    ]
    statuses = [builder(held_out).draft("a", raw(0.99, novelty=novelty)).status for novelty in (0.55, 0.61)]
    assert statuses == [Status.CONFIDENT, Status.OUT_OF_SCOPE]


class FixedMember:
    def __init__(self, *beliefs):
        self.candidates = [Candidate(*belief) for belief in beliefs]

    def predict(self, query):
        return Prediction(self.candidates)


def vote(*members):
    return pool_members(members, Query({}), VOCABULARY).outlines


def test_members_that_agree_keep_their_probabilities():
    assert vote(*[FixedMember((ADENO, 0.7), (SQUAMOUS, 0.2))] * 5) == pytest.approx({ADENO: 0.7, SQUAMOUS: 0.2})


def test_one_member_that_sees_a_cancer_is_heard():
    assert vote(*[FixedMember((BENIGN, 1))] * 4, FixedMember((ADENO, 1)))[ADENO] > 0.15
    assert vote(*[FixedMember((ADENO, 1))] * 4, FixedMember((BENIGN, 1)))[BENIGN] < 0.05


def test_a_candidate_that_breaks_a_rule_is_dropped():
    impossible = "Lung, biopsy;\n  1. Adenocarcinoma\n  2. No tumor present"
    assert vote(FixedMember((impossible, 0.9), (ADENO, 0.1))) == pytest.approx({ADENO: 0.1})
    assert vote(FixedMember((impossible, 1))) == {}


def test_cancer_is_calibrated_though_no_outline_names_one():
    lone = RawPrediction({BENIGN: 1.0}, 0.5)
    held_out = [OutOfFold(lone, ADENO if n % 10 < 3 else BENIGN, True, next(PATIENTS)) for n in range(300)]
    assert builder(held_out).draft("a", lone).cancer_probability == pytest.approx(0.3, abs=0.03)


def test_the_measured_share_of_tumor_weighs_in_but_cannot_rule_out_a_plausible_cancer():
    benign, cancer = fields("Prostate, biopsy; No tumor present"), gleason("3+3", 1, ", tumor volume: 30%")

    def core(chance, share):
        outlines = {outline_of(cancer, {"tumor_volume"}): chance, benign: 1 - chance}
        return RawPrediction(outlines, 0.5, {"tumor_volume": Proportion(dict.fromkeys(Measure, share), 0.01)})

    cores = [(core(0.7, 0.3), cancer), (core(0.7, 0), benign)] * 200
    fitted = builder([OutOfFold(*pair, True, next(PATIENTS)) for pair in cores])
    seen, unseen = (fitted.draft("a", core(0.7, share)) for share in (0.3, 0))
    assert (seen.fields, seen.cancer_probability > 0.95) == (cancer, True)
    assert (unseen.fields, unseen.cancer_probability, unseen.status) == (benign, 0.05, Status.UNCERTAIN)
    assert "Cannot exclude" in unseen.report


def test_a_sure_focus_tells_a_small_cancer_from_scattered_false_alarms_of_the_same_share():
    benign, cancer = fields("Prostate, biopsy; No tumor present"), gleason("3+3", 1, ", tumor volume: 5%")

    def core(focus):
        measured = Proportion(dict.fromkeys(Measure, 0.05), 0.01, focus)
        return RawPrediction({outline_of(cancer, {"tumor_volume"}): 0.9, benign: 0.1}, 0.5, {"tumor_volume": measured})

    fitted = builder([OutOfFold(*pair, True, next(PATIENTS)) for pair in [(core(8), cancer), (core(-1), benign)] * 50])
    assert [fitted.draft("a", core(focus)).fields for focus in (8, -1)] == [cancer, benign]


def test_a_cancer_that_is_split_among_grades_is_still_the_best_guess(calibrated):
    benign, grades = (
        fields("Prostate, biopsy; No tumor present"),
        [gleason("3+3", 1), gleason("4+4", 4), gleason("5+5", 5)],
    )
    draft = calibrated.draft(
        "a", RawPrediction({benign: 0.34, **dict(zip(grades, (0.3, 0.2, 0.16), strict=True))}, 0.5)
    )
    assert (draft.fields, draft.cancer_probability) == (grades[0], pytest.approx(0.66, abs=0.05))
    likelier, *others = draft.alternatives
    assert likelier.probability > draft.fields_confidence
    assert "all reports of cancer together" in likelier.note
    assert all(other.probability <= draft.fields_confidence and not other.note for other in others)


def test_each_field_has_its_probability_and_the_hedge_falls_on_the_one_in_doubt(calibrated):
    grade = calibrated.draft("a", raw(0.6, gleason("3+4", 2), gleason("4+3", 3)))
    chances = {field.field: field.probability for field in grade.field_probabilities}
    assert min(chances["organ"], chances["diagnosis"], chances["gleason_score"]) > 0.95
    assert chances["grade_group"] == pytest.approx(0.6, abs=0.05)
    assert "Acinar adenocarcinoma, favor Gleason" in grade.report

    organ = calibrated.draft("a", raw(0.6, ADENO, STOMACH))
    assert [(field.label, field.value) for field in organ.field_probabilities] == [
        ("Organ", "Lung"),
        ("Diagnosis", "adenocarcinoma"),
    ]
    assert "The site may be stomach" in organ.report
    assert "favor" not in organ.report.lower()
    assert fields(organ.report).doubt

    doubted = organ.made_uncertain("A slide is missing.", VOCABULARY)
    assert "Favor adenocarcinoma" in doubted.report
    assert "The site may be stomach" in doubted.report
    assert grade.made_uncertain("A slide is missing.", VOCABULARY) == grade


def test_a_sure_cancer_with_a_rough_volume_says_so_and_offers_no_share_that_a_grade_settles(calibrated):
    quantities = {"tumor_volume", "pattern_4_share"}
    best = outline_of(gleason("3+4", 2, " (Gleason pattern 4: 10%), tumor volume: 40%"), quantities)
    other = outline_of(gleason("3+3", 1, " (Gleason pattern 4: 0%), tumor volume: 40%"), quantities)
    proportions = dict.fromkeys(quantities, Proportion(dict.fromkeys(Measure, 0.4), miscounted=0.1))
    draft = calibrated.draft("a", RawPrediction({best: 0.98, other: 0.02}, 0.5, proportions))
    assert (draft.status, draft.confidence < 0.1, draft.fields_confidence > 0.9) == (Status.UNCERTAIN, True, True)
    assert "The tumor volume is approximate." in draft.report
    assert (fields(draft.report).findings, bool(fields(draft.report).doubt)) == (draft.fields.findings, True)
    assert fields(draft.alternatives[0].report) == gleason("3+3", 1, ", tumor volume: 40%")


@pytest.mark.parametrize(("usual", "share"), [([10, 20, 70], ""), ([0, 10, 20, 70], " (Gleason pattern 4: 0%)")])
def test_a_best_guess_of_3_3_has_a_share_of_pattern_4_only_where_reports_state_one(calibrated, usual, share):
    proportions = {"pattern_4_share": Proportion(dict.fromkeys(Measure, 0.1), miscounted=0.1)}
    scale = calibrated.calibration.scales["pattern_4_share"].model_copy(update={"usual_values": usual})
    calibration = calibrated.calibration.model_copy(update={"scales": {"pattern_4_share": scale}})
    best = outline_of(gleason("3+3", 1, " (Gleason pattern 4: 0%)"), proportions)
    prediction = RawPrediction({best: 0.6, gleason("3+4", 2): 0.4}, 0.5, proportions)
    draft = replace(calibrated, calibration=calibration).draft("a", prediction)
    assert draft.fields == fields(draft.best_guess) == gleason("3+3", 1, share)
    assert ("pattern 4" in draft.report, bool(draft.measurements)) == (bool(share), bool(share))
    assert (draft.confidence < draft.fields_confidence) == bool(share)


def test_3_3_with_and_without_a_share_of_pattern_4_is_one_report(calibrated):
    proportions = {"pattern_4_share": Proportion(dict.fromkeys(Measure, 0.1), miscounted=0.1)}
    plain, with_share = gleason("3+3", 1), outline_of(gleason("3+3", 1, " (Gleason pattern 4: 0%)"), proportions)
    split, whole = (
        calibrated.draft("a", RawPrediction({gleason("4+4", 4): 0.4, **own}, 0.5, proportions))
        for own in ({plain: 0.3, with_share: 0.3}, {plain: 0.6})
    )
    assert (split.fields, split.confidence) == (plain, whole.confidence)


def test_a_case_is_never_milder_than_one_of_its_slides(calibrated):
    benign = raw(0.999, BENIGN, ADENO)
    slides = {"one": benign, "two": raw(0.98, ADENO, BENIGN), "odd": replace(benign, novelty=9)}
    draft = calibrated.draft("a", replace(benign, slides=slides))
    assert (draft.fields, draft.status, draft.cancer_probability > 0.95) == (ADENO, Status.UNCERTAIN, True)
    assert "slide two" in draft.reason
    assert [(slide.positive, slide.cancer_probability is None) for slide in draft.slide_probabilities] == [
        (False, False),
        (True, False),
        (False, True),
    ]
    for other, status in (
        (benign, Status.CONFIDENT),
        (raw(0.8, BENIGN, ADENO), "uncertain"),
        (slides["odd"], "uncertain"),
    ):
        draft = calibrated.draft("a", replace(benign, slides={"one": benign, "two": other}))
        assert (draft.fields, draft.status) == (BENIGN, status)


def test_each_setting_has_its_own_calibration_or_that_of_a_harder_one():
    known = builder(out_of_fold(300, 0.9, right=0.99, at_new_site=False)).calibration
    both = replace(builder(out_of_fold(300, 0.9, right=0.7)), by_setting={Setting.KNOWN_SITE: known})
    confident = {one for one in Setting if both.draft("a", replace(raw(0.9), setting=one)).status is Status.CONFIDENT}
    assert confident == {Setting.KNOWN_SITE, Setting.KNOWN_SITE_WITH_ORGAN}


def test_an_interval_stays_within_the_grading_rules():
    text = "Prostate, biopsy; Acinar adenocarcinoma, Gleason's score 7 (4+3), grade group 3 (Gleason pattern 4: 70%)"
    report = parse(text, VOCABULARY).report
    [name] = (name for name, value in report.findings[0].attributes if value == 70)
    proportions = {name: Proportion(dict.fromkeys(Measure, 0.7), miscounted=0.1)}
    unproven = RawPrediction({outline_of(report, {name}): 1.0}, 0.5, proportions)
    [share] = builder([]).draft("a", unproven).measurements
    assert (share.low, share.value, share.high) == (50, 70, 99)
