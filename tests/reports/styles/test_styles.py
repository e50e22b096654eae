"""Styled text says what the fields say, and reads back to them."""

import pytest

from slidescribe import SlidescribeError
from slidescribe.reports.labels import Cause, read_label
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render, render_uncertain, render_withheld, restyled
from slidescribe.reports.report import Finding, Report
from slidescribe.reports.styles.layout import reads_back, write_fields
from slidescribe.reports.styles.loading import SHIPPED, load_style, shipped_style, style_of, with_style, with_usage_of
from slidescribe.reports.styles.validation import entry_errors
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary

VOCABULARY = load_vocabulary()
PROSTATE = "Prostate, core biopsy; Acinar adenocarcinoma, Gleason 3+4, pattern 4: 20%, tumor volume: 35%"
shipped = pytest.mark.parametrize("name", SHIPPED)


def in_style(text, name):
    return restyled(text, VOCABULARY, load_style(name, VOCABULARY))


@pytest.fixture
def style_file(tmp_path):
    def write(text):
        (tmp_path / "ours.toml").write_text(text, encoding="utf-8")
        return tmp_path / "ours.toml"

    return write


@pytest.mark.parametrize(
    ("text", "cap", "rcpath"),
    [
        (
            PROSTATE,
            "PROSTATE, NEEDLE CORE BIOPSY:\n- Prostatic acinar adenocarcinoma, Gleason score 3+4=7 (Grade Group 2), "
            "20% pattern 4, involving 35% of the tissue.",
            "Prostate, needle core biopsy:\nAcinar adenocarcinoma, Gleason score 3+4=7, Grade Group 2 (20% pattern 4), "
            "involving 35% of the tissue.",
        ),
        (
            "Esophagus, biopsy; No tumor present",
            "ESOPHAGUS, BIOPSY:\n- Negative for tumor.",
            "Oesophagus, biopsy:\nNo evidence of tumour.",
        ),
        (
            "Bladder, TURBT; Chronic cystitis\nNote) The specimen includes muscle proper.",
            "URINARY BLADDER, TRANSURETHRAL RESECTION:\n- Chronic cystitis.\n- Muscularis propria is present.",
            "Bladder, transurethral resection:\nChronic cystitis.\nDetrusor muscle is present.",
        ),
        (
            "Part A: Colon, biopsy; Lipoma\nPart B: Cervix, LEEP; HSIL, CIN 3",
            "A. COLON, BIOPSY:\n- Lipoma.\n\nB. CERVIX, LEEP:\n- High-grade squamous intraepithelial lesion (CIN 3).",
            "A. Colon, biopsy:\nLipoma.\n\nB. Cervix, LLETZ:\nCIN 3.",
        ),
    ],
)
def test_the_shipped_styles(text, cap, rcpath):
    assert (in_style(text, "cap"), in_style(cap, "rcpath"), in_style(rcpath, "reg")) == (
        cap,
        rcpath,
        render(parse(text)),
    )


@shipped
def test_every_entry_of_a_shipped_style_reads_back(name):
    assert entry_errors(shipped_style(name), VOCABULARY) == {}


@shipped
def test_every_diagnosis_reads_back_in_the_styles_own_layout(name):
    style = load_style(name, VOCABULARY)
    for term in (term.name for term in VOCABULARY.terms.values() if term.role == "diagnosis"):
        # In prose, a term narrows an organ such as the uterus.
        organ = next((one for one in VOCABULARY.organs_of(term) if not VOCABULARY.organs[one].contains), "Colon")
        report = Report(organ, "biopsy", (Finding(term),))
        assert reads_back(write_fields(report, VOCABULARY, style), report, VOCABULARY), term


@shipped
def test_regs_reports_keep_their_labels_and_lose_regs_words(name, reg):
    for text in set(reg("train.json").values()):
        if label := read_label(text, VOCABULARY).report:
            styled = render(label, style=name)
            assert read_label(styled, VOCABULARY).report == label
            assert not any(word in styled for word in ("Gleason's", "Note)", "muscle proper", "sono-", "tumor volume"))


@pytest.mark.parametrize(
    ("best", "rivals", "cap", "rcpath"),
    [
        (
            "Prostate, biopsy; no tumor",
            ["Prostate, biopsy; adenocarcinoma, Gleason 3+3"],
            "PROSTATE, BIOPSY:\n- Likely negative for tumor (see comment).\n\nComment: Uncertain draft, pending review "
            "by a pathologist. Cannot exclude adenocarcinoma, Gleason score 3+3=6 (Grade Group 1).",
            "Prostate, biopsy:\nProbably no evidence of tumour (see comment).\n\nComment: Uncertain draft, to be "
            "checked by a pathologist. It is not possible to exclude adenocarcinoma, Gleason score 3+3=6, "
            "Grade Group 1.",
        ),
        (
            "Colon, biopsy; adenoma",
            ["Colon, biopsy; no tumor", "Esophagus, biopsy; adenoma"],
            "COLON, BIOPSY:\n- Favor adenoma (see comment).\n\nComment: Uncertain draft, pending review by a "
            "pathologist. The specimen may be negative for tumor. The site may be esophagus.",
            "Colon, biopsy:\nProbable adenoma (see comment).\n\nComment: Uncertain draft, to be checked by a "
            "pathologist. There may be no evidence of tumour. The site may be oesophagus.",
        ),
    ],
)
def test_a_doubtful_draft_is_hedged_in_the_styles_words(fields, best, rivals, cap, rcpath):
    text = render_uncertain(fields(best), [fields(rival) for rival in rivals], VOCABULARY)
    assert (in_style(text, "cap"), in_style(cap, "rcpath"), in_style(rcpath, "reg")) == (cap, rcpath, text)
    assert read_label(cap, VOCABULARY).cause is read_label(rcpath, VOCABULARY).cause is Cause.HEDGED


