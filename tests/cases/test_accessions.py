"""Which report, and which of its parts, a slide's name leads to."""

from pathlib import Path

import pytest

from slidescribe import SlidescribeError
from slidescribe.cases.accessions import Mismatch
from slidescribe.cases.case import Source
from slidescribe.cases.entries import Entry, read_reports
from slidescribe.cases.join import join_cases
from slidescribe.cases.slide_names import Naming
from slidescribe.reports.labels import read_label
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.workflows.steps.archive import NameMatcher

TERMS = ["tubular adenoma", "hyperplastic polyp", "adenocarcinoma"]
LETTERED = "\n".join(f"{part}. Colon, biopsy: {term}." for part, term in zip("ABC", TERMS, strict=True))
NUMBERED = "\n".join(f"{part}. Colon, biopsy: {term}." for part, term in zip("123", TERMS, strict=True))
LONE = "Colon, biopsy: Tubular adenoma."


def matched(names, reports=None, table=(), naming=None):
    rows = [Entry(id, report=text) for id, text in reports.items()] if isinstance(reports, dict) else reports or []
    matching = NameMatcher(Naming(naming))(names, rows, table)
    sources = [Source(name, Path(name)) for name in names if name not in matching.set_aside]
    return join_cases(sources, matching.reports, matching.table), matching


def terms(names, *arguments, **options):
    """Each slide's diagnosis, or None."""
    labels = {
        source.id: read_label(case.report or "", load_vocabulary()).report
        for case in matched(names, *arguments, **options)[0].cases
        for source in case.sources
    }
    return [label and label.findings[0].term for label in map(labels.get, names)]


def groups(names, *arguments, **options):
    cases = matched(names, *arguments, **options)[0].cases
    return [(case.accession, case.part, len(case.sources)) for case in cases]


SCHEMES = [
    ("S24-01007", "S24-01007_{letter}{block}_L{level}.svs"),
    ("S24-01007", "s24-1007 {letter}{block}-{level}.NDPI"),
    ("S24-01007", "S2401007{letter}{block}-{level}.svs"),
    ("S24-01007", "S24-01007-{letter}-{block}-{level} HE - 2024-03-14 10.22.31.ndpi"),
    ("S24-01007", "20240314_S24_01007_part{letter}_block{block}_level{level}_H&E.tiff"),
    ("S24-01007", "S24-01007_P{number}_B{block}_L{level}.svs"),
    ("S24-01007", "S24-01007_40x_{letter}{block}_L{level}.svs"),
    ("S24-01007", "S24-01007_14-03-2024_{letter}{block}-{level}_HE_ER.svs"),
    ("SP-2024-1007", "SP-2024-1007-{number}-{block}-{level}.svs"),
    ("24-SP-01007", "24-SP-01007_{number}{lettered_block}_L{level}.mrxs"),
    ("H12345/24", "H12345-24.{letter}{block}.{level}.isyntax"),
    ("24H001007", "24H001007;0{number};0{block};{level}.svs"),
]


def named(scheme):
    slides = [(number, block, level) for number in (1, 2, 3) for block, level in ((1, 1), (1, 2), (2, 1))]
    return [
        scheme.format(letter="ABC"[n - 1], number=n, block=block, lettered_block="AB"[block - 1], level=level)
        for n, block, level in slides
    ]


@pytest.mark.parametrize("text", [LETTERED, NUMBERED], ids=["lettered", "numbered"])
@pytest.mark.parametrize(("accession", "scheme"), SCHEMES)
def test_a_parts_blocks_and_levels_are_one_case_with_that_parts_label(accession, scheme, text):
    assert terms(named(scheme), {accession: text}) == [term for term in TERMS for _ in range(3)]
    assert [(name, count) for name, _, count in groups(named(scheme), {accession: text})] == [(accession, 3)] * 3


@pytest.mark.parametrize("scheme", [scheme for _, scheme in SCHEMES])
def test_with_no_table_the_cases_are_the_same(scheme):
    found = groups(named(scheme))
    assert [count for *_, count in found] == [3, 3, 3] and len({accession for accession, *_ in found}) == 1
    assert [part for _, part, _ in found] in (list("ABC"), list("123"))


