from pathlib import Path

import pytest

from slidescribe.cases.case import Source
from slidescribe.errors import SlidescribeError
from slidescribe.features.discovery import Inputs
from slidescribe.workflows.steps.cohorts import reported_cohort, reported_cohorts, split_into_phases
from slidescribe.workflows.steps.folds import fold_groups
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.tables import Tables


@pytest.fixture
def table(tmp_path):
    def write(name, *rows):
        (tmp_path / f"{name}.csv").write_text("\n".join(rows))
        return tmp_path / f"{name}.csv"

    return write


def slides(*ids):
    return Inputs([Source(id, Path(id)) for id in ids], [], {})


@pytest.mark.parametrize(
    ("heading", "trained", "tested"),
    [
        ("case_id", "PIT_01_1_01,s1", "PIT_01_1_02,s2"),
        ("case_id", "TCGA-A1-0001-01Z,s1", "TCGA-A1-0001-02Z,s2"),
        ("patient", "TCGA-A1-0001-01Z,Ann", "TCGA-A1-0001-02Z,"),
        ("case_id", "PIT_01_1_01,P1", "PIT_01_2_01,P1"),
        ("case_id", "TCGA-A1-0001-01Z,P1", "local,P1"),
        ("patient", "a,p1", "b,P1"),
        ("MRN", "TCGA-A1-0001-01Z,100", "local,100"),
    ],
)
def test_a_patient_is_known_across_the_tables_of_a_comparison(table, heading, trained, tested):
    train = table("train", f"id,{heading},report", f"{trained},Polyp", "other,7,Polyp")
    test = table("test", f"id,{heading},report", f"{tested},Polyp")
    found = slides("other", *(row.partition(",")[0] for row in (trained, tested)))
    cohorts = reported_cohorts(found, [train, test], Tables(), PrivateFolder(train.parent, []))
    training, _ = split_into_phases(cohorts, {"test": 1}, seed=0)
    assert [case.id for case in training] == ["other"]


def test_added_reports_leave_the_first_tables_patients(table):
    first = table("first", "id,MRN,report", "a,1,Polyp", "b,1,Polyp")
    added = table("added", "id,patient,report", "b,,Adenoma", "c,1,Adenoma")
    cases = reported_cohort(slides(*"abc"), first, Tables(), added).cases
    assert [(case.patient, case.report) for case in cases] == [("1", "Polyp"), ("1", "Adenoma"), ("1", "Adenoma")]


def test_a_correction_of_a_case_wins_over_its_slides_reports(table):
    first, added = table("first", "id,case,report", "a,K,Polyp", "b,K,Polyp"), table("added", "id,report", "K,Adenoma")
    [case] = reported_cohort(slides(*"ab"), first, Tables(), added).cases
    assert (case.id, case.report) == ("K", "Adenoma")


@pytest.mark.parametrize(
    ("first", "facts", "added", "patients"),
    [
        ("id,patient,report a,P1,X", "id,MRN a,100", ["id,case_id,report b,P1,X"], ["P1", "b"]),
        ("id,report a,X", "id,MRN a,1", ["id,MRN,report b,1,X"], ["1", "1"]),
        ("id,patient,report a,1,X", "id,organ a,Lung", ["id,patient,report b,1,X", "id,report b,Y"], ["1", "1"]),
    ],
)
def test_added_tables_give_patients_as_the_first_does(table, first, facts, added, patients):
    further = [table(f"added{number}", *rows.split()) for number, rows in enumerate(added)]
    tables = Tables(cases=table("facts", *facts.split()))
    cases = reported_cohort(slides(*"ab"), table("first", *first.split()), tables, further).cases
    assert [case.patient for case in cases] == patients


def test_an_archives_export_may_have_a_column_of_folds(tmp_path):
    rows = [f"S24-0100{n},{fold},Colon: Polyp\n" for n, fold in enumerate(["1", "2", "1.0"])]
    (export := tmp_path / "export.csv").write_text(f"Accession,Fold,Final Diagnosis\n{''.join(rows)}")
    cases = reported_cohort(slides(*(f"S24-0100{n}_A1" for n in range(3))), export, Tables()).cases
    assert list(fold_groups(cases, "fold", export, Tables()).values()) == ["1", "2", "1"]


def test_a_spreadsheets_error_is_no_case_patient_or_site(tmp_path):
    rows = "".join(f"{id},Colon: Polyp,#REF!,#VALUE!,#DIV/0!\n" for id in "ab")
    (table := tmp_path / "table.csv").write_text(f"id,report,case,patient,site\n{rows}")
    cases = reported_cohort(slides(*"ab"), table, Tables()).cases
    assert [(case.stated_patient, case.site) for case in cases] == [(None, None)] * 2


def test_a_table_of_headings_alone_is_said_to_have_no_rows(tmp_path):
    (table := tmp_path / "table.csv").write_text("Accession,Final Diagnosis\n")
    with pytest.raises(SlidescribeError, match="has no rows"):
        reported_cohort(slides("a"), table, Tables())


def test_the_other_parts_of_an_added_part_are_listed_as_having_no_report(table):
    first, added = (
        table("first", "id,report", "a,Polyp"),
        table("added", "id,accession,part,report", "S24-01007_A,S24-01007,A,Polyp"),
    )
    cohort = reported_cohort(slides("a", "S24-01007_A1", "S24-01007_B1"), first, Tables(), added)
    assert [one.id for one in cohort.unmatched] == ["S24-01007_B1"]
