from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from slidescribe.curation.cohort.ledger import ScannedSpecimen
from slidescribe.curation.cohort.splits import Patient, choose_splits, group_by_patient


def patients(stratum, count, start=0, placed=None):
    keys = (f"{stratum} {number}" for number in range(start, start + count))
    return [Patient(key, stratum, 1, (placed or {}).get(key)) for key in keys]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 60)), min_size=1, max_size=8), st.integers(0, 9))
def test_each_stratum_gets_its_share_and_later_cases_move_nobody(sizes, seed):
    strata = {("organ", str(site)): size for site, size in enumerate(sizes)}
    first = choose_splits([p for stratum, (n, _) in strata.items() for p in patients(stratum, n)], 0.2, seed)
    assert abs(Counter(first.values())["phase1"] - 0.2 * len(first)) <= 0.5001
    everyone = [p for stratum, size in strata.items() for p in patients(stratum, sum(size), placed=first)]
    second = choose_splits(everyone, 0.2, seed)
    assert first.items() <= second.items()
    tested = Counter(patient.stratum for patient in everyone if second[patient.key] == "phase1")
    assert all(abs(tested[stratum] - 0.2 * sum(size)) <= 2 for stratum, size in strata.items())


def test_the_seed_decides_and_the_order_does_not():
    everyone = patients(("Lung", "a"), 50)
    assert choose_splits(everyone, 0.2, 0) == choose_splits(everyone[::-1], 0.2, 0) != choose_splits(everyone, 0.2, 1)
    assert set(choose_splits(everyone, 0, 0).values()) == {"train"}


def groups_of(facts, copies=()):
    specimens = {fact["id"]: ScannedSpecimen(**{"slide": fact["id"], "path": ""} | fact) for fact in facts}
    return group_by_patient(specimens, copies)


def test_a_patient_is_one_however_a_spreadsheet_wrote_the_number():
    patients = {"a": "0042", "b": "42", "c": "42.0", "d": "420"}
    assert groups_of({"id": id, "patient": patient} for id, patient in patients.items()) == [["a", "b", "c"], ["d"]]


def test_an_empty_cell_takes_the_patient_of_its_barcode_or_slide():
    facts = [{"id": "tcga-aa-0001-01", "patient": "P1"}, {"id": "tcga-aa-0001-02"}]
    facts += ({"id": f"d/{n}", "slide": "d", "patient": patient} for n, patient in enumerate(["P2", None]))
    facts += ({"id": f"tma/{n}", "slide": "tma", "patient": patient} for n, patient in enumerate(["P3", "P4", None]))
    assert groups_of(facts) == [["d/0", "d/1"], ["tcga-aa-0001-01", "tcga-aa-0001-02"], ["tma/0"], ["tma/1"], ["tma/2"]]


def test_patients_are_joined_by_column_barcode_slide_and_shared_scans():
    facts = [
        {"id": "a", "patient": "P1"},
        {"id": "b", "patient": "p1"},
        {"id": "c", "patient": "P2"},
        {"id": "d/left", "slide": "d"},
        {"id": "d/right", "slide": "d"},
        {"id": "tcga-aa-0001-01"},
        {"id": "tcga-aa-0001-02"},
        {"id": "e"},
    ]
    groups = groups_of(facts, [("c", "b")])
    assert groups == [["a", "b", "c"], ["d/left", "d/right"], ["e"], ["tcga-aa-0001-01", "tcga-aa-0001-02"]]


def test_a_case_id_joins_slides_and_parts_no_barcode():
    cells = {"TCGA-A1-0001-01Z": "1", "TCGA-A1-0001-02Z": "2", "local": "2", "1": "3"}
    groups = groups_of({"id": id, "patient": cell, "patient_is_a_case_id": True} for id, cell in cells.items())
    assert groups == [["1"], ["TCGA-A1-0001-01Z", "TCGA-A1-0001-02Z", "local"]]
