import json
from itertools import cycle
from pathlib import Path

import pytest

from slidescribe.errors import SlidescribeError
from slidescribe.reports.labels import read_label
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render
from slidescribe.reports.report import Finding, Report
from slidescribe.reports.vocabulary import Severity, Vocabulary, load_vocabulary

KIDNEY = """
[[organ]]
name = "Kidney"
synonyms = ["renal"]

[[term]]
name = "clear cell renal cell carcinoma"
synonyms = ["ccRCC", "clear cell [renal|] carcinoma"]
parent = "Carcinoma"

[[term]]
name = "Fibroadenoma"
synonyms = ["FA"]

[[attribute]]
name = "nucleolar_grade"
kind = "ordinal"
of = ["clear cell renal cell carcinoma"]
values = [1, 2, 3, 4]
write = [", nucleolar grade {}"]
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "ours.toml").write_text(text, encoding=encoding)
        return load_vocabulary(tmp_path / "ours.toml")

    return write_and_load


def test_a_scale_can_mix_numbers_and_words(load):
    vocabulary = load(KIDNEY.replace("[1, 2, 3, 4]", '[1, "2a", "2b"]'))
    grades = [parse(f"ccRCC, nucleolar grade {grade}", vocabulary).report.findings[0] for grade in ("1", "2b")]
    assert [finding.get("nucleolar_grade") for finding in grades] == [1, "2b"]


def test_no_break_spaces_are_spaces(load):
    assert load(KIDNEY.replace(" ", "\N{NO-BREAK SPACE}")).to_json() == load(KIDNEY).to_json()


def test_no_phrase_means_two_rows(vocabulary):
    assert list(vocabulary.lexicon.clashes()) == []


def organs_to_try(vocabulary):
    """Give each term its own organs and two others, which take turns so that every organ meets many terms."""
    others = cycle(vocabulary.organs)
    for name, row in vocabulary.terms.items():
        lineage = [row, *map(vocabulary.term, vocabulary.ancestors(name))]
        special = [organ for term in lineage for organ in term.in_organ]
        yield name, dict.fromkeys([*vocabulary.organs_of(name), *special, next(others), next(others)])


def test_every_term_is_read_back_as_itself(vocabulary, fields):
    for name, organs in organs_to_try(vocabulary):
        for organ in organs:
            report = fields(f"{organ}, biopsy; {name}")
            assert (report.organ, [finding.term for finding in report.findings]) == (organ, [name])
            assert fields(render(report, vocabulary)) == report


def test_codes_agree_with_severity_and_cancers_have_cancers_as_parents(vocabulary):
    for organ in vocabulary.organs:
        for term in (vocabulary.term(name, organ) for name in vocabulary.terms):
            if term.code:
                assert term.code.endswith("/3") == (term.severity is Severity.MALIGNANT), term.name
            if term.parent and term.severity >= Severity.IN_SITU:
                assert vocabulary.term(term.parent, organ).severity is term.severity, term.name


def test_a_term_can_mean_different_things_by_organ(vocabulary):
    assert vocabulary.ancestors("adenocarcinoma", "Lung")[0] == "non-small cell carcinoma"
    assert vocabulary.ancestors("adenocarcinoma", "Colon") == ("carcinoma", "malignant neoplasm")
    assert "gleason_score" in vocabulary.term("adenocarcinoma", "Prostate").attributes
    assert "gleason_score" not in vocabulary.term("adenocarcinoma", "Colon").attributes


def test_names_are_found_by_any_wording(vocabulary):
    assert vocabulary.term("Invasive ductal carcinoma").code == "8500/3"
    assert vocabulary.term("Phyllodes tumour").parent == "fibroepithelial lesion"
    assert vocabulary.term("vorloma").severity is Severity.UNKNOWN
    organs = [vocabulary.organ_named(text) for text in (" BLADDER", "gall bladder", "swim bladder")]
    assert organs == ["Urinary bladder", "Gallbladder", None]
    assert vocabulary.procedure_named("core biopsy") == "core-needle biopsy"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_file_adds_rows_and_extends_ours(load, encoding):
    vocabulary = Vocabulary.from_json(load(KIDNEY, encoding).to_json())
    parsed = parse("Renal biopsy: ccRCC, nucleolar grade III", vocabulary)
    assert parsed.problems == ()
    assert render(parsed.report, vocabulary) == "Kidney, biopsy;\n  Clear cell renal cell carcinoma, nucleolar grade 3"
    assert vocabulary.term("ccRCC").severity is Severity.MALIGNANT
    assert vocabulary.term("FA").code == vocabulary.term("benign fibroadenoma").code == "9010/0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[term]\n", "not valid TOML.*line 1"),
        ('[[term]]\nname = "nevus"\nseverity = "mild"', "term 'nevus', severity.*non-neoplastic, benign"),
        ('[[term]]\nname = "nevus"\nsynonym = ["mole"]', "term 'nevus', synonym"),
        ('[[term]]\nname = "nevus"\nsynonyms = "mole"', "term 'nevus', synonyms.*list"),
        ('[[term]]\nparent = "polyp"', "name"),
        ('[term]\nname = "nevus"', r"term.*\[\[term\]\]"),
        ('[[term]]\nname = "nevus"\nparent = "mole"', "'mole', which has no row"),
        ('[[term]]\nname = "nevus"\nsynonyms = ["{depth} nevus"]', "'depth', which has no row"),
        ('[[term]]\nname = "carcinoma"\nparent = "adenocarcinoma"', "its own ancestor"),
        ('[[term]]\nname = "DCIS"', "'ductal carcinoma in situ' share a wording"),
        ('[[attribute]]\nname = "depth"\nkind = "ordinal"\nvalues = [1]', "needs a wording"),
        ("version = 3", "format 3"),
        ('[[term]]\nname = ""', "term without a name, name: a name needs a letter"),
        ('[[term]]\nname = "nevus"\nsynonyms = ["[blue|red nevus"]', "close each"),
        ('[[clue]]\nname = "x"\nendings = ["oma"]\nseverity = "benign"\nparent = "mole"', "'mole', which has no row"),
        ('[[attribute]]\nname = "tumor_volume"\nrange = [100, 0]', "from low to high"),
        ('[[attribute]]\nname = "grade_group"\nread = ["[GG {}|group {}]"]', "none inside another"),
        ('[[attribute]]\nname = "grade_group"\nread = ["GG {grade_group=6}"]', "grade_group the value 6"),
        ('[[attribute]]\nname = "grade_group"\ntable = { "3+3" = 0 }', r"is 0 for the inputs 3\+3"),
        ('[[attribute]]\nname = "differentiation"\nsynonyms.poor = ["G3"]', "the value 'poor'"),
        ('[[rule]]\nname = "r"\nattribute = "grade_group"\nwhen.gleason_primary = "3"', "the value '3'"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(load, text, message):
    with pytest.raises(SlidescribeError, match=f"ours.toml.*{message}"):
        load(text)


@pytest.mark.parametrize(("wording", "general"), [("BCC", "basal cell carcinoma"), ("blue nevus", "blue nevus")])
def test_a_users_wording_wins_over_a_general_row(load, fields, wording, general):
    text = f"Skin, biopsy: {wording}"
    ours = load(f'[[term]]\nname = "vorlic nodule"\nsynonyms = ["{wording}"]\nseverity = "benign"')
    assert fields(text).findings == (Finding(general),)
    for vocabulary in (ours, Vocabulary.from_json(ours.to_json())):
        assert read_label(text, vocabulary).report == Report("Skin", "biopsy", (Finding("vorlic nodule"),))


def test_two_rows_of_a_user_cannot_share_a_wording(load):
    with pytest.raises(SlidescribeError, match="share a wording"):
        load('[[term]]\nname = "vorloma"\nsynonyms = ["VZ"]\n[[term]]\nname = "zembloma"\nsynonyms = ["VZ"]')


def test_an_unknown_diagnosis_is_a_label_once_a_users_file_names_it(load, label):
    text = "Colon, biopsy: Vorloma. No zembloma."
    ours = load("".join(f'[[term]]\nname = "{name}"\nseverity = "benign"\n' for name in ("vorloma", "zembloma")))
    assert label(text).report is None
    assert read_label(text, ours).report.findings == (Finding("vorloma"), Finding("no evidence of zembloma"))


def test_a_newer_stored_vocabulary_is_refused():
    with pytest.raises(SlidescribeError, match="format 7"):
        Vocabulary.from_json('{"version": 7, "new": 1}')


def test_a_stored_vocabulary_takes_the_word_lists_that_it_lacks_from_todays(vocabulary):
    stored = json.loads(vocabulary.to_json())
    stored["words"] = {"with": ["plus"]}
    older = Vocabulary.from_json(json.dumps(stored))
    report = parse("Colon, biospy; Adenoma plus erosion and ulcer present", older).report
    assert (report.procedure, report.findings[0].accompanied_by) == ("biopsy", ("erosion", "ulcer"))


def test_the_manuals_example_works(load):
    manual = (Path(__file__).parents[3] / "docs" / "reports.md").read_text(encoding="utf-8")
    vocabulary = load(manual.partition("```toml")[2].partition("```")[0])
    report = parse("Renal biopsy: ccRCC, ISUP grade 3", vocabulary).report
    assert render(report, vocabulary) == "Kidney, biopsy;\n  Clear cell renal cell carcinoma, nucleolar grade 3"