@pytest.mark.parametrize(
    "names",
    [
        ["TCGA-A1-A0SB-01Z-00-DX1.svs", "TCGA-A1-A0SB-01Z-00-DX2.svs"],
        ["PIT_01_05996_01.tiff", "PIT_01_05996_02.tiff"],
        ["patient_001_node_0.tif", "patient_001_node_1.tif"],
        ["GTEX-1117F-0126.svs", "GTEX-1117F-0226.svs"],
        ["C3L-00081-21.svs", "C3L-00081-26.svs"],
        ["north_S24-01007_A1.svs", "south_S24-01007_A2.svs"],
        ["S24-01007_1.svs", "S24-01007_2.svs"],
        ["S24-01007_II.svs", "S24-01007_III.svs"],
        ["S24-01007_L1_A1.svs", "S24-01007_L1_B1.svs"],
        ["S24-01007_881204.svs", "S24-01007_881377.svs"],
        ["SR1482_40X_HE_T001_01.czi", "SR1482_40X_HE_T002_01.czi"],
        ["SOB_M_DC-14-2523-40-001.png", "SOB_M_DC-14-2523-40-002.png"],
        ["SOB_M_MC-14-18842D-40-001.png", "SOB_M_MC-14-18842D-40-002.png"],
        ["SOB_B_F-14-21998CD-40-001.png", "SOB_B_F-14-21998CD-40-002.png"],
        ["TMA2019-001_A1.tif", "TMA2019-001_A2.tif"],
        ["IMG20240314_1_1.jpg", "IMG20240314_1_2.jpg"],
    ],
)
def test_names_that_do_not_plainly_share_a_part_are_never_pooled(names):
    assert [count for *_, count in groups(names)] == [1, 1]


def test_the_patches_of_one_breakhis_biopsy_are_one_patients():
    cohort, _ = matched(["SOB_M_DC-14-13412-40-001.png", "SOB_M_LC-14-13412-400-002.png", "SOB_B_A-14-22549G-40-1.png"])
    assert [case.patient for case in cohort.cases] == ["SOB-14-13412", "SOB-14-13412", "SOB-14-22549"]


def test_an_accessions_only_slide_raises_no_question_of_grouping():
    _, matching = matched(["LAB_02_00001_01.tiff", "LAB_02_00002_01.tiff", "LAB_02_00002_02.tiff"])
    assert [one.id for one in matching.unmatched] == ["LAB_02_00002_01.tiff", "LAB_02_00002_02.tiff"]


def test_inputs_with_no_report_have_no_say_in_where_the_patients_came_from():
    assert matched(["a", "b", "c"], [Entry("a", patient="7", report=LONE)])[0].patient_rule == "the patient column"


def test_an_accession_is_not_found_inside_a_longer_number():
    reports = {"S24-100": LONE, "S24-1007": "Colon, biopsy: Adenocarcinoma."}
    assert terms(["S24-100_A7.svs", "S24-1007_A1.svs", "S24-10070_A1.svs"], reports) == [TERMS[0], TERMS[2], None]


def test_a_range_in_the_text_labels_each_of_its_parts():
    text = "A-C. Prostate, biopsy: Benign prostatic tissue.\nD. Prostate, biopsy: Adenocarcinoma, Gleason 3+4=7."
    names = [f"S24-01007_{part}1.svs" for part in "ABCD"]
    first, second, third, fourth = terms(names, {"S24-01007": text})
    assert first == second == third != fourth and "adenocarcinoma" in fourth
    assert [part for _, part, _ in groups(names, {"S24-01007": text})] == list("ABCD")


def test_a_cancer_in_some_cores_of_a_range_labels_none_of_them():
    text = "A-C. Prostate, biopsies: Adenocarcinoma, Gleason 3+4=7, involving 1 of 3 cores.\nD. Prostate: Benign."
    assert terms(["S24-01007_B1.svs"], {"S24-01007": text}) == [None]
    assert "adenocarcinoma" in terms(["S24-01007_A-C.svs"], {"S24-01007": text})[0]


def test_a_slide_of_several_parts_has_a_label_only_if_they_agree():
    text = f"{LETTERED}\nD. Colon, biopsy: Adenocarcinoma."
    assert terms(["S24-01007_A-B.svs", "S24-01007_C-D.svs"], {"S24-01007": text}) == [None, "adenocarcinoma"]


