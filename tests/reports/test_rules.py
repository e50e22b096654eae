import pytest

from slidescribe.reports.report import Finding, Report
from slidescribe.reports.rules import allowed_range, contradictions, derive, severity_of, stated
from slidescribe.reports.vocabulary import Severity


def graded(term, **values):
    return Report(None, None, (Finding(term, tuple(values.items())),))


@pytest.mark.parametrize(
    ("primary", "secondary", "group"),
    [(3, 3, 1), (3, 4, 2), (4, 3, 3), (4, 4, 4), (3, 5, 4), (5, 3, 4), (4, 5, 5), (5, 4, 5), (5, 5, 5)],
)
def test_score_and_group_follow_from_the_patterns(vocabulary, primary, secondary, group):
    patterns = {"gleason_primary": primary, "gleason_secondary": secondary}
    report = derive(graded("acinar adenocarcinoma", **patterns, gleason_score=2, grade_group=1), vocabulary)
    assert report == graded("acinar adenocarcinoma", **patterns, gleason_score=primary + secondary, grade_group=group)
    assert contradictions(report, vocabulary) == []
    assert stated(report, vocabulary) == graded("acinar adenocarcinoma", **patterns)


@pytest.mark.parametrize(("scores", "grade"), [((2, 2, 1), 1), ((3, 2, 1), 2), ((3, 2, 2), 2), ((3, 3, 2), 3)])
def test_the_nottingham_grade_follows_from_its_components(vocabulary, scores, grade):
    components = dict(zip(["tubule_formation", "nuclear_pleomorphism", "mitoses"], scores, strict=True))
    assert derive(graded("carcinoma", **components), vocabulary).findings[0].get("nottingham_grade") == grade


def test_a_grade_without_its_components_is_stated(vocabulary):
    assert stated(graded("carcinoma", nottingham_grade=2), vocabulary) == graded("carcinoma", nottingham_grade=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Prostate; Adenocarcinoma, Gleason 3+4=8", "Gleason score is 7, not 8"),
        ("Prostate; Adenocarcinoma, Gleason 4+3=7, grade group 2", "grade group is 3, not 2"),
        ("Prostate; Adenocarcinoma, Gleason score 7, grade group 5", "Gleason score 7 and grade group 5"),
        ("Prostate; Adenocarcinoma, Gleason 3+4, pattern 4: 60%", "at most half"),
        ("Prostate; Adenocarcinoma, Gleason 3+6", "cannot be 6"),
        ("Prostate; Adenocarcinoma, tumor volume: 150%", "cannot be 150"),
        ("Prostate; 1. No tumor present 2. Acinar adenocarcinoma", "cannot both hold"),
        ("Prostate; No tumor present, Gleason 3+3", "cannot both hold"),
        ("Breast; IDC, grade III (Tubule formation: 2, Nuclear grade: 2, Mitoses: 1)", "grade is 1, not 3"),
        ("Cervix; LSIL (CIN 3)", "LSIL is CIN 1"),
        ("Cervix; High-grade squamous intraepithelial lesion (LSIL)", "the brackets say"),
        ("Colon; Adenocarcinoma, well differentiated, poorly differentiated", "both well and poorly"),
        ("Lung; No evidence of malignancy or granuloma\nChronic granulomatous inflammation", "cannot both hold"),
        ("Lung; Chronic inflammation with necrosis, without necrosis", "cannot both hold"),
        ("Bladder; Urothelial carcinoma in situ with involvement of muscle proper", "no depth of invasion"),
        ("Bladder; Urothelial carcinoma invading muscle proper. Muscle proper is absent.", "does not include it"),
        ("Bladder; Urothelial carcinoma invading muscle proper. No muscle invasion.", "cannot both hold"),
    ],
)
def test_contradictions_are_named(problems, text, message):
    (found,) = problems(text, "contradiction")
    assert message in found


@pytest.mark.parametrize(
    "text",
    [
        "Prostate; Adenocarcinoma, Gleason 3+4, pattern 4: 50%",
        "Prostate; Adenocarcinoma, Gleason score 7, grade group 3",
        "Breast; DCIS. No invasive carcinoma.",
        "Breast; DCIS. No evidence of microinvasion.",
        "Breast; IDC. No lobular carcinoma in situ.",
        "Colon; Adenoma with low grade dysplasia, negative for high grade dysplasia and malignancy",
        "Cervix; 1. LSIL (CIN 1) 2. HSIL (CIN 3)",
        "Prostate; No tumor present. Suspicious for adenocarcinoma.",
    ],
)
def test_statements_that_can_both_hold_pass(problems, text):
    assert problems(text, "contradiction") == []


def test_parsing_keeps_a_contradiction_as_written(fields):
    assert fields("Prostate; Adenocarcinoma, Gleason 4+3, grade group 2").findings[0].get("grade_group") == 2


def test_the_other_values_bound_a_share(vocabulary):
    def bounds(primary, secondary):
        report = graded("acinar adenocarcinoma", gleason_primary=primary, gleason_secondary=secondary)
        return allowed_range(report.findings[0], "pattern_4_share", vocabulary)

    assert (bounds(3, 4), bounds(4, 3)) == ((1, 50), (50, 99))


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        ("Colon, biopsy; No tumor present", Severity.NON_NEOPLASTIC),
        ("Left breast, biopsy; Fibroadenoma", Severity.BENIGN),
        ("Stomach, biopsy; Chronic gastritis with low grade dysplasia", Severity.PREMALIGNANT),
        ("Breast, biopsy; 1. Microcalcification 2. DCIS", Severity.IN_SITU),
        ("Colon, biopsy; Adenoma with adenocarcinoma", Severity.MALIGNANT),
        ("Brain, biopsy; Glioma", Severity.MALIGNANT),
        ("Brain, biopsy; Vorloma", Severity.UNKNOWN),
        ("Colon, biopsy; 1. Polyp 2. Vorlosarcoma, no necrosis", Severity.MALIGNANT),
        ("Colon, biopsy; Lipoma, with nothing to indicate a sarcoma", Severity.BENIGN),
        ("Skin, biopsy; Invasive melanoma that is not ulcerated", Severity.MALIGNANT),
        ("Skin, biopsy; Melanoma in situ", Severity.IN_SITU),
        ("Colon, biopsy; 1. Polyp 2. Leiomyosarcoma, no necrosis", Severity.MALIGNANT),
        ("", Severity.UNKNOWN),
    ],
)
def test_severity_is_that_of_the_gravest_statement(vocabulary, fields, text, severity):
    assert severity_of(fields(text), vocabulary) is severity
