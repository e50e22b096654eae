import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from slidescribe.reports.labels import read_label
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render, render_uncertain, render_withheld, restyled
from slidescribe.reports.report import Finding, Report
from slidescribe.reports.rules import derive, severity_of
from slidescribe.reports.styles.loading import load_style
from slidescribe.reports.vocabulary import Kind, Severity, Stance, load_vocabulary

VOCABULARY = load_vocabulary()
DIAGNOSES = [name for name, term in VOCABULARY.terms.items() if term.role == "diagnosis"]
FEATURES = [
    "erosion",
    "atrophy",
    "perineural invasion",
    "no evidence of ulcer",
    "suspicious for lymphovascular invasion",
]


@st.composite
def findings(draw, organ):
    term = VOCABULARY.term(draw(st.sampled_from(DIAGNOSES)), organ)
    if term.stance is Stance.ABSENT:
        return Finding(term.name)
    name = draw(st.sampled_from(["", "", "suspicious for ", "cannot exclude "])) + term.name
    values = {}
    # A plain "grade 2" is read in the diagnosis's own system, where it has one.
    shadowed = {VOCABULARY.attribute(attribute).refines for attribute in term.attributes}
    for attribute in map(VOCABULARY.attribute, term.attributes):
        if attribute.name not in shadowed and draw(st.booleans()):
            value = (
                st.integers(*attribute.range) if attribute.kind is Kind.QUANTITY else st.sampled_from(attribute.values)
            )
            values[attribute.name] = draw(
                st.sets(value, min_size=1).map(tuple) if attribute.kind is Kind.SET else value
            )
    return Finding(name, tuple(values.items()), tuple(draw(st.sets(st.sampled_from(FEATURES), max_size=3))))


@st.composite
def reports(draw):
    organ = draw(st.sampled_from(list(VOCABULARY.organs)))
    procedure = draw(st.sampled_from([row.name for row in VOCABULARY.rows.procedure]))
    notes = draw(st.sampled_from([(), (("muscle_proper", "present"),), (("muscle_proper", "absent"),)]))
    listed = draw(st.lists(findings(organ), min_size=1, max_size=3))
    return derive(Report(organ, procedure, tuple(listed), notes), VOCABULARY)


PHRASES = [
    *DIAGNOSES[::7],
    *FEATURES,
    "no",
    "favor",
    "not seen",
    "grade 2",
    "WHO grade 2",
    "Nottingham grade 1",
    "mitoses 3",
    "carcinoma",
    "Breast",
    "Gleason 3+4",
    "high grade",
    "Colon",
    "biopsy",
    "LVI",
    "absent",
    "Roe",
    "7",
]
JOINTS = [
    " ",
    ", ",
    " with ",
    " and ",
    " or ",
    ". ",
    "; ",
    ": ",
    "\n",
    "\n 2. ",
    " 1) ",
    " (",
    ") ",
    "?",
    "\r\n- ",
    ":\n",
]
WORD_SALAD = st.lists(st.tuples(st.sampled_from(PHRASES), st.sampled_from(JOINTS)).map("".join), max_size=8).map(
    "".join
)


@settings(max_examples=300)
@given(reports())
@example(Report(None, None, (Finding("suspicious for squamous intraepithelial lesion", (("cin_grade", 1),)),)))
@example(Report("Colon", "biopsy", (Finding("suspicious for colitis", (("inflammation_degree", "mild"),)),)))
@example(Report("Breast", "biopsy", (Finding("renal cell carcinoma", (("renal_grade", 1),)),)))
def test_parsing_a_rendering_gives_the_same_fields(report):
    assert parse(render(report, VOCABULARY), VOCABULARY).report == report


@settings(max_examples=400)
@given(st.text() | WORD_SALAD)
@example("1. Squamous cell carcinoma, grade 1\n2. Carcinoma, Nottingham grade 2")
@example("Carcinoma, grade 2, favor invasive lobular carcinoma")
@example("Carcinoma, WHO grade 2")
@example("Carcinoma, Nottingham grade 2")
@example("Breast; Carcinoma, WHO grade 2")
def test_any_text_parses_and_its_fields_survive_rendering(text):
    report = parse(text, VOCABULARY).report
    assert parse(render(report, VOCABULARY), VOCABULARY).report == report