def test_a_header_above_the_parts_and_an_amendment_below_them_count():
    text = "Colon, biopsies:\nA. Cecum: Tubular adenoma.\nB. Sigmoid: Tubular adenoma.\n\nAMENDED DIAGNOSIS:\n"
    text += "B. Sigmoid: Adenocarcinoma."
    assert terms(["S24-01007_A1.svs", "S24-01007_B1.svs"], {"S24-01007": text}) == [TERMS[0], TERMS[2]]


def test_l_is_a_part_among_lettered_slides_and_else_a_level():
    twelve = "\n".join(f"{part}. Colon, biopsy: {TERMS[part == 'L']}." for part in "ABCDEFGHIJKL")
    assert terms(["S24-01007_A1.svs", "S24-01007_L1.svs"], {"S24-01007": twelve}) == TERMS[:2]
    assert groups(["S24-01007_L1.svs", "S24-01007_L2.svs"], {"S24-01007": LONE}) == [("S24-01007", None, 2)]
    with pytest.raises(SlidescribeError, match=r"read two ways: S24-01007_L1\.svs"):
        matched(["S24-01007_L1.svs", "S24-01007_L2.svs"], {"S24-01007": twelve})


def test_a_bare_number_is_a_part_only_where_the_reports_bear_that_out():
    names = [f"S24-01007_{number}.svs" for number in (1, 2, 3)]
    assert terms(names, {"S24-01007": NUMBERED}) == TERMS
    assert groups(names, {"S24-01007": LONE}) == [("S24-01007", None, 3)]
    with pytest.raises(SlidescribeError, match="two ways"):
        matched([*names, "S24-01007_4.svs", "S24-01007_5.svs"], {"S24-01007": NUMBERED})


def test_two_readings_stop_the_command_and_an_option_or_a_column_settles_them():
    names, reports = [f"S24-01007_{number}.svs" for number in (1, 2, 3)], {"S24-01007": LETTERED}
    with pytest.raises(SlidescribeError, match=r"two ways.*parts A, B, C.*--naming, as in '\{accession\}_\{part\}\*'"):
        matched(names, reports)
    assert terms(names, reports, naming="{accession}_{part}*") == TERMS
    assert groups(names, reports, naming="{accession}_*") == [("S24-01007", None, 3)]
    table = [Entry(name, part=part) for name, part in zip(names, "AAC", strict=True)]
    assert terms(names, reports, table) == [TERMS[0], TERMS[0], TERMS[2]]


def test_b_in_every_name_may_be_the_block():
    reports = {f"S24-0100{number}": LETTERED for number in range(3)}
    with pytest.raises(SlidescribeError, match="two ways"):
        matched([f"{accession}_B{block}.svs" for accession in reports for block in (1, 2)], reports)


def test_a_name_that_fits_two_rows_stops_the_command():
    with pytest.raises(SlidescribeError, match=r"fit two rows: S24-01007-1_A1\.svs \(S24-01007 or S24-01007-1\)"):
        matched(["S24-01007-1_A1.svs"], {"S24-01007": LETTERED, "S24-01007-1": LONE})


@pytest.mark.parametrize("pattern", ["{part}", "{accession}_{piece}", "{accession}{accession}", "{accession}#{part}"])
def test_a_pattern_that_cannot_work_is_refused(pattern):
    with pytest.raises(SlidescribeError, match="--naming"):
        matched(["S24-01007_A1.svs"], {"S24-01007": LONE}, naming=pattern)


def test_no_name_is_read_on_request():
    assert groups(["S24-01007_A1.svs", "S24-01007_A2.svs"], naming="none") == [(None, None, 1)] * 2


def test_a_part_is_never_guessed():
    unlettered = LETTERED.replace("A. ", "").replace("B. ", "").replace("C. ", "")
    names = ["S24-01007_A1.svs", "S24-01007_B1.svs"]
    assert terms(names, {"S24-01007": unlettered}) == [None, None]
    assert terms(names, {"S24-01007": "Prostate, biopsies: Adenocarcinoma."}) == [None, None]
    assert terms(["S24-01007_HE.svs"], {"S24-01007": LETTERED}) == [None]
    assert terms(names[:1], {"S24-01007": LONE}) == TERMS[:1]


@pytest.mark.parametrize(
    "stain", ["_p63", " PIN-4", "-Ki67", "_CK5-6", "_IHC_2", "_HP", "_PAS-D", "p504s", "_34bE12", "_ERPR", "_AMACRp63"]
)
def test_another_stain_is_set_aside_and_the_case_keeps_its_he(stain):
    cohort, matching = matched(["S24-01007_A1_HE.svs", f"S24-01007_A1{stain}.svs"], {"S24-01007": LONE})
    assert [[source.id for source in case.sources] for case in cohort.reported] == [["S24-01007_A1_HE.svs"]]
    assert matching.set_aside == {f"S24-01007_A1{stain}.svs"}