@shipped
def test_a_withheld_draft_has_no_finding_in_any_style(name):
    text = render_withheld("out_of_scope", "Unlike any adenocarcinoma.")
    styled = in_style(text, name)
    assert styled.startswith("Comment: No draft (out of scope). Unlike any adenocarcinoma. ")
    assert (parse(styled).findings, parse(styled).report.doubt, in_style(styled, "reg")) == ((), styled, text)


@pytest.mark.parametrize(
    "text",
    [
        "Colon, biopsy; Adenoma, 3 mm",
        "Colon, biopsy; Fragments of adenoma",
        "Colon, biopsy; Adenoma\nComment: Telephoned.",
        "Colon, biopsy; Vorloma",
    ],
)
def test_a_persons_words_are_never_lost_to_a_style(text):
    assert in_style(text, "cap") == text


def test_a_users_file_changes_what_it_names_and_travels_with_the_vocabulary(style_file):
    path = style_file(
        'version = 1\n[layout]\nheader = "{organ} ({procedure}): "\ncapitals = "all"\n'
        '[attributes]\ngrade_group = ", ISUP grade {}"\n'
        'gleason_score = ", Gleason {gleason_primary}+{gleason_secondary}={}"'
    )
    stored = Vocabulary.from_json(with_style(VOCABULARY, path).to_json())
    path.unlink()
    assert render(parse("Prostate, biopsy; Adenocarcinoma, Gleason 4+3"), stored, style=style_of(stored)) == (
        "PROSTATE (BIOPSY): ADENOCARCINOMA, GLEASON 4+3=7, ISUP GRADE 3."
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[layout]", "start the file with the line `version = 1`"),
        ("version = 2", "has style format 2.*Upgrade"),
        ("version = 1\n[layout", "not valid TOML"),
        ('version = 1\n[layout]\nheadr = ""', "layout, headr: there is no such field"),
        ('version = 1\n[layout]\nheader = "{organ}:"', r"must hold \{organ\} and \{procedure\} once"),
        ('version = 1\n[layout]\nfinding = "{0.__class__} {}"', "no other braces"),
        ('version = 1\n[layout]\nfinding = "Not {}"', "layout, finding: .*does not read back"),
        ('version = 1\n[layout]\npart = "{part}{}"', "does not read back as two parts"),
        ('version = 1\n[terms]\nadenomma = "adenoma"', "no term 'adenomma'. Write 'adenoma'"),
        ('version = 1\n[terms]\nadenoma = "adenocarcinoma"', "terms, adenoma: .*does not read back"),
        ("version = 1\n[terms]\nadenoma = 3", 'this must be text in "quotes"'),
        ('version = 1\n[attributes]\ngrade_group = ", group {gleason}"', "needs {} for its value"),
        ('version = 1\n[attributes]\ngrade_group = ", GG {} {size}"', "no attribute 'size'"),
        ('version = 1\n[values]\ngrade = { low = "high" }', "values, grade, low: .*does not read back"),
        ('version = 1\n[hedges]\nfavored = "{}"', "hedges, favored: .*does not read back"),
        ('version = 1\n[remarks]\nuncertain = "Please check."', "marks a draft"),
        ('version = 1\n[remarks]\nwithheld = "{status}: {reason}"', "marks a draft"),
        ('version = 1\n[spellings]\nbenign = "malignant"', "'malignant' is not read as 'benign'"),
    ],
)
def test_a_fault_in_a_file_is_named(style_file, text, message):
    with pytest.raises(SlidescribeError, match=f"ours.toml.*{message}"):
        load_style(style_file(text), VOCABULARY)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(SlidescribeError, match=r"no style nhs\. Give one of cap, rcpath, reg, or a file"):
        load_style("nhs", VOCABULARY)


def test_an_older_models_vocabulary_takes_a_copy_of_a_shipped_style(request, style_file):
    old = Vocabulary.from_json((request.path.parents[1] / "format_1" / "vocabulary.json").read_text(encoding="utf-8"))
    text = render(parse(PROSTATE, old), old, style=style_file(SHIPPED["rcpath"].read_text(encoding="utf-8")))
    assert "Gleason score 3+4=7, Grade Group 2" in text
    assert parse(text, old).report == parse(PROSTATE, old).report


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        (["Colon, biopsy;\n  Adenoma", "Left colon, biopsy; Adenoma, 3 mm", "Colon, biopsy: Lipoma"], None),
        (["FINAL DIAGNOSIS:\nA. COLON, BIOPSY:\n- ADENOMA, PER QUILLFEATHER."], "cap"),
        (["Colon, biopsy: No evidence of tumor."], "cap"),
        (["Oesophagus, biopsy: Negative for tumour."], "rcpath"),
        (["Clinical details: Bleeding.\nConclusion: Colon, biopsy - Adenoma.\nAuthorised by Quillfeather"], "rcpath"),
    ],
)
def test_training_keeps_only_the_name_of_the_nearest_style(texts, name):
    rows = with_usage_of(VOCABULARY, texts).rows
    assert rows.style == name
    assert bool(rows.templates) == (name is None)


@shipped
def test_another_organs_alternative_is_in_the_styles_words_too(fields, name):
    rivals = [fields(PROSTATE), fields("Colon, biopsy; No tumor present")]
    text = render_uncertain(fields("Breast, biopsy; Fibroadenoma"), rivals, VOCABULARY)
    assert "Gleason's score 7" in text and "Gleason score 3+4=7" in in_style(text, name)
    assert "no tumor present" in text and " present" not in in_style(text, name)
