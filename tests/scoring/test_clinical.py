import json
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.scoring import clinical
from slidescribe.scoring.clinical import ClinicalScorer


def prostate(primary=4, secondary=4, volume=5):
    return f"Prostate, biopsy; Acinar adenocarcinoma, Gleason {primary}+{secondary}, tumor volume: {volume}%"


def breast(findings):
    return f"Breast, biopsy;\n{findings}"


def bladder(includes):
    return (
        f"Bladder, transurethral resection; Urothelial carcinoma in situ\nNote) The specimen {includes} muscle proper."
    )


NO_TUMOR = "Prostate, biopsy; No tumor present"
REPORTS = [
    *(prostate(), prostate(3, 4, 60), NO_TUMOR, bladder("includes"), bladder("does not include")),
    *map(breast, ["Fibroadenoma", "Fibroepithelial tumor, favor fibroadenoma", "Atypical ductal hyperplasia"]),
    breast("1. Invasive lobular carcinoma\n2. Ductal carcinoma in situ\n- Type: Solid\n3. Microcalcification"),
    "Stomach, endoscopic biopsy; Chronic gastritis with erosion",
]


@pytest.fixture
def compare(scorer):
    return scorer.clinical.compare


@pytest.mark.parametrize(
    ("reference", "best_to_worst"),
    [
        (prostate(), [prostate(), prostate(volume=15), prostate(volume=50), prostate(volume=90), NO_TUMOR]),
        (prostate(3, 3), [prostate(3, 4), prostate(4, 3), prostate(4, 4), prostate(5, 5), NO_TUMOR]),
        (
            breast("Fibroadenoma"),
            map(
                breast,
                [
                    "Fibroadenoma",
                    "Fibroepithelial tumor, favor fibroadenoma",
                    "Fibroepithelial tumor",
                    "Phyllodes tumor",
                    "Intraductal papilloma",
                    "Atypical ductal hyperplasia",
                    "Invasive lobular carcinoma",
                ],
            ),
        ),
        (
            breast("Invasive lobular carcinoma"),
            map(
                breast,
                ["Carcinoma", "Malignant neoplasm", "Tubular carcinoma", "Lobular carcinoma in situ", "Fibroadenoma"],
            ),
        ),
        (
            "Colon, biopsy; Adenocarcinoma",
            ["Colon, biopsy; Suspicious for adenocarcinoma", "Lung, biopsy; Adenocarcinoma", "Colon, biopsy; Polyp"],
        ),
    ],
)
def test_errors_rank_as_a_clinician_would_rank_them(compare, reference, best_to_worst):
    scores = [compare(reference, prediction).clinical for prediction in best_to_worst]
    assert all(better > worse for better, worse in pairwise(scores)), scores


def test_the_worked_example_of_the_manual(compare):
    finding = (6 + 6 + 3 * 1 + 4 * 0.15) / (6 + 6 + 3 * 1 + 4)
    assert compare(prostate(), prostate(volume=90)).clinical == pytest.approx((10 * finding + 0.5) / 10.5)


def test_a_broader_term_earns_more_than_an_overcall(compare):
    broad, narrow = breast("Fibroepithelial tumor"), breast("Phyllodes tumor")
    cautious, overcall = compare(narrow, broad), compare(broad, narrow)
    assert 1 > cautious.clinical > overcall.clinical > 0
    assert (cautious.over_specified, overcall.over_specified) == (False, True)


def test_asserting_what_the_reference_only_favors_is_over_specification(compare):
    hedged = "Lung, biopsy; Non-small cell carcinoma, favor adenocarcinoma"
    assert compare(hedged, "Lung, biopsy; Adenocarcinoma").over_specified
    assert not compare("Lung, biopsy; Adenocarcinoma", hedged).over_specified


def test_a_missed_cancer_is_worse_than_any_other_error(compare):
    comparisons = [compare(reference, prediction) for reference in REPORTS for prediction in REPORTS]
    assert {c.clinical for c in comparisons if c.missed_cancer} == {0}
    assert min(c.clinical for c in comparisons if not c.missed_cancer) > 0


@pytest.mark.parametrize(
    "negated", ["No adenocarcinoma", "Negative for adenocarcinoma", "Adenocarcinoma is not identified"]
)
def test_a_negated_cancer_is_a_missed_one(compare, negated):
    assert compare("Colon, biopsy; Adenocarcinoma", f"Colon, biopsy; {negated}").missed_cancer