def test_what_has_no_partner_is_listed():
    names = ["S24-01007_A1.svs", "S24-01007_D1.svs", "S24-02000_A1.svs"]
    cohort, matching = matched(names, {"S24-01007": LETTERED, "S24-03000": LONE})
    assert (cohort.unreported, cohort.unmatched_reports) == (("S24-02000_A1.svs",), ("S24-03000",))
    assert [(one.kind, one.part) for one in matching.unmatched] == [
        (Mismatch.PART_NOT_IN_REPORT, "D"),
        (Mismatch.PART_WITHOUT_SLIDE, "B"),
        (Mismatch.PART_WITHOUT_SLIDE, "C"),
    ]
    assert terms(names, {"S24-01007": LETTERED}) == [TERMS[0], None, None]


def test_an_accession_is_one_patients_whatever_the_rows_say():
    rows = [Entry(f"S24-01007_{part}1.svs", patient=patient, report=LONE) for part, patient in ("Ax", "By")]
    rows += [Entry("S24-01008", patient="y", report=LONE), Entry("S24-01009", report=LETTERED)]
    names = [rows[0].id, rows[1].id, "S24-01008_A1.svs", "S24-01009_A1.svs", "S24-01009_B1.svs"]
    assert [case.patient for case in matched(names, rows)[0].cases] == ["x", "x", "x", "S24-01009", "S24-01009"]


def test_a_slides_own_row_with_the_whole_report_gives_its_part():
    names = ["S24-01007_A1.svs", "S24-01007_C1.svs", "S24-01007_C2.svs"]
    assert terms(names, dict.fromkeys(names, LETTERED)) == [TERMS[0], TERMS[2], TERMS[2]]
    assert [case.id for case in matched(names, dict.fromkeys(names, LETTERED))[0].cases] == names


def test_a_slide_with_its_own_row_has_its_number_judged_as_any_other():
    names = [f"S24-01007_{number}.svs" for number in (1, 2, 3)]
    assert terms(names, dict.fromkeys(names, NUMBERED)) == TERMS
    beyond = [*names, "S24-01007_4.svs", "S24-01007_5.svs"]
    assert terms(beyond, dict.fromkeys(beyond, NUMBERED)) == [None] * 5


@pytest.mark.parametrize(
    "table",
    [
        "Accession #,Part,Final Dx\nS24-01007,A,{}\nS24-01007,Part b.,{}\n",
        "Lab No;Specimen Part;Diagnosis\nS24-01007;1;{}\nS24-01007;02;{}\n",
        "id,report\nS24-01007_A,{}\nS24-01007 B,{}\n",
        "ID,Acc No,Part,Clinical Diagnosis,Final Diagnosis\n1,S24-01007,A,Cancer,{}\n2,S24-01007,B,Cancer,{}\n",
    ],
)
def test_an_export_may_have_a_row_a_part(tmp_path, table):
    (tmp_path / "export.csv").write_text(table.format(*(f"Colon: {term}" for term in TERMS)))
    names = ["S24-01007_A1.svs", "S24-01007_B1_L1.svs", "S24-01007_B1_L2.svs"]
    assert terms(names, read_reports(tmp_path / "export.csv")) == [TERMS[0], TERMS[1], TERMS[1]]
    assert [count for *_, count in groups(names, read_reports(tmp_path / "export.csv"))] == [1, 2]


def test_a_check_letter_in_the_accession_is_no_part():
    names = ["H24.0012345.B_A1.svs", "H24.0012345.B_C1.svs"]
    assert terms(names, {"H,24.0012345.B": LETTERED}) == [TERMS[0], TERMS[2]]


def test_an_accessions_facts_reach_its_parts():
    table = [Entry("S24-1007", patient="7", site="North", mpp="0.25")]
    for reports in ({"S24-01007": LETTERED}, None):
        cases = matched(["S24-01007_A1.svs", "S24-01007_B1.svs"], reports, table)[0].cases
        assert [(case.patient, case.site, case.sources[0].mpp) for case in cases] == [("7", "North", 0.25)] * 2