@settings(max_examples=200)
@given(reports(), st.sampled_from(["cap", "rcpath"]))
def test_styled_text_gives_the_same_fields_and_label(report, style):
    text = render(report, style=style)
    assert parse(text).report == report
    assert read_label(text, VOCABULARY).report == read_label(render(report), VOCABULARY).report


@given(reports(), st.lists(reports(), max_size=2), st.sampled_from(["cap", "rcpath"]))
def test_a_styled_uncertain_draft_keeps_its_hedges(report, alternatives, style):
    text = render_uncertain(report, alternatives, VOCABULARY)
    styled = parse(restyled(text, VOCABULARY, load_style(style, VOCABULARY)))
    assert styled.report.doubt.startswith("Comment: Uncertain draft")
    assert set(styled.findings) == set(parse(text).findings)


@given(WORD_SALAD, WORD_SALAD)
@example("biopsy or", "; not seen")
@example("", "no evidence of malignancy. Breast: carcinoma")
def test_an_unknown_word_is_never_dropped(before, after):
    assert "Zyx9" in render(parse(f"{before} Zyx9 {after}", VOCABULARY), VOCABULARY)


@given(reports(), st.lists(reports(), max_size=2))
def test_an_uncertain_draft_parses_back_as_hedged(report, alternatives):
    parsed = parse(render_uncertain(report, alternatives, VOCABULARY), VOCABULARY)
    assert parsed.doubt
    assert any(f.favored or VOCABULARY.term(f.term).stance is Stance.HEDGED for f in parsed.report.findings)
    assert severity_of(parsed.report, VOCABULARY) >= Severity.UNKNOWN


@pytest.mark.parametrize(
    "text",
    [
        "Prostate, biopsy;\n  Acinar adenocarcinoma, Gleason's score 7 (4+3), grade group 3 (Gleason pattern 4: 75%), "
        "tumor volume: 12%",
        "Breast, excision;\n  1. Ductal carcinoma in situ\n  - Type: Solid and flat\n  - Nuclear grade: Low\n"
        "  - Necrosis: Present (Focal)\n  2. Duct ectasia",
        "Stomach, biopsy;\n  Chronic gastritis\n   with 1) ulcer\n        2) atrophy",
        "Urinary bladder, biopsy;\n  Chronic cystitis\n\nNote) The specimen does not include muscle proper.",
        "Colon, excision;\n  Adenocarcinoma, arising from villous adenoma with high grade dysplasia",
    ],
)
def test_the_default_form(fields, text):
    assert render(fields(text.lower()), VOCABULARY) == text


@pytest.mark.parametrize(
    ("best", "alternative", "line", "remark"),
    [
        (
            "Breast; fibroadenoma",
            "Breast; phyllodes",
            "Fibroepithelial tumor, favor fibroadenoma",
            "includes phyllodes tumor.",
        ),
        ("Prostate; no tumor", "Prostate; adenocarcinoma", "Favor no tumor present", "Cannot exclude adenocarcinoma."),
        (
            "Prostate; adenocarcinoma, Gleason 3+4",
            "Prostate; adenocarcinoma, Gleason 4+3",
            "Adenocarcinoma, favor Gleason's score 7 (3+4), grade group 2",
            "includes adenocarcinoma, Gleason's score 7 (4+3), grade group 3.",
        ),
        (
            "Colon; adenoma, low grade",
            "Colon; adenoma, high grade",
            "Adenoma, favor low grade dysplasia",
            "high grade dysplasia.",
        ),
        ("Colon; adenoma", "Rectum; adenoma", "Favor adenoma", "The site may be rectum."),
        ("Colon, biopsy; adenoma", "Colon, polypectomy; adenoma", "Favor adenoma", "The procedure may be polypectomy."),
    ],
)
def test_an_uncertain_draft_backs_off_and_names_its_alternative(fields, best, alternative, line, remark):
    text = render_uncertain(fields(best), [fields(alternative)], VOCABULARY)
    assert text.splitlines()[1].strip() == line
    assert text.endswith(remark)
    assert render(fields(text), VOCABULARY) == text
    assert fields(text).unrecognised == ()


def test_a_withheld_draft_has_no_findings_whatever_its_reason_says():
    parsed = parse(render_withheld("out_of_scope", "Unlike any\nadenocarcinoma. Carcinoma.svs"), VOCABULARY)
    assert parsed.report.findings == parsed.problems == ()
    assert parsed.doubt == "No draft (out of scope): Unlike any adenocarcinoma. Carcinoma.svs"