def test_a_negated_note_costs_more_than_word_overlap_says(compare):
    comparison = compare(bladder("includes"), bladder("does not include"))
    assert comparison.clinical == pytest.approx(10.5 / 12.5)
    assert [field.name for field in comparison.fields if not field.right] == ["muscle_proper"]


def test_a_neighbouring_organ_is_a_near_miss(compare):
    near, far = (compare("Colon, biopsy; Polyp", f"{organ}, biopsy; Polyp").clinical for organ in ("Rectum", "Stomach"))
    assert (near, far) == (0.9, 0.5)


def test_wording_costs_nothing(compare):
    reworded = "PROSTATE, bx;\r\n acinar adenocarcinoma, Gleason score 4+4=8, grade group 4, tumour volume 5%"
    comparison = compare(prostate(), reworded)
    assert (comparison.clinical, comparison.exact) == (1, True)


def test_listing_every_diagnosis_does_not_pay(compare):
    everything = breast("1. Tubular carcinoma\n2. Invasive lobular carcinoma\n3. Malignant lymphoma\n4. Fibroadenoma")
    reference = breast("Invasive lobular carcinoma")
    assert compare(reference, everything).clinical < compare(reference, breast("Carcinoma")).clinical


def test_a_minor_finding_counts_for_less_than_a_grave_one(compare):
    both = breast("1. Atypical ductal hyperplasia\n2. Microcalcification")
    kept_grave, kept_minor = (breast(term) for term in ("Atypical ductal hyperplasia", "Microcalcification"))
    assert compare(both, kept_grave).clinical > 0.8 > 0.3 > compare(both, kept_minor).clinical


def test_a_negation_earns_less_than_an_unrelated_term(compare):
    denied, unrelated = (compare(breast("Fat necrosis"), breast(text)) for text in ("No fat necrosis", "Fibroadenoma"))
    assert denied.clinical == pytest.approx(0.5 / 10.5)
    assert denied.clinical < unrelated.clinical


def test_leaving_out_what_was_not_found_costs_little(compare):
    comparison = compare(breast("Negative for atypia and necrosis. Fibroadenoma."), breast("Fibroadenoma"))
    assert comparison.clinical == pytest.approx((10 * 2 / 2.4 + 0.5) / 10.5)
    assert comparison.reference.diagnosis == "fibroadenoma"


def test_what_training_harmonises_makes_no_difference(compare):
    plain, wordy = (
        "Prostate, needle biopsy: Prostatitis.",
        "Prostate, core biopsy: Prostatitis. Negative for carcinoma.",
    )
    assert [(one.exact, one.clinical) for one in (compare(plain, wordy), compare(wordy, plain))] == [(True, 1)] * 2
    assert not compare(breast("Adenocarcinoma"), breast("Adenocarcinoma. Negative for carcinoma.")).exact
    assert not compare(breast("Negative for carcinoma"), breast("Negative for dysplasia")).exact


@pytest.mark.parametrize("diagnosis", ["Suspicious for adenocarcinoma", "Atypical cells", "Insufficient for diagnosis"])
def test_a_negative_counts_beside_a_diagnosis_that_leaves_it_open(compare, diagnosis):
    negative = "No evidence of malignancy"
    alone, reassuring, turned = (
        f"Colon, biopsy;\n  {findings}"
        for findings in (diagnosis, f"1. {diagnosis}\n  2. {negative}", f"1. {negative}\n  2. {diagnosis}")
    )
    for comparison in (compare(alone, reassuring), compare(reassuring, alone)):
        weight = 2 * comparison.reference.claims[0].weight
        assert not comparison.exact
        assert comparison.clinical == pytest.approx((10 * weight / (weight + 0.2) + 0.5) / 10.5)
    assert compare(reassuring, turned).exact


def test_negatives_with_no_diagnosis_all_count_in_whatever_order(compare):
    both, turned = breast("Negative for dysplasia and malignancy"), breast("Negative for malignancy and dysplasia")
    assert compare(both, turned).exact
    assert compare(both, turned).reference.diagnosis == "no evidence of malignancy"
    assert compare(breast("Negative for atypia and carcinoma"), breast("Negative for carcinoma and atypia")).exact
    for one in ("dysplasia", "malignancy"):
        assert compare(both, breast(f"Negative for {one}")).clinical == pytest.approx((10 * 2 / 3 + 0.5) / 10.5)