def table_of(folder, text):
    (folder / "table.csv").write_text(text)
    return read_reports(folder / "table.csv")


@pytest.mark.parametrize("name", ["ab12345678c1f00d2800f6170c399693.tiff", "a1234567-1b2c-11eb-8d01-001a7dda7111.ndpi"])
def test_a_hash_holds_no_accession(name):
    assert [(case.id, case.accession) for case in matched([name])[0].cases] == [(name, None)]


@pytest.mark.parametrize("scheme", ["S24-01007_Smith_{}1.svs", "S24-01007_L2_{}1.svs", "{}1_S24-01007.svs"])
def test_a_letter_among_other_words_is_the_part_only_where_the_reports_bear_that_out(scheme):
    assert terms([*map(scheme.format, "ABC")], {"S24-01007": LETTERED}) == TERMS
    with pytest.raises(SlidescribeError, match="two ways"):
        matched([*map(scheme.format, "BF")], {"S24-01007": LETTERED})


def test_a_slide_of_two_parts_never_takes_the_first_ones_label():
    for tail in ("A1+B1", "A1 & B1", "A to C", "A_and_B"):
        assert terms([f"S24-01007_{tail}.svs"], {"S24-01007": LETTERED}) == [None]
    with pytest.raises(SlidescribeError, match="two ways"):
        matched(["S24-01007_A1-C1.svs"], {"S24-01007": LETTERED})


@pytest.mark.parametrize(("row", "other"), [("24-01007", "C24-01007"), ("01007", "S23-01007")])
def test_a_shortened_accession_does_not_take_two_accessions_slides(row, other):
    assert terms(["S24-01007_A1.svs", "rescan_S24-01007_B1.svs"], {row: LETTERED}) == TERMS[:2]
    with pytest.raises(SlidescribeError, match="different accessions"):
        matched(["S24-01007_A1.svs", f"{other}_A1.svs"], {row: LETTERED})


@pytest.mark.parametrize(
    ("column", "cells"), [("stain", ['"H&E, p63"', "PAS"]), ("accession", ["S24-01007"] * 2), ("part", "21")]
)
@pytest.mark.parametrize("ids", [["S24-01007", "S24-01008"], ["one", "two"]])
def test_a_row_a_slide_keeps_its_label_whatever_its_further_columns(tmp_path, ids, column, cells):
    rows = [f"{id},Colon: {term},{cell}\n" for id, term, cell in zip(ids, TERMS, cells, strict=False)]
    names = [f"{ids[0]}.svs", f"{ids[1]}.svs", f"{ids[0]}_mask.tif"]
    assert terms(names, table_of(tmp_path, f"id,report,{column}\n{''.join(rows)}")) == [*TERMS[:2], None]


def test_a_mask_is_no_slide_of_the_row_that_it_is_named_after():
    assert terms(["S24-01007.svs", "S24-01007_L2.svs", "S24-01007_mask.tif"], {"S24-01007": LONE}) == [
        *[TERMS[0]] * 2,
        None,
    ]


def test_a_column_of_folds_named_part_picks_no_lettered_part():
    text = "A. Lymph node, excision: Negative for carcinoma.\nB. Colon, colectomy: Adenocarcinoma."
    assert terms(["one.svs"], [Entry("one", report=text, part="1")]) == ["adenocarcinoma"]


@pytest.mark.parametrize(("count", "patient"), [(4, "p{}"), (13, "")])
def test_a_studys_accession_does_not_make_its_patients_one(tmp_path, count, patient):
    rows = "".join(f"s{number},Colon: Polyp,GSE1234,{patient.format(number)}\n" for number in range(count))
    table = table_of(tmp_path, f"id,report,accession,patient\n{rows}")
    assert len({case.patient for case in matched([f"{row.id}.svs" for row in table], table)[0].cases}) == count


def test_an_exports_column_of_addenda_is_read_with_its_report(tmp_path):
    row = f'S24-01007,"{LETTERED}",B. Deeper levels show adenocarcinoma.,No\n'
    names = ["S24-01007_A1.svs", "S24-01007_B1.svs"]
    assert terms(names, table_of(tmp_path, f"Accession,Diagnosis,Addendum 1,Amended\n{row}")) == TERMS[::2]
    assert terms(names, table_of(tmp_path, f"id,report,Addendum 1,Amended\n{row}")) == TERMS[:2]