@pytest.mark.parametrize(
    "wordy",
    [
        "Benign tissue. No significant abnormality.",
        "Unremarkable. No tumor present",
        "Negative for carcinoma. Normal.",
        "Negative for carcinoma. No tumor present.",
    ],
)
def test_saying_twice_that_nothing_is_wrong_is_saying_it_once(compare, wordy):
    assert compare(breast(wordy), breast("Normal")).exact


def test_what_a_slide_cannot_show_costs_nothing(compare):
    left, right, neither = (f"{side} breast, biopsy; Fibroadenoma" for side in ("Left", "Right", ""))
    detailed = f"{left}, 1.2 cm, margins free.\nSigned by Dr Zwicknagl"
    for pair in ((left, right), (left, neither), (detailed, neither), (neither, detailed)):
        assert (compare(*pair).clinical, compare(*pair).exact) == (1, True)


def test_a_missed_cancer_follows_the_reading(compare):
    benign, melanoma = "Skin, biopsy; Nothing to suggest malignancy", "Skin, biopsy; Malignant melanoma, not ulcerated"
    assert compare(melanoma, benign).missed_cancer
    assert not compare(benign, "Skin, biopsy; Seborrheic keratosis").missed_cancer


def test_text_outside_the_vocabulary_is_compared_word_for_word(compare):
    reference = "Colon, biopsy; Zebra disease"
    assert compare(reference, "Colon, biopsy; ZEBRA DISEASE").exact
    assert compare(reference, "Colon, biopsy; Quagga disease").clinical < 0.2


def test_a_users_terms_have_a_hierarchy_and_a_severity_too(tmp_path):
    (tmp_path / "terms.toml").write_text(
        'term = [{ name = "glomus lesion", severity = "malignant" }, { name = "glomus A", parent = "glomus lesion" }]'
    )
    compare = ClinicalScorer(load_vocabulary(tmp_path / "terms.toml")).compare
    assert compare("Lung, biopsy; Glomus A", "Lung, biopsy; Glomus lesion").clinical == pytest.approx(7.5 / 10.5)
    assert compare("Lung, biopsy; Glomus A", "Lung, biopsy; No tumor present").missed_cancer


def test_saying_nothing_earns_nothing(compare):
    assert {compare(reference, "").clinical for reference in [*REPORTS, "Fibroadenoma", "Signed by Dr Ito"]} == {0}


@given(st.sampled_from(REPORTS), st.lists(st.sampled_from(" ".join(REPORTS).split(" ")) | st.text(max_size=5)))
def test_any_text_scores_from_0_to_1(scorer, report, words):
    for pair in ((report, " ".join(words)), (" ".join(words), report)):
        assert 0 <= scorer.clinical.compare(*pair).clinical <= 1


def test_table_4_of_the_paper_is_ranked_by_tumor_volume(compare, shared_data):
    rows = [row for row in json.loads((shared_data / "reg" / "paper_scores.json").read_bytes()) if row["table"] == "4"]
    scores = {row["prediction"][-3:]: compare(row["reference"], row["prediction"]).clinical for row in rows}
    assert scores["15%"] > scores["50%"] > scores["90%"] > scores["ent"] == 0


def test_it_agrees_with_the_official_score_on_the_whole(compare, official_components):
    clinical = [compare(pair["reference"], pair["prediction"]).clinical for pair in official_components]
    official = [pair["ranking_score"] for pair in official_components]
    assert spearmanr(clinical, official).statistic >= 0.8


def test_a_plain_grade_is_compared_with_a_nottingham_grade(compare):
    reference, predicted = "Invasive carcinoma, grade 2", "Breast, biopsy; Invasive carcinoma, grade {}"
    same, other = (compare(reference, predicted.format(grade)).clinical for grade in (2, 3))
    assert same == 1 > other


def test_unknown_sentences_are_not_compared_each_with_each(monkeypatch):
    words = ["".join(letters) for letters in product("qzjw", repeat=5)]
    reference, prediction = (breast(".\n".join(f"Xq{word} zz{word}" for word in words[n : n + 300])) for n in (0, 150))
    compared, match = [], clinical._match
    monkeypatch.setattr(clinical, "_match", lambda *claims: compared.append(claims) or match(*claims))
    comparison = ClinicalScorer(load_vocabulary()).compare(reference, prediction)
    assert len(comparison.reference.claims) == 300
    assert len(compared) < 2 * 300
    # Half of the sentences are the same, and the rest unrelated.
    assert comparison.clinical == pytest.approx((10 * (1 + 0.1) / 2 + 0.5) / 10.5)
